"""Dimensions and values that several operator families use."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, Operator, is_float, is_integer, limits, operator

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
SPECIALS = (np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0)


def has_specials(c: Context) -> bool:
    """Whether the dtype has infinities, NaN and a signed zero."""
    return is_float(c.dtype) and c.dtype.itemsize >= 2


def large_integers(c: Context, shape: str, share: int = 1) -> Operand:
    """Integers up to a share of the dtype's range: past 2^24 for 32 bits, and past 2^53 for 64."""
    c.require(is_integer(c.dtype))
    low, high = limits(c.dtype)
    return c.tensor(shape, -(-low // share), high // share)


def unary(
    name: str,
    statement: Callable[..., Any],
    low: float | None = None,
    high: float | None = None,
    *,
    edges: Sequence[float] = SPECIALS,
    **attributes: dict[str, Any],
) -> Operator:
    """An elementwise operator on values from `low` to `high`, and on `edges` where the spec defines it."""

    @operator(name, statement, shape=ANY_SHAPE, values={"ordinary": False, "edges": True}, **attributes)
    def definition(c: Context, shape: str, values: bool, **given: Any) -> Call:
        if values:
            c.require(edges and has_specials(c))
        return c.call(c.among(edges, shape) if values else c.tensor(shape, low, high), **given)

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
