"""Which results make a run red."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from conformance.core.result import Result
from conformance.results.baseline import Baseline


@dataclass(frozen=True)
class Gate:
    mode: str
    """This is the value of `--gate`."""
    baseline: Baseline | None

    def regressed(self, result: Result) -> bool:
        expectation = self.baseline.expectation(result) if self.baseline else None
        return bool(expectation and all(result.verdict.is_worse_than(state.verdict) for state in expectation.states))

    def is_red(self, result: Result, uncovered: Collection[str] = ()) -> bool:
        """An importer in `uncovered` is gated as if there were no baseline."""
        if result.out_of_scope:
            return False
        if self.baseline is None or result.importer in uncovered:
            return self.mode == "failures" and result.breaks_conformance
        return self.regressed(result) if self.mode == "regressions" else self.baseline.standing(result) == "changed"

    def uncovered(self, results: Iterable[Result]) -> set[str]:
        """Returns the importers of which the baseline covers none of these results."""
        is_covered: dict[str, bool] = {}
        for result in (result for result in results if not is_covered.get(result.importer)):
            is_covered[result.importer] = bool(self.baseline and self.baseline.expectation(result))
        return {importer for importer in is_covered if not is_covered[importer]}
