"""Prints the end of a run: the counts, what changed, and the findings to look at first."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table

from conformance.core.case import VENDOR
from conformance.core.description import Limits
from conformance.core.progress import Progress
from conformance.core.result import Result, Standing
from conformance.core.text import count, one_line, printable
from conformance.failures.verdicts import Verdict
from conformance.findings.grouping import Finding
from conformance.findings.shortlist import findings_of, ranked_causes
from conformance.results.folder import RESULTS
from conformance.results.gate import Gate
from conformance.results.run import Run
from conformance.running.recording import Recording
from conformance.worker.facts import Symptom

_LISTED, _KNOWN_FINDINGS, _WIDEST_TABLE = 20, 5, 1000
_NEWS = ("NEW", "not in the baseline", "")
_CHANGES = {
    Standing.BETTER: "Fixed, or changed and no worse",
    Standing.MAY_VARY: "Reruns of this build disagree, so these are excused in this run",
    Standing.WORSE: "Worse than before",
}


@dataclass
class _Counts:
    """This is all that the summary needs of the results, taken in one pass."""

    cases: int = 0
    verdicts: Counter[tuple[str, str]] = field(default_factory=Counter)
    """The keys are pairs of an importer and a verdict."""
    verdicts_apart: Counter[tuple[str, str]] = field(default_factory=Counter)
    changed_models: Counter[str] = field(default_factory=Counter)
    faults: dict[str, str] = field(default_factory=dict)
    disputes: dict[str, str] = field(default_factory=dict)
    out_of_scope: Counter[str] = field(default_factory=Counter)
    failing_out_of_scope: Counter[str] = field(default_factory=Counter)
    changes: list[Result] = field(default_factory=list)


def _counted(run: Run, gate: Gate) -> _Counts:
    counts = _Counts()
    for _, results in groupby(run.results.values(), key=lambda result: result.case):
        counts.cases += 1
        for result in results:
            (counts.verdicts_apart if result.apart else counts.verdicts)[result.importer, result.verdict] += 1
            counts.changed_models[result.importer] += result.changed and result.verdict.is_answer
            if result.facts.symptom is Symptom.DISPUTED:
                counts.disputes[result.case] = result.message
            if result.verdict is Verdict.HARNESS_ERROR:
                counts.faults[result.case] = result.message
            elif result.out_of_scope:
                counts.out_of_scope[result.out_of_scope] += 1
                counts.failing_out_of_scope[result.out_of_scope] += result.verdict.is_failure
            elif result.varies or gate.standing(result) in (Standing.WORSE, Standing.BETTER):
                counts.changes.append(result)
    return counts


def _table(run: Run, counts: Counter[tuple[str, str]]) -> Table:
    """Verdicts go down the side, so that seven importers fit into 80 columns."""
    table = Table("cases", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for importer in run.about.importers:
        table.add_column(importer, justify="right")
    for verdict in Verdict:
        row = [counts[importer, verdict] for importer in run.about.importers]
        if any(row) or verdict is Verdict.PASS:
            table.add_row(verdict, *(f"{number:,}" if number else "-" for number in row))
    return table


def _list(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        more = [f"and {len(lines) - _LISTED:,} more"] if len(lines) > _LISTED else []
        yield "\n  ".join([f"{title}:", *lines[:_LISTED], *more])


def _not_judged(run: Run, counts: _Counts) -> Iterator[str]:
    yield from (f"{importer} was not run: {reason}" for importer, reason in run.about.unavailable.items())
    for importer in filter(run.about.import_only, run.about.importers):
        yield f"{importer}: only the import was judged. A pass says nothing about values."
    for importer, settings in run.about.settings.items():
        yield from (
            [f"{importer} was judged as computing in {settings['precision']}."] if "precision" in settings else []
        )
    for importer in filter(run.about.optimizes, run.about.importers):
        compared = count(sum(counts.verdicts[importer, verdict] for verdict in Verdict if verdict.is_answer), "model")
        yield f"{importer} changed {counts.changed_models[importer]:,} of the {compared} whose outputs were compared."
    faults, disputes = counts.faults.items(), counts.disputes.items()
    yield from _list("Cases that are broken", [f"{case}: {one_line(text, 400)}" for case, text in faults])
    yield from _list("Disputed, so unscored", [f"{case}: {one_line(text)}" for case, text in disputes])
    total, failing = counts.out_of_scope, counts.failing_out_of_scope
    lines = [f"{why}: {count(number, 'result')}, {failing[why]:,} failing" for why, number in total.most_common()]
    yield from _list(f"Out of scope by the policy, so not gated, are {count(total.total(), 'result')}", lines)


def change_of(gate: Gate, result: Result) -> str:
    """Returns the line for a result that differs from its expectation."""
    expectation = gate.expected(result)
    assert expectation
    expected = " or ".join(expectation.states)
    return f"{result.case}  {result.importer}: expected {expected}, got {' and '.join(result.varies or [result.state])}"


def _changes(gate: Gate, results: Sequence[Result]) -> Iterator[str]:
    lines: dict[Standing, list[str]] = {standing: [] for standing in _CHANGES}
    for result in sorted(results, key=lambda result: result.verdict.position):
        if gate.expected(result):
            lines[gate.standing(result)].append(change_of(gate, result))
    for standing, title in _CHANGES.items():
        yield from _list(title, lines[standing])


def _newness(gate: Gate, result: Result) -> int:
    """Returns how new the failure is, as a position in `_NEWS`."""
    standing = gate.standing(result)
    return 0 if standing is Standing.WORSE else 1 if gate.expectations and standing is Standing.NEW else 2


def _rerun_command(recording: Recording, finding: Finding) -> str:
    """Returns the command that runs the finding's cases again, or that exports them for a runner outside the suite."""
    if recording.run.about.ran_outside:
        return shlex.join(
            ["onnx-conformance", "export", "--finding", finding.id, "--layout", "onnx", "--out", finding.id]
        )
    options, words = recording.options, ["onnx-conformance", "run", "--finding", finding.id]
    if form := recording.run.about.plugins.get(importer := finding.cause.importer):  # A CI log is read elsewhere.
        words += ["--importer", f"{importer}={form}"]
    for name in ("env", "python", "cpu", "baseline", "history", "out", "policy", "precision"):
        words += [f"--{name}", getattr(options, name)] if getattr(options, name) else []
    limits = recording.run.about.limits
    words += ["--case-timeout", f"{limits.seconds:g}"] if limits.seconds != Limits.seconds else []
    words += ["--case-memory", str(limits.memory >> 20)] if limits.memory != Limits.memory else []
    return shlex.join(words + (["--gate", options.gate] if options.gate == "regressions" else []))


