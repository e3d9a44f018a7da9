"""Asking the checker and the two runtimes about cases, in workers of the driver's own interpreter."""

from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

from conformance.authoring.case import Case, Leeway
from conformance.corpus.cache import Slot, stamp
from conformance.environments import resolve
from conformance.execution.supervisor import Limits, Outcome, Supervisor
from conformance.judging import evidence
from conformance.judging.budget import Budget, budgets
from conformance.judging.evidence import Evidence
from conformance.worker import wire
from conformance.worker.adapters import UNOPTIMIZED_ONNXRUNTIME

_ADAPTERS = {"checker": "checker", "onnxruntime": UNOPTIMIZED_ONNXRUNTIME, "reference": "reference"}


@cache
def _stamp() -> str:
    """Of everything but the case that an oracle's answer depends on."""
    return stamp([Path(wire.__file__).parent])


class Oracles:
    def __init__(self, limits: Limits) -> None:
        target = resolve(None, None)
        # A tight limit is meant for the importers.
        limits = Limits(max(limits.seconds, Limits.seconds), max(limits.memory, Limits.memory))
        self._workers = {name: Supervisor(target, adapter, limits) for name, adapter in _ADAPTERS.items()}
        self.unsettled = 0
        """How many of the cases weighed had an answer that may differ next time, such as a timeout."""

    def ask(self, case: Case) -> dict[str, Outcome]:
        outcomes = {}
        for name, worker in self._workers.items():
            outcomes[name] = worker.execute(case)
            if outcomes[name].status == "crash" and not outcomes[name].fresh:
                outcomes[name] = worker.execute(case)
        return outcomes

    def weigh(self, cases: Sequence[Case], allowed: Mapping[str, Sequence[Budget | Leeway]]) -> dict[str, Evidence]:
        """The evidence for each case and twin, by id. The oracles' answers are cached by digest.

        `allowed` has the budgets of the cases by id. A twin need not be among them.
        """
        twins = [case.invalid.twin for case in cases if case.invalid and case.invalid.twin]
        ordered = {case.id: case for case in sorted([*twins, *cases], key=lambda case: case.invalid is not None)}
        slot = Slot("oracles", _stamp(), ordered)
        stored, keep = slot.load() or {}, {}
        found: dict[str, Evidence] = {}
        for case in ordered.values():
            if case.digest in stored:
                outcomes = {name: Outcome(*fields) for name, fields in stored[case.digest].items()}
            else:
                outcomes = self.ask(case)
            if all(outcome.status not in ("timeout", "fault") for outcome in outcomes.values()):
                keep[case.digest] = {n: [o.status, o.stage, o.message, o.outputs] for n, o in outcomes.items()}
            else:
                self.unsettled += 1
            checker = outcomes.pop("checker")
            if case.invalid:
                twin = found[case.invalid.twin.id] if case.invalid.twin else None
                found[case.id] = evidence.of_invalid(case, checker, outcomes, twin)
            else:
                found[case.id] = evidence.of_valid(case, allowed.get(case.id) or budgets(case), checker, outcomes)
        if keep.keys() != stored.keys():
            slot.store(keep)
        return found

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
