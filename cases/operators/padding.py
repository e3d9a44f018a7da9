"""Operators that add a border to a tensor, or blank a part of it."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, as_dtype, is_float

from ._movement import extreme_values, index_type, movement, sizes


def padded(
    data: np.ndarray, pads: Any, constant_value: Any = None, axes: Any = None, mode: str = "constant", value: Any = 0
) -> np.ndarray:
    fill = constant_value if constant_value is not None else "" if data.dtype.kind == "O" else value
    for axis, before, after in zip(range(data.ndim) if axes is None else axes, *np.reshape(pads, (2, -1)), strict=True):
        size = data.shape[axis]
        source = np.arange(-before, size + after)
        if mode == "constant":
            border = np.full((*data.shape[:axis], 1, *data.shape[axis:][1:]), fill, data.dtype)
            data, source = np.concatenate([data, border], axis), np.where((source < 0) | (source >= size), size, source)
        elif mode == "reflect":
            source = size - 1 - np.abs(size - 1 - np.abs(source))
        else:
            source = np.clip(source, 0, size - 1) if mode == "edge" else source % size
        data = data.take(source, axis)
    return data


def _is_defined(mode: str, size: int, before: int, after: int) -> bool:
    """The spec does not say whether cropping comes first, nor what a reflection longer than the data is."""
    left = size + min(before, 0) + min(after, 0)
    if left < 0 or (left == 0 < size and mode != "constant"):
        return False
    if mode == "constant" or max(before, after) <= 0:
        return True
    if size == 0 or (mode == "reflect" and max(before, after) >= size):
        return False
    kept = size + min(before, after, 0)
    return kept == size or (mode != "wrap" and kept > (max(before, after) if mode == "reflect" else 0))


@movement(
    "Pad",
    padded,
    every_dtype="value reflect",
    # The shape, the pads at the beginning, and those at the end.
    form={
        "uneven": ("A B D", "0 1 2", "0 2 3"),
        "image": ("A 2 B D", "0 0 1 1", "0 0 1 1"),
        "every_axis": ("3 2 B D", "1 0 2 0", "2 1 0 1"),
        "rank1": ("D", "3", "1"),
        "rank5": ("A 2 B 2 D", "0 0 1 0 2", "0 0 2 1 1"),
        "nothing": ("A B", "0 0", "0 0"),
        "varying": ("A E", "0 C", "0 B"),
        "longer_than_data": ("A 3", "0 7", "0 4"),
        "crop": ("A D E", "0 -1 0", "0 -2 -1"),
        "crop_other_axis": ("A D E", "0 -1 2", "0 -1 1"),
        "crop_other_end": ("A D E", "0 -1 2", "0 2 -2"),
        "crop_to_empty": ("A 3", "0 -1", "0 -2"),
        "empty": ("0 D", "0 1", "0 2"),
        "empty_padded": ("A 0", "0 1", "0 2"),
    },
    mode={"unset": None, "constant": "constant", "reflect": "reflect", "edge": "edge", "wrap": "wrap"},
    value={
        "unset": "",
        "value": "ordinary",
        "value_extreme": "extreme",
        "value_unnamed": "unnamed",
        "value_attribute": "attribute",
    },
    axes={"unset": "", "axes": "sorted", "axes_unsorted": "unsorted", "axes_negative": "negative"},
)
def pad(c: Context, form: tuple[str, str, str], mode: str | None, value: str, axes: str) -> Call:
    data, before, after = c.tensor(form[0]), sizes(c, form[1]), sizes(c, form[2])
    c.require(mode != "wrap" or c.version >= 19)
    c.require(value != "attribute" or c.has("value"))
    c.require(all(_is_defined(mode or "constant", *each) for each in zip(data.shape, before, after, strict=True)))
    chosen, named = list(range(len(before))), dict[str, Any](mode=mode)
    if axes:
        chosen = [axis for axis in chosen if before[axis] or after[axis]][:: -1 if axes == "unsorted" else 1]
        c.require(chosen and c.has("axes"))
        # Always int64: onnx's shape inference refuses constant int32 axes, although the schema allows them.
        named["axes"] = c.ints(np.subtract(chosen, len(before) if axes == "negative" else 0))
    pads = c.ints([side[axis] for side in (before, after) for axis in chosen])
    if value == "unnamed":
        c.require(c.has("constant_value") and not axes)
        return c.call(data, pads, *[None] * (1 + c.has("axes")), **named)
    if value:
        fill = (-np.inf if is_float(c.dtype) else extreme_values(c)[0]) if value == "extreme" else nonzero_scalar(c)
        named["constant_value" if c.has("constant_value") else "value"] = c.parameter(fill)
    else:
        c.require(c.dtype != as_dtype("f8e8m0") or mode not in (None, "constant"))  # it has no zero
    return c.call(data, pads=pads, **named)


def nonzero_scalar(c: Context) -> Any:
    return {"O": "pad", "b": True}.get(c.dtype.kind) or c.draw.array([], c.dtype, 1, 7)


@pad.invalid("length", "pads must have two values per axis", shown_by="node")
def pad_length(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4"), pads=c.ints([1, 1, 2, 2] if broken else [0, 1, 1, 0, 2, 2]))


@pad.invalid("mode", "the mode must be one that the spec lists", shown_by="node", spec="Pad, mode")
def pad_mode(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), pads=c.ints([0, 1, 0, 2]), mode="mirror" if broken else "reflect")


@pad.invalid("axis", "each axis must be less than the rank", shown_by="value")
def pad_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), pads=c.ints([1, 2]), axes=c.ints([2 if broken else 1]))


@pad.invalid("surplus_pads", "pads must have two values per listed axis", shown_by="node")
def pad_surplus_pads(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), pads=c.ints([0, 1, 0, 2] if broken else [1, 2]), axes=c.ints([1]))


@pad.invalid("missing_pads", "pads must have two values per listed axis", shown_by="node")
def pad_missing_pads(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), pads=c.ints([1, 2] if broken else [0, 1, 0, 2]), axes=c.ints([0, 1]))


@pad.invalid("axis_below", "a negative axis must not be before the first one", shown_by="value")
def pad_axis_below(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), pads=c.ints([1, 2]), axes=c.ints([-3 if broken else -2]))


def centred(data: np.ndarray, shape: np.ndarray, axes: list[int] | None = None) -> np.ndarray:
    growth = shape - np.take(data.shape, axes or range(data.ndim))
    before = np.sign(growth) * (np.abs(growth) // 2)
    return padded(data, [before, growth - before], axes=axes)


@movement(
    "CenterCropPad",
    centred,
    every_dtype="crop_odd",
    form={
        "crop_and_pad": ("H 2 B", "4 5 3", None),
        "crop_odd": ("H W", "4 3", None),
        "crop_even": ("6 W", "2 4", None),
        "pad_odd": ("A 4", "5 5", None),
        "pad_even": ("A 3", "6 5", None),
        "unchanged": ("A B", "A B", None),
        "varying": ("5 4", "A H", None),
        "rank1": ("H", "2", None),
        "image": ("A 2 H B", "4 6", [2, 3]),
        "axes_unsorted": ("H A B", "6 4", [2, 0]),
        "axes_negative": ("A H B", "4 6", [-2, -1]),
        "empty": ("0 H", "4", [1]),
    },
)
def center_crop_pad(c: Context, form: tuple[str, str, list[int] | None]) -> Call:
    data, target, axes = c.tensor(form[0]), sizes(c, form[1]), form[2]
    # The padding is zero, which is no string.
    c.require(c.dtype.kind != "O" or (not axes and all(np.less_equal(target, data.shape))))
    return c.call(data, c.ints(target, dtype=index_type(c)), axes=axes)


@center_crop_pad.invalid("length", "the shape must have one value per axis", shown_by="node")
def center_crop_pad_length(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 5 2"), c.ints([2, 3] if broken else [2, 3, 2]))


@center_crop_pad.invalid("axis", "each axis must be less than the rank", shown_by="node")
def center_crop_pad_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 5"), c.ints([3]), axes=[2 if broken else 1])


@center_crop_pad.invalid("shape_for_axes", "the shape must have one value per listed axis", shown_by="node")
def center_crop_pad_shape_for_axes(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 5"), c.ints([4, 3] if broken else [3]), axes=[1])


@center_crop_pad.invalid("axis_below", "a negative axis must not be before the first one", shown_by="node")
def center_crop_pad_axis_below(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 5"), c.ints([3]), axes=[-3 if broken else -2])


def triangle(data: np.ndarray, k: Any = None, upper: int = 1) -> np.ndarray:
    row, column = np.indices(data.shape[-2:])
    diagonal = 0 if k is None else k
    return np.where(column - row >= diagonal if upper else column - row <= diagonal, data, np.zeros((), data.dtype))


@movement(
    "Trilu",
    triangle,
    shape={
        "batched": "A C D",
        "square": "D D",
        "tall": "H B",
        "column": "A D 1",
        "empty": "A 0 D",
        "wide": "B V",
    },
    k={"unset": None, "k0": 0, "k1": 1, "k_neg2": -2, "k_above": 99, "k_below": -99, "k_huge": 2**32, "k_unnamed": ""},
    upper={"unset": None, "lower": 0},
)
def trilu(c: Context, shape: str, k: Any, upper: int | None) -> Call:
    c.require(c.dtype.kind != "O")  # the other elements become zero, which is no string
    if k == "":
        return c.call(c.tensor(shape), None, upper=upper)
    return c.call(c.tensor(shape), k=c.ints(k), upper=upper)


@trilu.invalid("rank", "the input must have rank 2 or more", shown_by="node")
def trilu_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4" if broken else "4 4"))


@trilu.invalid("k", "k must be a single value", shown_by="node")
def trilu_k(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 4"), c.ints([1, 2] if broken else 1))


pad.expand(chained=[0])
trilu.expand(chained=[0])
