"""What counts as a regression, and what a policy puts out of scope."""

import numpy as np
import pytest

from conformance.authoring import model
from conformance.core.case import Case
from conformance.core.errors import SuiteError
from conformance.core.policy import Policy, read_policy
from conformance.failures.verdicts import State


@pytest.mark.parametrize(
    ("before", "now", "worse"),
    [
        ("pass", "unsupported at import", True),
        ("pass", "unscored", True),
        ("error at import", "wrong-value at compare", True),
        ("error at import", "accepts-invalid at run", True),
        ("accepts-invalid at run", "crash at run", True),
        ("wrong-value at compare", "crash at run", True),
        ("timeout at run", "wrong-shape at compare", True),
        ("crash at run", "pass", False),
        ("crash at run", "error at import", False),
        ("error at import", "error at compile", False),
        ("unsupported at import", "error at compile", False),
        ("unscored", "unsupported at import", False),
        ("wrong-shape at compare", "wrong-value at compare", False),
    ],
)
def test_a_regression_is_a_graver_kind_of_verdict(before, now, worse):
    assert State.stored_as(now).verdict.is_worse_than(State.stored_as(before).verdict) == worse


def policy(tmp_path, text):
    (tmp_path / "policy.toml").write_text(f"[tool.onnx-conformance]\n{text}\n", encoding="utf-8-sig", newline="\r\n")
    return read_policy(str(tmp_path / "policy.toml"))


@pytest.mark.parametrize(
    ("line", "excluded"),
    [
        ('opsets = ["7-13"]', "opset 13"),
        ("opsets = [13]", "opset 13"),
        ('opsets = ["13-"]', "opset 13"),
        ('opsets = [12, "14-"]', ""),
        ('dtypes = ["DOUBLE"]', "dtype float64"),
        ('dtypes = ["i64"]', "dtype int64"),
        ('dtypes = ["float8*", "string"]', ""),
        ('operators = ["Reshape"]', "operator Reshape"),
        ('operators = ["Loop"]', ""),
    ],
)
def test_a_policy_names_what_puts_a_case_out_of_scope(tmp_path, line, excluded):
    graph = model("g (double[2] x) => (double[1,2] y) { y = Reshape(x, to) }", 13, {"to": np.array([1, 2])})
    assert policy(tmp_path, f"out-of-scope.{line}").excludes(Case("c", graph, ())) == excluded


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('out-of-scope.operators = "Loop"', "must be a list"),
        ('out-of-scope.operators = ["loop"]', "Did you mean 'Loop'"),
        ('out-of-scope.dtypes = ["flaot16"]', "Did you mean 'float16'"),
        ('out-of-scope.opsets = ["<11"]', 'such as "7-10"'),
        ('out-of-scope.opsets = ["11-7"]', 'such as "7-10"'),
        ("out_of_scope.opsets = [7]", "Did you mean 'out-of-scope'"),
        ("findings.tvm-abs-1234 = true", "needs a link or a reason"),
        ("out-of-scope = [", "no valid policy"),
    ],
)
def test_a_slip_in_a_policy_is_named(tmp_path, line, said):
    with pytest.raises(SuiteError, match=said):
        policy(tmp_path, line)


def test_a_project_without_the_table_has_no_policy(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text('[project]\ndependencies = ["onnx-conformance"]')
    assert read_policy(None) == Policy([], [], [])
    with pytest.raises(SuiteError, match="no table"):
        read_policy("pyproject.toml")
