"""ONNX's test-data layout, written and read."""

import json

import numpy as np
import onnx
import pytest
from paths import SUPPORT

from conformance.authoring import model
from conformance.core.case import Case
from conformance.core.errors import SuiteError
from conformance.corpus import limits
from conformance.corpus.folders import read_case, write_case
from conformance.corpus.official import Official
from conformance.failures.budgets import Budget, Unspecified, Within
from conformance.failures.compare import compare

SUB = model("g (float[1] a, float[1] b) => (float[1] y) { y = Sub(a, b) }", 14)


@pytest.fixture
def folder(tmp_path):
    case = Case("c", SUB, ({"a": np.float32([5]), "b": np.float32([3])},))
    write_case(tmp_path / "c", case, [[np.float32([2])]], {})
    return tmp_path / "c"


def test_exported_cases_run_with_the_same_digests_and_verdicts(cli):
    cli.run("--out=original")
    assert cli("export", "--cases", SUPPORT / "sample_cases.py", "--out=tree").status == 0
    assert cli.run("--out=again", cases="tree").status == 0
    original, again = (
        {key: (r["digest"], r["verdict"]) for key, r in cli.results(run).items()} for run in ("original", "again")
    )
    assert original == again
    notes = json.loads((cli.folder / "tree/sample/c-concat/dims/case.json").read_text())
    assert (notes["valid"], notes["twin"]) == (False, "sample/c-concat/valid")


def test_containers_and_strings_survive(tmp_path):
    graph = (
        "g (seq(int64[]) s, optional(float[1]) o, optional(seq(float[])) e, map(string, float) m, string[1] t) => ()"
    )
    feed = {"s": [], "o": np.float32([1]), "e": None, "m": {"ü": 0.5}, "t": np.array(["日本"], object)}
    case = Case("c", model(graph + "{}", 18), (feed,))
    write_case(tmp_path, case, [], {})
    assert read_case(tmp_path, "c").digest == case.digest


