"""Dimensions and values that several operator families use."""

from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from conformance.authoring import Call, Context, Operand, Operator, is_float, is_integer, limits, operator

from ._sparing import common_dtype_unless

ANY_SHAPE = {
    "rank3": "A B C",
    "rank0": "",
    "rank1": "B",
    "rank2": "A B",
    "rank4": "A B C D",
    "rank5": "A B 1 C 2",
    "empty": "A 0 C",
    "wide": "A V",
}
FEW_SHAPES = {label: ANY_SHAPE[label] for label in ("rank3", "rank0", "empty", "wide")}
BROADCASTS = {
    "same": ("A B C", "A B C"),
    "scalars": ("", ""),
    "scalar_left": ("", "A B"),
    "scalar_right": ("A B", ""),
    "ones_left": ("a B c", "A B C"),
    "ones_right": ("A B C D", "b 1 1"),
    "both_ways": ("A b C", "B c"),
    "equal_dims": ("B B B", "B"),
    "rank5": ("A 1 B C 2", "D 1 1 2"),
    "empty": ("A 0 C", "1 C"),
    "wide": ("A V", "V"),
}
FEW_BROADCASTS = {
    label: BROADCASTS[label] for label in ("same", "scalars", "scalar_right", "ones_left", "both_ways", "empty")
}
SPECIALS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0)


def has_specials(c: Context) -> bool:
    """Whether the dtype has infinities, NaN and a signed zero."""
    return is_float(c.dtype) and c.dtype.itemsize >= 2


def large_integers(c: Context, shape: str, share: int = 1) -> Operand:
    """Integers up to a share of the dtype's range: past 2^24 for 32 bits, and past 2^53 for 64."""
    c.require(is_integer(c.dtype))
    low, high = limits(c.dtype)
    return c.tensor(shape, -(-low // share), high // share)


def wide_values(c: Context, shape: str, bits: int, share: int = 1) -> Operand:
    """Values that a narrower type would lose: with `bits` 32, integers up to that width; with 64, also floats."""
    c.require(c.dtype.itemsize == 8 if bits == 64 else c.dtype.itemsize <= 4)
    return c.data(c.tensor(shape).value / 3) if c.dtype == np.float64 else large_integers(c, shape, share)


def normal(values: Sequence[float], dtype: np.dtype) -> list[float]:
    """The values that neither overflow a float dtype nor are subnormal in it."""
    info = ml_dtypes.finfo(dtype)
    return [v for v in values if v == 0 or not np.isfinite(v) or float(info.tiny) <= abs(v) <= float(info.max)]


def unary(
    name: str,
    statement: Callable[..., Any],
    low: float | None = None,
    high: float | None = None,
    *,
    edges: Sequence[float] = SPECIALS,
    **attributes: dict[str, Any],
) -> Operator:
    """An elementwise operator on values from `low` to `high`, and on `edges` where the spec defines it.

    Edges that are or give NaN or infinity get cases of their own, so that a failure there hides no other.
    """
    with np.errstate(all="ignore"):
        finite = np.isfinite(edges) & np.isfinite(statement(np.array(edges, np.float64)))
    pools = {
        "ordinary": None,
        "edges": [edge for edge, plain in zip(edges, finite, strict=True) if plain],
        "specials": [] if finite.all() else edges,
    }

    @operator(name, statement, dtype_of=None, shape=FEW_SHAPES, values={label: label for label in pools}, **attributes)
    def definition(c: Context, shape: str, values: str, **given: Any) -> Call:
        common_dtype_unless(c, shape == ANY_SHAPE["rank3"] or (shape == ANY_SHAPE["wide"] and c.dtype == np.float16))
        if (pool := pools[values]) is None:
            return c.call(c.tensor(shape, low, high), **given)
        if values == "edges" and is_integer(c.dtype):
            least, most = limits(c.dtype)
            sizes = (0, 1, most // 3, most // 2 + 1, most)
            return c.call(c.among([*sizes, *(-size for size in sizes if least)], shape), **given)
        c.require(pool and has_specials(c))
        return c.call(c.among(normal(pool, c.dtype), shape), **given)

    # Twice in a row, a function may leave its domain or overflow.
    with np.errstate(all="ignore"):
        stays_small = low is None and np.all(np.abs(statement(np.array([-4.0, 4.0]))) < 5)
    definition.expand(integers=[0], chained=[0] if stays_small else [])
    definition.expand(wide_range="exponential" if name == "Exp" else "elementwise" if (low or 0) < 1 else "")
    return definition


def mismatches(definition: Operator, **attributes: Any) -> None:
    """The invalid forms of an operator whose two operands broadcast and share a type."""

    @definition.invalid("dims", "the operands' shapes must broadcast", shown_by="shape")
    def dims(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("2 4", 1, 3), c.tensor("2 3" if broken else "2 4", 1, 3), **attributes)

    @definition.invalid("dtypes", "both operands must have the same type", shown_by="node")
    def dtypes(c: Context, broken: bool) -> Call:
        other = "i64" if broken else c.dtype
        return c.call(c.tensor("2 3", 1, 3), c.tensor("2 3", 1, 3, dtype=other), **attributes)
