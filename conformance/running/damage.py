"""Decides whether an earlier case may have damaged the worker, so that a result must be confirmed in a new one.

A restart can take seconds, so cheaper tests decide whether one is needed. They never give a verdict.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from conformance.core.case import Case
from conformance.core.result import Result
from conformance.failures.identity import Failure
from conformance.failures.verdicts import Verdict
from conformance.judging import verdict
from conformance.judging.evidence import Evidence, stated_only
from conformance.judging.session import ImporterSession, trivial_case
from conformance.results.expectations import Expectations, expected_of
from conformance.supervision.outcome import Outcome

_FORK_SECONDS = 10
"""A fork gets this much on top of ten times the case's own time, before it counts as stuck."""
_FORK_MISTAKES = 3
"""Forks are given up once a restarted worker has contradicted this many."""


@dataclass(frozen=True)
class Attempt:
    """This is what an importer did with one case, and with the valid twin of an invalid one."""

    case: Case
    evidence: Evidence
    importer: str
    outcome: Outcome
    twin: Outcome | None = None

    @cached_property
    def result(self) -> Result:
        return verdict.judge(self.case, self.evidence, self.importer, self.outcome, self.twin)


class DamageCheck:
    def __init__(self, session: ImporterSession, expectations: Expectations) -> None:
        self._session, self._expectations = session, expectations
        self._genuine: set[Failure] = set()
        self._last_pass = trivial_case(), stated_only(trivial_case())
        self._doubted_by_fork: Attempt | None = None
        self._fork_mistakes = 0

    def needs_restart(self, attempt: Attempt) -> bool:
        """Says whether the attempt must be repeated in a new worker before its result counts."""
        result = attempt.result
        expected = expected_of(self._expectations, result)
        if expected and result.state in expected.states:
            return False
        if not result.verdict.is_failure:  # Damage can make an invalid case pass, or break its twin.
            used = [each.status for each in (attempt.outcome, attempt.twin) if each and not each.fresh]
            return bool(attempt.case.invalid) and any(expected or each in ("crash", "timeout") for each in used)
        if attempt.outcome.fresh:
            return False
        if result.verdict.is_death:
            return True
        if not expected and result.failure in self._genuine:
            return False
        if self._session.worker.about["spare"] and self._fork_mistakes < _FORK_MISTAKES:
            return not self._fork_agrees(attempt)
        return bool(expected) or not self._still_passes()

    def accept(self, attempt: Attempt) -> None:
        """Learns from the attempt that counts. A wrong answer has no message to clear the next one by."""
        result, doubted, self._doubted_by_fork = attempt.result, self._doubted_by_fork, None
        self._fork_mistakes += doubted is not None and doubted.result.state == result.state
        if result.verdict is Verdict.PASS and not attempt.case.invalid:
            self._last_pass = attempt.case, attempt.evidence
        elif result.verdict.is_failure and not result.verdict.is_wrong_answer:
            self._genuine.add(result.failure)

    def _fork_agrees(self, attempt: Attempt) -> bool:
        seconds = _FORK_SECONDS + 10 * attempt.outcome.seconds
        again = self._session.worker.execute_in_fork(attempt.case, trivial_case(), seconds)
        agrees = replace(attempt, outcome=again).result.state == attempt.result.state
        self._doubted_by_fork = None if agrees else attempt
        return agrees

    def _still_passes(self) -> bool:
        case, evidence = self._last_pass
        return (
            Attempt(case, evidence, self._session.importer, self._session.worker.execute(case)).result.verdict
            is Verdict.PASS
        )
