"""Following shape computations, to find the constant that a Reshape's computed target stands for."""

from contextlib import suppress
from typing import Any

import numpy as np
import onnx

from conformance.core.graph.walk import attributes_of
from conformance.debugging.check.profiles.static_view import Shape, StaticView, operator

_LONGEST = 64
_ARITHMETIC = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.floor_divide}


def _computed(node: onnx.NodeProto, graph: StaticView, known: dict[str, np.ndarray]) -> Any:
    """Returns a node's scalar or vector of sizes and symbols. Raises KeyError where an input is not known."""
    name, attributes = operator(node), attributes_of(node)
    if name == "Shape":
        shape = graph.shape(node.input[0])
        return None if shape is None else shape[attributes.get("start") : attributes.get("end")]
    first, *others = (known[each] if each else None for each in node.input)
    assert first is not None
    given: Any = [None if each is None else each.astype(np.int64) for each in others] if name != "Concat" else []
    if name == "Concat":
        return np.concatenate([first, *others])
    if name == "Identity" or (name == "Cast" and attributes["to"] in (onnx.TensorProto.INT64, onnx.TensorProto.INT32)):
        return first
    if name in ("Squeeze", "Unsqueeze", "Reshape") and (shape := graph.shape(node.output[0])) is not None:
        return first.reshape([int(dim) for dim in shape])
    if name == "Gather":
        return first[given[0]]
    if name == "Slice":
        bounds: Any = [*given, None, None] if given else [attributes["starts"], attributes["ends"], None, None]
        (start,), (end,), (step,) = bounds[0], bounds[1], [1] if bounds[3] is None else bounds[3]
        return first[start:end] if step == 1 else None
    if name in _ARITHMETIC and (name != "Div" or (first.astype(np.int64).min() >= 0 and np.min(given) > 0)):
        return _ARITHMETIC[name](first.astype(np.int64), given[0])
    return None


def shape_values(graph: StaticView) -> dict[str, np.ndarray]:
    """Returns the small integer tensors that follow from constants and shapes alone."""
    known = {}
    for name, tensor in graph.constants.items():
        small = len(tensor.dims) <= 1 and sum(tensor.dims) <= _LONGEST
        if small and (value := graph.value(name)) is not None and value.dtype.kind == "i":
            known[name] = value.astype(object)
    for node in graph.proto.node:
        with suppress(KeyError, IndexError, ValueError):  # ValueError: a symbol where a size is needed
            if node.input and node.input[0] and (value := _computed(node, graph, known)) is not None:
                known[node.output[0]] = np.array(value, object)
    return {name: value for name, value in known.items() if value.ndim <= 1}


def constant_target(target: Shape, source: Shape) -> list[int] | None:
    """A symbol becomes 0 where the input has it in the same place, and otherwise -1, if one -1 is enough."""
    sizes = [
        (0 if source[axis : axis + 1] == [dim] else -1) if isinstance(dim, str) else int(dim)
        for axis, dim in enumerate(target)
    ]
    return sizes if sizes.count(-1) <= 1 else None
