"""The oracles for a private model. Their answers live in memory, and never reach the cache on disk."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import onnx
from onnx import helper

from conformance.authoring.case import Case, Leeway, Value
from conformance.authoring.models import lowest_ir_version
from conformance.checking import graphs
from conformance.checking.tolerance import tolerances
from conformance.environments import resolve
from conformance.execution.supervisor import Limits, Outcome, Supervisor
from conformance.judging import evidence
from conformance.judging.budget import Budget
from conformance.worker.adapters import UNOPTIMIZED_ONNXRUNTIME

RUNTIMES = ("onnxruntime", "reference")
_RECENT_OPSET = 21
_SLOWER = 50
"""onnx.reference is a second opinion, and not worth waiting for this many times as long as for onnxruntime."""
_ADAPTERS = {
    "checker": f"{Path(__file__).with_name('onnx_tools.py')}:OnnxTools",
    "onnxruntime": UNOPTIMIZED_ONNXRUNTIME,
    "reference": "reference",
}


@dataclass(frozen=True)
class Expectation:
    evidence: evidence.Evidence
    budgets: Sequence[Budget | Leeway] = ()


class Oracle:
    def __init__(self, limits: Limits) -> None:
        target = resolve(None, None)
        self._workers = {name: Supervisor(target, adapter, limits) for name, adapter in _ADAPTERS.items()}
        self._known: WeakKeyDictionary[Case, dict[object, Any]] = WeakKeyDictionary()
        self._seconds = limits.seconds
        self._too_slow = math.inf
        """The fewest nodes with which onnx.reference has passed its deadline."""

    def _execute(self, name: str, case: Case, seconds: float | None = None) -> Outcome:
        outcome = self._workers[name].execute(case, seconds)
        return (
            self._workers[name].execute(case, seconds) if outcome.status == "crash" and not outcome.fresh else outcome
        )

    def ask(self, case: Case, name: str) -> Outcome:
        """What "checker", "onnxruntime" with its optimizer off, or "reference" makes of the case."""
        known, nodes = self._known.setdefault(case, {}), len(case.model.graph.node)
        if name == "reference" and name not in known and nodes > self._too_slow / 2:
            return Outcome("timeout", "run", "too slow for a model of this size")
        if name not in known:
            # Shape inference cannot read a shape that is stored as external data.
            given = graphs.rebuilt(case, graphs.skeleton(case), ()) if case.on_disk else case
            inputs = ({"task": "check"},) if name == "checker" else case.inputs
            same = given is case and name != "checker"
            first = known.get("onnxruntime") if name == "reference" else None
            seconds = Limits.seconds + _SLOWER * first.seconds if first and first.status == "ran" else self._seconds
            asked = case if same else replace(given, inputs=inputs)
            known[name] = self._execute(name, asked, min(math.ceil(seconds), self._seconds))
            if name == "reference" and known[name].status == "timeout":
                self._too_slow = nodes
        return known[name]

    def run(self, case: Case) -> Outcome:
        """The outcome of onnxruntime, or that of onnx.reference if it alone runs the case."""
        first = self.ask(case, "onnxruntime")
        return (
            first
            if first.status == "ran" or self.ask(case, "reference").status != "ran"
            else self.ask(case, "reference")
        )

    def accepts(self, case: Case) -> bool:
        """Whether the case is valid, and a runtime runs it."""
        return self.ask(case, "checker").status == "ran" and self.run(case).status == "ran"

    def expect(self, case: Case, runtimes: tuple[str, ...] = RUNTIMES) -> Expectation:
        known = self._known.setdefault(case, {})
        if runtimes not in known:
            checker = self.ask(case, "checker")
            asked = {name: self.ask(case, name) for name in runtimes if case.invalid or checker.status == "ran"}
            if case.invalid:
                known[runtimes] = Expectation(evidence.of_invalid(case, checker, asked, None))
            elif checker.status != "ran":
                known[runtimes] = Expectation(evidence.of_valid(replace(case, stored=True), (), checker, asked))
            else:
                known[runtimes] = self._of_valid(case, checker, asked)
        return known[runtimes]

    def _of_valid(self, case: Case, checker: Outcome, asked: dict[str, Outcome]) -> Expectation:
        def weighed(outcomes: dict[str, Outcome]) -> Expectation:
            allowed = tolerances(case, [each.outputs for each in outcomes.values() if each.status == "ran"])
            return Expectation(evidence.of_valid(case, allowed, checker, outcomes), allowed)

        first = weighed(asked)
        # onnx.reference gets older versions of some common operators wrong, such as BatchNormalization and Softmax.
        disputed = first.evidence.problem.startswith("disputed") and "reference" in asked
        if disputed and 0 < graphs.opset_of(case.model) < _RECENT_OPSET:
            newer = self.converted(graphs.skeleton(case), _RECENT_OPSET)
            if newer and (again := self.ask(graphs.rebuilt(case, newer), "reference")).status == "ran":
                second = weighed(asked | {"reference": again})
                return first if second.evidence.problem else second
        return first

    def transformed(self, model: onnx.ModelProto, task: str, **arguments: int) -> onnx.ModelProto | None:
        """A skeleton after "infer", "inline", or "convert" to an `opset`. None if onnx fails at that."""
        outcome = self._execute("checker", Case(task, model, ({"task": task, **arguments},)))
        return onnx.ModelProto.FromString(outcome.outputs[0][0]) if outcome.status == "ran" else None

    def converted(self, model: onnx.ModelProto, opset: int) -> onnx.ModelProto | None:
        """A skeleton at another opset. None for a model with functions, which the converter drops."""
        converted = None if model.functions else self.transformed(model, "convert", opset=opset)
        if converted is not None:  # it also forgets which initializers are stand-ins
            weights = {tensor.name: tensor for tensor in model.graph.initializer if graphs.is_external(tensor)}
            graphs.refill(converted.graph.initializer, (weights.get(t.name, t) for t in converted.graph.initializer))
            converted.ir_version = max(converted.ir_version, lowest_ir_version(converted))
        return converted

    def inferred(self, model: onnx.ModelProto) -> dict[str, onnx.TypeProto]:
        """What shape inference knows of a skeleton's values, those of subgraphs included."""
        own = {d.dim_param for v in [*model.graph.input, *model.graph.output] for d in v.type.tensor_type.shape.dim}
        types: dict[str, onnx.TypeProto] = {}
        for graph in reversed(graphs.graphs_of(self.transformed(model, "infer") or graphs.copy_of(model))):
            types |= {t.name: helper.make_tensor_type_proto(t.data_type, t.dims) for t in graph.initializer}
            types |= {value.name: value.type for value in [*graph.value_info, *graph.output, *graph.input]}
        for dim in (dim for declared in types.values() for dim in declared.tensor_type.shape.dim):
            if dim.dim_param.startswith("unk__") and dim.dim_param not in own:
                dim.Clear()
        return {name: declared for name, declared in types.items() if declared.WhichOneof("value")}

    def values(self, case: Case, names: Sequence[str]) -> list[dict[str, Value]] | None:
        """Values of the main graph by name, for each data set. None if no runtime computes them."""
        names = list(dict.fromkeys(names))
        outcome = (
            self.run(graphs.extract(case, names, {})) if names else Outcome("ran", "", "", ([],) * len(case.inputs))
        )
        return [dict(zip(names, each, strict=True)) for each in outcome.outputs] if outcome.status == "ran" else None

    def _survey(self, case: Case) -> tuple[graphs.Types, dict[str, tuple[int, ...]]]:
        known = self._known.setdefault(case, {})
        if "survey" in known:
            return known["survey"]
        model = graphs.skeleton(case)
        types, graph = self.inferred(model), model.graph
        names = [name for node in graph.node for name in node.output if name]
        # Where the element type is known, the shape is all that is needed, and far smaller than the value.
        asked = {
            f"{n}/shape": n for n in names if n in types and types[n].tensor_type.elem_type and graphs.opset_of(model)
        }
        graph.node.extend(helper.make_node("Shape", [name], [shape]) for shape, name in asked.items())
        outputs = [*asked, *(name for name in names if f"{name}/shape" not in asked)]
        graphs.refill(graph.output, (onnx.ValueInfoProto(name=name) for name in outputs))
        outcome, shapes = self.run(graphs.rebuilt(case, model, case.inputs[:1])), {}
        for output, value in zip(outputs, outcome.outputs[0] if outcome.outputs else (), strict=False):
            name = asked.get(output, output)
            if isinstance(value, np.ndarray):
                shapes[name] = tuple(map(int, value)) if output in asked else value.shape
            if output not in asked and (name not in types or types[name].HasField("tensor_type")):
                types[name] = graphs.type_of(value, sized=False)
            elif output in asked and graphs.dims_of(types[name]) is None:
                types[name] = helper.make_tensor_type_proto(types[name].tensor_type.elem_type, [None] * len(value))
        shapes |= {tensor.name: tuple(tensor.dims) for tensor in graph.initializer}
        shapes |= {name: value.shape for name, value in case.inputs[0].items() if isinstance(value, np.ndarray)}
        known["survey"] = types, shapes
        return types, shapes

    def types(self, case: Case) -> graphs.Types:
        """A type for each value that is good enough for a graph output: inferred, and completed by a run."""
        return self._survey(case)[0]

    def shapes(self, case: Case) -> dict[str, tuple[int, ...]]:
        """The shape that each tensor of the main graph has in the first data set."""
        return self._survey(case)[1]

    def rest(self) -> None:
        """End the workers. The next question starts them again."""
        for worker in self._workers.values():
            worker.stop()

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
