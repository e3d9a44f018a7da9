"""Asks an interpreter what it runs on and what is installed in it. A pinned environment is asked only once."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from conformance.core.cache import Slot, worker_stamp
from conformance.core.description import Limits
from conformance.environments import Target
from conformance.supervision.process import WorkerProcess
from conformance.supervision.supervisor import greeted

_CPU_INFO = Path("/proc/cpuinfo")
_ABOUT_THE_CPU = re.compile(r"(?m)^(?:model name|flags|Features|CPU (?:implementer|part))\s*:.*")


def _slot(target: Target) -> Slot | None:
    """Returns a place that is named by all that the answer depends on, where that is known.

    A user's interpreter may be a shim or have packages anywhere, and only Linux tells cheaply which CPU this is.
    """
    if target.packages is None or target.importers is None:
        return None
    with suppress(OSError):
        cpu = sorted(set(_ABOUT_THE_CPU.findall(_CPU_INFO.read_text())))
        files = [Path(target.command[0]), Path(target.command[-1]), *sorted(target.packages.iterdir())]
        installed = [f"{path} {path.stat().st_mtime_ns}" for path in files]
        variables = [f"{name}={text}" for name, text in os.environ.items() if name.startswith(("NPY_", "QEMU_"))]
        key = [*target.command, repr(target.variables), *variables, *cpu, *installed]
        return Slot("descriptions", worker_stamp(), key) if cpu else None
    return None


def describe(target: Target) -> dict[str, Any]:
    """Returns the OS, CPU, Python, packages and installed importers, as read in the target's interpreter."""

    def launch() -> WorkerProcess:
        process = WorkerProcess(target, Limits().memory)
        process.send({"adapter": None})
        return process

    if (slot := _slot(target)) and (known := slot.load()):
        return known
    process, about = greeted(launch, f"the interpreter of '{target.name}'")
    process.kill()
    if slot and not (about["simulators"] or about["has_gpu"]):  # These depend on the machine's devices and drivers.
        slot.store(about)
    return about
