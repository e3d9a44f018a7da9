"""Calling a NumPy statement of the spec: floats go in as float64, and results take the model's dtypes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx

from conformance.core.case import DefinitionError, Value
from conformance.core.dtypes import as_dtype, is_float, is_integer
from conformance.core.graph.types import port_of


def widened(value: Any) -> Any:
    if isinstance(value, list):
        return [widened(item) for item in value]
    if not isinstance(value, np.ndarray):
        return value
    if is_float(value.dtype):
        return value.astype(np.float64)
    return value.astype(np.int8) if is_integer(value.dtype) and value.dtype.kind not in "iu" else value.copy()


def as_outputs(result: Any) -> list[Value]:
    """A tuple is several outputs. Anything else, a list included, is one."""
    return list(result) if isinstance(result, tuple) else [result]


def _narrowed(value: Any, kind: str, dtype: str) -> Value:
    if value is None or kind.endswith("map"):
        return value
    if kind.endswith("sequence"):
        return [_narrowed(item, "tensor", dtype) for item in value]
    array = np.asarray(value)
    with np.errstate(all="ignore"):
        return array.astype(as_dtype(dtype or array.dtype))


def narrowed(results: Sequence[Any], outputs: Sequence[onnx.ValueInfoProto]) -> list[Value]:
    if len(results) != len(outputs):
        raise DefinitionError(f"the statement gives {len(results)} outputs, and the model has {len(outputs)}")
    return [_narrowed(value, *port_of(output)[1:3]) for value, output in zip(results, outputs, strict=True)]
