"""The controlling process's side of a run: it stores the results, and has the gate decide the exit status."""

import shlex
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from conformance.core.description import RunDescription
from conformance.core.errors import SuiteError
from conformance.core.result import Result
from conformance.core.text import count, printable
from conformance.failures.verdicts import Verdict
from conformance.results import history
from conformance.results.expectations import ID_LENGTH, expected_of
from conformance.results.gate import Decision, Gate
from conformance.results.run import RUNS, RunWriter
from conformance.running import order
from conformance.running.holding import HeldTo, held_to
from conformance.running.job import Job
from conformance.running.job_runner import BatchResults
from conformance.worker.adapters import BUILT_IN

_NAMED = 3


def _missing(about: RunDescription, held: HeldTo) -> list[str]:
    """Returns the importers that earlier runs had, and that this one lacks. A plug-in in a history may be a guest."""
    past = held.history if held.history.points else history.read(held.history_path)
    known = {*held.baseline.expected, *(name for name in past.importers() if name in BUILT_IN)}
    return sorted(known - {*about.importers, *about.unavailable})


class Recording:
    def __init__(self, job: Job, options: Namespace) -> None:
        about, self.options = job.about, options
        folder = Path(options.out) if options.out else RUNS / f"{about.env}{about.cpu_suffix}"
        held = held_to(about, options.baseline, options.history, with_history=options.gate == "regressions")
        if options.baseline and not held.baseline_path.exists():
            raise SuiteError(f"cannot read the baseline {held.baseline_path}: there is no such file")
        self.baseline_path, self.compared_with, self._baseline = held.baseline_path, held.files, held.accepted
        self.gate = Gate(options.gate, held.expectations, bool(options.baseline))
        vanished, self.in_wider_tiers = held.absent(about.selection, job.unsharded, about.importers)
        about = replace(about, missing=[] if options.importer else _missing(about, held), vanished=sorted(vanished))

        self._writer = RunWriter(folder, about, options.resume)
        self._writer.amend(missing=about.missing, vanished=about.vanished)
        self.run = self._writer.run
        if stopped := self._writer.stopped_run:
            print(
                printable(f"The stopped run in {folder} is kept in {stopped}, and can be resumed there."),
                file=sys.stderr,
            )
        ids = {case_id for batch in job.batches for case_id in batch.ids}
        self._writer.forget(key for key in self.run.results if key[0] not in ids)
        self._writer.restate(self._gated)
        done: dict[str, dict[str, str]] = {}
        for result in self.run.results.values():
            done.setdefault(result.importer, {})[result.case] = result.judged

        accept = ["onnx-conformance", "baseline", folder.as_posix()]
        accept += ["--baseline", held.baseline_path.as_posix()] if options.baseline else []
        accept += ["--history", options.history] if options.history else []
        self.job = replace(
            job,
            batches=order.ordered(job),
            unsharded=(),
            expectations=held.expectations,
            accept_command=shlex.join(accept),
            done=done,
        )
        self._cases, self.judged = len(ids), len(self.run.results)
        self.total = self._cases * len(about.importers)
        self.faults: list[str] = []
        self.decision: Decision | None = None
        self._waiting = {(batch.name, importer) for batch in self.job.batches for importer in about.importers}

    @property
    def is_done(self) -> bool:
        return not self._waiting

    def _gated(self, result: Result) -> Result:
        accepted = expected_of(self._baseline.expected, result)
        return replace(
            result,
            accepted=accepted.signature if accepted else "",
            had_improved=accepted not in (None, self.gate.expected(result)),
            standing=self.gate.standing(result).value,
        )

    def add(self, batch: str, given: BatchResults) -> None:
        about = self.run.about
        cpus = list(dict.fromkeys(filter(None, [*about.remote_cpus, given.remote_cpu])))
        self._writer.amend(settings={**about.settings, given.importer: given.settings}, remote_cpus=cpus)
        self._writer.add(list(map(self._gated, given.results)), given.cases, given.outputs, given.traces)
        self.judged = min(self.judged + len(given.results), self.total)
        self._waiting.discard((batch, given.importer))

    def _without_result(self, narrowed: bool) -> Counter[str]:
        """Counts, by importer, the pairs that were selected or expected and that have no result."""
        about, expected = self.run.about, self.gate.expectations
        found = Counter({name: max(len(expected.get(name, ())), 1) for name in about.missing})
        vanished, had = set(about.vanished), Counter(result.importer for result in self.run.results.values())
        for name in about.importers:
            found[name] += len({case[:ID_LENGTH] for case in expected.get(name, ())} & vanished)
            found[name] += 0 if narrowed else self._cases - had[name]
        return found

    def _why_not_judged(self, narrowed: bool) -> Iterator[str]:
        about, accept = self.run.about, self.job.accept_command
        if not about.complete and not narrowed:
            yield "the run is incomplete: add --resume to finish it"
        if any(result.verdict is Verdict.HARNESS_ERROR for result in self.run.results.values()):
            yield "some cases could not be judged, through no fault of an importer"
        if about.vanished:
            names = [self._baseline.ids[each] for each in about.vanished if each in self._baseline.ids][:_NAMED]
            such_as = f", such as {', '.join(names)}" if names else ""
            what = f"the source no longer has {count(len(about.vanished), 'case')} of {self._sources}{such_as}"
            yield f"{what}. If they are gone for good: {accept}"
        for name in about.missing:
            is_accepted = name in self._baseline.expected
            advice = "Install it, or choose the importers with --importer"
            advice += f", or drop it: {accept} --forget {shlex.quote(name)}" if is_accepted else ""
            yield f"{name} is no longer installed, and the {'baseline' if is_accepted else 'history'} has it. {advice}"

    @property
    def _sources(self) -> str:
        return " or ".join(map(str, self.compared_with))

    def finish(self, narrowed: bool) -> int:
        """Closes the run and returns the exit status. A `narrowed` run was meant to leave batches out."""
        results = self.run.results.values()
        order.remember(self.job, results, is_whole=self.is_done)
        try:
            # A resumed run has results of its own, but only running a batch shows whether its cases have changed.
            self._writer.finish(complete=self.is_done and len(results) == self.total)
        except OSError as error:
            self.faults.append(f"cannot write to {self.run.folder}: {error.strerror}")
        self.decision = self.gate.decide(results, self._without_result(narrowed))
        nothing = f"There is nothing to compare with: no {self.baseline_path} and no history"
        origin = f"The expectations are those of {self._sources}" if self.compared_with else nothing
        refusals = [
            f"{each}. {origin}" if self.compared_with or self.gate.mode == "regressions" else each
            for each in self.decision.refusals
        ]
        self.faults = self.faults or list(self._why_not_judged(narrowed)) or refusals
        return 2 if self.faults else self.decision.status
