"""Convolutions, and Col2Im."""

import math
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, is_float, operator

from . import _windows
from ._filters import FILTERS, STEPS, Filter, filter_window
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
from ._sampling import sample

BIASES = {"bias": "given", "nobias": "omitted", "unnamedbias": "unnamed"}


def _bias(c: Context, form: str, maps: int) -> list[Operand | None]:
    return [c.weight([maps])] if form == "given" else [None] * (form == "unnamed")


@operator(
    "Conv",
    _windows.conv,
    rank=RANKS,
    filters=FILTERS,
    padding={**PADDINGS, "widepads": {"pads": (0, 3, 1, 1, 2, 4)}},
    step=STEPS,
    bias=BIASES,
    size={"batch": "A D H W", "emptybatch": "0 D H W", "onewindow": "A 3 2 3", "wide": "1 3 12 V"},
)
def conv(c: Context, rank: int, filters: Filter, padding: Attributes, step: Attributes, bias: str, size: str) -> Call:
    batch, *rest = size.split()
    filters = filters.tuned(c)
    x = c.tensor(f"{batch} {filters.channels} {' '.join(rest[-rank:])}")
    w = c.weight(filters.weight_shape(rank), -1, 1)
    window = filter_window(c, rank, filters, padding, step)
    c.require(all(axis.slack >= 0 for axis in _axes(x.shape[2:], w.shape[2:], window)))
    return c.call(x, w, *_bias(c, bias, filters.maps), **window)


def _axes(sizes: Any, kernel: Any, attributes: Attributes) -> list[_windows.Axis]:
    movement = {name: value for name, value in attributes.items() if name not in ("group", "kernel_shape")}
    return _windows.window_axes(sizes, kernel, **movement)


def _small_conv(c: Context, x: str = "1 4 5 6", w: str = "4 4 2 3", b: str = "4", **attributes: Any) -> Call:
    return c.call(c.tensor(x), c.weight(w, -1, 1), c.weight(b), **{"kernel_shape": [2, 3], **attributes})


@conv.invalid("channels", "X must have W.shape[1] * group channels", shown_by="shape")
def conv_channels(c: Context, broken: bool) -> Call:
    return _small_conv(c, x="1 5 5 6" if broken else "1 4 5 6")


@conv.invalid("bias", "B must have one value per feature map", shown_by="node", spec="Conv, input B")
def conv_bias(c: Context, broken: bool) -> Call:
    return _small_conv(c, b="3" if broken else "4")


@conv.invalid("kernel_shape", "kernel_shape must be that of W", shown_by="node")
def conv_kernel(c: Context, broken: bool) -> Call:
    return _small_conv(c, kernel_shape=[3, 2] if broken else [2, 3])


def _weight_rank(c: Context, broken: bool) -> Call:
    return _small_conv(c, w="4 4 2" if broken else "4 4 2 3", kernel_shape=None)


window_faults(conv, _small_conv, f"strides pads auto_pad {WINDOW_FAULTS} kernel_length")
conv.invalid("weight_rank", "X and W must have the same rank", shown_by="node")(_weight_rank)


