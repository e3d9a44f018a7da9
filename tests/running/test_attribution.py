"""Blaming a model's failure on one operator, and a wrong answer on a dtype."""

import sys
from contextlib import closing

import numpy as np
import pytest
from paths import SUPPORT

from conformance import environments
from conformance.authoring.models import model
from conformance.core.case import Case
from conformance.core.description import Limits
from conformance.judging.inspector import Inspector
from conformance.judging.model_judge import ModelJudge
from conformance.judging.oracles import Oracles
from conformance.running.attribution import Attribution
from conformance.running.batch import Prepared
from conformance.supervision import plugins

X = np.array([[0.5, 1, 2]], np.float32)


@pytest.fixture(scope="module")
def blamed():
    """Gives the verdict of the importer `Flawed` on a graph, and what is blamed for it."""
    _, adapter = plugins.resolve(f"{SUPPORT / 'faulty_importers.py'}:Flawed")
    with closing(Oracles(Limits())) as oracles:
        judge = ModelJudge(environments.resolve(None, None), "Flawed", adapter, Inspector(oracles), Limits())

        def blame(kind, nodes, x=X, output="", **flags):
            inputs = "".join(f", bool {name}" for name in flags)
            graph = f"g ({kind}[1,3] x{inputs}) => ({output or kind}[1,3] y) {{ {nodes} }}"
            case = Case("m", model(graph, 14), ({"x": x, **{name: np.array(flag) for name, flag in flags.items()}},))
            result = Attribution(judge).blame(Prepared("m", case, judge.inspector.expect(case)), judge(case))
            return result.verdict, result.blamed

        with closing(judge):
            yield blame


@pytest.mark.parametrize(
    ("nodes", "verdict", "operator"),
    [
        ("a = Exp(x) b = Sub(a, x) y = Tanh(b)", "wrong-value", "Sub"),
        ("a = Exp(x) b = Erf(a) y = Tanh(b)", "error", "Erf"),
        ("a = Exp(x) b = Sin(a) y = Cos(b)", "wrong-value", ""),
        ("a = Log(x) b = Sinh(a) y = Cos(b)", "wrong-value", ""),
        ("a = Exp(x) y = Tanh(a)", "pass", ""),
    ],
)
def test_the_operator_at_fault_is_blamed_and_none_for_a_wrong_fusion(blamed, nodes, verdict, operator):
    assert blamed("float", nodes) == (verdict, operator)


def test_a_dtype_is_blamed_only_where_the_case_needs_its_width_and_a_lone_add_lacks_it(blamed):
    huge, compared = np.array([[2**31, 2**40 + 1, 1]]), "a = Neg(x) y = Less(a, x)"
    assert blamed("int64", compared, huge, "bool") == ("wrong-value", "int64")
    assert blamed("int64", "y = Sub(x, x)", huge % 7) == ("wrong-value", "Sub")
    assert blamed("uint64", "y = Sub(x, x)", huge.astype(np.uint64)) == ("wrong-value", "Sub")
    assert blamed("double", compared, X.astype(float) * 1e-60, "bool") == ("wrong-value", "float64")
    assert blamed("double", "y = Sub(x, x)", X.astype(float)) == ("wrong-value", "Sub")


def test_a_lone_constant_of_the_wrong_dtype_is_its_own_fault_and_no_limit_by_design(blamed):
    assert blamed("int64", "y = Constant <value = int64[1,3] {1, 2, 3}> ()", X.astype(np.int64)) == (
        "wrong-dtype",
        "Constant",
    )


@pytest.mark.environment
@pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")
def test_a_random_model_that_tvm_gets_wrong_is_counted_under_its_expand(cli):
    finished = cli("run", "-n1", "--env=linux", "--importer=tvm", "--case=models/random/seed1")
    assert cli.results("reports/runs/linux")["models/random/seed1", "tvm"]["blamed"] == "Expand"
    assert "tvm-expand-" in finished.out


def test_an_if_is_not_blamed_for_the_operator_in_the_branch_that_it_takes(blamed):
    branches = "then_branch = t () => (float[1,3] p) { p = Neg(a) },"
    branches += "else_branch = e () => (float[1,3] q) { q = Sub(a, x) }"
    assert blamed("float", f"a = Exp(x) y = If(go) <{branches}>", go=False) == ("wrong-value", "Sub")
