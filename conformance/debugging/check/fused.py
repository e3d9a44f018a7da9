"""The fused operators that onnxruntime's optimizers and quantizer write, each in standard operators. Pure.

onnxruntime does not offer their definitions to Python. A form that is not covered here stays as it is, and like every
cure, an expansion counts only once onnxruntime gives the same outputs for it.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from conformance.core.graph.tensors import tensor_of
from conformance.core.graph.types import Types, dims_of
from conformance.core.graph.walk import attributes_of, is_standard, key_of

_FIRST_OPSET = 11
_ACTIVATIONS = {"Relu": (), "Sigmoid": (), "Tanh": (), "LeakyRelu": ("alpha",), "HardSigmoid": ("alpha", "beta")}


class _NotCovered(Exception):
    pass


class _Expansion:
    """This collects the nodes that take one node's place. Calling it adds a node, and returns that node's output."""

    def __init__(self, node: onnx.NodeProto, types: Types, opset: int) -> None:
        self._node, self._types, self.opset = node, types, opset
        self.inputs, self.given = [*node.input, *[""] * 10], attributes_of(node)
        self.nodes: list[onnx.NodeProto] = []
        self._element = types.get(key_of(node), onnx.TypeProto()).tensor_type.elem_type or TensorProto.FLOAT

    def __call__(self, operator: str, *operands: str | float | list[int], outputs: int = 1, **attributes: Any) -> Any:
        """A number becomes a constant of the result's type, and a list one of int64."""
        inputs = [operand if isinstance(operand, str) else self._constant(operand) for operand in operands]
        names = [f"{key_of(self._node)}/{operator}{len(self.nodes)}_{index}" for index in range(outputs)]
        self.nodes.append(helper.make_node(operator, inputs, names, names[0], **attributes))
        return names[0] if outputs == 1 else names

    def _constant(self, value: float | list[int]) -> str:
        dtype = np.int64 if isinstance(value, list) else helper.tensor_dtype_to_np_dtype(self._element)
        return self("Constant", value=tensor_of(np.array(value, dtype)))

    def require(self, condition: object) -> None:
        if not condition:
            raise _NotCovered

    def dims(self, name: str) -> list[Any]:
        dims = dims_of(self._types.get(name, onnx.TypeProto()))
        self.require(dims is not None)
        return dims or []

    def plus(self, value: str, *terms: str) -> str:
        """Adds those of the terms that the node has."""
        for term in filter(None, terms):
            value = self("Add", value, term)
        return value

    def as_float(self, value: str) -> str:
        return self("Cast", value, to=self._element)

    def reduced(self, operator: str, value: str, keepdims: int = 1) -> str:
        """Reduces the last axis."""
        if self.opset < (13 if operator == "ReduceSum" else 18):
            return self(operator, value, axes=[-1], keepdims=keepdims)
        return self(operator, value, [-1], keepdims=keepdims)

    def positions(self, value: str) -> str:
        """Returns 0, 1, 2 and so on, for the second axis of a value."""
        zero, one = (self("Constant", value=tensor_of(np.int64(number))) for number in (0, 1))
        return self("Range", zero, self("Gather", self("Shape", value), one), one)


def _gelu(e: _Expansion) -> list[str]:
    x = e.plus(*e.inputs[:2])
    return [e("Mul", e("Mul", x, e("Add", e("Erf", e("Div", x, math.sqrt(2))), 1)), 0.5)]


def _fast_gelu(e: _Expansion) -> list[str]:
    x = e.plus(*e.inputs[:2])
    inner = e("Mul", e("Add", x, e("Mul", e("Mul", e("Mul", x, x), x), 0.044715)), math.sqrt(2 / math.pi))
    return [e("Mul", e("Mul", x, e("Add", e("Tanh", inner), 1)), 0.5)]


def _quick_gelu(e: _Expansion) -> list[str]:
    return [e("Mul", e.inputs[0], e("Sigmoid", e("Mul", e.inputs[0], e.given.get("alpha", 1.702))))]


def _activated(e: _Expansion, value: str, parameters: list[float]) -> list[str]:
    name = e.given.get("activation", b"").decode()
    if name == "Clip":
        return [e("Clip", value, *parameters)]
    e.require(name in _ACTIVATIONS or not name)
    named: dict[str, Any] = dict(zip(_ACTIVATIONS.get(name, ()), parameters, strict=False))
    return [e(name, value, **named) if name else value]


