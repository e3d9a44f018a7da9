"""The controlling process's side of a run: it stores the results, and decides the exit status."""

import shlex
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from conformance.core.result import FAILURES, Result
from conformance.results import baseline as baselines
from conformance.results.baseline import Baseline
from conformance.results.run import RUNS, RunWriter
from conformance.running import order
from conformance.running.job import Job
from conformance.running.job_runner import BatchResults


class Recording:
    def __init__(self, job: Job, options: Namespace, parallel: bool) -> None:
        about, self._gate = job.about, options.gate
        folder = Path(options.out) if options.out else RUNS / about.env
        self.baseline_path = path = Path(options.baseline) if options.baseline else baselines.default_path(about)
        self.baseline = baselines.read(path, about) if options.baseline or path.exists() else None
        self._writer = RunWriter(folder, about, options.resume)
        self.run = self._writer.run
        ids = {case_id for batch in job.batches for case_id in batch.ids}
        done: dict[str, dict[str, str]] = {}
        for result in list(self.run.results.values()):
            if result.case in ids:
                done.setdefault(result.importer, {})[result.case] = result.digest
            else:
                del self.run.results[result.key]
        accept = ["onnx-conformance", "baseline", folder.as_posix()]
        accept += ["--baseline", path.as_posix()] if options.baseline else []
        stored = path.read_text(encoding="utf-8-sig") if self.baseline else None
        batches = order.ordered(job, parallel)
        self.job = replace(job, batches=batches, baseline=stored, accept_command=shlex.join(accept), done=done)
        self.total = len(ids) * len(about.importers)
        self.faults: list[str] = []
        self._waiting = {(batch.name, importer) for batch in batches for importer in about.importers}

    def add(self, batch: str, given: BatchResults) -> None:
        about = self.run.about
        cpus = list(dict.fromkeys(filter(None, [*about.remote_cpus, given.remote_cpu])))
        self._writer.amend(settings={**about.settings, given.importer: given.settings}, remote_cpus=cpus)
        self._writer.add(given.results, given.cases, given.outputs)
        self._waiting.discard((batch, given.importer))

    def finish(self, narrowed: bool) -> int:
        """Closes the run and returns the exit status. A `narrowed` run was meant to leave batches out."""
        order.remember_paces(self.job, self.run.results.values())
        try:
            # A resumed run has results of its own, but only running a batch shows whether its cases have changed.
            self._writer.finish(complete=not self._waiting and len(self.run.results) == self.total)
        except OSError as error:
            self.faults.append(f"cannot write to {self.run.folder}: {error.strerror}")
        results = self.run.results.values()
        verdicts = {result.verdict for result in results}
        if not self.faults and not self.run.about.complete and not narrowed:
            self.faults.append("the run is incomplete: add --resume to finish it")
        if "harness-error" in verdicts:
            self.faults.append("some cases could not be judged, through no fault of an importer")
        if not self.faults and verdicts <= {"unscored"}:
            self.faults.append("the run judged nothing: every result is unscored")
        return 2 if self.faults else int(any(is_red(result, self.baseline, self._gate) for result in results))


def is_red(result: Result, baseline: Baseline | None, gate: str) -> bool:
    """Says whether the result fails the run's gate."""
    return baseline.standing(result) == "changed" if baseline else gate == "failures" and result.verdict in FAILURES
