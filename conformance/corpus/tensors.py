"""Finding the tensors that a model stores."""

import math
from collections.abc import Iterator

import onnx
from onnx import TensorProto

from conformance.authoring.case import all_nodes, subgraphs_of


def graphs_of(model: onnx.ModelProto) -> list[onnx.GraphProto]:
    """The main graph, and every subgraph."""
    return [model.graph, *(graph for node in all_nodes(model) for graph in subgraphs_of(node))]


def tensors_of(model: onnx.ModelProto) -> Iterator[onnx.TensorProto]:
    """Every initializer and tensor attribute."""
    graphs = graphs_of(model)
    attributes = [a for node in all_nodes(model) for a in node.attribute]
    attributes += [a for function in model.functions for a in function.attribute_proto]
    yield from (tensor for graph in graphs for tensor in graph.initializer)
    yield from (tensor for a in attributes for tensor in ([a.t] if a.HasField("t") else a.tensors))
    sparse = [tensor for graph in graphs for tensor in graph.sparse_initializer]
    sparse += [a.sparse_tensor for a in attributes if a.HasField("sparse_tensor")]
    yield from (part for tensor in sparse for part in (tensor.values, tensor.indices))


def is_external(tensor: onnx.TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def bytes_of(tensor: onnx.TensorProto) -> int:
    """What its dims and element type call for."""
    name = TensorProto.DataType.Name(tensor.data_type) if tensor.data_type in TensorProto.DataType.values() else ""
    digits = "".join(c if c.isdigit() else " " for c in name).split()
    bits = int(digits[0]) if digits else {"FLOAT": 32, "DOUBLE": 64}.get(name, 8)
    return (math.prod(tensor.dims) * bits + 7) // 8
