"""Burying a small failing model in a large one that is otherwise harmless."""

import itertools
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance.core.graph.walk import runtime_inputs

_FLOAT_STEPS = (("Mul", 1.0625), ("Add", 0.125), ("Neg", None), ("LeakyRelu", None), ("Sub", 0.25))


def bury(case, nodes=200):
    """The case with chains before its inputs, after its outputs and beside it. Its own nodes are named `own<N>`."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    graph, numbers = model.graph, itertools.count()
    own = [onnx.NodeProto.FromString(node.SerializeToString()) for node in graph.node]
    for number, node in enumerate(own):
        node.name = f"own{number}"

    def chain(first, last, declared, length):
        made = []
        for step in range(length):
            is_float = declared.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
            operator, operand = _FLOAT_STEPS[step % len(_FLOAT_STEPS)] if is_float else ("Identity", None)
            name, inputs = f"filler{next(numbers)}", [made[-1].output[0] if made else first]
            if operand:
                graph.initializer.append(numpy_helper.from_array(np.array(operand, np.float32), f"{name}_weight"))
                inputs.append(f"{name}_weight")
            attributes = {"alpha": 0.9375} if operator == "LeakyRelu" else {}
            output = last if step == length - 1 else f"{name}_out"
            made.append(helper.make_node(operator, inputs, [output], name, **attributes))
        return made

    before, after, inputs = [], [], runtime_inputs(graph)
    length = nodes // (len(inputs) + len(graph.output) + 2)
    for value in inputs:
        before += chain(f"{value.name}_in", value.name, value, length)
        value.name += "_in"
    for value in graph.output:
        after += chain(value.name, f"{value.name}_out", value, length)
        value.name += "_out"
    graph.input.append(helper.make_tensor_value_info("side", onnx.TensorProto.FLOAT, [2, 3]))
    graph.output.append(helper.make_tensor_value_info("side_out", onnx.TensorProto.FLOAT, [2, 3]))
    side = chain("side", "side_out", graph.input[-1], nodes - len(before) - len(own) - len(after))
    del graph.node[:]
    graph.node.extend([*side[: len(side) // 2], *before, *own, *side[len(side) // 2 :], *after])
    model.ir_version = max(model.ir_version, 4)
    extra = {"side": np.arange(6, dtype=np.float32).reshape(2, 3) / 7}
    feeds = tuple({f"{name}_in": value for name, value in feed.items()} | extra for feed in case.inputs)
    return replace(case, model=model, inputs=feeds, stated=None)
