"""Operators that rank the values along an axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, is_float, is_integer, limits, operator

from ._numeric import bad_axis
from ._sparing import every_dtype_if
from ._ties import far_ties

VALUES = {"untied": "untied", "ties": "ties", "extreme": "extreme"}


def candidates(c: Context, shape: str, values: str) -> Operand:
    if values == "untied":
        return c.distinct(shape)
    if values == "ties":
        return c.among((-2, 1, 1, -2, 0) if limits(c.dtype)[0] < 0 else (0, 3, 3, 0, 1), shape)
    if is_float(c.dtype):
        x = c.distinct(shape).value
        wide = x.astype(np.float64)
        return c.data(np.where(wide == wide.max(), np.inf, np.where(wide == wide.min(), -np.inf, wide)))
    # Neighbours at both ends of the range: a float cannot tell them apart, and a change of sign reorders them.
    c.require(is_integer(c.dtype))
    (low, high), sizes = limits(c.dtype), c.shape(shape)
    ranks = c.draw.permutation(int(np.prod(sizes))).tolist()
    return c.data(np.array([low + n if n % 3 == 0 else high - n for n in ranks], c.dtype).reshape(sizes))


def position(name: str, find: Callable[..., Any]) -> None:
    def statement(x: np.ndarray, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        if select_last_index:
            return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=bool(keepdims))
        return find(x, axis, keepdims=bool(keepdims))

    @operator(
        name,
        statement,
        form={
            "middle": ("A B C", 1),
            "no_axis": ("B C", None),
            "last": ("A V", -1),
            "rank1": ("E", 0),
            "rank5": ("A B 1 C 2", -4),
            "unit_axis": ("A 1 C", 1),
        },
        keepdims={"kept": None, "keepdims0": 0},
        values={label: (label, None) for label in VALUES}
        | {"last_index": ("ties", 1), "far_ties": ("far_ties", None), "far_ties_last": ("far_ties", 1)},
    )
    def definition(c: Context, form: tuple[str, int | None], keepdims: int | None, values: tuple[str, Any]) -> Call:
        every_dtype_if(c, form[0] in ("A B C", "A V") and keepdims is None)
        kind, last = values
        c.require(c.shape(form[0])[form[1] or 0] and (kind != "extreme" or all(c.shape(form[0]))))
        c.require("ties" not in kind or c.version >= 12)  # which of two equal values wins is stated from there
        if kind == "far_ties":
            c.require(form == ("A B C", 1))
            return c.call(far_ties(c, name == "ArgMax"), axis=1, keepdims=keepdims, select_last_index=last)
        return c.call(candidates(c, form[0], kind), axis=form[1], keepdims=keepdims, select_last_index=last)

    bad_axis(definition)
    definition.expand(empty_batch=True, tuned=["last"], long=["last"], later=["far_ties", "far_ties_last"])


position("ArgMax", np.argmax)
position("ArgMin", np.argmin)


def top(x: np.ndarray, axis: int = -1, largest: int = 1, **given: Any) -> tuple[np.ndarray, np.ndarray]:
    k = given["k"] if "k" in given else given["K"][0]
    keys = (-x if x.dtype.kind == "f" else ~x) if largest else x
    indices = np.argsort(keys, axis, kind="stable").take(np.arange(k), axis)
    return np.take_along_axis(x, indices, axis), indices


def count(c: Context, k: int) -> dict[str, Any]:
    return {"k": k} if c.has("k") else {"K": c.ints([k])}


@operator(
    "TopK",
    top,
    form={
        "no_axis": ("A B E", None, "3"),
        "middle": ("A E C", 1, "3"),
        "first": ("D A 1 B", -4, "2"),
        "rank1": ("E", 0, "B"),
        "k1": ("A E", 1, "1"),
        "whole": ("A E", -1, "E"),
        "wide": ("A V", 1, "20"),
        "empty": ("0 E", 1, "2"),
    },
    order={"descending": {}, "smallest": {"largest": 0}, "unsorted": {"sorted": 0}},
    values=VALUES | {"far_ties": "far_ties"},
)
def top_k(c: Context, form: tuple[str, int | None, str], order: dict[str, Any], values: str) -> Call:
    every_dtype_if(c, form[0] in ("A B E", "A V") and "sorted" not in order)
    shape, axis, k = form
    c.require(values == "untied" or 0 not in c.shape(shape))
    if values == "far_ties":  # Of three tied winners, the last is left out.
        c.require(axis is None)
        x, size = far_ties(c, "largest" not in order), 2
    else:
        x, size = candidates(c, shape, values), c.shape(k)[0]
    c.require(size <= x.shape[-1 if axis is None else axis])
    # Without sorting the order is undefined, unless there is one result.
    return c.call(x, **count(c, 1 if "sorted" in order else size), axis=axis, **order, outputs=2)


@top_k.invalid("k", "k must not exceed the size of the axis", shown_by="value")
def top_k_count(c: Context, broken: bool) -> Call:
    return c.call(c.distinct("2 4"), **count(c, 5 if broken else 4), outputs=2)


@top_k.invalid("axis", "axis must be in [-r, r-1]", shown_by="node")
def top_k_axis(c: Context, broken: bool) -> Call:
    return c.call(c.distinct("3 4"), **count(c, 2), axis=2 if broken else 1, outputs=2)


@top_k.invalid("negative_k", "K must be positive", shown_by="value", spec="TopK, input K")
def top_k_negative(c: Context, broken: bool) -> Call:
    return c.call(c.distinct("3 4"), K=c.ints([-1 if broken else 1]), outputs=2)


@top_k.invalid("two_counts", "K must have exactly one element", shown_by="node")
def top_k_two_counts(c: Context, broken: bool) -> Call:
    return c.call(c.distinct("3 4"), K=c.ints([2, 1] if broken else [2]), outputs=2)


@top_k.invalid("axis_below", "a negative axis must not be before the first one", shown_by="node")
def top_k_axis_below(c: Context, broken: bool) -> Call:
    return c.call(c.distinct("3 4"), **count(c, 2), axis=-3 if broken else -2, outputs=2)


top_k.expand(integers=[0], tuned=["wide"], long=["wide"], later=["far_ties"])
