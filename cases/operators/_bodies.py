"""Small subgraphs: writing them in ONNX's text syntax, and what they compute in NumPy."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance.authoring import Context, as_dtype, element_type, is_float

_ADDABLE = [as_dtype(name) for name in ("f32", "f64", "f16", "i32", "i64")]


def can_add(c: Context) -> bool:
    """Whether Add and Sub take the dtype at every opset."""
    return c.dtype in _ADDABLE


def typed(dtype: Any, dims: int | Sequence[int] | None) -> str:
    """A tensor type in the text syntax, from its rank, its sizes, or None for an unknown rank."""
    name = onnx.TensorProto.DataType.Name(element_type(dtype)).lower()
    if dims is None:
        return f"{name}[]"
    sizes = ["?"] * dims if isinstance(dims, int) else list(map(str, dims))
    return f"{name}[{','.join(sizes)}]" if sizes else name


def subgraph(
    inputs: Sequence[str],
    outputs: Sequence[str],
    nodes: Sequence[str],
    initializers: Mapping[str, np.ndarray] | None = None,
    constants: Mapping[str, np.ndarray] | None = None,
    name: str = "body",
) -> onnx.GraphProto:
    """`constants` become Constant nodes."""
    graph = onnx.parser.parse_graph(f"{name} ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {'  '.join(nodes)} }}")
    graph.initializer.extend(numpy_helper.from_array(value, key) for key, value in (initializers or {}).items())
    for key, value in (constants or {}).items():
        graph.node.insert(0, helper.make_node("Constant", [], [key], value=numpy_helper.from_array(value)))
    return graph


def _array(tensor: onnx.TensorProto) -> np.ndarray:
    array = numpy_helper.to_array(tensor)
    return array.astype(np.float64) if is_float(array.dtype) else array


_NODES: dict[str, Callable[..., Any]] = {
    "Add": np.add,
    "Cast": lambda x, to: np.asarray(x).astype(helper.tensor_dtype_to_np_dtype(to)),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Constant": lambda value: _array(value),
    "Greater": np.greater,
    "Identity": lambda x: x,
    "Less": np.less,
    "Optional": lambda x=None, type=None: x,
    "OptionalGetElement": lambda x: x,
    "ReduceSum": lambda x, keepdims: np.sum(x, keepdims=bool(keepdims)),
    "SequenceConstruct": lambda *items: list(items),
    "SequenceInsert": lambda items, x: [*items, x],
    "Shape": lambda x: np.array(np.shape(x), np.int64),
    "Sub": np.subtract,
}


def evaluate(graph: onnx.GraphProto, inputs: Sequence[Any] = (), outer: Mapping[str, Any] | None = None) -> list[Any]:
    """The outputs of a subgraph. `outer` has the values that it can capture."""
    scope = {**(outer or {}), **{tensor.name: _array(tensor) for tensor in graph.initializer}}
    scope.update(zip((value.name for value in graph.input), inputs, strict=True))
    for node in graph.node:
        attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        scope[node.output[0]] = _NODES[node.op_type](*(scope[name] for name in node.input), **attributes)
    return [scope[value.name] for value in graph.output]
