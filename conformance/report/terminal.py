"""Progress, and the summary at the end of a run."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Self

import rich.progress
from rich import box
from rich.console import Console
from rich.table import Table

from conformance.core.result import FAILURES, VERDICTS, Result
from conformance.core.text import count, one_line
from conformance.results.baseline import Baseline
from conformance.results.run import Run

_LISTED = 20
_SECONDS_BETWEEN_LINES = 15


def error(message: str) -> None:
    print(f"error: {message}", file=sys.stderr, flush=True)


class Progress:
    """Progress goes to stderr, as a bar on a terminal and as an occasional line in a log."""

    def __init__(self, title: str, total: int, enabled: bool = True) -> None:
        self._title, self._total, self._enabled = title, total, enabled
        self._last = self._start = time.monotonic()
        console = Console(stderr=True)
        self._bar = None
        if enabled and console.is_terminal:
            columns = (*rich.progress.Progress.get_default_columns(), rich.progress.MofNCompleteColumn())
            self._bar = rich.progress.Progress(*columns, console=console, transient=True, refresh_per_second=2)
            self._task = self._bar.add_task(title, total=total)
            self._bar.start()

    def update(self, done: int) -> None:
        now = time.monotonic()
        if self._bar:
            self._bar.update(self._task, completed=done)
        elif self._enabled and now - self._last > _SECONDS_BETWEEN_LINES:
            self._last = now
            line = f"{self._title}: {done:,} of {self._total:,} after {now - self._start:.0f} s"
            print(line, file=sys.stderr, flush=True)

    def stop(self) -> None:
        if self._bar:
            self._bar.stop()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()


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


def _list(title: str, lines: Sequence[str]) -> None:
    if lines:
        more = [f"and {len(lines) - _LISTED:,} more"] if len(lines) > _LISTED else []
        print(f"{title}:", *lines[:_LISTED], *more, sep="\n  ")


def _line(result: Result, expected: str = "") -> str:
    cause = f": {one_line(result.message)}" if result.message and result.verdict != "pass" else ""
    return f"{result.case}  {result.importer}: {expected}{result.state}{cause}"


def _against(baseline: Baseline, results: Sequence[Result], path: Path, accept: str) -> None:
    changed = []
    for result in results:
        if (expectation := baseline.expectation(result)) and result.state not in expectation.states:
            changed.append(_line(result, f"expected {' or '.join(expectation.states)}, got "))
    _list("Changes from the baseline", changed)
    new = [result for result in results if baseline.standing(result) == "new"]
    _list("Failures of new cases, which do not gate", [_line(r) for r in new if r.verdict in FAILURES])
    expected = len(results) - len(changed) - len(new)
    print(f"Against {path}: {expected:,} as expected, {len(changed):,} changed, {len(new):,} new.")
    if changed or new:
        print(f"To accept these verdicts: {accept}")


def summarise(run: Run, baseline: Baseline | None, baseline_path: Path, accept: str) -> None:
    results = run.in_order()
    if not results:
        return
    state = "" if run.about.complete else ", incomplete"
    print(f"\n{run.about.label}: {count(len(run.digests), 'case')} on {run.about.os}, Python {run.about.python}{state}")
    console = Console(markup=False)
    console.print(_table(run), width=max(console.width, 100), crop=False)
    for importer, reason in run.about.unavailable.items():
        print(f"{importer} was not run: {reason}")
    faults = {result.case: result.message for result in results if result.verdict == "harness-error"}
    _list("Cases that are broken", [f"{case}: {one_line(message, 400)}" for case, message in faults.items()])
    disputes = {result.case: result.message for result in results if result.message.startswith("disputed")}
    _list("Disputed, so unscored", [f"{case}: {one_line(message)}" for case, message in disputes.items()])
    results = [result for result in results if result.case not in faults]
    if baseline:
        _against(baseline, results, baseline_path, accept)
    elif results:
        failures = sorted((r for r in results if r.verdict in FAILURES), key=lambda r: FAILURES.index(r.verdict))
        _list("Failing cases, gravest first (one bug can fail many)", [_line(result) for result in failures])
        print(f"There is no baseline {baseline_path}. To accept these verdicts: {accept}")
    print(f"Results: {run.folder / 'results.jsonl'}", flush=True)
    for importer in filter(run.about.import_only, run.about.importers):
        print(f"{importer}: only the import was judged. A pass says nothing about values.")
