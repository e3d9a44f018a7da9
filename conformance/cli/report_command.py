"""`report` builds the dashboard of some runs, and the files for CI systems."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

from conformance.core.errors import SuiteError
from conformance.core.progress import Progress
from conformance.core.text import one_line, slug
from conformance.report import ci, html, junit
from conformance.report.board import Board, assemble
from conformance.report.exhibits import exhibits
from conformance.report.folder import Folder
from conformance.report.news import count_states
from conformance.report.support import Support
from conformance.results.run import RUNS
from conformance.results.shards import folders_in, gather


def _files(board: Board, folder: Folder, progress: Progress) -> Iterator[tuple[str, str]]:
    yield from ((f"junit/{column.name}.xml", junit.of_run(column)) for column in board.columns)
    yield from ((f"junit/{name}.xml", junit.of_missing_run(name, text)) for name, text in board.absences.items())
    yield from {"summary.md": ci.summary(board), "report.json": ci.as_json(board), "badge.svg": ci.badge(board)}.items()
    tables = [Support(name, column) for name, column in board.main.items()]
    for table in tables:
        yield f"support/{slug(table.importer)}.md", table.as_markdown()
        yield f"support/{slug(table.importer)}.json", table.as_json()
    yield from html.pages(board, exhibits(board, folder, progress), tables)


def _warn(board: Board, history: Path) -> None:
    for warning in board.warnings:
        print(f"warning: {one_line(warning, 400)}", file=sys.stderr, flush=True)
    for importer in sorted({importer for column in board.columns for importer in column.lost}):
        print(f"If {one_line(importer)} is gone for good, pass --forget {one_line(importer)} once.", file=sys.stderr)
    if board.missing:
        print(f"If an environment is gone for good, delete its file in {history}.", file=sys.stderr)


def main(options: Namespace) -> int:
    if not options.runs and not any(folders_in(RUNS)):
        raise SuiteError(f"there is no run in {RUNS}: start one with `onnx-conformance run`")
    with Progress("reading the runs"):
        series = gather([Path(run) for run in options.runs] or [RUNS])
    importers = {importer for runs in series.values() for run in runs for importer in run.importers}
    names = [f"support/{slug(importer)}.{suffix}" for importer in sorted(importers) for suffix in ("md", "json")]
    with Folder(
        Path(options.out), [*names, *(f"junit/{slug(runs[-1].about.name)}.xml" for runs in series.values())]
    ) as folder:
        with Progress("grouping the failures"):
            board = assemble(series, folder.root / "history", options.forget or (), options.include_models)
        _warn(board, folder.root / "history")
        with Progress("writing the files for CI") as progress:
            for name, content in _files(board, folder, progress):
                folder.write(name, content)
    states = count_states(board.news)
    better = "".join(f", {states[state]:,} {state}" for state in ("fixed", "improved") if states[state])
    print(f"{board.headline}{better}. Report: {folder.root / 'index.html'}")
    if any(column.run.is_withheld for column in board.columns):
        print("Your own models, their names and their values are left out. --include-models puts them in.")
    has_gaps = bool(board.missing) or any(column.gaps for column in board.columns)
    return int(has_gaps and not options.allow_gaps)
