"""The hooks of the controlling process, which hand each item's results to the recording and show progress."""

from argparse import Namespace
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from conformance.core.errors import print_error
from conformance.core.progress import Progress
from conformance.core.result import Result, Standing
from conformance.core.text import printable
from conformance.plugin import gateways
from conformance.plugin.items import PROPERTY, REMOTE
from conformance.report.run_summary import change_of, summarise
from conformance.running.job import Job
from conformance.running.job_runner import BatchResults
from conformance.running.recording import Recording

_ANNOUNCED = 20


class Recorder:
    def __init__(self, config: pytest.Config, job: Job, options: Namespace) -> None:
        self._config = config
        self.recording = Recording(job, options)
        self._batch_names = {batch.name for batch in job.batches}
        self._others_failed = False  # Ordinary tests can share the pytest session.
        self._is_red, self._regressions = False, 0
        self._progress = Progress(job.about.label, self.recording.total, config.option.conformance_progress)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[PROPERTY] = self.recording.job.to_json()
        node.workerinput[REMOTE] = gateways.address(node.gateway.spec) if gateways.is_remote(node.gateway.spec) else ""

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        """All importers' items of one batch go to one process, which builds the batch once."""
        return LoadScopeScheduling(config, log)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        record: Any = dict(report.user_properties).get(PROPERTY)
        batch = report.nodeid.partition("::")[0]
        self._others_failed |= report.failed and batch not in self._batch_names
        if report.when != "call" or record is None:
            return
        try:
            if "results" in record:
                self.recording.add(batch, given := BatchResults.from_json(record))
                self._announce(given.results)
                self._progress.update(self.recording.judged)
            else:
                self._stop(record.get("fault") or f"internal error in {report.nodeid}:\n{report.longreprtext}")
            record.clear()  # pytest keeps every report.
        except OSError as error:
            self._stop(f"cannot write to {self.recording.run.folder}: {error.strerror}")

    def _announce(self, results: list[Result]) -> None:
        """Prints the first regressions while the run goes on. Reruns in new workers have confirmed them already."""
        gate = self.recording.gate
        for result in filter(gate.is_red, results):
            self._is_red = True
            if gate.standing(result) is Standing.WORSE and self._config.option.conformance_progress:
                self._regressions += 1
                if self._regressions <= _ANNOUNCED and not self.recording.is_done:
                    self._progress.say(printable(f"Worse than before: {change_of(gate, result)}"))

    def _stop(self, fault: str) -> None:
        self.recording.faults.append(fault)
        for name in ("session", "dsession"):
            if plugin := self._config.pluginmanager.get_plugin(name):
                plugin.shouldstop = fault.splitlines()[0]

    def pytest_internalerror(self, excrepr: object) -> None:
        self.recording.faults.append(f"internal error:\n{excrepr}")

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with self._progress:
            self._progress.begin("storing the results")
            is_narrowed = bool(self._config.option.keyword or (self._config.option.maxfail and self._is_red))
            session.exitstatus = self.recording.finish(is_narrowed) or int(self._others_failed)

    def pytest_unconfigure(self) -> None:
        self._progress.stop()
        recording = self.recording
        summarise(recording)
        for fault in dict.fromkeys(recording.faults):
            print_error(fault)
