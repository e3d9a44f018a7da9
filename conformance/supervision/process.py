"""One worker process: its pipes, its limits and its end."""

import math
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path
from typing import Any

import psutil

from conformance import worker
from conformance.core.errors import SuiteError
from conformance.core.platform import Via
from conformance.core.storage import cache_dir
from conformance.environments import Target, wake
from conformance.supervision import confine, scratch
from conformance.worker import wire
from conformance.worker.facts import NO_FACTS, Facts, Symptom
from conformance.worker.sites import without_backtrace
from conformance.worker.variables import USUAL_START, Start

_IN_FOREGROUND = {"PYTHONUNBUFFERED": "1", "PYTHONFAULTHANDLER": "1", "PYTHONWARNINGS": "", "RUST_BACKTRACE": "0"}
"""A worker in the foreground gets these, unless the user has set them."""
_STDERR_KEPT, _LOG_KEPT, _TAIL_KEPT = 1 << 16, 8000, 800
_POLL_SECONDS = 0.05
_QEMU_BYTES = 512 << 20
"""QEMU holds about this much itself, mostly translated code."""
_STATUSES_OF_A_KILL = (1, 15) if sys.platform == "win32" else (-9, -15)


class WorkerLost(Exception):
    """The worker died, or was ended for passing a limit. `killed` means that it seems to be ended from outside."""

    def __init__(self, cause: str, log: str, facts: Facts, *, timed_out: bool, killed: bool) -> None:
        super().__init__(f"{cause}; stderr ends: {log[-_TAIL_KEPT:]}" if log else cause)
        self.log, self.facts, self.timed_out, self.killed = log, facts, timed_out, killed


