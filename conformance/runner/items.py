"""The pytest items of a run, and the workers that the items of one process share."""

import dataclasses
import random
from functools import cached_property
from pathlib import Path
from typing import Any

import pytest

from conformance import environments
from conformance.authoring.case import Entry
from conformance.corpus.selection import entries_of, families_of
from conformance.errors import SuiteError, explained
from conformance.execution import confine
from conformance.execution.supervisor import Limits, describe
from conformance.judging.oracles import Oracles
from conformance.results import baseline as baselines
from conformance.results.details import CaseInfo
from conformance.results.result import FAILURES, Result
from conformance.runner.batch import Prepared, prepare
from conformance.runner.job import Batch, Job, setting_of
from conformance.runner.trial import Trial

PROPERTY = "onnx-conformance"
"""The user property in which an item's results travel to the controlling process."""
REMOTE = "onnx-conformance-remote"
"""The key under which an xdist process is told its gateway's address. It is empty for a local one."""


class Bench:
    """A pytest plugin in each process that runs items."""

    def __init__(self, config: pytest.Config, job: Job) -> None:
        self.job, self._options = job, config.option
        self._limits = Limits(config.option.case_timeout, config.option.case_memory << 20)
        self.baseline = baselines.parse(job.baseline) if job.baseline else None
        self._remote = getattr(config, "workerinput", {}).get(REMOTE)
        if self._remote == "":
            confine.end_with_parent()
        self.cpu = ""
        """Of a remote machine."""
        self._oracles = Oracles(self._limits)
        self._trials: dict[str, Trial] = {}
        self._entries: dict[str, Entry] = {}
        self._prepared: tuple[Batch | None, list[Prepared]] = (None, [])
        self._outputs: dict[str, str] = {}
        """The lines of the last batch's outputs, by key. Importers often agree to the bit."""

    @cached_property
    def _target(self) -> environments.Target:
        target = environments.resolve(self._options.env, self._options.python)
        if self._remote:
            host = describe(target)
            if other := [key for key, value in setting_of(target, host).items() if value != self.job.setting[key]]:
                raise SuiteError(f"{self._remote} differs from this machine in '{target.name}': {', '.join(other)}")
            self.cpu = host["cpu"]
        return target

    def _prepare(self, batch: Batch) -> list[Prepared]:
        """The scheduler sends a batch's items to one process in a row, so the last batch is worth keeping."""
        if self._prepared[0] is not batch:
            if not self._entries.keys() >= set(batch.ids):
                # A remote has the bundled cases in a place of its own.
                paths = tuple(path for path in self.job.selection.paths if Path(path).exists())
                family = families_of(self.job.selection.cases, paths).get(batch.family)
                self._entries = {entry.id: entry for entry in entries_of(family, batch.quick)} if family else {}
            if gone := [case_id for case_id in batch.ids if case_id not in self._entries]:
                where = f"is missing on {self._remote}" if self._remote else "disappeared while the run was going on"
                raise SuiteError(f"the case {gone[0]} {where}")
            self._prepared = batch, prepare([self._entries[case_id] for case_id in batch.ids], self._oracles)
            self._outputs = {}
        return self._prepared[1]

    def trial(self, importer: str) -> Trial:
        if importer not in self._trials:
            adapter = self.job.importers[importer]
            self._trials[importer] = Trial(self._target, importer, adapter, self._limits, self.baseline, True)
        return self._trials[importer]

    def run(self, batch: Batch, importer: str) -> tuple[list[Result], str, str]:
        """The results, and the lines for `cases.jsonl` and `outputs.jsonl` that this process has not given yet."""
        done, first = self.job.done.get(importer, {}), self._prepared[0] is not batch
        left = [p for p in self._prepare(batch) if p.case is None or done.get(p.id) != p.case.digest]
        if self._options.shuffle is not None:
            random.Random(f"{self._options.shuffle} {batch.name}").shuffle(left)
        cases = [CaseInfo.of(p.case, batch.family).line() for p in self._prepare(batch) if first and p.case]
        given = len(self._outputs)
        results = list(self.trial(importer).run(left, self._outputs))
        return results, "".join(cases), "".join(list(self._outputs.values())[given:])

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Any:
        report = yield
        if isinstance(collector, pytest.Session):
            for batch in self.job.batches:
                group = BatchGroup.from_parent(collector, name=batch.name, nodeid=batch.name)
                group.bench, group.batch = self, batch
                report.result.append(group)
        return report

    def pytest_unconfigure(self) -> None:
        self._oracles.close()
        for trial in self._trials.values():
            trial.worker.close()


class BatchGroup(pytest.Collector):
    bench: Bench
    batch: Batch

    def collect(self) -> list[pytest.Item]:
        return [BatchItem.from_parent(self, name=importer) for importer in self.bench.job.importers]


class BatchItem(pytest.Item):
    """One importer on one batch. It fails on a surprise, and is an xfail if all its failures are known."""

    parent: BatchGroup

    def runtest(self) -> None:
        bench = self.parent.bench
        record: dict[str, Any] = {"importer": self.name}
        self.user_properties.append((PROPERTY, record))
        try:
            results, record["cases"], record["outputs"] = bench.run(self.parent.batch, self.name)
        except (SuiteError, OSError) as error:
            record["fault"] = explained(error)
            raise pytest.fail.Exception(explained(error), pytrace=False) from None
        record["results"] = [dataclasses.asdict(result) for result in results]
        record["settings"], record["cpu"] = bench.trial(self.name).worker.about["settings"], bench.cpu

        failures = [result for result in results if result.verdict in FAILURES]
        if bench.baseline:
            red = [result for result in results if bench.baseline.standing(result) == "changed"]
        else:
            red = failures if self.config.option.gate == "failures" else []
        red = list(dict.fromkeys(red + [result for result in results if result.verdict == "harness-error"]))
        if red:
            lines = [f"{result.case}: {result.state}: {' '.join(result.message.split())}" for result in red]
            pytest.fail("\n".join([*lines, f"To accept these verdicts: {bench.job.accept}"]), pytrace=False)
        if failures:
            pytest.xfail(f"{len(failures)} of {len(results)} cases fail and do not gate")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if excinfo.errisinstance(pytest.fail.Exception) else super().repr_failure(excinfo)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.nodeid
