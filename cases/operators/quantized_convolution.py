"""Convolutions of quantized tensors."""

import math
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, limits, operator

from . import _windows
from ._filters import FILTERS, STEPS, Filter, filter_window
from ._geometry import PADDINGS, RANKS, WINDOW_FAULTS, Attributes, pick, spatial, window_faults
from ._quantized import ZERO_POINT_TYPE, centred, mistyped_zero_point, product_scales, saturated, weights, zero_points


def _integer_conv(
    x: np.ndarray, w: np.ndarray, x_zero_point: Any = None, w_zero_point: Any = None, **window: Any
) -> np.ndarray:
    return _windows.conv(centred(x, x_zero_point), centred(w.T, w_zero_point).T, **window)


QUANTIZED: dict[str, Any] = {
    "rank": RANKS,
    "filters": pick(FILTERS, "dense groups depthwise"),
    "padding": pick(PADDINGS, "unpadded unevenpads same_upper same_lower valid"),
    "step": pick(STEPS, "unit strides dilations strides_dilations"),
}


def _quantized_operands(c: Context, rank: int, filters: Filter) -> tuple[Operand, Operand]:
    x = c.tensor([*c.shape("A"), filters.channels, *spatial(c, rank)], *limits(c.dtype))
    return x, weights(c, filters.weight_shape(rank), c.type("T2", c.dtype))


@operator(
    "ConvInteger",
    _integer_conv,
    zeros={"zeros": "xw", "nozeros": "", "xzero": "x", "wzero": "w", "perchannel": "xW"},
    **QUANTIZED,
)
def conv_integer(c: Context, rank: int, filters: Filter, padding: Attributes, step: Attributes, zeros: str) -> Call:
    x, w = _quantized_operands(c, rank, filters)
    return c.call(
        x,
        w,
        x_zero_point=zero_points(c, [], c.dtype) if "x" in zeros else None,
        w_zero_point=zero_points(c, [filters.maps] * ("W" in zeros), w.value.dtype) if "w" in zeros.lower() else None,
        **filter_window(c, rank, filters, padding, step),
    )


def _small_integer_conv(c: Context, x: str = "1 4 5 6", **attributes: Any) -> Call:
    return c.call(c.tensor(x), c.weight("3 4 2 3"), **{"kernel_shape": [2, 3], **attributes})


@conv_integer.invalid("channels", "x must have w.shape[1] * group channels", shown_by="shape")
def conv_integer_channels(c: Context, broken: bool) -> Call:
    return _small_integer_conv(c, "1 5 5 6" if broken else "1 4 5 6")


window_faults(conv_integer, _small_integer_conv, f"strides_length negative_pads {WINDOW_FAULTS}")


def _qlinear_conv(*inputs: np.ndarray, **window: Any) -> np.ndarray:
    x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, *bias = inputs
    sums = np.moveaxis(_integer_conv(x, w, x_zero, w_zero, **window), 1, -1) + sum(bias)
    return np.moveaxis(saturated(sums * x_scale * w_scale / y_scale, y_zero, y_zero.dtype), -1, 1)


def _qlinear_inputs(c: Context, x: Operand, w: Operand, scales: int = 0, symmetric: bool = False) -> list[Operand]:
    """`scales` is the length of the weights' scale, or 0 for a scalar."""
    shape, kind = [scales] * bool(scales), w.value.dtype
    x_scale, w_scale, y_scale = product_scales(c, math.prod(w.shape[1:]), [], shape)
    w_zero = zero_points(c, shape, kind)
    if symmetric:
        w_zero = c.parameter(np.full(shape, 128 if kind == np.uint8 else 0), dtype=kind)
    x_zero, y_zero = zero_points(c, [], c.dtype), zero_points(c, [], c.type("T3", c.dtype))
    return [x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero]


@operator(
    "QLinearConv",
    _qlinear_conv,
    scales={"pertensor": (False, False), "perchannel": (True, True), "perchannel_zeros": (True, False)},
    bias={"bias": True, "nobias": False},
    **QUANTIZED,
)
def qlinear_conv(
    c: Context, rank: int, filters: Filter, padding: Attributes, step: Attributes, scales: tuple[bool, bool], bias: bool
) -> Call:
    per_channel, symmetric = scales
    inputs = _qlinear_inputs(c, *_quantized_operands(c, rank, filters), filters.maps * per_channel, symmetric)
    inputs += [c.weight([filters.maps], -5000, 5000, dtype="i32")] * bias
    return c.call(*inputs, **filter_window(c, rank, filters, padding, step))


@qlinear_conv.invalid("scales", "a 1-D w_scale has one value per output channel", shown_by="node")
def qlinear_conv_scales(c: Context, broken: bool) -> Call:
    x, w = _quantized_operands(c, 2, Filter())
    return c.call(*_qlinear_inputs(c, x, w, 2 if broken else 3, symmetric=True), kernel_shape=w.shape[2:])


def _small_qlinear_conv(c: Context, mistyped: int | None = None, **attributes: Any) -> Call:
    """The zero point at the position `mistyped` has the other 8-bit type."""
    inputs = _qlinear_inputs(c, *_quantized_operands(c, 2, Filter()))
    if mistyped:
        inputs[mistyped] = mistyped_zero_point(c)
    return c.call(*inputs, kernel_shape=[2, 3], **attributes)


@qlinear_conv.invalid("x_zero_type", ZERO_POINT_TYPE, shown_by="node")
def qlinear_conv_x_zero_type(c: Context, broken: bool) -> Call:
    return _small_qlinear_conv(c, 2 if broken else None)


@qlinear_conv.invalid("w_zero_type", ZERO_POINT_TYPE, shown_by="node")
def qlinear_conv_w_zero_type(c: Context, broken: bool) -> Call:
    return _small_qlinear_conv(c, 5 if broken else None)


window_faults(qlinear_conv, _small_qlinear_conv, f"strides_length negative_pads {WINDOW_FAULTS}")


conv_integer.expand(empty_batch=True, later=["strides_dilations"])
qlinear_conv.expand(empty_batch=True, later=["strides_dilations"])
