"""What the oracles can tell about a private model. Their answers stay in memory, and never reach the disk."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import onnx
from onnx import helper

from conformance.core.case import Case, Value
from conformance.core.description import Limits
from conformance.core.graph.edit import copy_of, lowest_ir_version, refill
from conformance.core.graph.tensors import is_external
from conformance.core.graph.types import Types, dims_of, type_of
from conformance.core.graph.walk import graphs_of, opset_of
from conformance.core.skeleton import extract, rebuilt, skeleton
from conformance.execution.supervisor import Outcome
from conformance.judging import evidence
from conformance.judging.evidence import Evidence
from conformance.judging.oracles import RUNTIMES, Oracles
from conformance.judging.tolerance import tolerances

_RECENT_OPSET = 21
_SLOWER = 50
"""onnx.reference is a second opinion, and not worth waiting for this many times as long as for onnxruntime."""


class Inspector:
    def __init__(self, oracles: Oracles) -> None:
        self.oracles, self._seconds = oracles, oracles.limits.seconds
        self._known: WeakKeyDictionary[Case, dict[object, Any]] = WeakKeyDictionary()
        self._too_slow = math.inf
        """onnx.reference has passed its deadline on a model of this many nodes."""

    def ask(self, case: Case, name: str) -> Outcome:
        """Returns what "checker", "onnxruntime" with its optimizer off, or "reference" makes of the case."""
        known, nodes = self._known.setdefault(case, {}), len(case.model.graph.node)
        if name == "reference" and name not in known and nodes > self._too_slow / 2:
            return Outcome("timeout", "run", "too slow for a model of this size")
        if name not in known:
            # Shape inference cannot read a shape that is stored as external data.
            given = rebuilt(case, skeleton(case), ()) if case.on_disk else case
            inputs = ({"task": "check"},) if name == "checker" else case.inputs
            same = given is case and name != "checker"
            first = known.get("onnxruntime") if name == "reference" else None
            seconds = Limits.seconds + _SLOWER * first.seconds if first and first.status == "ran" else self._seconds
            asked = case if same else replace(given, inputs=inputs)
            worker = "onnx tools" if name == "checker" else name
            known[name] = self.oracles.execute(worker, asked, min(math.ceil(seconds), self._seconds))
            if name == "reference" and known[name].status == "timeout":
                self._too_slow = nodes
        return known[name]

    def run(self, case: Case) -> Outcome:
        """Returns the outcome of onnxruntime, or that of onnx.reference if it alone runs the case."""
        first = self.ask(case, "onnxruntime")
        second = first if first.status == "ran" else self.ask(case, "reference")
        return second if second.status == "ran" else first

    def accepts(self, case: Case) -> bool:
        """Says whether the case is valid, and a runtime runs it."""
        return self.ask(case, "checker").status == "ran" and self.run(case).status == "ran"

    def expect(self, case: Case, runtimes: tuple[str, ...] = RUNTIMES) -> Evidence:
        known = self._known.setdefault(case, {})
        if runtimes not in known:
            checker = self.ask(case, "checker")
            asked = {name: self.ask(case, name) for name in runtimes if case.invalid or checker.status == "ran"}
            if case.invalid:
                known[runtimes] = evidence.of_invalid(case, checker, asked, None)
            elif checker.status != "ran":
                known[runtimes] = evidence.of_valid(replace(case, stored=True), (), checker, asked)
            else:
                known[runtimes] = self._of_valid(case, checker, asked)
        return known[runtimes]

    def _of_valid(self, case: Case, checker: Outcome, asked: dict[str, Outcome]) -> Evidence:
        def weighed(outcomes: dict[str, Outcome]) -> Evidence:
            allowed = tolerances(case, [each.outputs for each in outcomes.values() if each.status == "ran"])
            return evidence.of_valid(case, allowed, checker, outcomes)

        first = weighed(asked)
        # onnx.reference gets older versions of some common operators wrong, such as BatchNormalization and Softmax.
        disputed = first.problem.startswith("disputed") and "reference" in asked
        if disputed and 0 < opset_of(case.model) < _RECENT_OPSET:
            newer = self.converted(skeleton(case), _RECENT_OPSET)
            if newer and (again := self.ask(rebuilt(case, newer), "reference")).status == "ran":
                second = weighed(asked | {"reference": again})
                return first if second.problem else second
        return first

    def transformed(self, model: onnx.ModelProto, task: str, **arguments: int) -> onnx.ModelProto | None:
        """Returns a skeleton after "infer", "inline", or "convert" to an `opset`, or None if onnx fails at that."""
        outcome = self.oracles.execute("onnx tools", Case(task, model, ({"task": task, **arguments},)))
        return onnx.ModelProto.FromString(outcome.outputs[0][0]) if outcome.status == "ran" else None

    def converted(self, model: onnx.ModelProto, opset: int) -> onnx.ModelProto | None:
        """Returns a skeleton at another opset, or None for a model with functions, which the converter drops."""
        converted = None if model.functions else self.transformed(model, "convert", opset=opset)
        if converted is not None:  # it also forgets which initializers are stand-ins
            weights = {tensor.name: tensor for tensor in model.graph.initializer if is_external(tensor)}
            refill(converted.graph.initializer, (weights.get(t.name, t) for t in converted.graph.initializer))
            converted.ir_version = max(converted.ir_version, lowest_ir_version(converted))
        return converted

    def inferred(self, model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
        """Returns what shape inference knows of a skeleton's values, those of subgraphs included."""
        own = {d.dim_param for v in [*model.graph.input, *model.graph.output] for d in v.type.tensor_type.shape.dim}
        types: dict[str, onnx.TypeProto] = {}
        for graph in reversed(graphs_of(self.transformed(model, "infer") or copy_of(model))):
            types |= {t.name: helper.make_tensor_type_proto(t.data_type, t.dims) for t in graph.initializer}
            types |= {value.name: value.type for value in [*graph.value_info, *graph.output, *graph.input]}
        for dim in (dim for declared in types.values() for dim in declared.tensor_type.shape.dim):
            if dim.dim_param.startswith("unk__") and dim.dim_param not in own:
                dim.Clear()
        return {name: declared for name, declared in types.items() if declared.WhichOneof("value")}

    def values(self, case: Case, names: Sequence[str]) -> list[dict[str, Value]] | None:
        """Returns values of the main graph by name for each data set, or None if no runtime computes them."""
        names = list(dict.fromkeys(names))
        outcome = self.run(extract(case, names, {})) if names else Outcome("ran", "", "", ([],) * len(case.inputs))
        return [dict(zip(names, each, strict=True)) for each in outcome.outputs] if outcome.status == "ran" else None

    def _survey(self, case: Case) -> tuple[Types, dict[str, tuple[int, ...]]]:
        known = self._known.setdefault(case, {})
        if "survey" in known:
            return known["survey"]
        model = skeleton(case)
        types, graph = self.inferred(model), model.graph
        names = [name for node in graph.node for name in node.output if name]
        # Where the element type is known, the shape is all that is needed, and far smaller than the value.
        asked = {f"{n}/shape": n for n in names if n in types and types[n].tensor_type.elem_type and opset_of(model)}
        graph.node.extend(helper.make_node("Shape", [name], [shape]) for shape, name in asked.items())
        outputs = [*asked, *(name for name in names if f"{name}/shape" not in asked)]
        refill(graph.output, (onnx.ValueInfoProto(name=name) for name in outputs))
        outcome, shapes = self.run(rebuilt(case, model, case.inputs[:1])), {}
        for output, value in zip(outputs, outcome.outputs[0] if outcome.outputs else (), strict=False):
            name = asked.get(output, output)
            if isinstance(value, np.ndarray):
                shapes[name] = tuple(map(int, value)) if output in asked else value.shape
            if output not in asked and (name not in types or types[name].HasField("tensor_type")):
                types[name] = type_of(value, sized=False)
            elif output in asked and dims_of(types[name]) is None:
                types[name] = helper.make_tensor_type_proto(types[name].tensor_type.elem_type, [None] * len(value))
        shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        shapes |= {name: value.shape for name, value in case.inputs[0].items() if isinstance(value, np.ndarray)}
        known["survey"] = types, shapes
        return types, shapes

    def types(self, case: Case) -> Types:
        """Returns a type for each value that will do for a graph output: inferred, and completed by a run."""
        return self._survey(case)[0]

    def shapes(self, case: Case) -> dict[str, tuple[int, ...]]:
        """Returns the shape that each tensor of the main graph has in the first data set."""
        return self._survey(case)[1]
