"""Computes scores in which every operator weighs the same, however many cases it has."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean

from conformance.core.result import FAILURES
from conformance.report.findings.grouping import subject_of
from conformance.results.shards import Merged

Tallies = dict[str, dict[str, Counter[str]]]
"""The verdicts are counted by operator or family, and then by importer."""


@dataclass(frozen=True)
class Score:
    operator_score: float | None
    """This is the mean, over the operators, of the share of their scored cases that pass."""
    operators: int
    model_score: float | None
    """This is the same mean over the families of models."""
    families: int
    passed: int
    scored: int
    unscored: int

    @property
    def headline(self) -> float | None:
        return self.model_score if self.operator_score is None else self.operator_score


def scored(counts: Counter[str]) -> int:
    return counts["pass"] + sum(counts[verdict] for verdict in FAILURES)


def percent(share: float | None) -> str:
    """Formats a share, and never rounds it up to 100% or down to 0%."""
    if share is None:
        return "no score"
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"


def tallies(run: Merged) -> Tallies:
    found: Tallies = defaultdict(lambda: defaultdict(Counter))
    subjects = {case: subject_of(info) for case, info in run.cases.items()}
    for result in run.results.values():
        found[subjects[result.case]][result.importer][result.verdict] += 1
    return {subject: dict(row) for subject, row in found.items()}


def scores(run: Merged, counted: Tallies) -> dict[str, Score]:
    """Returns the score of each importer that has a result."""
    operators, found = {info.operator for info in run.cases.values()}, {}
    for importer in run.importers:
        cells = {subject: row[importer] for subject, row in counted.items() if importer in row}
        shares = {subject: counts["pass"] / scored(counts) for subject, counts in cells.items() if scored(counts)}
        own, models = ([s for name, s in shares.items() if (name in operators) is kind] for kind in (True, False))
        if total := sum(cells.values(), Counter[str]()):
            means = [fmean(values) if values else None for values in (own, models)]
            counts = total["pass"], scored(total), total.total() - scored(total)
            found[importer] = Score(means[0], len(own), means[1], len(models), *counts)
    return found
