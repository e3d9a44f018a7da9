"""Finding the tensors that a model stores, and making new ones."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from conformance.core.graph.walk import all_nodes, graphs_of, key_of


def tensor_of(value: Any, name: str = "") -> TensorProto:
    array = np.asarray(value)
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name or None)


def named_attributes(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.NodeProto, onnx.AttributeProto]]:
    """Yields each attribute that holds a value, with a name and its node. A Constant's is named as its output."""
    for node in all_nodes(model):
        for attribute in (each for each in node.attribute if not each.ref_attr_name):
            yield key_of(node) + ("" if node.op_type == "Constant" else f".{attribute.name}"), node, attribute
    for function in model.functions:
        for attribute in function.attribute_proto:
            yield f"{function.name}.{attribute.name}", onnx.NodeProto(op_type=function.name), attribute


def named_tensors(model: onnx.ModelProto) -> Iterator[tuple[str, TensorProto]]:
    """Yields every initializer and tensor attribute with a name. A sparse tensor counts as two."""
    sparse = []
    for graph in graphs_of(model):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        sparse += [(tensor.values.name, tensor) for tensor in graph.sparse_initializer]
    for name, _, attribute in named_attributes(model):
        yield from ((name, tensor) for tensor in ([attribute.t] if attribute.HasField("t") else attribute.tensors))
        single = attribute.HasField("sparse_tensor")
        sparse += [(name, tensor) for tensor in ([attribute.sparse_tensor] if single else attribute.sparse_tensors)]
    for name, pair in sparse:
        yield name, pair.values
        yield f"{name}.indices", pair.indices


def tensors_of(model: onnx.ModelProto) -> list[TensorProto]:
    return [tensor for _, tensor in named_tensors(model)]


def is_external(tensor: TensorProto) -> bool:
    return tensor.data_location == TensorProto.EXTERNAL


def bytes_of(tensor: TensorProto) -> int:
    """Returns the size that the tensor's dims and element type call for."""
    name = TensorProto.DataType.Name(tensor.data_type) if tensor.data_type in TensorProto.DataType.values() else ""
    digits = "".join(c if c.isdigit() else " " for c in name).split()
    bits = int(digits[0]) if digits else {"FLOAT": 32, "DOUBLE": 64}.get(name, 8)
    return (math.prod(tensor.dims) * bits + 7) // 8
