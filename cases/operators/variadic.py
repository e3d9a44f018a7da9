"""Elementwise operators on any number of operands."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, operator

from ._shared import FEW_BROADCASTS, SPECIALS, has_specials, mismatches, wide_values
from ._sparing import common_dtype_unless

OPERANDS: dict[str, tuple[str, ...]] = {
    **FEW_BROADCASTS,
    "single": ("A B C",),
    "three": ("A B",) * 3,
    "growing": ("C", "B c", "", "A 1 b 1", "D 1 1"),
}


def variadic(name: str, statement: Callable[..., Any], **values: int | None) -> None:
    """`values` are widths for `wide_values`, or None for NaN and the infinities."""

    @operator(name, statement, operands=OPERANDS, values={"ordinary": 0, **values})
    def definition(c: Context, operands: tuple[str, ...], values: int | None) -> Call:
        common_dtype_unless(c, operands == OPERANDS["same"])
        c.require(c.version >= 8 or len(set(operands)) == 1)
        if values is None:
            c.require(has_specials(c))
            return c.call(*(c.among(SPECIALS, shape) for shape in operands))
        return c.call(*(wide_values(c, shape, values) if values else c.tensor(shape) for shape in operands))

    mismatches(definition)
    definition.expand(integers=(0, 1), chained=(0, 1), wide_range="elementwise" if "large" in values else "additive")

    @definition.invalid("third_dims", "the shapes of all operands must broadcast", shown_by="shape")
    def third_dims(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("2 3"), c.tensor("2 3"), c.tensor("4 3" if broken else "2 3"))


# The spec does not say what NaN does to Min and Max.
variadic("Min", lambda *xs: reduce(np.minimum, xs), large=32, huge=64)
variadic("Max", lambda *xs: reduce(np.maximum, xs), large=32, huge=64)
variadic("Sum", lambda *xs: sum(xs), specials=None)
variadic("Mean", lambda *xs: sum(xs) / len(xs), specials=None)
