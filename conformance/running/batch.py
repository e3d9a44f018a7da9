"""Building a batch of cases with their evidence."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from conformance.authoring.operators.schemas import in_force
from conformance.core.cache import Slot
from conformance.core.case import Case, Entry
from conformance.corpus.definitions import explain
from conformance.corpus.selection import Chosen, entries_of
from conformance.judging.budget import budgets_of
from conformance.judging.evidence import Evidence
from conformance.judging.oracles import Oracles
from conformance.running.frozen import freeze, freeze_evidence, thaw
from conformance.worker import wire

BATCH_SIZE = 48
"""A pytest item costs more than an onnxruntime case, so an item is one importer on this many cases."""
_FEW, _SAMPLED = 8, 8


@dataclass(frozen=True)
class Prepared:
    id: str
    case: Case | None
    """This is None if the case could not be built. The evidence then has the fault."""
    evidence: Evidence

    @cached_property
    def basis(self) -> str:
        """This hashes all that an outcome is judged against, which the case's digest leaves out."""
        twin = self.case and self.case.invalid and self.case.invalid.twin
        rule = self.case.invalid.rule if self.case and self.case.invalid else None
        content = [freeze_evidence(self.evidence), rule, twin.digest if twin else None]
        return hashlib.sha256(wire.encode(content)).hexdigest()[:8]


def batched(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    return (entries[start : start + BATCH_SIZE] for start in range(0, len(entries), BATCH_SIZE))


def batches_of(chosen: Chosen) -> list[Sequence[Entry]]:
    """Returns a family's batches. An operator's begin with its plainest case and a sample, which a run takes early."""
    if chosen.family.name not in in_force() or len(chosen.entries) <= _FEW:
        return list(batched(chosen.entries))
    quick = {entry.id for entry in entries_of(chosen.family, "quick")}
    plainest = min(chosen.entries, key=lambda entry: (entry.id not in quick, len(entry.id)))
    others = [entry for entry in chosen.entries if entry is not plainest]
    step = max(_SAMPLED, -(-len(others) // BATCH_SIZE))
    return [[plainest], others[::step], *batched([entry for place, entry in enumerate(others) if place % step])]


def prepare(entries: Sequence[Entry], oracles: Oracles) -> list[Prepared]:
    """Valid cases come first: an invalid one can leave a worker damaged."""
    if not entries or not all(entry.stamp for entry in entries):
        return _build(entries, oracles)
    slot = Slot("corpus", entries[0].stamp, ["batch", *(entry.stamp + entry.id for entry in entries)])
    if stored := slot.load():
        return [Prepared(case.id, case, evidence) for case, evidence in map(thaw, stored)]
    unsettled, batch = oracles.unsettled, _build(entries, oracles)
    if unsettled == oracles.unsettled and all(prepared.case for prepared in batch):
        slot.store([freeze(p.case, p.evidence) for p in batch if p.case])
    return batch


def _build(entries: Sequence[Entry], oracles: Oracles) -> list[Prepared]:
    built, broken = [], []
    for entry in entries:
        try:
            case = entry.build()
            built.append((case, [] if case.invalid else budgets_of(case)))
        except Exception as error:
            broken.append(Prepared(entry.id, None, Evidence(fault=explain(error))))
    built.sort(key=lambda pair: pair[0].invalid is not None)
    evidence = oracles.weigh([case for case, _ in built], {case.id: allowed for case, allowed in built})
    return [Prepared(case.id, case, evidence[case.id]) for case, _ in built] + broken


def prepare_all(chosen: Sequence[Chosen], oracles: Oracles) -> Iterator[Prepared]:
    for each in chosen:
        for entries in batches_of(each):
            yield from prepare(entries, oracles)
