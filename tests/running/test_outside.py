"""`judge` turns outputs that were made elsewhere into a run, and takes no doubtful file for a pass."""

import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import onnx
import pytest
from ml_dtypes import bfloat16
from onnx import helper, numpy_helper
from paths import SUPPORT

from conformance.authoring import model
from conformance.cli import main
from conformance.core.case import Case
from conformance.running.export import leaf_name
from conformance.supervision.runner_files import read_outcome

SAMPLE = f"--cases={SUPPORT / 'sample_cases.py'}"
SUM, SEQUENCE = "sample/a-sum/plain", "sample/b-sequence/plain"
TWIN, INVALID = "sample/c-concat/valid", "sample/c-concat/dims"
FIRST = Path("outputs", SUM, "test_data_set_0/output_0.pb")


def answer_rightly(export, outputs):
    for path in Path(export).rglob("output_*.pb"):
        put(Path(outputs, path.relative_to(export)), path.read_bytes())
    for path in Path(export).rglob("case.json"):
        if not json.loads(path.read_bytes())["valid"]:
            put(Path(outputs, path.parent.relative_to(export), "error.txt"), b"the dims differ")


def put(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


@pytest.fixture(scope="module")
def exports(make_cli):
    cli = make_cli()
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(cli.folder)
        patch.setenv("ONNX_CONFORMANCE_CACHE", cli.variables["ONNX_CONFORMANCE_CACHE"])
        assert main(["export", SAMPLE, "--out=tree"]) == 0
        assert main(["export", SAMPLE, f"--case={INVALID}", "--layout=onnx", "--out=onnx"]) == 0
        answer_rightly("tree", "outputs")
        yield cli.folder


@pytest.fixture(autouse=True)
def copy(exports, tmp_path, monkeypatch):
    shutil.copytree(exports, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def judge(*more, outputs="outputs", cases="tree"):
    return main(["judge", outputs, f"--cases={cases}", "--importer=board", *more])


def results():
    rows = map(json.loads, Path("reports/runs/board/results.jsonl").read_text().splitlines())
    return {row["case"]: row for row in rows}


def states():
    return {case: f"{row['verdict']} {row['stage']}" for case, row in results().items()}


def refuse(case, text, encoding="utf-8"):
    shutil.rmtree(f"outputs/{case}")
    put(f"outputs/{case}/error.txt", text.encode(encoding))


def change_first(change):
    onnx.save_tensor(numpy_helper.from_array(change(numpy_helper.to_array(onnx.load_tensor(FIRST)))), FIRST)


def test_right_outputs_pass_on_the_exports_evidence():
    assert judge() == 0
    assert states() == dict.fromkeys([SUM, SEQUENCE, TWIN], "pass compare") | {INVALID: "pass import"}
    assert results()[SUM]["evidence"] == "statement+onnxruntime+reference"
    assert results()[SUM]["digest"] == json.loads(Path("tree", SUM, "case.json").read_bytes())["digest"]


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        (lambda y: np.nextafter(y, np.float32(9)), "pass"),
        (lambda y: y * np.float32(1.00001), "wrong-value"),
        (lambda y: y[None], "wrong-shape"),
        (lambda y: y.astype("f8"), "wrong-dtype"),
    ],
)
def test_outputs_are_held_to_the_budgets(change, verdict):
    change_first(change)
    assert (judge(), results()[SUM]["verdict"]) == (int(verdict != "pass"), verdict)


def test_the_run_has_a_baseline_a_finding_and_a_reproducer():
    right = FIRST.read_bytes()
    change_first(np.negative)
    assert judge("--importer-version=2.1") == 1
    assert (
        main(["baseline", "reports/runs/board"]),
        judge("--importer-version=2.1"),
        main(["report", "--include-models"]),
    ) == (0, 0, 0)
    report = json.loads(Path("reports/report.json").read_bytes())
    (finding,) = report["findings"]
    assert (finding["case"], report["environments"][0]["scores"]["board"]["version"]) == (SUM, "2.1")
    assert list(Path("reports/pages").glob(f"{finding['id']}*.zip"))
    FIRST.write_bytes(right)
    assert (judge(), judge("--gate=regressions")) == (1, 0)


