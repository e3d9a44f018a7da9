"""Computes a node of a model with the statement that its operator's definition has."""

import importlib
import pkgutil
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import helper

from conformance.authoring import Operator, is_float, registry
from conformance.authoring.statement import widened

from .. import operators

Array = np.ndarray
_OUTPUTS = {"DynamicQuantizeLinear": 3, "GRU": 2, "LSTM": 3, "TopK": 2}
"""These operators get several outputs in a model. Split gets one per part, and any other only its first."""


def _alternating(values: Array, axis: int = 0, **_: Any) -> Array:
    """Returns 1 and -1 in turn, in the order of the values' size, so that a nudge swaps close neighbours."""
    return np.asarray((-1.0) ** values.argsort(axis).argsort(axis))


_NUDGES: dict[str, list[tuple[int, Callable[..., Array]]]] = {
    "ArgMax": [(0, lambda x, **named: 5e-4 * _alternating(x, **named))],
    "QuantizeLinear": [(0, lambda x, scale, *_, **__: 0.002 * scale.min())],
    "QLinearConv": [(6, lambda *inputs, **_: 1e-5 * inputs[6])],
    "NonMaxSuppression": [
        (1, lambda boxes, scores, *_: 1e-5 * _alternating(scores, -1)),
        (3, lambda *_: np.array(1e-4)),
        (4, lambda *_: np.array(1e-4)),
    ],
}
"""A discontinuous operator must keep its result when the input at each position moves by this much, either way."""


@cache
def definitions() -> dict[str, Operator]:
    names = [found.name for found in pkgutil.iter_modules(operators.__path__, f"{operators.__name__}.")]
    families = [family for name in names for family in registry.defined_in(importlib.import_module(name).__name__)]
    return {family.name: family for family in families if isinstance(family, Operator)}


def _output_dtype(operator: str, inputs: Sequence[Any], named: dict[str, Any]) -> np.dtype | None:
    """Returns the outputs' dtype for the operators that convert, and None for the others."""
    if operator == "Cast":
        return helper.tensor_dtype_to_np_dtype(named["to"])
    if operator == "ConstantOfShape":
        return named["value"].dtype if "value" in named else np.dtype(np.float32)
    if operator in ("QuantizeLinear", "QLinearConv"):
        zero_point = inputs[2:3] if operator == "QuantizeLinear" else inputs[7:8]
        return zero_point[0].dtype if zero_point else np.dtype(np.uint8)
    return np.dtype(np.int32) if operator in ("ConvInteger", "MatMulInteger") else None


def evaluate(operator: str, opset: int, *inputs: Array | None, strict: bool = True, **named: Any) -> list[Array]:
    """Returns a node's outputs. Floats are worked out in float64, then rounded to the type of the float inputs.

    If it is `strict`, it refuses a node whose discontinuous result a rounding error could decide.
    """
    dtype = _output_dtype(operator, inputs, named)
    floats = next((value.dtype for value in inputs if value is not None and is_float(value.dtype)), None)
    count = named.get("num_outputs") or (len(named["split"]) if operator == "Split" else _OUTPUTS.get(operator, 1))
    version = onnx.defs.get_schema(operator, opset).since_version
    facts = {"version": version, "dtype": floats, "outputs": count, "output_types": [dtype]}
    types = [np.uint8, floats, np.uint8] if operator == "DynamicQuantizeLinear" else [dtype] * count
    wide, named = widened(list(inputs)), {name: widened(value) for name, value in named.items()}

    def outputs(arguments: Sequence[Any]) -> list[Array]:
        results = map(np.asarray, definitions()[operator].evaluate(arguments, named, facts)[:count])
        return [
            y.astype(to or (floats if is_float(y.dtype) else y.dtype)) for y, to in zip(results, types, strict=False)
        ]

    results = outputs(wide)
    for position, size in _NUDGES.get(operator, ()) if strict else ():
        for nudge in (size(*wide, **named), -size(*wide, **named)):
            nudged = [value + nudge if i == position else value for i, value in enumerate(wide)]
            if not np.array_equal(results[0], outputs(nudged)[0]):
                raise ValueError(f"a rounding error in input {position} could change the result of {operator}")
    return results
