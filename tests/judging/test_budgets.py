"""Float32 budgets catch small errors where the values are known to be tame."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from paths import ROOT

from conformance.authoring.models import model
from conformance.core.case import Case
from conformance.failures.compare import compare
from conformance.judging.budget import budgets_of

X = np.linspace(-1, 1, 24, dtype=np.float32).reshape(2, 3, 4)


def case_of(body, output="float[?,?,?] y", x=X, **constants):
    arrays = {name: np.asarray(value) for name, value in constants.items()}
    return Case("case", model(f"g (float[2,3,4] x) => ({output}) {{ {body} }}", 18, arrays), ({"x": x},))


@pytest.mark.parametrize(
    ("body", "length"),
    [
        ("y = ReduceSum(x, last)", 4),
        ("y = ReduceMean(x, both)", 6),
        ("y = ReduceSum(x)", 24),
        ("y = GlobalAveragePool(x)", 4),
        ("t = Relu(x) y = ReduceSum(t, last)", 4),
    ],
)
def test_a_reduction_is_as_long_as_its_axes(body, length):
    assert budgets_of(case_of(body, last=[-1], both=[0, 1]))[0].length == length


@pytest.mark.parametrize("clamp", ["Clip(t, , big)", "Min(t, big)"])
def test_the_constant_of_a_clamp_does_not_raise_the_floor(clamp):
    assert budgets_of(case_of(f"t = MatMul(x, x) y = {clamp}", big=np.float32(6)))[0].term == 1


def test_a_large_term_of_a_sum_does():
    assert budgets_of(case_of("t = Exp(x) y = Add(t, big)", big=np.float32(6)))[0].term == 6


def test_shape_arithmetic_rounds_nothing():
    body = "s = Shape(x) d = Mul(s, one) e = Sub(d, zero) y = Reshape(x, e)"
    assert budgets_of(case_of(body, one=[1], zero=[0]))[0].kind == "exact"
    scaled = "s = Size(x) f = Cast<to=1>(s) y = Div(x, f)"
    assert budgets_of(case_of(scaled))[0].steps == 2


@pytest.mark.parametrize("body", ["y = Atan(x)", "y = Shrink(x)", "t = MatMul(x, x) y = Relu(t)"])
def test_a_zero_that_the_spec_fixes_is_held_closely(body):
    expected = np.float32([0, 100])
    assert compare([[expected]], [[np.float32([1e-5, 100])]], budgets_of(case_of(body)))


def test_a_sigmoid_may_be_as_far_off_as_webnn_allows():
    expected = np.float32([1e-30, 0.001, 0.5, 0.99])
    assert not compare([[expected]], [[expected + 34 * np.spacing(expected)]], budgets_of(case_of("y = Sigmoid(x)")))


@pytest.mark.parametrize(("operator", "given"), [("Sigmoid", 4.5e-7), ("Mish", -6.5e-6)])
def test_a_curve_may_stop_short_of_the_zero_that_it_approaches(operator, given):
    budgets = budgets_of(case_of(f"y = {operator}(x)", x=100 * X))
    assert not compare([[np.float32([0])]], [[np.float32([given])]], budgets)
    assert compare([[np.float32([0])]], [[np.float32([1e-5])]], budgets)


def test_a_users_model_keeps_the_budget_for_worst_cases():
    (budget,) = budgets_of(replace(case_of("y = MatMul(x, x)"), stored=True))
    assert (budget.units, budget.has_true_zeros) == (0, False)


def test_no_planted_error_passes_in_cases_that_once_let_them():
    cases = [
        "models/rmsnorm_spelled/l2_floored-static",
        "exports/rnnt/torchscript-opset17-symbolic",
        "Shrink/9/f32-static",
    ]
    command = [sys.executable, ROOT / "benchmarks/planted_errors.py", "--list", *(f"--case={case}" for case in cases)]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "rounded to float16: 0 of 2 " in printed and "each zero, elsewhere: 0 of " in printed
    assert "Shrink" not in printed
