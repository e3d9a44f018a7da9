"""The suite's speed against other ways to run the same cases. Linux only.

    python benchmarks/speed.py                 all of it, on a quiet machine
    python benchmarks/speed.py backend list    some of it

Each figure is the median of three rounds, with the lowest and the highest. The corpus is cached unless a figure says
"cold". A machine's pace drifts, so the two sides of a ratio of CPU times run at once on one core.
"""

import argparse
import math
import os
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path

from _cost import SUITE, Cost, cost, run_arguments
from planted_faults import Bench

from conformance import environments
from conformance.cli.options import positive
from conformance.core.case import Case
from conformance.core.description import Limits, Selection
from conformance.core.storage import cache_dir, write_atomically
from conformance.corpus.selection import select
from conformance.results import baseline_file, run
from conformance.results.expectations import ID_LENGTH, hashed_id
from conformance.supervision.supervisor import Supervisor
from conformance.worker import wire
from conformance.worker.variables import USUAL_START

Figures = Iterator[tuple[str, float]]
"""One round yields each figure with its name."""

_ROOT = Path(__file__).resolve().parent.parent
_ALONE, _ONE_CASE = 10, "Sub/14/f32-static"
_BARE, _REPLAYED = (Path(__file__).with_name(name) for name in ("_bare_loop.py", "_replayed.py"))
_BASELINE = _ROOT / "reports" / "baselines" / "linux.toml"
_GATED = ("--tier=pr", f"--baseline={_BASELINE}", "--gate=baseline")
_FRONTEND = "tvm/relax/frontend/onnx/onnx_frontend.py"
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


def cold(folder: Path) -> dict[str, str]:
    """Returns the variable for a new cache, which has only the environments."""
    empty = Path(tempfile.mkdtemp(dir=folder))
    (empty / "environments").symlink_to(cache_dir() / "environments")
    return {"ONNX_CONFORMANCE_CACHE": str(empty)}


def bare(folder: Path, importer: str, cases: Sequence[Case], variables: Mapping[str, str] | None = None) -> Cost:
    target, folder = environments.resolve("linux", None), Path(tempfile.mkdtemp(dir=folder))
    with closing(Supervisor(target, importer, Limits())) as idle:  # It starts no worker.
        requests = [idle.request(case) for case in cases]
    parts = []
    (begun := folder / "begun").write_bytes(b"")
    while (done := begun.stat().st_size) < len(requests):  # Damage from its earlier cases can kill the loop.
        (folder / "requests").write_bytes(wire.encode(requests[done:]))
        parts.append(cost([*target.command, _BARE, importer, "requests"], folder, (0, -6, -11), variables))
        if begun.stat().st_size == done:
            sys.exit(f"{importer} does not start")
    return Cost(sum(part.wall for part in parts), sum(part.cpu for part in parts))


def on_one_core(*jobs: Callable[[], Cost]) -> list[Cost]:
    with ThreadPoolExecutor(initializer=os.sched_setaffinity, initargs=(0, [min(os.sched_getaffinity(0))])) as pool:
        return list(pool.map(lambda job: job(), jobs))