def test_inputs_go_by_name_and_data_sets_by_number(folder):
    first = folder / "test_data_set_0"
    a, b = ((first / f"input_{n}.pb").read_bytes() for n in (0, 1))
    (first / "input_0.pb").write_bytes(b)
    (first / "input_1.pb").write_bytes(a)
    assert {name: value.item() for name, value in read_case(folder, "c").inputs[0].items()} == {"a": 5, "b": 3}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_case_json_marks_a_case_invalid(folder, encoding):
    (folder / "case.json").write_text('{\r\n"valid": false}\r\n', encoding=encoding)
    assert read_case(folder, "c").invalid


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("model.onnx", b"", "empty"),
        ("model.onnx", SUB.SerializeToString()[:20], "truncated"),
        ("model.onnx", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("case.json", b"{valid: false}", "no valid JSON"),
        ("case.json", b'{"valid": "false"}', "without quotes"),
        ("case.json", b'{"valid": false, "visible": "Run"}', 'must be "import" or "run"'),
        ("test_data_set_0/input_2.pb", b"", "3 input files"),
        ("test_data_set_0/input_1.pb", b"", "no complete value"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(folder, name, content, said):
    (folder / name).write_bytes(content)
    with pytest.raises(SuiteError, match=said):
        read_case(folder, "c")


@pytest.mark.parametrize(
    ("leeway", "said"),
    [
        (None, "must be an object such as"),
        ("1e-3", "must be an object such as"),
        ({"0": None}, 'with a "reason"'),
        ({"0": {"rtol": 0.1}}, 'with a "reason"'),
        ({"0": {"reason": "", "rtol": "1e-3"}}, 'without quotes, not "1e-3"'),
        ({"0": {"reason": "", "atol": None}}, "not null"),
        ({"0": {"reason": "", "atol": True}}, "not true"),
        ({"0": {"reason": "", "atol": -1}}, "0 or more"),
        ({"0": {"reason": "", "atol": float("nan")}}, "not NaN"),
        ({"0": {"reason": "", "atol": 10**400}}, "0 or more"),
        ({"0": {"reason": "", "low": "0"}}, "null or a number"),
        ({"0": {"reason": "", "low": 1, "high": 0}}, "is above"),
        ({"0": {"reason": "", "rtoll": 0.1}}, '"rtoll" does not belong'),
        ({"1": {"reason": ""}}, "from 0 to 0"),
        ({"y": {"reason": ""}}, "position of an output"),
    ],
)
def test_a_bad_leeway_is_explained(folder, leeway, said):
    (folder / "case.json").write_text(json.dumps({"leeway": leeway}))
    with pytest.raises(SuiteError, match=f"case.json.*{said}"):
        read_case(folder, "c")


@pytest.mark.parametrize("leeway", [Within("why", 1e-3, 1), Unspecified("why"), Unspecified("why", 0, float("inf"))])
def test_a_leeway_survives(tmp_path, leeway):
    write_case(tmp_path, Case("c", SUB, ({"a": np.float32([5]), "b": np.float32([3])},), leeway={0: leeway}), [], {})
    assert read_case(tmp_path, "c").leeway == {0: leeway}


def nested(depth):
    body = "y = Sub(a, b)"
    for _ in range(depth):
        other = "else_branch = e () => (float[1] z) { z = Neg(a) }"
        body = f"y = If(c) <then_branch = t () => (float[1] y) {{ {body} }}, {other}>"
    return model(f"g (float[1] a, float[1] b) => (float[1] y) {{ {body} }}", 14, {"c": np.array(True)})


def test_a_folder_past_a_limit_is_refused(folder, monkeypatch):
    huge = onnx.ModelProto.FromString(SUB.SerializeToString())
    huge.graph.initializer.add(name="w", data_type=onnx.TensorProto.FLOAT, dims=[1 << 40])
    for made, said in ((nested(limits.NESTING + 1), "deep, which is the limit"), (huge, "declares 4 TiB")):
        (folder / "model.onnx").write_bytes(made.SerializeToString())
        with pytest.raises(SuiteError, match=said):
            read_case(folder, "c")
    (folder / "model.onnx").write_bytes(nested(limits.NESTING).SerializeToString())
    assert read_case(folder, "c").operators == {"If", "Neg", "Sub"}

    monkeypatch.setattr(limits, "FILE_BYTES", 1000)
    with_external_weight(folder, "w.bin")
    for name in ("w.bin", "test_data_set_0/input_0.pb", "model.onnx"):
        (folder / "w.bin").write_bytes(bytes(4))
        (folder / name).write_bytes(bytes(1001))
        with pytest.raises(SuiteError, match=r"has 1001 bytes.* above the limit"):
            read_case(folder, "c")


def with_external_weight(folder, location):
    weighted = model("g (float[1] a, float[1] b) => (float[1] y) { y = Sub(a, w) }", 14, {"w": np.float32([3])})
    onnx.external_data_helper.set_external_data(weighted.graph.initializer[0], "w.bin")
    weighted.graph.initializer[0].external_data[0].value = location
    weighted.graph.initializer[0].ClearField("raw_data")
    (folder / "model.onnx").write_bytes(weighted.SerializeToString())


def test_external_data_reaches_the_importers(cli, folder):
    with_external_weight(folder, "w.bin")
    (folder / "w.bin").write_bytes(np.float32([3]).tobytes())
    assert cli.run(cases=folder, importers=["onnxruntime", "reference", "checker"]).status == 0
    assert {row["evidence"] for row in cli.results().values()} == {"stored+onnxruntime+reference"}


@pytest.mark.parametrize(("location", "said"), [("w.bin", "missing"), ("../w.bin", "outside its folder")])
def test_external_data_must_lie_in_the_folder(folder, location, said):
    with_external_weight(folder, location)
    (folder.parent / "w.bin").write_bytes(bytes(4))
    with pytest.raises(SuiteError, match=said):
        read_case(folder, "c")


def test_the_official_tests_are_cases(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", str(tmp_path))
    generated, cached = ({entry.id: entry for entry in Official().entries("full")} for _ in range(2))
    assert len(generated) > 2000
    case = cached["test_add"].build()
    assert case.digest == generated["test_add"].build().digest
    assert compare(case.stated, [[case.inputs[0]["x"] + case.inputs[0]["y"]]], [Budget()]) is None
