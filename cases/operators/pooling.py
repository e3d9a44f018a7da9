"""Pools over windows and over whole images, and MaxUnpool."""

import math
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, Operator, Unspecified, is_integer, limits, operator

from . import _windows
from ._geometry import (
    DILATIONS,
    KERNEL,
    PADDINGS,
    RANKS,
    STRIDES,
    WINDOW_FAULTS,
    Attributes,
    for_rank,
    is_same,
    pick,
    spatial,
    window_faults,
)
from ._shared import has_specials

STEPS: dict[str, Attributes] = {
    "stride2": {},
    "nostrides": {"strides": None},
    "strides": STRIDES,
    "dilations": DILATIONS,
    "dilations_nostrides": {**DILATIONS, "strides": None},
    "kernel1": {"kernel_shape": (1, 1, 1)},
    "kernel2": {"kernel_shape": (2, 2, 2)},
    "kernel3": {"kernel_shape": (3, 3, 3)},
    "onewindow": {"kernel_shape": (4, 6, 8), "strides": (3, 3, 3)},
}
ROUNDINGS: dict[str, Attributes] = {
    "floor": {},
    "ceil": {"ceil_mode": 1},
    "ceil_pad1": {"ceil_mode": 1, "kernel_shape": (3, 3, 3), **PADDINGS["pads"]},
}


def _window(
    c: Context, rank: int, padding: Attributes, step: Attributes, rounding: Attributes, drops: bool = True
) -> tuple[dict[str, Any], list[_windows.Axis]]:
    """A window that has one meaning. `drops` says that version 22 ignores a last window past the input."""
    c.require(not (padding and "pads" in rounding))
    window = for_rank(rank, {"kernel_shape": KERNEL, "strides": (2, 2, 2)}, padding, rounding, step)
    # With VALID, the spec's formula ignores ceil_mode and its shape inference does not.
    c.require(not (rounding and window.get("auto_pad") == "VALID"))
    axes = _windows.window_axes(spatial(c, rank), **window)
    for a in axes:
        places = np.array([a.positions(tap) for tap in range(a.kernel)])
        c.require(((places >= 0) & (places < a.size)).any(axis=0).all())
        c.require(not a.overhangs or (drops and c.version >= 22))
        c.require(not is_same(window) or a.slack % a.stride == 0)  # or the spec's formula gives a negative pad
    return window, axes


def _planes(c: Context, leading: str, sizes: tuple[int, ...]) -> Operand:
    """Data without a tie in any one channel."""
    outer = c.shape(leading)
    return c.data(np.reshape([c.draw.distinct(sizes, c.dtype) for _ in range(math.prod(outer))], outer + sizes))


def _leading(c: Context) -> tuple[int, int]:
    batch, channels = c.shape("A B")
    return batch, c.tuned(channels)


def _small_pool(c: Context, **attributes: Any) -> Call:
    return c.call(c.tensor("1 2 5 6"), **{"kernel_shape": [2, 3], **attributes})


def _faults(definition: Operator, labels: str) -> None:
    @definition.invalid("kernel_shape", "kernel_shape needs one value per spatial axis", shown_by="node")
    def kernel(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("1 2 5 6"), kernel_shape=[2] if broken else [2, 2])

    window_faults(definition, _small_pool, f"{labels} {WINDOW_FAULTS} zero_kernel")


def _max_pool(x: np.ndarray, *, outputs: int, storage_order: int = 0, **window: Any) -> tuple[np.ndarray, ...]:
    y = _windows.max_pool(x, **window)
    return (y,) if outputs == 1 else (y, _windows.max_pool_indices(x, storage_order=storage_order, **window))


