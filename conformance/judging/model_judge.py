"""One importer of one environment, judging any case."""

import math
from dataclasses import replace

import numpy as np
import psutil
from onnx import TensorProto, numpy_helper

from conformance.authoring.draw import Draw
from conformance.core.case import Case, Value
from conformance.core.description import Limits
from conformance.core.graph.tensors import is_external
from conformance.core.graph.walk import all_nodes
from conformance.core.result import Result
from conformance.core.skeleton import rebuilt, size_of, skeleton
from conformance.environments import Target
from conformance.failures.budgets import Budget, Within
from conformance.failures.compare import compare
from conformance.failures.verdicts import Stage, Verdict
from conformance.judging import verdict
from conformance.judging.evidence import Evidence
from conformance.judging.inspector import Inspector
from conformance.judging.oracles import RUNTIMES
from conformance.judging.session import ImporterSession
from conformance.judging.tolerance import arrays_in, distance
from conformance.supervision.outcome import Outcome

_JITTER = 4 * 2.0**-23


def limits_for(case: Case) -> Limits:
    """Compilers take their time by the node, and importers hold several copies of the weights."""
    size = size_of(case) + 16 * sum(array.nbytes for feed in case.inputs for array in arrays_in([*feed.values()]))
    seconds = Limits.seconds + len(all_nodes(case.model)) / 10 + size / (4 << 20)
    memory = min(2 * Limits.memory + 12 * size, max(psutil.virtual_memory().total * 9 // 10, Limits.memory))
    return Limits(math.ceil(seconds), memory)


def _jittered(case: Case) -> Case:
    """Returns the case with its float32 inputs and small weights a few last bits off. Round numbers stay."""
    draw, model = Draw("jitter"), skeleton(case)

    def moved(value: Value) -> Value:
        if not isinstance(value, np.ndarray) or value.dtype != np.float32:
            return value
        with np.errstate(all="ignore"):
            return np.where(value * 256 % 1 == 0, value, value * (1 + _JITTER * draw.array(value.shape, "f32", -1, 1)))

    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and math.prod(tensor.dims) > 8 and not is_external(tensor):
            tensor.CopyFrom(numpy_helper.from_array(moved(numpy_helper.to_array(tensor)), tensor.name))
    return rebuilt(case, model, [{name: moved(value) for name, value in feed.items()} for feed in case.inputs])


class ModelJudge(ImporterSession):
    """This session works out the evidence for any model that it is given, such as a part of the user's."""

    def __init__(self, target: Target, importer: str, adapter: str, inspector: Inspector, limits: Limits) -> None:
        super().__init__(target, importer, adapter, limits)
        self.inspector = inspector

    def __call__(self, case: Case, until: Stage = Stage.RUN, thorough: bool = False) -> Result:
        """Runs the case. It fails only if the oracles accept it, or confirm that it is invalid.

        Unless `thorough`, onnx.reference is asked only if that could change the verdict.
        """
        ruled_out = self.ruled_out(case, self.inspector.expect(case) if case.invalid else Evidence())
        return ruled_out or self.weigh(case, self.execute(case, until), until, thorough)

    def weigh(self, case: Case, outcome: Outcome, until: Stage = Stage.RUN, thorough: bool = False) -> Result:
        """Returns the result for an outcome of `execute`."""
        ran = outcome.status == "ran"
        without_values = (
            outcome.import_only or until is not Stage.RUN if ran else not thorough and self.inspector.accepts(case)
        )
        if case.invalid or without_values:
            evidence = self.inspector.expect(case) if case.invalid else Evidence()
            return verdict.judge(case, evidence, self.importer, outcome, until=until)
        quick = ran and not thorough and RUNTIMES[0] not in self.inspector.doubted
        if quick and (result := self._against(case, RUNTIMES[:1], outcome)).verdict is Verdict.PASS:
            return result
        return self._against(case, RUNTIMES, outcome)

    def _against(self, case: Case, runtimes: tuple[str, ...], outcome: Outcome) -> Result:
        evidence = self.inspector.expect(case, runtimes)
        # A dispute is about values. It does not excuse an importer that gives none.
        if evidence.problem and (outcome.status == "ran" or not self.inspector.accepts(case)):
            imported = verdict.judge(case, evidence, self.importer, outcome, until=Stage.IMPORT)
            imported = replace(imported, facts=evidence.facts)
            if outcome.status != "ran":
                return replace(imported, verdict=Verdict.UNSCORED, stage=Stage.IMPORT, message=evidence.problem)
            answers = {name: self.inspector.ask(case, name).outputs for name in runtimes if evidence.budgets}
            sides = [n for n, each in answers.items() if each and not compare(each, outcome.outputs, evidence.budgets)]
            agreement = "".join(f"; it agrees with {name}" for name in sides)
            return replace(
                imported, verdict=Verdict.UNSCORED, stage=Stage.COMPARE, message=evidence.problem + agreement
            )
        outcome = self.confirmed(case, evidence, outcome) if runtimes == RUNTIMES else outcome
        result = verdict.judge(case, evidence, self.importer, outcome)
        if (
            result.verdict is Verdict.WRONG_VALUE
            and not self.inspector.tolerance
            and self._is_noise(case, evidence, outcome)
        ):
            why = "the model is ill-conditioned on these inputs: their last bits move its outputs as far"
            return replace(result, verdict=Verdict.UNSCORED, message=f"{why} ({result.message})")
        return result

    def _is_noise(self, case: Case, evidence: Evidence, outcome: Outcome) -> bool:
        """Says whether rounding alone explains a difference. A lone operator has no rounding before it."""
        if all(isinstance(budget, Budget) and budget.steps == 1 for budget in evidence.budgets):
            return False
        plain, shaken = self.inspector.run(case), self.inspector.run(_jittered(case))
        if shaken.status != "ran":
            return False
        for position, budget in enumerate(evidence.budgets):
            a, b, wanted, given = (
                [[values[position]] for values in each]
                for each in (plain.outputs, shaken.outputs, evidence.expected, outcome.outputs)
            )
            moved = distance(a, b)
            wider = Within("noise", atol=4 * moved if math.isfinite(moved) else 0)
            if compare(wanted, given, [budget]) and compare(wanted, given, [wider]):
                return False
        return True
