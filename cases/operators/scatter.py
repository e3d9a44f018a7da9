"""Operators that write updates into a copy of a tensor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, Operator, is_float, is_integer

from ._movement import around, axis_out_of_range, from_the_back, index_type, movement

REDUCTIONS = {"unset": None, "none": "none", "add": "add", "mul": "mul", "max": "max", "min": "min", "mean": "mean"}
SIGNS = {"positive": False, "mixed_signs": True}
OUT_OF_BOUNDS = "each index must be within the axis"
_SINCE = {"none": 16, "add": 16, "mul": 16, "max": 18, "min": 18, "mean": 29}
_COMBINE: dict[str, Any] = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum, "mean": np.add}


def _updated(data: np.ndarray, places: tuple[np.ndarray, ...], updates: np.ndarray, reduction: str) -> np.ndarray:
    result = data.copy()
    if reduction == "none":
        result[places] = updates
        return result
    _COMBINE[reduction].at(result, places, updates)
    if reduction != "mean":
        return result
    counts = np.ones_like(data)
    np.add.at(counts, places, 1)
    return result / counts if data.dtype.kind == "f" else result // counts


def scattered_elements(
    data: np.ndarray, indices: np.ndarray, updates: np.ndarray, axis: int = 0, reduction: str = "none"
) -> np.ndarray:
    places: list[Any] = list(np.indices(indices.shape))
    places[axis] = indices
    return _updated(data, tuple(places), updates, reduction)


def scattered_slices(data: np.ndarray, indices: np.ndarray, updates: np.ndarray, reduction: str = "none") -> np.ndarray:
    return _updated(data, tuple(np.moveaxis(indices, -1, 0)), updates, reduction)


def _targets(c: Context, size: int, count: int, reduction: str | None) -> np.ndarray:
    """Positions below `size`. They are distinct without a reduction, and with one each comes up to three times."""
    repeats = 1 if reduction in (None, "none") else 3
    c.require(count <= size * repeats)
    return c.draw.permutation(size)[c.draw.permutation(count + (repeats > 1))[:count] // repeats % max(size, 1)]


def _operands(c: Context, shape: Sequence[int], updates: Sequence[int], reduction: str | None) -> list[Operand]:
    """The data and the updates, small enough that no reduction overflows."""
    c.require(reduction is None or c.version >= _SINCE[reduction])
    if reduction in (None, "none"):
        return [c.tensor(shape), c.tensor(updates)]
    c.require(is_float(c.dtype) or is_integer(c.dtype) or (c.dtype.kind == "c" and reduction in ("add", "mul")))
    if reduction == "mul":
        factors = (2, 3, 1) if c.dtype.kind == "u" else (2, -3, -1) if is_integer(c.dtype) else (2, -1.5, 0.5)
        return [c.tensor(shape, 1, 4), c.among(factors, updates)]
    return [c.tensor(shape), c.tensor(updates)]


# The other dims of the data, those of the indices, and the indices' size along the axis, where the data has E.
# Few dims vary, as a compiler can take half a minute to simplify the index arithmetic of three symbols.
ELEMENT_FORMS = {
    "rank3": ("2 4", "2 4", "B"),
    "rank1": ("", "", "B"),
    "rank4": ("A 2 4", "A 2 4", "3"),
    "longer": ("2 4", "2 4", "W"),
    "smaller": ("B 5", "2 4", "3"),
    "no_indices": ("A 4", "A 4", "0"),
    "wide": ("1 V", "1 V", "3"),
}
AXES = {"unset": None, "axis1": 1, "axis_neg1": -1, "axis_neg3": -3}


def elements(
    c: Context, form: tuple[str, str, str], axis: int | None, negative: bool = False, reduction: str | None = None
) -> Call:
    shape, lanes, (count,) = around(c, form[0], axis, "E"), c.shape(form[1]), c.shape(form[2])
    c.require(np.all(np.less_equal(lanes, c.shape(form[0]))))
    size = shape[axis or 0]
    targets = np.reshape([_targets(c, size, count, reduction) for _ in range(math.prod(lanes))], (*lanes, count))
    targets = np.moveaxis(from_the_back(c, targets, size) if negative else targets, -1, axis or 0)
    data, updates = _operands(c, shape, targets.shape, reduction)
    return c.call(data, c.parameter(targets.copy(), dtype=index_type(c)), updates, axis=axis, reduction=reduction)


def element_faults(definition: Operator) -> None:
    @definition.invalid(
        "updates", "indices and updates must have the same shape", shown_by="shape", spec="ScatterElements, updates"
    )
    def updates(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("4 2"), c.ints([[0, 3], [2, 1]]), c.tensor("3 2" if broken else "2 2"))

    @definition.invalid("index", OUT_OF_BOUNDS, shown_by="value", spec="ScatterElements, indices")
    def index(c: Context, broken: bool) -> Call:
        c.require(c.version >= 11)
        return c.call(c.tensor("3 2"), c.ints([[0, 3 if broken else 2]]), c.tensor("1 2"))

    axis_out_of_range(definition, lambda c, axis: c.call(c.tensor("2 2"), c.ints([[1]]), c.tensor("1 1"), axis=axis))


scatter = movement(
    "Scatter",
    scattered_elements,
    extremes=False,
    form={label: ELEMENT_FORMS[label] for label in ("rank3", "rank1", "smaller")},
    axis=AXES,
)(elements)
scatter_elements = movement(
    "ScatterElements",
    scattered_elements,
    every_dtype="add mul max mean",
    extremes=False,
    form=ELEMENT_FORMS,
    axis=AXES,
    negative=SIGNS,
    reduction=REDUCTIONS,
)(elements)
element_faults(scatter)
element_faults(scatter_elements)


@scatter_elements.invalid("reduction", "the reduction must be a listed one", shown_by="node", spec="ScatterElements")
def scatter_elements_reduction(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 2"), c.ints([[0, 2]]), c.tensor("1 2"), reduction="sub" if broken else "none")


@movement(
    "ScatterND",
    scattered_slices,
    every_dtype="add mul max mean",
    extremes=False,
    # The data's shape, the shape that the tuples form, and the length of a tuple.
    form={
        "rows": ("A D C", "B", 2),
        "elements": ("A D C", "H", 3),
        "planes": ("E A C", "B", 1),
        "rank1": ("W", "B", 1),
        "one_tuple": ("A D C", "", 2),
        "one_element": ("A D", "", 2),
        "tuple_grid": ("D E C", "A 3", 2),
        "no_indices": ("A D C", "0", 2),
        "empty": ("D 0", "A", 1),
    },
    negative=SIGNS,
    reduction=REDUCTIONS,
)
def scatter_nd(c: Context, form: tuple[str, str, int], negative: bool, reduction: str | None) -> Call:
    shape, grid, depth = c.shape(form[0]), c.shape(form[1]), form[2]
    flat = _targets(c, math.prod(shape[:depth]), math.prod(grid), reduction)
    tuples = np.stack(np.unravel_index(flat, shape[:depth]), -1).reshape(*grid, depth)
    tuples = from_the_back(c, tuples, np.array(shape[:depth])) if negative else tuples
    data, updates = _operands(c, shape, grid + shape[depth:], reduction)
    return c.call(data, c.parameter(tuples, dtype=index_type(c, since=29)), updates, reduction=reduction)


@scatter_nd.invalid("updates", "the updates must have the shape of the addressed slices", shown_by="shape")
def scatter_nd_updates(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 3"), c.ints([[2], [0]]), c.tensor("2 2" if broken else "2 3"))


@scatter_nd.invalid("index", OUT_OF_BOUNDS, shown_by="value", spec="ScatterND")
def scatter_nd_index(c: Context, broken: bool) -> Call:
    c.require(c.version >= 18)
    return c.call(c.tensor("3 4"), c.ints([[0, 4 if broken else 3], [2, 1]]), c.tensor("2"))


@scatter_nd.invalid("tuple", "a tuple must not be longer than the data's rank", shown_by="node")
def scatter_nd_tuple(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 4"), c.ints([[2, 1, 0]] if broken else [[2, 1]]), c.tensor("1"))


@scatter_nd.invalid("reduction", "the reduction must be a listed one", shown_by="node", spec="ScatterND")
def scatter_nd_reduction(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("3 2"), c.ints([[2]]), c.tensor("1 2"), reduction="sub" if broken else "none")


def updated_cache(
    cache: np.ndarray, update: np.ndarray, write_indices: Any = None, axis: int = -2, mode: str = "linear"
) -> np.ndarray:
    result = cache.copy()
    target, source = np.moveaxis(result, axis, 1), np.moveaxis(update, axis, 1)
    for sample, start in enumerate([0] * len(cache) if write_indices is None else write_indices):
        target[sample, (start + np.arange(source.shape[1])) % target.shape[1]] = source[sample]
    return result


@movement(
    "TensorScatter",
    updated_cache,
    # The other dims, and the axis, which has 6 or 7 entries.
    form={
        "rank4": ("A 2 C", None),
        "rank3": ("A C", None),
        "axis1": ("A 2 C", 1),
        "axis_neg1": ("A C", -1),
        "large_batch": ("W 2", None),
    },
    length={"three": "3", "token": "1", "full": "E"},
    # The write indices, which repeat over the batch, and the mode.
    write={
        "inside": ((2, 0, 1), None),
        "omitted": (None, None),
        "linear": ((3, 1, 0), "linear"),
        "circular": ((5, 1, 4), "circular"),
        "circular_laps": ((16, 6, 7), "circular"),
    },
)
def tensor_scatter(c: Context, form: tuple[str, int | None], length: str, write: tuple[Any, str | None]) -> Call:
    (others, axis), (starts, mode) = form, write
    cache, update = (c.tensor(around(c, others, axis or -2, size)) for size in ("E", length))
    c.require(mode == "circular" or max(starts or [0]) + c.shape(length)[0] <= c.shape("E")[0])
    given = starts and c.data(np.resize(starts, cache.shape[0]), dtype="i64")
    return c.call(cache, update, write_indices=given, axis=axis, mode=mode)


@tensor_scatter.invalid("dims", "all dims but the axis must be equal", shown_by="shape")
def tensor_scatter_dims(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5 4"), c.tensor("2 2 3" if broken else "2 2 4"))


@tensor_scatter.invalid("axis", "the axis cannot be the batch's", shown_by="node", spec="TensorScatter, axis")
def tensor_scatter_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4"), c.tensor("2 3 4"), axis=0 if broken else 1)


@tensor_scatter.invalid("overrun", "a linear write must end within the cache", shown_by="data", spec="TensorScatter")
def tensor_scatter_overrun(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5 4"), c.tensor("2 2 4"), c.data([4 if broken else 3, 0], dtype="i64"))


@tensor_scatter.invalid("ranks", "the cache and the update must have the same rank", shown_by="node")
def tensor_scatter_ranks(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5 4"), c.tensor("2 2 4 1" if broken else "2 2 4"), axis=1)


@tensor_scatter.invalid("axis_above", "the axis must not be past the last one", shown_by="node")
def tensor_scatter_axis_above(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4"), c.tensor("2 3 4"), axis=3 if broken else 2)


@tensor_scatter.invalid("indices_count", "there must be one write index per sample", shown_by="shape")
def tensor_scatter_indices_count(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5 4"), c.tensor("2 2 4"), c.data([1, 0, 2] if broken else [1, 0], dtype="i64"))


scatter_nd.expand(chained=[0])