def _findings(recording: Recording) -> Iterator[str]:
    run, gate = recording.run, recording.gate
    newness = partial(_newness, gate)
    found = ranked_causes(run, newness)
    new = sum(bool(_NEWS[min(tally.priorities)]) for _, tally in found)
    if not (shown := found[: min(new, _LISTED) or (_KNOWN_FINDINGS if gate.expectations else _LISTED)]):
        return
    yield f"\n{count(len(found), 'finding')}, the {'new and ' if new else ''}gravest first:"
    for finding in findings_of(run, shown):
        result = min((result for result in finding.results if not result.out_of_scope), key=newness)
        cause, news = finding.cause, _NEWS[newness(result)]
        if news and any(gate.standing(each) in (Standing.AS_EXPECTED, Standing.MAY_VARY) for each in finding.results):
            news = "known, now in MORE CASES" if gate.standing(result) is Standing.WORSE else "known, in further cases"
        mark, real = f"[{news}] " * bool(news), count(finding.real_models, "real model") * bool(finding.real_models)
        facts = ", ".join(
            filter(None, [result.state, count(len(finding.results), "case"), real, finding.condition.text])
        )
        yield f"  {mark}{cause.importer} {one_line(cause.subject)}: {one_line(facts)}"
        yield from [f"    at {result.site}"] if result.site else []
        yield f"    {result.case}: {one_line(result.message)}"
        yield from [f"    policy: {one_line(note)}"] if (note := run.about.policy.findings.get(finding.id)) else []
        yield f"    {_rerun_command(recording, finding)}"
    if len(found) > len(shown):
        command = shlex.join(["onnx-conformance", "report", run.folder.as_posix()])
        yield f"  `{command}` shows the other {len(found) - len(shown):,}."


def _conclusion(recording: Recording) -> Iterator[str]:
    decision, accept = recording.decision, f"To accept these verdicts: {recording.job.accept_command}"
    if decision and recording.compared_with:
        counts = ", ".join(f"{decision.counts[each]:,} {each}" for each in Standing)
        yield f"Against {' and '.join(map(str, recording.compared_with))}: {counts}."
        if wider := len(recording.in_wider_tiers):
            yield f"Wider tiers than this run's have {count(wider, 'more case')} with an expectation."
        yield from [accept] if any(decision.counts[s] for s in (Standing.BETTER, Standing.WORSE, Standing.NEW)) else []
    elif decision and decision.counts[Standing.NEW]:
        ungated = "" if recording.gate.mode == "failures" else ", so this run gated nothing"
        yield f"There is no baseline {recording.baseline_path}{ungated}. {accept}"
    if decision and decision.status == 1 and not recording.is_done:
        yield "The run is red, and was not taken to its end. Add --resume for the other cases."
    yield f"Results: {recording.run.folder / RESULTS}"


def summarise(recording: Recording) -> None:
    run, about = recording.run, recording.run.about
    with Progress("summing up"):
        if not (counts := _counted(run, recording.gate)).cases:
            return
        lines = [
            *_not_judged(run, counts),
            *_changes(recording.gate, counts.changes),
            *_findings(recording),
            *_conclusion(recording),
        ]
    state = "" if about.complete else ", incomplete"
    where = "run outside the suite" if about.ran_outside else f"on {about.os}, Python {about.python}"
    print(printable(f"\n{about.label}: {count(counts.cases, 'case')} {where}{state}"))
    console = Console(markup=False, color_system=None, width=_WIDEST_TABLE)
    if counts.verdicts:
        console.print(_table(run, counts.verdicts))
    if counts.verdicts_apart:
        print(f"Scored apart, and not against conformance, are the cases with {VENDOR} operators:")
        console.print(_table(run, counts.verdicts_apart))
    print(printable("\n".join(lines)), flush=True)
