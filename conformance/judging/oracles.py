"""Asks the checker and the two runtimes about cases, in workers of the driver's own interpreter."""

from collections.abc import Mapping, Sequence

from conformance.core.cache import Slot, worker_stamp
from conformance.core.case import Case, Leeway
from conformance.core.description import Limits
from conformance.environments import resolve
from conformance.failures.budgets import Budget
from conformance.failures.verdicts import Stage
from conformance.judging import evidence
from conformance.judging.budget import budgets_of
from conformance.judging.evidence import Evidence
from conformance.supervision.outcome import Outcome
from conformance.supervision.supervisor import Supervisor
from conformance.worker.adapters.onnxruntime import UNOPTIMIZED
from conformance.worker.adapters.reference import FRUGAL

RUNTIMES = ("onnxruntime", "reference")
_ADAPTERS = {
    "checker": "checker",
    "onnxruntime": UNOPTIMIZED,
    "reference": FRUGAL,
    "onnx tools": ".onnx_tools:OnnxTools",
}
_CACHE_BYTES = 256 << 20
"""The answers for the full tier take a small part of this. Those for a user's cases can be of any number and size."""


class Oracles:
    def __init__(self, limits: Limits) -> None:
        """Each worker starts when it is first asked. A tight limit is meant for the importers, so it is ignored."""
        target, self.limits = resolve(None, None), limits.at_least(Limits())
        self._workers = {name: Supervisor(target, adapter, self.limits) for name, adapter in _ADAPTERS.items()}
        self.unsettled = 0
        """This many of the cases weighed had an answer that may differ next time, such as a timeout."""
        self._written: Slot | None = None

    def execute(self, name: str, case: Case, seconds: float | None = None) -> Outcome:
        return self._workers[name].execute_confirmed(case, seconds)

    def ask(self, case: Case) -> dict[str, Outcome]:
        return {name: self.execute(name, case) for name in ("checker", *RUNTIMES)}

    def weigh(self, cases: Sequence[Case], allowed: Mapping[str, Sequence[Budget | Leeway]]) -> dict[str, Evidence]:
        """Returns the evidence for each case and twin, by id. The oracles' answers are cached by digest.

        `allowed` has the budgets of the cases by id. A twin need not be among them.
        """
        twins = [case.invalid.twin for case in cases if case.invalid and case.invalid.twin]
        ordered = {case.id: case for case in sorted([*twins, *cases], key=lambda case: case.invalid is not None)}
        slot = Slot("oracles", worker_stamp(), ordered)
        stored, keep = slot.load() or {}, {}
        found: dict[str, Evidence] = {}
        for case in ordered.values():
            if case.digest in stored:
                outcomes = {
                    n: Outcome(status, Stage(at), *rest) for n, (status, at, *rest) in stored[case.digest].items()
                }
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
                found[case.id] = evidence.of_valid(case, allowed.get(case.id) or budgets_of(case), checker, outcomes)
        if keep.keys() != stored.keys():
            slot.store(keep)
            self._written = slot
        return found

    def stop(self) -> None:
        """Ends the workers. The next question starts them again."""
        for worker in self._workers.values():
            worker.stop()

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
        if self._written:
            self._written.trim(_CACHE_BYTES)
