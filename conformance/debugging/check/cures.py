"""The usual cures for a model that does not import. Each is a series of steps that keep its outputs."""

import math
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from functools import cached_property, partial

import onnx

from conformance.core.case import Case, Unspecified
from conformance.core.graph.tensors import tensors_of
from conformance.core.graph.types import forget_dims
from conformance.core.graph.walk import bodies_of, opset_of, runtime_inputs
from conformance.core.skeleton import rebuilt, skeleton
from conformance.core.weights import SMALL, is_in_a_file
from conformance.debugging.check import expanding, folding
from conformance.debugging.model.draws import with_fixed_draws
from conformance.debugging.model.flaws import is_unsorted
from conformance.debugging.model.subject import Subject
from conformance.judging.budget import Budget
from conformance.judging.compare import compare

INLINING = "move small tensors out of external data"
"""Shape inference cannot read tensors in external data."""
SORTING = "sort the nodes"
CLEARING = "clear the declared shapes"
INFERRING = "run shape inference"
FOLDING = "fold constants"
OPTIMIZING = "optimize as onnxruntime's basic level does"
UNNESTING = "inline the functions"
PINNING = "pin the shapes"
_OPSETS = (13, 17, 21)

_Edit = Callable[[Case], Case | onnx.ModelProto | None]
"""An edit returns the changed case or its skeleton, or None if it does not apply."""


@dataclass(frozen=True, eq=False)
class Cure:
    steps: tuple[str, ...]
    """Each of these has changed the model."""
    case: Case
    """This is the cured model, which still has its random operators. If pinned, it has the first data set only."""

    @property
    def name(self) -> str:
        return " and ".join(filter(None, [", ".join(self.steps[:-1]), *self.steps[-1:]]))

    @property
    def pinned(self) -> bool:
        return PINNING in self.steps


def _pinned(case: Case) -> Case:
    model, feed, sizes = skeleton(case), case.inputs[0], {}
    for value in runtime_inputs(model.graph):
        for dim, size in zip(value.type.tensor_type.shape.dim, getattr(feed[value.name], "shape", ()), strict=False):
            sizes[dim.dim_param], dim.dim_value = size, size
    for value in [*model.graph.output, *model.graph.value_info]:
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param and dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]
    return rebuilt(case, model, [feed])


class Cures:
    def __init__(self, subject: Subject) -> None:
        self._subject, self._inspector = subject, subject.inspector
        self._harmless: dict[Cure, bool] = {}
        self._made: dict[tuple[Cure, str], Cure] = {}
        inspector = subject.inspector
        self._edits: dict[str, _Edit] = {
            CLEARING: self._cleared,
            INFERRING: lambda case: inspector.transformed(skeleton(case), "infer"),
            FOLDING: partial(folding.folded, inspector=inspector),
            OPTIMIZING: partial(folding.optimized, inspector=inspector),
            UNNESTING: lambda case: inspector.transformed(skeleton(case), "inline") if case.model.functions else None,
            PINNING: _pinned,
        }

    def _cleared(self, case: Case) -> onnx.ModelProto:
        """An output keeps its declared shape unless that is stale."""
        model = skeleton(case)
        for body in bodies_of(model):
            del body.value_info[:]
        for value in (value for value in model.graph.output if value.name in self._subject.stale):
            forget_dims(value)
            dims, rank = value.type.tensor_type.shape.dim, len(self._inspector.shapes(self._subject.case)[value.name])
            del dims[rank:]
            dims.extend([onnx.TensorShapeProto.Dimension()] * (rank - len(dims)))
        return model

    def _converted(self, opset: int, case: Case) -> onnx.ModelProto | None:
        return self._inspector.converted(skeleton(case), opset) if opset_of(case.model) not in (0, opset) else None

    def after(self, cure: Cure, *steps: str) -> Cure:
        """Returns the cure with those of these steps on top that change its model."""
        for step in steps:
            if (cure, step) not in self._made:
                made = self._edits[step](cure.case)
                case = rebuilt(cure.case, made) if isinstance(made, onnx.ModelProto) else made
                changed = case is not None and case.model != cure.case.model
                self._made[cure, step] = Cure((*cure.steps, step), case) if case and changed else cure
            cure = self._made[cure, step]
        return cure

    @cached_property
    def _base(self) -> Cure:
        """Any edit works on a skeleton, so every cure has these steps."""
        original = self._subject.original
        outside = any(is_in_a_file(t) and math.prod(t.dims) <= SMALL for t in tensors_of(original.model))
        steps = [INLINING] * outside + [SORTING] * is_unsorted(original)
        return Cure(tuple(steps), rebuilt(original, skeleton(original)))

    @property
    def start(self) -> Cure:
        """Returns the steps that the other cures build on. A sound model needs none."""
        return self.after(self._base, CLEARING) if self._subject.stale else self._base

    def _expansions(self, blamed: Collection[str]) -> Iterable[Cure]:
        if operators := expanding.expandable(self.start.case.model, blamed):
            step = f"expand {'/'.join(operators)} into standard operators"
            self._edits[step] = partial(expanding.expanded, operators=operators, inspector=self._inspector)
            if (expanded := self.after(self.start, step)) is not self.start:
                yield from (expanded, self.after(expanded, FOLDING), self.after(expanded, PINNING, FOLDING, INFERRING))

    def against(self, blamed: Collection[str] = ()) -> list[Cure]:
        """Returns the cures that change the model, the mildest first. Some expand the `blamed` operators."""
        conversions = {f"convert to opset {opset}": partial(self._converted, opset) for opset in _OPSETS}
        self._edits |= conversions
        singles = [CLEARING, INFERRING, FOLDING, UNNESTING, OPTIMIZING, *conversions]
        found = [self._base, self.start, *(self.after(self.start, step) for step in singles)]
        if (pinned := self.after(self.start, PINNING)).pinned:
            found += [pinned, self.after(pinned, FOLDING, INFERRING), self.after(pinned, OPTIMIZING)]
        found += self._expansions(blamed)
        return sorted((cure for cure in dict.fromkeys(found) if cure.steps), key=lambda cure: cure.pinned)

    def with_draws(self, cure: Cure) -> Case:
        """Returns the cured model with the same fixed draws as the original has."""
        return with_fixed_draws(cure.case, self._subject.draw_types)

    def is_harmless(self, cure: Cure) -> bool:
        """Says whether onnxruntime gives the original's outputs for the cured model, which is no less valid."""
        if cure not in self._harmless:
            ask, case, fixed = self._inspector.ask, self._subject.case, self.with_draws(cure)
            before, after = ask(case, "onnxruntime"), ask(fixed, "onnxruntime")
            allowed = [Budget() if isinstance(b, Unspecified) else b for b in self._inspector.expect(case).budgets]
            valid = ask(cure.case, "checker").status == "ran" or ask(self._base.case, "checker").status != "ran"
            ran = valid and before.status == after.status == "ran" and bool(allowed)
            self._harmless[cure] = ran and not compare(before.outputs[: len(fixed.inputs)], after.outputs, allowed)
        return self._harmless[cure]
