"""`reduce`: a tiny model with the failure of the user's, and with nothing private in it."""

import sys
import time
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path

from conformance.core.case import Case
from conformance.core.description import Limits
from conformance.core.errors import SuiteError
from conformance.core.graph.walk import all_nodes
from conformance.core.result import FAILURES
from conformance.core.text import count, one_line
from conformance.execution import environments
from conformance.execution.environments import Target
from conformance.judging.model_judge import ModelJudge
from conformance.running.job import adapters_of, describe_run
from conformance.tools.model.subject import Subject, open_subject
from conformance.tools.reduce import writing
from conformance.tools.reduce.predicate import FailurePredicate, Observer
from conformance.tools.reduce.session import NotShareable, Session

_SHRINKING_SHARE = 0.85
_SECONDS_BETWEEN_LINES = 10
_LISTED = 20


def _importers(asked: dict[str, str], targets: Sequence[Target]) -> dict[str, str]:
    first, *others = (describe_run(target, asked, Limits()).adapters for target in targets)
    if not (common := {name: adapter for name, adapter in first.items() if all(name in each for each in others)}):
        raise SuiteError("the environments have no importer in common")
    return common


def _failure(
    subject: Subject, importers: dict[str, str], targets: Sequence[Target], stack: ExitStack
) -> tuple[FailurePredicate, Case]:
    """A random operator is itself the failure only if the model with fixed draws has none."""
    predicates: dict[str, tuple[FailurePredicate, Case]] = {}
    for name, adapter in importers.items():
        judges = [ModelJudge(target, name, adapter, subject.inspector, subject.limits) for target in targets]
        for judge in judges:
            stack.callback(judge.close)
        predicates[name] = FailurePredicate(judges, subject.case), subject.case
        if predicates[name][0].results[0].verdict == "pass" and subject.original is not subject.case:
            predicates[name] = FailurePredicate(judges, subject.original), subject.original
        if len(importers) > 1:
            predicates[name][0].stop()
    results = {name: predicate.results[0] for name, (predicate, _) in predicates.items()}
    failing = {name: result for name, result in results.items() if result.verdict in FAILURES}
    if not failing:
        verdicts = [f"{n}: {r.verdict}{f' ({one_line(r.message)})' if r.message else ''}" for n, r in results.items()]
        raise SuiteError(f"there is no failure to reduce. {'; '.join(verdicts)}")
    if len(failing) > 1:
        states = ", ".join(f"{name} ({result.state})" for name, result in failing.items())
        raise SuiteError(f"several importers fail, so choose one with --importer: {states}")
    return predicates[next(iter(failing))]


def _clock(session: Session, start: float, end: float) -> Callable[[], bool]:
    """Says whether the time is up, and now and then how far the work has come."""
    last = time.monotonic()

    def over() -> bool:
        nonlocal last
        if (now := time.monotonic()) - last > _SECONDS_BETWEEN_LINES:
            last = now
            print(f"{count(session.nodes, 'node')} after {now - start:.0f} s", file=sys.stderr, flush=True)
        return now > end

    return over


def _reduce(
    options: Namespace, subject: Subject, predicate: FailurePredicate, case: Case, observer: Observer, start: float
) -> None:
    session = Session(predicate, observer, case, subject.invented)
    seconds, folder = options.minutes * 60, Path(options.out)
    title = f"Reducing {count(len(all_nodes(case.model)), 'node')}. Ctrl-C keeps the best result so far."
    if reason := session.shrink(_clock(session, start, start + seconds * _SHRINKING_SHARE), title):
        print(f"{reason} at {count(session.nodes, 'node')}. Replacing the values; Ctrl-C gives up.", flush=True)
    scrubbed = session.finish(start + seconds)
    if scrubbed.private and not options.keep_weights:
        what = f"at {count(session.nodes, 'node')}, the failure needs your real weights or input values"
        raise NotShareable(f"{what}: {one_line(writing.outlined(scrubbed.private))}. --keep-weights writes them")
    for path in writing.replaced_files(folder, subject.sources):
        path.unlink()
    for path in folder.glob("test_data_set_*"):
        if path.is_dir() and not any(path.iterdir()):
            path.rmdir()
    writing.write(folder, scrubbed, predicate, subject.limits)
    size = len(scrubbed.case.data) + sum(map(len, scrubbed.case.external.values()))
    effort = f"{count(predicate.tries, 'candidate')} in {time.monotonic() - start:.0f} s"
    print(f"Wrote {folder / 'model.onnx'}: {count(session.nodes, 'node')}, {count(size, 'byte')}, after {effort}.")
    print(f"The bug report is {folder / 'report.md'}.")
    if lines := writing.listed(scrubbed.constants):
        more = [f"... and {len(lines) - _LISTED} more, in the report"] * (len(lines) > _LISTED)
        print("\n  ".join(["Small constants that were kept:", *lines[:_LISTED], *more]))
    if scrubbed.private:
        print(f"NOT SAFE TO SHARE: your real values are in {writing.outlined(scrubbed.private)}.")


def main(options: Namespace) -> int:
    asked = adapters_of([options.importer] if options.importer else [])
    with ExitStack() as stack:
        subject = stack.enter_context(open_subject(options))
        writing.replaced_files(Path(options.out), subject.sources)
        if subject.problem:
            raise SuiteError(subject.problem)
        if subject.case.invalid or not subject.inspector.accepts(subject.case):
            raise SuiteError("only a valid model that onnxruntime or onnx.reference runs can be reduced")
        targets = [environments.resolve(env, None) for env in options.env or ()]
        targets += [environments.resolve(None, python) for python in options.python or ([] if targets else [None])]
        start = time.monotonic()
        predicate, case = _failure(subject, _importers(asked, targets), targets, stack)
        for judge, result in zip(predicate.judges, predicate.results, strict=True):
            print(f"{judge.importer} in '{judge.target.name}': {result.state}  {one_line(result.message)}".rstrip())
        if case is not subject.original:
            print("Random operators were replaced by fixed draws.")
        try:
            _reduce(options, subject, predicate, case, Observer(subject.inspector.oracles), start)
        except NotShareable as reason:
            print(f"Nothing was written: {reason}.")
            return 1
    return 0
