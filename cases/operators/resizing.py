"""Resize and Upsample."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from conformance.authoring import Call, Context, Operand, Unspecified, is_float, operator

from ._geometry import Attributes
from ._sampling import resize, source_coordinates

TRANSFORM = "coordinate_transformation_mode"
CROP = "tf_crop_and_resize"
UNMAPPED = {0: Unspecified("before opset 11 the spec does not say where an output pixel lies", -4.01, 4.01)}


def _method(mode: str, transform: str | None = None, **more: Any) -> Attributes:
    return {"mode": mode, **({TRANSFORM: transform} if transform else {}), **more}


# A mode and a transform share one dimension, so that each combination meets each target.
METHODS: dict[str, Attributes] = {
    "nearest": {},
    "floor": _method("nearest", nearest_mode="floor"),
    "ceil": _method("nearest", nearest_mode="ceil"),
    "prefer_ceil": _method("nearest", "half_pixel", nearest_mode="round_prefer_ceil"),
    "asymmetric": _method("nearest", "asymmetric"),
    "asymmetric_floor": _method("nearest", "asymmetric", nearest_mode="floor"),
    "corners": _method("nearest", "align_corners"),
    "tf_nn": _method("nearest", "tf_half_pixel_for_nn", nearest_mode="floor"),
    "crop": _method("nearest", CROP, roi=(0.125, 0.8125)),
    "linear": _method("linear"),
    "linear_corners": _method("linear", "align_corners"),
    "linear_asymmetric": _method("linear", "asymmetric"),
    "linear_pytorch": _method("linear", "pytorch_half_pixel"),
    "linear_symmetric": _method("linear", "half_pixel_symmetric"),
    "linear_crop": _method("linear", CROP, roi=(0.125, 1.3125)),
    "linear_extrapolate": _method("linear", CROP, roi=(-0.3125, 1.125), extrapolation_value=7.5),
    "linear_antialias": _method("linear", antialias=1),
    "cubic": _method("cubic"),
    "cubic_corners": _method("cubic", "align_corners"),
    "cubic_coeff": _method("cubic", "asymmetric", cubic_coeff_a=-0.5),
    "cubic_exclude": _method("cubic", exclude_outside=1),
    "cubic_antialias": _method("cubic", antialias=1),
}
LATER_METHODS: dict[str, Attributes] = {
    "corners_floor": _method("nearest", "align_corners", nearest_mode="floor"),
    "asymmetric_ceil": _method("nearest", "asymmetric", nearest_mode="ceil"),
    "pytorch_prefer_ceil": _method("nearest", "pytorch_half_pixel", nearest_mode="round_prefer_ceil"),
    "linear_antialias_corners": _method("linear", "align_corners", antialias=1),
    "cubic_pytorch_exclude": _method("cubic", "pytorch_half_pixel", cubic_coeff_a=-0.5, exclude_outside=1),
    "cubic_antialias_exclude": _method("cubic", antialias=1, cubic_coeff_a=-0.5, exclude_outside=1),
    "cubic_extrapolate": _method("cubic", CROP, roi=(-0.3125, 1.125), extrapolation_value=7.5),
    "asymmetric_prefer_ceil": _method("nearest", "asymmetric", nearest_mode="round_prefer_ceil"),
}


class Target(NamedTuple):
    """Values for three resized axes, of which a layout takes the last ones."""

    scales: Sequence[float] = ()
    sizes: Sequence[int] = ()
    lengths: Sequence[tuple[int, int]] = ((3, 2), (5, 7), (7, 9))
    """The input's sizes in the two data sets."""
    policy: str | None = None


