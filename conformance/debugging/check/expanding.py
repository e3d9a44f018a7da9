"""Expanding an operator into standard ones: by its function body in onnx, or by `fused.py` for onnxruntime's own."""

from collections.abc import Collection, Sequence

import onnx

from conformance.core.case import Case
from conformance.core.graph.edit import keep_only, refill
from conformance.core.graph.walk import all_nodes, bodies_of, is_standard, opset_of
from conformance.core.skeleton import skeleton
from conformance.debugging.check import fused
from conformance.judging.inspector import Inspector


def _has_body(node: onnx.NodeProto, opset: int) -> bool:
    if not is_standard(node) or not onnx.defs.has(node.op_type, opset):
        return False
    schema = onnx.defs.get_schema(node.op_type, opset)
    return schema.has_function or schema.has_context_dependent_function  # type: ignore[attr-defined]


def expandable(model: onnx.ModelProto, blamed: Collection[str]) -> list[str]:
    """Returns the blamed operators that have a function body, and all of onnxruntime's that can be expanded."""
    nodes, opset = all_nodes(model), opset_of(model)
    return sorted({n.op_type for n in nodes if fused.knows(n, opset) or (n.op_type in blamed and _has_body(n, opset))})


def expanded(case: Case, operators: Sequence[str], inspector: Inspector) -> onnx.ModelProto:
    """Returns a skeleton without these operators, as far as they can be expanded."""
    model, types = skeleton(case), inspector.types(case)
    opset = opset_of(model)
    for body in reversed(bodies_of(model)):
        if any(fused.knows(node, opset) for node in body.node):
            refill(body.node, (new for node in body.node for new in fused.expansion(node, types, opset)))
    used = {"", "ai.onnx", *(node.domain for node in all_nodes(model)), *(each.domain for each in model.functions)}
    keep_only(model.opset_import, lambda each: each.domain in used)
    # Many bodies depend on their operands' types, and use CastLike, which some importers lack too.
    for names in (operators, ["CastLike"]):
        if any(node.op_type in names and _has_body(node, opset) for node in all_nodes(model)):
            declared = list(model.graph.value_info)
            typed = inspector.transformed(model, "infer") or model
            model = inspector.transformed(typed, "expand", operators=list(names)) or model
            kept = {name for node in model.graph.node for name in node.output}
            refill(model.graph.value_info, (value for value in declared if value.name in kept))
    return model
