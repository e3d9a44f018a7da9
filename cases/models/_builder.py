"""Models written as Python expressions: `g.Relu(x @ g.weight(4, 3) + 1)`.

Each node is computed as it is added, which gives the types of all tensors and the model's NumPy statement.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance.authoring import Draw, Example, Within, as_dtype, element_type, model

from ._evaluation import evaluate

SIZES = {"N": (2, 3), "M": (3, 5), "T": (5, 7), "S": (3, 6), "H": (7, 10), "W": (8, 13)}
"""Each symbol's size in the two data sets. A static model has the first."""
END = 2**63 - 1


def _binary(operator: str, swapped: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    return lambda a, b: a.graph.node(operator, *((b, a) if swapped else (a, b)))


@dataclass(eq=False)
class Tensor:
    graph: "Graph"
    name: str
    values: list[np.ndarray]
    """One per data set."""
    constant: bool = False
    """Whether it depends on no run-time input."""
    dims: Sequence[int | str | None] | None = None
    """What the model declares. Without it, a size is unknown where the data sets differ."""

    __array_ufunc__ = None  # so that an array on the left of an operator leaves it to this class
    __add__, __radd__ = _binary("Add"), _binary("Add", True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", True)
    __matmul__, __pow__ = _binary("MatMul"), _binary("Pow")

    @property
    def shape(self) -> tuple[int, ...]:
        """In the first data set."""
        return self.values[0].shape

    @property
    def dtype(self) -> np.dtype:
        return self.values[0].dtype

    @property
    def known_dims(self) -> list[int | None]:
        sizes = zip(*(value.shape for value in self.values), strict=True)
        return [size[0] if len(set(size)) == 1 else None for size in sizes]

    def transpose(self, *perm: int) -> "Tensor":
        return self.graph.Transpose(self, perm=list(perm) or None)

    def reshape(self, *shape: int) -> "Tensor":
        return self.graph.Reshape(self, shape)

    def cast(self, *dtypes: Any) -> "Tensor":
        """To each of the dtypes in turn."""
        return self.graph.Cast(self, to=element_type(dtypes[0])).cast(*dtypes[1:]) if dtypes else self

    def slice(self, axis: int, start: int, end: int = END, step: int | None = None) -> "Tensor":
        return self.graph.Slice(self, [start], [end], [axis], *([[step]] if step else []))

    def size(self, axis: int) -> "Tensor":
        """A scalar, computed at run time."""
        return self.graph.Gather(self.graph.Shape(self), np.int64(axis))

    def declaration(self) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(self.name, element_type(self.dtype), self.dims or self.known_dims)


@dataclass
class Node:
    operator: str
    inputs: list[Tensor | None]
    named: dict[str, Any]
    """Attributes, and inputs that are given by name."""
    outputs: list[Tensor] = field(default_factory=list)

    @property
    def operands(self) -> list[Tensor]:
        return [value for value in [*self.inputs, *self.named.values()] if isinstance(value, Tensor)]

    def evaluate(self, opset: int, value: Callable[[Tensor], np.ndarray], strict: bool = False) -> list[np.ndarray]:
        named = {name: value(v) if isinstance(v, Tensor) else v for name, v in self.named.items()}
        inputs = [value(tensor) if tensor else None for tensor in self.inputs]
        return evaluate(self.operator, opset, *inputs, strict=strict, **named)

    def proto(self, opset: int) -> onnx.NodeProto:
        schema = onnx.defs.get_schema(self.operator, opset)
        names = [tensor.name if tensor else "" for tensor in self.inputs]
        names += [self.named[p.name].name if p.name in self.named else "" for p in schema.inputs[len(names) :]]
        while not names[-1]:
            names.pop()
        attributes = {name: value for name, value in self.named.items() if not isinstance(value, Tensor)}
        if self.operator == "ConstantOfShape" and "value" in attributes:
            attributes["value"] = numpy_helper.from_array(attributes["value"])
        return helper.make_node(self.operator, names, [tensor.name for tensor in self.outputs], **attributes)


class Graph:
    """Any capitalized attribute is an operator. Its named arguments become inputs or attributes, as the opset has."""

    def __init__(self, draw: Draw, opset: int = 18, symbolic: bool = False, **sizes: tuple[int, int]) -> None:
        self.draw, self.opset, self.sets = draw, opset, range(2 if symbolic else 1)
        self.sizes = SIZES | sizes
        self.inputs: list[Tensor] = []
        self.constants: list[Tensor] = []
        self.nodes: list[Node] = []
        self.leeway: Within | None = None
        """Unless this is set, a node is refused if a rounding error could decide its result."""
        self.constant_nodes = False
        """Whether constants are written as Constant nodes, and not as initializers."""
        self._count = 0

    def __getattr__(self, operator: str) -> Callable[..., Any]:
        if not operator[0].isupper():
            raise AttributeError(operator)
        return partial(self.node, operator)

    def _tensor(self, stem: str, values: list[np.ndarray], constant: bool = False) -> Tensor:
        self._count += 1
        return Tensor(self, f"{stem}{self._count}", values, constant)

    def feed(self, values: list[np.ndarray], dims: Sequence[int | str | None] | None = None) -> Tensor:
        """A run-time input with the given value in each data set."""
        self.inputs.append(tensor := self._tensor("x", values))
        tensor.dims = dims
        return tensor

    def input(
        self,
        shape: str,
        low: float = -2,
        high: float = 2,
        dtype: Any = "f32",
        then: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> Tensor:
        """A run-time input of a shape such as "N 4 H W". `then` reworks the values drawn."""
        dims = [int(dim) if dim.isdigit() else dim for dim in shape.split()]
        shapes = [[self.sizes[dim][i] if isinstance(dim, str) else dim for dim in dims] for i in self.sets]
        values = [np.asarray(then(self.draw.array(sizes, dtype, low, high))) for sizes in shapes]
        return self.feed(values, dims if len(self.sets) > 1 else None)

    def constant(self, value: Any, dtype: Any = None) -> Tensor:
        """An initializer. Python's floats give float32, and its integers int64."""
        array = np.asarray(value)
        if dtype is None and not isinstance(value, np.ndarray | np.generic):
            dtype = {"f": "f32", "i": "i64"}.get(array.dtype.kind)
        array = array.astype(as_dtype(dtype or array.dtype))
        self.constants.append(tensor := self._tensor("k", [array for _ in self.sets], True))
        return tensor

    def uniform(self, *shape: int, low: float = -1, high: float = 1) -> Tensor:
        return self.constant(self.draw.array(shape, "f32", low, high))

    def factor(self, *shape: int) -> Tensor:
        """Positive, and safe to divide by."""
        return self.uniform(*shape, low=0.5, high=1.75)

    def weight(self, *shape: int, terms: int | None = None) -> Tensor:
        """Scaled so that a sum of `terms` products keeps its input's variance. The default suits MatMul."""
        bound = math.sqrt(3 / (terms or shape[-2:][0]))
        return self.uniform(*shape, low=-bound, high=bound)

    def node(self, operator: str, *inputs: Any, **named: Any) -> Any:
        """The output, or a list of several. A bare number takes the dtype of the first tensor that is not bool."""
        dtype = next((x.dtype for x in inputs if isinstance(x, Tensor) and x.dtype != bool), None)

        def operand(value: Any) -> Tensor | None:
            if value is None or isinstance(value, Tensor):
                return value
            return self.constant(value, dtype if type(value) in (int, float) else None)

        attributes = onnx.defs.get_schema(operator, self.opset).attributes
        node = Node(operator, [operand(value) for value in inputs], {})
        node.named = {name: v if name in attributes else operand(v) for name, v in named.items() if v is not None}
        self.append(node)
        return node.outputs[0] if len(node.outputs) == 1 else node.outputs

    def append(self, node: Node) -> None:
        constant = all(operand.constant for operand in node.operands)
        results = [node.evaluate(self.opset, partial(_value, i), strict=not self.leeway) for i in self.sets]
        node.outputs = [self._tensor(node.operator.lower(), list(v), constant) for v in zip(*results, strict=True)]
        self.nodes.append(node)

    def example(self, *outputs: Tensor) -> Example:
        constants = {tensor.name: tensor.values[0] for tensor in self.constants}
        nodes = [node.proto(self.opset) for node in self.nodes]
        if self.constant_nodes:
            nodes[:0] = [
                helper.make_node("Constant", [], [n], value=numpy_helper.from_array(v)) for n, v in constants.items()
            ]
            constants = {}
        graph = helper.make_graph(
            nodes,
            "model",
            [tensor.declaration() for tensor in self.inputs],
            [tensor.declaration() for tensor in outputs],
        )
        feeds = [{tensor.name: tensor.values[i] for tensor in self.inputs} for i in self.sets]

        def statement(*inputs: np.ndarray) -> tuple[np.ndarray, ...]:
            known = {tensor: tensor.values[0] for tensor in self.constants}
            known |= {tensor: value.astype(tensor.dtype) for tensor, value in zip(self.inputs, inputs, strict=True)}
            for node in self.nodes:
                known |= zip(node.outputs, node.evaluate(self.opset, known.__getitem__), strict=True)
            return tuple(known[tensor] for tensor in outputs)

        leeway: Mapping[int, Within] = dict.fromkeys(range(len(outputs)), self.leeway) if self.leeway else {}
        return Example(model(graph, self.opset, constants), feeds, statement, leeway=leeway)


def _value(data_set: int, tensor: Tensor) -> np.ndarray:
    return tensor.values[data_set]