_EVEN, _FIXED = ((4, 2), (6, 10), (8, 12)), ((2, 2), (4, 4), (6, 6))
TARGETS = {
    "up": Target((2, 2, 4), lengths=((2, 3), (5, 3), (3, 2))),
    "down": Target((0.5, 0.5, 0.25), lengths=_EVEN),
    "mixed": Target((1, 3, 0.75), lengths=((2, 3), (3, 5), (12, 20))),
    "fractional": Target((1.5, 1.6875, 0.625)),
    "sizes": Target(sizes=(4, 8, 10)),
    "sizes_down": Target(sizes=(2, 2, 4)),
    "to_one": Target(sizes=(1, 3, 1)),
    "from_one": Target(sizes=(2, 4, 3), lengths=((1, 1), (3, 5), (1, 1))),
    "not_larger": Target(sizes=(7, 11, 12), lengths=_FIXED, policy="not_larger"),
    "not_smaller": Target(sizes=(3, 5, 12), lengths=_FIXED, policy="not_smaller"),
    "tied_size": Target(policy="not_larger"),
}
_CORNERS_ON_PIXELS = Target(sizes=(3, 9, 9), lengths=((2, 2), (3, 5), (5, 3)))
"""Under align_corners, the step between samples is then a power of two, so the last one is exactly on a pixel."""


class Layout(NamedTuple):
    shape: str
    """A star is an axis that is resized."""
    axes: Sequence[int] | None = None
    empty_roi: bool = False


LAYOUTS = {
    "nchw": Layout("A 3 * *"),
    "1d": Layout("A 3 *"),
    "3d": Layout("A 2 * * *"),
    "nhwc": Layout("A * * 3"),
    "rank2": Layout("* *"),
    "axes": Layout("A 3 * *", (2, 3)),
    "negativeaxes": Layout("A 3 * *", (-1, -2)),
    "emptyroi": Layout("1 B * *", empty_roi=True),
}


def _is_clear(method: Attributes, length: int, count: int, scale: float) -> bool:
    """Whether no rounding error can move a coordinate to another pixel, or out of a crop."""
    transform = method.get(TRANSFORM, "half_pixel")
    if transform == "align_corners" and count == 1:
        return False
    at = source_coordinates(transform, length, count, scale, method.get("roi", (0, 1)))
    if transform == CROP and length > 1 and np.abs([at, at - length + 1]).min() < 0.01:
        return False
    if method.get("mode", "nearest") != "nearest" or length == 1:
        return True
    rounding = method.get("nearest_mode", "round")
    exact = math.frexp(scale)[0] == 0.5 and transform not in ("align_corners", CROP)
    exact |= transform == "align_corners" and rounding == "floor" and math.frexp((length - 1) / (count - 1))[0] == 0.5
    repeats = transform == "asymmetric" and rounding == "floor" and scale % 1 == 0
    at = at[at != 0] + (0.5 if rounding.startswith("round") else 0)
    return exact or repeats or bool((np.abs(at - np.rint(at)) > 0.01).all())


def _clear_target(c: Context, method: Attributes, target: Target, axis: int) -> float:
    """The scale of an axis, or the first size from the wanted one that is free of ties."""
    lengths = target.lengths[axis]
    if target.scales or target.policy:
        scale = target.scales[axis] if target.scales else 2
        c.require(all(_is_clear(method, n, int(n * scale), scale) for n in lengths))
        return (target.scales or target.sizes)[axis]
    wanted = target.sizes[axis]
    sizes = [wanted] if wanted == 1 else range(wanted, wanted + 4)
    clear = [size for size in sizes if all(size == n == 1 or _is_clear(method, n, size, size / n) for n in lengths)]
    c.require(clear)
    return clear[0]


def _image(c: Context, shape: Sequence[int], method: Attributes, plain: bool) -> Operand:
    # The spec does not say how an interpolated integer is rounded.
    c.require(is_float(c.dtype) or (method.get("mode", "nearest") == "nearest" and "roi" not in method))
    c.require(plain or c.dtype.name in ("float32", "float16", "uint8"))
    return c.tensor(shape) if is_float(c.dtype) else c.tensor(shape, -100, 250)


def _tied_size(c: Context) -> Call:
    """Returns a node that halves five rows, which gives three. They are alike, so any sampling of them is right."""
    x = c.tensor("A 3 1 8").value.repeat(5, axis=2)
    return c.call(c.data(x), sizes=c.ints([4, 4]), axes=[2, 3], keep_aspect_ratio_policy="not_larger")


