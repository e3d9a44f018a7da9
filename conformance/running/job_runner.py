"""Running a job's batches in one process, which keeps one worker for each importer."""

import random
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from conformance import environments
from conformance.core.case import Entry
from conformance.core.errors import SuiteError
from conformance.core.result import Result
from conformance.corpus.selection import entries_of, families_of
from conformance.judging.inspector import Inspector
from conformance.judging.model_judge import ModelJudge
from conformance.judging.oracles import Oracles
from conformance.judging.session import ImporterSession
from conformance.results.details import CaseInfo
from conformance.running.attribution import Attribution
from conformance.running.batch import Prepared, prepare
from conformance.running.importer_runner import ImporterRunner
from conformance.running.job import Batch, Job, describe_run
from conformance.worker.variables import Start

_SAME_ON_ALL_MACHINES = ("os", "python", "packages", "emulated", "machine", "qemu", "driver")


@dataclass(frozen=True)
class BatchResults:
    """One importer gave these on one batch. `cases`, `outputs` and `traces` are new lines for those files."""

    importer: str
    results: list[Result]
    cases: str
    outputs: str
    traces: str
    settings: dict[str, Any]
    remote_cpu: str

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"results": [result.to_json() for result in self.results]}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "BatchResults":
        return replace(cls(**fields), results=[Result.from_json(result) for result in fields["results"]])


class JobRunner:
    def __init__(self, job: Job, remote: str = "") -> None:
        """`remote` is the address of this machine, if it is not the controlling one."""
        self.job, self._remote, self._remote_cpu = job, remote, ""
        self._open = ExitStack()
        self._oracles = self._open.enter_context(closing(Oracles(job.about.limits)))
        self._start = Start(precision=job.about.precision, sources=tuple(job.about.policy.sources))
        self._runners: dict[str, ImporterRunner] = {}
        self._attributions: dict[str, Attribution] = {}
        self._entries: dict[str, Entry] = {}
        self._batch: Batch | None = None
        self._prepared: list[Prepared] = []
        self._outputs: dict[str, str] = {}
        self._traces: dict[str, str] = {}

    @cached_property
    def _target(self) -> environments.Target:
        target, about = environments.resolve(self.job.env, self.job.python, self.job.cpu), self.job.about
        if self._remote:
            here = describe_run(target, about.adapters, about.limits)
            if other := here.differences(about, _SAME_ON_ALL_MACHINES):
                raise SuiteError(f"{self._remote} differs from this machine in '{target.name}': {', '.join(other)}")
            self._remote_cpu = here.cpu
        return target

    @cached_property
    def _sessions(self) -> dict[str, ImporterSession]:
        target, limits = self._target, self.job.about.limits
        sessions = {
            importer: ImporterSession(target, importer, adapter, limits, spare=True, start=self._start)
            for importer, adapter in self.job.about.adapters.items()
        }
        return {importer: self._open.enter_context(closing(session)) for importer, session in sessions.items()}

    def start_ahead(self) -> None:
        """Starts the importers' workers without waiting for them."""
        for session in self._sessions.values():
            session.worker.start_ahead()

    def _prepare(self, batch: Batch) -> list[Prepared]:
        if not self._entries.keys() >= set(batch.ids):
            selection = self.job.about.selection
            paths = tuple(path for path in selection.paths if Path(path).exists())  # A remote has them elsewhere.
            family = families_of(selection.cases, paths).get(batch.family)
            self._entries = {entry.id: entry for entry in entries_of(family, batch.tier)} if family else {}
        if gone := [case_id for case_id in batch.ids if case_id not in self._entries]:
            where = f"is missing on {self._remote}" if self._remote else "disappeared while the run was going on"
            raise SuiteError(f"the case {gone[0]} {where}")
        return prepare([self._entries[case_id] for case_id in batch.ids], self._oracles)

    def run(self, batch: Batch, importer: str) -> BatchResults:
        """All importers get a batch in a row, so it is prepared once, and outputs that they share are sent once."""
        about, cases = self.job.about, ""
        if batch is not self._batch:
            self._prepared, self._batch, self._outputs, self._traces = self._prepare(batch), batch, {}, {}
            cases = "".join(CaseInfo.of(p.case, batch.family).line() for p in self._prepared if p.case)
        done, outputs_sent, traces_sent = self.job.done.get(importer, {}), len(self._outputs), len(self._traces)
        left = [p for p in self._prepared if p.case is None or done.get(p.id) != f"{p.case.digest} {p.basis}"]
        if about.shuffle is not None:
            random.Random(f"{about.shuffle} {batch.name}").shuffle(left)
        if importer not in self._runners:
            self._runners[importer] = ImporterRunner(self._sessions[importer], self.job.expectations)
        runner = self._runners[importer]
        results = list(runner.run(left, self._outputs, self._traces))
        results = [self._blamed(prepared, result) for prepared, result in zip(left, results, strict=True)]
        reasons = [about.policy.excludes(p.case) if p.case else "" for p in left]
        results = [replace(r, out_of_scope=why) if why else r for r, why in zip(results, reasons, strict=True)]
        traces = "".join(list(self._traces.values())[traces_sent:])
        outputs = "".join(list(self._outputs.values())[outputs_sent:])
        return BatchResults(importer, results, cases, outputs, traces, runner.session.worker.settings, self._remote_cpu)

    def _blamed(self, prepared: Prepared, result: Result) -> Result:
        if result.importer not in self._attributions:
            adapter, limits = self.job.about.adapters[result.importer], self.job.about.limits
            judge = ModelJudge(self._target, result.importer, adapter, Inspector(self._oracles), limits, self._start)
            self._attributions[result.importer] = self._open.enter_context(closing(Attribution(judge)))
        return self._attributions[result.importer].blame(prepared, result)

    def close(self) -> None:
        self._open.close()
