"""What is known of a model's main graph without running it."""

from collections import defaultdict
from contextlib import suppress
from math import prod

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance.core.graph.tensors import is_external
from conformance.core.graph.types import dims_of
from conformance.core.graph.walk import is_standard, key_of, opset_of

Shape = list[int | str]
"""A dim is a size or a symbol. A dim without a name gets a symbol of its own."""
_SMALL = 1024
"""Shape inference gets the values of tensors up to this many elements."""


def label(node: onnx.NodeProto) -> str:
    return node.name or key_of(node)


def operator(node: onnx.NodeProto) -> str:
    return node.op_type if is_standard(node) else f"{node.domain}.{node.op_type}"


def _tensor(node: onnx.NodeProto) -> onnx.TensorProto | None:
    """Of a Constant."""
    value = helper.get_attribute_value(node.attribute[0])
    dtype = {"value_int": np.int64, "value_float": np.float32}.get(node.attribute[0].name.removesuffix("s"))
    if dtype:
        return numpy_helper.from_array(np.array(value, dtype))
    return value if isinstance(value, onnx.TensorProto) else None


def inferred(model: onnx.ModelProto) -> onnx.GraphProto:
    """The graph with inferred types. Its weights become inputs, so that the model's size does not matter."""
    graph = model.graph
    light = onnx.GraphProto(node=graph.node, input=graph.input, output=graph.output, value_info=graph.value_info)
    inputs = {value.name for value in graph.input}
    for tensor in graph.initializer:
        if prod(tensor.dims) <= _SMALL and not is_external(tensor):
            light.initializer.append(tensor)
        elif tensor.name not in inputs:
            light.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    frame = onnx.ModelProto(
        graph=light, ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions
    )
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return onnx.shape_inference.infer_shapes(frame, data_prop=True).graph
    return light


def _tensor_types(graph: onnx.GraphProto) -> dict[str, onnx.TypeProto]:
    return {v.name: v.type for v in [*graph.value_info, *graph.output, *graph.input] if dims_of(v.type) is not None}


class StaticView:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.proto = graph = model.graph
        self.opset = opset_of(model)
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.consumers: defaultdict[str, list[onnx.NodeProto]] = defaultdict(list)
        for node in graph.node:
            if operator(node) == "Constant" and node.attribute and (tensor := _tensor(node)) is not None:
                self.constants[node.output[0]] = tensor
            for name in node.input:
                self.consumers[name].append(node)
        self.declared = _tensor_types(graph).keys()
        """The values whose shapes the model itself carries."""
        self._types = _tensor_types(inferred(model))

    def shape(self, name: str) -> Shape | None:
        if name in self.constants:
            return list(self.constants[name].dims)
        if name not in self._types:
            return None
        return [f"{name}[{axis}]" if d is None else d for axis, d in enumerate(dims_of(self._types[name]) or ())]

    def dtype(self, name: str) -> np.dtype | None:
        code = self.constants[name].data_type if name in self.constants else 0
        code = code or (self._types[name].tensor_type.elem_type if name in self._types else 0)
        return helper.tensor_dtype_to_np_dtype(code) if code else None

    def value(self, name: str) -> np.ndarray | None:
        """Of a constant, unless it lies in an external file."""
        tensor = self.constants.get(name)
        return None if tensor is None or is_external(tensor) else numpy_helper.to_array(tensor)