@operator(
    "ConvTranspose",
    _windows.conv_transpose,
    rank=RANKS,
    filters=pick(FILTERS, "dense nokernelshape groups depthwise multiplier") | {"kernel2": Filter(kernel=(2, 2, 2))},
    padding=PADDINGS
    | {
        "pads_output_padding": {**PADDINGS["pads"], "output_padding": (1, 1, 1)},
        # `crop` is how much smaller `output_shape` is than the unpadded result.
        "output_shape": {"crop": (2, 2, 4)},
        "output_shape_odd": {"crop": (1, 3, 1)},
        "output_shape_upper": {"crop": (1, 3, 1), "auto_pad": "SAME_UPPER"},
        "output_shape_full": {"crop": (0, 0, 0)},
    },
    step={
        "stride2": {"strides": (2, 2, 2)},
        "nostrides": {},
        "strides": STRIDES,
        "dilations": DILATIONS,
        "strides_dilations": {**STRIDES, **DILATIONS},
    },
    extra={"exact": {}, "output_padding": {"output_padding": (1, 0, 1)}},
    bias=pick(BIASES, "bias nobias"),
)
def conv_transpose(
    c: Context, rank: int, filters: Filter, padding: Attributes, step: Attributes, extra: Attributes, bias: str
) -> Call:
    usual, filters = (2, 4, 3), filters.tuned(c)
    kernel = (filters.kernel or usual)[-rank:]
    window = for_rank(rank, filters.attributes(usual), padding, step, extra)
    strides, dilations = window.get("strides", [1] * rank), window.get("dilations", [1] * rank)
    added = window.get("output_padding", [0] * rank)
    c.require(np.less(added, strides).all())
    # The spec leaves SAME with output_padding open. Version 1 contradicts itself on where an odd pad goes.
    c.require(not is_same(window) or (c.version >= 11 and not extra))
    if crop := window.pop("crop", None):
        c.require(c.version >= 11 or not any(total % 2 for total in crop))
        sizes: tuple[int, ...] = (4, 3, 5)[-rank:]
        full = np.multiply(strides, np.subtract(sizes, 1)) + np.multiply(dilations, np.subtract(kernel, 1)) + 1
        window["output_shape"] = (full + added - crop).tolist()
        c.require(np.less_equal(sizes, window["output_shape"]).all())  # or ONNX infers the wrong rank
    else:
        sizes = c.shape(" ".join("CBD"[-rank:]))
    x = c.tensor([*c.shape("A"), filters.channels, *sizes])
    w = c.weight([filters.channels, filters.maps // (filters.group or 1), *kernel], -1, 1)
    return c.call(x, w, *_bias(c, bias, filters.maps), **window)


conv_transpose.invalid("channels", "X must have W.shape[0] channels", shown_by="shape")(conv_channels)
conv_transpose.invalid("bias", "B must have one value per feature map", shown_by="node", spec="ConvTranspose, input B")(
    conv_bias
)
window_faults(conv_transpose, _small_conv, f"strides pads {WINDOW_FAULTS} kernel_length pads_with_auto_pad zero_group")
window_faults(
    conv_transpose,
    _small_conv,
    "output_shape_length negative_output_shape output_padding_length negative_output_padding",
)
conv_transpose.invalid("weight_rank", "X and W must have the same rank", shown_by="node")(_weight_rank)


@conv_transpose.invalid("indivisible", "group must divide the channels", shown_by="node")
def conv_transpose_indivisible(c: Context, broken: bool) -> Call:
    return _small_conv(c, x="1 5 5 6" if broken else "1 4 5 6", w="5 2 2 3" if broken else "4 2 2 3", group=2)


def _tap_places(axes: list[_windows.Axis]) -> np.ndarray:
    """Where an undeformed convolution samples, as [kernel elements, axes, *output]."""
    positions = ([a.positions(k) for a, k in zip(axes, tap, strict=True)] for tap in _windows.taps(axes))
    return np.array([np.meshgrid(*each, indexing="ij") for each in positions])


def _deform_conv(x: np.ndarray, w: np.ndarray, offset: np.ndarray, mask: Any = None, **window: Any) -> np.ndarray:
    groups, b = window.pop("offset_group", 1), window.pop("B", None)
    regular = _tap_places(_axes(x.shape[2:], w.shape[2:], window))
    places = regular + offset.reshape(len(x) * groups, *regular.shape)
    images = x.reshape(len(places), -1, *x.shape[2:])
    columns = np.array([sample(image, list(at.swapaxes(0, 1))) for image, at in zip(images, places, strict=True)])
    if mask is not None:
        columns *= mask.reshape(len(places), 1, *columns.shape[2:])
    return _windows.weighted(columns.reshape(*x.shape[:2], *columns.shape[2:]), w, b, window.get("group", 1))


@operator(
    "DeformConv",
    _deform_conv,
    rank=pick(RANKS, "2d 3d"),
    filters={"dense": Filter(2, 2), "nokernelshape": Filter(2, 2, declared=False), "groups": Filter(4, 2, 2)},
    padding={"unpadded": {}, "unevenpads": {"pads": PADDINGS["unevenpads"]["pads"]}},
    step=pick(STEPS, "unit strides dilations strides_dilations"),
    offsets={"near": (None, 0), "offset_groups": (2, 0), "outside": (None, 16)},
    optional={"bias": "b", "nobias": "", "mask": "bm", "maskonly": "m"},
)
def deform_conv(
    c: Context, rank: int, filters: Filter, padding: Attributes, step: Attributes, offsets: Any, optional: str
) -> Call:
    groups, jump = offsets
    # Each sample is interpolated on its own, which is slow, so the image is small.
    x = c.tensor([*c.shape("A"), filters.channels, *(3, 4, c.dim("width", 5, 6))[-rank:]])
    w = c.weight(filters.weight_shape(rank), -1, 1)
    window = filter_window(c, rank, filters, padding, step)
    axes = _axes(x.shape[2:], w.shape[2:], window)
    regular = _tap_places(axes)
    shape = (x.shape[0] * (groups or 1), *regular.shape)
    # Less than a pixel outside the padded input, the spec allows both 0 and a blend with the edge.
    low, high = np.reshape([(-a.begin, a.size + a.end - 1) for a in axes], (rank, 2)).T.reshape(2, rank, *[1] * rank)
    places = np.clip(regular + c.draw.array(shape, "i32", -12, 12) / 8, low, high)
    places += c.draw.among([0] * 8 + [-jump, jump], shape)
    offset = c.data((places - regular).reshape(x.shape[0], -1, *shape[3:]))
    return c.call(
        x,
        w,
        offset,
        B=c.weight([filters.maps]) if "b" in optional else None,
        mask=c.tensor([x.shape[0], offset.shape[1] // rank, *shape[3:]], 0, 1) if "m" in optional else None,
        offset_group=groups,
        **window,
    )


@deform_conv.invalid("offset", "offset has two channels per kernel element", shown_by="shape")
def deform_conv_offset(c: Context, broken: bool) -> Call:
    offset = c.data(np.zeros([1, 6 if broken else 12, 3, 3]))
    return c.call(c.tensor("1 2 4 5"), c.weight("3 2 2 3", -1, 1), offset, kernel_shape=[2, 3])


def _col2im(x: np.ndarray, image_shape: np.ndarray, block_shape: np.ndarray, **window: Any) -> np.ndarray:
    axes = _axes(image_shape.tolist(), block_shape.tolist(), window)
    return _windows.overlap_add(x.reshape(len(x), -1, block_shape.prod(), *(a.count for a in axes)), axes)


@operator(
    "Col2Im",
    _col2im,
    rank=pick(RANKS, "2d 3d"),
    padding={"unpadded": {}, "unevenpads": {"pads": PADDINGS["unevenpads"]["pads"]}},
    step=pick(STEPS, "unit strides dilations strides_dilations"),
)
def col2im(c: Context, rank: int, padding: Attributes, step: Attributes) -> Call:
    c.require(c.dtype.kind not in "bO")  # overlapping blocks are added
    c.require(is_float(c.dtype) or (rank == 2 and not padding and not step))
    image, block, window = spatial(c, rank), KERNEL[-rank:], for_rank(rank, padding, step)
    blocks = math.prod(axis.count for axis in _axes(image, block, window))
    return c.call(c.tensor([*c.shape("A"), 2 * math.prod(block), blocks]), c.ints(image), c.ints(block), **window)


@col2im.invalid("blocks", "the input's last dim is the number of blocks in the image", shown_by="shape")
def col2im_blocks(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 6 8" if broken else "1 6 9"), c.ints([4, 5]), c.ints([2, 3]))


def _small_col2im(c: Context, x: str = "1 6 9", block: tuple[int, ...] = (2, 3), **attributes: Any) -> Call:
    return c.call(c.tensor(x), c.ints([4, 5]), c.ints(block), **attributes)


@col2im.invalid("input_rank", "the input must have rank 3", shown_by="node")
def col2im_input_rank(c: Context, broken: bool) -> Call:
    return _small_col2im(c, "1 6 9 1" if broken else "1 6 9")


@col2im.invalid("block_length", "block_shape needs one value per spatial axis", shown_by="node")
def col2im_block_length(c: Context, broken: bool) -> Call:
    return _small_col2im(c, block=(2, 3, 1) if broken else (2, 3))


@col2im.invalid("zero_block", "block_shape must be positive", shown_by="value")
def col2im_zero_block(c: Context, broken: bool) -> Call:
    return _small_col2im(c, block=(2, 0 if broken else 3))


@col2im.invalid("pads_length", "pads must have two values per axis", shown_by="node")
def col2im_pads_length(c: Context, broken: bool) -> Call:
    return _small_col2im(c, pads=[0] * (2 if broken else 4))


@col2im.invalid("strides_length", "strides needs one value per spatial axis", shown_by="node")
def col2im_strides_length(c: Context, broken: bool) -> Call:
    return _small_col2im(c, strides=[1] * (3 if broken else 2))


@col2im.invalid("dilations_length", "dilations needs one value per spatial axis", shown_by="node")
def col2im_dilations_length(c: Context, broken: bool) -> Call:
    return _small_col2im(c, dilations=[1] * (3 if broken else 2))


conv.expand(empty_batch=True, tuned=["dense", "depthwise", "pointwise"], wide_range="additive")
conv_transpose.expand(empty_batch=True, tuned=["dense"], wide_range="additive")
deform_conv.expand(later=["strides_dilations"])
col2im.expand(later=["strides_dilations"])
