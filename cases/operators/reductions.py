"""The Reduce operators."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Unspecified, is_float, is_integer, limits, operator

from ._numeric import overflowing_logit
from ._sparing import every_dtype_if

Axes = list[int] | None
FORMS: dict[str, tuple[str, Axes | str]] = {
    "middle": ("A B C", [1]),
    "last": ("A V", [-1]),
    "spatial": ("A B C D", [2, 3]),
    "unsorted": ("A B 1 C 2", [-2, 0]),
    "unit_axis": ("A 1 C", [1]),
    "no_axes": ("A B C", None),
    "empty_axes": ("A B C", []),
    "unnamed_axes": ("B", "unnamed"),
    "rank0": ("", None),
    "empty_set": ("A 0 C", [1]),
    "empty_result": ("A 0 C", [2]),
    "vector": ("D", [0]),
}
EVERY_DTYPE = [FORMS[label] for label in ("middle", "last", "empty_set")]
ON_ANY_INTEGERS = ("ReduceSum", "ReduceL1", "ReduceMax", "ReduceMin")
"""The others would overflow, or need values that give a whole result."""
TUNED = ("ReduceSum", "ReduceMean", "ReduceMax", "ReduceL2")


def reduced_axes(rank: int, axes: Any, noop: int | None) -> tuple[int, ...]:
    given = () if axes is None else tuple(int(axis) % rank for axis in axes)
    return given or (() if noop else tuple(range(rank)))


@dataclass(frozen=True)
class Sets:
    """A tensor's shape, seen as the sets of values that are reduced."""

    shape: tuple[int, ...]
    axes: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def leaders(self) -> np.ndarray:
        """True at one element of each set."""
        return self._corner(self.axes)

    @property
    def first(self) -> np.ndarray:
        """True throughout one set."""
        return self._corner(tuple(axis for axis in range(len(self.shape)) if axis not in self.axes))

    def _corner(self, axes: tuple[int, ...]) -> np.ndarray:
        mask = np.zeros(self.shape, bool)
        mask[tuple(slice(1 if axis in axes else None) for axis in range(mask.ndim))] = True
        return mask


Values = Callable[[Context, Sets, str], np.ndarray]


