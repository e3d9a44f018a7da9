"""Folding the constants of a model: plainly, or with all else that onnxruntime's basic level does."""

from collections import Counter

import numpy as np
import onnx

from conformance.core.case import Case
from conformance.core.graph.edit import keep_only, prune, refill
from conformance.core.graph.tensors import is_external, tensor_of
from conformance.core.graph.types import Types, dims_of
from conformance.core.graph.walk import (
    all_nodes,
    attributes_of,
    bodies_of,
    is_standard,
    made_by,
    reads,
    runtime_inputs,
    subgraphs_of,
)
from conformance.core.skeleton import rebuilt, size_of, skeleton
from conformance.core.weights import lightened
from conformance.debugging.model.draws import RANDOM
from conformance.judging.inspector import Inspector

_ROUNDS = 200
_NOT_FOLDED = (*RANDOM, "Constant", "Dropout", "DequantizeLinear")
_FOLDED_ELEMENTS = 1 << 20
_OPTIMIZED_BYTES = 1 << 30
"""The optimized model has its weights inside, and must stay clear of Protobuf's 2 GiB."""


def _measured(node: onnx.NodeProto, types: Types) -> np.ndarray | None:
    """Returns the result of a Shape or Size whose operand has a static shape."""
    dims = dims_of(types[node.input[0]]) if node.input[0] in types else None
    if dims is None:
        return None
    given = attributes_of(node)
    dims = dims[given.get("start", 0) : given.get("end")]
    if not all(isinstance(dim, int) for dim in dims):
        return None
    return np.array(dims, np.int64) if node.op_type == "Shape" else np.array(np.prod(np.array(dims, np.int64)))


def _constants(case: Case, inspector: Inspector) -> dict[str, np.ndarray]:
    """Returns the values that can be folded now. Large weights stay as they are."""
    model = case.model
    graph, types = model.graph, inspector.inferred(model)
    outputs = {value.name for value in graph.output}
    defaults = {value.name for value in graph.input} if model.ir_version > 3 else set()
    known = {tensor.name for tensor in graph.initializer if not is_external(tensor)} - defaults
    known |= {node.output[0] for node in graph.node if node.op_type == "Constant"}
    found, computed = {}, list[str]()
    for node in graph.node:
        if not is_standard(node) or node.op_type in _NOT_FOLDED or not outputs.isdisjoint(node.output):
            continue
        if known.issuperset(reads(node)) and not subgraphs_of(node):
            computed += filter(None, node.output)
            known.update(node.output)
        elif node.op_type in ("Shape", "Size") and (value := _measured(node, types)) is not None:
            found[node.output[0]] = value
    values = inspector.values(rebuilt(case, skeleton(case), case.inputs[:1]), computed) if computed else None
    found |= {name: value for name, value in (values or [{}])[0].items() if isinstance(value, np.ndarray)}
    return {name: value for name, value in found.items() if value.size <= _FOLDED_ELEMENTS}


def folded(case: Case, inspector: Inspector) -> Case:
    """Returns the case with an initializer in the place of each node whose results are constant."""
    for _ in range(_ROUNDS):
        model = skeleton(case)
        values, graph = _constants(case, inspector), model.graph
        gone = [node for node in graph.node if values.keys() >= set(made_by(node))]
        if not gone:
            break
        graph.initializer.extend(tensor_of(values[name], name) for node in gone for name in made_by(node))
        refill(graph.node, (node for node in graph.node if not values.keys() >= set(made_by(node))))
        if model.ir_version < 4:  # until then, each initializer had to be an input too
            refill(graph.input, runtime_inputs(graph))
            model.ir_version = 4
        prune(graph, runtime_inputs(graph))
        case = rebuilt(case, model)
    return lightened(rebuilt(case, skeleton(case)))


def _operators(case: Case) -> Counter[tuple[str, str]]:
    nodes = (node for node in all_nodes(case.model) if node.op_type != "Constant")
    return Counter(("" if is_standard(node) else node.domain, node.op_type) for node in nodes)


def optimized(case: Case, inspector: Inspector) -> Case | None:
    """Returns what onnxruntime's basic level makes of the case, if it has other operators, none of a new domain."""
    model = skeleton(case)
    for body in bodies_of(model):
        del body.value_info[:]  # a size that the export left in them would be folded in
    made = inspector.optimized(rebuilt(case, model)) if size_of(case) <= _OPTIMIZED_BYTES else None
    if made is None or (after := _operators(made)) == (before := _operators(case)):
        return None
    if any(node.name.startswith("InsertedPrecisionFreeCast") for node in made.model.graph.node):
        return None  # it has no float16 kernel for some node, and has changed the model to suit itself
    domains = {domain for domain, _ in after} | {function.domain for function in made.model.functions}
    if not domains <= {"", *(domain for domain, _ in before)}:
        return None
    model = skeleton(made)
    keep_only(model.opset_import, lambda opset: opset.domain in {"", *domains})  # it lists every domain that it knows
    return rebuilt(made, model)
