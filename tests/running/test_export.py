"""`export` takes no file of the user's, and its ONNX layout suits ONNX's own runner."""

import json
import shutil
import sys
import unittest
from pathlib import Path

import numpy as np
import onnx
import onnxruntime.backend
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from paths import SUPPORT

from conformance import __version__
from conformance.cli import main
from conformance.running.export import leaf_name

SAMPLE = f"--cases={SUPPORT / 'sample_cases.py'}"
SUM = "sample/a-sum/plain"
MORE = """
import numpy as np
from conformance.authoring import Example, family, model

@family("more/half")
def half(draw):
    graph = "g (float16[64] x) => (float16[64] y) { e = Exp(x)  y = Sub(e, x) }"
    return Example(model(graph, 14), [{"x": draw.array([64], "f16")}], lambda x: np.exp(x) - x)

@family("more/random")
def random(draw):
    return Example(model("g (float[9] x) => (float[9] y) { y = RandomNormalLike(x) }", 14), [{"x": draw.array([9])}])
"""


@pytest.fixture(scope="module")
def trees(make_cli):
    """The sample cases in both layouts. In ONNX's, the twin of the invalid case was not selected."""
    cli = make_cli()
    (cli.folder / "more.py").write_text((SUPPORT / "sample_cases.py").read_text() + MORE)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(cli.folder)
        patch.setenv("ONNX_CONFORMANCE_CACHE", cli.variables["ONNX_CONFORMANCE_CACHE"])
        assert main(["export", SAMPLE, "--out=tree"]) == 0
        assert (
            main(["export", "--cases=more.py", "--case=*/plain", "--case=*/dims", "--layout=onnx", "--out=onnx"]) == 0
        )
        yield cli.folder


@pytest.fixture(autouse=True)
def copy(trees, tmp_path, monkeypatch):
    shutil.copytree(trees, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".pyc"}


def refused(capsys, *arguments):
    """Returns the message of an export that stops and changes nothing."""
    before = files()
    assert main(["export", *arguments]) == 2
    assert files() == before
    return capsys.readouterr().err


def edit_notes(folder, change):
    path = Path(folder, "case.json")
    path.write_text(json.dumps(change(json.loads(path.read_bytes()))))


def test_onnx_s_own_loader_and_runner_take_the_valid_cases(monkeypatch):
    names = {kind: {path.name for path in Path("onnx", kind).iterdir()} for kind in ("invalid", "judge_only")}
    assert names == {"invalid": {leaf_name("sample/c-concat/dims")}, "judge_only": {leaf_name("more/random/plain")}}
    tests = {test.name: test for test in load_model_tests("onnx", kind="valid")}
    ids = [SUM, "sample/b-sequence/plain", "sample/c-concat/valid", "more/half/plain"]
    assert tests.keys() == set(map(leaf_name, ids))
    assert (tests[leaf_name(SUM)].atol, tests[leaf_name("more/half/plain")].atol > 1e-3) == (
        pytest.approx(0, abs=1e-5),
        True,
    )

    monkeypatch.setattr(
        "onnx.backend.test.runner.load_model_tests", lambda kind: tests.values() if kind == "simple" else []
    )
    monkeypatch.setenv("ALLOW_RELEASED_ONNX_OPSET_ONLY", "0")
    result = Runner(onnxruntime.backend).include("_cpu$").test_suite.run(unittest.TestResult())
    assert (result.testsRun - len(result.skipped), result.failures, result.errors) == (4, [], [])


def test_ids_that_differ_only_in_signs_get_different_names():
    names = [leaf_name(case) for case in ("a/b-c", "a-b/c", "a/b_c", "A/b-c", "x" * 160, "x" * 159)]
    assert len({name.lower() for name in names}) == 6 and all(name.isidentifier() for name in names)


def test_an_export_is_replaced_and_the_users_files_in_it_stay():
    for name in ("notes.txt", "test_data_set_0/my_output_0.pb"):
        Path("tree", SUM, name).write_text("mine")
    before = files()
    Path("tree/sample/b-sequence/plain/model.onnx").unlink()  # as after an interrupt
    Path("tree/export.json").unlink()
    assert main(["export", SAMPLE, "--out=tree"]) == 0
    assert files() == before
    added = shutil.copytree(f"tree/{SUM}/test_data_set_0", f"tree/{SUM}/test_data_set_1")
    assert (main(["export", SAMPLE, "--out=tree"]), Path(added, "input_0.pb").exists()) == (2, True)