def _without_activation(e: _Expansion, operator: str) -> str:
    plain = {name: value for name, value in e.given.items() if not name.startswith("activation")}
    return e(operator, *filter(None, e.inputs[:3]), **plain)


def _conv(e: _Expansion) -> list[str]:
    return _activated(e, e.plus(_without_activation(e, "Conv"), e.inputs[3]), e.given.get("activation_params", []))


def _gemm(e: _Expansion) -> list[str]:
    parameters = [e.given[name] for name in ("activation_alpha", "activation_beta") if name in e.given]
    return _activated(e, _without_activation(e, "Gemm"), parameters)


def _matmul(e: _Expansion) -> list[str]:
    e.require(not (e.given.get("transBatchA") or e.given.get("transBatchB")))
    sides = []
    for name, flag in zip(e.inputs, ("transA", "transB"), strict=False):
        rank = len(e.dims(name)) if e.given.get(flag) else 0
        sides.append(e("Transpose", name, perm=[*range(rank - 2), rank - 1, rank - 2]) if rank > 1 else name)
    product, alpha = e("MatMul", *sides), e.given.get("alpha", 1)
    return [product if alpha == 1 else e("Mul", product, alpha)]


def _integer_product(e: _Expansion, a: str, b: str, a_scale: str, b_scale: str, *zeros_and_bias: str) -> list[str]:
    product = e.as_float(e("MatMulInteger", a, b, *zeros_and_bias[:2]))
    return [e.plus(e("Mul", product, e("Mul", a_scale, b_scale)), zeros_and_bias[2])]


def _quantizing_product(e: _Expansion) -> list[str]:
    a, scale, zero = e("DynamicQuantizeLinear", e.inputs[0], outputs=3)
    return _integer_product(e, a, e.inputs[1], scale, e.inputs[2], zero, *e.inputs[3:5])


def _rms_norm(e: _Expansion, x: str, scale: str, epsilon: float) -> str:
    variance = e("Add", e.reduced("ReduceMean", e("Mul", x, x)), e.given.get("epsilon", epsilon))
    return e("Mul", e("Div", x, e("Sqrt", variance)), scale)


def _layer_norm(e: _Expansion, x: str, scale: str, bias: str, epsilon: float = 1e-12) -> str:
    if e.opset >= 17:
        return e("LayerNormalization", x, scale, *filter(None, [bias]), epsilon=e.given.get("epsilon", epsilon))
    return e.plus(_rms_norm(e, e("Sub", x, e.reduced("ReduceMean", x)), scale, epsilon), bias)


def _last_axis(e: _Expansion) -> str:
    """Returns the first input, if the node works along its last axis."""
    e.require((axis := e.given.get("axis", -1)) == -1 or axis == len(e.dims(e.inputs[0])) - 1)
    return e.inputs[0]


def _skip_layer_norm(e: _Expansion) -> list[str]:
    total = e.plus(e.inputs[0], e.inputs[1], e.inputs[4])
    return [_layer_norm(e, total, e.inputs[2], e.inputs[3]), "", "", total]


def _skip_rms_norm(e: _Expansion) -> list[str]:
    total = e.plus(e.inputs[0], e.inputs[1], e.inputs[3])
    return [_rms_norm(e, total, e.inputs[2], 1e-12), "", "", total]


def _embedding(e: _Expansion) -> list[str]:
    ids, segments, words, places, kinds, scale, bias, mask, positions = e.inputs[:9]
    terms = e("Gather", places, positions or e.positions(ids)), segments and e("Gather", kinds, segments)
    total = e.plus(e("Gather", words, ids), *terms)
    lengths = e.reduced("ReduceSum", mask or e("Sub", ids, ids), keepdims=0)
    return [_layer_norm(e, total, scale, bias), lengths, total]


