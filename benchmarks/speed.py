"""The suite's speed against other ways to run the same cases, with the corpus cached. Linux only.

python benchmarks/speed.py                 all of it, on a quiet machine
python benchmarks/speed.py backend scale   some of it
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import psutil

from conformance.core.case import Case
from conformance.core.description import Limits, Selection
from conformance.corpus.selection import select
from conformance.execution import environments
from conformance.execution.supervisor import Supervisor
from conformance.results import run
from conformance.worker import wire

SHARD, CASES, ALONE = "1/11", 2000, 25
_BARE = Path(__file__).with_name("_bare_loop.py")
_BACKEND_TEST = """
import onnx.backend.test, onnxruntime.backend
tests = onnx.backend.test.BackendTest(onnxruntime.backend, __name__).include("_cpu$")
OnnxBackendNodeModelTest = tests.test_cases["OnnxBackendNodeModelTest"]
"""


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    """Of the process and all its descendants."""
    memory: int
    """The peak resident memory of the process alone, in MiB."""


def cost(command: Sequence[str | Path], folder: Path, statuses: Sequence[int] = (0, 1)) -> Cost:
    single = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TVM_NUM_THREADS"], "1")
    before, start, peak = os.times(), time.monotonic(), 0
    quiet = subprocess.DEVNULL
    with psutil.Popen(command, cwd=folder, env=os.environ | single, stdout=quiet, stderr=quiet) as process:
        while process.poll() is None:
            peak = max(peak, process.memory_info().rss >> 20)
            time.sleep(0.05)
    if process.returncode not in statuses:
        sys.exit(f"exit status {process.returncode} from {' '.join(map(str, command))[:200]}")
    return Cost(time.monotonic() - start, sum(os.times()[2:4]) - sum(before[2:4]), peak)


def ours(folder: Path, importer: str, *arguments: str, n: int = 1) -> Cost:
    command = [sys.executable, "-m", "conformance", "run", "--env=linux", "--tier=full", f"-n{n}", "--out=run"]
    return cost([*command, f"--importer={importer}", *arguments], folder)


def bare(folder: Path, importer: str, cases: Sequence[Case]) -> Cost:
    target = environments.resolve("linux", None)
    with closing(Supervisor(target, importer, Limits())) as idle:  # it starts no worker
        requests = [idle.request(case) for case in cases]
    parts = []
    (begun := folder / "begun").write_bytes(b"")
    while (done := begun.stat().st_size) < len(requests):  # damage from its earlier cases can kill the loop
        (folder / "requests").write_bytes(wire.encode(requests[done:]))
        parts.append(cost([*target.command, _BARE, importer, "requests"], folder, (0, -6, -11)))
        if begun.stat().st_size == done:
            sys.exit(f"{importer} does not start")
    return Cost(sum(part.wall for part in parts), sum(part.cpu for part in parts), max(part.memory for part in parts))


def survivable(folder: Path, importer: str, known: Path | None) -> list[Case]:
    """Valid cases of the shard that the importer is given and lives through, as a bare loop must."""
    if known is None:
        ours(folder, importer, f"--shard={SHARD}", n=os.cpu_count() or 1)
    results = run.read(known or folder / "run").results
    cases = [entry.build() for chosen in select(Selection("full", shard=SHARD)) for entry in chosen.entries]
    verdicts = {case.id: results[case.id, importer].verdict for case in cases if (case.id, importer) in results}
    cases = [c for c in cases if not c.invalid and verdicts.get(c.id, "crash") not in ("crash", "timeout", "unscored")]
    return [cases[index * len(cases) // CASES] for index in range(CASES)]


def report(what: str, figure: float, target: str, detail: str) -> None:
    print(f"{what}: {figure:.2f} (target {target}); {detail}", flush=True)


def overhead(folder: Path, importer: str, known: Path | None) -> None:
    cases = survivable(folder, importer, known)
    chosen = [f"--case={case.id}" for case in cases]
    ours(folder, "checker", *chosen)  # fills the cache
    plain, one = bare(folder, importer, cases), ours(folder, importer, *chosen)
    report(f"{importer}, CPU against bare", one.cpu / plain.cpu, "<= 1.15", f"{one.cpu:.1f} s, {plain.cpu:.1f} s")
    if importer == "tvm":
        two = ours(folder, importer, *chosen, n=2)
        report("tvm, -n 1 against -n 2", one.wall / two.wall, ">= 1.8", f"{one.wall:.1f} s, {two.wall:.1f} s")
        alone = sum(bare(folder, importer, [case]).wall for case in cases[:: CASES // ALONE]) / ALONE
        each = one.wall / CASES
        report("tvm, a process per case against ours", alone / each, ">= 15", f"{alone:.2f} s, {each:.3f} s a case")


def backend(folder: Path) -> None:
    (folder / "test_backend.py").write_text(_BACKEND_TEST)
    command = [sys.executable, "-m", "pytest", "-q", "--tb=no", "-p", "no:cacheprovider", "-k", "_cpu"]
    ours(folder, "checker", "--cases=official")
    theirs, one = cost(command, folder), ours(folder, "onnxruntime", "--cases=official")
    report("BackendTest against ours", theirs.wall / one.wall, ">= 3", f"{theirs.wall:.1f} s, {one.wall:.1f} s")


def scale(folder: Path) -> None:
    shards = [f"--shard={SHARD}0", f"--shard={SHARD}"]
    for shard in shards:
        ours(folder, "checker", shard, n=os.cpu_count() or 1)
    small, large = (ours(folder, "onnxruntime", shard) for shard in shards)
    report("ten times the cases, time", large.wall / small.wall, "<= 11", f"{large.wall:.1f} s, {small.wall:.1f} s")
    report("ten times the cases, memory", large.memory / small.memory, "<= 1.5", f"{large.memory}, {small.memory} MiB")


def main() -> None:
    parts = ["tvm", "openvino", "backend", "scale"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"of {', '.join(parts)}")
    parser.add_argument("--known", type=Path, metavar="RUN", help="a linux run that tells which cases crash or hang")
    options = parser.parse_args()
    if not set(options.parts) <= set(parts):
        parser.error(f"the parts are {', '.join(parts)}")
    with tempfile.TemporaryDirectory() as scratch:
        for part in options.parts or parts:
            if part in ("tvm", "openvino"):
                overhead(Path(scratch), part, options.known)
            else:
                {"backend": backend, "scale": scale}[part](Path(scratch))


if __name__ == "__main__":
    main()
