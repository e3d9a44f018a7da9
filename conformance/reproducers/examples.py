"""Building a result's case again, with its expected values, from the corpus that its run names."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from conformance.core.case import TIERS, Entry
from conformance.core.errors import SuiteError
from conformance.corpus.selection import entries_of, families_of
from conformance.judging.oracles import Oracles
from conformance.results.details import CaseInfo
from conformance.running.batch import Prepared, batched, prepare


def _entries(source: str | None, family: str, ids: set[str]) -> list[Entry]:
    """Returns the entries with these ids. The full tier is slow to list, so the smaller ones are tried first."""
    families = families_of(source)
    homes = (
        [families[family]] if family in families else [f for f in families.values() if min(ids).startswith(f.prefix)]
    )
    found: dict[str, Entry] = {}
    for tier in TIERS:
        for home in homes if ids - found.keys() else ():
            found |= {entry.id: entry for entry in entries_of(home, tier) if entry.id in ids}
    return [found[case] for case in sorted(found)]


def rebuild(
    source: str | None, wanted: Sequence[CaseInfo], oracles: Oracles
) -> Iterator[tuple[CaseInfo, Prepared | str]]:
    """Yields each case as the run had it, or the reason why it cannot be had."""
    by_family: dict[str, list[CaseInfo]] = defaultdict(list)
    for info in wanted:
        by_family[info.family].append(info)
    for family, infos in by_family.items():
        try:
            entries = _entries(source, family, {info.case for info in infos})
        except SuiteError as error:
            yield from ((info, f"its source cannot be loaded: {error}") for info in infos)
            continue
        built = {prepared.id: prepared for batch in batched(entries) for prepared in prepare(batch, oracles)}
        for info in infos:
            prepared = built.get(info.case)
            if prepared is None:
                yield info, "the corpus no longer has this case"
            elif prepared.case is None:
                yield info, f"it no longer builds: {prepared.evidence.fault}"
            elif prepared.case.digest != info.digest:
                yield info, "the case has changed since this run"
            elif why := prepared.evidence.problem or prepared.evidence.fault:
                yield info, f"it is no longer scored: {why}"
            else:
                yield info, prepared
