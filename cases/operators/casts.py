"""Conversions between element types."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper

from conformance.authoring import (
    Call,
    Context,
    Operand,
    Unspecified,
    as_dtype,
    element_type,
    is_float,
    is_integer,
    limits,
    operator,
)

from ._sparing import common_dtype_unless
from ._ties import midpoints

# An odd number of elements leaves the last byte of a packed type half full.
SHAPES = {"rank3": "A B C", "rank0": "", "empty": "A 0 C", "wide": "V"}
E8M0 = as_dtype("f8e8m0")
PARTNERS = {as_dtype(short) for short in ("f32", "f16", "bf16", "f64", "i8", "u8", "i32")}
"""What the narrow types are cast from and to."""
PLAIN = (0, 1, -1, 2, -2, 3, -3, 4, 6, 7, -8, 15, 96, -128, 127, 200, 0.5, -1.5, 0.25)
LARGE = (1, 2**15, 2**16 - 1, 2**24 + 1, 2**31 - 1, 2**31, 3 * 2**30, 2**32 + 5, 2**53 + 1, 2**63 - 1, 3 * 2**62)
INTEGERS = (*LARGE, 9, 127, 200, 256, -100, -129, -(2**24) - 1, -(2**31), -(2**40), -(2**53) - 1, -(2**63))
Pool = Callable[[Context, np.dtype], Sequence[Any]]


def is_float8(dtype: np.dtype) -> bool:
    return dtype.name.startswith("float8") and dtype != E8M0


def is_narrow(dtype: np.dtype) -> bool:
    return dtype.itemsize == 1 and dtype.name not in ("int8", "uint8", "bool")


def is_wide_float(dtype: np.dtype) -> bool:
    return is_float(dtype) and dtype.itemsize > 1


def in_range(dtype: np.dtype, value: float) -> bool:
    return bool(dtype.kind == "O" or limits(dtype)[0] <= value <= limits(dtype)[1])


@cache
def holds(dtype: np.dtype, value: float) -> bool:
    if dtype.kind == "b":
        return value in (0, 1)
    if dtype.kind == "O" or not in_range(dtype, value):
        return dtype.kind == "O"
    return value % 1 == 0 if is_integer(dtype) else float(np.array(float(value)).astype(dtype)) == value


def plain(c: Context, to: np.dtype) -> list[Any]:
    c.require((c.dtype.kind, to.kind) != ("O", "b"))  # the spec gives no texts for the booleans
    if to.kind == "b":
        return [value for value in (0, 1, 0, -2, 0, 0.5, 0, 96) if holds(c.dtype, value)]
    return [value for value in PLAIN if holds(c.dtype, value) and holds(to, value)]


def fractions(c: Context, to: np.dtype) -> list[Any]:
    c.require(is_wide_float(c.dtype) and to.kind in "iu")  # the packed integers round instead
    return [value for value in (0.25, 0.75, 1.5, 2.5, 3.875, 26.5, -0.75, -1.5, -2.25, -3.5) if in_range(to, value)]


def large(c: Context, to: np.dtype) -> list[Any]:
    c.require((is_integer(c.dtype) or c.dtype.kind == "O") and c.dtype.itemsize > 1 and to.itemsize > 1)
    return [value for value in INTEGERS if holds(c.dtype, value) and in_range(to, value)]


def large_floats(c: Context, to: np.dtype) -> list[Any]:
    c.require(is_wide_float(c.dtype) and to.kind in "iu" and to.itemsize > 1)
    return [value for value in INTEGERS if holds(c.dtype, value) and holds(to, value)]


def wrapping(c: Context, to: np.dtype) -> list[Any]:
    c.require(c.version >= 13 and c.dtype.kind in "iu" and to.kind in "iu")
    pool = [value for value in INTEGERS if holds(c.dtype, value)]
    c.require(not all(holds(to, value) for value in pool))
    return pool


def truth(c: Context, to: np.dtype) -> list[Any]:
    """Values whose low bits or whole part are zero."""
    c.require(c.version >= 13 and to.kind == "b" and c.dtype.itemsize > 1 and c.dtype.kind != "O")
    pool = [value for value in (0, 256, 0, 2**16, 2**32, -256, 2**-10, 2**-100, 2**-200) if holds(c.dtype, value)]
    return [*pool, -0.0, np.nan, -np.inf] if is_float(c.dtype) else pool


def rounding(c: Context, to: np.dtype) -> list[Any]:
    """Ties between the target's neighbours of 1, and values on either side of them."""
    c.require(is_wide_float(c.dtype) and is_float(to) and to != E8M0 and to.itemsize < c.dtype.itemsize)
    step = float(ml_dtypes.finfo(to).eps)
    return [sign * (1 + step * quarters / 4) for quarters in range(8) for sign in (1, -2)]


