"""Operators that keep the elements in their order, or only read the shape."""

import math
from typing import Any

import numpy as np

from conformance.authoring import Call, Context

from ._movement import movement, sizes
from ._shared import ANY_SHAPE


def reshaped(data: np.ndarray, shape: np.ndarray, allowzero: int = 0) -> np.ndarray:
    return data.reshape([data.shape[i] if size == 0 and not allowzero else size for i, size in enumerate(shape)])


@movement(
    "Reshape",
    reshaped,
    form={
        "inferred": ("A B 6", "2 -1 3"),
        "explicit": ("A B C", "C A*B"),
        "unchanged": ("A B C", "A B C"),
        "flat": ("A B C", "-1"),
        "copied": ("A B C", "0 C B"),
        "copied_inferred": ("A B C", "0 0 -1 2"),
        "copied_last": ("A B C", "-1 1 0"),
        "to_scalar": ("1 1", ""),
        "from_scalar": ("", "1 -1"),
        "rank6": ("A 12 B", "0 2 1 3 2 -1"),
        "empty": ("A 0 C", "C 0 A"),
        "empty_inferred": ("A 0 C", "-1 2"),
        "empty_moved": ("0 B C", "B C 0"),
    },
    allowzero={"unset": None, "allowzero1": 1},
)
def reshape(c: Context, form: tuple[str, str], allowzero: int | None) -> Call:
    data, target = c.tensor(form[0]), sizes(c, form[1])
    zeros = [axis for axis, size in enumerate(target) if size == 0]
    if data.value.size:
        c.require(not (allowzero and zeros))
    elif any(data.shape[axis : axis + 1] != (0,) for axis in zeros):
        c.require(allowzero is None)
        allowzero = 1  # a copied size would not be 0
    return c.call(data, c.ints(target), allowzero=allowzero)


