"""Linear quantization and its inverse."""

from typing import Any, NamedTuple

import numpy as np

from conformance.authoring import Call, Context, Operand, Operator, as_dtype, element_type, is_integer, limits, operator

from ._quantized import centred, saturated
from ._ties import midpoints


class Granularity(NamedTuple):
    shape: str = "A 3 5"
    per_axis: bool = False
    axis: int | None = None
    block_size: int | None = None

    def scale_shape(self, c: Context) -> list[int]:
        shape, axis = list(c.shape(self.shape)), 1 if self.axis is None else self.axis
        if self.block_size:
            shape[axis] = -(-shape[axis] // self.block_size)
            return shape
        c.require(c.has("axis") or not self.per_axis)
        return [shape[axis]] if self.per_axis else []


GRANULARITIES = {
    "pertensor": Granularity(),
    "rank0": Granularity(""),
    "rank1": Granularity("V"),
    "empty": Granularity("A 0 5"),
    "peraxis": Granularity("A 3 C 3", True),
    "axis0": Granularity("3 B 3", True, 0),
    "lastaxis": Granularity("A 5 5", True, -1),
    "blocked": Granularity("2 8 3", block_size=4),
    "lastblock": Granularity("3 7", axis=-1, block_size=3),
    "columns": Granularity("3 3", True),
}


def _spread(values: np.ndarray, shape: tuple[int, ...], axis: int | None, block_size: int | None) -> np.ndarray:
    """Scales or zero points that broadcast against the data."""
    axis = 1 if axis is None else axis
    if block_size:
        return values.take(np.arange(shape[axis]) // block_size, axis)
    return np.moveaxis(values.reshape(-1, *[1] * (len(shape) - 1)), 0, axis) if values.ndim else values


def _quantize(
    x: np.ndarray,
    scale: np.ndarray,
    zero: np.ndarray | None = None,
    *,
    output_types: list[np.dtype],
    axis: int = 1,
    block_size: int = 0,
    saturate: int = 1,
    **_: int,
) -> np.ndarray:
    scaled = x / _spread(scale, x.shape, axis, block_size)
    offset = 0 if zero is None else _spread(zero, x.shape, axis, block_size)
    return saturated(scaled, offset, output_types[0]) if saturate else np.asarray(scaled + offset)


# The type variables of the scale and the result change names at version 23, so they are dimensions here.
_SINCE = {10: "u8 i8", 19: "f8e4m3fn f8e4m3fnuz f8e5m2 f8e5m2fnuz", 21: "i16 u16 i4 u4", 23: "f4e2m1", 25: "i2 u2"}
_SINCE[28] = "f6e2m3 f6e3m2"
TARGETS = {f"to_{name}": (name, version) for version, names in _SINCE.items() for name in names.split()}
LATER_TIES = ("even_ties", "float8_ties")
"""The first has ties beside an even zero point, where "ties" has an odd one."""


def _offsets(c: Context, shape: list[int], kind: np.dtype, even: bool = False) -> Operand:
    """Zero points for any quantized type, odd unless `even`. Floats and int32 are not shifted."""
    if not is_integer(kind) or kind == np.int32:
        return c.parameter(np.zeros(shape), dtype=kind)
    low, high = limits(kind)
    odd = c.draw.array(shape, "i32", low + (high - low) // 4, high - (high - low) // 4) | 1
    return c.parameter(odd - even, dtype=kind)


def _scales(c: Context, shape: list[int], kind: np.dtype, exact: bool) -> Operand:
    if is_integer(kind):
        return c.parameter(c.draw.among([2, 1, 4], shape), dtype=kind)
    # With so few bits, x * scale - zero * scale is as exact as the spec's order of operations.
    scales = [1 / 4, 1 / 2, 1 / 8] if exact or kind.itemsize < 4 else [3 / 32, 5 / 128, 11 / 16]
    return c.parameter(c.draw.among(scales, shape), dtype=kind)


def _steps(c: Context, shape: tuple[int, ...], kind: np.dtype, zero: Any, values: str) -> np.ndarray:
    """The quotients of data and scale."""
    low, high = limits(kind)
    if values == "saturating":  # the largest ones do not fit into 32 bits either
        far = [1e10, -1e10] if c.dtype == np.float32 else []
        return c.draw.among([2 * high + 2, -2 * high - 2, 1, 0, -1, *far], shape).astype(np.float64)
    if values == "float8_ties":
        return c.draw.among(midpoints(kind), shape, "f64")
    if not is_integer(kind):
        return c.draw.array(shape, kind, -40, 40).astype(np.float64) * (33 / 32)
    fractions = [0.5] if values in ("ties", "even_ties") else [-0.25, 0.25, 0]
    return np.asarray(c.draw.array(shape, "i32", low, high) - zero + c.draw.among(fractions, shape))


def _divided_in_float32(c: Context) -> Call:
    """Returns float16 operands whose quotients lie just below a tie. Only `precision` keeps them from landing on it."""
    c.require(c.has("precision"))
    c.require(c.dtype == np.float16)
    scale, candidates = 133 / 1024, np.arange(1100, 2048) / 64
    x = candidates[abs(candidates / scale % 2 - 1.46) < 0.02]
    return c.call(c.among(x.tolist(), "A B C"), c.parameter(scale), precision=element_type("f32"))


@operator(
    "QuantizeLinear",
    _quantize,
    to=TARGETS,
    granularity=GRANULARITIES,
    values={name: name for name in ("ordinary", "saturating", "ties", "nosaturate", "near_ties", *LATER_TIES)},
    typed={"zero": (True, False), "nozero": (False, False), "output_dtype": (True, True), "declared": (False, True)},
    scale={"sametype": None, "f16scale": "f16", "f8e8m0scale": "f8e8m0", "precision": "f32"},
)
def quantize_linear(
    c: Context, to: tuple[str, int], granularity: Granularity, values: str, typed: tuple[bool, bool], scale: str | None
) -> Call:
    kind, (has_zero, declared) = as_dtype(to[0]), typed
    c.require(c.version >= max(to[1], {None: 0, "f8e8m0": 24}.get(scale, 23)))
    c.require(to[0] in ("u8", "i8") or (c.dtype == np.float32 and not scale))
    if declared and not has_zero:  # Only a type other than the default shows that output_dtype is read.
        c.require(to[0] == "u8" and values == "ordinary" and not scale)
        kind = as_dtype("i8")
    if values in LATER_TIES:
        c.require(granularity.shape in ("A 3 5", "V", "A 3 C 3") and has_zero and not declared and not scale)
    if values in ("nosaturate", "float8_ties"):
        c.require(c.has("saturate"))
        c.require(to[0] == "u8" or to[0].startswith("f8"))
        kind = as_dtype("f8e4m3fn") if to[0] == "u8" else kind
        c.require(c.dtype == np.float32 and not scale)
    if values == "near_ties":
        c.require(kind == np.uint8 and granularity == Granularity() and has_zero and not declared and not scale)
        return _divided_in_float32(c)
    c.require(values not in ("ties", "even_ties") or is_integer(kind))
    scale_type = as_dtype(scale or ("f32" if c.dtype == np.int32 and c.version not in (19, 21) else c.dtype))
    # An integer scale could mean an integer division, so it divides the data.
    c.require(not is_integer(scale_type) or values == "ordinary")

    shape, scale_shape = c.shape(granularity.shape), granularity.scale_shape(c)
    exact = values != "ordinary" or c.dtype != np.float32 or not is_integer(kind)
    scales, zeros = _scales(c, scale_shape, scale_type, exact), _offsets(c, scale_shape, kind, values == "even_ties")
    factor, zero = (
        _spread(operand.value.astype(np.float64), shape, granularity.axis, granularity.block_size)
        for operand in (scales, zeros)
    )
    steps = _steps(c, shape, kind, zero * has_zero, "saturating" if values == "nosaturate" else values)
    x = (np.rint(steps) if is_integer(scale_type) else steps) * factor
    return c.call(
        c.data(np.asarray(x).astype(np.float32)),
        scales,
        *[zeros] * has_zero,
        axis=granularity.axis,
        block_size=granularity.block_size,
        output_dtype=element_type(kind) if declared or (not has_zero and kind != np.uint8) else None,
        saturate=0 if values == "nosaturate" else None,
        precision=element_type("f32") if scale == "f32" else None,
    )


def _dequantize(
    x: np.ndarray, scale: np.ndarray, zero: Any = None, *, axis: int = 1, block_size: int = 0, **_: int
) -> np.ndarray:
    offset = None if zero is None else _spread(zero, x.shape, axis, block_size)
    return np.asarray(centred(x, offset) * _spread(scale, x.shape, axis, block_size))


@operator(
    "DequantizeLinear",
    _dequantize,
    granularity=GRANULARITIES | {"bias": Granularity("5", True, 0)},
    has_zero={"zero": True, "nozero": False},
    types={
        "f32scale": ("f32", None, 10),
        "f16scale": ("f16", None, 19),
        "bf16scale": ("bf16", None, 19),
        "f8e8m0scale": ("f8e8m0", "f32", 24),
        "output_dtype": ("f32", "f16", 23),
    },
)
def dequantize_linear(c: Context, granularity: Granularity, has_zero: bool, types: tuple[str, str | None, int]) -> Call:
    scale_type, result, since = types
    c.require(c.version >= since)
    c.require(c.version != 19 or granularity.shape != "5")  # that version takes rank 1 as per-tensor
    c.require(c.dtype != np.int32 or granularity.shape in ("V", "5"))  # int32 is the type of a bias
    common = c.dtype.name in ("uint8", "int8", "int32", "int4", "uint4", "float8_e4m3fn")
    c.require(common or (granularity.shape in ("A 3 5", "V", "A 3 C 3", "3 7") and scale_type == "f32" and not result))
    low, high = limits(c.dtype)
    reach = 2**30 if scale_type == "f32" and not result and is_integer(c.dtype) else 255
    x = c.tensor(granularity.shape, max(low, -reach), min(high, reach))
    shape = granularity.scale_shape(c)
    return c.call(
        x,
        _scales(c, shape, as_dtype(scale_type), exact=bool(result)),
        *[_offsets(c, shape, c.dtype)] * has_zero,
        axis=granularity.axis,
        block_size=granularity.block_size,
        output_dtype=result and element_type(result),
    )


def _per_axis_faults(definition: Operator) -> None:
    def call(c: Context, count: int, axis: int) -> Call:
        c.require(c.dtype != np.int32)
        x, scales = c.tensor("2 3 4", 0, 9), c.parameter(c.draw.among([1, 0.5], [count]), dtype="f32")
        return c.call(
            x, scales, _offsets(c, [count], x.value.dtype if is_integer(c.dtype) else as_dtype("u8")), axis=axis
        )

    @definition.invalid("scales", "a 1-D scale has one value per index of the axis", shown_by="node")
    def scales(c: Context, broken: bool) -> Call:
        return call(c, 2 if broken else 3, 1)

    @definition.invalid("axis", "axis must be from -r to r-1", shown_by="node")
    def axis(c: Context, broken: bool) -> Call:
        return call(c, 4, 3 if broken else 2)


_per_axis_faults(quantize_linear)
_per_axis_faults(dequantize_linear)


@quantize_linear.invalid("output_dtype", "output_dtype must be the zero point's type", shown_by="node")
def quantize_output_dtype(c: Context, broken: bool) -> Call:
    operands = c.data(np.array([[0, 1.5, 4], [2, 7.5, 3]], np.float32)), c.parameter(0.5), c.parameter(3, dtype="u8")
    return c.call(*operands, output_dtype=element_type("i8" if broken else "u8"))


def _dynamic_quantize(x: np.ndarray) -> tuple[np.ndarray, ...]:
    scale = (x.max(initial=0) - x.min(initial=0)) / 255 or 1.0
    zero = np.rint(-x.min(initial=0) / scale)
    return saturated(x / scale, zero, as_dtype("u8")), np.asarray(scale), np.asarray(zero)


# The zero point is odd, is even, or is itself a tie that goes down to 100 or up to 102.
TIED_SPANS: dict[str, tuple[float, float]] = {
    "odd_ties": (-101, 154),
    "even_ties": (-100, 155),
    "zero_tied_down": (-100.5, 154.5),
    "zero_tied_up": (-101.5, 153.5),
}


@operator(
    "DynamicQuantizeLinear",
    _dynamic_quantize,
    shape={"rank3": "A B C", "rank1": "67", "rank4": "A B C D"},
    span={"mixed": (-99.75, 155.25), "positive": (40, 255), "negative": (-255, -40), "allzero": (0, 0), **TIED_SPANS},
)
def dynamic_quantize_linear(c: Context, shape: str, span: tuple[float, float]) -> Call:
    """`span` is in steps of the scale, and every value is a quarter step or less from a whole one.

    In a tied span they lie halfway, and the scale is a power of two, so that every quotient is exact.
    """
    low, high = span
    offset, scale = (0.5, 1 / 32) if span in TIED_SPANS.values() else (0.25, 0.03)
    steps = c.draw.array(c.shape(shape), "i32", low, high) + c.draw.among([-offset, offset], c.shape(shape))
    steps.flat[[1, -2]] = span
    return c.call(c.data(steps.clip(low, high) * scale), outputs=3)


dynamic_quantize_linear.expand(later=list(TIED_SPANS))
quantize_linear.expand(empty_batch=True, later=LATER_TIES)
dequantize_linear.expand(empty_batch=True)
