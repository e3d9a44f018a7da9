"""Renders the dashboard's pages. All but the front page lie in `pages/`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from typing import Any
from urllib.parse import urlencode

import jinja2

from conformance.core.description import RunDescription
from conformance.core.messages import core
from conformance.core.result import FAILURES, VERDICTS, WRONG_ANSWERS, Result
from conformance.core.text import count, one_line, printable, slug
from conformance.report import ci
from conformance.report.board import Board, Column, Point
from conformance.report.exhibits import Exhibit
from conformance.report.findings.changes import KINDS
from conformance.report.findings.describe import spec_link
from conformance.report.findings.grouping import subject_of
from conformance.report.findings.wording import HEADLINES, SOURCES, headline, labels_in
from conformance.report.scores import Score, percent, scored
from conformance.results.details import CaseInfo

Pages = Iterator[tuple[str, str]]
"""A page is its path and its content."""

MARKS = {
    "pass": ("pass", "✓"),
    **dict.fromkeys(WRONG_ANSWERS, ("grave", "✗")),
    **dict.fromkeys(("crash", "timeout"), ("grave", "↯")),
    "accepts-invalid": ("lax", "◆"),
    "error": ("error", "▲"),
    "unsupported": ("lacks", "○"),
    "unscored": ("none", "·"),
    "harness-error": ("none", "⚠"),
}
"""Each verdict has a colour's class and a symbol. The gravest failure comes first."""
_POINTS_DRAWN = 60
_query = partial(urlencode, errors="replace")


def _heat_map_cell(counts: Counter[str]) -> dict[str, Any]:
    total = scored(counts)
    worst = next((verdict for verdict in MARKS if verdict in FAILURES and counts[verdict]), "pass")
    worst = worst if total else "harness-error" if counts["harness-error"] else "unscored"
    depth = 0 if not total else 3 if not counts["pass"] else 2 if 2 * counts["pass"] < total else 1
    title = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICTS if counts[verdict])
    return {"worst": worst, "depth": depth, "passed": counts["pass"], "scored": total, "title": title}


