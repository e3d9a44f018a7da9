"""`report`: the HTML report of some runs."""

from argparse import Namespace
from pathlib import Path

from conformance.errors import SuiteError
from conformance.report import html
from conformance.results.run import RUNS, read
from conformance.storage import write_atomically


def main(options: Namespace) -> int:
    folders = [Path(run) for run in options.runs] or sorted(path.parent for path in RUNS.glob("*/run.json"))
    if not folders:
        raise SuiteError(f"there is no run in {RUNS}: start one with `onnx-conformance run`")
    out = Path(options.out)
    for name, page in html.pages([read(folder) for folder in folders]):
        write_atomically(out / name, page)
    print(f"Report: {out / 'index.html'}")
    return 0