@pytest.mark.parametrize(
    ("text", "state", "message"),
    [
        ("error: bad node\n", "error import", "error: bad node"),
        ("Sub is not supported", "unsupported import", "Sub is not supported"),
        ("unsupported at compile: Sub", "unsupported compile", "Sub"),
        ("error at run: BindingLimit: no float16", "unsupported run", "BindingLimit: no float16"),
        ("Crash at run\r\nSIGSEGV é\r\n", "crash run", "SIGSEGV é"),
        ("timeout at import", "timeout import", ""),
    ],
)
def test_error_txt_gives_the_verdict(text, state, message):
    refuse(SUM, text, "utf-16" if "\r" in text else "utf-8")
    assert (judge(), states()[SUM], results()[SUM]["message"]) == (1, state, message)


def test_an_invalid_case_passes_only_by_a_refusal_that_spares_its_twin():
    refuse(INVALID, "crash at run: SIGSEGV")
    assert (judge(), states()[INVALID]) == (1, "crash run")
    shutil.rmtree(f"outputs/{INVALID}")
    shutil.copytree(f"outputs/{TWIN}", f"outputs/{INVALID}")
    assert (judge(), states()[INVALID]) == (1, "accepts-invalid run")
    refuse(INVALID, "no")
    refuse(TWIN, "no")
    assert (judge(), states()[INVALID]) == (1, "unscored import")
    for name in ("tree", "outputs"):
        shutil.rmtree(f"{name}/{TWIN}")
    Path("tree/export.json").unlink()
    assert (judge(), states()[INVALID]) == (0, "unscored import")


def test_a_twin_that_was_not_selected_is_needed_but_not_scored():
    answer_rightly("onnx", "theirs")
    assert (judge(outputs="theirs", cases="onnx"), states()) == (0, {INVALID: "pass import"})
    shutil.rmtree(f"theirs/valid/{leaf_name(TWIN)}")
    assert (judge(outputs="theirs", cases="onnx"), states()) == (2, {INVALID: "harness-error run"})


def as_npy(cut):
    np.save(FIRST.with_suffix(".npy"), np.zeros((2, 3), "f"))
    FIRST.with_suffix(".npy").write_bytes(FIRST.with_suffix(".npy").read_bytes()[:cut])
    FIRST.unlink()


DOUBTFUL = {
    "no folder": (SUM, lambda: shutil.rmtree(f"outputs/{SUM}"), "missing"),
    "no output": (SUM, FIRST.unlink, "has no output_0"),
    "no data set": (SEQUENCE, lambda: shutil.rmtree(f"outputs/{SEQUENCE}/test_data_set_1"), "has no output_0"),
    "no reason": (INVALID, lambda: refuse(INVALID, "\n"), "missing"),
    "empty": (SEQUENCE, lambda: put(f"outputs/{SEQUENCE}/test_data_set_0/output_0.pb", b""), "is empty"),
    "cut": (SUM, lambda: FIRST.write_bytes(FIRST.read_bytes()[:-4]), "cut short"),
    "cut before its data": (SUM, lambda: FIRST.write_bytes(FIRST.read_bytes()[:6]), "no complete value"),
    "npy cut": (SUM, lambda: as_npy(-4), "cut short"),
    "npy cut in its header": (SUM, lambda: as_npy(20), "cut short"),
    "one output more": (SUM, lambda: shutil.copy(FIRST, FIRST.with_name("output_2.pb")), "surplus"),
    "both forms": (SUM, lambda: np.save(FIRST.with_suffix(".npy"), 1), "surplus"),
    "one data set more": (SUM, lambda: shutil.copytree(FIRST.parent, f"outputs/{SUM}/test_data_set_1"), "surplus"),
    "an old refusal": (SUM, lambda: put(f"outputs/{SUM}/error.txt", b"no"), "an earlier run"),
    "expected output replaced": (
        SUM,
        lambda: shutil.copy(FIRST, f"tree/{SUM}/test_data_set_0/output_1.pb"),
        "has changed since the export",
    ),
}


@pytest.mark.parametrize("kind", DOUBTFUL)
def test_a_doubtful_file_is_named_with_its_case_and_the_rest_is_judged(kind, capsys):
    case, spoil, said = DOUBTFUL[kind]
    spoil()
    assert judge() == 2
    assert {key: row["verdict"] for key, row in results().items() if row["verdict"] != "pass"} == {
        case: "harness-error"
    }
    assert said in results()[case]["message"] and f"{case}: " in capsys.readouterr().out


def test_a_log_and_an_empty_error_txt_do_no_harm():
    put(f"outputs/{SUM}/error.txt", b"")
    put(f"outputs/{SUM}/log.txt", b"fine")
    assert judge() == 0


def test_outputs_of_no_case_are_named(capsys):
    shutil.copytree(f"outputs/{SUM}", "outputs/sample/typo")
    assert judge() == 2
    assert str(Path("outputs/sample/typo")) in capsys.readouterr().err


