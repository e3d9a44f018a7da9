"""Tools that turn a model into a model: what is charged to them, and what to the runtime."""

import dataclasses
import json
import subprocess
import sys
import zipfile
from contextlib import closing
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from onnx import helper, numpy_helper
from paths import SUPPORT

from conformance import environments
from conformance.authoring.models import model
from conformance.core.case import Case, Invalid
from conformance.core.description import Limits
from conformance.judging import verdict
from conformance.judging.evidence import stated_only
from conformance.judging.session import ImporterSession
from conformance.supervision.optimized import ImporterWorker
from conformance.supervision.outcome import Optimized, Outcome
from conformance.supervision.supervisor import Supervisor
from conformance.worker.rewrites import interface_change, is_changed

X = np.array([1, -2], np.float32)
FOLD = "models/conv_mul/along_width-static"
TOOLS = SUPPORT / "plugged_optimizers.py"


def negation(name, dtype="float", x=X):
    graph = f"{name} ({dtype}[n] x, {dtype}[n] unused) => ({dtype}[n] y) {{ y = Neg(x) }}"
    return Case(name, model(graph, 13), ({"x": x, "unused": x},), ([-x],))


@pytest.fixture(scope="module")
def judged():
    with closing(ImporterSession(environments.resolve(None, None), "tool", f"{TOOLS}:Faulty", Limits())) as session:
        yield lambda case: session.judge(case, stated_only(case))


@pytest.mark.parametrize(
    ("name", "state", "changed", "said"),
    [
        ("keeps_all", "pass", False, ""),
        ("drops_input", "pass", False, ""),
        ("swaps_operator", "wrong-value at compare", True, "expected -1"),
        ("renames_output", "error at compile", True, "its outputs are ['z'], and were ['y']"),
        ("pins_dim", "error at compile", False, "the input 'x' has the shape [2]"),
        ("dangles", "error at compile", True, "fails onnx's full check"),
        ("raises", "error at import", False, "KeyError"),
        ("returns_nothing", "error at import", False, "returned a NoneType"),
        ("outruns_runtime", "pass", True, ""),
        ("outruns_both", "unscored", True, "onnxruntime cannot run the result"),
    ],
)
def test_a_fault_is_charged_to_whoever_made_it(judged, name, state, changed, said):
    result = judged(negation(name))
    assert (result.state, result.changed) == (state, changed)
    assert said in result.message


def test_a_model_that_the_runtime_cannot_run_or_gets_wrong_is_unscored(judged):
    lacking = judged(negation("raises", "bfloat16", X.astype(ml_dtypes.bfloat16)))
    wrong = judged(dataclasses.replace(negation("raises"), stated=([X],)))
    assert (lacking.verdict, wrong.verdict) == ("unscored", "unscored")
    assert lacking.message.startswith("onnxruntime does not run the original")
    assert wrong.message.startswith("onnxruntime gets the original wrong")


def test_tools_share_one_run_of_the_original(judged, monkeypatch):
    case, asked, execute = negation("swaps_operator", x=3 * X), [], Supervisor.execute
    monkeypatch.setattr(Supervisor, "execute", lambda *given: asked.append(given[:2]) or execute(*given))
    with closing(ImporterSession(environments.resolve(None, None), "idle", f"{TOOLS}:Idle", Limits())) as other:
        verdicts = judged(case).verdict, other.judge(case, stated_only(case)).verdict
    controls = [worker for worker, ran in asked if ran is case and not isinstance(worker, ImporterWorker)]
    assert (verdicts, len(controls)) == (("wrong-value", "pass"), 1)


def test_a_lost_function_is_no_gap_of_the_runtime(judged):
    function = '<domain: "local", opset_import: ["" : 13]> Flip (a) => (b) { b = Neg(a) }'
    calling = model("loses_function (float[2] x) => (float[2] y) { y = local.Flip(x) }", 13, functions=[function])
    result = judged(Case("lost", calling, ({"x": X},), ([-X],)))
    assert (result.state, "'Flip', and has lost" in result.message) == ("error at compile", True)


