"""Operators that read elements by their indices."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context

from ._movement import around, axis_out_of_range, from_the_back, index_type, movement

AXES = {"unset": None, "axis1": 1, "axis_neg1": -1, "axis_neg3": -3}
OUT_OF_BOUNDS = "each index must be within the axis"


@movement(
    "Gather",
    lambda data, indices, axis=0: np.take(data, indices, axis),
    # The axis has 6 or 7 entries. A text is the shape of indices that arrive at run time, into a constant table.
    indices={
        "vector": [4, 0, 5, 4],
        "scalar": 2,
        "scalar_negative": -1,
        "single": [3],
        "single_negative": [-2],
        "mixed_signs": [-1, 2, -6, 0],
        "consecutive": [1, 2, 3],
        "consecutive_across_zero": [-2, -1, 0, 1],
        "permutation": [0, 2, 1, 3, 5, 4],
        "matrix": [[5, 0, 2], [2, 1, 4]],
        "matrix_negative": [[-1, 0, 2], [-4, 1, -6]],
        "no_indices": [],
        "embedding": "A B",
    },
    others={"rank3": "A C", "rank1": "", "rank2": "B", "empty": "A 0", "wide": "2 V"},
    axis=AXES,
)
def gather(c: Context, indices: Any, others: str, axis: int | None) -> Call:
    if isinstance(indices, str):
        table = c.weight(around(c, " ".join("342"[: len(others.split())]), axis, 6))
        c.require("0" not in others and "V" not in others)
        return c.call(table, c.tensor(indices, 0, 5, dtype=index_type(c)), axis=axis)
    data, given = c.tensor(around(c, others, axis, "E")), np.array(indices, np.int64)
    size = data.shape[axis or 0]
    c.require(np.all((given < size) & (given >= (-size if c.version >= 11 else 0))))
    return c.call(data, c.ints(given, dtype=index_type(c)), axis=axis)


@gather.invalid("index", OUT_OF_BOUNDS, shown_by="value", spec="Gather, indices")
def gather_index(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 4"), c.ints([0, 3 if broken else 2]))


@gather.invalid("index_below", OUT_OF_BOUNDS, shown_by="value", spec="Gather, indices")
def gather_index_below(c: Context, broken: bool) -> Call:
    c.require(c.version >= 11)
    return c.call(c.tensor("3 4"), c.ints([0, -4 if broken else -3]))


axis_out_of_range(gather, lambda c, axis: c.call(c.tensor("3 4"), c.ints([2, 0]), axis=axis))


def gathered_elements(data: np.ndarray, indices: np.ndarray, axis: int = 0) -> np.ndarray:
    places: list[Any] = list(np.indices(indices.shape))
    places[axis] = indices
    return data[tuple(places)]


@movement(
    "GatherElements",
    gathered_elements,
    # The other dims of the data, those of the indices, and the indices' size along the axis, where the data has D.
    form={
        "rank3": ("A C", "A C", "B"),
        "rank1": ("", "", "B"),
        "rank2": ("A", "A", "B"),
        "rank4": ("A 2 C", "A 2 C", "B"),
        "longer": ("A C", "A C", "W"),
        "smaller": ("B E", "2 C", "3"),
        "no_indices": ("A C", "A C", "0"),
        "wide": ("2 V", "2 V", "3"),
    },
    axis=AXES,
    negative={"positive": False, "mixed_signs": True},
)
def gather_elements(c: Context, form: tuple[str, str, str], axis: int | None, negative: bool) -> Call:
    data, shape = c.tensor(around(c, form[0], axis, "D")), around(c, form[1], axis, form[2])
    size = data.shape[axis or 0]
    c.require(np.all(np.less_equal(c.shape(form[1]), c.shape(form[0]))))
    return c.call(data, c.tensor(shape, -size if negative else 0, size - 1, dtype=index_type(c)), axis=axis)


@gather_elements.invalid("index", OUT_OF_BOUNDS, shown_by="value", spec="GatherElements, indices")
def gather_elements_index(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 2"), c.ints([[0, 3 if broken else 2]]))


@gather_elements.invalid("ranks", "data and indices must have the same rank", shown_by="node")
def gather_elements_ranks(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 2"), c.ints([0, 2] if broken else [[0, 2]]))


axis_out_of_range(gather_elements, lambda c, axis: c.call(c.tensor("2 2"), c.ints([[1, 0], [1, 1]]), axis=axis))


def gathered_slices(data: np.ndarray, indices: np.ndarray, batch_dims: int = 0) -> np.ndarray:
    batches = np.indices(indices.shape[:-1])[:batch_dims]
    return np.asarray(data[(*batches, *np.moveaxis(indices, -1, 0))], data.dtype)


@movement(
    "GatherND",
    gathered_slices,
    # After the batch dims: the data's shape, the shape that the tuples form, and the length of a tuple.
    form={
        "rows": ("D B C", "A", 2),
        "elements": ("D B C", "A", 3),
        "planes": ("D B C", "A", 1),
        "rank1": ("D", "A", 1),
        "one_tuple": ("D B C", "", 2),
        "one_element": ("D B", "", 2),
        "tuple_grid": ("D B C", "A 3", 2),
        "no_indices": ("D B C", "0", 2),
        "empty": ("D 0", "A", 1),
    },
    batch={"unset": None, "batch1": "B", "batch2": "A 3"},
    negative={"positive": False, "mixed_signs": True},
)
def gather_nd(c: Context, form: tuple[str, str, int], batch: str | None, negative: bool) -> Call:
    leading, shape, grid, depth = c.shape(batch or ""), c.shape(form[0]), c.shape(form[1]), form[2]
    tuples = np.stack([c.draw.array(leading + grid, "i64", 0, size - 1) for size in shape[:depth]], -1)
    tuples = from_the_back(c, tuples, np.array(shape[:depth])) if negative else tuples
    indices = c.data(tuples, dtype=index_type(c, since=29))
    return c.call(c.tensor(leading + shape), indices, batch_dims=None if batch is None else len(leading))


@gather_nd.invalid("index", OUT_OF_BOUNDS, shown_by="value", spec="GatherND, indices")
def gather_nd_index(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 4"), c.ints([[0, 4 if broken else 3], [2, 1]]))


@gather_nd.invalid("tuple", "a tuple must not be longer than the data's rank", shown_by="node")
def gather_nd_tuple(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 4"), c.ints([[2, 1, 0]] if broken else [[2, 1]]))


@gather_nd.invalid("batch", "the batch dims of data and indices must be equal", shown_by="shape", spec="GatherND")
def gather_nd_batch(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), c.tensor("3 1" if broken else "2 1", 0, 3, dtype="i64"), batch_dims=1)


@gather_nd.invalid("negative_batch_dims", "batch_dims cannot be negative", shown_by="node")
def gather_nd_negative_batch_dims(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), c.ints([[1], [0]]), batch_dims=-1 if broken else 0)


@gather_nd.invalid("empty_tuple", "a tuple must have at least one index", shown_by="node", spec="GatherND")
def gather_nd_empty_tuple(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4" if broken else "3 4"), c.ints([[], []] if broken else [[2], [0]]))
