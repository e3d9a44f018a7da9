"""What a run prints at its end: the counts, what changed, and the findings to look at first."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from conformance.core.result import FAILURES, VERDICTS, WRONG_ANSWERS, Result
from conformance.core.text import count, one_line, printable
from conformance.report.findings.grouping import Finding, Findings
from conformance.results.folder import RESULTS
from conformance.results.run import Run
from conformance.results.shards import merge
from conformance.running.gate import Gate
from conformance.running.recording import Recording

_LISTED, _KNOWN_FINDINGS, _WIDEST_TABLE = 20, 5, 1000
_NEWS = ("NEW", "not in the baseline", "")


def _table(run: Run) -> Table:
    """Verdicts go down the side, so that seven importers fit into 80 columns."""
    counts = Counter((result.importer, result.verdict) for result in run.results.values())
    table = Table("cases", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for importer in run.about.importers:
        table.add_column(importer, justify="right")
    for verdict in VERDICTS:
        row = [counts[importer, verdict] for importer in run.about.importers]
        if any(row) or verdict == "pass":
            table.add_row(verdict, *(f"{number:,}" if number else "-" for number in row))
    return table


def _list(title: str, lines: Sequence[str]) -> Iterator[str]:
    if lines:
        more = [f"and {len(lines) - _LISTED:,} more"] if len(lines) > _LISTED else []
        yield "\n  ".join([f"{title}:", *lines[:_LISTED], *more])


def _not_judged(run: Run, results: Sequence[Result]) -> Iterator[str]:
    yield from (f"{importer} was not run: {reason}" for importer, reason in run.about.unavailable.items())
    for importer in filter(run.about.import_only, run.about.importers):
        yield f"{importer}: only the import was judged. A pass says nothing about values."
    for importer in filter(run.about.optimizes, run.about.importers):
        ran = [r.changed for r in results if r.importer == importer and r.verdict in ("pass", *WRONG_ANSWERS)]
        yield f"{importer} changed {sum(ran):,} of the {count(len(ran), 'model')} whose outputs were compared."
    faults = {result.case: result.message for result in results if result.verdict == "harness-error"}
    yield from _list("Cases that are broken", [f"{case}: {one_line(text, 400)}" for case, text in faults.items()])
    disputes = {result.case: result.message for result in results if result.message.startswith("disputed")}
    yield from _list("Disputed, so unscored", [f"{case}: {one_line(text)}" for case, text in disputes.items()])
    total = Counter(result.out_of_scope for result in results if result.out_of_scope)
    failing = Counter(result.out_of_scope for result in results if result.verdict in FAILURES)
    lines = [f"{why}: {count(number, 'result')}, {failing[why]:,} failing" for why, number in total.most_common()]
    yield from _list(f"Out of scope by the policy, so not gated, are {count(total.total(), 'result')}", lines)


def _changes(gate: Gate, results: Sequence[Result]) -> Iterator[str]:
    lines: dict[bool, list[str]] = {True: [], False: []}
    for result in sorted(results, key=lambda result: VERDICTS.index(result.verdict)):
        expectation = gate.baseline.expectation(result) if gate.baseline else None
        if expectation and result.state not in expectation.states:
            change = f"expected {' or '.join(expectation.states)}, got {result.state}"
            lines[gate.regressed(result)].append(f"{result.case}  {result.importer}: {change}")
    yield from _list("Fixed, or changed and no worse", lines[False])
    yield from _list("Worse than before", lines[True])


def _news(finding: Finding, gate: Gate) -> tuple[int, Result]:
    """Returns how new the finding is, as a position in `_NEWS`, and its smallest result that shows this."""

    def position(result: Result) -> int:
        return 0 if gate.regressed(result) else 1 if gate.baseline and not gate.baseline.expectation(result) else 2

    shown = min((result for result in finding.results if not result.out_of_scope), key=position)
    return position(shown), shown


def _rerun_command(recording: Recording, finding: Finding) -> str:
    options, importer = recording.options, finding.cause.importer
    words = ["onnx-conformance", "run", "--finding", finding.id]
    if form := recording.run.about.plugins.get(importer):
        words += ["--importer", f"{importer}={form}"]
    for name in ("env", "python", "baseline", "out", "policy"):
        words += [f"--{name}", getattr(options, name)] if getattr(options, name) else []
    return shlex.join(words + (["--gate", options.gate] if options.gate == "regressions" else []))


def _findings(recording: Recording) -> Iterator[str]:
    run, gate = recording.run, recording.gate
    findings, notes = Findings(merge([run])), dict(run.about.policy.findings)
    for old in notes.keys() - findings.by_id.keys():
        notes = dict.fromkeys(findings.released.get(old, ()), notes[old]) | notes
    found = [f for f in findings.by_id.values() if not all(r.out_of_scope for r in f.results)]
    ranked = sorted(((*_news(finding, gate), finding) for finding in found), key=lambda each: each[0])
    new = sum(bool(_NEWS[position]) for position, _, _ in ranked)
    shown = ranked[: min(new, _LISTED) or (_KNOWN_FINDINGS if gate.baseline else _LISTED)]
    if shown:
        yield f"\n{count(len(found), 'finding')}, the {'new and ' if new else ''}gravest first:"
    for position, result, finding in shown:
        cause, mark = finding.cause, f"[{_NEWS[position]}] " if _NEWS[position] else ""
        facts = ", ".join(filter(None, [result.state, count(len(finding.results), "case"), finding.condition.text]))
        yield f"  {mark}{cause.importer} {one_line(cause.subject)}: {one_line(facts)}"
        yield from [f"    at {result.site}"] if result.site else []
        yield f"    {result.case}: {one_line(result.message)}"
        yield from [f"    policy: {one_line(note)}"] if (note := notes.get(finding.id)) else []
        yield from [] if run.about.ran_outside else [f"    {_rerun_command(recording, finding)}"]
    if len(found) > len(shown):
        command = shlex.join(["onnx-conformance", "report", run.folder.as_posix()])
        yield f"  `{command}` shows the other {len(found) - len(shown):,}."


def _conclusion(recording: Recording, results: Sequence[Result]) -> Iterator[str]:
    gate, accept = recording.gate, f"To accept these verdicts: {recording.job.accept_command}"
    if gate.baseline:
        tally = Counter(map(gate.baseline.standing, results))
        worse = f" ({sum(map(gate.regressed, results)):,} for the worse)" if tally["changed"] else ""
        counts = f"{tally['expected']:,} as expected, {tally['changed']:,} changed{worse}, {tally['new']:,} new"
        yield f"Against {' and '.join(map(str, recording.compared_with))}: {counts}."
        yield from [accept] if tally["changed"] or tally["new"] else []
    elif results:
        yield f"There is no baseline {recording.baseline_path}. {accept}"
    yield f"Results: {recording.run.folder / RESULTS}"


def summarise(recording: Recording) -> None:
    run, about, results = recording.run, recording.run.about, recording.run.in_order()
    if not results:
        return
    state = "" if about.complete else ", incomplete"
    where = "run outside the suite" if about.ran_outside else f"on {about.os}, Python {about.python}"
    print(printable(f"\n{about.label}: {count(len(run.digests), 'case')} {where}{state}"))
    Console(markup=False, color_system=None, width=_WIDEST_TABLE).print(_table(run))
    gated = [result for result in results if result.verdict != "harness-error" and not result.out_of_scope]
    parts = [
        _not_judged(run, results),
        _changes(recording.gate, gated),
        _findings(recording),
        _conclusion(recording, gated),
    ]
    print(printable("\n".join(line for part in parts for line in part)), flush=True)
