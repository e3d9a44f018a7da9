"""`report` builds the dashboard of some runs, and the files for CI systems."""

import sys
from argparse import Namespace
from pathlib import Path

from conformance.core.errors import SuiteError
from conformance.core.text import count, one_line, slug
from conformance.report import ci, html
from conformance.report.board import assemble
from conformance.report.exhibits import exhibits
from conformance.report.folder import Folder
from conformance.results.run import RUNS
from conformance.results.shards import folders_in, gather


def main(options: Namespace) -> int:
    if not options.runs and not any(folders_in(RUNS)):
        raise SuiteError(f"there is no run in {RUNS}: start one with `onnx-conformance run`")
    series = gather([Path(run) for run in options.runs] or [RUNS])
    with Folder(Path(options.out), [f"junit/{slug(name)}.xml" for name in series]) as folder:
        board = assemble(series, folder.root / "history")
        for warning in ci.warnings(board):
            print(f"warning: {one_line(warning, 400)}", file=sys.stderr, flush=True)
        for column in board.columns:
            folder.write(f"junit/{column.name}.xml", "".join(ci.junit(column)))
        for name, make in {"summary.md": ci.summary, "report.json": ci.as_json, "badge.svg": ci.badge}.items():
            folder.write(name, make(board))
        for name, page in html.pages(board, exhibits(board, folder)):
            folder.write(name, page)
    changed = "".join(f", {len(entries):,} {kind}" for kind, entries in ci.news(board).items() if entries)
    print(f"{count(len(board.findings), 'finding')}{changed}. Report: {folder.root / 'index.html'}")
    return 0