def float8_ties(c: Context, to: np.dtype) -> list[Any]:
    c.require(is_wide_float(c.dtype) and is_float8(to))
    return midpoints(to)


def specials(c: Context, to: np.dtype) -> list[Any]:
    c.require(c.version >= 13 and is_wide_float(to) and (is_wide_float(c.dtype) or is_float8(c.dtype)))
    infinities = (np.inf, -np.inf) if c.dtype.itemsize > 1 or c.dtype.name == "float8_e5m2" else ()
    return [np.nan, *infinities, *(v for v in (-0.0, 1.5, 2.0**17, -(2.0**17), 2.0**200) if holds(c.dtype, v))]


def overflowing(c: Context, to: np.dtype) -> list[Any]:
    c.require(is_wide_float(c.dtype) and is_float8(to))
    most = limits(to)[1]
    # Versions before 24 saturate infinity in some types and not in others.
    infinities = (np.inf, -np.inf) if c.version >= 24 or not to.name.endswith("uz") else ()
    return [np.nan, *infinities, *(v for v in (0, 1.5, most, 2 * most, -2 * most, 2.0**20) if holds(c.dtype, v))]


def scales(c: Context, to: np.dtype) -> list[Any]:
    c.require(is_wide_float(c.dtype) and to == E8M0)
    return [size * power for size in (1, 1.125, 1.375, 1.5, 1.875) for power in (2**-5, 1, 64)]


def texts(c: Context, to: np.dtype) -> list[Any]:
    c.require(c.dtype.kind == "O" and is_wide_float(to))
    return ["3.14", "1000", "-2.5e-3", "1E3", "+INF", "INF", "-INF", "NaN", "inf", "-iNf", "nan"]


@dataclass(frozen=True)
class Values:
    """Values for one conversion. They also meet every other source of that target, and the reverse."""

    pool: Pool
    source: str
    target: str
    attributes: dict[str, Any] = field(default_factory=dict)


VALUES = {
    "ordinary": None,
    "fractions": Values(fractions, "f32", "i32"),
    "large": Values(large, "i64", "i64"),
    "large_floats": Values(large_floats, "f32", "i64"),
    "wrapping": Values(wrapping, "i64", "i8"),
    "truth": Values(truth, "f32", "bool"),
    "rounding": Values(rounding, "f32", "f16"),
    "specials": Values(specials, "f32", "f16"),
    "saturated": Values(overflowing, "f32", "f8e4m3fn"),
    "unsaturated": Values(overflowing, "f32", "f8e4m3fn", {"saturate": 0}),
    "scales": Values(scales, "f32", "f8e8m0"),
    "round_down": Values(scales, "f32", "f8e8m0", {"round_mode": "down"}),
    "round_nearest": Values(scales, "f32", "f8e8m0", {"round_mode": "nearest"}),
    "texts": Values(texts, "str", "f32"),
    "float8_ties": Values(float8_ties, "f32", "f8e4m3fn"),
}


def conversion(c: Context, shape: str, values: Values | None) -> tuple[Operand, np.dtype, dict[str, Any]]:
    """The input, the target, and the other arguments of the call."""
    usual = as_dtype(values.target if values else "i32" if c.dtype == np.float32 else "f32")
    to = c.type("T2", usual)
    if shape != SHAPES["rank3"]:
        odd = shape == SHAPES["wide"]
        common_dtype_unless(c, odd and c.dtype.itemsize <= 2)
        c.require(to == usual or to.name in ("bool", "int64", "object") or (odd and to.itemsize <= 2))
    if c.dtype != to and any(map(is_narrow, (c.dtype, to))):
        c.require({c.dtype, to} & PARTNERS)
    if values and to != usual:
        c.require(c.dtype == as_dtype(values.source))
    pool = values.pool(c, to) if values else plain(c, to)
    c.require(pool)
    arguments = dict(values.attributes if values else {})
    if to.kind == "O" and not (is_integer(c.dtype) or c.dtype.kind == "O"):
        arguments["leeway"] = {0: Unspecified("the digits of a float or a boolean as text")}
    if c.dtype.kind == "O":
        pool = [str(value) for value in pool]
    return c.among([float(value) for value in pool] if is_float(c.dtype) else pool, shape), to, arguments


