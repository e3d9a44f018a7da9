"""Finds the operators and the operands whose rounding can reach an output."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from conformance.core.case import Case
from conformance.core.graph.tensors import is_external
from conformance.core.graph.walk import attributes_of, cone, function_key, functions_of, key_of, reached_from
from conformance.failures.budgets import EPSILON

_INDEX_TYPES = (TensorProto.INT32, TensorProto.INT64)
_GIVE_INDICES = ("Shape", "Size", "NonZero", "ArgMax", "ArgMin", "SequenceLength")
_KEEP_INDICES = """Abs Add Concat Div Gather Identity Max Min Mod Mul Neg Range ReduceMax ReduceProd ReduceSum Reshape
Slice Split Squeeze Sub Unsqueeze"""
_TERMS_OF = {"Clip": 1, "Div": 1, "Pow": 1, "Resize": 1, "Upsample": 1, "Greater": 0, "Less": 0, "Equal": 0}
"""Only so many of these operators' inputs can be terms of a sum. The others are bounds, divisors and the like."""
_SELECTING = ("Max", "Min", "Where")
"""A scalar that one of these reads is a bound or a filler."""


def arrays_of(values: Iterable[object]) -> Iterator[np.ndarray]:
    """Yields the tensors among these values, and those in their sequences."""
    for value in values:
        if isinstance(value, list):
            yield from arrays_of(value)
        elif isinstance(value, np.ndarray):
            yield value


def _index_arithmetic(graph: onnx.GraphProto) -> set[str]:
    """Returns the values of the main graph that are sizes or indices, and so are exact."""
    found = {value.name for value in graph.input if value.type.tensor_type.elem_type in _INDEX_TYPES}
    found |= {tensor.name for tensor in graph.initializer if tensor.data_type in _INDEX_TYPES}
    for node in graph.node:
        is_typed = any(
            a.name in ("value_int", "value_ints") or (a.i if a.name == "to" else a.t.data_type) in _INDEX_TYPES
            for a in (node.attribute if node.op_type in ("Constant", "Cast") else ())
        )
        has_indices = found.issuperset(filter(None, node.input))
        if node.op_type in _GIVE_INDICES or (has_indices and (is_typed or node.op_type in _KEEP_INDICES.split())):
            found.update(node.output if not node.domain else ())
    return found


class Operands:
    """These are the nodes that one output depends on, and the values that they read from the case."""

    def __init__(self, case: Case, position: int) -> None:
        model, functions = case.model, functions_of(case.model)
        own, indices = cone(model.graph, [model.graph.output[position].name]), _index_arithmetic(model.graph)

        def expanded(nodes: Iterable[onnx.NodeProto]) -> list[onnx.NodeProto]:
            return [node for node in reached_from(model, nodes) if function_key(node) not in functions]

        self.nodes = expanded(own)
        """These include the nodes inside subgraphs and functions."""
        self.computing = expanded(node for node in own if key_of(node) not in indices)
        """These are the nodes without the arithmetic on sizes and indices."""
        read = {name for node in self.nodes for name in node.input}
        tensors = [(t.name, t) for t in model.graph.initializer if t.name in read]
        tensors += [(key_of(node), a.t) for node in self.nodes for a in node.attribute if a.HasField("t")]
        self._given = [(n, a) for feed in case.inputs for n in feed if n in read for a in arrays_of([feed[n]])]
        self._given += [(name, numpy_helper.to_array(t)) for name, t in tensors if not is_external(t)]
        self._floats = [(name, array) for name, array in self._given if array.dtype.name in EPSILON and array.size]

    @property
    def precisions(self) -> set[str]:
        return {array.dtype.name for _, array in self._floats}

    @property
    def largest_term(self) -> float:
        """Returns the largest finite magnitude among the operands that can be terms of a sum."""
        scalars, terms, others = {name for name, array in self._floats if array.size == 1}, set[str](), set[str]()
        for node in self.nodes:
            inputs = node.input[: _TERMS_OF.get(node.op_type, len(node.input))]
            terms.update(name for name in inputs if not (node.op_type in _SELECTING and name in scalars))
            others.update(node.input)
        arrays = (array.astype(np.float64) for name, array in self._floats if name in terms or name not in others)
        return max((float(np.abs(array[np.isfinite(array)]).max(initial=0)) for array in arrays), default=0)

    def _axes(self, node: onnx.NodeProto, rank: int) -> Iterable[int]:
        """Returns the axes that a reduction adds up along, which are all where that is not known."""
        if node.op_type.startswith("Global"):
            return range(2, rank)
        given = [array.ravel() for name, array in self._given if name in node.input[1:2]]
        axes = [int(axis) for axis in attributes_of(node).get("axes") or (np.concatenate(given) if given else ())]
        return {axis % rank for axis in axes} if axes and all(-rank <= axis < rank for axis in axes) else range(rank)

    @cached_property
    def _longest_row(self) -> int:
        return max((max(*a.shape, a.size // a.shape[0]) for _, a in self._floats if a.ndim), default=1)

    def length_of(self, node: onnx.NodeProto) -> int:
        """Estimates how many terms a node adds up. The case's own tensors stand in for one that is computed."""
        if not node.op_type.startswith(("Reduce", "Global")):
            return self._longest_row
        own = [array for name, array in self._floats if name == node.input[0]]
        arrays = own or [array for _, array in self._floats if array.ndim]
        return max(
            (math.prod(array.shape[axis] for axis in self._axes(node, array.ndim)) for array in arrays), default=1
        )
