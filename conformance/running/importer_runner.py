"""One importer on the cases of a batch."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from conformance.core.case import Case
from conformance.core.result import Result, Standing
from conformance.failures.budgets import Budget, Unspecified
from conformance.failures.verdicts import Stage, State, Verdict
from conformance.judging.evidence import Evidence
from conformance.judging.session import ImporterSession
from conformance.results.details import model_line, output_line, trace_line
from conformance.results.expectations import Expectations, expected_of
from conformance.results.gate import standing
from conformance.running.batch import Prepared
from conformance.running.damage import Attempt, DamageCheck
from conformance.supervision.outcome import Outcome

_RERUNS, _STEADY_CHANGES = 2, 3
"""A changed result is run this often again. A restart can take seconds, so that ends once this many changes held."""


def worth_keeping(result: Result, evidence: Evidence) -> bool:
    """Says whether a run keeps the outputs. Exact ones that pass are the expected ones, and open ones say nothing."""
    verdict, budgets = result.verdict, evidence.budgets
    if verdict is not Verdict.PASS or any(isinstance(budget, Unspecified) for budget in budgets):
        return verdict.is_wrong_answer
    return bool(result.facts.precision) or any(budget != Budget() for budget in budgets)


class ImporterRunner:
    def __init__(self, session: ImporterSession, expected: Expectations) -> None:
        """The session should have a spare worker, without which a check for damage needs a restart."""
        self.session = session
        self._damage = DamageCheck(self.session, expected)
        self._expectations = expected
        self._steady: Counter[bool] = Counter()
        """This counts the changes that reruns have borne out, by whether they are for the worse."""

    def run(self, batch: Sequence[Prepared], outputs: dict[str, str], traces: dict[str, str]) -> Iterator[Result]:
        """Yields a result for each case, and adds the lines for `outputs.jsonl` and `traces.jsonl` by their keys."""
        self.session.prove()
        outcomes: dict[str, Outcome] = {}  # A twin is often a case of the batch too, and then runs once.
        for prepared in batch:
            if prepared.case is None:
                yield Result(
                    prepared.id, "", self.session.importer, Verdict.HARNESS_ERROR, Stage.IMPORT, prepared.evidence.fault
                )
            elif ruled_out := self.session.ruled_out(prepared.case, prepared.evidence):
                yield replace(ruled_out, basis=prepared.basis)
            else:
                attempt, varies = self._rerun_if_changed(self._confirmed(prepared.case, prepared.evidence, outcomes))
                output = trace = ""
                if worth_keeping(attempt.result, attempt.evidence):
                    output, outputs[output] = output_line(attempt.outcome.outputs)
                if attempt.result.verdict.is_failure and attempt.outcome.trace:
                    trace, traces[trace] = trace_line(attempt.outcome.trace)
                after, optimized = "", attempt.outcome.optimized
                if attempt.result.verdict.is_failure and optimized and optimized.model:
                    after, traces[after] = model_line(optimized.model)
                yield replace(
                    attempt.result, output=output, trace=trace, after=after, varies=varies, basis=prepared.basis
                )

    def _rerun_if_changed(self, first: Attempt) -> tuple[Attempt, tuple[State, ...]]:
        """Returns the attempt that counts, and the states that new workers gave, if they disagree with it.

        Of two that disagree, the graver one counts, so that a lucky pass hides no finding.
        """
        found = standing(first.result, expected_of(self._expectations, first.result))
        is_worse = found is Standing.WORSE
        if found not in (Standing.WORSE, Standing.BETTER) or self._steady[is_worse] >= _STEADY_CHANGES:
            return first, ()
        for _ in range(_RERUNS):
            self.session.worker.stop()
            again = self._without_doubt(self._attempt(first.case, first.evidence, {}))
            if again.result.state != first.result.state and again.result.verdict is not Verdict.HARNESS_ERROR:
                graver = max(first, again, key=lambda each: each.result.verdict.kind.severity)
                return graver, tuple(sorted([first.result.state, again.result.state]))
        self._steady[is_worse] += 1
        return first, ()

    def _confirmed(self, case: Case, evidence: Evidence, outcomes: dict[str, Outcome]) -> Attempt:
        attempt = self._attempt(case, evidence, outcomes)
        if self._damage.needs_restart(attempt):
            self.session.worker.stop()
            for key in [key for key, o in outcomes.items() if key == case.id or not (o.fresh or o.status == "ran")]:
                del outcomes[key]
            attempt = self._attempt(case, evidence, outcomes)
        self._damage.accept(attempt)
        return self._without_doubt(attempt)

    def _without_doubt(self, attempt: Attempt) -> Attempt:
        if not attempt.result.verdict.is_wrong_answer:
            return attempt
        return replace(attempt, outcome=self.session.confirmed(attempt.case, attempt.evidence, attempt.outcome))

    def _attempt(self, case: Case, evidence: Evidence, outcomes: dict[str, Outcome]) -> Attempt:
        twin = case.invalid.twin if case.invalid else None
        for each in (twin, case):
            if each and each.id not in outcomes:
                outcomes[each.id] = self.session.worker.execute(each)
        return Attempt(case, evidence, self.session.importer, outcomes[case.id], outcomes[twin.id] if twin else None)
