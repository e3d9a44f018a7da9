"""One importer of one environment, judging any case."""

import math

import numpy as np
import psutil
from onnx import TensorProto, numpy_helper

from conformance.authoring.case import Case, Value, Within, all_nodes
from conformance.authoring.draw import Draw
from conformance.checking import graphs
from conformance.checking.oracle import RUNTIMES, Expectation, Oracle
from conformance.checking.tolerance import arrays_in, distance
from conformance.environments import Target
from conformance.execution.supervisor import Limits, Outcome
from conformance.judging import verdict
from conformance.judging.budget import Budget
from conformance.judging.compare import compare
from conformance.judging.evidence import Evidence
from conformance.judging.verdict import Judgement
from conformance.results.result import Result
from conformance.runner.trial import Trial, of_import_only

_JITTER = 4 * 2.0**-23


def limits_for(case: Case) -> Limits:
    """Compilers take their time by the node, and importers hold several copies of the weights."""
    size = graphs.size_of(case) + 16 * sum(
        array.nbytes for feed in case.inputs for array in arrays_in([*feed.values()])
    )
    seconds = Limits.seconds + len(all_nodes(case.model)) / 10 + size / (4 << 20)
    memory = min(2 * Limits.memory + 12 * size, max(psutil.virtual_memory().total * 9 // 10, Limits.memory))
    return Limits(math.ceil(seconds), memory)


def _jittered(case: Case) -> Case:
    """The case with its float32 inputs and small weights a few last bits off. Round numbers stay."""
    draw, model = Draw("jitter"), graphs.skeleton(case)

    def moved(value: Value) -> Value:
        if not isinstance(value, np.ndarray) or value.dtype != np.float32:
            return value
        with np.errstate(all="ignore"):
            return np.where(value * 256 % 1 == 0, value, value * (1 + _JITTER * draw.array(value.shape, "f32", -1, 1)))

    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT and math.prod(tensor.dims) > 8 and not graphs.is_external(tensor):
            tensor.CopyFrom(numpy_helper.from_array(moved(numpy_helper.to_array(tensor)), tensor.name))
    return graphs.rebuilt(case, model, [{name: moved(value) for name, value in feed.items()} for feed in case.inputs])


class Judge:
    def __init__(self, target: Target, importer: str, adapter: str, oracle: Oracle, limits: Limits) -> None:
        self.target, self.importer, self.oracle = target, importer, oracle
        self._trial = Trial(target, importer, adapter, limits, None)
        self.worker = self._trial.worker

    def execute(self, case: Case, until: str = "run", seconds: float | None = None) -> Outcome:
        """What the importer does, not judged. A crash is confirmed in a fresh worker."""
        list(self._trial.run([]))  # the first time, this proves that the importer works at all
        outcome = self.worker.execute(case, seconds, until)
        if outcome.status == "crash" and not outcome.fresh:
            return self.worker.execute(case, seconds, until)
        return outcome

    def __call__(self, case: Case, until: str = "run", seconds: float | None = None, thorough: bool = False) -> Result:
        """The verdict. It is a failure only if the oracles accept the case, or confirm that it is invalid.

        Getting past `until`, "import" or "compile", is a pass at that stage. Unless `thorough`, onnx.reference is
        asked only if that could change the verdict.
        """
        evidence = self.oracle.expect(case).evidence if case.invalid else Evidence()
        if judgement := verdict.before_running(case, evidence, self.worker.about["onnx"]):
            return Result(case.id, case.digest, self.importer, *judgement)
        return self.weigh(case, self.execute(case, until, seconds), until, thorough)

    def weigh(self, case: Case, outcome: Outcome, until: str = "run", thorough: bool = False) -> Result:
        """The verdict on an outcome of `execute`."""
        evidence = self.oracle.expect(case).evidence if case.invalid else Evidence()
        if outcome.import_only:
            judgement = of_import_only(case)
        elif outcome.status == "ran" and until != "run":
            judgement = Judgement("pass", until)
        elif case.invalid:
            judgement = verdict.of_invalid(case, evidence, self.importer, outcome, None)
        else:
            judgement, evidence = self._of_valid(case, outcome, thorough)
        spent = round(outcome.seconds, 4)
        return Result(case.id, case.digest, self.importer, *judgement, spent, "+".join(evidence.sources))

    def _of_valid(self, case: Case, outcome: Outcome, thorough: bool) -> tuple[Judgement, Evidence]:
        if outcome.status != "ran" and not thorough and self.oracle.accepts(case):
            return verdict.of_valid(case, Evidence(), (), self.importer, outcome), Evidence()
        for runtimes in [RUNTIMES] if thorough or outcome.status != "ran" else [RUNTIMES[:1], RUNTIMES]:
            judgement = self._against(case, runtimes, outcome)
            if judgement.verdict == "pass":
                break
        return judgement, self.oracle.expect(case, runtimes).evidence

    def _against(self, case: Case, runtimes: tuple[str, ...], outcome: Outcome) -> Judgement:
        expected = self.oracle.expect(case, runtimes)
        evidence = expected.evidence
        # A dispute is about values. It does not excuse an importer that gives none.
        if evidence.problem and (outcome.status == "ran" or not self.oracle.accepts(case)):
            if outcome.status != "ran":
                return Judgement("unscored", "import", evidence.problem)
            answers = {name: self.oracle.ask(case, name).outputs for name in runtimes if expected.budgets}
            sides = [n for n, each in answers.items() if each and not compare(each, outcome.outputs, expected.budgets)]
            return Judgement("unscored", "compare", evidence.problem + "".join(f"; it agrees with {n}" for n in sides))
        judgement = verdict.of_valid(case, evidence, expected.budgets, self.importer, outcome)
        if judgement.verdict == "wrong-value" and self._is_noise(case, expected, outcome):
            why = "the model is ill-conditioned on these inputs: their last bits move its outputs as far"
            return Judgement("unscored", "compare", f"{why} ({judgement.message})")
        return judgement

    def _is_noise(self, case: Case, expected: Expectation, outcome: Outcome) -> bool:
        """Whether rounding alone explains a difference. A lone operator has no rounding before it."""
        if all(isinstance(budget, Budget) and budget.steps == 1 for budget in expected.budgets):
            return False
        plain, shaken = self.oracle.run(case), self.oracle.run(_jittered(case))
        if shaken.status != "ran":
            return False
        for position, budget in enumerate(expected.budgets):
            a, b, wanted, given = (
                [[values[position]] for values in each]
                for each in (plain.outputs, shaken.outputs, expected.evidence.expected, outcome.outputs)
            )
            moved = distance(a, b)
            wider = Within("noise", atol=4 * moved if math.isfinite(moved) else 0)
            if compare(wanted, given, [budget]) and compare(wanted, given, [wider]):
                return False
        return True

    def close(self) -> None:
        self.worker.close()
