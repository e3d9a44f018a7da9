"""The pytest items of a run. One item is one importer on one batch."""

from pathlib import Path
from typing import Any

import pytest

from conformance.core.errors import SuiteError, explained
from conformance.failures.verdicts import Verdict
from conformance.results.gate import Gate
from conformance.running.job import Batch, Job
from conformance.running.job_runner import JobRunner
from conformance.supervision import confine

PROPERTY = "onnx-conformance"
"""An item's results travel to the controlling process in this user property."""
REMOTE = "onnx-conformance-remote"
"""An xdist process is told its gateway's address under this key. The address of a local one is empty."""


class Collection:
    """This plugin adds the job's batches to the session, in each process that runs items."""

    def __init__(self, config: pytest.Config, job: Job) -> None:
        remote = getattr(config, "workerinput", {}).get(REMOTE)
        if remote == "":
            confine.end_with_parent()
        self.runner = JobRunner(job, remote or "")

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Any:
        report = yield
        if isinstance(collector, pytest.Session):
            for batch in self.runner.job.batches:
                group = BatchGroup.from_parent(collector, name=batch.name, nodeid=batch.name)
                group.runner, group.batch = self.runner, batch
                report.result.append(group)
        return report

    def pytest_unconfigure(self) -> None:
        self.runner.close()


class BatchGroup(pytest.Collector):
    runner: JobRunner
    batch: Batch

    def collect(self) -> list[pytest.Item]:
        return [BatchItem.from_parent(self, name=importer) for importer in self.runner.job.about.importers]


class BatchItem(pytest.Item):
    """An item fails on a surprise, and is an xfail if all its failures are known."""

    parent: BatchGroup

    def runtest(self) -> None:
        runner, record = self.parent.runner, dict[str, Any]()
        self.user_properties.append((PROPERTY, record))
        try:
            given = runner.run(self.parent.batch, self.name)
        except (SuiteError, OSError) as error:
            record["fault"] = explained(error)
            raise pytest.fail.Exception(explained(error), pytrace=False) from None
        record.update(given.to_json())
        gate = Gate(self.config.option.conformance_gate, runner.job.expectations)
        if red := [r for r in given.results if r.verdict is Verdict.HARNESS_ERROR or gate.is_red(r)]:
            lines = [f"{result.case}: {result.state}: {' '.join(result.message.split())}" for result in red]
            pytest.fail("\n".join([*lines, f"To accept these verdicts: {runner.job.accept_command}"]), pytrace=False)
        if failures := sum(result.verdict.is_failure for result in given.results):
            pytest.xfail(f"{failures} of {len(given.results)} cases fail and do not gate")

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if excinfo.errisinstance(pytest.fail.Exception) else super().repr_failure(excinfo)

    def reportinfo(self) -> tuple[Path, None, str]:
        return self.path, None, self.nodeid