@operator("Resize", resize, method=METHODS | LATER_METHODS, target=TARGETS, layout=LAYOUTS)
def resize_(c: Context, method: Attributes, target: Target, layout: Layout) -> Call:
    if target == TARGETS["tied_size"]:
        c.require(not method and layout == LAYOUTS["nchw"] and c.dtype == np.float32)
        return _tied_size(c)
    transform, usual = method.get(TRANSFORM, "half_pixel"), target == TARGETS["up"]
    plain = usual and layout == LAYOUTS["nchw"] and method in (METHODS["nearest"], METHODS["linear"])
    if usual and "antialias" in method:
        target = TARGETS["down"]
    if usual and method == LATER_METHODS["corners_floor"]:
        target = _CORNERS_ON_PIXELS
    if transform == CROP:  # with scales, the spec's output size and its shape inference disagree
        target = TARGETS["sizes"] if usual else target
        c.require(target.sizes and not layout.empty_roi)
    if target == TARGETS["fractional"]:
        # Only version 19 tells the fractional length from the whole one, and not for align_corners.
        c.require(c.version >= 19 and transform != "align_corners")
    c.require({"tf_half_pixel_for_nn": c.version == 11, "half_pixel_symmetric": c.version >= 19}.get(transform, True))
    c.require(c.version >= 11 or (usual and method.get("mode") != "cubic"))
    c.require(c.version >= 13 or not layout.empty_roi)

    tokens = layout.shape.split()
    stars = [axis for axis, token in enumerate(tokens) if token == "*"]
    resized = dict(zip(stars, range(3 - len(stars), 3), strict=True))
    shape = [
        c.dim("DHW"[resized[axis]] + "in", *target.lengths[resized[axis]]) if token == "*" else c.shape(token)[0]
        for axis, token in enumerate(tokens)
    ]
    axes = layout.axes or (stars if target.policy else None)
    listed = [axis % len(shape) for axis in axes or range(len(shape))]
    kept = [1] * len(shape) if target.scales else shape
    values = [_clear_target(c, method, target, resized[axis]) if axis in resized else kept[axis] for axis in listed]

    named = {**method, "axes": axes, "keep_aspect_ratio_policy": target.policy}
    if transform == CROP:
        c.require(all(shape))  # a region of an empty axis has no meaning
        spans = [method["roi"] if axis in resized else (0, 1) for axis in listed]
        named["roi"] = c.parameter(np.transpose(spans).ravel(), dtype="f32")
    elif layout.empty_roi or c.version == 11:
        named["roi"] = c.parameter([], dtype="f32")
    if target.scales or c.version == 11:
        named["scales"] = c.parameter(values if target.scales else [], dtype="f32")
    if target.sizes:
        named["sizes"] = c.ints(values)
    leeway = UNMAPPED if c.version == 10 and method else None
    return c.call(_image(c, shape, method, plain), leeway=leeway, **named)


def _small_resize(c: Context, scales: Sequence[float], shape: str = "1 2 3 4", **named: Any) -> Call:
    roi = c.parameter([], dtype="f32") if c.version == 11 else None
    return c.call(c.tensor(shape), roi=roi, scales=c.parameter(scales, dtype="f32"), **named)


@resize_.invalid("scales", "scales needs one value per axis", shown_by="node")
def resize_scales(c: Context, broken: bool) -> Call:
    return _small_resize(c, [1, 2, 2] if broken else [1, 1, 2, 2])


@resize_.invalid("both", "only one of scales and sizes can be given", shown_by="node")
def resize_both(c: Context, broken: bool) -> Call:
    return _small_resize(c, [1, 1, 2, 2], sizes=c.ints([1, 2, 9, 12] if broken else None))


@resize_.invalid("mode", "mode must be one of the listed ones", shown_by="node")
def resize_mode(c: Context, broken: bool) -> Call:
    return _small_resize(c, [1, 1, 2, 2], mode="quadratic" if broken else "nearest")


