"""One importer on the cases of a batch."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from conformance.authoring.case import Case, Unspecified
from conformance.authoring.models import model
from conformance.environments import Target
from conformance.errors import SuiteError
from conformance.execution.supervisor import Limits, Outcome, Supervisor
from conformance.judging import verdict
from conformance.judging.budget import Budget
from conformance.judging.compare import compare
from conformance.results.baseline import Baseline
from conformance.results.details import output_line
from conformance.results.result import FAILURES, WRONG_ANSWERS, Result
from conformance.runner.batch import Prepared

_TRIVIAL_SECONDS = 300


@cache
def _trivial() -> Case:
    x = np.array([[[[-1, 2], [3, -4]]]], np.float32)
    graph = "trivial (float[1,1,2,2] x) => (float[1,1,2,2] y) { y = Relu(x) }"
    return Case("trivial", model(graph, 11), ({"x": x},), ([np.maximum(x, 0)],))


def _worth_keeping(result: Result, prepared: Prepared) -> bool:
    """Exact outputs that pass are the expected ones, and open ones say nothing."""
    if result.verdict != "pass" or any(isinstance(budget, Unspecified) for budget in prepared.budgets):
        return result.verdict in WRONG_ANSWERS
    return any(budget != Budget() for budget in prepared.budgets)


class Trial:
    def __init__(self, target: Target, importer: str, adapter: str, limits: Limits, baseline: Baseline | None) -> None:
        self._importer, self._baseline, self._where = importer, baseline, target.name
        self.worker = Supervisor(target, adapter, limits)
        self._proven = False

    def _prove(self) -> None:
        """A broken environment must not look like an importer that fails every case."""
        case = _trivial()
        outcome = self.worker.execute(case, _TRIVIAL_SECONDS)
        mismatch = compare(case.stated or (), outcome.outputs, [Budget()]) if outcome.status == "ran" else outcome
        if mismatch:
            cause = " ".join(mismatch.message.split())
            raise SuiteError(f"{self._importer} is broken in '{self._where}': it fails on a lone Relu: {cause}")
        self.worker.used, self._proven = False, True

    def run(self, batch: Sequence[Prepared], outputs: dict[str, str] | None = None) -> Iterator[Result]:
        """The lines for `outputs.jsonl` are added to `outputs` by their keys, if it is given."""
        if not self._proven:
            self._prove()
        outcomes: dict[str, Outcome] = {}
        for prepared in batch:
            result = self._judge(prepared, outcomes)
            if prepared.id in outcomes and not outcomes[prepared.id].fresh and self._in_doubt(result):
                self.worker.stop()
                del outcomes[prepared.id]
                result = self._judge(prepared, outcomes)
            if outputs is not None and _worth_keeping(result, prepared):
                key, outputs[key] = output_line(outcomes[prepared.id].outputs)
                result = replace(result, output=key)
            yield result

    def _in_doubt(self, result: Result) -> bool:
        """Whether to ask a fresh worker, in case an earlier model damaged this one."""
        standing = self._baseline.standing(result) if self._baseline else "new"
        fatal = result.verdict in ("crash", "timeout")
        return (fatal and standing != "expected") or (result.verdict in FAILURES and standing == "changed")

    def _judge(self, prepared: Prepared, outcomes: dict[str, Outcome]) -> Result:
        def execute(case: Case) -> Outcome:
            if case.id not in outcomes:
                outcomes[case.id] = self.worker.execute(case)
            return outcomes[case.id]

        case, evidence = prepared.case, prepared.evidence
        if case is None:
            return Result(prepared.id, "", self._importer, "harness-error", "import", evidence.fault)
        judgement = verdict.before_running(case, evidence, self.worker.about["onnx"])
        if judgement is None and case.invalid:
            twin = execute(case.invalid.twin) if case.invalid.twin else None
            judgement = verdict.of_invalid(case, evidence, self._importer, execute(case), twin)
        elif judgement is None:
            judgement = verdict.of_valid(case, evidence, prepared.budgets, self._importer, execute(case))
        seconds = round(outcomes[case.id].seconds, 4) if case.id in outcomes else 0
        return Result(case.id, case.digest, self._importer, *judgement, seconds, "+".join(evidence.sources))
