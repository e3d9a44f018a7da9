"""Elementwise arithmetic on two or more operands."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, is_integer, limits, operator

from ._shared import BROADCASTS, SPECIALS, has_specials, large_integers, mismatches

VALUES = {"ordinary": "ordinary", "large": "large", "specials": "specials"}
Operands = Callable[[Context, str, str, str], tuple[Operand, Operand]]


def binary(name: str, statement: Callable[..., Any]) -> Callable[[Operands], Operands]:
    def define(operands: Operands) -> Operands:
        @operator(name, statement, broadcast=BROADCASTS, values=VALUES)
        def definition(c: Context, broadcast: tuple[str, str], values: str) -> Call:
            if values == "specials":
                c.require(has_specials(c))
                return c.call(*(c.among(SPECIALS, shape) for shape in broadcast))
            return c.call(*operands(c, values, *broadcast))

        mismatches(definition)
        return operands

    return define


@binary("Add", np.add)
def summands(c: Context, values: str, left: str, right: str) -> tuple[Operand, Operand]:
    if values == "large":
        return large_integers(c, left, 2), large_integers(c, right, 2)
    return c.tensor(left), c.tensor(right)


@binary("Div", lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b)
def quotient(c: Context, values: str, left: str, right: str) -> tuple[Operand, Operand]:
    signs = (1, -1) if limits(c.dtype)[0] < 0 else (1,)
    divisors = [sign * size for size in ((1, 2, 3, 7) if is_integer(c.dtype) else (0.3, 1, 2, 3.7)) for sign in signs]
    return large_integers(c, left, 2) if values == "large" else c.tensor(left, -50, 50), c.among(divisors, right)
