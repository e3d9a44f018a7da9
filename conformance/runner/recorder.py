"""The controlling process's side of a run: it stores the results, shows progress and sets the exit status."""

import dataclasses
import shlex
from pathlib import Path
from typing import Any

import pytest
from xdist.scheduler import LoadScopeScheduling

from conformance.report import terminal
from conformance.results import baseline as baselines
from conformance.results.result import FAILURES, Result
from conformance.results.run import RUNS, RunWriter
from conformance.runner import order, remote
from conformance.runner.items import PROPERTY, REMOTE
from conformance.runner.job import plan


class Recorder:
    def __init__(self, config: pytest.Config, paths: list[str]) -> None:
        self._config, options = config, config.option
        job, about = plan(options, paths)
        folder = Path(options.out) if options.out else RUNS / about["env"]
        path = Path(options.baseline) if options.baseline else baselines.default_path(about)
        self._baseline = baselines.read(path) if options.baseline or path.exists() else None
        self._baseline_path = path
        if self._baseline:
            baselines.require_match(self._baseline, about, path)
        self._writer = RunWriter(folder, about, options.resume)
        self._run = self._writer.run
        done: dict[str, dict[str, str]] = {}
        for result in self._run.results.values():
            done.setdefault(result.importer, {})[result.case] = result.digest
        accept = ["onnx-conformance", "baseline", folder.as_posix()]
        accept += ["--baseline", path.as_posix()] if options.baseline else []
        stored = path.read_text(encoding="utf-8-sig") if self._baseline else None
        batches = job.batches
        if options.shuffle is not None:
            batches = order.shuffled(batches, options.shuffle)
        elif config.getoption("tx", None):
            batches = order.longest_first(batches, order.known_paces(about["env"], job.importers))
        self.job = dataclasses.replace(job, batches=batches, baseline=stored, accept=shlex.join(accept), done=done)
        self._ids = {case_id for batch in job.batches for case_id in batch.ids}
        for key in [key for key in self._run.results if key[0] not in self._ids]:
            del self._run.results[key]
        self._total = len(self._ids) * len(job.importers)
        self._batch_names = {batch.name for batch in job.batches}
        self._items_done: set[str] = set()
        self._others_failed = False  # ordinary tests can share the pytest session
        self._faults: list[str] = []
        self._progress = terminal.Progress(self._run.label, self._total, enabled=options.case_progress)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[PROPERTY] = self.job.to_json()
        node.workerinput[REMOTE] = remote.address(node.gateway.spec) if remote.is_remote(node.gateway.spec) else ""

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        """All importers' items of one batch go to one process, which builds the batch once."""
        return LoadScopeScheduling(config, log)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        record: Any = dict(report.user_properties).get(PROPERTY)
        self._others_failed |= report.failed and report.nodeid.partition("::")[0] not in self._batch_names
        if report.when != "call" or record is None:
            return
        try:
            if "results" in record:
                self._writer.note(record["importer"], record["settings"])
                self._writer.add([Result(**fields) for fields in record["results"]], record["cases"], record["outputs"])
                self._items_done.add(report.nodeid)
                if record["cpu"] and record["cpu"] not in self._run.about.setdefault("remote_cpus", []):
                    self._run.about["remote_cpus"].append(record["cpu"])
                self._progress.update(len(self._run.results))
            else:
                self._stop(record.get("fault") or f"internal error in {report.nodeid}:\n{report.longreprtext}")
            record.clear()  # pytest keeps every report
        except OSError as error:
            self._stop(f"cannot write to {self._run.folder}: {error.strerror}")

    def _stop(self, fault: str) -> None:
        self._faults.append(fault)
        for name in ("session", "dsession"):
            if plugin := self._config.pluginmanager.get_plugin(name):
                plugin.shouldstop = fault.splitlines()[0]

    def pytest_internalerror(self, excrepr: object) -> None:
        self._faults.append(f"internal error:\n{excrepr}")

    def _status(self) -> int:
        results = self._run.results.values()
        verdicts = {result.verdict for result in results}
        if not self._faults and not self._run.about["complete"] and not self._config.option.keyword:
            self._faults.append("the run is incomplete: add --resume to finish it")
        if "harness-error" in verdicts:
            self._faults.append("some cases could not be judged, through no fault of an importer")
        if not self._faults and verdicts <= {"unscored"}:
            self._faults.append("the run judged nothing: every result is unscored")
        if self._faults:
            return 2
        if self._baseline:
            return int(any(self._baseline.standing(result) == "changed" for result in results))
        return int(self._config.option.gate == "failures" and not verdicts.isdisjoint(FAILURES))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._progress.stop()
        order.remember_paces(self._run.about["env"], self.job.batches, self._run.results.values())
        # A resumed run has results of its own, but only an item sees whether their cases have changed since.
        everything = len(self._items_done) == len(self.job.batches) * len(self.job.importers)
        try:
            self._writer.finish(complete=everything and len(self._run.results) == self._total)
        except OSError as error:
            self._faults.append(f"cannot write to {self._run.folder}: {error.strerror}")
        session.exitstatus = self._status() or int(self._others_failed)

    def pytest_unconfigure(self) -> None:
        self._progress.stop()
        terminal.summarise(self._run, self._baseline, self._baseline_path, self.job.accept)
        for importer, settings in self._run.about["settings"].items():
            if settings.get("judged") == "import only":
                print(f"{importer}: only the import was judged. A pass says nothing about values.")
        for fault in dict.fromkeys(self._faults):
            terminal.error(fault)
