"""Elementwise arithmetic on two operands."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, is_float, is_integer, limits, operator

from ._shared import BROADCASTS, FEW_BROADCASTS, SPECIALS, has_specials, mismatches, wide_values
from ._sparing import common_dtype_unless

WIDTHS = {"ordinary": 0, "large": 32, "huge": 64}
Shapes = tuple[str, str]
Operands = Callable[[Context, int, str, str], tuple[Operand, Operand]]


def uniform(c: Context, value: float, shape: str, other: str, dtype: Any = None) -> Operand:
    """A constant of one value, which invites a rewrite. It is a scalar unless its shape matters to the result."""
    return c.parameter(np.full(c.shape("" if shape == other else shape), value), dtype=dtype)


def binary(
    name: str, statement: Callable[..., Any], neutral: int, operands_alike: bool = False
) -> Callable[[Operands], Operands]:
    """Define an operator from a function that gives operands with an exact integer result in the dtype's range.

    With `operands_alike`, the second operand can hold any value that the first can.
    """
    labels = (*WIDTHS, "specials", "neutral_left", "neutral_right")

    def define(operands: Operands) -> Operands:
        @operator(name, statement, broadcast=BROADCASTS, values={label: label for label in labels})
        def definition(c: Context, broadcast: Shapes, values: str) -> Call:
            common_dtype_unless(c, broadcast in (BROADCASTS["same"], BROADCASTS["wide"]))
            left, right = broadcast
            if values == "specials":
                c.require(has_specials(c))
                return c.call(c.among(SPECIALS, left), c.among(SPECIALS, right))
            a, b = operands(c, WIDTHS.get(values, 0), left, right)
            if values == "neutral_left":
                c.require(limits(c.dtype)[0] < 0)
                a = uniform(c, neutral, left, right)
            return c.call(a, uniform(c, neutral, right, left) if values == "neutral_right" else b)

        mismatches(definition)
        positions = (0, 1) if operands_alike else (0,)
        definition.expand(integers=positions, chained=(0,) if name == "Div" else (0, 1), tuned=["wide"])
        definition.expand(wide_range="elementwise")
        return operands

    return define


def signed(c: Context, *sizes: float) -> list[float]:
    return [*sizes, *(-size for size in sizes if limits(c.dtype)[0] < 0)]


@binary("Add", np.add, neutral=0, operands_alike=True)
def summands(c: Context, bits: int, left: str, right: str) -> tuple[Operand, Operand]:
    if bits:
        return wide_values(c, left, bits, 2), wide_values(c, right, bits, 2)
    return c.tensor(left), c.tensor(right)


@binary("Sub", np.subtract, neutral=0)
def difference(c: Context, bits: int, left: str, right: str) -> tuple[Operand, Operand]:
    if c.dtype.kind != "u":
        return (wide_values(c, left, bits, 3), wide_values(c, right, bits, 3)) if bits else summands(c, 0, left, right)
    a, b = summands(c, bits, left, right)
    return c.data(a.value + (limits(c.dtype)[1] // 2 if bits else 9)), b


@binary("Mul", np.multiply, neutral=1)
def factors(c: Context, bits: int, left: str, right: str) -> tuple[Operand, Operand]:
    return wide_values(c, left, bits, 9) if bits else c.tensor(left), c.tensor(right)


@binary("Div", lambda a, b: a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b, neutral=1)
def quotient(c: Context, bits: int, left: str, right: str) -> tuple[Operand, Operand]:
    divisors = signed(c, 1, 2, 3, 7) if is_integer(c.dtype) else signed(c, 0.3, 1, 2, 3.7)
    dividend = wide_values(c, left, bits) if bits else c.tensor(left, -50, 50)
    if bits and c.dtype.kind == "i":  # the lowest integer overflows when divided by -1
        divisors += signed(c, limits(c.dtype)[1] // 23)
        dividend = c.data(np.maximum(dividend.value, -limits(c.dtype)[1]))
    return dividend, c.among(divisors, right)


@operator(
    "Mod",
    lambda a, b, fmod=0: np.fmod(a, b) if fmod else np.mod(a, b),
    broadcast=FEW_BROADCASTS,
    values={label: label for label in (*WIDTHS, "specials")},
    rounding={label: label for label in ("natural", "fmod0", "truncated_integers", "switched")},
)
def mod(c: Context, broadcast: Shapes, values: str, rounding: str) -> Call:
    common_dtype_unless(c, broadcast == BROADCASTS["same"])
    left, right = broadcast
    floats = is_float(c.dtype)
    # Floats take fmod=0 from version 28, and the text of version 13 alone keeps integers from fmod=1.
    fmod, allowed = {
        "natural": (1 if floats else None, True),
        "fmod0": (0, not floats),
        "truncated_integers": (1, not floats and c.version == 10),
        "switched": (None if floats else 1, c.version >= 28),
    }[rounding]
    c.require(allowed)
    if values == "specials":
        c.require(floats and c.version >= 13)
        return c.call(c.among((*SPECIALS, 2.5, -2.5), left), c.among((*SPECIALS, 2, -2), right), fmod=fmod)
    if floats:  # quarters, so that no quotient is close to an integer without being one
        c.require(values == "ordinary")
        quarters = c.data(c.tensor(left, -99, 99, dtype="i32").value / 4)
        return c.call(quarters, c.among(signed(c, 0.75, 1.5, 2, 3.25), right), fmod=fmod)
    dividend = wide_values(c, left, WIDTHS[values]) if WIDTHS[values] else c.tensor(left, -50, 50)
    return c.call(dividend, c.among(signed(c, 2, 3, 7, 10), right), fmod=fmod)


mismatches(mod, fmod=1)
mod.expand(integers=[0], chained=[0])


@mod.invalid("floored_floats", "floats need fmod=1 before version 28", shown_by="node", spec="Mod, description")
def mod_floored_floats(c: Context, broken: bool) -> Call:
    c.require(c.version < 28)
    return c.call(c.among((5.5, -7.25), "2 3"), c.among((2, -3, 4), "2 3"), fmod=0 if broken else 1)


@mod.invalid("fmod", "fmod must be 0 or 1", shown_by="node", spec="Mod, description")
def mod_fmod(c: Context, broken: bool) -> Call:
    c.require(c.version >= 13)
    return c.call(c.among((5.5, -7.25), "2 3"), c.among((2, -3, 4), "2 3"), fmod=2 if broken else 1)


def raised(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    if x.dtype.kind == "f" or np.any(y % 1):
        return np.power(x.astype(np.float64), y.astype(np.float64))
    return np.power(x.astype(np.int64), y.astype(np.int64))


@operator(
    "Pow",
    raised,
    broadcast=FEW_BROADCASTS,
    values={"ordinary": "ordinary", "negative_base": "negative_base", "zero_base": "zero_base", "large": "large"}
    | {"power0": 0, "square": 2, "cube": 3, "root": 0.5, "inverse": -1, "inverse_root": -0.5},
)
def power(c: Context, broadcast: Shapes, values: str | float) -> Call:
    common_dtype_unless(c, broadcast == BROADCASTS["same"])
    left, right = broadcast
    dtype = c.type("T1", c.dtype) if c.version >= 12 else c.dtype
    c.require(dtype in (c.dtype, np.int64) or broadcast in (BROADCASTS["same"], BROADCASTS["scalar_right"]))
    whole = is_integer(c.dtype)  # then the spec does not say how a fractional result is rounded
    if not isinstance(values, str):
        c.require(dtype == c.dtype and not (whole and (values < 0 or values % 1)))
        base = c.tensor(left, 0.25, 9) if values % 1 else c.among(signed(c, 0.75, 1, 2, 3.25, 5), left)
        return c.call(base, uniform(c, values, right, left, dtype))
    if values == "large":
        c.require(whole)
        highest = 19 if c.dtype.itemsize == 4 else 39
        return c.call(c.among((3, -3, 2), left), c.among(range(highest - 3, highest + 1), right, dtype=dtype))
    if values == "zero_base":
        return c.call(c.among((0, 1, 0, 2), left), c.among((0, 1, 2, 3, 0), right, dtype=dtype))
    if values == "negative_base" or whole:
        exponents = (2, 3, 0, 1, 4) if whole or dtype.kind == "u" else (2, 3, 0, 1, -1, -2)
        base = c.tensor(left, -5, -0.5) if values == "negative_base" else c.tensor(left, 1, 9)
        return c.call(base, c.among(exponents, right, dtype=dtype))
    return c.call(c.tensor(left, 0.25, 4), c.tensor(right, -2, 3, dtype=dtype))


@power.invalid("dims", "the operands' shapes must broadcast", shown_by="shape")
def power_dims(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4", 1, 3), c.tensor("2 3" if broken else "2 4", 1, 3))
