"""Reproducers: the standalone script, and the bug report."""

import ast
import dataclasses
import subprocess
import sys
from contextlib import closing, nullcontext

import ml_dtypes
import numpy as np
import pytest

from conformance import environments
from conformance.authoring.models import model
from conformance.core.case import Case, Invalid
from conformance.core.description import Limits, RunDescription
from conformance.core.result import Result
from conformance.failures.budgets import Budget, Within
from conformance.failures.compare import compare
from conformance.judging.budget import budgets_of
from conformance.judging.evidence import Evidence
from conformance.reproducers.pytest_export import pytest_source
from conformance.reproducers.reproducer import write_reproducer
from conformance.reproducers.standalone import script_for
from conformance.reproducers.tolerances import limit_of
from conformance.supervision.supervisor import Supervisor
from conformance.worker.adapters import BUILT_IN

ABOUT = RunDescription(os="linux", python="3.12.1", packages={"onnxruntime": "1.2.3", "numpy": "2.0", "private": "1"})
X = np.array([0.5, 1, 2], np.float32)
EXP = Case("exp", model("g (float[3] x) => (float[3] y) { y = Exp(x) }", 13), ({"x": X},))
UNKNOWN = Case("unknown", model("g (float[3] x) => (float[3] y) { y = Nonesuch(x) }", 13), ({"x": X},))
MISTYPED = Case("mistyped", model("g (bool[3] x) => (bool[3] y) { y = Exp(x) }", 13), ({"x": X > 1},))


def reproduce(folder, case, expected, verdict, stage="compare", message="", importer="onnxruntime", budgets=None):
    result = Result(case.id, case.digest, importer, verdict, stage, message, evidence="statement+reference")
    write_reproducer(folder, case, Evidence(expected=expected, budgets=budgets or budgets_of(case)), result, ABOUT)
    return subprocess.run([sys.executable, folder / "reproduce.py"], capture_output=True, text=True)


@pytest.mark.parametrize(
    ("expected", "verdict", "status"),
    [
        (np.exp(X) * np.float32(1.001), "wrong-value", 1),
        (np.exp(X) * np.float32(1.000001), "wrong-value", 0),
        (np.exp(X)[:2], "wrong-value", 2),
        (np.exp(X).astype(np.float64), "wrong-dtype", 1),
    ],
)
def test_the_exit_status_says_whether_an_answer_is_wrong_as_described(tmp_path, expected, verdict, status):
    finished = reproduce(tmp_path, EXP, [[expected]], verdict)
    assert finished.returncode == status, finished.stdout


@pytest.mark.parametrize(("factor", "atol", "status"), [(1.001, 0.1, 0), (1.000001, 1e-7, 1)])
def test_the_script_has_the_budgets_of_the_verdict(tmp_path, factor, atol, status):
    expected, budgets = [[np.exp(X) * np.float32(factor)]], [Within("measured on the model", atol=atol)]
    assert reproduce(tmp_path, EXP, expected, "wrong-value", budgets=budgets).returncode == status


def test_each_item_of_a_sequence_has_its_own_limit():
    small, large = limit_of(Budget("sum"), [np.float32([1]), np.float32([1000])])
    assert (small, large) == (limit_of(Budget("sum"), np.float32([1])), limit_of(Budget("sum"), np.float32([1000])))
    assert small["atol"] < large["atol"]


def test_a_refusal_must_be_the_described_one(tmp_path):
    with closing(Supervisor(environments.resolve(None, None), "onnxruntime", Limits())) as worker:
        said, other = (worker.execute(case).message for case in (UNKNOWN, MISTYPED))
    assert reproduce(tmp_path, UNKNOWN, [], "unsupported", "import", said).returncode == 1
    assert reproduce(tmp_path, UNKNOWN, [], "unsupported", "import", other).returncode == 2


@pytest.mark.parametrize(("offset", "status"), [(1, 0), (100, 1)])
def test_the_script_and_the_printed_test_compare_large_integers_as_the_judge_does(tmp_path, offset, status):
    x, budgets = np.array([2**60 + offset]), [Within("rounding", atol=1)]
    case = Case("big", model("g (int64[1] x) => (int64[1] y) { y = Identity(x) }", 13), ({"x": x},))
    expected = [[np.array([2**60])]]
    assert bool(compare(expected, [[x]], budgets)) == status
    assert reproduce(tmp_path, case, expected, "wrong-value", budgets=budgets).returncode == status
    result, printed = Result("big", "", "onnxruntime", "wrong-value", "compare"), {}
    exec(pytest_source("big", case, Evidence(expected=expected, budgets=budgets), result, ABOUT), printed)
    with pytest.raises(AssertionError) if status else nullcontext():
        printed["test_big"]()


@pytest.mark.parametrize(("place", "status"), [("dnn/src/a.cpp:9", 1), ("dnn/src/b.cpp:7", 2)])
def test_an_abort_must_be_in_the_described_file_on_whichever_line(tmp_path, place, status):
    said = "{}: void f(): Assertion `rank > 0' failed.".format
    dies = f"os.write(2, {said(place)!r}.encode()); os._exit(3)"
    (tmp_path / "cv2.py").write_text(f"import os\nclass dnn:\n    def readNetFromONNX(_):\n        {dies}\n")
    message = f"the worker died of SIGABRT; stderr ends: {said('dnn/src/a.cpp:7')}"
    assert reproduce(tmp_path, EXP, [], "crash", "import", message, "opencv").returncode == status