def _attended(e: _Expansion, query: str, key: str, value: str, width: int, mask: str, bias: str) -> list[str]:
    """The mask has either a length for each item of the batch, or a flag for each key."""
    heads, lowest = e.given["num_heads"], e.given.get("mask_filter_value", -10000.0)
    q, k, v = (
        e("Transpose", e("Reshape", each, [0, 0, heads, -1]), perm=order)
        for each, order in [(query, [0, 2, 1, 3]), (key, [0, 2, 3, 1]), (value, [0, 2, 1, 3])]
    )
    scores = e.plus(e("Mul", e("MatMul", q, k), e.given.get("scale") or math.sqrt(heads / width)), bias)
    hidden = []
    if mask and len(e.dims(mask)) == 1:
        lengths = e("Reshape", e("Cast", mask, to=TensorProto.INT64), [-1, 1, 1, 1])
        hidden.append(e("Not", e("Less", e.positions(key), lengths)))
    elif mask:
        e.require(len(e.dims(mask)) == 2)
        hidden.append(e("Not", e("Cast", e("Reshape", mask, [0, 1, 1, -1]), to=TensorProto.BOOL)))
    if e.given.get("unidirectional"):
        hidden.append(e("Greater", e.positions(key), e("Reshape", e.positions(query), [-1, 1])))
    scores = e.plus(scores, *(e("Mul", e.as_float(each), lowest) for each in hidden))
    context = e("Transpose", e("MatMul", e("Softmax", scores, axis=3), v), perm=[0, 2, 1, 3])
    return [e("Reshape", context, [0, 0, -1])]


def _attention(e: _Expansion) -> list[str]:
    x, weights, bias, mask, past, attention_bias = e.inputs[:6]
    e.require(not past and not e.given.get("do_rotary") and isinstance(columns := e.dims(weights)[1], int))
    ends = np.cumsum([0, *(e.given.get("qkv_hidden_sizes") or [columns // 3] * 3)]).tolist()
    packed = e.plus(e("MatMul", x, weights), bias)
    q, k, v = (e("Slice", packed, [ends[n]], [ends[n + 1]], [2]) for n in range(3))
    return _attended(e, q, k, v, ends[1], mask, attention_bias)


def _multi_head_attention(e: _Expansion) -> list[str]:
    *parts, bias, mask, attention_bias, past = e.inputs[:7]
    e.require(all(parts) and not past and all(len(e.dims(each)) == 3 for each in parts))
    e.require(isinstance(width := e.dims(parts[0])[2], int))
    ends = [0, width, 2 * width, np.iinfo(np.int32).max]
    q, k, v = (e.plus(each, bias and e("Slice", bias, [ends[n]], [ends[n + 1]])) for n, each in enumerate(parts))
    return _attended(e, q, k, v, width, mask, attention_bias)


_DEFINITIONS: dict[str, Callable[[_Expansion], list[str]]] = {
    "Attention": _attention,
    "BiasGelu": _gelu,
    "DynamicQuantizeMatMul": _quantizing_product,
    "EmbedLayerNormalization": _embedding,
    "FastGelu": _fast_gelu,
    "FusedConv": _conv,
    "FusedGemm": _gemm,
    "FusedMatMul": _matmul,
    "Gelu": _gelu,
    "LayerNormalization": lambda e: [_layer_norm(e, _last_axis(e), e.inputs[1], e.inputs[2], 1e-5)],
    "MatMulIntegerToFloat": lambda e: _integer_product(e, *e.inputs[:7]),
    "MultiHeadAttention": _multi_head_attention,
    "QuickGelu": _quick_gelu,
    "SimplifiedLayerNormalization": lambda e: [_rms_norm(e, _last_axis(e), e.inputs[1], 1e-5)],
    "SkipLayerNormalization": _skip_layer_norm,
    "SkipSimplifiedLayerNormalization": _skip_rms_norm,
}
"""Each returns the names of the operator's outputs, with an empty one for an output that it does not compute."""


def knows(node: onnx.NodeProto, opset: int) -> bool:
    """onnxruntime keeps two normalizations in the standard domain, also at opsets that have no such operator."""
    stray = is_standard(node) and node.op_type.endswith("Normalization") and not onnx.defs.has(node.op_type, opset)
    return (node.domain == "com.microsoft" or stray) and node.op_type in _DEFINITIONS and opset >= _FIRST_OPSET


def expansion(node: onnx.NodeProto, types: Types, opset: int) -> list[onnx.NodeProto]:
    """Returns standard nodes that give the node's outputs, or the node itself if it is not covered."""
    if not knows(node, opset):
        return [node]
    e = _Expansion(node, types, opset)
    try:
        results = [*_DEFINITIONS[node.op_type](e), *[""] * len(node.output)]
        e.require(all(result for result, name in zip(results, node.output, strict=False) if name))
    except _NotCovered:
        return [node]
    renamed = {result: name for result, name in zip(results, node.output, strict=False) if name}
    for new in e.nodes:
        new.input[:] = [renamed.get(name, name) for name in new.input]
        new.output[:] = [renamed.get(name, name) for name in new.output]
    return e.nodes
