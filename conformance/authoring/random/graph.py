"""A random graph with the values that flow through it. Any part of it is a graph again."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from conformance.authoring.family import Example
from conformance.authoring.models import model
from conformance.authoring.statement import as_outputs, stated_outputs
from conformance.core.case import Case
from conformance.core.dtypes import element_type
from conformance.core.graph.tensors import tensor_of

Dim = tuple[int, int]
"""A dim has a size in each of the two data sets. It is symbolic if they differ."""
ONE: Dim = (1, 1)
GRAPH_NAME = "random"
_BLIND = ("Shape", "SequenceLength")
"""These operators do not look at the values of their input."""


def varies(dim: Dim) -> bool:
    return dim[0] != dim[1]


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    values: tuple[np.ndarray, ...]
    """There is one value per data set. A float32 tensor is held as float64."""
    error: float = 0
    """This bounds the absolute error of a sound float32 implementation, in epsilons. 0 means exact."""
    constant: bool = False
    auxiliary: bool = False
    """Constants and pieces of shape arithmetic are auxiliary: they serve one node and make no output."""

    @cached_property
    def dims(self) -> list[Dim]:
        return list(zip(self.values[0].shape, self.values[1].shape, strict=True))

    @property
    def rank(self) -> int:
        return self.values[0].ndim

    @property
    def symbolic(self) -> bool:
        return self.values[0].shape != self.values[1].shape

    @property
    def empty(self) -> bool:
        """Says whether it has no elements in one data set or in both."""
        return not all(value.size for value in self.values)

    @property
    def size(self) -> int:
        return self.values[0].size

    @cached_property
    def dtype(self) -> str:
        return self.values[0].dtype.name.replace("float64", "float32")

    @property
    def type_name(self) -> str:
        """Returns the type as a schema spells it."""
        return f"tensor({self.dtype.replace('float32', 'float')})"

    @cached_property
    def low(self) -> float:
        return min(float(value.min()) if value.size else math.inf for value in self.values)

    @cached_property
    def peak(self) -> float:
        return max(float(np.abs(value).max(initial=0)) for value in self.values)

    def fed(self, index: int) -> Any:
        """Returns the value of one data set as an importer gets it."""
        return self.values[index].astype(self.dtype, order="C")

    def declared(self, symbols: Mapping[Dim, str], sized: bool = True) -> onnx.ValueInfoProto:
        dims = [symbols.get(dim) if varies(dim) or not sized else dim[0] for dim in self.dims]
        return helper.make_tensor_value_info(self.name, element_type(self.dtype), dims)


@dataclass(frozen=True, eq=False)
class TensorSequence(Tensor):
    """A sequence stands wherever a node's tensor can. It has a list of arrays for each data set, and no dims."""

    values: tuple[Any, ...]
    item_dtype: str = "float32"

    @cached_property
    def dims(self) -> list[Dim]:
        return []

    @property
    def length(self) -> Dim:
        return len(self.values[0]), len(self.values[1])

    @property
    def symbolic(self) -> bool:
        return [item.shape for item in self.values[0]] != [item.shape for item in self.values[1]]

    @property
    def empty(self) -> bool:
        return False

    @property
    def size(self) -> int:
        return sum(item.size for item in self.values[0])

    @cached_property
    def dtype(self) -> str:
        return self.item_dtype

    @property
    def type_name(self) -> str:
        return f"seq({super().type_name})"

    def fed(self, index: int) -> Any:
        return [item.astype(self.dtype, order="C") for item in self.values[index]]

    def declared(self, symbols: Mapping[Dim, str], sized: bool = True) -> onnx.ValueInfoProto:
        return helper.make_tensor_sequence_value_info(self.name, element_type(self.dtype), None)


def results_of(statement: Callable[..., Any], arguments: Iterable[Any]) -> list[Any]:
    """Returns what a node's statement gives, each as an array or as a list of arrays."""
    return [each if isinstance(each, list) else np.asarray(each) for each in as_outputs(statement(*arguments))]


class Form(NamedTuple):
    """A form is a use of an operator that an importer may fail as a whole."""

    operator: str
    dtype: str
    symbolic: bool
    computed: bool = False
    """Says whether shape arithmetic feeds the operator."""
    empty: bool = False

    @property
    def marks(self) -> list[str]:
        return [name for name in ("symbolic", "computed", "empty") if getattr(self, name)]

    def __str__(self) -> str:
        return f"{self.operator}({','.join([self.dtype, *self.marks])})"


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    attributes: Mapping[str, Any]
    operands: Sequence[Tensor]
    """The operands are what `statement` takes: some of the inputs, and what the bodies read from outside."""
    statement: Callable[..., Any]
    bodies: Mapping[str, "Body"] = field(default_factory=dict)

    @property
    def reads(self) -> list[Tensor]:
        return [tensor for tensor in (*self.inputs, *self.operands) if tensor]

    @property
    def form(self) -> Form:
        tensors = [*self.operands, *self.outputs]
        data = tensors[-1] if self.operator in ("Where", "If", "Loop") else tensors[0]
        computed = any(tensor.auxiliary and not tensor.constant for tensor in self.operands)
        symbolic, empty = any(tensor.symbolic for tensor in tensors), any(tensor.empty for tensor in tensors)
        return Form(self.operator, data.dtype, symbolic, computed, empty)

    def proto(self) -> onnx.NodeProto:
        inputs = [tensor.name if tensor else "" for tensor in self.inputs]
        attributes: dict[str, Any] = {name: body.proto for name, body in self.bodies.items()}
        return helper.make_node(self.operator, inputs, [t.name for t in self.outputs], **self.attributes, **attributes)