@cache
def survivable(importer: str, count: int) -> list[Case]:
    """Returns valid cases of the pr tier that the importer is given and lives through, as a bare loop must."""
    expected = baseline_file.read(_BASELINE).expected[importer]
    lived = {
        case[:ID_LENGTH]
        for case, each in expected.items()
        if not any(state.verdict.is_death or state.verdict == "unscored" for state in each.states)
    }
    entries = [entry for chosen in select(Selection("pr")) for entry in chosen.entries if hashed_id(entry.id) in lived]
    cases = (entries[index * len(entries) // count].build() for index in range(count))
    return [case for case in cases if not case.invalid]


def overhead(importer: str, folder: Path, options: argparse.Namespace) -> Figures:
    cases = survivable(importer, options.cases)
    chosen = [*_GATED, *(f"--case={case.id}" for case in cases)]
    warm_up(folder, *chosen)
    plain, patterned, gated = on_one_core(
        partial(bare, folder, importer, cases),
        partial(bare, folder, importer, cases, USUAL_START.variables(importer=importer)),
        partial(ours, folder, importer, "-n1", *chosen),
    )
    yield "CPU time of a gated run over a bare loop's", gated.cpu / plain.cpu
    parts = {
        "the heap's pattern and check": patterned.cpu - plain.cpu,
        "the driver": gated.own_cpu,
        "the protocol, the sites, confirming and blaming": gated.cpu - gated.own_cpu - patterned.cpu,
    }
    yield from ((f"  {part}, in percent of the bare loop", 100 * spent / plain.cpu) for part, spent in parts.items())
    if importer == "tvm":
        alone = statistics.fmean(bare(folder, importer, [case]).cpu for case in cases[:: len(cases) // _ALONE or 1])
        yield "CPU time of a process per case over ours", alone * len(cases) / gated.cpu


def backend(folder: Path, options: argparse.Namespace) -> Figures:
    (folder / "test_backend.py").write_text(_BACKEND_TEST)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider", "-k", "_cpu"]
    warm_up(folder, "--cases=official")
    cases = [entry.build() for chosen in select(Selection(cases="official")) for entry in chosen.entries]
    theirs = cost(command, folder).wall
    for name, spent in {
        "ours": ours(folder, "onnxruntime", "--cases=official"),
        "ours with -n1": ours(folder, "onnxruntime", "--cases=official", "-n1"),
        "a bare loop's": bare(folder, "onnxruntime", cases),
    }.items():
        yield f"time of ONNX's BackendTest on onnxruntime over {name}", theirs / spent.wall


def one_case(folder: Path, options: argparse.Namespace) -> Figures:
    chosen = f"--case={_ONE_CASE}", f"--baseline={_BASELINE}"
    warm_up(folder, *chosen)
    script = cost([*environments.resolve("linux", None).command, "-c", "import onnxruntime"], folder)
    for name, spent in {
        "run": ours(folder, "onnxruntime", *chosen),
        "debug": cost([*SUITE, "debug", "--env=linux", "--importer=onnxruntime", _ONE_CASE], folder),
        "importing onnx and pytest": cost([sys.executable, "-c", "import onnx, pytest"], folder),
    }.items():
        yield f"{name}, seconds more than importing onnxruntime", spent.wall - script.wall


def listing(folder: Path, options: argparse.Namespace) -> Figures:
    for arguments in (["--tier", "full"], ["--op", "Conv"]):
        variables = cold(folder)
        for state in ("cold", "cached"):
            spent = cost([*SUITE, "list", *arguments], folder, (0,), variables)
            yield f"list {' '.join(arguments)}, seconds {state}", spent.wall


def memory(folder: Path, options: argparse.Namespace) -> Figures:
    """The full tier takes hours, so the results of all seven importers are copies of those of a smaller run."""
    if not (stored := options.replay or folder / "stored").exists():
        cost([*SUITE, *run_arguments("--tier=pr", f"--out={stored}")], folder)
    command = [sys.executable, _REPLAYED, *run_arguments("--out=run", f"--baseline={_BASELINE}", "-n2")]
    spent = cost(command, folder, variables={"REPLAYED_RUN": str(stored.resolve())})
    yield "the controlling process in the full tier, MiB", spent.memory


def gate(folder: Path, options: argparse.Namespace) -> Figures:
    variables = cold(folder)
    for state in ("cold", "cached"):
        yield f"the pr tier on TVM, minutes {state}", ours(folder, "tvm", *_GATED, variables=variables).wall / 60


def regression(folder: Path, options: argparse.Namespace) -> Figures:
    """Plants faults in a copy of the environment. Each run starts with no order learned, and gets the whole tier.

    A fault that makes a verdict better ends the run too.
    """
    warm_up(folder, "--tier=pr")
    site = environments.resolve("linux", None).packages
    assert site
    with ExitStack() as stack:
        bench, copy = Bench(stack, "linux"), Path(stack.enter_context(tempfile.TemporaryDirectory(dir=cache_dir())))
        built = Path(*site.relative_to(cache_dir()).parts[:2])
        shutil.copytree(cache_dir() / built, copy / built, symlinks=True, copy_function=os.link)
        frontend = copy / site.relative_to(cache_dir()) / _FRONTEND
        for name in ("corpus", "oracles"):
            (copy / name).symlink_to(cache_dir() / name)
        for fault in bench.draw(options.seed, options.faults):
            planted = bench.plant(fault)
            if bench.fate(fault, "pr")[0] == "caught":
                write_atomically(frontend, planted)  # This leaves the linked original as it is.
                shutil.rmtree(copy / "paces", ignore_errors=True)
                spent = ours(folder, "tvm", *_GATED, "--exitfirst", variables={"ONNX_CONFORMANCE_CACHE": str(copy)})
                print(f"  {spent.wall:.0f} s, exit status {spent.status}: {fault}", flush=True)
                yield "seconds until --exitfirst ends the pr tier on TVM", spent.wall if spent.status else math.inf


def bootstrap(folder: Path, options: argparse.Namespace) -> Figures:
    """This runs the last commit, in a clone."""
    warm_up(folder, "--tier=quick")
    if not (clone := folder / "clone").exists():
        cost(["git", "clone", _ROOT, clone], folder, (0,))
        cost([sys.executable, "bootstrap.py", "-e", "py-linux,py-windows", "--", f"--case={_ONE_CASE}"], clone, (0,))
    yield "bootstrap.py with the environments built, seconds", cost([sys.executable, "bootstrap.py"], clone, (0,)).wall
    results = (each for stored in (clone / run.RUNS).iterdir() for each in run.read(stored).results.values())
    yield "  the importers' own seconds, spread over the cores", sum(r.seconds for r in results) / (os.cpu_count() or 1)


PARTS: dict[str, Callable[[Path, argparse.Namespace], Figures]] = {
    "tvm": partial(overhead, "tvm"),
    "openvino": partial(overhead, "openvino"),
    "backend": backend,
    "one": one_case,
    "list": listing,
    "memory": memory,
    "gate": gate,
    "regression": regression,
    "bootstrap": bootstrap,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(PARTS)}")
    parser.add_argument("--replay", type=Path, metavar="RUN", help="a run of the pr tier in linux, for `memory`")
    parser.add_argument("--faults", type=positive, default=10, metavar="N", help="how many to plant")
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
