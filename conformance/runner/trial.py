"""One importer on the cases of a batch."""

import re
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
from conformance.judging.evidence import Evidence
from conformance.judging.verdict import Judgement
from conformance.results.baseline import Baseline
from conformance.results.details import output_line
from conformance.results.result import FAILURES, WRONG_ANSWERS, Result
from conformance.runner.batch import Prepared

_TRIVIAL_SECONDS = 300
_FORK_SECONDS = 10
"""What a fork gets on top of ten times the case's own time, before it counts as stuck."""
_FORK_MISTAKES = 3
"""Forks are given up once a restarted worker has contradicted this many."""


@cache
def _trivial() -> Case:
    x = np.array([[[[-1, 2], [3, -4]]]], np.float32)
    graph = "trivial (float[1,1,2,2] x) => (float[1,1,2,2] y) { y = Relu(x) }"
    return Case("trivial", model(graph, 11), ({"x": x},), ([np.maximum(x, 0)],))


def of_import_only(case: Case) -> Judgement:
    """The verdict where an importer that runs nothing has taken the case."""
    if case.invalid:
        return Judgement("unscored", "import", "only the import was judged: running it might still be refused")
    return Judgement("pass", "import", "only the import was judged: no output was computed or compared")


def _kind(result: Result) -> tuple[str, str]:
    """Failures of one kind have one state and, numbers aside, one message. Each wrong answer is a kind of its own."""
    return result.state, result.case if result.verdict in WRONG_ANSWERS else re.sub(r"[\d,]+", "", result.message)


def _worth_keeping(result: Result, prepared: Prepared) -> bool:
    """Exact outputs that pass are the expected ones, and open ones say nothing."""
    if result.verdict != "pass" or any(isinstance(budget, Unspecified) for budget in prepared.budgets):
        return result.verdict in WRONG_ANSWERS
    return any(budget != Budget() for budget in prepared.budgets)


class Trial:
    def __init__(
        self, target: Target, importer: str, adapter: str, limits: Limits, baseline: Baseline | None, wary: bool = False
    ) -> None:
        """A `wary` trial looks for damage from earlier cases behind every new kind of failure, not only crashes."""
        self._importer, self._baseline, self._where = importer, baseline, target.name
        self.worker = Supervisor(target, adapter, limits, spare=wary)
        self._proven, self._wary, self._fork_mistakes = False, wary, 0
        self._cleared: set[tuple[str, str]] = set()
        """The kinds of failure that were no damage."""
        self._passed = Prepared("trivial", _trivial(), Evidence(["statement"], _trivial().stated or ()), [Budget()])
        """The last valid case that passed."""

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
            if result.verdict in FAILURES and not outcomes[prepared.id].fresh:
                result = self._confirmed(result, prepared, outcomes)
            if result.verdict == "pass" and prepared.case and not prepared.case.invalid:
                self._passed = prepared
            if outputs is not None and _worth_keeping(result, prepared):
                key, outputs[key] = output_line(outcomes[prepared.id].outputs)
                result = replace(result, output=key)
            yield result

    def _confirmed(self, result: Result, prepared: Prepared, outcomes: dict[str, Outcome]) -> Result:
        """A used worker's failure, or what a fresh worker does if an earlier model may have damaged this one.

        A restart can take seconds. So a fork of the unused worker is asked first, or else the last pass is tried
        again. Neither gives a verdict: they only decide whether to restart.
        """
        standing = self._baseline.standing(result) if self._baseline else "new"
        fatal, forks = result.verdict in ("crash", "timeout"), self.worker.about["spare"]
        forks = forks and not fatal and self._fork_mistakes < _FORK_MISTAKES
        settled = not self._wary or _kind(result) in self._cleared
        if standing == "expected" or (standing == "new" and settled and not fatal):
            return result
        if forks:
            assert prepared.case
            again = self.worker.execute_in_fork(prepared.case, _trivial(), _FORK_SECONDS + 10 * result.seconds)
            sound = self._judge(prepared, outcomes | {prepared.id: again}).state == result.state
        else:
            sound = standing == "new" and not fatal and self._judge(self._passed, {}).verdict == "pass"
        if not sound:
            self.worker.stop()
            del outcomes[prepared.id]
            fresh = self._judge(prepared, outcomes)
            self._fork_mistakes += forks and fresh.state == result.state
            result = fresh
        self._cleared.add(_kind(result))
        return result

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
        if case.id in outcomes and outcomes[case.id].import_only:
            judgement = of_import_only(case)
        seconds = round(outcomes[case.id].seconds, 4) if case.id in outcomes else 0
        return Result(case.id, case.digest, self._importer, *judgement, seconds, "+".join(evidence.sources))