@resize_.invalid("axes", "axes must be from -r to r-1", shown_by="node")
def resize_axes(c: Context, broken: bool) -> Call:
    return _small_resize(c, [2, 2], axes=[2, 4 if broken else 3])


@operator(
    "Upsample",
    resize,
    form={
        "2d": ("A 3 B D", (1, 1, 2, 3)),
        "1d": ("A 3 D", (1, 1, 3)),
        "3d": ("A 2 C B D", (1, 1, 2, 1, 3)),
        "nhwc": ("A B D 3", (1, 2, 3, 1)),
        "fractional": ("A 3 B D", (1, 1, 1.5, 2.25)),
    },
    mode={"default": None, "nearest": "nearest", "linear": "linear"},
)
def upsample(c: Context, form: tuple[str, Sequence[float]], mode: str | None) -> Call:
    shape, scales = form
    repeats = mode != "linear" and all(scale % 1 == 0 for scale in scales)
    c.require(repeats or is_float(c.dtype))
    x = _image(c, c.shape(shape), {}, plain=not mode and scales == (1, 1, 2, 3))
    return c.call(x, scales=c.parameter(scales, dtype="f32"), mode=mode, leeway=None if repeats else UNMAPPED)


upsample.invalid("scales", "scales needs one value per axis", shown_by="node")(resize_scales)


@upsample.invalid("shrinks", "a scale must be at least 1", shown_by="value")
def upsample_shrinks(c: Context, broken: bool) -> Call:
    return _small_resize(c, [1, 1, 2, 0.5 if broken else 2])


def surplus_scale(c: Context, broken: bool) -> Call:
    """The scales suit an image, and the input is one rank short of it."""
    return _small_resize(c, [1, 1, 2, 2], "2 3 4" if broken else "1 2 3 4")


for scaling in (resize_, upsample):
    scaling.invalid("surplus_scale", "scales needs one value per axis", shown_by="node")(surplus_scale)


def _resize_to(c: Context, sizes: Sequence[int], **named: Any) -> Call:
    unused = c.parameter([], dtype="f32") if c.version == 11 else None
    return c.call(c.tensor("1 2 3 4"), roi=unused, scales=unused, sizes=c.ints(sizes), **named)


@resize_.invalid("neither", "one of scales and sizes must be given", shown_by="node")
def resize_neither(c: Context, broken: bool) -> Call:
    c.require(c.version >= 13)
    return c.call(c.tensor("1 2 3 4"), sizes=c.ints(None if broken else [1, 2, 6, 8]))


@resize_.invalid("sizes_length", "sizes needs one value per axis", shown_by="node")
def resize_sizes_length(c: Context, broken: bool) -> Call:
    return _resize_to(c, [6, 8] if broken else [1, 2, 6, 8])


@resize_.invalid("sizes_for_axes", "sizes needs one value per listed axis", shown_by="node")
def resize_sizes_for_axes(c: Context, broken: bool) -> Call:
    return _resize_to(c, [1, 2, 6, 8] if broken else [6, 8], axes=[2, 3])


@resize_.invalid("scales_for_axes", "scales needs one value per listed axis", shown_by="node")
def resize_scales_for_axes(c: Context, broken: bool) -> Call:
    return _small_resize(c, [1, 1, 2, 2] if broken else [2, 2], axes=[2, 3])


@resize_.invalid("axis_below", "a negative axis must not be before the first one", shown_by="node")
def resize_axis_below(c: Context, broken: bool) -> Call:
    return _small_resize(c, [2, 1], axes=[2, -5 if broken else -4])


@resize_.invalid("policy", "keep_aspect_ratio_policy must be one of the listed ones", shown_by="node")
def resize_policy(c: Context, broken: bool) -> Call:
    return _resize_to(c, [1, 2, 6, 8], keep_aspect_ratio_policy="fit" if broken else "stretch")


upsample.invalid("mode", "mode must be one of the listed ones", shown_by="node")(resize_mode)

resize_.expand(chained=[0], empty_batch=True, later=[*LATER_METHODS, "tied_size"])
