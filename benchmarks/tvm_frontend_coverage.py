"""How much of TVM's ONNX frontend the selected models execute when they are imported with `from_onnx`.

Nothing is compiled, run or judged. The current interpreter needs TVM and coverage.py.

    python benchmarks/tvm_frontend_coverage.py --uncovered
    python benchmarks/tvm_frontend_coverage.py --cases official
"""

import argparse
import json
import os
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from conformance import environments
from conformance.cli.options import RUN, SELECTION, positive
from conformance.core.case import Entry
from conformance.core.description import Limits
from conformance.core.errors import SuiteError
from conformance.corpus.selection import select, selection_of
from conformance.supervision.supervisor import Supervisor

_ADAPTER = f"{Path(__file__).resolve().with_name('_traced_tvm.py')}:TracedImport"
_PROGRESS_EVERY = 2000


@dataclass
class Trace:
    file: str = ""
    arcs: set[tuple[int, int]] = field(default_factory=set)
    outcomes: Counter[str] = field(default_factory=Counter)


def _import_all(entries: Iterator[tuple[int, Entry]], lock: threading.Lock, limits: Limits) -> Trace:
    """One worker's share of the entries. The lock guards the iterator, and definitions, which expect one thread."""
    with closing(Supervisor(environments.resolve(None, None), _ADAPTER, limits)) as worker:
        trace = Trace(worker.about["settings"]["file"])
        while True:
            with lock:
                if (item := next(entries, None)) is None:
                    return trace
                number, entry = item
                if number % _PROGRESS_EVERY == 0:
                    print(f"{number} cases", file=sys.stderr)
                try:
                    case = entry.build()
                except Exception as error:
                    print(f"{entry.id} does not build: {error}", file=sys.stderr)
                    trace.outcomes["not built"] += 1
                    continue
            outcome = worker.execute(replace(case, inputs=({},)))
            if outcome.status == "ran":
                imported, arcs = outcome.outputs[0]
                trace.arcs.update(map(tuple, arcs.tolist()))
                trace.outcomes["imported" if imported else "refused"] += 1
            elif outcome.status in ("crash", "timeout"):
                print(f"{entry.id}: {outcome.status}", file=sys.stderr)
                trace.outcomes[outcome.status] += 1
            else:
                raise SuiteError(f"tracing failed on {entry.id}: {outcome.message}")


def trace_of(entries: list[Entry], workers: int, limits: Limits) -> Trace:
    queue, lock = list(entries), threading.Lock()
    pending = enumerate(queue, 1)
    with ThreadPoolExecutor(workers) as pool:
        try:
            shares = list(pool.map(lambda _: _import_all(pending, lock, limits), range(workers)))
        finally:  # after an error or Ctrl-C, the other workers stop at their next case
            with lock:
                queue.clear()
    arcs = {arc for share in shares for arc in share.arcs}
    return Trace(shares[0].file, arcs, sum((share.outcomes for share in shares), Counter()))


def analysis_of(trace: Trace) -> dict[str, Any]:
    """Returns coverage.py's JSON report on the one file."""
    import coverage

    measurement = coverage.Coverage(data_file=None, branch=True, config_file=False)
    measurement.get_data().add_arcs({os.path.realpath(trace.file): trace.arcs})
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "coverage.json")
        measurement.json_report(outfile=str(path))
        (analysis,) = json.loads(path.read_text(encoding="utf-8"))["files"].values()
    return analysis


def _spans(missing: list[int], executed: list[int]) -> str:
    """Runs of missing lines that no executed line interrupts."""
    runs: list[list[int]] = [[]]
    for line in sorted([*missing, *executed]):
        if line in missing:
            runs[-1].append(line)
        else:
            runs.append([])
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs if run)


def print_uncovered(analysis: dict[str, Any]) -> None:
    functions = {name: region for name, region in analysis["functions"].items() if name}
    helpers = {name: r for name, r in functions.items() if name.split(".")[0] not in analysis["classes"]}
    regions = {name: region for name, region in analysis["classes"].items() if name} | helpers
    print(f"\n{'class or function':40} lines  branches  lines not executed")
    for name, region in sorted(regions.items(), key=lambda item: -len(item[1]["missing_lines"])):
        lines, branches = region["missing_lines"], region["missing_branches"]
        if lines or branches:
            print(f"{name:40} {len(lines):5} {len(branches):9}  {_spans(lines, region['executed_lines'])}")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    shared = SELECTION | {name: RUN[name] for name in ("--shard", "--case-timeout")}
    shared["--tier"] = shared["--tier"] | {"default": "full", "help": "default: full"}
    for name, settings in shared.items():
        parser.add_argument(name, **settings)
    parser.add_argument("-n", type=positive, default=os.cpu_count() or 1, help="workers (default: one per core)")
    parser.add_argument("--uncovered", action="store_true", help="list what is missed, by converter class")
    options = parser.parse_args()
    if not find_spec("coverage"):
        parser.error("this interpreter lacks coverage.py: pip install coverage")

    started = time.monotonic()
    try:
        entries = [entry for chosen in select(selection_of(options)) for entry in chosen.entries]
        trace = trace_of(entries, options.n, Limits(options.case_timeout))
    except SuiteError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    analysis = analysis_of(trace)
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in trace.outcomes.most_common())
    print(f"{trace.file}\n{trace.outcomes.total()} cases in {time.monotonic() - started:.0f} s: {outcomes}")
    for kind, all_key in (("lines", "num_statements"), ("branches", "num_branches")):
        covered, total = analysis["summary"][f"covered_{kind}"], analysis["summary"][all_key]
        print(f"{kind:8} {covered:5} of {total}  {covered / total:.1%}")
    if options.uncovered:
        print_uncovered(analysis)
    return 0


if __name__ == "__main__":
    sys.exit(main())
