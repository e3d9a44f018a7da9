"""Operators that join tensors, or cut pieces out of one."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, limits

from ._movement import around, axis_out_of_range, index_type, movement, sizes

MAX, MIN = 2**63 - 1, -(2**63)


@movement(
    "Concat",
    lambda *parts, axis: np.concatenate(parts, axis),
    every_dtype="empty_first",
    parts={
        "two": "B C",
        "single": "B",
        "equal": "B B B",
        "many": "1 B 2 C 1 3 1 2 1 1",
        "fixed_and_varying": "2 B",
        "empty_first": "0 B",
        "empty_middle": "B 0 C",
        "all_empty": "0 0",
        "wide": "V 17",
    },
    others={"rank3": "A D", "rank1": "", "rank4": "A 2 D", "empty": "A 0"},
    axis={"axis1": 1, "axis0": 0, "axis_neg1": -1, "axis_neg3": -3},
)
def concat(c: Context, parts: str, others: str, axis: int) -> Call:
    axis = 0 if not others and axis == 1 else axis
    return c.call(*(c.tensor(around(c, others, axis, size)) for size in parts.split()), axis=axis)


@concat.invalid("dims", "all dims but the axis must be equal", shown_by="shape")
def concat_dims(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4"), c.tensor("2 2 3" if broken else "2 2 4"), axis=1)


@concat.invalid("dim_of_one", "all dims but the axis must be equal: a 1 does not broadcast", shown_by="shape")
def concat_dim_of_one(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.tensor("2 1"), c.tensor("1 2" if broken else "2 2"), axis=1)


@concat.invalid("ranks", "all inputs must have the same rank", shown_by="node")
def concat_ranks(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.tensor("3" if broken else "1 3"), axis=0)


@concat.invalid("dtypes", "all inputs must have the same type", shown_by="node")
def concat_dtypes(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.tensor("1 3", dtype="i64" if broken else c.dtype), axis=0)


axis_out_of_range(concat, lambda c, axis: c.call(c.tensor("2 3"), c.tensor("2 3"), axis=axis))


def pieces(
    data: np.ndarray, split: Any = None, axis: int = 0, num_outputs: int | None = None, *, outputs: int
) -> tuple[np.ndarray, ...]:
    lengths = [-(-data.shape[axis] // outputs)] * outputs if split is None else split
    return tuple(np.split(data, np.cumsum(lengths)[:-1], axis))


@movement(
    "Split",
    pieces,
    # The axis's size and the number of outputs, or the size of each part.
    parts={
        "sizes": "2 1 3",
        "sizes_varying": "B 1 C",
        "sizes_single": "B",
        "sizes_many": "1 2 1 3 1 1 2 1 1 1 2 4",
        "zero_first": "0 3 2",
        "zero_last": "3 0",
        "all_zero": "0 0",
        "equal": ("B*3", 3),
        "equal_single": ("B", 1),
        "equal_unnamed": ("B*2", 2, None),
        "uneven": ("7", 2),
        "uneven_short_last": ("10", 4),
        "uneven_varying": ("D*2", 3),
    },
    others={"rank3": "A C", "rank1": "", "rank4": "A 2 C", "empty": "A 0"},
    axis={"unset": None, "axis1": 1, "axis_neg1": -1, "axis_neg3": -3},
)
def split(c: Context, parts: Any, others: str, axis: int | None) -> Call:
    c.shape(others)  # so that the dim that becomes 1 is not the one to split
    if isinstance(parts, str):
        lengths = sizes(c, parts)
        data = c.tensor(around(c, others, axis, sum(lengths)))
        return c.call(data, split=c.ints(lengths), axis=axis, outputs=len(lengths))
    size, count, *unnamed = parts
    total, counted = sizes(c, size)[0], c.has("num_outputs")
    # The spec has a smaller last part, and does not say whether it can be empty.
    c.require(total % count == 0 or (counted and -(-total // count) * (count - 1) < total))
    data = c.tensor(around(c, others, axis, total))
    return c.call(data, *unnamed, axis=axis, num_outputs=count if counted else None, outputs=count)


@split.invalid("sum", "the sizes must add up to the axis's size", shown_by="shape")
def split_sum(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("6 2" if broken else "5 2"), split=c.ints([2, 3]), outputs=2)


@split.invalid("negative", "the sizes must not be negative", shown_by="value", spec="Split, split")
def split_negative(c: Context, broken: bool) -> Call:
    c.require(c.version >= 11)
    return c.call(c.tensor("5 2"), split=c.ints([6, -1] if broken else [4, 1]), outputs=2)


@split.invalid("indivisible", "without sizes the parts must be equal", shown_by="shape")
def split_indivisible(c: Context, broken: bool) -> Call:
    c.require(not c.has("num_outputs"))
    return c.call(c.tensor("7 2" if broken else "6 2"), outputs=2)


@split.invalid("both", "split and num_outputs must not both be given", shown_by="node")
def split_both(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("6 2"), split=c.ints([3, 3]), num_outputs=2 if broken else None, outputs=2)


axis_out_of_range(split, lambda c, axis: c.call(c.tensor("3 3"), split=c.ints([1, 2]), axis=axis, outputs=2))


@split.invalid("sizes_count", "split must have one size per output", shown_by="node")
def split_sizes_count(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("6 2"), split=c.ints([2, 3, 1] if broken else [2, 4]), outputs=2)


@split.invalid("output_count", "num_outputs must be the number of outputs", shown_by="node")
def split_output_count(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("6 2"), num_outputs=2 if broken else 3, outputs=3)


def sliced(data: np.ndarray, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> np.ndarray:
    for i, axis in enumerate(range(len(starts)) if axes is None else axes):
        size, step = data.shape[axis], 1 if steps is None else int(steps[i])
        start, end = (int(bound) + (size if bound < 0 else 0) for bound in (starts[i], ends[i]))
        if step > 0:
            start, end = min(max(start, 0), size), min(max(end, 0), size)
        else:
            start, end = min(max(start, 0), size - 1), min(max(end, -1), size - 1)
        data = data.take(np.array(range(start, end, step), np.int64), axis)
    return data


@dataclass(frozen=True)
class Cut:
    """A slice of one axis, whose size is 6 or 7. The bounds are clipped to the type of the indices."""

    start: int
    end: int | str
    step: int | None = None
    since: int = 1


CUTS = {
    "inside": Cut(1, 4),
    "whole": Cut(0, MAX),
    "last": Cut(-1, MAX),
    "to_size": Cut(1, "E"),
    "to_length": Cut(0, "B"),
    "to_int32_max": Cut(2, 2**31 - 1),
    "past_int32": Cut(1, 2**32 + 2),
    "negative": Cut(-4, -1),
    "end_above": Cut(2, 9),
    "start_below": Cut(-9, 3, since=13),
    "start_above": Cut(9, 12),
    "end_below": Cut(0, -9, since=13),
    "start_is_end": Cut(2, 2),
    "start_after_end": Cut(4, 2),
    "step1": Cut(1, 4, 1),
    "step2": Cut(1, MAX, 2),
    "step_above": Cut(1, 5, 9),
    "step_max": Cut(1, MAX, MAX),
    "backward": Cut(4, 1, -1),
    "backward_whole": Cut(-1, MIN, -1, since=11),
    "backward_minus_max": Cut(-1, -MAX, -1, since=11),
    "backward_to_zero": Cut(-2, 0, -2),
    "backward_step3": Cut(MAX, MIN, -3, since=11),
    "backward_clamped": Cut(9, -9, -2, since=13),
    "backward_empty": Cut(1, 4, -1),
    "backward_end_neg1": Cut(4, -1, -1),
    "backward_end_max": Cut(4, MAX, -1, since=13),
    "backward_start_below": Cut(-9, MIN, -1, since=13),
}
# The data's shape, the axes, and whether the node names them. The cut is on E, and other axes lose their first entry.
PLACES = {
    "middle": ("A E C", [1], True),
    "rank1": ("E", [0], True),
    "axis_neg1": ("A C E", [-1], True),
    "unsorted": ("B A E", [2, 0], True),
    "axes_mixed_signs": ("A E 2 B", [-3, 3], True),
    "no_axes": ("B E", [0, 1], False),
    "empty": ("0 E C", [1], True),
}


@movement("Slice", sliced, every_dtype="backward_step3", cut=CUTS, place=PLACES)
def slice_of(c: Context, cut: Cut, place: tuple[str, list[int], bool]) -> Call:
    shape, axes, named = place
    c.require(c.version >= cut.since and (min(axes) >= 0 or c.version >= 11))
    # A cut to another input's length is that of a table, whose own size is fixed.
    data = c.tensor(re.sub("[A-E]", "6", shape) if cut.end == "B" else shape)
    dtype = index_type(c, since=10)
    low, high = limits(dtype)
    end = c.shape(cut.end)[0] if isinstance(cut.end, str) else cut.end
    rows = [(cut.start, end, cut.step or 1) if shape.split()[axis] == "E" else (1, 5, 1) for axis in axes]
    starts, ends, steps = (c.ints(np.clip(column, low, high), dtype=dtype) for column in zip(*rows, strict=True))
    given = c.ints(axes if named else None, dtype=dtype)
    return c.call(data, starts=starts, ends=ends, axes=given, steps=steps if cut.step else None)


@slice_of.invalid("axis", "each axis must be less than the rank", shown_by="value")
def slice_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 5"), starts=c.ints([1]), ends=c.ints([3]), axes=c.ints([2 if broken else 1]))


@slice_of.invalid("step0", "a step cannot be 0", shown_by="value", spec="Slice, steps")
def slice_step0(c: Context, broken: bool) -> Call:
    c.require(c.version >= 11)
    return c.call(c.tensor("4 5"), c.ints([1]), c.ints([3]), c.ints([1]), c.ints([0 if broken else 1]))


@slice_of.invalid("lengths", "starts and ends must have one value per axis", shown_by="node")
def slice_lengths(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 5"), starts=c.ints([1, 1]), ends=c.ints([3] if broken else [3, 4]), axes=c.ints([0, 1]))


@slice_of.invalid("surplus_axis", "axes must have one value per start", shown_by="node")
def slice_surplus_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 5"), starts=c.ints([1]), ends=c.ints([3]), axes=c.ints([0, 1] if broken else [0]))


@slice_of.invalid("surplus_step", "steps must have one value per start", shown_by="node")
def slice_surplus_step(c: Context, broken: bool) -> Call:
    steps = c.ints([2, 1] if broken else [2])
    return c.call(c.tensor("4 5"), starts=c.ints([1]), ends=c.ints([4]), axes=c.ints([0]), steps=steps)


@slice_of.invalid("missing_axis", "axes must have one value per start", shown_by="node")
def slice_missing_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 5"), starts=c.ints([1, 2]), ends=c.ints([3, 4]), axes=c.ints([0] if broken else [0, 1]))


@slice_of.invalid("missing_step", "steps must have one value per start", shown_by="node")
def slice_missing_step(c: Context, broken: bool) -> Call:
    steps = c.ints([2] if broken else [2, 1])
    return c.call(c.tensor("4 5"), starts=c.ints([1, 2]), ends=c.ints([4, 4]), axes=c.ints([0, 1]), steps=steps)


@slice_of.invalid("axis_below", "a negative axis must not be before the first one", shown_by="value")
def slice_axis_below(c: Context, broken: bool) -> Call:
    c.require(c.version >= 11)
    return c.call(c.tensor("4 5"), starts=c.ints([1]), ends=c.ints([3]), axes=c.ints([-3 if broken else -2]))


concat.expand(chained=(0, 1), tuned=["wide"])
slice_of.expand(chained=[0], later=["to_length"])