@dataclass(frozen=True, eq=False)
class Graph:
    """What no node produces is an initializer if it is constant, and otherwise a run-time input."""

    opset: int
    nodes: Sequence[Node]
    exposed: Sequence[Tensor] = ()
    """These tensors are outputs even though a node reads them."""
    value_info: bool = False

    @cached_property
    def _read(self) -> list[Tensor]:
        return list(dict.fromkeys(tensor for node in self.nodes for tensor in node.reads))

    @cached_property
    def _made(self) -> list[Tensor]:
        return [tensor for node in self.nodes for tensor in node.outputs]

    @cached_property
    def constants(self) -> list[Tensor]:
        """Returns the constants that no Constant node gives."""
        return [tensor for tensor in self._read if tensor.constant and tensor not in self._made]

    @cached_property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self._read if tensor not in self._made and not tensor.constant]

    @cached_property
    def outputs(self) -> list[Tensor]:
        """Returns the exposed tensors and those whose values no node reads, which nothing else would check."""
        used = {tensor for node in self.nodes if node.operator not in _BLIND for tensor in node.reads}
        return [t for t in self._made if not t.auxiliary and (t not in used or t in self.exposed)]

    @property
    def steps(self) -> list[Node]:
        """Returns the nodes that are not auxiliary."""
        return [node for node in self.nodes if not node.outputs[0].auxiliary]

    def part(self, steps: Iterable[Node]) -> "Graph":
        """Returns the graph of some of the steps, with the auxiliary nodes that they need."""
        kept, needed = set(steps), set[Tensor]()
        for node in reversed(self.nodes):
            if node in kept or (node.outputs[0].auxiliary and node.outputs[0] in needed):
                kept.add(node)
                needed.update(node.reads)
        return replace(self, nodes=[node for node in self.nodes if node in kept])

    def feeding(self, tensors: Iterable[Tensor]) -> "Graph":
        """Returns the graph of all the nodes that these tensors depend on."""
        needed, kept = set(tensors), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(node.reads)
        return self.part(kept)

    def evaluate(self, given: Mapping[Tensor, Any], wanted: Sequence[Tensor]) -> tuple[Any, ...]:
        known = {tensor: tensor.values[0] for tensor in self.constants} | dict(given)
        for node in self.nodes:
            known |= zip(node.outputs, results_of(node.statement, map(known.get, node.operands)), strict=True)
        return tuple(known[tensor] for tensor in wanted)

    def _statement(self, *arrays: Any) -> tuple[Any, ...]:
        return self.evaluate(dict(zip(self.inputs, arrays, strict=True)), self.outputs)

    def example(self) -> Example:
        varying = dict.fromkeys(dim for tensor in self.inputs for dim in tensor.dims if varies(dim))
        symbols = {dim: f"S{number}" for number, dim in enumerate(varying)}
        inner = [tensor for tensor in self._made if self.value_info and tensor not in self.outputs]
        graph = helper.make_graph(
            [node.proto() for node in self.nodes],
            GRAPH_NAME,
            [tensor.declared(symbols) for tensor in self.inputs],
            [tensor.declared({}) for tensor in self.outputs],
            [tensor_of(tensor.fed(0), tensor.name) for tensor in self.constants],
            value_info=[tensor.declared({}) for tensor in inner],
        )
        feeds = [{tensor.name: tensor.fed(index) for tensor in self.inputs} for index in range(2)]
        return Example(model(graph, self.opset), feeds, self._statement)

    def case(self, case_id: str) -> Case:
        example = self.example()
        stated = stated_outputs(self._statement, example.inputs, example.model.graph)
        return Case(case_id, example.model, tuple(map(dict, example.inputs)), stated)


@dataclass(frozen=True, eq=False)
class Body:
    """A body is the graph inside a node such as If or Loop."""

    name: str
    graph: Graph
    parameters: Sequence[Tensor]
    results: Sequence[Tensor]
    owns_constants: bool
    """Its constants are its own initializers if this is set, and otherwise those of a graph around it."""
    sized: bool
    """Its parameters and results declare their fixed sizes if this is set, and otherwise only their ranks."""

    @cached_property
    def _initializers(self) -> list[Tensor]:
        """A constant that was made outside stays there, since a body must not use an outer name again."""
        return [t for t in self.graph.constants if self.owns_constants and t.name.startswith(f"{self.name}_")]

    @cached_property
    def captured(self) -> list[Tensor]:
        """Returns what it reads from the graphs around it."""
        own = {*self.parameters, *self._initializers}
        return [tensor for tensor in self.graph.inputs + self.graph.constants if tensor not in own]

    @cached_property
    def proto(self) -> onnx.GraphProto:
        return helper.make_graph(
            [node.proto() for node in self.graph.nodes],
            self.name,
            [tensor.declared({}, self.sized) for tensor in self.parameters],
            [tensor.declared({}, self.sized) for tensor in self.results],
            [tensor_of(tensor.fed(0), tensor.name) for tensor in self._initializers],
        )

    def run(self, outside: Mapping[Tensor, Any], *arguments: Any) -> tuple[Any, ...]:
        return self.graph.evaluate({**outside, **dict(zip(self.parameters, arguments, strict=True))}, self.results)
