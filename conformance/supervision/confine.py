"""What the OS can do to hold a worker: end it with the driver, and refuse it memory.

The supervisor also watches resident memory, which works on every OS but only between two looks.
"""

import ctypes
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

if sys.platform == "win32":
    _kernel = ctypes.windll.kernel32
    _jobs: dict[int, ctypes.c_void_p] = {}

    def _job() -> ctypes.c_void_p:
        """Returns a job object that kills its processes when its last handle, the driver's, closes."""
        _kernel.CreateJobObjectW.restype = ctypes.c_void_p
        job = ctypes.c_void_p(_kernel.CreateJobObjectW(None, None))
        limits = (ctypes.c_uint32 * 36)()  # JOBOBJECT_EXTENDED_LIMIT_INFORMATION
        limits[4] = 0x2000  # LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
        _kernel.SetInformationJobObject(job, 9, limits, ctypes.sizeof(limits))
        return job

    DETACHED: dict[str, Any] = {"creationflags": 0x200}  # CREATE_NEW_PROCESS_GROUP: Ctrl-C is for the driver alone

    def popen_options(memory: int) -> dict[str, Any]:
        return DETACHED

    def end_group(pid: int) -> None:
        if job := _jobs.pop(pid, None):
            _kernel.CloseHandle(job)

    def adopt(pid: int) -> None:
        _kernel.OpenProcess.restype = ctypes.c_void_p
        process = ctypes.c_void_p(_kernel.OpenProcess(0x101, False, pid))  # SET_QUOTA | TERMINATE
        _jobs[pid] = _job()
        _kernel.AssignProcessToJobObject(_jobs[pid], process)
        _kernel.CloseHandle(process)

else:
    import os
    import resource

    DETACHED: dict[str, Any] = {"start_new_session": True}  # Ctrl-C is for the driver alone

    def end_group(pid: int) -> None:
        with suppress(OSError):
            os.killpg(pid, signal.SIGKILL)

    def popen_options(memory: int) -> dict[str, Any]:
        prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None

        def confine() -> None:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            if prctl is not None:
                prctl(1, int(signal.SIGKILL))  # PR_SET_PDEATHSIG, which holds through Wine too
                # Not RLIMIT_AS: Wine reserves 1.8 GiB of addresses. Importers need 2 GiB of this to start.
                cap, hard = max(memory, 2 << 30), resource.getrlimit(resource.RLIMIT_DATA)[1]
                if hard == resource.RLIM_INFINITY or cap < hard:
                    resource.setrlimit(resource.RLIMIT_DATA, (cap, hard))

        return {"preexec_fn": confine, **DETACHED}

    def adopt(pid: int) -> None:
        """Nothing is left to do once the process runs."""


@contextmanager
def memory_cap_lifted(pid: int) -> Iterator[None]:
    """Lifts the kernel's limit on a worker's allocations for a while. Only Linux has one."""
    if sys.platform != "linux":
        yield
        return
    before = ours = resource.getrlimit(resource.RLIMIT_DATA)
    with suppress(OSError):  # the worker may have died
        before = resource.prlimit(pid, resource.RLIMIT_DATA, ours)
    yield
    with suppress(OSError):
        resource.prlimit(pid, resource.RLIMIT_DATA, before)


def end_with_parent() -> None:
    """Makes a local xdist process end at once with the controller, and silently on Ctrl-C."""
    with suppress(ValueError):  # not in the main thread
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(1, int(signal.SIGKILL))
