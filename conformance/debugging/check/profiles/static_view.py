"""What is known of a model's main graph without running it."""

from collections import defaultdict
from contextlib import suppress

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance.core.graph.edit import copy_of
from conformance.core.graph.tensors import is_external
from conformance.core.graph.types import dims_of
from conformance.core.graph.walk import is_standard, key_of, opset_of

Shape = list[int | str]
"""A dim is a size or a symbol. A dim without a name gets a symbol of its own."""
_KEEPING_CONSTANTS = ("DequantizeLinear", "QuantizeLinear")
"""A quantized model has its weights behind these."""


def label(node: onnx.NodeProto) -> str:
    return node.name or key_of(node)


def operator(node: onnx.NodeProto) -> str:
    return node.op_type if is_standard(node) else f"{node.domain}.{node.op_type}"


def _tensor(node: onnx.NodeProto) -> onnx.TensorProto | None:
    """Returns the value of a Constant node."""
    value = helper.get_attribute_value(node.attribute[0])
    dtype = {"value_int": np.int64, "value_float": np.float32}.get(node.attribute[0].name.removesuffix("s"))
    if dtype:
        return numpy_helper.from_array(np.array(value, dtype))
    return value if isinstance(value, onnx.TensorProto) else None


def inferred(model: onnx.ModelProto) -> onnx.GraphProto:
    """Returns the main graph with inferred types, or as it is if inference fails."""
    with suppress(onnx.shape_inference.InferenceError, onnx.checker.ValidationError):
        return onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    return copy_of(model.graph)


def _tensor_types(graph: onnx.GraphProto) -> dict[str, onnx.TypeProto]:
    return {v.name: v.type for v in [*graph.value_info, *graph.output, *graph.input] if dims_of(v.type) is not None}


class StaticView:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.proto = graph = model.graph
        self.opset = opset_of(model)
        self.constants = {tensor.name: tensor for tensor in graph.initializer}
        self.consumers: defaultdict[str, list[onnx.NodeProto]] = defaultdict(list)
        self.makers = {name: node for node in graph.node for name in node.output}
        self._types = _tensor_types(inferred(model))
        for node in graph.node:
            if operator(node) == "Constant" and node.attribute and (tensor := _tensor(node)) is not None:
                self.constants[node.output[0]] = tensor
            elif operator(node) in _KEEPING_CONSTANTS and all(name in self.constants for name in node.input if name):
                element = self._types.get(node.output[0], onnx.TypeProto()).tensor_type.elem_type
                like = onnx.TensorProto(dims=self.constants[node.input[0]].dims, data_type=element)
                like.data_location = onnx.TensorProto.EXTERNAL  # its values are not at hand
                self.constants[node.output[0]] = like
            for name in node.input:
                self.consumers[name].append(node)
        self.declared = _tensor_types(graph).keys()
        """The model itself carries the shapes of these values."""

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
        """Returns a constant's value, unless it lies in an external file."""
        tensor = self.constants.get(name)
        return None if tensor is None or is_external(tensor) else numpy_helper.to_array(tensor)
