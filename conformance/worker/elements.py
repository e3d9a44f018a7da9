"""ONNX's element types and values as importers spell them, for adapters whose environment may lack onnx."""

from __future__ import annotations

from typing import Any

import numpy as np

from .adapter import BindingLimit, Port
from .wire import Bits

_IN_ORDER_OF_CODES = """float32 uint8 int8 uint16 int16 int32 int64 string bool float16 float64 uint32 uint64 complex64
complex128 bfloat16 float8_e4m3fn float8_e4m3fnuz float8_e5m2 float8_e5m2fnuz uint4 int4 float4_e2m1fn
float8_e8m0fnu uint2 int2 float6_e2m3fn float6_e3m2fn"""
ELEMENT_TYPES = {name: code for code, name in enumerate(_IN_ORDER_OF_CODES.split(), start=1)}
ELEMENT_NAMES = {code: name for name, code in ELEMENT_TYPES.items()}


def name_of(dtype: np.dtype) -> str:
    return "string" if dtype.kind == "O" else dtype.name


def with_ml_dtypes(value: Any) -> Any:
    """Returns the value with every `Bits` in it as an ml_dtypes array."""
    if isinstance(value, list):
        return [with_ml_dtypes(item) for item in value]
    if not isinstance(value, Bits):
        return value
    try:
        return value.array()
    except (ImportError, AttributeError):
        raise BindingLimit(f"take {value.dtype} without an ml_dtypes that has it") from None


def unwrapped(value: Any, port: Port) -> Any:
    """Returns the content of an optional that an importer spells as a list of one item, and else the value itself."""
    wrapped = port.kind.startswith("optional") and isinstance(value, list) and len(value) == 1
    return value[0] if wrapped and (port.kind.endswith("tensor") or not isinstance(value[0], np.ndarray)) else value
