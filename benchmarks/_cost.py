"""What a command costs, and the commands that the benchmarks of speed compare."""

import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SHARD = "1/11"
SUITE = [sys.executable, "-m", "conformance"]
_ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "TVM_NUM_THREADS"], "1")


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    """These are the CPU seconds of the process and all its descendants."""
    own_cpu: float = 0
    memory: int = 0
    """This is the peak resident memory of the process alone, in MiB."""
    status: int = 0


def cost(
    command: Sequence[str | Path],
    folder: Path,
    statuses: Sequence[int] = (0, 1),
    variables: Mapping[str, str] | None = None,
) -> Cost:
    start, peak, own = time.monotonic(), 0, 0.0
    environment, null = os.environ | _ONE_THREAD | dict(variables or {}), subprocess.DEVNULL
    with psutil.Popen(command, cwd=folder, env=environment, stdout=null, stderr=null) as process:
        while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
            with suppress(psutil.Error):
                peak, own = max(peak, process.memory_info().rss >> 20), sum(process.cpu_times()[:2])
            time.sleep(0.01)
    if (status := os.waitstatus_to_exitcode(ended[1])) not in statuses:
        sys.exit(f"exit status {status} from {' '.join(map(str, command))[:200]}")
    return Cost(time.monotonic() - start, ended[2].ru_utime + ended[2].ru_stime, own, peak, status)


def run_arguments(*arguments: str) -> list[str]:
    """Returns the arguments of a run of the full tier in `linux`. Later ones may choose another tier."""
    return ["run", "--env=linux", "--tier=full", *arguments]