def _trend(points: Sequence[Point], importer: str) -> dict[str, Any] | None:
    """Plots the runs of the latest selection in a box of 100 by 30. The line joins complete runs only."""
    alike = [point for point in points if point["selection"] == points[-1]["selection"]][-_POINTS_DRAWN:]
    values = [Score(**p["scores"][importer]).headline if importer in p["scores"] else None for p in alike]
    if not (known := [value for value in values if value is not None]):
        return None
    middle, span = (min(known) + max(known)) / 2, max(max(known) - min(known), 0.02)
    dots, path, joined = [], "", False
    for index, (point, value) in enumerate(zip(alike, values, strict=True)):
        whole = value is not None and not point["gaps"]
        if value is not None:
            x = round(100 * index / (len(alike) - 1), 1) if len(alike) > 1 else 100
            y = round(15 - 30 * (value - middle) / span, 1)
            dots.append({"x": x, "y": y, "whole": whole, "title": f"{point['starts'][0][:10]}: {percent(value)}"})
            path += f"{'L' if joined else 'M'}{x} {y}" if whole else ""
        joined = whole
    return {"path": path, "dots": dots, "low": min(known), "high": max(known)}


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("conformance.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    templates.filters |= {"n": "{:,}".format, "percent": percent, "line": one_line, "of": count, "query": _query}
    templates.filters |= {"reason": lambda message: one_line(core(message), 240)}
    templates.filters |= {"when": lambda time: time[:16].replace("T", " ") + " UTC" if time else "at an unknown time"}
    templates.globals |= {"MARKS": MARKS, "KINDS": KINDS, "HEADLINES": HEADLINES, "SOURCES": SOURCES, "slug": slug}
    templates.globals |= {"described": RunDescription.from_json, "spec_link": spec_link, "headline": headline}
    templates.globals |= {"cell": _heat_map_cell, "trend": _trend, "Score": Score, "subject_page": _subject_page}
    templates.globals |= {"case_link": _case_link}
    return templates


def _page(path: str, template: str, board: Board, **values: Any) -> tuple[str, str]:
    up, down = ("../", "") if "/" in path else ("", "pages/")
    return path, _templates().get_template(template).render(board=board, up=up, down=down, **values)


def _subject_page(subject: str) -> str:
    """Returns the page's file name. Names that differ by letter case alone must not share a file on Windows."""
    return f"cases-{slug(subject if subject[:1].isupper() and subject.isalnum() else f'{subject}/')}.html"


def _case_link(info: CaseInfo, column: Column) -> str:
    return f"{_subject_page(subject_of(info))}?{_query({'env': column.name, 'q': info.case})}"


def _subject_data(board: Board, subject: str, results: dict[Column, list[Result]]) -> dict[str, Any]:
    """Returns the data for a subject's page. A result is its verdict, stage, message, finding and instability."""
    texts: dict[str, int] = {"": 0}
    runs = []
    for column in board.columns:
        rows: dict[str, dict[str, list[int]]] = defaultdict(dict)
        for result in results.get(column, ()):
            finding = column.findings.of.get(result.key)
            words = result.verdict, result.stage, one_line(result.message, 400), finding.id if finding else ""
            entry = [texts.setdefault(text, len(texts)) for text in words]
            rows[result.case][result.importer] = entry + [1] * (result.key in column.unstable)
        cases = [
            [case, *(column.run.cases[case].params.get(name, "") for name in ("version", "dtype")), rows[case]]
            for case in sorted(rows)
        ]
        runs.append({"name": column.name, "importers": column.run.importers, "gaps": column.run.gaps, "cases": cases})
    return {"subject": subject, "runs": runs, "texts": list(texts), "marks": MARKS, "failures": FAILURES}


def _subjects(board: Board) -> Pages:
    results: dict[str, dict[Column, list[Result]]] = defaultdict(lambda: defaultdict(list))
    for column in board.columns:
        for result in column.run.results.values():
            results[subject_of(column.run.cases[result.case])][column].append(result)
    for subject, found in results.items():
        keys = {c.findings.of[r.key].id for c, listed in found.items() for r in listed if r.key in c.findings.of}
        findings = {key: places for key, places in board.findings.items() if key in keys}
        data = _subject_data(board, subject, found)
        yield _page(f"pages/{_subject_page(subject)}", "cases.html", board, data=data, findings=findings)


def _finding(board: Board, key: str, exhibit: Exhibit) -> tuple[str, str]:
    (column, finding), *_ = places = board.findings[key]
    result = column.run.results[exhibit["case"], finding.cause.importer]
    info = column.run.cases[result.case]
    labels = labels_in(finding.condition.text) if info.operator else {}
    elsewhere = {
        other: Counter(r.verdict for each in finding.results if (r := other.run.results.get(each.key)))
        for other in board.columns
        if key not in other.findings.by_id
    }
    values = {"places": places, "column": column, "finding": finding, "result": result, "info": info}
    return _page(
        f"pages/{key}.html", "finding.html", board, **values, exhibit=exhibit, labels=labels, elsewhere=elsewhere
    )


def pages(board: Board, exhibits: Iterable[tuple[str, Exhibit]]) -> Pages:
    """Yields every page. The front page comes last, so that its links are never dead."""
    loader = _templates().loader
    assert loader
    for name in ("style.css", "filters.js", "cases.js"):
        yield f"pages/{name}", loader.get_source(_templates(), name)[0]
    yield from (_finding(board, key, exhibit) for key, exhibit in exhibits)
    for old, ids in board.released.items():
        yield _page(f"pages/{old}.html", "moved.html", board, old=old, ids=ids)
    yield from _subjects(board)
    subjects = {subject for column in board.columns for subject in column.tallies}
    operators = {info.operator for column in board.columns for info in column.run.cases.values()}
    rows = sorted(subjects, key=lambda subject: (subject not in operators, subject.lower()))
    for column in board.columns:
        yield _page(f"pages/map-{column.name}.html", "map.html", board, column=column, rows=rows, operators=operators)
    for comparison in board.comparisons:
        yield _page(f"pages/diff-{comparison.name}.html", "diff.html", board, c=comparison)
    news = ci.news(board)
    for name in ("findings", "changes", "diffs", "trends"):
        yield _page(f"pages/{name}.html", f"{name}.html", board, news=news)
    yield _page("index.html", "index.html", board, news=news, warnings=ci.warnings(board))
