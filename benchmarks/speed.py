"""The suite's speed against other ways to run the same cases. Linux only.

    python benchmarks/speed.py                 all of it, on a quiet machine
    python benchmarks/speed.py backend list    some of it

Each figure is the median of three rounds, with the lowest and the highest. The two sides of a ratio run in the same
round. The corpus is cached unless a figure says "cold".
"""

import argparse
import json
import os
import re
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path

from _cost import SHARD, SUITE, Cost, cost, run_arguments
from planted_faults import PLANTED, Bench

from conformance import environments
from conformance.cli.options import positive
from conformance.core.case import Case
from conformance.core.description import Limits, Selection
from conformance.core.storage import cache_dir
from conformance.corpus.selection import select
from conformance.results import run
from conformance.supervision.supervisor import Supervisor
from conformance.worker import wire
from conformance.worker.variables import USUAL_START

Figures = Iterator[tuple[str, float]]
"""One round yields each figure with its name, which includes the target."""

_ALONE, _ONE_CASE = 10, "Sub/14/f32-static"
_BARE, _TIMED = (Path(__file__).with_name(name) for name in ("_bare_loop.py", "_timed_run.py"))
_BASELINE = Path(__file__).resolve().parent.parent / "reports" / "baselines" / "linux.toml"
_BACKEND_TEST = """
import onnx.backend.test, onnxruntime.backend
tests = onnx.backend.test.BackendTest(onnxruntime.backend, __name__).include("_cpu$")
OnnxBackendNodeModelTest = tests.test_cases["OnnxBackendNodeModelTest"]
"""


def ours(folder: Path, importer: str, *arguments: str, variables: Mapping[str, str] | None = None) -> Cost:
    return cost([*SUITE, *run_arguments("--out=run", f"--importer={importer}", *arguments)], folder, (0, 1), variables)


@cache
def warm_up(folder: Path, *arguments: str) -> None:
    ours(folder, "checker", *arguments)


def cold(folder: Path, *kept: str) -> dict[str, str]:
    """Returns the variable for a new cache, which has only the environments and these parts."""
    empty = Path(tempfile.mkdtemp(dir=folder))
    for name in ("environments", *kept):
        (empty / name).symlink_to(cache_dir() / name)
    return {"ONNX_CONFORMANCE_CACHE": str(empty)}


def bare(folder: Path, importer: str, cases: Sequence[Case], variables: Mapping[str, str] | None = None) -> Cost:
    target = environments.resolve("linux", None)
    with closing(Supervisor(target, importer, Limits())) as idle:  # It starts no worker.
        requests = [idle.request(case) for case in cases]
    parts = []
    (begun := folder / "begun").write_bytes(b"")
    while (done := begun.stat().st_size) < len(requests):  # Damage from its earlier cases can kill the loop.
        (folder / "requests").write_bytes(wire.encode(requests[done:]))
        parts.append(cost([*target.command, _BARE, importer, "requests"], folder, (0, -6, -11), variables))
        if begun.stat().st_size == done:
            sys.exit(f"{importer} does not start")
    return Cost(sum(part.wall for part in parts), sum(part.cpu for part in parts), max(part.memory for part in parts))


