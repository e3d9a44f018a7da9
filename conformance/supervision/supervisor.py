"""A long-lived worker for one importer, replaced whenever a case costs it its life."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from conformance.core.case import Case
from conformance.core.description import Limits
from conformance.core.errors import SuiteError
from conformance.environments import Target
from conformance.failures.verdicts import Stage
from conformance.supervision import plugins, scratch
from conformance.supervision.outcome import Outcome
from conformance.supervision.process import WorkerLost, WorkerProcess
from conformance.worker import sites
from conformance.worker.adapters import BUILT_IN
from conformance.worker.variables import USUAL_START, Start
from conformance.worker.wire import Inferred

_START_SECONDS = 300
_TINY_BYTES, _IMPORT_SHARE = 4096, 0.1
"""The built-in importers read a model this small in milliseconds, so a hang there is cut short.

The share of the deadline is counted in CPU time, which a busy machine does not stretch.
"""

Foreground = Literal["", "print", "pdb"]
"""A worker in the foreground shows its output, and either prints a refusal's traceback or also stops in pdb."""


def greeted(
    launch: Callable[[], WorkerProcess], who: str, launched: WorkerProcess | None = None, again: bool = True
) -> tuple[WorkerProcess, dict[str, Any]]:
    """Returns a worker that is ready, and what it says of itself. `launch` starts one and sends its first message."""
    process = launched or launch()
    try:
        reply = process.receive(time.monotonic(), _START_SECONDS)
    except WorkerLost as lost:
        if lost.killed and again:
            return greeted(launch, who, again=False)
        hint = "it needs numpy: " if "No module named 'numpy'" in str(lost) else ""
        raise SuiteError(f"{who} does not start: {hint}{str(lost).splitlines()[-1]}") from None
    if reply["status"] != "ready":
        process.kill()
        raise SuiteError(f"{who} does not start: {' '.join(reply['message'].split())}")
    return process, reply["about"]