@reshape.invalid("count", "input and output must have the same number of elements", shown_by="shape", spec="Reshape")
def reshape_count(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 7" if broken else "2 6"), c.ints([3, 4]))


@reshape.invalid("indivisible", "the size for -1 must be a whole number", shown_by="value", spec="Reshape")
def reshape_indivisible(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 6"), c.ints([5 if broken else 4, -1]))


@reshape.invalid("two_inferred", "at most one size can be -1", shown_by="value", spec="Reshape")
def reshape_two_inferred(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 6"), c.ints([-1, -1 if broken else 1, 3]))


@reshape.invalid("zero_inferred", "with allowzero the shape cannot hold both 0 and -1", shown_by="value")
def reshape_zero_inferred(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("0 6"), c.ints([0, -1 if broken else 3]), allowzero=1)


@reshape.invalid("negative_size", "no size can be below -1", shown_by="value", spec="Reshape")
def reshape_negative_size(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 6"), c.ints([3, -2 if broken else -1]))


@reshape.invalid("zero_past_rank", "a 0 must have a dim of the input to copy", shown_by="value")
def reshape_zero_past_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 6"), c.ints([2, 6, 0 if broken else 1]))


def flattened(data: np.ndarray, axis: int = 1) -> np.ndarray:
    return data.reshape(math.prod(data.shape[:axis]), math.prod(data.shape[axis:]))


@movement(
    "Flatten",
    flattened,
    extremes=False,
    shape={"rank4": "A B C D", "rank0": "", "rank1": "B", "rank2": "A B", "empty": "A 0 C"},
    axis={"unset": None, "axis0": 0, "axis2": 2, "axis4": 4, "axis_neg1": -1, "axis_neg4": -4},
)
def flatten(c: Context, shape: str, axis: int | None) -> Call:
    data = c.tensor(shape)
    c.require(abs(1 if axis is None else axis) <= len(data.shape))
    return c.call(data, axis=axis)


@flatten.invalid("axis", "the axis must be at most the rank", shown_by="node")
def flatten_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4"), axis=4 if broken else 2)


@flatten.invalid("axis_below", "the axis must be at least minus the rank", shown_by="node")
def flatten_axis_below(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4"), axis=-4 if broken else -2)


@movement(
    "Squeeze",
    lambda data, axes=None: np.squeeze(data, None if axes is None else tuple(axes)),
    extremes=False,
    form={
        "one_of_two": ("A 1 B 1", [1]),
        "first": ("1 A B", [0]),
        "unsorted": ("1 A 1 B 1", [4, 0, 2]),
        "negative": ("1 A 1 B 1", [-1]),
        "mixed_signs": ("1 A 1 B 1", [-1, 0, -3]),
        "to_scalar": ("1", [0]),
        "empty": ("A 1 0", [1]),
        "omitted": ("1 N 1 3 1", None),
        "omitted_no_ones": ("N 3", None),
        "omitted_all_ones": ("1 1 1", None),
        "omitted_empty": ("1 0 N", None),
        "unnamed": ("1 N 1 3", ""),
    },
)
def squeeze(c: Context, form: tuple[str, Any]) -> Call:
    shape, axes = form
    c.require(c.version >= 11 or not axes or axes == sorted(axes))  # before that, inference needs them in order
    # Unlike a letter, N is never 1, which would change the output's rank between data sets.
    data = c.tensor(shape.replace("N", str(c.dim("N", 2, 4))))
    return c.call(data, None) if axes == "" else c.call(data, axes=c.ints(axes))


@squeeze.invalid("size", "a squeezed axis must have size 1", shown_by="shape", spec="Squeeze")
def squeeze_size(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 4" if broken else "3 1"), axes=c.ints([1]))


@squeeze.invalid("axis", "each axis must be less than the rank", shown_by="value")
def squeeze_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 3 1"), axes=c.ints([3 if broken else 2]))


@squeeze.invalid("axis_below", "a negative axis must not be before the first one", shown_by="value")
def squeeze_axis_below(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 3 1"), axes=c.ints([-4 if broken else -3]))


@movement(
    "Unsqueeze",
    lambda data, axes: np.expand_dims(data, tuple(axes)),
    extremes=False,
    form={
        "middle": ("A B C", [1]),
        "first": ("A B", [0]),
        "several": ("A B", [0, 3, 4]),
        "unsorted": ("A B C", [4, 0, 2]),
        "negative": ("A B", [-1]),
        "negatives": ("A B", [-2, -4]),
        "mixed_signs": ("A B", [-1, 2, -5]),
        "scalar": ("", [0]),
        "scalar_negative": ("", [-1]),
        "empty": ("A 0", [1]),
    },
)
def unsqueeze(c: Context, form: tuple[str, list[int]]) -> Call:
    return c.call(c.tensor(form[0]), axes=c.ints(form[1]))


@unsqueeze.invalid("axis", "each axis must be less than the output's rank", shown_by="value")
def unsqueeze_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), axes=c.ints([3 if broken else 2]))


@unsqueeze.invalid("duplicate", "the axes must not have duplicates", shown_by="value")
def unsqueeze_duplicate(c: Context, broken: bool) -> Call:
    c.require(c.version >= 11)
    return c.call(c.tensor("2 3"), axes=c.ints([1, 1 if broken else 2]))


@unsqueeze.invalid("axis_below", "a negative axis must not be before the first one", shown_by="value")
def unsqueeze_axis_below(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), axes=c.ints([-4 if broken else -3]))


@movement(
    "Identity",
    lambda value: value,
    form={
        "rank3": ("A B C", ""),
        "rank0": ("", ""),
        "empty": ("A 0 C", ""),
        "sequence": ("A B", "sequence"),
        "sequence_empty": ("A B", "sequence no_items"),
        "optional": ("A B", "optional"),
        "optional_empty": ("A B", "optional no_content"),
        "optional_sequence": ("A B", "optional sequence"),
    },
)
def identity(c: Context, form: tuple[str, str]) -> Call:
    value, kind = c.tensor(form[0]), form[1]
    if "sequence" in kind:
        c.require(c.version >= 14)
        value = c.sequence([] if "no_items" in kind else [value, c.tensor("C 1")])
    if "optional" in kind:
        c.require(c.version >= 16)
        value = c.optional(value, empty="no_content" in kind)
    return c.call(value)


@movement(
    "Shape",
    lambda data, start=None, end=None: np.array(data.shape[start:end], np.int64),
    extremes=False,
    shape={"rank4": "A B C D", "rank0": "", "empty": "A 0 C"},
    start={"unset": None, "start1": 1, "start_neg2": -2, "start_below": -9, "start_above": 9},
    end={"unset": None, "end0": 0, "end2": 2, "end_neg1": -1, "end_below": -9, "end_above": 9},
)
def shape_of(c: Context, shape: str, start: int | None, end: int | None) -> Call:
    return c.call(c.tensor(shape), start=start, end=end)


@movement(
    "Size",
    lambda data: np.int64(data.size),
    extremes=False,
    shape={label: ANY_SHAPE[label] for label in ("rank3", "rank0", "rank1", "rank5", "empty")},
)
def size_of(c: Context, shape: str) -> Call:
    return c.call(c.tensor(shape))


flatten.expand(empty_batch=True, chained=[0])
unsqueeze.expand(empty_batch=True, chained=[0])
identity.expand(chained=[0])
