"""A random graph with the values that flow through it. Any part of it is a graph again."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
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

    @cached_property
    def dtype(self) -> str:
        return self.values[0].dtype.name.replace("float64", "float32")

    @cached_property
    def low(self) -> float:
        return min(float(value.min()) for value in self.values)

    @cached_property
    def peak(self) -> float:
        return max(float(np.abs(value).max()) for value in self.values)


class Form(NamedTuple):
    """A form is a use of an operator that an importer may fail as a whole."""

    operator: str
    dtype: str
    symbolic: bool
    computed: bool = False
    """Says whether shape arithmetic feeds the operator."""

    def __str__(self) -> str:
        return f"{self.operator}({self.dtype}{',symbolic' * self.symbolic}{',computed' * self.computed})"


@dataclass(frozen=True, eq=False)
class Node:
    operator: str
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    attributes: Mapping[str, Any]
    operands: Sequence[Tensor]
    """The operands are those inputs that `statement` takes."""
    statement: Callable[..., Any]

    @property
    def form(self) -> Form:
        tensors = [*self.operands, *self.outputs]
        data = tensors[-1] if self.operator == "Where" else tensors[0]
        computed = any(tensor.auxiliary and not tensor.constant for tensor in self.operands)
        return Form(self.operator, data.dtype, any(tensor.symbolic for tensor in tensors), computed)


def _declared(tensor: Tensor, symbols: dict[Dim, str]) -> onnx.ValueInfoProto:
    dims = [symbols.get(dim) if varies(dim) else dim[0] for dim in tensor.dims]
    return helper.make_tensor_value_info(tensor.name, element_type(tensor.dtype), dims)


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
        return list(dict.fromkeys(tensor for node in self.nodes for tensor in node.inputs if tensor))

    @cached_property
    def _made(self) -> list[Tensor]:
        return [tensor for node in self.nodes for tensor in node.outputs]

    @cached_property
    def inputs(self) -> list[Tensor]:
        return [tensor for tensor in self._read if tensor not in self._made and not tensor.constant]

    @cached_property
    def outputs(self) -> list[Tensor]:
        """Returns the exposed tensors and those whose values no node reads, which nothing else would check."""
        used = {tensor for node in self.nodes if node.operator != "Shape" for tensor in node.inputs}
        return [t for t in self._made if not t.auxiliary and (t not in used or t in self.exposed)]

    @property
    def steps(self) -> list[Node]:
        """Returns the nodes that are not auxiliary."""
        return [node for node in self.nodes if not node.outputs[0].auxiliary]

    def part(self, steps: Iterable[Node]) -> "Graph":
        """Returns the graph of some of the steps, with the auxiliary nodes that they need."""
        kept, needed = set(steps), set[Tensor | None]()
        for node in reversed(self.nodes):
            if node in kept or (node.outputs[0].auxiliary and node.outputs[0] in needed):
                kept.add(node)
                needed.update(node.inputs)
        return replace(self, nodes=[node for node in self.nodes if node in kept])

    def feeding(self, last: Node) -> "Graph":
        """Returns the graph of a node and all that it depends on."""
        needed, kept = set[Tensor | None](last.outputs), []
        for node in reversed(self.nodes):
            if not needed.isdisjoint(node.outputs):
                kept.append(node)
                needed.update(node.inputs)
        return self.part(kept)

    def _statement(self, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
        known = {tensor: tensor.values[0] for tensor in self._read if tensor.constant}
        known |= zip(self.inputs, arrays, strict=True)
        for node in self.nodes:
            results = as_outputs(node.statement(*(known[tensor] for tensor in node.operands)))
            known |= zip(node.outputs, map(np.asarray, results), strict=True)
        return tuple(known[tensor] for tensor in self.outputs)

    def example(self) -> Example:
        varying = dict.fromkeys(dim for tensor in self.inputs for dim in tensor.dims if varies(dim))
        symbols = {dim: f"S{number}" for number, dim in enumerate(varying)}
        nodes = [
            helper.make_node(
                node.operator,
                [tensor.name if tensor else "" for tensor in node.inputs],
                [tensor.name for tensor in node.outputs],
                **node.attributes,
            )
            for node in self.nodes
        ]
        inner = [tensor for tensor in self._made if self.value_info and tensor not in self.outputs]
        graph = helper.make_graph(
            nodes,
            "random",
            [_declared(tensor, symbols) for tensor in self.inputs],
            [_declared(tensor, {}) for tensor in self.outputs],
            [tensor_of(t.values[0].astype(t.dtype), t.name) for t in self._read if t.constant and t not in self._made],
            value_info=[_declared(tensor, {}) for tensor in inner],
        )
        feeds = [{t.name: t.values[index].astype(t.dtype, order="C") for t in self.inputs} for index in range(2)]
        return Example(model(graph, self.opset), feeds, self._statement)

    def case(self, case_id: str) -> Case:
        example = self.example()
        stated = stated_outputs(self._statement, example.inputs, example.model.graph)
        return Case(case_id, example.model, tuple(map(dict, example.inputs)), stated)