def test_a_case_that_changes_its_kind_is_there_once():
    before = files()
    shutil.move(f"onnx/valid/{leaf_name(SUM)}", "onnx/judge_only")
    assert main(["export", "--cases=more.py", "--case=*/plain", "--case=*/dims", "--layout=onnx", "--out=onnx"]) == 0
    assert files().keys() == before.keys()
    assert not Path("onnx/judge_only", leaf_name(SUM)).exists()


def save_tensor(path):
    onnx.save_tensor(onnx.numpy_helper.from_array(np.zeros((2, 3), "f"), "s"), path)


@pytest.mark.parametrize(
    "change",
    [
        lambda folder: Path(folder, "case.json").unlink(),
        lambda folder: Path(folder, "case.json").write_text('{"valid": true}'),
        lambda folder: edit_notes(folder, lambda notes: notes | {"id": "fuzz/seed1-graph3"}),
        lambda folder: edit_notes(folder, lambda notes: notes | {"leeway": {"0": {"reason": "mine"}}}),
        lambda folder: save_tensor(f"{folder}/test_data_set_0/input_0.pb"),
        lambda folder: save_tensor(f"{folder}/test_data_set_0/output_0.pb"),
    ],
    ids=["no notes", "own notes", "another case", "edited leeway", "edited input", "edited output"],
)
@pytest.mark.parametrize(("layout", "folder"), [("tree", f"tree/{SUM}"), ("onnx", f"onnx/valid/{leaf_name(SUM)}")])
def test_a_test_data_folder_of_the_users_stops_it(capsys, change, layout, folder):
    change(folder)
    assert "is in the way" in refused(capsys, SAMPLE, f"--layout={layout}", f"--out={layout}")


@pytest.mark.parametrize("name", ["new", "new/export.json", "new/sample", "new/sample/c-concat/valid/net.onnx"])
def test_any_other_file_in_the_way_stops_it(capsys, name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text("mine")
    assert str(Path(name)) in refused(capsys, SAMPLE, "--out=new")


@pytest.mark.parametrize(("source", "out"), [("tree", "tree"), (f"tree/{SUM}", "tree/sample/a-sum")])
def test_it_never_writes_over_its_source(capsys, source, out):
    assert "is the source of the cases" in refused(capsys, f"--cases={source}", f"--out={out}")


@pytest.mark.skipif(sys.platform == "win32", reason="needs symbolic links")
def test_a_link_to_the_source_is_the_source(capsys):
    Path("new").mkdir()
    Path("new/sample").symlink_to("../tree/sample")
    assert "is the source of the cases" in refused(capsys, "--cases=tree", "--out=new")


def test_an_export_says_what_it_holds_and_suits_onnx_test_runner(cli):
    unreadable = ["models/external_data/subfolder-init", "SequenceEmpty/11/f32-static"]
    cases = [*unreadable, "Conv/11/f16-static"]
    assert cli("export", "--layout=onnx", "--out=out", *(f"--case={case}" for case in cases)).status == 0
    manifest = json.loads((cli.folder / "out/export.json").read_bytes())
    notes = [json.loads(path.read_bytes()) for path in cli.folder.glob("out/*/*/case.json")]
    assert (manifest["version"], manifest["digests"]) == (__version__, {each["id"]: each["digest"] for each in notes})
    assert {path.name for path in cli.folder.glob("out/judge_only/*")} == set(map(leaf_name, unreadable))
    (folder,) = cli.folder.glob("out/valid/*")
    config = dict(line.split(":") for line in (folder / "config.txt").read_text().splitlines())
    tolerances = {"atol": config["per_sample_tolerance"], "rtol": config["relative_per_sample_tolerance"]}
    assert {key: float(text) for key, text in tolerances.items()} == json.loads((folder / "data.json").read_bytes())