@operator(
    "MaxPool",
    _max_pool,
    rank=RANKS,
    padding=PADDINGS,
    step=STEPS,
    rounding=ROUNDINGS,
    result={name: name for name in ("values", "indices", "columnmajor", "infinities")},
)
def max_pool(c: Context, rank: int, padding: Attributes, step: Attributes, rounding: Attributes, result: str) -> Call:
    window, _ = _window(c, rank, padding, step, rounding)
    sizes = spatial(c, rank)
    if result == "indices":
        return c.call(_planes(c, "A B", sizes), outputs=2, **window)
    if result == "columnmajor":  # the spec does not say whether the order includes batch and channel
        return c.call(_planes(c, "1 1", sizes), outputs=2, storage_order=1, **window)
    shape = _leading(c) + sizes
    if result == "infinities":
        c.require(has_specials(c))
        return c.call(c.among([-np.inf] * 9 + [np.inf, -2, 1], shape), **window)
    return c.call(c.tensor(shape, *(limits(c.dtype) if is_integer(c.dtype) else (-4, 2))), **window)


_faults(max_pool, "pads auto_pad strides_length")


@operator(
    "AveragePool",
    _windows.average_pool,
    rank=RANKS,
    padding=PADDINGS,
    step=STEPS,
    rounding=ROUNDINGS,
    counted={"exclude_pad": None, "include_pad": 1},
)
def average_pool(
    c: Context, rank: int, padding: Attributes, step: Attributes, rounding: Attributes, counted: int | None
) -> Call:
    if counted and not padding and "pads" not in rounding:
        padding = PADDINGS["pads"]
    window, axes = _window(c, rank, padding, step, rounding)
    partial = counted and any((a.count - 1) * a.stride > a.slack for a in axes)
    leeway = {0: Unspecified("the divisor of a window that ceil_mode extends past the pads")} if partial else None
    return c.call(c.tensor(_leading(c) + spatial(c, rank), -2, 4), count_include_pad=counted, leeway=leeway, **window)


_faults(average_pool, "strides negative_pads")

NORMS = {"p2": None, "p1": 1, "p3": 3}


@operator(
    "LpPool",
    _windows.lp_pool,
    rank=RANKS,
    padding=pick(PADDINGS, "unpadded unevenpads same_upper same_lower valid"),
    step=pick(STEPS, "stride2 nostrides dilations"),
    rounding=pick(ROUNDINGS, "floor ceil"),
    p=NORMS,
)
def lp_pool(c: Context, rank: int, padding: Attributes, step: Attributes, rounding: Attributes, p: int | None) -> Call:
    window, _ = _window(c, rank, padding, step, rounding, drops=False)
    return c.call(c.tensor(c.shape("A B") + spatial(c, rank)), p=p, **window)


_faults(lp_pool, "strides_length negative_pads")

IMAGES = {"2d": "A B H W", "1d": "A B W", "3d": "A B C 3 D", "onepixel": "A B 1 1", "wide": "1 V 2 3"}


def _spatial_axes(x: np.ndarray) -> tuple[int, ...]:
    return tuple(range(2, x.ndim))


@operator("GlobalAveragePool", lambda x: x.mean(_spatial_axes(x), keepdims=True), shape=IMAGES)
def global_average_pool(c: Context, shape: str) -> Call:
    return c.call(c.tensor(shape, -2, 4))


@operator(
    "GlobalMaxPool",
    lambda x: x.max(_spatial_axes(x), keepdims=True),
    shape=IMAGES,
    high={"mixed": 4, "negative": -1},
)
def global_max_pool(c: Context, shape: str, high: int) -> Call:
    return c.call(c.tensor(shape, -4, high))


@operator(
    "GlobalLpPool",
    lambda x, p=2: (np.abs(x) ** p).sum(_spatial_axes(x), keepdims=True) ** (1 / p),
    shape=pick(IMAGES, "2d 1d 3d onepixel"),
    p=NORMS,
)
def global_lp_pool(c: Context, shape: str, p: int | None) -> Call:
    return c.call(c.tensor(shape), p=p)


def _needs_channels(definition: Operator) -> None:
    @definition.invalid("rank", "X has a batch and a channel axis", shown_by="node", spec=f"{definition.name}, input X")
    def rank(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("6" if broken else "1 2 3"))


for _definition in (global_average_pool, global_max_pool, global_lp_pool):
    _needs_channels(_definition)


