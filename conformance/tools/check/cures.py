"""The usual cures for a model that does not import. Each is a change that keeps its outputs."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import onnx

from conformance.core.case import Case, Unspecified
from conformance.core.graph.edit import copy_of, prune, refill
from conformance.core.graph.tensors import is_external, tensor_of, tensors_of
from conformance.core.graph.types import Types, dims_of
from conformance.core.graph.walk import (
    attributes_of,
    is_standard,
    made_by,
    opset_of,
    reads,
    runtime_inputs,
    subgraphs_of,
)
from conformance.core.skeleton import SMALL, rebuilt, skeleton
from conformance.judging.budget import Budget
from conformance.judging.compare import compare
from conformance.tools.model.draws import RANDOM, with_fixed_draws
from conformance.tools.model.subject import Subject

INLINING = "move small tensors out of external data"
"""Shape inference cannot read tensors in external data. Every other cure moves them too."""
_OPSETS = (13, 17, 21)
_ROUNDS = 200
_NOT_FOLDED = (*RANDOM, "Constant", "Dropout", "DequantizeLinear")
_FOLDED_ELEMENTS = 1 << 20


@dataclass(frozen=True, eq=False)
class Cure:
    name: str
    model: onnx.ModelProto
    """This is a changed skeleton of the user's model, which still has its random operators."""
    pinned: bool = False


def _pinned(model: onnx.ModelProto, feed: dict[str, np.ndarray]) -> onnx.ModelProto:
    model, sizes = copy_of(model), {}
    for value in runtime_inputs(model.graph):
        for dim, size in zip(value.type.tensor_type.shape.dim, getattr(feed[value.name], "shape", ()), strict=False):
            sizes[dim.dim_param], dim.dim_value = size, size
    for value in [*model.graph.output, *model.graph.value_info]:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param and dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]
    return model


def _measured(node: onnx.NodeProto, types: Types) -> np.ndarray | None:
    """Returns the result of a Shape or Size whose operand has a static shape."""
    dims = dims_of(types[node.input[0]]) if node.input[0] in types else None
    if dims is None:
        return None
    given = attributes_of(node)
    dims = dims[given.get("start", 0) : given.get("end")]
    if not all(isinstance(dim, int) for dim in dims):
        return None
    return np.array(dims, np.int64) if node.op_type == "Shape" else np.array(np.prod(np.array(dims, np.int64)))


class Cures:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._inspector = subject, subject.inspector
        self._harmless: dict[Cure, bool] = {}

    def cases(self, cure: Cure) -> tuple[Case, Case]:
        """Returns the cured model, and the same with fixed draws. Pinned shapes are those of the first data set."""
        inputs = self._subject.case.inputs[: 1 if cure.pinned else None]
        cured = rebuilt(self._subject.original, copy_of(cure.model), inputs)
        return cured, with_fixed_draws(cured, self._subject.draw_types)

    def pinning(self, cure: Cure) -> Cure:
        """Returns the cure with pinned shapes on top."""
        name = ", ".join(filter(None, [cure.name, "pin the shapes"]))
        return Cure(name, _pinned(cure.model, self._subject.case.inputs[0]), pinned=True)

    def is_harmless(self, cure: Cure) -> bool:
        """Says whether the cured model is valid, and onnxruntime gives the original's outputs for it."""
        if cure not in self._harmless:
            (cured, fixed), case = self.cases(cure), self._subject.case
            before, after = self._inspector.ask(case, "onnxruntime"), self._inspector.ask(fixed, "onnxruntime")
            allowed = [Budget() if isinstance(b, Unspecified) else b for b in self._inspector.expect(case).budgets]
            ran = before.status == after.status == self._inspector.ask(cured, "checker").status == "ran"
            self._harmless[cure] = ran and not compare(before.outputs[: len(fixed.inputs)], after.outputs, allowed)
        return self._harmless[cure]

    def _constants(self, model: onnx.ModelProto) -> dict[str, np.ndarray]:
        """Returns the values that can be folded now. Large weights stay as they are."""
        graph, types = model.graph, self._inspector.inferred(model)
        outputs = {value.name for value in graph.output}
        defaults = {value.name for value in graph.input} if model.ir_version > 3 else set()
        known = {tensor.name for tensor in graph.initializer if not is_external(tensor)} - defaults
        known |= {node.output[0] for node in graph.node if node.op_type == "Constant"}
        found, computed = {}, list[str]()
        for node in graph.node:
            if not is_standard(node) or node.op_type in _NOT_FOLDED or not outputs.isdisjoint(node.output):
                continue
            if known.issuperset(reads(node)) and not subgraphs_of(node):
                computed += filter(None, node.output)
                known.update(node.output)
            elif node.op_type in ("Shape", "Size") and (value := _measured(node, types)) is not None:
                found[node.output[0]] = value
        values = self._inspector.values(self.cases(Cure("", model, True))[0], computed) if computed else None
        found |= {name: value for name, value in (values or [{}])[0].items() if isinstance(value, np.ndarray)}
        return {name: value for name, value in found.items() if value.size <= _FOLDED_ELEMENTS}

    def _folded(self, model: onnx.ModelProto) -> onnx.ModelProto:
        model = copy_of(model)
        for _ in range(_ROUNDS):
            values, graph = self._constants(model), model.graph
            gone = [node for node in graph.node if values.keys() >= set(made_by(node))]
            if not gone:
                break
            graph.initializer.extend(tensor_of(values[name], name) for node in gone for name in made_by(node))
            refill(graph.node, (n for n in graph.node if not all(name in values for name in n.output if name)))
            if model.ir_version < 4:  # until then, each initializer had to be an input too
                refill(graph.input, runtime_inputs(graph))
                model.ir_version = 4
            prune(graph, runtime_inputs(graph))
        return model

    def _all(self) -> Iterator[tuple[str, onnx.ModelProto | None, bool]]:
        model = skeleton(self._subject.original)
        yield "run shape inference", self._inspector.transformed(model, "infer"), False
        yield "fold constants", self._folded(model), False
        for opset in (opset for opset in _OPSETS if opset_of(model) not in (0, opset)):
            yield f"convert to opset {opset}", self._inspector.converted(model, opset), False
        pinned = _pinned(model, self._subject.case.inputs[0])
        if pinned.graph.input != model.graph.input:
            yield "pin the shapes", pinned, True
            together = self._inspector.transformed(self._folded(pinned), "infer")
            yield "pin the shapes, fold constants and run shape inference", together, True

    @cached_property
    def all(self) -> list[Cure]:
        """Returns the cures that change the model, the mildest first."""
        original = self._subject.original
        seen = [skeleton(original)]
        outside = filter(is_external, tensors_of(original.model))
        found = [Cure(INLINING, seen[0])] if any(math.prod(t.dims) <= SMALL for t in outside) else []
        for name, model, pinned in self._all():
            if model is not None and model not in seen:
                found.append(Cure(name, model, pinned))
                seen.append(model)
        return found
