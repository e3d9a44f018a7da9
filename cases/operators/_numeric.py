"""What the reductions, normalizations and layers share."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, Operator


def trimmed(*operands: Operand | None) -> list[Operand | None]:
    """The operands up to the last one that is present."""
    last = max(position for position, operand in enumerate(operands) if operand is not None)
    return list(operands[: last + 1])


def padded(optional: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """A statement's optional inputs, with None for those left off the end."""
    return optional + (None,) * (count - len(optional))


def log_softmax(x: np.ndarray, axis: int | tuple[int, ...]) -> np.ndarray:
    shifted = x - x.max(axis, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def sigmoid(x: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-x))


def overflowing_logit(c: Context) -> int:
    """A value whose exponential overflows float32, or float16 for the types too coarse to hold fractions there."""
    return 16 if c.dtype.itemsize == 2 else 110


def bad_axis(definition: Operator, since: int = 11) -> None:
    """The invalid forms of an operator with one input and an `axis`, whose range is stated from `since`."""
    rule, spec = "axis must be in [-r, r-1]", f"{definition.name}, attribute axis"

    @definition.invalid("axis", rule, shown_by="node", spec=spec)
    def above(c: Context, broken: bool) -> Call:
        c.require(c.version >= since)
        return c.call(c.distinct("2 3 4"), axis=3 if broken else 2)

    @definition.invalid("negative_axis", rule, shown_by="node", spec=spec)
    def below(c: Context, broken: bool) -> Call:
        c.require(c.version >= since)
        return c.call(c.distinct("2 3 4"), axis=-4 if broken else -3)
