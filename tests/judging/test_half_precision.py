"""The budgets of float16 and bfloat16 catch small errors, and let a kernel compute in half precision."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest
from onnx import numpy_helper

from conformance.core.description import Selection
from conformance.corpus.selection import select
from conformance.failures.compare import compare
from conformance.judging.budget import budgets_of

OPERATORS = "CausalConvWithState CumSum Gelu GlobalAveragePool LpNormalization MatMul Sigmoid Softmax Sqrt Sum"


def can_be_scaled(values):
    return values[np.isfinite(values)].any()


@pytest.fixture(scope="module")
def cases():
    chosen = select(Selection("full", [f"{name}/*/*f16-*" for name in OPERATORS.split()]))
    built = [entry.build() for each in chosen for entry in each.entries]
    return {case.id: case for case in built if case.stated and can_be_scaled(case.stated[0][0].astype(float))}


def passes_when_off_by(error, case):
    with np.errstate(all="ignore"):
        wrong = [[(y.astype(float) * (1 + error)).astype(y.dtype) for y in outputs] for outputs in case.stated]
    return compare(case.stated, wrong, budgets_of(case)) is None


@pytest.mark.parametrize(("dtype", "error", "most"), [("f16", 0.01, 0.05), ("f16", 0.1, 0), ("bf16", 0.1, 0.02)])
def test_few_cases_let_an_error_through(cases, dtype, error, most):
    passed = [passes_when_off_by(error, case) for case in cases.values() if f"/{dtype}-" in case.id]
    assert len(passed) > 80
    assert np.mean(passed) <= most


def test_bfloat16_shows_1_percent_after_one_rounding_and_5_percent_after_a_short_sum(cases):
    assert not passes_when_off_by(0.01, cases["Sqrt/13/bf16-static"])
    assert not passes_when_off_by(0.05, cases["CausalConvWithState/27/bf16-symbolic-inputs"])


@pytest.mark.parametrize("direction", [1, -1])
def test_a_kernel_may_round_each_product_and_each_partial_sum(cases, direction):
    def mat_mul(a, b):
        return reduce(np.add, [a[..., :, k, None] * b[..., k, None, :] for k in range(a.shape[-1])][::direction])

    def mean(x):
        pixels = np.moveaxis(x.reshape(*x.shape[:2], -1), -1, 0)
        return (reduce(np.add, pixels[::direction]) / x.dtype.type(len(pixels))).reshape(
            *x.shape[:2], *[1] * (x.ndim - 2)
        )

    kernels, checked = {"MatMul": mat_mul, "GlobalAveragePool": mean}, 0
    for case in cases.values():
        *others, node = case.model.graph.node
        constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in case.model.graph.initializer}
        if others or node.op_type not in kernels:
            continue
        operands = [[(constants | feed)[name] for name in node.input] for feed in case.inputs]
        if all(operand.ndim > 1 and operand.size for operand in operands[0]):
            outputs = [[kernels[node.op_type](*each)] for each in operands]
            assert compare(case.stated, outputs, budgets_of(case)) is None, case.id
            checked += 1
    assert checked > 20


def test_an_expected_value_that_may_be_rounded_itself_keeps_the_wider_budget(cases):
    case = cases["Sqrt/13/bf16-static"]
    assert passes_when_off_by(0.01, replace(case, stored=True))
    assert budgets_of(replace(case, stated=None)) == budgets_of(replace(case, stored=True))
