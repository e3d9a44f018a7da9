"""A long-lived worker for one importer, replaced whenever a case costs it its life."""

import math
import re
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from conformance.authoring.case import Case, Value
from conformance.environments import Target
from conformance.errors import SuiteError
from conformance.execution.process import WorkerLost, WorkerProcess
from conformance.worker.adapters import BUILT_IN

_START_SECONDS = 300
_MESSAGE_KEPT = 1500
_TINY_BYTES, _IMPORT_SHARE = 4096, 0.1
"""The built-in importers read a model this small in milliseconds, so a hang there is cut short.

The share of the deadline is counted in CPU time, which a busy machine does not stretch.
"""

Status = Literal["ran", "refused", "unsupported", "crash", "timeout", "fault"]


@dataclass(frozen=True)
class Limits:
    seconds: float = 60
    memory: int = 2 << 30


@dataclass(frozen=True)
class Outcome:
    status: Status
    stage: str
    message: str = ""
    outputs: tuple[list[Value], ...] = ()
    """One list per data set."""
    seconds: float = 0
    fresh: bool = True
    """Whether the worker had run nothing but the trivial model before."""


def _greet(process: WorkerProcess, hello: dict[str, Any], who: str) -> dict[str, Any]:
    process.send(hello)
    try:
        reply = process.receive(time.monotonic() + _START_SECONDS)
    except WorkerLost as lost:
        hint = "it needs numpy: " if "No module named 'numpy'" in str(lost) else ""
        raise SuiteError(f"{who} does not start: {hint}{str(lost).splitlines()[-1]}") from None
    if reply["status"] != "ready":
        process.kill()
        raise SuiteError(f"{who} does not start: {reply['message']}")
    return reply["about"]


def describe(target: Target) -> dict[str, Any]:
    """The OS, CPU, Python, packages and installed importers, as read in the target's interpreter."""
    process = WorkerProcess(target, Limits().memory)
    about = _greet(process, {"adapter": None}, f"the interpreter of '{target.name}'")
    process.kill()
    return about


def _tidy(message: str) -> str:
    text = re.sub(r"\s*\n\s*", "\n", message.strip()).encode(errors="backslashreplace").decode()
    half = _MESSAGE_KEPT // 2
    return text if len(text) <= _MESSAGE_KEPT else f"{text[:half]} [...] {text[-half:]}"


class Supervisor:
    def __init__(self, target: Target, adapter: str, limits: Limits) -> None:
        self._target, self._adapter, self._limits = target, adapter, limits
        self._scratch = tempfile.TemporaryDirectory(prefix="onnx-conformance-", ignore_cleanup_errors=True)
        self._process: WorkerProcess | None = None
        self._about: dict[str, Any] = {}
        self.used = False

    @property
    def about(self) -> dict[str, Any]:
        """The adapter's `settings`, and the limits of its `onnx` package if it uses one."""
        if not self._about:
            self._start()
        return self._about

    def _start(self) -> WorkerProcess:
        if self._process is None:
            file, _, attribute = self._adapter.rpartition(":")
            adapter = f"{self._target.path(Path(file))}:{attribute}" if file.endswith(".py") else self._adapter
            hello = {"adapter": adapter, "scratch": self._target.path(Path(self._scratch.name))}
            process = WorkerProcess(self._target, self._limits.memory)
            self._about = _greet(process, hello, f"{self._adapter} in '{self._target.name}'")
            self._process, self.used = process, False
        return self._process

    def execute(self, case: Case, seconds: float | None = None, until: str = "run") -> Outcome:
        """With `until` "import" or "compile", a case that gets past that stage "ran", and has no outputs."""
        process = self._start()
        fresh, self.used = not self.used, True
        seconds = seconds or self._limits.seconds
        stage, started = "import", time.monotonic()
        process.send(
            {
                "model": case.data,
                "external": dict(case.external),
                "inputs": [list(port) for port in case.input_ports],
                "outputs": [list(port) for port in case.output_ports],
                "feeds": case.inputs if until == "run" else (),
                "folder": case.on_disk and self._target.path(case.on_disk.folder),
                "until": until,
            }
        )
        tiny = self._adapter in BUILT_IN and len(case.data) < _TINY_BYTES and not (case.external or case.on_disk)
        cpu = max(seconds, Limits.seconds) * _IMPORT_SHARE if tiny else math.inf
        try:
            while "stage" in (reply := process.receive(started + seconds, cpu if stage == "import" else math.inf)):
                stage = reply["stage"]
        except WorkerLost as lost:
            self._process = None
            message = str(lost).replace("its deadline", f"its deadline of {seconds:g} s", 1)
            reply = {"status": "timeout" if lost.timed_out else "crash", "message": message}
        if reply["status"] == "exhausted":
            self.stop()
            cap = f"passed its memory cap of {self._limits.memory >> 20} MiB"
            reply = {"status": "crash", "message": f"{cap}: {reply['message']}"}
        message = reply.get("message", "").replace(self._target.path(Path(self._scratch.name)), "<folder>")
        if case.on_disk:
            message = message.replace(self._target.path(case.on_disk.folder), "<folder>")
        outputs = tuple(reply.get("outputs", ()))
        return Outcome(reply["status"], stage, _tidy(message), outputs, time.monotonic() - started, fresh)

    def stop(self) -> None:
        """End the worker. The next case starts another."""
        if self._process is not None:
            self._process.kill()
            self._process = None

    def close(self) -> None:
        self.stop()
        self._scratch.cleanup()
