"""Giving a definition's call other values: integers at the bounds of narrower types, and floats of many magnitudes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from conformance.authoring.draw import Draw
from conformance.authoring.operators.context import Call, Operand
from conformance.authoring.operators.expansions import with_operands
from conformance.core.dtypes import is_float, limits
from conformance.failures.budgets import Within

_SMALLEST = 2.0**-20
_RELATIVE = 1e-4
"""This is far above any rounding in float32, Winograd's method included. A value that gets lost is off by all of it."""


def past_range(bits: int) -> list[int]:
    """Returns integers that lie just past the signed and the unsigned range of so many bits."""
    half, whole = 1 << (bits - 1), 1 << bits
    return [half, half + 1, whole - 1, whole, whole + 1, whole + 3, -half - 1, -whole - 1, -whole - 3]


def around_bounds(bits: int) -> list[int]:
    """Returns the neighbours on both sides of each bound of the signed and the unsigned range of so many bits."""
    half, whole = 1 << (bits - 1), 1 << bits
    return [half - 1, half, -half, -half - 1, whole - 1, whole, 0, -1, half - 2]


def with_integers(call: Call, positions: Sequence[int], pool: Sequence[int], draw: Draw) -> Call:
    """Returns the call with those of the pool's integers that each operand's dtype has."""
    changes = []
    for operand in filter(None, (call.positional[position] for position in positions)):
        dtype = operand.value.dtype
        fitting = [value for value in pool if value >= limits(dtype)[0]]
        changes.append((operand, replace(operand, value=draw.among(fitting, operand.shape, dtype))))
    return with_operands(call, changes)


def _positive(operand: Operand, first: Operand, position: int) -> np.ndarray:
    """Returns positive terms. The data shrinks from its first item to its last, and a bias is as small as the last."""
    sizes = abs(operand.value) + 0.25
    if operand.shape != first.shape:
        return sizes * (_SMALLEST if position > 1 else 1)
    factors = np.ldexp(1.0, -20 * np.arange(len(sizes)) // max(len(sizes) - 1, 1))
    return sizes * factors.reshape(-1, *[1] * (sizes.ndim - 1))


def with_wide_range(call: Call, kind: str, draw: Draw) -> Call:
    """Returns the call with data whose magnitudes span six decades.

    An "elementwise" operator keeps its budget. The terms of an "additive" one are made positive, so that none cancels,
    and an "exponential" one gets exponents down to -16. Each of their results is then held to its own magnitude.
    """
    floats = [(place, each) for place, each in enumerate(call.positional) if each and is_float(each.value.dtype)]
    first = floats[0][1]
    if kind == "elementwise":
        alike = [each for _, each in floats if each.shape == first.shape]
        factors = np.ldexp(1.0, -draw.among(range(0, 21, 4), first.shape, "i32"))
        values = [(each, each.value * factors) for each in alike]
    elif kind == "additive":
        values = [(each, _positive(each, first, place)) for place, each in floats]
    else:
        values = [(first, draw.array(first.shape, "f32", -16, 0))]
    call = with_operands(call, [(old, replace(old, value=new.astype(old.value.dtype))) for old, new in values])
    relative = Within("no term cancels, so a small result is as exact as a large one", rtol=_RELATIVE)
    return call if kind == "elementwise" else replace(call, leeway={0: relative})