class Supervisor:
    def __init__(
        self,
        target: Target,
        adapter: str,
        limits: Limits,
        spare: bool = False,
        foreground: Foreground = "",
        start: Start = USUAL_START,
    ) -> None:
        """With `spare`, a worker on Linux keeps a fork of itself for `execute_in_fork`."""
        self._foreground, self.start = foreground, start
        self._target, self._adapter, self._limits, self._spare = target, adapter, limits, spare
        self._scratch = scratch.folder()
        self._process: WorkerProcess | None = None
        self._launched: WorkerProcess | None = None
        self._about: dict[str, Any] = {}
        self.used = False
        self.timed = False
        """While this is set, the worker also measures the time of a run."""
        self.with_fallback = False
        """While this is set, the CPU may compute what an accelerator declines."""
        self.own_threads = start.defaults
        """While this is set, the importer chooses its number of threads."""
        self.starts = 0

    @property
    def running(self) -> bool:
        return self._process is not None

    @property
    def about(self) -> dict[str, Any]:
        """Returns the adapter's `settings`, the limits of its `onnx` package if any, and the worker's flags."""
        if not self._about:
            self._start()
        return self._about

    @property
    def precision(self) -> str:
        """Returns the type in which the importer computes float32 models, if that is another one."""
        return self.start.precision or self.about["precision"]

    @property
    def settings(self) -> dict[str, Any]:
        """Returns what a run records of how the importer was called and judged."""
        return self.about["settings"] | ({"precision": self.precision} if self.precision else {})

    def peak_memory(self) -> int | None:
        return self._process.peak_memory() if self._process else None

    @property
    def is_built_in(self) -> bool:
        return self._adapter in BUILT_IN and self.about["built_in"]

    def _launch(self) -> WorkerProcess:
        spawns = plugins.is_command(self._adapter)
        hello = {
            "adapter": plugins.request(self._adapter, self._target.path),
            "scratch": self._target.path(Path(self._scratch.name)),
            "spare": self._spare and not spawns,
            "foreground": self._foreground,
            "defaults": self.start.defaults,
            "sources": self.start.sources,
        }
        memory, foreground = self._limits.memory, bool(self._foreground)
        process = WorkerProcess(self._target, memory, spawns, foreground, self.start, self._adapter)
        process.send(hello)
        return process

    def start_ahead(self) -> None:
        """Lets the worker load its importer while this process does something else."""
        if not (self._process or self._launched):
            self._launched = self._launch()

    def _start(self) -> WorkerProcess:
        if self._process is None:
            launched, self._launched = self._launched, None
            self._process, self._about = greeted(self._launch, f"{self._adapter} in '{self._target.name}'", launched)
            self.used, self.starts = False, self.starts + 1
        return self._process

    def request(self, case: Case, until: Stage = Stage.RUN) -> dict[str, Any]:
        return {
            "model": case.data,
            "external": dict(case.external),
            "inputs": [list(port) for port in case.input_ports],
            "outputs": [list(port) for port in case.output_ports],
            "feeds": case.inputs if until is Stage.RUN else (),
            "folder": case.on_disk and self._target.path(case.on_disk.folder),
            "until": until.value,
            "own_threads": self.own_threads,
            "with_fallback": self.with_fallback,
            "timed": self.timed,
            "watch": case.is_watched,
        }

    def execute(self, case: Case, seconds: float | None = None, until: Stage = Stage.RUN) -> Outcome:
        """With `until` "import" or "compile", a case that gets past that stage "ran", and has no outputs."""
        request = self.request(case, until)
        outcome, killed = self._ask(case, request, seconds or self._limits.seconds)
        return self._marked(self._ask(case, request, seconds or self._limits.seconds)[0] if killed else outcome)

    def _marked(self, outcome: Outcome) -> Outcome:
        """Returns the outcome with the facts of how the importer was started, where that is not the usual way."""
        if not (self.start.defaults or self.precision):
            return outcome
        memory = self.start.fill if self.start.defaults else ""
        facts = outcome.facts._replace(defaults=self.start.defaults, memory=memory, precision=self.precision)
        return replace(outcome, facts=facts)

    def execute_confirmed(self, case: Case, seconds: float | None = None, until: Stage = Stage.RUN) -> Outcome:
        """Repeats a case that crashes a used worker in a new one, since an earlier case may be the cause."""
        outcome = self.execute(case, seconds, until)
        return self.execute(case, seconds, until) if outcome.status == "crash" and not outcome.fresh else outcome

    def functions_called(self, case: Case, sources: Sequence[str]) -> list[str]:
        """Returns `FILE:LINE FUNCTION` for each Python function in these files that running the case goes through."""
        reply = self._exchange(self._start(), self.request(case) | {"traced": sources}, self._limits.seconds, math.inf)
        return reply["outputs"][0] if reply["status"] == "ran" else []

    def execute_in_fork(self, case: Case, after: Case, seconds: float) -> Outcome:
        """Runs the case in a fork of the unused worker, which may first run `after`. Some importers cannot fork."""
        return self._marked(self._ask(case, self.request(case) | {"after": self.request(after)}, seconds)[0])

    def _ask(self, case: Case, request: dict[str, Any], seconds: float) -> tuple[Outcome, bool]:
        """Returns the outcome, and whether the worker was killed from outside."""
        process = self._start()
        fresh, self.used = plugins.is_command(self._adapter) or not self.used, True  # A command starts anew each time.
        started, slowdown = time.monotonic(), self._target.platform.slowdown
        tiny = self.is_built_in and len(case.data) < _TINY_BYTES and not (case.external or case.on_disk)
        cpu = max(seconds, Limits.seconds) * _IMPORT_SHARE if tiny else math.inf
        seconds, cpu = seconds * slowdown, cpu * slowdown
        reply = self._exchange(process, request, seconds, cpu)
        if reply["status"] == "exhausted" and "after" not in request and self._foreground != "pdb":
            # An allocation that also fails without our cap, such as one of a negative size, is the importer's refusal.
            with process.without_kernel_cap():
                reply = self._exchange(process, request, seconds, cpu)
            if reply["status"] == "exhausted" and (crash := self._crash_in_a_plain_process(case, request)):
                return crash, False
        message = reply.get("message", "").replace(self._target.path(Path(self._scratch.name)), "<folder>")
        if case.on_disk:
            message = message.replace(self._target.path(case.on_disk.folder), "<folder>")
            message = message.replace(f"{Path(self._scratch.name).name}.onnx", "model.onnx")
        outcome = replace(Outcome.of(reply | {"message": message}), seconds=time.monotonic() - started, fresh=fresh)
        if self._about["import_only"] and outcome.status == "ran":
            outputs = tuple([Inferred(None, None, None)] * len(case.output_ports) for _ in request["feeds"])
            outcome = replace(outcome, outputs=outputs, import_only=True)
        return outcome, reply.get("killed", False)

    def _crash_in_a_plain_process(self, case: Case, request: dict[str, Any]) -> Outcome | None:
        """A refused allocation would pass an invalid case, but OpenCV's usual padding wraps a negative size round."""
        if not (case.invalid and self.start.fill and self._target.platform.has_glibc) or self.start.defaults:
            return None
        with closing(Supervisor(self._target, self._adapter, self._limits, start=self.start.plain())) as plain:
            outcome = plain.execute(case, until=Stage(request["until"]))
        return outcome if outcome.status == "crash" else None

    def _exchange(self, process: WorkerProcess, request: dict[str, Any], seconds: float, cpu: float) -> dict[str, Any]:
        """Returns the worker's reply, or one that says how it was lost, with the stage that it had reached."""
        stage, started = "import", time.monotonic()
        process.send(request)
        try:
            while "stage" in (reply := process.receive(started, seconds, cpu if stage == "import" else math.inf)):
                stage = reply["stage"]
        except WorkerLost as lost:
            self._process = None
            reply = {"status": "timeout" if lost.timed_out else "crash", "message": str(lost), "killed": lost.killed}
            reply["facts"] = lost.facts.to_json()
            reply |= sites.located(sites.frames_of_death(lost.log), sites.log_as_trace(lost.log))
        return {"at": stage} | reply

    def stop(self) -> None:
        """Ends the worker. The next case starts another."""
        if process := self._process or self._launched:
            process.kill()
        self._process = self._launched = None

    def close(self) -> None:
        self.stop()
        self._scratch.cleanup()
