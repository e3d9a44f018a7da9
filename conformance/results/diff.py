"""What differs between two runs."""

from dataclasses import dataclass

from conformance.results.result import Result
from conformance.results.run import Run


@dataclass(frozen=True)
class Diff:
    verdicts: list[tuple[Result, Result]]
    """The same case and importer, with another verdict or another failing stage."""
    added: list[str]
    removed: list[str]
    changed: list[str]
    """Cases whose model or inputs differ, so that their verdicts cannot be compared."""
    only_in_a: list[str]
    only_in_b: list[str]
    """Importers."""
    compared: int
    unmatched: int
    """Results of a shared case and a shared importer that one run lacks."""

    @property
    def is_empty(self) -> bool:
        return not (self.verdicts or self.added or self.removed or self.changed or self.unmatched)


def diff(a: Run, b: Run) -> Diff:
    before, after = a.digests, b.digests
    same = {case for case in before.keys() & after.keys() if before[case] == after[case]}
    importers_a, importers_b = ({importer for _, importer in run.results} for run in (a, b))
    shared = importers_a & importers_b
    pairs = [(a.results[key], b.results[key]) for key in sorted(a.results.keys() & b.results.keys()) if key[0] in same]
    return Diff(
        verdicts=[(old, new) for old, new in pairs if old.state != new.state],
        added=sorted(after.keys() - before.keys()),
        removed=sorted(before.keys() - after.keys()),
        changed=sorted((before.keys() & after.keys()) - same),
        only_in_a=sorted(importers_a - shared),
        only_in_b=sorted(importers_b - shared),
        compared=len(pairs),
        unmatched=sum(case in same and importer in shared for case, importer in a.results.keys() ^ b.results.keys()),
    )
