"""Normalization over the last axes: LayerNormalization and RMSNormalization."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, as_dtype, element_type, operator

from ._moments import EPSILON, EPSILONS, Epsilon, moments, signal
from ._numeric import trimmed
from ._sparing import every_dtype_if

LAYERS = {
    "no_axis": ("A B 8", None, "8"),
    "middle": ("A 3 5", 1, "3 5"),
    "negative": ("A B 2 5", -2, "2 5"),
    "whole": ("3 5", 0, "3 5"),
    "rank1": ("7", -1, "7"),
    "wide": ("A V", 1, "V"),
    "short_scale": ("A 5 5", 1, "5"),
    "column_scale": ("A 5 5", 1, "5 1"),
    "empty": ("0 B 8", 2, "8"),
}
"""The shape, the axis, and the shape of the scale."""
Layer = tuple[str, int | None, str]


def layer_normalized(
    x: np.ndarray, scale: np.ndarray, bias: Any = None, axis: int = -1, epsilon: float = EPSILON, stash_type: int = 1
) -> tuple[np.ndarray, ...]:
    mean, variance = moments(x, tuple(range(axis % x.ndim, x.ndim)))
    inverse = 1 / np.sqrt(variance + epsilon)
    return (x - mean) * inverse * scale + (0 if bias is None else bias), mean, inverse


@operator(
    "LayerNormalization",
    layer_normalized,
    form=LAYERS | {"row_scale": ("A 3 8", -1, "3 8")},
    epsilon=EPSILONS,
    bias={"bias": "given", "no_bias": "omitted", "unnamed_bias": "unnamed"},
    outputs={"y": [True], "statistics": [True] * 3, "inverse_only": [True, False, True]},
    stash={"stash_f32": None, "stash_bf16": element_type("bf16")},
)
def layer_normalization(
    c: Context, form: Layer, epsilon: Epsilon, bias: str, outputs: list[bool], stash: int | None
) -> Call:
    every_dtype_if(c, form in (LAYERS["no_axis"], LAYERS["wide"]) and bias == "given")
    shape, axis, each = form
    c.require(stash is None or c.dtype == as_dtype("bf16"))  # the budget follows the precision of the operands
    operands = signal(c, shape, epsilon[1]), c.weight(each, -2, 2), c.weight(each) if bias == "given" else None
    inputs = operands if bias == "unnamed" else trimmed(*operands)
    return c.call(*inputs, axis=axis, epsilon=epsilon[0], stash_type=stash, outputs=outputs)


def rms_normalized(
    x: np.ndarray, scale: np.ndarray, axis: int = -1, epsilon: float = EPSILON, stash_type: int = 1
) -> np.ndarray:
    return x / np.sqrt(moments(x * x, tuple(range(axis % x.ndim, x.ndim)))[0] + epsilon) * scale


@operator(
    "RMSNormalization",
    rms_normalized,
    form=LAYERS,
    epsilon=EPSILONS,
    stash={"stash_f32": None, "stash_f64": element_type("f64")},
)
def rms_normalization(c: Context, form: Layer, epsilon: Epsilon, stash: int | None) -> Call:
    every_dtype_if(c, form in (LAYERS["no_axis"], LAYERS["wide"]))
    shape, axis, each = form
    x = signal(c, shape, epsilon[1])
    scale_type = c.type("V", c.dtype) if axis is None and epsilon == EPSILONS["usual"] else c.dtype
    return c.call(x, c.weight(each, -2, 2, dtype=scale_type), axis=axis, epsilon=epsilon[0], stash_type=stash)


def layer_scale(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 8"), c.weight("6" if broken else "8", -2, 2))


def layer_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 8"), c.weight("8", -2, 2), axis=3 if broken else 2)


def layer_axis_below(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 8"), c.weight("2 8", -2, 2), axis=-3 if broken else -2)


for layer in (layer_normalization, rms_normalization):
    layer.invalid("scale", "the scale must broadcast to X", shown_by="shape")(layer_scale)
    layer.invalid("axis", "axis must be in [-r, r)", shown_by="node", spec=f"{layer.name}, attribute axis")(layer_axis)
    layer.invalid("axis_below", "axis must be in [-r, r)", shown_by="node")(layer_axis_below)


layer_normalization.expand(empty_batch=True, chained=[0], tuned=["wide"], long=["wide"])
rms_normalization.expand(empty_batch=True, chained=[0], tuned=["wide"])
