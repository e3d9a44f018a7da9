"""The gate puts each pair of a case and an importer into one class, and decides the exit status. It is pure."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from conformance.core.result import Result, Standing
from conformance.failures.verdicts import Verdict
from conformance.results.expectations import Expectation, Expectations, expected_of

_HELD = (Standing.AS_EXPECTED, Standing.BETTER, Standing.WORSE, Standing.MAY_VARY)
"""A result of these classes was held to an expectation."""


def standing(result: Result, expected: Expectation | None) -> Standing:
    if result.verdict is Verdict.HARNESS_ERROR:
        return Standing.NOT_JUDGED
    if result.out_of_scope:
        return Standing.OUT_OF_SCOPE
    if expected is None:
        return Standing.NEW
    seen = result.varies or (result.state,)
    if result.state in expected.states and not result.varies:
        return Standing.MAY_VARY if expected.reason else Standing.AS_EXPECTED
    worse = (
        s not in expected.states and any(s.verdict.is_worse_than(e.verdict) for e in expected.states) for s in seen
    )
    return Standing.WORSE if all(worse) else Standing.MAY_VARY if result.varies else Standing.BETTER


@dataclass(frozen=True)
class Decision:
    counts: Counter[Standing]
    status: int
    ungated: list[str]
    """No result of these importers was held to an expectation."""
    refusals: list[str]
    """Each of these says why the gate cannot call the run green or red, apart from the pairs that were not judged."""


@dataclass(frozen=True)
class Gate:
    mode: str
    """This is the value of `--gate`."""
    expectations: Expectations
    has_named_baseline: bool = False

    def expected(self, result: Result) -> Expectation | None:
        return expected_of(self.expectations, result)

    def standing(self, result: Result) -> Standing:
        return standing(result, self.expected(result))

    def is_red(self, result: Result) -> bool:
        """Says whether a result makes the run red, as far as that shows without the other results."""
        found = self.standing(result)
        if found is Standing.NEW:
            return self.mode == "failures" and result.importer not in self.expectations and result.breaks_conformance
        return found is Standing.WORSE or (found is Standing.BETTER and self.mode != "regressions")

    def decide(self, results: Iterable[Result], without_result: Mapping[str, int]) -> Decision:
        """`without_result` counts, by importer, the pairs that were selected or expected and have no result."""
        counts, is_red, is_any_scored = Counter[Standing](), False, False
        importers, held, failing = set[str](), set[str](), set[str]()
        counts[Standing.NOT_JUDGED] = sum(without_result.values())
        for result in results:
            counts[found := self.standing(result)] += 1
            importers.add(result.importer)
            held.update([result.importer] if found in _HELD else [])
            failing.update([result.importer] if found is Standing.NEW and result.breaks_conformance else [])
            is_any_scored |= result.verdict.is_scored and not result.out_of_scope
            is_red |= self.is_red(result)
        ungated, refusals = sorted(importers - held), []
        if not is_any_scored and not is_red:
            refusals.append("the run judged nothing: every result is unscored or out of scope")
        elif self.mode == "failures" and not self.has_named_baseline:  # Such an importer must not fail at all.
            is_red |= not failing.isdisjoint(ungated)
        elif ungated and (self.expectations or self.has_named_baseline or self.mode == "regressions"):
            refusals.append(f"nothing was gated for {', '.join(ungated)}: no result in scope has an expectation")
        status = 2 if refusals or counts[Standing.NOT_JUDGED] else int(is_red)
        return Decision(counts, status, ungated, refusals)