def converted(x: np.ndarray, to: np.dtype, saturate: int = 1, round_mode: str = "up") -> np.ndarray:
    """The value before its last step, which is the plain conversion to the output's dtype."""
    if to.kind == "O" or x.dtype.kind == "O":
        parse = str if to.kind == "O" else int if is_integer(to) else float
        return np.array([parse(item) for item in x.reshape(-1).tolist()], object if parse is str else to).reshape(
            x.shape
        )
    if to == E8M0:
        mantissa, exponent = np.frexp(x.astype(np.float64))
        up = {"up": mantissa > 0.5, "down": False, "nearest": mantissa >= 0.75}[round_mode]
        return np.ldexp(0.5, exponent + up)
    if is_float8(to) and saturate:
        return np.clip(x.astype(np.float64), *limits(to))
    return x.astype(np.float64) if is_float(to) else x


@operator(
    "Cast",
    lambda x, to, **given: converted(x, as_dtype(helper.tensor_dtype_to_np_dtype(to)), **given),
    shape=SHAPES,
    values=VALUES,
)
def cast(c: Context, shape: str, values: Values | None) -> Call:
    x, to, arguments = conversion(c, shape, values)
    return c.call(x, to=element_type(to), **arguments)


@cast.invalid("undefined", "to must name an element type", shown_by="node")
def cast_undefined(c: Context, broken: bool) -> Call:
    return c.call(c.among((1, -2, 3), "2 3"), to=TensorProto.UNDEFINED if broken else TensorProto.INT32)


def converted_like(x: np.ndarray, like: np.ndarray, **given: Any) -> np.ndarray:
    """A statement gets floats as float64, so a float8 is known by the largest value, which `like` holds."""
    narrow = {limits(short)[1]: as_dtype(short) for short in ("f8e4m3fn", "f8e4m3fnuz", "f8e5m2", "f8e8m0")}
    return converted(x, narrow.get(like.max(initial=0), like.dtype) if like.dtype.kind == "f" else like.dtype, **given)


@operator(
    "CastLike",
    converted_like,
    shape={
        "rank3": ("A B C", "D"),
        "rank0": ("", "A B"),
        "scalar_target": ("A B C", ""),
        "empty_target": ("A B C", "0"),
    },
    values={
        label: VALUES[label]
        for label in ("ordinary", "fractions", "large", "saturated", "unsaturated", "round_nearest", "float8_ties")
    },
)
def cast_like(c: Context, shape: tuple[str, str], values: Values | None) -> Call:
    x, to, arguments = conversion(c, shape[0], values)
    c.require(not values or shape[1] != "0")
    common_dtype_unless(c, shape[1] == "D")
    c.require(shape[1] == "D" or not is_narrow(to))
    c.require(values or {c.dtype, to} & {as_dtype("f32"), as_dtype("i64")})  # Cast has every other pair
    return c.call(
        x, c.among([limits(to)[1]], shape[1], dtype=to) if is_float(to) else c.tensor(shape[1], dtype=to), **arguments
    )


def width(dtype: np.dtype) -> int:
    if dtype.itemsize > 1 or dtype.kind == "b":
        return 8 * dtype.itemsize
    return int((ml_dtypes.iinfo(dtype) if is_integer(dtype) else ml_dtypes.finfo(dtype)).bits)


def reinterpreted(x: np.ndarray, to: int, *, dtype: np.dtype) -> np.ndarray:
    octets = x.astype(dtype).reshape(-1).view(np.uint8) & min(2 ** width(dtype) - 1, 255)
    return octets.view(helper.tensor_dtype_to_np_dtype(to)).reshape(x.shape)


@operator("BitCast", reinterpreted, shape=SHAPES)
def bit_cast(c: Context, shape: str) -> Call:
    common_dtype_unless(c, shape in (SHAPES["rank3"], SHAPES["wide"]))
    bits = width(c.dtype)
    usual = {2: "u2", 4: "u4", 8: "u8", 16: "i16", 32: "i32", 64: "i64", 128: "c128"}[bits]
    to = c.type("T2", "f32" if c.dtype == np.int32 else usual)
    c.require(width(to) == bits)
    highest = 1 if "b" in (c.dtype.kind, to.kind) else min(2**bits - 1, 255)
    octets = c.draw.array([32 * c.dtype.itemsize], "u8", 0, highest)
    with np.errstate(invalid="ignore"):  # a NaN need not keep its bits on the way in or out
        numbers = np.isfinite(octets.view(c.dtype)) & np.isfinite(octets.view(to))
    return c.call(c.among(list(octets.view(c.dtype)[numbers]), shape), to=element_type(to))


@bit_cast.invalid("width", "both types must have the same width", shown_by="node")
def bit_cast_width(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), to=TensorProto.INT64 if broken else TensorProto.INT32)


cast.expand(later=["float8_ties"])
cast_like.expand(later=["float8_ties"])
