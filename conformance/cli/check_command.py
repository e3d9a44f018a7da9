"""`check`: a user's own model on the importers of one or several environments."""

import re
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from rich.console import Console

from conformance.core.description import Selection
from conformance.core.errors import SuiteError
from conformance.core.result import FAILURES
from conformance.core.skeleton import skeleton
from conformance.core.text import one_line
from conformance.execution import environments
from conformance.execution.environments import Target
from conformance.judging.model_judge import ModelJudge
from conformance.results.run import RunWriter
from conformance.running.job import adapters_of, describe_run
from conformance.tools.check import fixing, profiles, text
from conformance.tools.check.cures import Cure
from conformance.tools.check.diagnosis import Diagnoser, Diagnosis
from conformance.tools.model.subject import Subject, open_subject

_CHECKS = Path("reports/checks")


def _say(lines: Iterable[str]) -> None:
    print(*lines, sep="\n", flush=True)


def _targets(options: Namespace) -> list[Target]:
    targets = [environments.resolve(env, options.python) for env in dict.fromkeys(options.env or [None])]
    if len({target.name for target in targets}) < len(targets):
        raise SuiteError("two of the --env files have the same name, so their results would share a folder")
    return targets


class _Check:
    def __init__(self, subject: Subject, stack: ExitStack) -> None:
        self._subject, self._stack, self._diagnoser = subject, stack, Diagnoser(subject)
        self.diagnoses: dict[ModelJudge, Diagnosis] = {}

    def _diagnose(self, judge: ModelJudge, width: int) -> Diagnosis:
        with Console(stderr=True, quiet=not sys.stderr.isatty(), markup=False).status(judge.importer) as status:
            result = self._diagnoser.verdict(judge)
            status.update(f"{judge.importer}: {result.state}; looking for the node and for cures")
            diagnosis = self.diagnoses[judge] = self._diagnoser.diagnose(judge, result)
        judge.worker.stop()  # it may hold gigabytes
        if not self._subject.problem:
            _say(text.block(diagnosis, self._subject.inspector, width))
        return diagnosis

    def environment(self, target: Target, asked: Mapping[str, str], model: Path, folder: Path) -> None:
        subject, about = self._subject, describe_run(target, dict(asked), self._subject.limits)
        importers = about.adapters
        writer = RunWriter(folder, replace(about, selection=Selection(cases=str(model.resolve()))), resume=False)
        run = writer.run
        try:
            if not subject.problem:
                _say([f"\n{run.about.label}: {about.os}, Python {about.python}"])
            for name, adapter in importers.items():
                judge = ModelJudge(target, name, adapter, subject.inspector, subject.limits)
                self._stack.callback(judge.close)
                diagnosis = self._diagnose(judge, max(map(len, importers)))
                if not subject.problem:
                    writer.amend(settings={**run.about.settings, name: judge.worker.about["settings"]})
                    writer.amend(check={**run.about.check, name: text.record(diagnosis, subject.inspector)})
                writer.add([diagnosis.result])
        finally:
            writer.finish(complete=len(run.results) == len(importers))
        left_out = [f"  {name} was not run: {why}" for name, why in target.unavailable.items() if not asked]
        _say([*left_out, f"Results: {folder / 'results.jsonl'}"])

    def fix(self, path: Path, profile: profiles.Profile | None, may_pin: bool) -> None:
        subject, cures = self._subject, self._diagnoser.cures
        helped = [diagnosis for diagnosis in self.diagnoses.values() if diagnosis.cures]
        cure = fixing.best(cures.all, helped) if helped else None
        if profile:
            start = cure or Cure("", skeleton(subject.original))
            cure, fixed = fixing.for_profile([start, *([cures.pinning(start)] if may_pin else [])], profile)
            _say(["", profiles.show_fix(profile, fixed)])
        if cure is None:
            _say([f"\n{path} was not written: no change helps."])
            return
        if not cures.is_harmless(cure):
            raise SuiteError(f"{path} was not written: onnxruntime does not show the cured model equal to the original")
        cured, with_draws = cures.cases(cure)
        fixing.write(cured, path, subject.sources)
        _say([f"\nWrote {path}: {cure.name}. onnxruntime gives the same outputs for it."])
        if cure.pinned:
            _say(["It takes only the input shapes above."])
        for judge, before in self.diagnoses.items():
            after = judge(with_draws)
            after = judge(cured) if cured is not with_draws and after.verdict == "pass" else after
            judge.worker.stop()
            _say([f"  {judge.importer} in {judge.target.name}: {before.result.state} -> {after.state}"])


def _status(diagnoses: Sequence[Diagnosis]) -> int:
    verdicts = {diagnosis.result.verdict for diagnosis in diagnoses}
    if "harness-error" in verdicts:
        raise SuiteError("an importer could not be judged, through no fault of its own")
    if verdicts <= {"unscored"}:
        raise SuiteError("the check judged nothing: every result is unscored")
    return int(not verdicts.isdisjoint(FAILURES))


def main(options: Namespace) -> int:
    asked, model = adapters_of(options.importer or []), Path(options.model)
    profile = profiles.load(options.profile) if options.profile else None
    with ExitStack() as stack:
        subject = stack.enter_context(open_subject(options))
        if options.fix:
            fixing.refuse_to_overwrite(Path(options.fix), subject.sources)
        targets, check = _targets(options), _Check(subject, stack)
        _say(text.heading(subject))
        name = re.sub(r"[^\w.+-]", "_", subject.case.id).strip(".") or "model"
        out = Path(options.out) if options.out else _CHECKS / name
        for target in targets:
            check.environment(target, asked, model, out if options.out and len(targets) == 1 else out / target.name)
        if profile and subject.inspector.ask(subject.original, "checker").status == "ran":
            _say(["", profiles.show_flags(profile, profiles.flags(skeleton(subject.original), profile))])
        if subject.problem:
            raise SuiteError(one_line(subject.problem, 900))
        if options.fix:
            check.fix(Path(options.fix), profile, may_pin=bool(options.shape or options.dim))
        return _status(list(check.diagnoses.values()))
