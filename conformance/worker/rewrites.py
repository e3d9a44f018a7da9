"""Compares a model with what an optimizer has made of it."""

from __future__ import annotations

from typing import Any

import onnx
from onnx import numpy_helper

from .elements import ELEMENT_NAMES
from .facts import Complaint, Facts, Symptom
from .wire import encode


def _values(tensor: Any) -> int:
    """Returns a hash that does not depend on how the values are stored."""
    try:
        return hash(encode(numpy_helper.to_array(tensor)))
    except (ValueError, TypeError, KeyError):  # the checker reports a malformed tensor
        return hash(tensor.SerializeToString())


def _attribute(attribute: Any) -> Any:
    if attribute.HasField("g"):
        return _computation(attribute.g)
    return _values(attribute.t) if attribute.HasField("t") else str(onnx.helper.get_attribute_value(attribute))


def _computation(graph: Any) -> list[str]:
    nodes = [
        (
            (node.domain, node.op_type),
            list(node.input),
            list(node.output),
            {a.name: _attribute(a) for a in node.attribute},
        )
        for node in graph.node
    ]
    lines = [f"{operator}{inputs}{outputs}{sorted(given.items())}" for operator, inputs, outputs, given in nodes]
    return sorted([*lines, *(f"{tensor.name} {_values(tensor)}" for tensor in graph.initializer)])


def is_changed(before: Any, after: Any) -> bool:
    """Says whether the nodes, the constants or the opsets in use differ. Order, shapes and metadata do not count."""
    used = {node.domain for node in before.graph.node}
    old, new = ({o.domain: o.version for o in model.opset_import if o.domain in used} for model in (before, after))
    return old != new or _computation(before.graph) != _computation(after.graph)


def _kind(declared: Any) -> str:
    """Returns a type without its shapes."""
    field = declared.WhichOneof("value")
    if field is None:
        return "no type"
    inner = getattr(declared, field)
    if field == "map_type":
        return f"map({ELEMENT_NAMES.get(inner.key_type)}, {_kind(inner.value_type)})"
    element = ELEMENT_NAMES.get(inner.elem_type) if isinstance(inner.elem_type, int) else _kind(inner.elem_type)
    return f"{field[: -len('_type')]}({element})"


def _sizes(declared: Any) -> list[int | None] | None:
    if not declared.tensor_type.HasField("shape"):
        return None
    dims = declared.tensor_type.shape.dim
    return [dim.dim_value if dim.HasField("dim_value") and dim.dim_value >= 0 else None for dim in dims]


def _changed(symptom: Symptom, how: str, quote: str = "") -> Complaint:
    return Complaint(f"the interface changed: {how}", Facts(symptom, quote))


def interface_change(before: Any, after: Any) -> Complaint | None:
    """Returns how the graph `after` breaks a caller of the graph `before`, if it does.

    An input may go, and an output's shape may become more or less exact.
    """
    old, new = ([value.name for value in graph.output] for graph in (before, after))
    if old != new:
        return _changed(Symptom.OTHER_OUTPUTS, f"its outputs are {new}, and were {old}")
    constants = [{tensor.name for tensor in graph.initializer} for graph in (before, after)]
    given = {value.name: value for value in before.input if value.name not in constants[0]}
    needed = [value for value in after.input if value.name not in constants[1]]
    for value in needed:
        if value.name not in given:
            return _changed(Symptom.NEW_INPUT, f"it needs the new input '{value.name}'")
        was, now = _sizes(given[value.name].type), _sizes(value.type)
        if now is not None and (
            was is None or len(was) != len(now) or any(b not in (a, None) for a, b in zip(was, now))
        ):
            return _changed(Symptom.OTHER_INPUT_SHAPE, f"the input '{value.name}' has the shape {now}, and had {was}")
    for first, second in [*((given[value.name], value) for value in needed), *zip(before.output, after.output)]:
        old_kind, new_kind = _kind(first.type), _kind(second.type)
        if old_kind not in (new_kind, "no type"):
            how = f"the value '{first.name}' has the type {new_kind}, and had {old_kind}"
            return _changed(Symptom.OTHER_TYPE, how, new_kind)
    return None


def _calls(nodes: Any) -> set[tuple[str, str]]:
    inner = (_calls(attribute.g.node) for node in nodes for attribute in node.attribute)
    return {(node.domain, node.op_type) for node in nodes}.union(*inner)


def newest_opsets() -> dict[str, int]:
    """Returns the newest version of each domain that the installed onnx has."""
    opsets: dict[str, int] = {"": onnx.defs.onnx_opset_version()}
    for schema in onnx.defs.get_all_schemas_with_history():
        opsets[schema.domain] = max(opsets.get(schema.domain, 0), schema.since_version)
    return opsets


def damage(before: Any, after: Any, newest: dict[str, int]) -> Complaint | None:
    """Returns what an optimizer has broken that onnx's checker cannot see, if anything.

    `newest` has the opsets of the optimizer's onnx.
    """
    declared = {(opset.domain, opset.version) for opset in before.opset_import}
    for opset in after.opset_import:
        last = newest.get("" if opset.domain == "ai.onnx" else opset.domain, opset.version)
        if opset.version > last and (opset.domain, opset.version) not in declared:
            message = f"the result declares {opset.domain or 'ai.onnx'} opset {opset.version}, and the last is {last}"
            return Complaint(message, Facts(Symptom.UNKNOWN_OPSET))
    if change := interface_change(before.graph, after.graph):
        return change
    old, new = ({(function.domain, function.name) for function in model.functions} for model in (before, after))
    called = _calls(after.graph.node).union(*(_calls(function.node) for function in after.functions))
    if lost := sorted(called & (old - new)):
        message = f"the result calls the function '{lost[0][1]}', and has lost its definition"
        return Complaint(message, Facts(Symptom.LOST_FUNCTION))
    return None


def invalid_result(quote: str) -> Complaint:
    return Complaint(f"the result fails onnx's full check: {quote}", Facts(Symptom.INVALID_RESULT, quote))


def refused_result(quote: str) -> Complaint:
    return Complaint(f"onnxruntime refuses the result: {quote}", Facts(Symptom.REFUSED_RESULT, quote))
