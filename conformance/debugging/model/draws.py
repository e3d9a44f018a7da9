"""Replacing random operators by fixed draws, so that two runtimes can agree on a model's outputs."""

import math
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from conformance.core.case import Case
from conformance.core.graph.edit import refill
from conformance.core.graph.tensors import tensor_of
from conformance.core.graph.types import Types, dims_of
from conformance.core.graph.walk import all_nodes, attributes_of, is_standard, opset_of, subgraphs_of
from conformance.core.skeleton import rebuilt, skeleton

RANDOM = ("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial")
_MOST = 1 << 20
"""Beyond this many values, a draw repeats along its first axes."""


def random_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [node for node in all_nodes(model) if node.op_type in RANDOM and is_standard(node)]


def _drawn_shape(dims: list[int | str | None] | None) -> list[int]:
    """A draw repeats along the axes whose size only a run shows."""
    shape = [dim if isinstance(dim, int) and dim else 1 for dim in dims or []]
    for axis in range(len(shape)):
        shape[axis] = 1 if math.prod(shape) > _MOST else shape[axis]
    return shape


def _stand_in(node: onnx.NodeProto, types: Types, opset: int) -> list[onnx.NodeProto]:
    """Returns nodes that give the random node's output, and keep its symbolic dims."""
    if opset < 9 or any(attribute.ref_attr_name for attribute in node.attribute):
        return [node]
    given, output, nodes = attributes_of(node), node.output[0], list[onnx.NodeProto]()
    source = types.get(node.input[0], onnx.TypeProto()) if node.input else onnx.TypeProto()
    generator = np.random.RandomState(zlib.crc32(output.encode()))  # the legacy stream never changes

    def add(operator: str, *inputs: str, **attributes: Any) -> str:
        nodes.append(helper.make_node(operator, inputs, [f"{output}/draw{len(nodes)}"], **attributes))
        return nodes[-1].output[0]

    def constant(values: Any, code: int = TensorProto.FLOAT) -> str:
        return add("Constant", value=tensor_of(np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(code))))

    def as_float(name: str) -> str:
        return name if source.tensor_type.elem_type == TensorProto.FLOAT else add("Cast", name, to=TensorProto.FLOAT)

    dims = list(given["shape"]) if "shape" in given else dims_of(source)
    shape = _drawn_shape(dims)
    code = given.get("dtype", source.tensor_type.elem_type if node.input else TensorProto.FLOAT)
    if node.op_type == "Multinomial":  # the largest of the logits plus Gumbel noise is a sample
        noise = generator.gumbel(size=(given.get("sample_size", 1), shape[-1] if shape else 1))
        logits = add("Reshape", as_float(node.input[0]), constant([0, 1, -1], TensorProto.INT64))
        chosen = add("ArgMax", add("Add", logits, constant(noise)), axis=2, keepdims=0)
        add("Cast", chosen, to=given.get("dtype", TensorProto.INT32))
    elif not code and opset < 15:
        return [node]
    else:
        if "Normal" in node.op_type:
            values = generator.normal(given.get("mean", 0), abs(given.get("scale", 1)), shape)
        else:
            values = generator.uniform(given.get("low", 0), given.get("high", 1), shape)
        if node.op_type == "Bernoulli":
            last = add("Less", constant(values), as_float(node.input[0]))
        else:
            last = constant(values, code or TensorProto.FLOAT)
            if shape != dims:
                target = add("Shape", node.input[0]) if node.input else constant(dims, TensorProto.INT64)
                last = add("Expand", last, target)
        if not code:
            add("CastLike", last, node.input[0])
        elif node.op_type == "Bernoulli":
            add("Cast", last, to=code)
    nodes[-1].output[0] = output
    return nodes


def with_fixed_draws(case: Case, types: Types) -> Case:
    """The same `types` give the same draws, also in a model that was changed elsewhere."""
    if case.operators.isdisjoint(RANDOM):
        return case
    model = skeleton(case)

    def visit(body: onnx.GraphProto | onnx.FunctionProto, known: Mapping[str, onnx.TypeProto], opset: int) -> None:
        for graph in (graph for node in body.node for graph in subgraphs_of(node)):
            visit(graph, known, opset)
        lists = [_stand_in(n, known, opset) if n.op_type in RANDOM and is_standard(n) else [n] for n in body.node]
        refill(body.node, (node for nodes in lists for node in nodes))

    visit(model.graph, types, opset_of(model))
    for function in model.functions:
        visit(function, {}, opset_of(function))
    return rebuilt(case, model)