@pytest.mark.parametrize(
    ("prepare", "outputs", "cases", "said"),
    [
        (None, "tree", "tree", "may be the expected ones"),
        (lambda: shutil.copytree("tree", "copy"), "copy", "tree", "may be the expected ones"),
        (None, "outputs/sample", "tree", "must mirror"),
        (None, "nowhere", "tree", "is no folder"),
        (None, "outputs", "nowhere", "a folder that `export` wrote"),
        (None, "tree", "outputs", "no whole case.json"),
        (lambda: shutil.rmtree(f"tree/{SUM}"), "outputs", "tree", "lacks 1 of its 4 cases"),
    ],
)
def test_the_wrong_folders_are_refused_before_a_run_is_written(prepare, outputs, cases, said, capsys):
    prepare and prepare()
    assert (judge(outputs=outputs, cases=cases), Path("reports").exists()) == (2, False)
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(
    ("saved", "read"),
    [
        (np.array(2.5, ">f4"), np.array(2.5, "f")),
        (np.zeros((0, 3), "f"), np.zeros((0, 3), "f")),
        (np.asfortranarray(np.arange(6).reshape(2, 3)), np.arange(6).reshape(2, 3)),
        (np.array([1.5, -2], bfloat16), np.array([1.5, -2], bfloat16)),
        (np.array(["é", "ab"]), np.array(["é", "ab"], object)),
        (np.array(["é".encode()]), np.array(["é"], object)),
    ],
)
def test_an_npy_file_is_read_as_the_tensor_that_was_saved(saved, read):
    made = model("g () => (float y) { y = Constant<value_float=1.0>() }", 14)
    made.graph.output[0].type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(read.dtype)
    Path("one/test_data_set_0").mkdir(parents=True)
    np.save("one/test_data_set_0/output_0.npy", saved)
    ((found,),) = read_outcome(Path("one"), Case("c", made, ({},)), "one").outputs
    assert (type(found), found.dtype, found.shape, found.tolist()) == (
        np.ndarray,
        read.dtype,
        read.shape,
        read.tolist(),
    )


def date_outputs(seconds):
    for path in Path("outputs").rglob("*.*"):
        os.utime(path, (seconds, seconds))


def test_outputs_from_long_before_the_export_are_stale_unless_they_say_which_export_they_answer():
    date_outputs(time.time() - 30 * 86400)
    assert judge() == 2
    assert {row["message"].partition(":")[0] for row in results().values()} == {"stale"}
    manifest = json.loads(Path("tree/export.json").read_bytes())
    put("outputs/export.json", json.dumps(manifest).encode())
    assert judge() == 0
    manifest["digests"][SUM] = "another"
    put("outputs/export.json", json.dumps(manifest).encode())
    assert judge() == 2
    assert [case for case, row in results().items() if row["verdict"] != "pass"] == [SUM]


@pytest.mark.parametrize("date", [lambda: 86400 * 3, lambda: time.time() - 14 * 3600], ids=["unset", "time zone"])
def test_a_board_may_have_a_wrong_clock(date):
    date_outputs(date())
    assert judge() == 0


def test_outputs_that_were_here_before_the_export_are_stale_whatever_their_date():
    date_outputs(86400 * 3)
    for path in Path("tree").rglob("model.onnx"):
        os.utime(path, (time.time() + 7200,) * 2)
    assert judge() == 2


@pytest.mark.parametrize("log", ["Segmentation fault (core dumped)", "loading\ncrash: SIGSEGV", "crash at load:"])
def test_a_death_does_not_pass_an_invalid_case(log):
    refuse(INVALID, log)
    assert (judge(), states()[INVALID]) == (1, "crash import")


def test_a_runner_that_never_started_has_no_findings(capsys):
    for case in (SUM, SEQUENCE, TWIN, INVALID):
        refuse(case, "run.sh: line 4: runner: command not found")
    assert judge() == 2
    assert set(states().values()) == {"harness-error import"} and "finding" not in capsys.readouterr().out


def test_one_message_for_many_unlike_cases_means_that_nothing_ran(capsys):
    cases = [f"{name}/13/f32-static" for name in ("Abs", "Neg", "Exp", "Log", "Sqrt")]
    assert main(["export", *(f"--case={case}" for case in cases), "--out=five"]) == 0
    for case in cases:
        put(f"answers/{case}/error.txt", b"the licence has run out")
    assert judge(outputs="answers", cases="five") == 2
    assert "nothing ran" in capsys.readouterr().err
