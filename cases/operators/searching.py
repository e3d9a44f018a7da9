"""Operators whose result depends on which values a tensor holds: Compress, NonZero, Unique and OneHot."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, as_dtype, is_float, is_integer, limits

from ._movement import around, axis_out_of_range, has_common_dtype, movement
from ._ties import LONG_AXIS, TIED_PLACES


@movement(
    "Compress",
    lambda data, condition, axis=None, *, dtype: np.compress(condition, data, axis).astype(dtype),
    shape={"rank3": "A D C", "rank1": "D", "empty": "A D 0"},
    axis={"unset": None, "axis0": 0, "axis1": 1, "axis_neg1": -1},
    # The values of the condition, and how much shorter than the axis it is.
    condition={"some": ((1, 0), 0), "all": ((1,), 0), "none": ((0,), 0), "shorter": ((1, 0, 1), 2)},
)
def compress(c: Context, shape: str, axis: int | None, condition: tuple[tuple[int, ...], int]) -> Call:
    data = c.tensor(shape)
    c.require(-len(data.shape) <= (axis or 0) < len(data.shape))
    length = (data.value.size if axis is None else data.shape[axis]) - condition[1]
    c.require(length >= 0)
    return c.call(data, c.among(condition[0], [length], dtype="bool"), axis=axis)


axis_out_of_range(compress, lambda c, axis: c.call(c.tensor("3 3"), c.data([1, 0, 1], dtype="bool"), axis=axis))


@compress.invalid("condition_rank", "the condition must have rank 1", shown_by="node", spec="Compress, input condition")
def compress_condition_rank(c: Context, broken: bool) -> Call:
    condition = c.data([[1], [0], [1]] if broken else [1, 0, 1], dtype="bool")
    return c.call(c.tensor("3 4"), condition, axis=0)


@compress.invalid("condition_type", "the condition must be bool", shown_by="node")
def compress_condition_type(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 4"), c.data([1, 0, 1], dtype="f32" if broken else "bool"), axis=0)


@compress.invalid("scalar_input", "the input must have rank 1 or more", shown_by="node", spec="Compress, input input")
def compress_scalar_input(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("" if broken else "1"), c.data([1], dtype="bool"))


@movement(
    "NonZero",
    lambda x: np.argwhere(x != 0).T,
    every_dtype="edges",
    extremes=False,
    shape={
        "rank3": "A B C",
        "rank0": "",
        "rank1": "W",
        "rank2": "B C",
        "rank5": "A B 1 C 2",
        "empty": "A 0 C",
        "wide": "A V",
    },
    values={"some": (3, 0, 1, 0), "all": (1, 2), "none": (0,), "edges": ()},
)
def non_zero(c: Context, shape: str, values: tuple[Any, ...]) -> Call:
    c.require(c.dtype.kind != "O")  # the spec does not say which string is zero
    if not values and is_integer(c.dtype):  # numbers whose low bits are all zero
        low, high = limits(c.dtype)
        values = (0, low, high // 2 + 1, high, 0)
    elif not values:
        c.require(c.dtype.kind != "b")
        values = (0.0, -0.0, 0.25, -0.5, 2.0**-14, np.inf, np.nan) if is_float(c.dtype) else (0, 1j, 1, 1 - 1j)
    return c.call(c.among(values, shape))


def unique_parts(x: np.ndarray, axis: int | None = None, **attributes: int) -> tuple[np.ndarray, ...]:
    x, axis = (x.reshape(-1), 0) if axis is None else (x, axis)
    keys = [tuple(np.take(x, [i], axis).reshape(-1).tolist()) for i in range(x.shape[axis])]
    found = sorted(set(keys)) if attributes.get("sorted", 1) else list(dict.fromkeys(keys))
    first, counts = (np.array([measure(key) for key in found], np.int64) for measure in (keys.index, keys.count))
    return x.take(first, axis), first, np.array([found.index(key) for key in keys], np.int64), counts


@movement(
    "Unique",
    unique_parts,
    every_dtype="unsorted",
    extremes=False,
    # The other dims, the size of the axis, and the axis.
    form={
        "vector": ("", "W", None),
        "flattened": ("A B", "C", None),
        "empty": ("", "0", None),
        "wide": ("", "V", None),
        "vector_axis0": ("", "W", 0),
        "rows": ("B", "W", 0),
        "columns": ("B", "W", 1),
        "rank3_axis1": ("A B", "W", 1),
        "axis_neg1": ("A B", "W", -1),
        "far_ties": None,
    },
    order={"unset": None, "unsorted": 0},
    outputs={"all": 4, "values_only": 1, "inverse": (1, 0, 1), "counts": (1, 0, 0, 1)},
    large={"ordinary": False, "large": True},
)
def unique(c: Context, form: tuple[str, str, int | None] | None, order: int | None, outputs: Any, large: bool) -> Call:
    if form is None:
        c.require(not large)
        x = c.distinct([LONG_AXIS])
        for first, *later in TIED_PLACES:
            x.value[later] = x.value[first]
        return c.call(x, sorted=order, outputs=outputs)
    others, length, axis = form
    c.require(c.dtype.kind != "c" or order == 0)  # complex numbers have no order
    pool: list[Any] = ["pear", "fig", "plum", "apple", "figs"] if c.dtype.kind == "O" else [3, 0, 7, 1, 12]
    if large:
        c.require(is_integer(c.dtype))
        pool = [2**53 + 1, 2**53, -(2**53) - 1, 2**32, 0]
    elif c.dtype.kind not in "Oub":
        pool = [3, 0, -7, -1, 12] if is_integer(c.dtype) else [3.5, 0, -7, -1.25, 3.25]
    parts = c.among(pool, around(c, others, axis, 5)).value
    data = parts.take(c.draw.among(range(5), c.shape(length), "i64"), axis or 0)
    return c.call(c.data(data), axis=axis, sorted=order, outputs=outputs)


axis_out_of_range(unique, lambda c, axis: c.call(c.data([[2, 1, 2], [0, 3, 0], [2, 1, 2]]), axis=axis))


def one_hot_values(indices: np.ndarray, depth: np.ndarray, values: np.ndarray, axis: int = -1) -> np.ndarray:
    classes, whole = np.arange(int(depth.item())), indices.astype(np.int64)[..., None]
    return np.moveaxis(values[((whole == classes) | (whole + len(classes) == classes)).astype(int)], -1, axis)


@movement(
    "OneHot",
    one_hot_values,
    extremes=False,
    dtype_of="T3",
    # The indices' shape, their values, and the depth.
    form={
        "matrix": ("A B", (4, 0, 2, 1, 3), 5),
        "vector": ("D", (4, 0, 2, 1), 5),
        "rank3": ("A B C", (4, 0, 2, 1, 3), 5),
        "empty": ("A 0", (0,), 5),
        "negative": ("A B", (-1, 0, -5, 4, -2), 5),
        "above": ("A B", (5, 0, 4, 9, 7), 5),
        "below": ("A B", (-6, -5, 1, -11, -10), 5),
        "fractions": ("A B", (0.75, 1.5, 2.25, 4.5, 3), 5.75),
        "depth1": ("A B", (0, 1), 1),
        "depth_vector": ("A B", (4, 0, 2, 1, 3), [5]),
    },
    axis={"unset": None, "axis0": 0, "axis1": 1, "axis_neg1": -1, "axis_neg2": -2},
    values={"any": None, "mask": (-np.inf, 0)},
)
def one_hot(c: Context, form: tuple[str, tuple[float, ...], Any], axis: int | None, values: Any) -> Call:
    shape, pool, depth = form
    usual = as_dtype("f32" if isinstance(depth, float) else "i64")
    of_indices, of_depth = c.type("T1", usual), c.type("T2", usual)
    if (of_indices, of_depth) != (usual, usual):  # the other types matter to the indices and the depth alone
        c.require(has_common_dtype(c) and axis is None and values is None and shape == "A B")
        c.require(of_depth == usual or (of_indices in (usual, of_depth) and pool == (4, 0, 2, 1, 3)))
    c.require(is_float(of_indices) or not isinstance(depth, float))
    c.require(min(pool) >= 0 or (c.version >= 11 and of_indices.kind != "u"))
    c.require(-len(shape.split()) - 1 <= (axis or 0) <= len(shape.split()))
    c.require(values is None or is_float(c.dtype) or np.isfinite(values).all())
    pair = values or {"O": ("off", "on"), "b": (False, True)}.get(
        c.dtype.kind, (-1.5, 2.25) if is_float(c.dtype) else (2, 7)
    )
    size = c.parameter(depth, dtype=of_depth) if isinstance(depth, float) else c.ints(depth, dtype=of_depth)
    return c.call(c.among(pool, shape, dtype=of_indices), size, c.parameter(pair), axis=axis)


def _one_hot_of(c: Context, depth: Any = 4, values: Any = (2, 7), axis: int | None = None) -> Call:
    return c.call(c.data([3, 0, 1], dtype="i64"), c.ints(depth), c.parameter(values), axis=axis)


@one_hot.invalid("values", "values must have exactly two elements", shown_by="node")
def one_hot_three_values(c: Context, broken: bool) -> Call:
    return _one_hot_of(c, values=(2, 7, 9) if broken else (2, 7))


@one_hot.invalid("depth", "depth must have exactly one element", shown_by="node")
def one_hot_depth(c: Context, broken: bool) -> Call:
    return _one_hot_of(c, depth=[4, 5] if broken else [4])


axis_out_of_range(one_hot, lambda c, axis: _one_hot_of(c, axis=axis))


@one_hot.invalid("values_rank", "values must have rank 1", shown_by="node")
def one_hot_values_rank(c: Context, broken: bool) -> Call:
    return _one_hot_of(c, values=[[2], [7]] if broken else [2, 7])


@one_hot.invalid("negative_depth", "depth cannot be negative", shown_by="value")
def one_hot_negative_depth(c: Context, broken: bool) -> Call:
    return _one_hot_of(c, depth=-4 if broken else 4)


unique.expand(later=["far_ties"])