def _unpooled_sizes(sizes: tuple[int, ...], window: Attributes) -> tuple[int, ...]:
    return tuple((a.size - 1) * a.stride + a.kernel - a.begin - a.end for a in _windows.window_axes(sizes, **window))


def _max_unpool(x: np.ndarray, indices: np.ndarray, output_shape: Any = None, **window: Any) -> np.ndarray:
    y = np.zeros(x.shape[:2] + _unpooled_sizes(x.shape[2:], window) if output_shape is None else output_shape)
    y.flat[indices.ravel()] = x.ravel()
    return y


@operator(
    "MaxUnpool",
    _max_unpool,
    rank=RANKS,
    step={"stride2": {}, **pick(STEPS, "nostrides strides")},
    padding={"unpadded": {}, "unevenpads": {"pads": (1, 0, 1, 0, 1, 0)}},
    explicit={"inferred": None, "output_shape": 0, "larger_output": 1},
)
def max_unpool(c: Context, rank: int, step: Attributes, padding: Attributes, explicit: int | None) -> Call:
    """`explicit` is how much longer than the inferred shape `output_shape` is, on the first spatial axis."""
    window = for_rank(rank, {"kernel_shape": (2, 2, 2), "strides": (2, 2, 2)}, step, padding)
    # The spec does not say which of the two shapes the indices refer to. For one image of one channel, they agree.
    c.require(not explicit or not (step or padding))
    image = c.draw.distinct(
        c.shape("1 1" if explicit else "A 2") + _unpooled_sizes(c.shape(" ".join("CBD"[-rank:])), window)
    )
    indices = _windows.max_pool_indices(image, **window)
    x = c.tensor(image.shape, 1, 4).value.ravel()[indices] * np.where(indices % 3, 1, -1).astype(c.dtype)
    growth = [0, 0, explicit or 0, 0, 0][: rank + 2]
    output_shape = None if explicit is None else c.ints(np.add(image.shape, growth))
    return c.call(c.data(x), c.data(indices, dtype="i64"), output_shape=output_shape, **window)


@max_unpool.invalid("dims", "I must have the shape of X", shown_by="shape")
def max_unpool_dims(c: Context, broken: bool) -> Call:
    indices = c.data([[[1, 2] if broken else [1, 2, 5]]], dtype="i64")
    return c.call(c.tensor("1 1 3"), indices, kernel_shape=[2], strides=[2])


@max_unpool.invalid("index", "an index must lie in the output", shown_by="data", spec="MaxUnpool, input I")
def max_unpool_index(c: Context, broken: bool) -> Call:
    indices = c.data([[[1, 2, 6 if broken else 5]]], dtype="i64")
    return c.call(c.tensor("1 1 3"), indices, kernel_shape=[2], strides=[2])


def _small_unpool(c: Context, **named: Any) -> Call:
    indices = c.data([[[[0, 1], [2, 3]]]], dtype="i64")
    return c.call(c.tensor("1 1 2 2"), indices, **{"kernel_shape": [2, 3], "strides": [1, 1], **named})


@max_unpool.invalid("output_shape_length", "output_shape needs one value per axis", shown_by="node")
def max_unpool_output_shape_length(c: Context, broken: bool) -> Call:
    return _small_unpool(c, output_shape=c.ints([3, 4] if broken else [1, 1, 3, 4]))


window_faults(max_unpool, _small_unpool, "strides_length kernel_length")


max_pool.expand(empty_batch=True, tuned=["values"], chained=[0], wide_range="elementwise")
average_pool.expand(empty_batch=True, tuned=["exclude_pad"], chained=[0], wide_range="additive")
lp_pool.expand(empty_batch=True, chained=[0], wide_range="additive")
global_average_pool.expand(empty_batch=True, tuned=["wide"], chained=[0], wide_range="additive")
global_max_pool.expand(empty_batch=True, chained=[0], wide_range="elementwise")
global_lp_pool.expand(empty_batch=True, chained=[0], wide_range="additive")
