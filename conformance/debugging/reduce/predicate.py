"""The workers that a reduction asks: the importer in each environment, and a runtime that shows values."""

import re
import time
from collections.abc import Sequence

from conformance.core.case import Case, Value
from conformance.core.result import Result
from conformance.debugging.reduce.budget import Costs
from conformance.failures.verdicts import Stage, Verdict
from conformance.judging.model_judge import ModelJudge
from conformance.judging.oracles import RUNTIMES, Oracles

_LEAST_SECONDS, _SLOWDOWN = 5, 20
_NO_SUCH_DTYPE = re.compile("numpy", re.IGNORECASE)


class Observer:
    """The observer runs every candidate first, with a short deadline: a careless edit can make a loop endless."""

    def __init__(self, oracles: Oracles) -> None:
        self._oracles, self._seconds, self._strict = oracles, float(_LEAST_SECONDS), True

    def calibrate(self, case: Case) -> None:
        """onnx.reference lets much through, so it has a say only in a model that onnxruntime does not run."""
        outcome = self._oracles.execute("onnxruntime", case)
        self._strict = outcome.status == "ran"
        outcome = outcome if self._strict else self._oracles.execute("reference", case)
        self._seconds = _LEAST_SECONDS + _SLOWDOWN * outcome.seconds

    def __call__(self, case: Case) -> Sequence[list[Value]] | None:
        outcome = self._oracles.execute("onnxruntime", case, self._seconds)
        if outcome.status not in ("ran", "timeout") and (not self._strict or _NO_SUCH_DTYPE.search(outcome.message)):
            outcome = self._oracles.execute("reference", case, self._seconds)
        return outcome.outputs if outcome.status == "ran" else None


def _has_same_verdict(before: Result, now: Result) -> bool:
    """Says whether two results have one state. A wrong answer must not come to rest on fewer runtimes."""
    backers = [set(result.evidence.split("+")) & set(RUNTIMES) for result in (before, now)]
    return before.state == now.state and (not now.verdict.is_wrong_answer or backers[0] <= backers[1])


def _has_same_site(before: Result, now: Result) -> bool:
    return _has_same_verdict(before, now) and before.failure.site == now.failure.site


def _is_same(before: Result, now: Result) -> bool:
    return _has_same_verdict(before, now) and before.failure == now.failure


def _does_the_same(judge: ModelJudge, before: Result, case: Case) -> bool:
    """Says whether the case has the earlier result. One that hangs is soon given up, unless that is the failure."""
    early = before.verdict.is_failure and not before.stage.needs_data
    if before.verdict is not Verdict.TIMEOUT:
        judge.seconds = min(2 * _LEAST_SECONDS + _SLOWDOWN * before.seconds, judge.limits.seconds)
    try:
        return _is_same(before, judge(case, before.stage if early else Stage.RUN))
    finally:
        judge.seconds = None


class FailurePredicate:
    """A case fails if the importer does with it, in each environment, what it does with the first case."""

    def __init__(self, judges: Sequence[ModelJudge], case: Case) -> None:
        self.inspector = judges[0].inspector
        started = time.monotonic()
        found = sorted(((judge(case), judge) for judge in judges), key=lambda pair: not pair[0].verdict.is_failure)
        self.results, self.judges = [result for result, _ in found], [judge for _, judge in found]
        """An environment in which the importer fails comes first."""
        self.tries = 0
        self.costs = Costs(time.monotonic() - started, 0)

    def fails(self, case: Case) -> bool:
        started, self.tries = time.monotonic(), self.tries + 1
        try:
            return all(_does_the_same(*pair, case) for pair in zip(self.judges, self.results, strict=True))
        finally:  # the latest candidates say the most about the next ones
            self.costs = self.costs._replace(candidate=(3 * self.costs.candidate + time.monotonic() - started) / 4)

    def adopt(self, case: Case) -> bool:
        """Goes on from a renamed case, if it fails at the same site. Its messages quote the new names."""
        results = [judge(case) for judge in self.judges]
        if same := all(map(_has_same_site, self.results, results)):
            self.results = results
        return same

    def confirm(self, case: Case, fresh: bool) -> bool:
        """Judges the case with every oracle, and if `fresh`, in workers that have seen nothing else."""
        if fresh:
            self.stop()
        results = [judge(case, thorough=True) for judge in self.judges]
        if same := all(map(_is_same, self.results, results)):
            self.results = results
        return same

    def stop(self) -> None:
        for judge in self.judges:
            judge.worker.stop()