def test_an_invalid_model_is_unscored(judged):
    assert judged(dataclasses.replace(negation("raises"), invalid=Invalid("a rule", "import"))).verdict == "unscored"


@pytest.mark.parametrize(("second", "expected"), [(([-X],), "unscored"), (([X],), "wrong-value"), ((), "wrong-value")])
def test_a_result_on_which_the_runtimes_disagree_is_unscored(second, expected):
    case, known = negation("g"), Optimized(control=([-X],), second_opinion=second)
    outcome = Outcome("ran", "run", outputs=([X],), optimized=known)
    assert verdict.judge(case, stated_only(case), "tool", outcome).verdict == expected


def test_only_another_computation_is_a_change():
    def with_constant(tensor):
        made = model("g (float[2] x) => (float[2] y) { y = Add(x, c) }", 13)
        made.graph.initializer.append(tensor)
        return made

    before = with_constant(numpy_helper.from_array(X, "c"))
    assert not is_changed(before, with_constant(helper.make_tensor("c", 1, [2], X.tolist())))
    assert is_changed(before, with_constant(numpy_helper.from_array(-X, "c")))


@pytest.mark.parametrize(
    ("signature", "said"),
    [
        ("(float[m,?] x) => (float[2,3] y)", ""),
        ("(float[n,3] x, float[1] more) => (float[n,3] y)", "needs the new input 'more'"),
        ("(float[n] x) => (float[n,3] y)", "has the shape"),
        ("(double[n,3] x) => (float[n,3] y)", "'x' has the type tensor(float64)"),
        ("(float[n,3] x) => (seq(float[n,3]) y)", "'y' has the type sequence(tensor(float32))"),
    ],
)
def test_the_interface_may_only_grow_more_lenient(signature, said):
    before, after = (
        model(f"g {each} {{ y = Neg(x) }}", 13).graph for each in ("(float[n,3] x) => (float[n,3] y)", signature)
    )
    change = interface_change(before, after)
    assert said in change.message if said else change is None


def test_a_tool_that_does_nothing_is_right_and_is_seen_to_do_nothing(cli):
    finished = cli("run", "-n1", "--cases", SUPPORT / "sample_cases.py", f"--importer={TOOLS}:Idle")
    assert (finished.status, "Idle changed 0 of the 3 models" in finished.out) == (0, True)


@pytest.mark.environment
@pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")
def test_onnxslims_wrong_fold_is_a_finding_that_shows_both_graphs_and_reproduces(cli):
    assert cli("run", "-n1", "--env=optimizers-linux", f"--case={FOLD}").status == 1
    rows = {importer: row for (_, importer), row in cli.results("reports/runs/optimizers-linux").items()}
    assert [name for name, row in rows.items() if row["verdict"] != "pass"] == ["onnxslim"]
    assert len(rows) == 5 and rows["onnxslim"]["changed"]
    assert cli("report").status == 0
    (download,) = cli.folder.glob("reports/**/onnxslim-*.zip")
    exhibit = json.loads(download.with_suffix(".json").read_bytes())
    assert "Mul" in exhibit["text"] and "Conv" in exhibit["after"]["text"] and "Mul" not in exhibit["after"]["text"]
    assert "After onnxslim" in download.with_suffix(".html").read_text(encoding="utf-8")
    zipfile.ZipFile(download).extractall(cli.folder)
    python = environments.resolve("optimizers-linux", None).command[0]
    script = subprocess.run([python, Path(cli.folder, download.stem, "reproduce.py")], capture_output=True, text=True)
    assert (script.returncode, "It fails as described" in script.stdout) == (1, True)
    debugged = cli("debug", FOLD, "--env=optimizers-linux", "--importer=onnxslim")
    assert (debugged.status, "Conv" in debugged.out.partition("After onnxslim:")[2]) == (1, True)


def test_a_result_with_an_opset_that_does_not_exist_is_the_tools_fault(judged):
    result = judged(negation("invents_opset"))
    assert result.state == "error at compile" and "opset 99" in result.message