def reduction(name: str, function: Callable[..., Any], *kinds: str) -> Callable[[Values], Values]:
    """`function` takes NumPy's `axis` and `keepdims`. `kinds` are the labels of values beside "ordinary"."""

    def statement(x: np.ndarray, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        return function(x, axis=reduced_axes(x.ndim, axes, noop_with_empty_axes), keepdims=bool(keepdims))

    def define(draw: Values) -> Values:
        @operator(
            name,
            statement,
            form=FORMS,
            keepdims={"kept": None, "keepdims0": 0},
            noop={"reducing": None, "noop": 1},
            values={kind: kind for kind in ("ordinary", *kinds)},
        )
        def definition(c: Context, form: tuple[str, Any], keepdims: int | None, noop: int | None, values: str) -> Call:
            every_dtype_if(c, form in EVERY_DTYPE and keepdims is noop is None)
            shape, unnamed = c.shape(form[0]), form[1] == "unnamed"
            axes = None if unnamed else form[1]
            if unnamed or axes == []:  # an empty list has a meaning only as an input
                c.require(c.has("noop_with_empty_axes"))
            c.require(values == "ordinary" or 0 not in shape)
            leeway = {}
            if "Log" in name and is_integer(c.dtype):
                c.require(form == FORMS["middle"] and values == "ordinary")
                leeway[0] = Unspecified("the rounding of a logarithm to an integer")
            data = c.data(draw(c, Sets(shape, reduced_axes(len(shape), axes, noop)), values))
            operands = [data, None] if unnamed else [data]
            return c.call(*operands, axes=c.ints(axes), keepdims=keepdims, noop_with_empty_axes=noop, leeway=leeway)

        @definition.invalid("axis", "axes must be in [-r, r-1]", shown_by="value", spec=f"{name}, axes")
        def axis(c: Context, broken: bool) -> Call:
            c.require(c.version >= 11)
            return c.call(c.tensor("2 3 4", 0.5, 2), axes=c.ints([3 if broken else 2]))

        @definition.invalid("axis_below", "axes must be in [-r, r-1]", shown_by="value", spec=f"{name}, axes")
        def axis_below(c: Context, broken: bool) -> Call:
            c.require(c.version >= 11)
            return c.call(c.tensor("2 3 4", 0.5, 2), axes=c.ints([-4 if broken else -3]))

        definition.expand(empty_batch=True, later=["vector"], integers=[0] if name in ON_ANY_INTEGERS else [])
        definition.expand(tuned=["last"] if name in TUNED else [], long=[] if name == "ReduceProd" else ["last"])
        definition.expand(wide_range="" if name == "ReduceProd" or "Log" in name else "additive")
        definition.expand(chained=[] if name in ("ReduceLogSum", "ReduceSumSquare") else [0])
        return draw

    return define


def with_large_leaders(c: Context, sets: Sets, x: np.ndarray, top: int) -> np.ndarray:
    """One integer near `top` in each set, so that a detour through floats shows and nothing overflows."""
    c.require(is_integer(c.dtype))
    return np.where(sets.leaders, c.draw.array(sets.shape, c.dtype, top // 2, top), x)


def quarter_range(c: Context) -> int:
    c.require(is_integer(c.dtype))
    return int(limits(c.dtype)[1]) // 4


@reduction("ReduceSum", np.sum, "large")
@reduction("ReduceSumSquare", lambda x, **how: np.sum(x * x, **how))
@reduction("ReduceL1", lambda x, **how: np.sum(np.abs(x), **how))
def terms(c: Context, sets: Sets, values: str) -> np.ndarray:
    x = c.draw.array(sets.shape, c.dtype, -2, 4)
    return with_large_leaders(c, sets, x, quarter_range(c)) if values == "large" else x


def mean(x: np.ndarray, axis: tuple[int, ...], keepdims: bool) -> Any:
    total, count = x.sum(axis, keepdims=keepdims), Sets(x.shape, axis).size
    return total / count if x.dtype.kind == "f" else total // count


@reduction("ReduceMean", mean, "large")
def samples(c: Context, sets: Sets, values: str) -> np.ndarray:
    """The spec leaves open the mean of nothing and the rounding of an integer mean, so sums divide evenly."""
    c.require(sets.size and (values != "large" or c.dtype.itemsize < 8))  # NumPy, its model, averages in float64
    x = terms(c, sets, values)
    if is_float(c.dtype):
        return x
    x = x.astype(np.int64)
    return x + sets.leaders * (-x.sum(sets.axes, keepdims=True) % sets.size)


@reduction("ReduceL2", lambda x, **how: np.sqrt(np.sum(x * x, **how)))
def components(c: Context, sets: Sets, values: str) -> np.ndarray:
    """An integer norm is the same whether it is truncated or rounded."""
    x = c.draw.array(sets.shape, c.dtype)
    if is_integer(c.dtype):
        while (open_ := np.sqrt((x * x).sum(sets.axes, keepdims=True)) % 1 > 0.45).any():
            x = x + (sets.leaders & open_)
    return x


@reduction("ReduceProd", np.prod, "large")
def factors(c: Context, sets: Sets, values: str) -> np.ndarray:
    signs = c.draw.among((1, -1, 1) if limits(c.dtype)[0] < 0 else (1,), sets.shape, c.dtype)
    if values == "large":
        return with_large_leaders(c, sets, signs, quarter_range(c))
    if is_float(c.dtype):
        return signs * c.draw.array(sets.shape, c.dtype, 0.6, 1.5)
    # So few factors differ from 1 that the product of all stays below 2^24.
    sizes = ([2, 3, 5] * 4 + [1] * signs.size)[: max(signs.size, 1)]
    return signs * c.draw.among(sizes, sets.shape, c.dtype)


@reduction("ReduceLogSum", lambda x, **how: np.log(np.sum(x, **how)))
def positives(c: Context, sets: Sets, values: str) -> np.ndarray:
    c.require(sets.size or c.version >= 13)
    return c.draw.array(sets.shape, c.dtype, 0.25, 6)


@reduction("ReduceLogSumExp", lambda x, **how: np.log(np.sum(np.exp(x * 1.0), **how)), "large", "infinite")
def logits(c: Context, sets: Sets, values: str) -> np.ndarray:
    c.require(sets.size or c.version >= 13)
    x = c.draw.array(sets.shape, c.dtype)
    if values == "large":
        return x + np.where(sets.first, 1, -1) * overflowing_logit(c)
    return with_infinities(c, sets, x, -np.inf) if values == "infinite" else x


def with_infinities(c: Context, sets: Sets, x: np.ndarray, infinity: float) -> np.ndarray:
    """A third of the values are infinite, and so is one whole set unless it is the only one."""
    c.require(is_float(c.dtype))
    whole = sets.first & (sets.size < x.size)
    return np.where(whole | c.draw.among((True, False, False), sets.shape, bool), infinity, x.astype(np.float64))


def extreme(name: str, function: Callable[..., Any], sign: int) -> None:
    def statement(x: np.ndarray, **how: Any) -> Any:
        if x.dtype.kind in "iu":
            return function(x, initial=limits(x.dtype)[sign < 0], **how)
        return function(x, initial=sign < 0 if x.dtype.kind == "b" else -sign * np.inf, **how)

    @reduction(name, statement, "large", "one_sign", "infinite")
    def candidates(c: Context, sets: Sets, values: str) -> np.ndarray:
        c.require(sets.size or c.version >= 13)
        if c.dtype.kind == "b":
            c.require(values == "ordinary")
            return c.draw.among([sign > 0] + [sign < 0] * sets.size, sets.shape, bool)
        if values == "large":
            top = 4 * quarter_range(c)
            return np.where(sets.leaders & sets.first, 1, c.draw.array(sets.shape, c.dtype, top - 60, top))
        if values == "one_sign":  # an accumulator that starts at zero would win
            c.require(limits(c.dtype)[0] < 0)
            return c.draw.array(sets.shape, c.dtype, *sorted((-sign, -sign * 99)))
        x = c.draw.array(sets.shape, c.dtype, -99, 99)
        return with_infinities(c, sets, x, -sign * np.inf) if values == "infinite" else x


extreme("ReduceMax", np.max, 1)
extreme("ReduceMin", np.min, -1)