class WorkerProcess:
    def __init__(
        self,
        target: Target,
        memory: int,
        spawns: bool = False,
        foreground: bool = False,
        start: Start = USUAL_START,
        importer: str = "",
    ) -> None:
        """With `spawns`, the importer is a child of the worker, and is watched and ended with it.

        With `foreground`, what the worker prints is copied to this process's stderr, once a message is awaited.
        """
        under_qemu = target.platform.via is Via.QEMU
        own = start.variables(target.platform.has_glibc, importer, under_qemu)
        variables = {**os.environ, **own, **target.variables}
        if foreground:
            variables |= {key: os.environ.get(key, text) for key, text in _IN_FOREGROUND.items()}
        if not target.under_wine:  # Wine finds its server through TMPDIR
            variables["TMPDIR"] = str(scratch.root())
        if target.importers is not None:  # a pinned environment must see its pins alone
            variables = {key: text for key, text in variables.items() if key not in ("PYTHONPATH", "PYTHONHOME")}
        memory += _QEMU_BYTES if under_qemu else 0
        script, bytecode = Path(worker.__file__).with_name("start.py"), cache_dir() / "bytecode"
        wake(target)
        try:
            self._popen = subprocess.Popen(
                [*target.command, target.path(script), target.path(bytecode)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                env=variables,
                **confine.popen_options(memory),
            )
        except OSError as error:
            raise SuiteError(f"cannot start {target.command[0]}: {error.strerror}") from None
        confine.adopt(self._popen.pid)
        self._spawns = spawns or sys.platform == "win32"
        self._owns_group = spawns or not target.under_wine  # Wine's services may have started in it
        if self._owns_group:
            scratch.watch(self._popen.pid)
        self._process = psutil.Process(self._popen.pid)
        self._memory, self._foreground = memory, foreground
        self._in_debugger, self._resident = False, 0
        self._stderr = b""
        self._caught_up, self._awaited = threading.Event(), threading.Event()
        self._messages: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._drainer = threading.Thread(target=self._drain, daemon=True)
        self._drainer.start()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        assert self._popen.stdout
        with self._popen.stdout as stream:
            try:
                while True:
                    self._messages.put(wire.read(stream))
            except (EOFError, OSError, MemoryError, wire.WireError) as end:
                self._messages.put(end)

    def _drain(self) -> None:
        assert self._popen.stderr
        self._awaited.wait()
        with self._popen.stderr as stream, suppress(OSError):
            while chunk := os.read(stream.fileno(), 65536):
                self._stderr = (self._stderr + chunk).rpartition(wire.CASE_STARTS)[2][-_STDERR_KEPT:]
                if self._foreground:
                    with suppress(OSError):  # the worker would block if a closed pipe ended this thread
                        sys.stderr.buffer.write(chunk.translate(None, wire.CASE_STARTS + wire.CAUGHT_UP))
                        sys.stderr.flush()
                if wire.CAUGHT_UP in chunk:
                    self._caught_up.set()

    def _log(self) -> str:
        text = self._stderr.replace(wire.CAUGHT_UP, b"").decode(errors="replace")
        return without_backtrace(text)[-_LOG_KEPT:]

    def send(self, message: Any) -> None:
        assert self._popen.stdin
        with suppress(OSError):  # a dead worker shows in `receive`
            self._popen.stdin.write(wire.encode(message))
            self._popen.stdin.flush()

    def _cpu_seconds(self) -> float:
        with suppress(psutil.Error):
            return sum(sum(member.cpu_times()[:2]) for member in self._family())
        return 0

    def receive(self, started: float, seconds: float, cpu: float = math.inf) -> Any:
        """Returns the next message, which must come within `cpu`, and within `seconds` of the time `started`."""
        self._awaited.set()
        start = None
        while True:
            try:
                message = self._messages.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                self._watch(started, seconds)
                start = self._cpu_seconds() if start is None else start
                if self._cpu_seconds() - start > cpu and not self._in_debugger:
                    raise self._lost(f"was still reading a tiny model after {cpu:g} s of CPU", timed_out=True) from None
                continue
            if isinstance(message, wire.WireError):
                raise self._lost(f"the worker wrote something else than a reply ({message})")
            if isinstance(message, Exception):
                raise self._died()
            if "asks" not in message:
                return message
            self._caught_up.wait(10)
            self._caught_up.clear()
            self._in_debugger |= message["asks"] == "stdin"
            self.send(sys.stdin.readline() if message["asks"] == "stdin" else self._log())

    def without_kernel_cap(self) -> AbstractContextManager[None]:
        """Within this context, only the watch on its resident memory holds the worker."""
        return confine.memory_cap_lifted(self._popen.pid)

    def _family(self) -> list[psutil.Process]:
        """Returns the worker and its children: a venv's python.exe only launches the real interpreter."""
        try:
            return [self._process, *(self._process.children(True) if self._spawns else [])]
        except psutil.Error:
            return []

    def _watch(self, started: float, seconds: float) -> None:
        if b"wine: Unhandled " in self._stderr:  # Wine can then hang instead of ending the process
            raise self._lost("the worker died of an unhandled fault")
        if time.monotonic() > started + seconds and not self._in_debugger:
            raise self._lost(f"passed its deadline of {seconds:g} s", timed_out=True)
        with suppress(psutil.Error):
            # Under Wine a fault can end the main thread alone, and the pipes stay open.
            if self._process.status() == psutil.STATUS_ZOMBIE:
                time.sleep(_POLL_SECONDS)
                if self._messages.empty():
                    raise self._died()
                return
            self._note_resident()
            if self._resident > self._memory:
                raise self._lost(f"passed its memory cap of {self._memory >> 20} MiB", Facts(Symptom.MEMORY_CAP))

    def _note_resident(self) -> None:
        self._resident = max(self._resident, sum(member.memory_info().rss for member in self._family()))

    def peak_memory(self) -> int:
        """Returns the most bytes that the worker has held. Linux keeps a record, and elsewhere we look now and then."""
        with suppress(psutil.Error):
            self._note_resident()
        status = Path(f"/proc/{self._popen.pid}/status")
        recorded = re.search(r"VmHWM:\s*(\d+)", status.read_text()) if status.exists() else None
        return max(self._resident, int(recorded[1]) << 10 if recorded else 0)

    def _died(self) -> WorkerLost:
        try:
            status = self._popen.wait(1)
        except subprocess.TimeoutExpired:
            return self._lost("the worker's main thread died")
        with suppress(ValueError):
            if status < 0:
                name = signal.Signals(-status).name
                return self._lost(f"the worker died of {name}", Facts(death=name))
        death = f"status {status if status < 256 else hex(status)}"
        return self._lost(f"the worker exited with {death}", Facts(death=death))

    def _lost(self, cause: str, facts: Facts = NO_FACTS, *, timed_out: bool = False) -> WorkerLost:
        killed = self._popen.returncode in _STATUSES_OF_A_KILL
        self.kill()
        self._drainer.join(1)
        return WorkerLost(cause, self._log(), facts, timed_out=timed_out, killed=killed)

    def kill(self) -> None:
        assert self._popen.stdin
        self._foreground &= self._awaited.is_set()
        self._awaited.set()
        for member in reversed(self._family()):
            with suppress(psutil.Error):
                member.kill()
        if self._owns_group:
            confine.end_group(self._popen.pid)
            scratch.forget(self._popen.pid)
        with suppress(OSError):
            self._popen.stdin.close()
        self._popen.wait()
        if self._foreground:
            self._drainer.join(1)
