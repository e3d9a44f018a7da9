"""Changing a graph in place."""

from collections.abc import Callable, Iterable, Mapping
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import helper

from conformance.core.graph.tensors import tensor_of
from conformance.core.graph.types import unwrapped
from conformance.core.graph.walk import (
    Body,
    graphs_of,
    made_by,
    nodes_of,
    reads,
    results_of,
    runtime_inputs,
    subgraphs_of,
)

ML = "ai.onnx.ml"

# Each of these maps an opset, or the code of an element type, to the IR version that it came with.
_IR_BY_OPSET = {
    "": {9: 4, 10: 5, 11: 6, 12: 7, 15: 8, 19: 9, 21: 10, 23: 11, 24: 12, 25: 13, 28: 14},
    ML: {2: 6, 3: 8, 4: 9, 5: 10},
}
_IR_BY_ELEMENT = {16: 4, 17: 9, 21: 10, 23: 11, 24: 12, 25: 13, 27: 14}


def copy_of(message: Any) -> Any:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def refill(field: Any, items: Iterable[Any]) -> None:
    """Replaces the content of a repeated field. The items may be some of its own."""
    kept = [copy_of(item) for item in items]
    del field[:]
    field.extend(kept)


def keep_only(field: Any, wanted: Callable[[Any], object]) -> None:
    for position in reversed([position for position, item in enumerate(field) if not wanted(item)]):
        del field[position]


def redirect(body: Body, sources: Mapping[str, str]) -> None:
    """Makes the nodes read each source in place of the value that maps to it."""
    for node in nodes_of(body):
        if not sources.keys().isdisjoint(node.input):
            node.input[:] = [sources.get(name, name) for name in node.input]


def add_initializer(model: onnx.ModelProto, value: np.ndarray, name: str) -> str:
    """Adds a constant and returns its name. Before IR version 4, it has to be a graph input too."""
    tensor = tensor_of(value, name)
    model.graph.initializer.append(tensor)
    if model.ir_version < 4:
        model.graph.input.append(helper.make_tensor_value_info(name, tensor.data_type, tensor.dims))
    return name


def prune(body: Body, spared: Iterable[onnx.ValueInfoProto] = (), deep: bool = False) -> None:
    """Removes what no output needs, except for the `spared` inputs. With `deep`, it prunes the subgraphs too."""
    needed = {*results_of(body), *(value.name for value in spared)}
    for position, node in reversed(list(enumerate(body.node))):
        if needed.isdisjoint(made_by(node)):
            del body.node[position]
            continue
        for graph in subgraphs_of(node) if deep else ():
            prune(graph, runtime_inputs(graph), deep)
        needed.update(reads(node))
    inner = {name for node in body.node for name in node.output}.difference(results_of(body))
    keep_only(body.value_info, lambda value: value.name in inner)
    if isinstance(body, onnx.GraphProto):
        keep_only(body.input, lambda value: value.name in needed)
        keep_only(body.initializer, lambda tensor: tensor.name in needed)
        keep_only(body.sparse_initializer, lambda tensor: tensor.values.name in needed)


def sort_nodes(body: Body) -> bool:
    """Moves each node behind those whose results it reads, and says whether any moved. A cycle stays as it is."""
    makers = {name: position for position, node in enumerate(body.node) for name in made_by(node)}
    needs = {
        position: [makers[name] for name in reads(node) if name in makers] for position, node in enumerate(body.node)
    }
    if all(earlier < position for position, earlier_ones in needs.items() for earlier in earlier_ones):
        return False
    try:
        refill(body.node, [body.node[position] for position in TopologicalSorter(needs).static_order()])
    except CycleError:
        return False
    return True


def lowest_ir_version(model: onnx.ModelProto) -> int:
    needs = [3]
    for opset in model.opset_import:
        needs += [ir for first, ir in _IR_BY_OPSET.get(opset.domain, {}).items() if opset.version >= first]
    for graph in graphs_of(model):
        elements = [unwrapped(v.type).tensor_type.elem_type for v in [*graph.input, *graph.output, *graph.value_info]]
        elements += [tensor.data_type for tensor in graph.initializer]
        needs += [ir for first, ir in _IR_BY_ELEMENT.items() if max(elements, default=0) >= first]
        if {tensor.name for tensor in graph.initializer} - {value.name for value in graph.input}:
            needs.append(4)
    needs += [10 if function.overload else 9 if function.attribute_proto else 8 for function in model.functions]
    return max(needs)
