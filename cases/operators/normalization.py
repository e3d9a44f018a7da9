"""Normalization layers."""

import math
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, element_type, operator

from ._moments import EPSILON, EPSILONS, Epsilon, moments, signal
from ._numeric import bad_axis
from ._sparing import every_dtype_if

IMAGES = {
    "rank4": "A 6 B D",
    "rank3": "A 6 E",
    "rank5": "A 6 B 2 C",
    "equal_dims": "6 6 6",
    "wide": "A 6 V",
    "empty": "0 6 B D",
}


def standardized(x: np.ndarray, first: int, epsilon: float) -> np.ndarray:
    mean, variance = moments(x, tuple(range(first, x.ndim)))
    return (x - mean) / np.sqrt(variance + epsilon)


def per_channel(values: np.ndarray, x: np.ndarray) -> np.ndarray:
    return values.reshape(values.shape + (1,) * (x.ndim - 1 - values.ndim))


def batch_normalized(
    x: np.ndarray, *given: np.ndarray, epsilon: float = EPSILON, momentum: float = 0.9, **mode: int
) -> tuple[np.ndarray, ...]:
    scale, bias, mean, variance = (per_channel(values, x) for values in given)
    running = []
    if mode.get("training_mode"):
        mean, variance = moments(x, (0, *range(2, x.ndim)))
        pairs = zip(given[2:], (mean, variance), strict=True)
        running = [old * momentum + new.ravel() * (1 - momentum) for old, new in pairs]
    return (x - mean) / np.sqrt(variance + epsilon) * scale + bias, *running


@operator(
    "BatchNormalization",
    batch_normalized,
    shape=IMAGES | {"rank2": "E 3", "rank1": "E", "any_channels": "A B C D"},
    epsilon=EPSILONS,
    mode={
        "inference": {},
        "spatial0": {"spatial": 0},
        "training": {"training_mode": 1},
        "momentum": {"training_mode": 1, "momentum": 0.25},
    },
)
def batch_normalization(c: Context, shape: str, epsilon: Epsilon, mode: dict[str, Any]) -> Call:
    every_dtype_if(c, shape == IMAGES["rank4"] and mode in ({}, {"training_mode": 1}))
    unit, training = epsilon[1], "training_mode" in mode
    x = signal(c, shape, unit)
    c.require(len(x.shape) > 1 or c.version >= 9)
    each = (x.shape[1:] if "spatial" in mode else x.shape[1:2]) or (1,)
    c.require(not training or (x.value.size >= 5 * each[0] and len(x.shape) > 1))
    affine = statistics = c.dtype
    if shape == IMAGES["rank4"] and epsilon == EPSILONS["usual"] and "momentum" not in mode and c.version >= 14:
        affine = c.type("T1", c.dtype) if c.version >= 15 else c.dtype
        statistics = c.type("T2" if c.version >= 15 else "U", c.dtype)
    scale, bias = c.weight(each, -2, 2, dtype=affine), c.weight(each, dtype=affine)
    mean = c.weight(each, -unit, 2 * unit, dtype=statistics)
    variance = c.weight(each, 0.5 * unit * unit, 4 * unit * unit, dtype=statistics)
    return c.call(x, scale, bias, mean, variance, epsilon=epsilon[0], **mode, outputs=3 if training else 1)


