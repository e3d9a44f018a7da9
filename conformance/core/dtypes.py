"""ONNX's element types as NumPy dtypes, and their short names in case ids."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from conformance.worker.elements import ELEMENT_TYPES

# An operator's default dtype is the first of these that it allows.
_SHORT = """float32:f32 int32:i32 int64:i64 uint8:u8 int8:i8 bool:bool string:str float16:f16 float64:f64
bfloat16:bf16 int16:i16 uint16:u16 uint32:u32 uint64:u64 complex64:c64 complex128:c128 float8_e4m3fn:f8e4m3fn
float8_e4m3fnuz:f8e4m3fnuz float8_e5m2:f8e5m2 float8_e5m2fnuz:f8e5m2fnuz float8_e8m0fnu:f8e8m0 int4:i4 uint4:u4
float4_e2m1fn:f4e2m1 int2:i2 uint2:u2 float6_e2m3fn:f6e2m3 float6_e3m2fn:f6e3m2"""
_PAIRS = [pair.split(":") for pair in _SHORT.split()]

DTYPES: dict[str, np.dtype] = {
    short: np.dtype(object if name == "string" else getattr(ml_dtypes, name, name)) for name, short in _PAIRS
}
"""The keys are the short names."""
_CODES = {DTYPES[short]: ELEMENT_TYPES[name] for name, short in _PAIRS}
_FLOATS = frozenset(DTYPES[short] for name, short in _PAIRS if "float" in name)
_INTEGERS = frozenset(DTYPES[short] for name, short in _PAIRS if "int" in name)
SCHEMA_NAMES = {onnx.TensorProto.DataType.Name(ELEMENT_TYPES[name]).lower(): short for name, short in _PAIRS}
"""This maps the names that schemas use, such as "double", to short names."""


def as_dtype(dtype: Any) -> np.dtype:
    """Returns the dtype for a short name (here "i8" is int8), or for anything that NumPy takes."""
    dtype = "str" if isinstance(dtype, str) and dtype == "string" else dtype
    found = DTYPES[dtype] if isinstance(dtype, str) and dtype in DTYPES else np.dtype(dtype)
    return DTYPES["str"] if found.kind == "U" else found


def element_type(dtype: Any) -> int:
    """Returns the dtype's code in `TensorProto`."""
    return _CODES[as_dtype(dtype)]


def is_float(dtype: Any) -> bool:
    return as_dtype(dtype) in _FLOATS


def is_integer(dtype: Any) -> bool:
    return as_dtype(dtype) in _INTEGERS


@cache
def limits(dtype: Any) -> tuple[Any, Any]:
    """Returns the lowest and the highest finite value of a float or integer dtype, as Python numbers."""
    if is_integer(dtype):
        integers = ml_dtypes.iinfo(as_dtype(dtype))
        return int(integers.min), int(integers.max)
    floats = ml_dtypes.finfo(as_dtype(dtype))
    return float(floats.min), float(floats.max)