@cache
def survivable(folder: Path, importer: str, known: Path | None, count: int) -> list[Case]:
    """Returns valid cases that the importer is given and lives through, as a bare loop must."""
    if known is None:
        ours(folder, importer, f"--shard={SHARD}")
    results = run.read(known or folder / "run").results.values()
    lived = {r.case for r in results if r.importer == importer and r.verdict not in ("crash", "timeout", "unscored")}
    entries = [entry for chosen in select(Selection("full")) for entry in chosen.entries if entry.id in lived]
    cases = [case for entry in entries if not (case := entry.build()).invalid]
    return [cases[index * len(cases) // count] for index in range(count)]


def overhead(importer: str, folder: Path, options: argparse.Namespace) -> Figures:
    cases = survivable(folder, importer, options.known, options.cases)
    chosen = [f"--case={case.id}" for case in cases]
    warm_up(folder, *chosen)
    plain, patterned = bare(folder, importer, cases), bare(folder, importer, cases, USUAL_START.variables())
    one = cost([sys.executable, _TIMED, *run_arguments("--out=run", f"--importer={importer}", "-n1", *chosen)], folder)
    yield "CPU against a bare loop (at most 1.10)", one.cpu / plain.cpu
    parts = json.loads((folder / "parts.json").read_bytes())
    parts["start-up of the driver, and pytest"] = one.wall - sum(parts.values())
    parts["the memory pattern"] = patterned.wall - plain.wall
    parts["the protocol and the sites"] = parts.pop("the worker") + parts.pop("starting workers") - patterned.wall
    yield from ((f"  {part}, in percent of the bare loop", 100 * spent / plain.wall) for part, spent in parts.items())
    if importer == "tvm":
        alone = statistics.fmean(bare(folder, importer, [case]).wall for case in cases[:: len(cases) // _ALONE or 1])
        yield "a process per case against ours (at least 16)", alone * len(cases) / one.wall


def backend(folder: Path, options: argparse.Namespace) -> Figures:
    (folder / "test_backend.py").write_text(_BACKEND_TEST)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider", "-k", "_cpu"]
    warm_up(folder, "--cases=official")
    theirs, one = cost(command, folder), ours(folder, "onnxruntime", "--cases=official", "-n1")
    yield "ONNX's BackendTest against ours, onnxruntime (at least 4)", theirs.wall / one.wall


def one_case(folder: Path, options: argparse.Namespace) -> Figures:
    warm_up(folder, f"--case={_ONE_CASE}")
    script = cost([*environments.resolve("linux", None).command, "-c", "import onnxruntime"], folder)
    debug = cost([*SUITE, "debug", "--env=linux", "--importer=onnxruntime", _ONE_CASE], folder)
    for name, spent in {"run": ours(folder, "onnxruntime", f"--case={_ONE_CASE}"), "debug": debug}.items():
        yield f"{name}, seconds more than importing onnxruntime (at most 1)", spent.wall - script.wall


def listing(folder: Path, options: argparse.Namespace) -> Figures:
    for arguments in (["--tier", "full"], ["--op", "Conv"]):
        variables = cold(folder)
        for state in ("cold (under 10)", "cached (under 1)"):
            spent = cost([*SUITE, "list", *arguments], folder, (0,), variables)
            yield f"list {' '.join(arguments)}, seconds {state}", spent.wall


def memory(folder: Path, options: argparse.Namespace) -> Figures:
    """The fast importers stand in for the slow ones, since the driver sees only their results."""
    importers = [f"--importer={name}" for name in ("reference", "checker", "opencv")]
    for tier in ("pr", "full"):
        peak = ours(folder, "onnxruntime", f"--tier={tier}", "-n2", *importers).memory
        yield f"the controlling process, MiB in the {tier} tier (under 150, and flat)", peak


def gate(folder: Path, options: argparse.Namespace) -> Figures:
    variables = cold(folder)
    first, second = (ours(folder, "tvm", "--tier=pr", variables=variables).wall for _ in range(2))
    yield "the pr tier on TVM, minutes cached (at most 10)", second / 60
    yield "the pr tier on TVM, cold against cached (at most 2)", first / second


def regression(folder: Path, options: argparse.Namespace) -> Figures:
    """Yields the time for each of ten planted faults that the tier catches. Each run starts with no order learned."""
    warm_up(folder, "--tier=pr")
    accepted = re.sub(r"\btvm\b", "planted", _BASELINE.read_text(encoding="utf-8"))  # A plug-in cannot be called tvm.
    (folder / "planted.toml").write_text(accepted, encoding="utf-8")
    gated = "--tier=pr", "--baseline=planted.toml", "--gate=regressions", "--exitfirst"
    with ExitStack() as stack:
        bench = Bench(stack, "linux")
        for fault in bench.draw(options.seed, 10):
            bench.plant(fault)
            if bench.fate(fault, "pr")[0] == "caught":
                variables = cold(folder, "corpus", "oracles")
                command = [*SUITE, *run_arguments("--out=run", f"--importer=planted={PLANTED}", *gated)]
                if (spent := cost(command, folder, (0, 1), variables)).status:  # The change may be for the better.
                    yield "seconds until --exitfirst ends the pr tier on TVM (at most 60)", spent.wall


PARTS: dict[str, Callable[[Path, argparse.Namespace], Figures]] = {
    "tvm": partial(overhead, "tvm"),
    "openvino": partial(overhead, "openvino"),
    "backend": backend,
    "one": one_case,
    "list": listing,
    "memory": memory,
    "gate": gate,
    "regression": regression,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--known", type=Path, metavar="RUN", help=f"a linux run to take cases from, not shard {SHARD}")
    parser.add_argument("--cases", type=positive, default=2000, metavar="N", help="how many cases a bare loop runs")
    parser.add_argument("--seed", type=int, default=1, help="draws the planted faults")
    parser.add_argument("--rounds", type=positive, default=3, metavar="N")
    options = parser.parse_args()
    if not set(options.parts) <= set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Or each command would compile the suite anew.
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts or PARTS:
            figures = defaultdict(list)
            for name, figure in (each for _ in range(options.rounds) for each in PARTS[part](Path(scratch), options)):
                figures[name].append(figure)
            for name, each in figures.items():
                print(f"{part}: {name}: {statistics.median(each):.2f} ({min(each):.2f} to {max(each):.2f})", flush=True)


if __name__ == "__main__":
    main()