def test_a_script_that_cannot_read_its_data_does_not_say_that_it_fails_as_described(tmp_path):
    assert reproduce(tmp_path, EXP, [[np.exp(X) + 1]], "wrong-value").returncode == 1
    for name in ("output_0.pb", "input_0.pb"):
        (tmp_path / "test_data_set_0" / name).unlink()
        assert subprocess.run([sys.executable, tmp_path / "reproduce.py"], capture_output=True).returncode == 2


def test_an_invalid_model_fails_by_running(tmp_path):
    invalid = Invalid("it breaks a rule", "import")
    assert reproduce(tmp_path, dataclasses.replace(EXP, invalid=invalid), [], "accepts-invalid", "run").returncode == 1
    assert reproduce(tmp_path, dataclasses.replace(UNKNOWN, invalid=invalid), [], "accepts-invalid").returncode == 0


@pytest.mark.parametrize(
    ("line", "status", "said"), [("os._exit(9)", 1, "crash at import"), ("", 2, "does not start here")]
)
def test_a_crash_is_told_from_a_missing_importer(tmp_path, line, status, said):
    fake = f"import os\nclass dnn:\n    def readNetFromONNX(_):\n        {line}\n" if line else "raise ImportError"
    (tmp_path / "cv2.py").write_text(fake)
    finished = reproduce(tmp_path, EXP, [], "crash", "import", importer="opencv")
    assert (finished.returncode, said in finished.stdout) == (status, True)


DYING_COMPILER = r"""
class CompilerToolError(Exception): ...
def compile_str(*_, **__):
    raise CompilerToolError("Error code: -11\nDiagnostics:\nStack dump:\n\nInvoked with:")
"""


def test_the_death_of_a_compiler_that_the_importer_started_is_a_crash(tmp_path):
    importer = tmp_path / "iree/compiler/tools/import_onnx"
    importer.mkdir(parents=True)
    (tmp_path / "iree/runtime.py").touch()
    (importer / "__main__.py").write_text("parse_arguments = list\ndef main(words): open(words[-1], 'w').close()")
    (importer.parent / "__init__.py").write_text(DYING_COMPILER)
    finished = reproduce(tmp_path, EXP, [], "crash", "compile", importer="iree")
    assert (finished.returncode, "died of SIGSEGV" in finished.stdout) == (1, True), finished.stdout


@pytest.mark.parametrize("importer", BUILT_IN)
def test_every_script_stands_alone(importer, tmp_path):
    tree = ast.parse(script_for(importer, {}, RunDescription()), feature_version=(3, 8))
    imports = [node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)]
    assert not [node for node in imports if node.level or node.module.startswith("conformance")]
    (tmp_path / "script.py").write_text(script_for(importer, {}, RunDescription()), encoding="utf-8")
    pytest.importorskip("ruff")
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache", "--select=F821", tmp_path]
    undefined = subprocess.run(command, capture_output=True, text=True)
    assert undefined.returncode == 0, undefined.stdout


def test_an_importer_without_a_script_gets_the_model_and_a_report(tmp_path):
    result = Result("a<b>", "d", "mine", "error", "import", "```\n<img src=x>")
    report = write_reproducer(
        tmp_path, dataclasses.replace(EXP, id="a<b>"), Evidence(expected=[[np.exp(X)]]), result, ABOUT
    )
    assert {path.name for path in tmp_path.iterdir()} == {"case.json", "model.onnx", "report.md", "test_data_set_0"}
    assert "````text\n```\n<img src=x>\n````" in report
    assert "a&lt;b&gt;" in report
    assert "private" not in report


@pytest.mark.filterwarnings("error")
def test_a_narrow_integer_at_its_lowest_is_exact_without_a_warning():
    assert limit_of(Budget(), np.array([-8, 7], ml_dtypes.int4)) == {"rtol": 0.0, "atol": 0.0}


def test_the_script_ignores_dims_of_size_1_where_the_verdict_does(tmp_path):
    expected, budgets = [[np.exp(X)[None]]], [Within("two ranks", atol=1e-3, squeeze=True)]
    assert reproduce(tmp_path, EXP, expected, "wrong-shape", budgets=budgets).returncode == 0


@pytest.mark.parametrize(
    "form", ["mine", "own.py:Mine", "backend:own", "onnxruntime:CPUExecutionProvider", "command:a {model}"]
)
@pytest.mark.parametrize("settings", [{}, {"judged": "optimized model"}])
def test_each_kind_of_plug_in_has_a_script_that_defines_all_that_it_uses(form, settings):
    about = RunDescription(importers=["mine"], plugins={"mine": form}, settings={"mine": settings})
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--select=F821", "-"]
    assert subprocess.run(command, input=script_for("mine", {}, about).encode()).returncode == 0
