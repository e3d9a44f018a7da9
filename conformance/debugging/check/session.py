"""Carries out one `check` of one model: each environment's run, the profile, and `--fix`."""

import sys
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from conformance.core.description import RunDescription, Selection
from conformance.core.errors import SuiteError
from conformance.core.skeleton import skeleton
from conformance.debugging.check import fixing, profiles, text
from conformance.debugging.check.cures import Cure, Edit, Step
from conformance.debugging.check.diagnosis import Diagnoser, Diagnosis
from conformance.debugging.check.known import KnownFindings
from conformance.debugging.model.subject import Subject
from conformance.environments import Target
from conformance.failures.verdicts import Verdict
from conformance.judging.model_judge import ModelJudge
from conformance.results.run import RUNS, RunWriter
from conformance.running.job import describe_run


def say(lines: Iterable[str]) -> None:
    print(*lines, sep="\n", flush=True)


class CheckSession:
    def __init__(self, subject: Subject, profile: profiles.Profile | None, stack: ExitStack) -> None:
        self._subject, self._profile, self._stack = subject, profile, stack
        self._diagnoser = Diagnoser(subject)
        self._cures = self._diagnoser.cures
        self._diagnoses: dict[ModelJudge, Diagnosis] = {}
        self._lacks_runs = False
        """An importer of the current environment fails, and no run of the suite tells about its findings."""

    def _with_finding(self, diagnosis: Diagnosis, about: RunDescription) -> Diagnosis:
        result, fault = diagnosis.result, diagnosis.fault
        if not result.verdict.is_failure:
            return diagnosis
        known = KnownFindings(RUNS, about, result.importer)
        operators = [node.op_type for node in ([fault.node, *reversed(fault.group)] if fault else ())]
        self._lacks_runs |= not known.has_runs
        return replace(diagnosis, finding=known.of(self._subject.case, result, operators))

    def _diagnose(self, judge: ModelJudge, about: RunDescription) -> Diagnosis:
        with Console(stderr=True, quiet=not sys.stderr.isatty(), markup=False).status(judge.importer) as status:
            result = self._diagnoser.verdict(judge)
            status.update(f"{judge.importer}: {result.state}; looking for the node and for cures")
            diagnosis = self._diagnoses[judge] = self._with_finding(self._diagnoser.diagnose(judge, result), about)
        judge.worker.stop()  # it may hold gigabytes
        if not self._subject.problem:
            say(text.block(diagnosis, self._subject.inspector, max(map(len, about.adapters))))
        return diagnosis

    def environment(self, target: Target, asked: Mapping[str, str], model: Path, folder: Path) -> None:
        """Checks the model on the importers of one environment, and writes that as a run."""
        subject, about = self._subject, describe_run(target, dict(asked), self._subject.limits)
        importers = about.adapters
        writer = RunWriter(folder, replace(about, selection=Selection(cases=str(model.resolve()))), resume=False)
        run = writer.run
        try:
            if not subject.problem:
                say([f"\n{run.about.label}: {about.os}, Python {about.python}"])
            for name, adapter in importers.items():
                judge = ModelJudge(target, name, adapter, subject.inspector, subject.limits)
                self._stack.callback(judge.close)
                diagnosis = self._diagnose(judge, about)
                if not subject.problem:
                    writer.amend(settings={**run.about.settings, name: judge.worker.about["settings"]})
                    writer.amend(check={**run.about.check, name: text.record(diagnosis, subject.inspector)})
                writer.add([diagnosis.result])
        finally:
            writer.finish(complete=len(run.results) == len(importers))
        left_out = [f"  {name} was not run: {why}" for name, why in target.unavailable.items() if not asked]
        hint = f"After `run` with the same importers, failures are linked to the suite's findings in {RUNS.as_posix()}."
        hints, self._lacks_runs = [hint] * self._lacks_runs, False
        say([*left_out, *hints, f"Results: {folder / 'results.jsonl'}"])

    def predict(self) -> None:
        """Prints what the profile would refuse, if the model is sound enough to tell."""
        subject = self._subject
        if self._profile and (
            not subject.problem or subject.inspector.ask(subject.original, "checker").status == "ran"
        ):
            say(["", profiles.show_flags(self._profile, profiles.flags(skeleton(subject.original), self._profile))])

    def destination(self, path: Path) -> fixing.Destination:
        """Raises a SuiteError if a file of the user's is in the way."""
        return fixing.Destination(path, self._subject.original, self._subject.sources)

    def _for_profile(self, profile: profiles.Profile, start: Cure, may_pin: bool) -> Cure:
        """Returns the cure for a profile. The SDKs need static shapes, so the user's sizes are always pinned."""
        cures = self._cures
        start = cures.after(start, Edit.PIN_SHAPES, Edit.FOLD_CONSTANTS) if may_pin else start
        starts = [
            start,
            cures.after(start, Edit.FOLD_CONSTANTS),
            cures.after(start, Edit.FOLD_CONSTANTS, Edit.OPTIMIZE, Edit.INFER_SHAPES),
        ]
        sound = [each for each in dict.fromkeys(starts) if each is start or cures.is_harmless(each)]
        cure, fixed = fixing.for_profile(sound, profile)
        say(["", profiles.show_fix(profile, fixed)])
        return cure

    def fix(self, destination: fixing.Destination, may_pin: bool) -> None:
        """Writes the best cure, and shows each importer's verdict on it."""
        cures, path = self._cures, destination.path
        helpful = fixing.best(list(self._diagnoses.values()))
        cure = helpful or cures.start
        cure = self._for_profile(self._profile, cure, may_pin) if self._profile else cure
        if not helpful and set(cure.steps) <= {Step(Edit.EMBED_TENSORS)}:
            say([f"\n{path} was not written: no change helps."])
            return
        if not cures.is_harmless(cure):
            raise SuiteError(f"{path} was not written: onnxruntime does not show the cured model equal to the original")
        destination.write(cure.case)
        say([f"\nWrote {path}: {cure.name}. onnxruntime gives the same outputs for it."])
        if cure.pinned:
            say(text.pinned_sizes(self._subject))
        with_draws = cures.with_draws(cure)
        for judge, before in self._diagnoses.items():
            after = judge(with_draws)
            after = judge(cure.case) if cure.case is not with_draws and after.verdict is Verdict.PASS else after
            judge.worker.stop()
            say([f"  {judge.importer} in {judge.target.name}: {before.result.state} -> {after.state}"])

    def status(self) -> int:
        """Returns 1 if an importer fails, and raises a SuiteError if nothing could be judged."""
        verdicts = {diagnosis.result.verdict for diagnosis in self._diagnoses.values()}
        if Verdict.HARNESS_ERROR in verdicts:
            raise SuiteError("an importer could not be judged, through no fault of its own")
        if verdicts <= {Verdict.UNSCORED}:
            raise SuiteError("the check judged nothing: every result is unscored")
        return int(any(verdict.is_failure for verdict in verdicts))
