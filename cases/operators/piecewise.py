"""Operators that choose per element: Clip, PRelu and Where."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, is_integer, limits, operator

from ._shared import FEW_SHAPES, SPECIALS, has_specials, wide_values
from ._sparing import common_dtype_unless


def clipped(x: np.ndarray, min: Any = None, max: Any = None) -> np.ndarray:
    x = x if min is None else np.maximum(x, min)
    return x if max is None else np.minimum(x, max)


@operator(
    "Clip",
    clipped,
    shape=FEW_SHAPES,
    bounds={
        "both": (-2.5, 3.25),
        "min_only": (1.5, None),
        "max_only": (None, 2.5),
        "unbounded": (None, None),
        "unnamed": "unnamed",
        "relu6": (0, 6),
        "max0": (-3, 0),
        "crossed": (4, 1),
        "large": "large",
        "large_min_only": "large_min_only",
    },
)
def clip(c: Context, shape: str, bounds: tuple[float | None, float | None] | str) -> Call:
    common_dtype_unless(c, shape == FEW_SHAPES["rank3"])
    if bounds == "unnamed":
        c.require(c.version >= 11)
        return c.call(c.tensor(shape), None, None)
    if isinstance(bounds, str):
        c.require(c.version >= 11 or c.dtype != np.float64)  # an attribute is a float32
        least, most = limits(c.dtype)
        low, high = (most // 8 + 2, most // 2 - 2) if is_integer(c.dtype) else (most / 8, most / 2)
        steps = (low - 1, low + 1, high - 1, high + 1) if is_integer(c.dtype) else (most / 16, most / 4, most / 1.5)
        x = c.among((least, 0, *steps, most), shape)
        return c.call(x, min=c.parameter(low), max=c.parameter(high) if bounds == "large" else None)
    c.require(c.version >= 13 or bounds != (4, 1))  # earlier versions do not say which bound wins
    if c.dtype.kind == "u" and (bounds[0] or 0) < 0:
        c.require(bounds[1])
        bounds = (2, 6)
    lower, upper = (None if bound is None else c.parameter(bound) for bound in bounds)
    return c.call(c.tensor(shape, -8, 8), min=lower, max=upper)


@clip.invalid("vector_bound", "min must be a scalar", shown_by="node", spec="Clip, input min")
def clip_vector_bound(c: Context, broken: bool) -> Call:
    c.require(c.version >= 11)
    return c.call(c.tensor("2 3"), min=c.parameter([-1, 0, 1] if broken else -1), max=c.parameter(2))


@clip.invalid("dtypes", "the bounds must have the input's type", shown_by="node")
def clip_dtypes(c: Context, broken: bool) -> Call:
    c.require(c.version >= 11)
    return c.call(c.tensor("2 3"), min=c.parameter(-1, dtype="i64" if broken else None), max=c.parameter(2))


@operator(
    "PRelu",
    lambda x, slope: np.where(x < 0, slope * x, x),
    slope={
        "channels": ("A 3 C D", "3 1 1"),
        "full_rank": ("A 3 C D", "1 3 1 1"),
        "scalar": ("A B C", ""),
        "single": ("A B C", "1"),
        "last_axis": ("A B 4", "4"),
        "equal_dims": ("A 3 3 3", "3"),
        "equal_planes": ("3 3 3", "3 1 1"),
        "spatial": ("A B 4 5", "4 5"),
        "same": ("A B C", "A B C"),
        "ones": ("A B C", "a B c"),
        "rank0": ("", ""),
        "rank1": ("V", "V"),
        "rank2": ("A 3", "3"),
        "rank5": ("A 3 2 C 2", "3 1 1 1"),
        "empty": ("0 3 C", "3 1"),
        "unit_dims": ("A B C", "1 1 1"),
        "two_channels": ("A B 2", "2"),
    },
)
def prelu(c: Context, slope: tuple[str, str]) -> Call:
    common_dtype_unless(c, slope[1] == "3 1 1")
    return c.call(c.tensor(slope[0]), c.weight(slope[1], -2, 3))


@prelu.invalid("dims", "the slope must broadcast to X, from the last dim", shown_by="shape")
def prelu_dims(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 4"), c.weight("5" if broken else "4"))


@prelu.invalid("larger_slope", "X does not broadcast to the slope", shown_by="shape", spec="PRelu, input slope")
def prelu_larger_slope(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 4" if broken else "3 4"), c.weight("3 4"))


@operator(
    "Where",
    lambda condition, x, y: np.where(condition, x, y),
    dtype_of="T",
    broadcast={
        "same": ("A B C", "A B C", "A B C"),
        "scalars": ("", "", ""),
        "scalar_condition": ("", "A B", "B"),
        "scalar_branches": ("A B", "", ""),
        "mask": ("A 1 b C", "", "A D B C"),
        "three_ways": ("A b c", "B c", "C"),
        "equal_dims": ("B", "B B", "B B"),
        "empty": ("1 C", "A 0 C", "1"),
        "wide": ("A V", "V", "A V"),
    },
    values={label: label for label in ("ordinary", "large", "huge", "specials", "all_true", "all_false")},
)
def where(c: Context, broadcast: tuple[str, str, str], values: str) -> Call:
    common_dtype_unless(c, broadcast == ("A B C",) * 3)
    shape, *branches = broadcast
    condition = c.among((True, False), shape, dtype="bool")
    if values in ("large", "huge"):
        return c.call(condition, *(wide_values(c, each, 32 if values == "large" else 64) for each in branches))
    if values == "specials":  # what is not chosen must not leak into the result
        c.require(has_specials(c))
        return c.call(condition, *(c.among(SPECIALS, each) for each in branches))
    if values != "ordinary":
        c.require(c.dtype in (np.float32, np.int64))
        condition = c.parameter(np.full(condition.shape, values == "all_true"), dtype="bool")
    return c.call(condition, *(c.tensor(each) for each in branches))


@where.invalid("dims", "the three shapes must broadcast", shown_by="shape")
def where_dims(c: Context, broken: bool) -> Call:
    return c.call(c.among((True, False), "3" if broken else "4", dtype="bool"), c.tensor("3 4"), c.tensor("3 4"))


@where.invalid("dtypes", "X and Y must have the same type", shown_by="node")
def where_dtypes(c: Context, broken: bool) -> Call:
    y = c.tensor("2 3", dtype="i64" if broken else None)
    return c.call(c.among((True, False), "2 3", dtype="bool"), c.tensor("2 3"), y)


@where.invalid("condition_type", "the condition must be bool", shown_by="node")
def where_condition_type(c: Context, broken: bool) -> Call:
    return c.call(c.among((1, 0), "2 3", dtype="f32" if broken else "bool"), c.tensor("2 3"), c.tensor("2 3"))


clip.expand(chained=[0], wide_range="elementwise")
prelu.expand(empty_batch=True, integers=[0], chained=[0], wide_range="elementwise")
where.expand(empty_batch=True, integers=(1, 2), chained=(1, 2))
