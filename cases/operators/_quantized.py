"""Operands and arithmetic that the quantized operators share."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.authoring import Context, Operand, is_integer, limits

ZERO_POINT_TYPE = "a zero point must have the type of its tensor"


def saturated(values: np.ndarray, zero_point: Any, dtype: np.dtype) -> np.ndarray:
    """Values that are already divided by their scale, in the range of a quantized type."""
    return np.asarray(np.clip((np.rint(values) if is_integer(dtype) else values) + zero_point, *limits(dtype)))


def centred(values: np.ndarray, zero_point: np.ndarray | None) -> np.ndarray:
    return values.astype(np.float64) - (0 if zero_point is None else zero_point)


def middle(dtype: np.dtype) -> int:
    return 128 if dtype == np.uint8 else 0


def weights(c: Context, shape: str | Sequence[int], dtype: np.dtype) -> Operand:
    """Seven-bit weights. With eight, the CPUs that add pairs of products in 16 bits would saturate."""
    return c.weight(shape, middle(dtype) - 63, middle(dtype) + 63, dtype=dtype)


def zero_points(c: Context, shape: Sequence[int], dtype: np.dtype) -> Operand:
    """Odd, and near the middle of an 8-bit range."""
    return c.parameter(middle(dtype) + c.draw.among([-7, -3, 5, 9, -11, 13], shape, "i32"), dtype=dtype)


def mistyped_zero_point(c: Context) -> Operand:
    """Returns a zero point of the 8-bit type that the data does not have."""
    return c.parameter(3, dtype="i8" if c.dtype == np.uint8 else "u8")


def product_scales(c: Context, terms: int, left: Sequence[int], right: Sequence[int]) -> list[Operand]:
    """The scales of two factors and of their sum of products, which then fills an 8-bit range.

    The results are fractions with one odd denominator, so none is close to a rounding tie.
    """
    denominator = 2 * int(80 * math.sqrt(terms)) + 1
    scales = [c.draw.among([2, 1], left) / 32, c.draw.among([2, 1, 3], right) / 64, denominator / 2048]
    return [c.parameter(scale, dtype="f32") for scale in scales]
