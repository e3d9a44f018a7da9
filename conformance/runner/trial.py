"""One importer on the cases of a batch."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import Literal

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
from conformance.results.baseline import Baseline, Standing
from conformance.results.details import output_line
from conformance.results.result import FAILURES, WRONG_ANSWERS, Result
from conformance.runner.batch import Prepared

_TRIVIAL_SECONDS = 300
_FORK_SECONDS = 10
"""What a fork gets on top of ten times the case's own time, before it counts as stuck."""
_FORK_MISTAKES = 3
"""Forks are given up once a restarted worker has contradicted this many."""

_Test = Literal["fork", "pass", "restart"]
"""A restart can take seconds, so cheaper tests decide whether one is needed. They never give a verdict.

"fork" asks a fork of the unused worker for the same case. "pass" asks this worker for a case that it should pass.
"""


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


def _refusal_in_doubt(prepared: Prepared, outcomes: dict[str, Outcome], standing: Standing) -> bool:
    """Damage can make an invalid case pass, or leave it unscored by breaking its twin."""
    if not (prepared.case and prepared.case.invalid):
        return False
    cases = filter(None, (prepared.case, prepared.case.invalid.twin))
    used = [outcomes[case.id].status for case in cases if not outcomes[case.id].fresh]
    return bool(used) if standing == "changed" else "crash" in used or "timeout" in used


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
        for prepared, result in zip(batch, self._results(batch, outcomes).values(), strict=True):
            if outputs is not None and _worth_keeping(result, prepared):
                key, outputs[key] = output_line(outcomes[result.case].outputs)
                result = replace(result, output=key)
            yield result

    def _results(self, batch: Sequence[Prepared], outcomes: dict[str, Outcome]) -> dict[int, Result]:
        """By position. Without forks, the worker's next pass clears the doubts before it, which costs nothing."""
        results: dict[int, Result] = {}
        waiting: list[int] = []
        unclear: list[int] = []
        for position, prepared in enumerate(batch):
            starts = self.worker.starts
            result = results[position] = self._judge(prepared, outcomes)
            if (test := self._test_for(result, prepared, outcomes)) == "pass":
                waiting.append(position)
            elif test:
                result = results[position] = self._confirmed(result, prepared, outcomes, test)
            if self.worker.starts != starts:
                waiting, unclear = [], unclear + waiting
            if result.verdict == "pass" and prepared.case and not prepared.case.invalid:
                self._cleared.update(_kind(results[each]) for each in waiting)
                self._passed, waiting = prepared, []
        if waiting and (not self.worker.running or not self._still_passes()):
            self.worker.stop()
            waiting, unclear = [], unclear + waiting
        self._cleared.update(_kind(results[each]) for each in waiting)
        for position in unclear:
            outcomes.pop(batch[position].id, None)
            result = results[position] = self._judge(batch[position], outcomes)
            if test := self._test_for(result, batch[position], outcomes):
                results[position] = self._confirmed(result, batch[position], outcomes, test)
        return results

    def _test_for(self, result: Result, prepared: Prepared, outcomes: dict[str, Outcome]) -> _Test | None:
        """How to find out whether an earlier model damaged the worker, if this result is in doubt."""
        standing = self._baseline.standing(result) if self._baseline else "new"
        if standing == "expected" or result.case not in outcomes:
            return None
        if result.verdict not in FAILURES:
            return "restart" if _refusal_in_doubt(prepared, outcomes, standing) else None
        if outcomes[result.case].fresh:
            return None
        if result.verdict in ("crash", "timeout"):
            return "restart"
        if standing == "new" and (not self._wary or _kind(result) in self._cleared):
            return None
        if self.worker.about["spare"] and self._fork_mistakes < _FORK_MISTAKES:
            return "fork"
        return "pass" if standing == "new" else "restart"

    def _still_passes(self) -> bool:
        return self._judge(self._passed, {}).verdict == "pass"

    def _confirmed(self, result: Result, prepared: Prepared, outcomes: dict[str, Outcome], test: _Test) -> Result:
        """The result if the test clears the worker, and otherwise that of a restarted one."""
        assert prepared.case
        if test == "fork":
            again = self.worker.execute_in_fork(prepared.case, _trivial(), _FORK_SECONDS + 10 * result.seconds)
            sound = self._judge(prepared, outcomes | {prepared.id: again}).state == result.state
        else:
            sound = test == "pass" and self._still_passes()
        if not sound:
            self.worker.stop()
            trusted = {key: o for key, o in outcomes.items() if key != prepared.id and (o.fresh or o.status == "ran")}
            fresh = self._judge(prepared, trusted)
            outcomes[prepared.id] = trusted[prepared.id]
            self._fork_mistakes += test == "fork" and fresh.state == result.state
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