@batch_normalization.invalid("channels", "scale must have one value per channel", shown_by="shape")
def batch_channels(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4 5 5" if broken else "2 3 5 5"), *(c.weight("3", 1, 2) for _ in range(4)))


@batch_normalization.invalid("variance", "var must have one value per channel", shown_by="shape")
def batch_variance(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4 5"), *(c.weight([size], 1, 2) for size in (3, 3, 3, 2 if broken else 3)))


@batch_normalization.invalid("dtypes", "scale and B must have the same type", shown_by="node")
def batch_dtypes(c: Context, broken: bool) -> Call:
    dtypes = (None, "f16" if broken else None, None, None)
    return c.call(c.tensor("2 3 4 5"), *(c.weight("3", 1, 2, dtype=dtype) for dtype in dtypes))


@batch_normalization.invalid("bias_length", "B must have one value per channel", shown_by="node")
def batch_bias_length(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4 5"), *(c.weight([size], 1, 2) for size in (3, 2 if broken else 3, 3, 3)))


@batch_normalization.invalid("mean_length", "mean must have one value per channel", shown_by="node")
def batch_mean_length(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4 5"), *(c.weight([size], 1, 2) for size in (3, 3, 2 if broken else 3, 3)))


@batch_normalization.invalid("inference_outputs", "only training gives the running statistics", shown_by="node")
def batch_inference_outputs(c: Context, broken: bool) -> Call:
    parameters = (c.weight("3", 1, 2) for _ in range(4))
    return c.call(c.tensor("2 3 4 5"), *parameters, training_mode=0 if broken else 1, outputs=3)


def instance_normalized(x: np.ndarray, scale: np.ndarray, bias: np.ndarray, epsilon: float = EPSILON) -> np.ndarray:
    return standardized(x, 2, epsilon) * per_channel(scale, x) + per_channel(bias, x)


@operator(
    "InstanceNormalization",
    instance_normalized,
    shape=IMAGES | {"one_channel": "A 1 B D", "any_channels": "A B C D"},
    epsilon=EPSILONS,
)
def instance_normalization(c: Context, shape: str, epsilon: Epsilon) -> Call:
    every_dtype_if(c, shape in (IMAGES["rank4"], IMAGES["wide"]))
    x = signal(c, shape, epsilon[1])
    return c.call(x, c.weight(x.shape[1:2], -2, 2), c.weight(x.shape[1:2]), epsilon=epsilon[0])


@instance_normalization.invalid("channels", "scale and B must have one value per channel", shown_by="shape")
def instance_channels(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4 5 5" if broken else "2 3 5 5"), c.weight("3", -2, 2), c.weight("3"))


def group_normalized(
    x: np.ndarray, scale: np.ndarray, bias: np.ndarray, num_groups: int, epsilon: float = EPSILON, stash_type: int = 1
) -> np.ndarray:
    groups = x.reshape(len(x), num_groups, math.prod(x.shape[1:]) // num_groups)
    return standardized(groups, 2, epsilon).reshape(x.shape) * per_channel(scale, x) + per_channel(bias, x)


def group_affine(c: Context, channels: int) -> tuple[Operand, Operand]:
    return c.weight([channels], -2, 2), c.weight([channels])


@operator(
    "GroupNormalization",
    group_normalized,
    shape=IMAGES,
    groups={"groups2": 2, "groups1": 1, "groups6": 6},
    epsilon=EPSILONS,
    stash={"stash_f32": None, "stash_f64": element_type("f64")},
)
def group_normalization(c: Context, shape: str, groups: int, epsilon: Epsilon, stash: int | None) -> Call:
    every_dtype_if(c, shape == IMAGES["rank4"] and groups == 2)
    x = signal(c, shape, epsilon[1])
    return c.call(x, *group_affine(c, 6), num_groups=groups, epsilon=epsilon[0], stash_type=stash)


@group_normalization.invalid(
    "groups", "num_groups must divide the channels", shown_by="shape", spec="GroupNormalization, num_groups"
)
def group_count(c: Context, broken: bool) -> Call:
    groups = 4 if broken else 3
    return c.call(c.tensor("2 6 4 4"), *group_affine(c, 6), num_groups=groups)


@group_normalization.invalid(
    "scale", "scale and bias must have one value per channel", shown_by="shape", spec="GroupNormalization-21, scale"
)
def group_scale(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 6 4 4"), *group_affine(c, 4 if broken else 6), num_groups=2)


@group_normalization.invalid("negative_groups", "num_groups must be positive", shown_by="node")
def group_negative(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 6 4 4"), *group_affine(c, 6), num_groups=-2 if broken else 2)


@group_normalization.invalid("bias_length", "scale and bias must have one value per channel", shown_by="node")
def group_bias_length(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 6 4 4"), c.weight("6", -2, 2), c.weight("4" if broken else "6"), num_groups=2)


def lp_normalized(x: np.ndarray, axis: int = -1, p: int = 2) -> np.ndarray:
    norm = (np.abs(x) ** p).sum(axis, keepdims=True) ** (1 / p)
    return np.where(norm == 0, 0, x / norm)


@operator(
    "LpNormalization",
    lp_normalized,
    form={
        "no_axis": ("A D", None),
        "first": ("B D", 0),
        "middle": ("A B C", 1),
        "negative": ("A B C D", -3),
        "rank1": ("V", 0),
        "unit_axis": ("A 1", 1),
        "empty": ("0 B", 1),
    },
    p={"p2": None, "p1": 1},
    zeros={"nonzero": False, "zero_norm": True},
)
def lp_normalization(c: Context, form: tuple[str, int | None], p: int | None, zeros: bool) -> Call:
    every_dtype_if(c, form[1] is None)
    shape, axis = form
    x = c.tensor(shape, 0.25, 4).value * c.among((1, -1), shape).value
    if zeros:
        c.require(x.size and x.ndim > 1)
        np.moveaxis(x, -1 if axis is None else axis, -1)[0] = 0
    return c.call(c.data(x), axis=axis, p=p)


@lp_normalization.invalid("p", "p must be 1 or 2", shown_by="node", spec="LpNormalization, attribute p")
def lp_order(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5"), p=3 if broken else 2)


bad_axis(lp_normalization, since=22)


def mean_variance_normalized(x: np.ndarray, axes: Any = (0, 2, 3), epsilon: float = 1e-9) -> np.ndarray:
    mean, variance = moments(x, tuple(axes or range(x.ndim)))
    return (x - mean) / (np.sqrt(variance) + epsilon)


@operator(
    "MeanVarianceNormalization",
    mean_variance_normalized,
    form={
        "per_channel": ("A B C D", [0, 2, 3]),
        "no_axes": ("A B C D", None),
        "spatial": ("A B C D", [2, 3]),
        "sample": ("A B C D", [1, 2, 3]),
        "channels": ("A W B C", [1]),
        "negative": ("A B W", [-1, 0]),
        "rank1": ("V", [0]),
        "rank5": ("A B C D 2", [0, 2, 3, 4]),
        "empty_axes": ("A B C", []),
    },
    epsilon={"usual": None, "epsilon": 0.75},
)
def mean_variance_normalization(c: Context, form: tuple[str, list[int] | None], epsilon: float | None) -> Call:
    shape, axes = form
    every_dtype_if(c, axes == [0, 2, 3])
    c.require(axes is not None or c.version != 13)  # there onnx's full check cannot expand the default
    c.require(axes != [] or c.version >= 29)
    c.require(c.dtype == np.float32 or c.version >= 29)  # the earlier function bodies hold float32 constants
    c.require(math.prod(c.shape(shape)[axis] for axis in axes or (1, 2)) >= 5)
    # Centred data: before version 29 the variance is a difference of squares, which cancels under a large mean.
    return c.call(c.tensor(shape, -3.5, 4), axes=axes, epsilon=epsilon)


@mean_variance_normalization.invalid("axes", "axes must be in [-r, r-1]", shown_by="node")
def mean_variance_axes(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4 5"), axes=[0, 2, 4 if broken else 3])


def response_normalized(
    x: np.ndarray, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1.0
) -> np.ndarray:
    channels = np.arange(x.shape[1])
    offsets = channels - channels[:, None]
    region = (offsets >= -((size - 1) // 2)) & (offsets <= size // 2)
    return x / (bias + alpha / size * np.einsum("ci,ni...->nc...", region * 1.0, x * x)) ** beta


@operator(
    "LRN",
    response_normalized,
    shape={"rank4": "A E B C", "rank3": "A E B", "rank5": "A E 2 B C", "one_channel": "A 1 B C", "wide": "1 V 2 B"},
    size={"size3": 3, "size1": 1, "size2": 2, "size4": 4, "size9": 9},
    terms={
        "usual": {},
        "alpha": {"alpha": 2.0**-7},
        "beta": {"beta": 0.5},
        "all_terms": {"alpha": 2.0**-9, "beta": 1.25, "bias": 0.5},
    },
)
def lrn(c: Context, shape: str, size: int, terms: dict[str, Any]) -> Call:
    every_dtype_if(c, shape == "A E B C" and size == 3 and not terms)
    # Large enough for the sum of squares to matter under the default alpha, and for float16 to hold it.
    return c.call(c.tensor(shape, -80, 80), size=size, **terms)


@lrn.invalid("no_size", "size is required", shown_by="node")
def lrn_size(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5 3 4", -80, 80), size=None if broken else 3)


batch_normalization.expand(chained=[0], empty_batch=True, output_subsets=False)  # training gives all three outputs
instance_normalization.expand(chained=[0], empty_batch=True, tuned=["wide"], long=["wide"])
group_normalization.expand(chained=[0])
lp_normalization.expand(chained=[0])
lrn.expand(chained=[0], empty_batch=True)
