"""Bad input gives exit status 2 and a line that names the cause. Odd input that is not bad just works."""

import gzip
import io
import json
import os
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from made_runs import case, write
from night import posix

from conformance.authoring.models import model
from conformance.cli import main
from conformance.core import storage
from conformance.core.case import Case
from conformance.core.errors import exit_status
from conformance.corpus.folders import read_case, write_case

X = np.float32([1, 2])
NEG = model("g (float[2] x) => (float[2] y) { y = Neg(x) }", 13)


@pytest.fixture(autouse=True)
def project(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", cli.variables["ONNX_CONFORMANCE_CACHE"])


def add_cases(*names):
    for name in names:
        write_case(Path("mine", name), Case(name, NEG, ({"x": X},)), [[-X]], {})


def test_a_fault_of_the_suite_is_no_failure_of_an_importer(capsys):
    assert exit_status(lambda: {}["slip"]) == 2
    assert "a fault of onnx-conformance" in (printed := capsys.readouterr().err) and "Traceback" not in printed


@pytest.mark.parametrize("damage", [(b"}", b" "), (b"(2,)", b"(2, "), (b"'<f4'", b"[[1]]"), (b"'descr'", b"['d', ]")])
def test_a_damaged_npy_header_costs_one_case(cli, capsys, damage):
    add_cases("a", "b")
    main(["export", "--cases=mine", "--out=exported"])
    np.save(content := io.BytesIO(), -X)
    for name, data in {"a": content.getvalue().replace(*damage), "b": content.getvalue()}.items():
        storage.write_atomically(Path(f"outputs/{name}/test_data_set_0/output_0.npy"), data)
    assert main(["judge", "outputs", "--cases=exported", "--importer=board"]) == 2
    assert [row["verdict"] for row in cli.results("reports/runs/board").values()] == ["harness-error", "pass"]
    assert main(["check", "mine/a", "--input=x=outputs/a/test_data_set_0/output_0.npy"]) == 2
    assert "neither a whole .npy file" in capsys.readouterr().err


def test_a_history_with_a_field_more_opens_and_one_with_a_field_less_opens_or_is_called_damaged(capsys, monkeypatch):
    monkeypatch.setattr("conformance.reproducers.examples.families_of", lambda source: {})
    for day, verdict in enumerate(["crash", "error", "pass"], start=1):
        write(Path("run"), [(case("Abs"), verdict)], day)
        main(["report", "run"] if day < 3 else ["diff", "run", "run"])
    path = Path("reports/history/linux.json.gz")
    content = json.loads(gzip.decompress(path.read_bytes()))
    point = content["points"][-1]

    def status():
        path.write_bytes(gzip.compress(json.dumps(content).encode()))
        return main(["report", "run"])

    for each in [content, point, point["scores"]["tvm"], point["score_changes"]["tvm"], *content["findings"].values()]:
        for name in list(each):
            value = each.pop(name)
            assert status() == 0 or "is damaged" in capsys.readouterr().err, name
            each[name] = value
        each["unheard_of"] = 1
    assert status() == 0


@posix
@pytest.mark.parametrize(
    "command",
    [
        "run --out=loop",
        "run --baseline=loop",
        "run --cases=loop/below",
        "baseline run --baseline=loop",
        "report run --out=loop",
        "export --out=loop",
        "reduce m.onnx --out=loop",
    ],
)
def test_a_link_to_itself_is_named(cli, command):
    os.symlink("loop", "loop")
    finished = cli(*command.split())
    assert (finished.status, "leads back to itself" in finished.err) == (2, True)


@posix
def test_a_default_baseline_that_is_a_link_to_itself_is_not_taken_for_none(cli):
    Path("reports/baselines").mkdir(parents=True)
    os.symlink("local.toml", "reports/baselines/local.toml")
    finished = cli("run", "-n1", "--gate=baseline", "--case=Neg/13/f32-static", "--importer=checker")
    assert (finished.status, "cannot read the baseline" in finished.err) == (2, True)


def test_a_case_whose_name_looks_like_a_findings_id_can_be_debugged(cli):
    add_cases("bug-20261130")
    assert cli("debug", "bug-20261130", "--cases=mine", "--importer=onnxruntime").status == 0


def test_baseline_needs_no_cache(cli):
    write(Path("run"), [(case("Abs"), "crash")])
    cli.variables["ONNX_CONFORMANCE_CACHE"] = str(cli.folder / "run/run.json/cache")
    assert [cli("baseline", "run").status for _ in range(2)] == [0, 0]


def test_a_tilde_in_the_caches_path_is_the_home_folder(monkeypatch):
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", "~/x")
    assert storage.cache_dir() == Path.home() / "x"


@posix
def test_external_data_may_lie_beside_the_target_of_a_linked_model(cli):
    weighted = model("g (float[2] x) => (float[2] y) { y = Add(x, w) }", 13, {"w": X})
    write_case(Path("mine/a"), Case("a", weighted, ({"x": X},)), [[X + X]], {})
    Path("store").mkdir()
    onnx.save(weighted, "store/m.onnx", save_as_external_data=True, location="w.bin", size_threshold=0)
    Path("mine/a/model.onnx").unlink()
    os.symlink("../../store/m.onnx", "mine/a/model.onnx")
    assert read_case(Path("mine/a"), "a").external == {"w.bin": X.tobytes()}
    assert cli("check", "mine/a/model.onnx", "--importer=onnxruntime").status == 0


def test_a_file_that_a_reader_has_open_is_replaced_all_the_same(monkeypatch):
    """Elsewhere than on Windows, its refusal is played here."""

    def refuse(*_):
        raise PermissionError(13, "Access is denied")

    Path("file").write_text("the old content")
    with open("file"), monkeypatch.context() as patch:
        if sys.platform != "win32":
            patch.setattr(sys, "platform", "win32")
            patch.setattr(Path, "replace", refuse)
        storage.write_atomically(Path("file"), "new")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [("file", "new")]


@pytest.mark.parametrize(
    ("name", "edit"),
    [
        ("data.json", lambda data: data.replace(b"rtol", b"RTOL")),
        ("model.onnx", lambda data: b"my draft"),
        ("test_data_set_0/input_0.pb", lambda data: data[:-3]),
        ("case.json", lambda data: data.replace(b"{", b'{"remark": "mine", ', 1)),
        ("case.json", lambda data: data + b"a remark"),
    ],
)
def test_a_second_export_keeps_an_edit_even_one_that_it_cannot_read(capsys, name, edit):
    add_cases("a")
    command = ["export", "--cases=mine", "--layout=onnx", "--out=exported"]
    assert main(command) == main(command) == 0
    (path,) = Path("exported/valid").glob(f"*/{name}")
    path.write_bytes(edited := edit(path.read_bytes()))
    assert (main(command), "in the way" in capsys.readouterr().err, path.read_bytes()) == (2, True, edited)
