"""Budgets for the outputs of a real model. Pure.

The suite's own budgets are worst-case bounds. Over hundreds of operators they grow until a wrong answer fits,
so a deep output gets a typical bound instead, widened to the rounding noise that the oracles show.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import ml_dtypes
import numpy as np
from onnx import TensorProto

from conformance.core.case import Case, Leeway, Value
from conformance.core.dtypes import as_dtype, is_float
from conformance.core.graph.tensors import is_external
from conformance.core.graph.walk import cone, nodes_of, reads, subgraphs_of
from conformance.core.skeleton import skeleton
from conformance.failures.budgets import Budget, Within
from conformance.failures.compare import compare
from conformance.judging.budget import budgets_of

Outputs = Sequence[list[Value]]
"""There is one list per data set."""
_DEEP = 32
_NOISE_MARGIN = 8
_SINGLE = 2.0**-23
_HALVES = {TensorProto.FLOAT16: "float16", TensorProto.BFLOAT16: "bfloat16"}
_QUANTIZING = ("QuantizeLinear", "DynamicQuantize", "QLinear", "QGemm", "QAttention", "MatMulNBits")


def arrays_in(value: Value) -> Iterator[np.ndarray]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict):
        yield np.array([item for _, item in sorted(value.items())])
    elif isinstance(value, list | tuple):
        yield from (array for item in value for array in arrays_in(item))


def has_nan(outputs: Outputs) -> bool:
    return any(is_float(array.dtype) and np.isnan(array).any() for array in arrays_in(outputs))


def _peak(arrays: Sequence[np.ndarray]) -> float:
    sizes = (np.abs(array.astype(np.float64)) for array in arrays)
    return max((float(size[np.isfinite(size)].max(initial=0)) for size in sizes), default=0.0)


def distance(a: Value, b: Value) -> float:
    """Returns the largest finite difference of two values, or infinity if their shapes differ."""
    left, right = list(arrays_in(a)), list(arrays_in(b))
    if [(x.shape, x.dtype.kind == "O") for x in left] != [(y.shape, y.dtype.kind == "O") for y in right]:
        return math.inf
    with np.errstate(all="ignore"):
        pairs = [(x, y) for x, y in zip(left, right, strict=True) if x.dtype.kind not in "Oc"]
        return _peak([x.astype(np.float64) - y.astype(np.float64) for x, y in pairs])


def clearly_differ(a: Value, b: Value) -> bool:
    """Says whether two values are further apart than rounding explains in a model's interior. The dtype is `a`'s."""
    arrays = list(arrays_in(a))
    share = 0 if not (arrays and is_float(arrays[0].dtype)) else 1e-4 if arrays[0].itemsize > 2 else 3e-2
    if isinstance(a, list) and isinstance(b, list) and len(a) == len(b):
        return any(map(clearly_differ, a, b))
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) and "O" not in (a.dtype.kind, b.dtype.kind):
        with np.errstate(all="ignore"):
            b = b.astype(a.dtype)
    return compare([[a]], [[b]], [Within("a hint", atol=share and share * _peak(arrays))]) is not None


def margin(expected: Outputs, actual: Outputs, budgets: Sequence[Budget | Leeway]) -> str:
    """Says in words how large the largest error of a right answer is, and what its output allows."""
    errors = {
        position: distance([values[position] for values in expected], [values[position] for values in actual])
        for position, budget in enumerate(budgets)
        if isinstance(budget, Within) or (isinstance(budget, Budget) and budget.kind != "exact")
    }
    if not errors:
        return "exact" if all(isinstance(budget, Budget) for budget in budgets) else ""
    position = max(errors, key=errors.__getitem__)
    budget, arrays = budgets[position], list(arrays_in([values[position] for values in expected]))
    if isinstance(budget, Budget):
        most = max((float(np.max(budget.allowed(array), initial=0)) for array in arrays), default=0)
        if not most:
            return "exact"
        budget = Within(f"within {most:.1e} where values reach {_peak(arrays):.2g}")
    return f"largest error {errors[position]:.1e}, {budget.reason}"


def _measured(budget: Budget, quantized: bool, answers: list[list[Value]]) -> Budget | Within:
    arrays = list(arrays_in(answers[0]))
    if not arrays or not (is_float(arrays[0].dtype) or (quantized and arrays[0].dtype in (np.int8, np.uint8))):
        return budget
    types = [budget.coarsest, *([arrays[0].dtype] if is_float(arrays[0].dtype) else [])]
    epsilon = max(float(ml_dtypes.finfo(as_dtype(each)).eps) for each in types)
    half, peak = epsilon > _SINGLE, _peak(arrays)
    share = min((1 if half else 32 if epsilon == _SINGLE else 8192) * math.sqrt(budget.steps) * epsilon, 0.05)
    # A fused integer kernel may land one step away, and later layers carry that on.
    floor = max(0.05 * peak if quantized else share * peak, 128 * min(epsilon, _SINGLE))
    floor = floor if is_float(arrays[0].dtype) else max(floor, 1)
    noise = _NOISE_MARGIN * max((distance(answers[0], other) for other in answers[1:]), default=0)
    ceiling = (0.25 if half or quantized else 0.01) * peak  # oracles further apart than this allows are in dispute
    atol = max(floor, noise if noise <= ceiling else 0)
    return Within(f"within {atol:.1e} where values reach {peak:.2g}", rtol=share, atol=atol)


def tolerances(case: Case, answers: Sequence[Outputs]) -> list[Budget | Leeway]:
    """Returns a budget per output. `answers` are those of the oracles that ran, the leading one first."""
    light = skeleton(case)
    graph, found = light.graph, []
    halves = {t.name: _HALVES[t.data_type] for t in graph.initializer if is_external(t) and t.data_type in _HALVES}
    quantizes = any(operator.startswith(_QUANTIZING) for operator in case.operators)
    for position, budget in enumerate(budgets_of(replace(case, model=light))):
        if isinstance(budget, Budget) and budget.kind == "sum":
            nodes = cone(graph, [graph.output[position].name]) if halves or quantizes else []
            if coarse := {halves[name] for node in nodes for name in reads(node) if name in halves}:
                budget = replace(budget, coarsest=min(coarse))
            nodes += [inner for node in nodes for body in subgraphs_of(node) for inner in nodes_of(body)]
            quantized = budget.steps > 1 and any(node.op_type.startswith(_QUANTIZING) for node in nodes)
            whole = [each for each in answers if all(len(values) == len(graph.output) for values in each)]
            if whole and (quantized or budget.steps > _DEEP):
                budget = _measured(budget, quantized, [[values[position] for values in each] for each in whole])
        found.append(budget)
    return found
