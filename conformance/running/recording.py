"""The controlling process's side of a run: it stores the results, and decides the exit status."""

import shlex
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from conformance.core.description import RunDescription
from conformance.core.text import slug
from conformance.failures.verdicts import Verdict
from conformance.results import baseline as baselines
from conformance.results import baseline_file, history
from conformance.results.baseline import Baseline
from conformance.results.history import History
from conformance.results.run import RUNS, RunWriter
from conformance.running import order
from conformance.running.gate import Gate
from conformance.running.job import Job
from conformance.running.job_runner import BatchResults
from conformance.worker.adapters import BUILT_IN

_HISTORY = Path("reports/history")


def _missing(about: RunDescription, baseline: Baseline | None, past: History) -> list[str]:
    """Returns the importers that earlier runs had, and that this one lacks. A plug-in in a history may be a guest."""
    known = {*(baseline.covered if baseline else ()), *(name for name in past.importers() if name in BUILT_IN)}
    return sorted(known - {*about.importers, *about.unavailable})


class Recording:
    def __init__(self, job: Job, options: Namespace, parallel: bool) -> None:
        about, self.options = job.about, options
        folder = Path(options.out) if options.out else RUNS / about.env
        self.baseline_path = path = Path(options.baseline) if options.baseline else baseline_file.default_path(about)
        baseline = baseline_file.read(path, about) if options.baseline or path.exists() else None
        history_path = Path(options.history or _HISTORY) / f"{slug(about.name)}{history.SUFFIX}"
        past = history.read(history_path) if options.gate == "regressions" or not options.importer else History()
        about = replace(about, missing=[] if options.importer else _missing(about, baseline, past))
        self.compared_with = [path] if baseline else []
        if options.gate == "regressions" and past.points:
            baseline = baselines.with_history(baseline or baselines.empty(about), past)
            self.compared_with.append(history_path)
        self.gate = Gate(options.gate, baseline)
        self._writer = RunWriter(folder, about, options.resume)
        self._writer.amend(missing=about.missing)
        self.run = self._writer.run
        ids = {case_id for batch in job.batches for case_id in batch.ids}
        self._writer.forget(key for key in self.run.results if key[0] not in ids)
        done: dict[str, dict[str, str]] = {}
        for result in self.run.results.values():
            done.setdefault(result.importer, {})[result.case] = result.judged
        accept = ["onnx-conformance", "baseline", folder.as_posix()]
        accept += ["--baseline", path.as_posix()] if options.baseline else []
        batches = order.ordered(job, parallel)
        self.job = replace(job, batches=batches, baseline=baseline, accept_command=shlex.join(accept), done=done)
        self.total, self.judged = len(ids) * len(about.importers), len(self.run.results)
        self.faults: list[str] = []
        self._waiting = {(batch.name, importer) for batch in batches for importer in about.importers}

    def add(self, batch: str, given: BatchResults) -> None:
        about = self.run.about
        cpus = list(dict.fromkeys(filter(None, [*about.remote_cpus, given.remote_cpu])))
        self._writer.amend(settings={**about.settings, given.importer: given.settings}, remote_cpus=cpus)
        self._writer.add(given.results, given.cases, given.outputs, given.traces)
        self.judged = min(self.judged + len(given.results), self.total)
        self._waiting.discard((batch, given.importer))

    def _unstable(self) -> list[list[str]]:
        """Returns the keys of the results whose verdict is one of several that the baseline allows."""
        baseline, results = self.gate.baseline, self.run.results
        several = [key for key, each in baseline.listed.items() if each.reason] if baseline else []
        return [
            list(key)
            for key in several
            if baseline and key in results and baseline.standing(results[key]) == "expected"
        ]

    def _reasons_not_to_trust(self, uncovered: set[str], narrowed: bool) -> list[str]:
        results, found = self.run.results.values(), []
        if not self.run.about.complete and not narrowed:
            return ["the run is incomplete: add --resume to finish it"]
        if any(result.verdict is Verdict.HARNESS_ERROR for result in results):
            return ["some cases could not be judged, through no fault of an importer"]
        if all(result.verdict is Verdict.UNSCORED or result.out_of_scope for result in results):
            return ["the run judged nothing: every result is unscored or out of scope"]
        names, sources = ", ".join(sorted(uncovered)), " and ".join(map(str, self.compared_with))
        if not self.gate.baseline and self.gate.mode == "regressions":
            found.append(
                f"--gate regressions has nothing to compare with: there is no {self.baseline_path} and no history"
            )
        elif self.gate.baseline and uncovered and (self.options.baseline or self.gate.mode != "failures"):
            found.append(f"nothing was gated for {names}: none of its results is covered by {sources}")
        for name in self.run.about.missing:
            forget = f"{self.job.accept_command} --forget {shlex.quote(name)}"
            known = self.gate.baseline and name in self.gate.baseline.covered and self.baseline_path.exists()
            advice = "Install it, or choose the importers with --importer" + (
                f", or drop it: {forget}" if known else ""
            )
            found.append(
                f"{name} is no longer installed, and the {'baseline' if known else 'history'} has it. {advice}"
            )
        return found

    def finish(self, narrowed: bool) -> int:
        """Closes the run and returns the exit status. A `narrowed` run was meant to leave batches out."""
        results = self.run.results.values()
        if not self._waiting:
            order.remember_paces(self.job, results)
        try:
            self._writer.amend(unstable=self._unstable())
            # A resumed run has results of its own, but only running a batch shows whether its cases have changed.
            self._writer.finish(complete=not self._waiting and len(results) == self.total)
        except OSError as error:
            self.faults.append(f"cannot write to {self.run.folder}: {error.strerror}")
        uncovered = self.gate.uncovered(results)
        self.faults = self.faults or self._reasons_not_to_trust(uncovered, narrowed)
        return 2 if self.faults else int(any(self.gate.is_red(result, uncovered) for result in results))
