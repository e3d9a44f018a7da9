"""Calling a NumPy statement of the spec: floats go in as float64, and results take the model's dtypes."""

from collections.abc import Callable, Mapping, Sequence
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
    """Returns the outputs in a result. A tuple holds several, and anything else, a list included, is one."""
    return list(result) if isinstance(result, tuple) else [result]


def _narrowed(value: Any, kind: str, dtype: str) -> Value:
    if value is None or kind.endswith("map"):
        return value
    if kind.endswith("sequence"):
        return [_narrowed(item, "tensor", dtype) for item in value]
    with np.errstate(all="ignore"):
        return np.asarray(value).astype(as_dtype(dtype or np.asarray(value).dtype))


def narrowed(results: Sequence[Any], outputs: Sequence[onnx.ValueInfoProto]) -> list[Value]:
    if len(results) != len(outputs):
        raise DefinitionError(f"the statement gives {len(results)} outputs, and the model has {len(outputs)}")
    return [_narrowed(value, *port_of(output)[1:3]) for value, output in zip(results, outputs, strict=True)]


def stated_outputs(
    statement: Callable[..., Any], feeds: Sequence[Mapping[str, Value]], graph: onnx.GraphProto
) -> tuple[list[Value], ...]:
    """Returns the outputs that the statement of a whole graph gives for each data set."""
    with np.errstate(all="ignore"):
        return tuple(narrowed(as_outputs(statement(*widened(list(feed.values())))), graph.output) for feed in feeds)
