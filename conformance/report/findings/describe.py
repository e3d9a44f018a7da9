"""Models and values as short text."""

import re
from functools import cache

import numpy as np
import onnx

from conformance.core.case import Value
from conformance.core.dtypes import name_of
from conformance.worker.wire import Foreign, Inferred

_LONG_TENSOR = re.compile(r"(\{[^{},\n]+(?:,[^{},\n]+){2})(?:,[^{},\n]+){14,}\}")
_LARGEST_PRINTED = 1 << 20
_LINES, _COLUMNS, _ELEMENTS = 80, 300, 64


def clipped(text: str, lines: int = _LINES) -> str:
    rows = [row if len(row) <= _COLUMNS else f"{row[: _COLUMNS - 40]} ... {row[-35:]}" for row in text.splitlines()]
    return "\n".join(rows if len(rows) <= lines else [*rows[:lines], f"... and {len(rows) - lines} more lines"])


def model_text(model: onnx.ModelProto) -> str:
    """Returns ONNX's text syntax, or the bare nodes of a model that is too large or too odd for it."""
    if model.ByteSize() <= _LARGEST_PRINTED:
        try:
            return clipped(_LONG_TENSOR.sub("\\1, ...}", onnx.printer.to_text(model)).replace("}, ", "},\n    "))
        except (ValueError, RuntimeError):
            pass
    nodes = model.graph.node
    return clipped("\n".join(f"{', '.join(n.output)} = {n.op_type}({', '.join(n.input)})" for n in nodes))


def outline(value: Value) -> str:
    if isinstance(value, np.ndarray):
        return f"{name_of(value.dtype)}{list(value.shape)}"
    if isinstance(value, Inferred):
        return f"inferred {value.dtype or value.kind}{'' if value.dims is None else value.dims}"
    if isinstance(value, list | dict):
        return f"a {'sequence' if isinstance(value, list) else 'map'} of {len(value)}"
    return value.description if isinstance(value, Foreign) else "no value" if value is None else repr(value)


def value_text(value: Value) -> str:
    if isinstance(value, list):
        return clipped("\n".join([outline(value), *map(value_text, value[:8])]), 24)
    if isinstance(value, np.ndarray):
        items = ", ".join(repr(x) if isinstance(x, str) else str(x) for x in value.flat[:_ELEMENTS])
        return f"{outline(value)} {{{items}{', ...' if value.size > _ELEMENTS else ''}}}"
    return clipped(str(value)) if isinstance(value, dict) else outline(value)


@cache
def operator_domains() -> dict[str, str]:
    return {schema.name: schema.domain for schema in onnx.defs.get_all_schemas_with_history()}


def spec_link(operator: str) -> str:
    """Returns the address of the operator's specification, or "" for a name that is no standard operator."""
    domain = operator_domains().get(operator)
    return "" if domain is None else f"https://onnx.ai/onnx/operators/onnx_{domain.replace('.', '')}_{operator}.html"
