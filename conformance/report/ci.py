"""Writes the report for CI systems: JUnit XML, a Markdown job summary, JSON and a badge."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any
from xml.sax.saxutils import quoteattr

from conformance.core.result import FAILURES, Result
from conformance.core.text import count, one_line, printable
from conformance.report.board import Board, Column, Comparison
from conformance.report.findings.changes import KINDS, Shift
from conformance.report.findings.grouping import subject_of
from conformance.report.findings.markdown import inline, table
from conformance.report.scores import percent

FORMAT = 1
_ROWS = 25
_ELEMENTS = {"unscored": "skipped", "harness-error": "error"} | dict.fromkeys(FAILURES, "failure")


def _tag(tag: str, end: str = "/", **attributes: object) -> str:
    pairs = (f" {name}={quoteattr(printable(str(value)))}" for name, value in attributes.items())
    return f"<{tag}{''.join(pairs)}{end}>"


def junit(column: Column) -> Iterator[str]:
    """Yields a suite per importer and a test per case. What the run lacks is an error, so that it cannot pass."""
    by_importer: dict[str, list[Result]] = defaultdict(list)
    for result in column.run.results.values():
        by_importer[result.importer].append(result)
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n{_tag("testsuites", "", name=column.label)}\n'
    if gaps := column.run.gaps:
        yield _tag("testsuite", "", name=column.name, tests=1, failures=0, errors=1, skipped=0)
        yield _tag("testcase", "", classname=column.name, name="complete") + _tag("error", message="; ".join(gaps))
        yield "</testcase></testsuite>\n"
    for importer, results in sorted(by_importer.items()):
        kinds = Counter(_ELEMENTS.get(result.verdict) for result in results)
        totals = {"failures": kinds["failure"], "errors": kinds["error"], "skipped": kinds["skipped"]}
        seconds = f"{sum(result.seconds for result in results):.3f}"
        yield _tag("testsuite", "", name=f"{column.name}.{importer}", tests=len(results), **totals, time=seconds) + "\n"
        for result in sorted(results, key=lambda result: result.case):
            element, group = _ELEMENTS.get(result.verdict), f"{importer}.{subject_of(column.run.cases[result.case])}"
            yield _tag("testcase", "" if element else "/", classname=group, name=result.case, time=result.seconds)
            if element:
                finding = column.findings.of.get(result.key)
                marks = [finding.id] if finding else []
                marks += ["unstable"] if result.key in column.unstable else []
                message = f"{result.state}: {one_line(result.message)}" + "".join(f" [{mark}]" for mark in marks)
                yield _tag(element, message=message, **({"type": result.verdict} if finding else {})) + "</testcase>"
            yield "\n"
        yield "</testsuite>\n"
    yield "</testsuites>\n"


def warnings(board: Board) -> list[str]:
    missing = [f"{p['label']}: it has no run; the last began on {p['starts'][0][:10]}" for p in board.missing.values()]
    return [f"{column.label}: {note}" for column in board.columns for note in column.notes] + missing


def news(board: Board) -> dict[str, list[tuple[Shift, list[Column]]]]:
    """Returns the changes by kind. A finding that changed alike in several environments is one entry."""
    found: dict[str, dict[str, tuple[Shift, list[Column]]]] = {kind: {} for kind in KINDS}
    for column in board.columns:
        for shift in column.news:
            found[shift.kind].setdefault(shift.finding, (shift, []))[1].append(column)
    return {
        kind: sorted(entries.values(), key=lambda entry: FAILURES.index(entry[0].verdict))
        for kind, entries in found.items()
    }


def _score_cell(column: Column, importer: str) -> str:
    if (score := column.scores.get(importer)) is None:
        return "missing" if importer in column.run.importers else "not run"
    over = count(score.operators, "operator") if score.operators else f"{score.families} families"
    marks = ["incomplete"] * bool(column.run.gaps) + ["import only"] * column.run.about.import_only(importer)
    return ", ".join([f"{percent(score.headline)} over {over}", *marks])


def _change_row(shift: Shift, columns: list[Column]) -> list[str]:
    cases, where = str(len(shift.results)), ", ".join(column.label for column in columns)
    return [shift.importer, shift.subject, shift.verdict, shift.condition, cases, where, shift.finding]


def _diff_row(c: Comparison) -> list[str]:
    counts = c.diff.compared, len(c.diff.verdicts), len(c.drifts)
    return [*c.labels, ", ".join(c.axes) or "nothing", *(f"{number:,}" for number in counts)]


def summary(board: Board) -> str:
    parts = ["# ONNX importer conformance", *(f"**Warning:** {inline(warning)}" for warning in warnings(board))]
    changed = {kind: entries for kind, entries in news(board).items() if entries}
    if not changed:
        compared = any(column.last for column in board.columns)
        parts += ["No finding changed since the last run." if compared else "There is no earlier run to compare with."]
    for kind, entries in changed.items():
        rows = [_change_row(*entry) for entry in entries[:_ROWS]]
        head = ["Importer", "Subject", "Verdict", "Condition", "Cases", "Environments", "Finding"]
        parts += [f"## {KINDS[kind]}: {len(entries):,}", table(head, rows)]
        parts += [f"The dashboard has {len(entries) - _ROWS:,} more."] if len(entries) > _ROWS else []
    rows = [[c.label, c.run.selection, *(_score_cell(c, name) for name in board.importers)] for c in board.columns]
    rows += [[point["label"], "", *["missing"] * len(board.importers)] for point in board.missing.values()]
    rows += [["Findings", "", *(f"{board.findings_of[name]:,}" for name in board.importers)]]
    parts += ["## Scores", "The share of scored cases that pass, averaged over operators."]
    parts += [table(["Environment", "Selection", *board.importers], rows)]
    if board.comparisons:
        head = ["A", "B", "They differ in", "Compared", "Changed verdicts", "Passing outputs that differ"]
        parts += ["## Diffs", table(head, map(_diff_row, board.comparisons))]
    return "\n\n".join(parts) + "\n"


def _environment(column: Column) -> dict[str, Any]:
    return {
        "name": column.name,
        **{key: getattr(column.run.about, key) for key in ("env", "os", "emulated", "complete")},
        "started": column.run.starts[0],
        "selection": column.run.selection,
        "gaps": column.run.gaps,
        "scores": {
            importer: {"version": column.run.about.version_of(importer), **asdict(score)}
            for importer, score in column.scores.items()
        },
        "changes": [{"kind": s.kind, "finding": s.finding, "cases": len(s.results)} for s in column.news],
    }


def as_json(board: Board) -> str:
    findings = [
        {
            "id": key,
            **dict(zip(("importer", "subject", "verdict", "stage"), places[0][1].cause, strict=False)),
            "condition": places[0][1].condition.text,
            "case": places[0][1].results[0].case,
            "message": places[0][1].results[0].message,
            "first_seen": board.first_seen(key),
            "cases": {column.name: len(finding.results) for column, finding in places},
        }
        for key, places in board.findings.items()
    ]
    environments = [_environment(column) for column in board.columns]
    content = {"format": FORMAT, "environments": environments, "missing": list(board.missing), "findings": findings}
    return json.dumps(content, indent=1) + "\n"


def badge(board: Board) -> str:
    changed, label = news(board), "ONNX importers"
    new = len({shift.finding for kind in ("new", "spread", "changed") for shift, _ in changed[kind]})
    text = count(len(board.findings), "finding") + (f", {new:,} new" if new else "")
    text += ", incomplete" if warnings(board) else ""
    colour = "#b3261e" if new else "#8a5a00" if warnings(board) else "#0b5cad" if board.findings else "#1a7f37"
    left, right = (round(len(words) * 6.6) + 14 for words in (label, text))
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{left + right}" height="20" role="img">'
        f'<title>{label}: {text}</title><rect width="{left + right}" height="20" rx="3" fill="{colour}"/>'
        f'<path d="M3 0H{left}V20H3Q0 20 0 17V3Q0 0 3 0" fill="#444d56"/>'
        '<g fill="#fff" font-family="Verdana,DejaVu Sans,sans-serif" font-size="11" text-anchor="middle">'
        f'<text x="{left / 2}" y="14">{label}</text><text x="{left + right / 2}" y="14">{text}</text></g></svg>\n'
    )
