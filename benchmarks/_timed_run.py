"""Runs a command of the suite in one process, and writes the seconds that each part of it took to `parts.json`.

A part includes the waits for workers within it, and whatever other part it calls. Only judging always stands apart.
"""

import json
import sys
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

from conformance.cli import main
from conformance.judging import verdict
from conformance.plugin.recorder import Recorder
from conformance.running.attribution import Attribution
from conformance.running.damage import DamageCheck
from conformance.running.job_runner import JobRunner
from conformance.supervision import supervisor

PARTS = {
    "starting workers": [(supervisor, "_greet")],
    "reading the cached cases": [(JobRunner, "_prepare")],
    "the worker": [(supervisor.Supervisor, "_ask")],
    "judging": [(verdict, "judge")],
    "damage checks": [(DamageCheck, "needs_restart")],
    "blaming a node": [(Attribution, "blame")],
    "storing and summing up": [
        (Recorder, name) for name in ("pytest_runtest_logreport", "pytest_sessionfinish", "pytest_unconfigure")
    ],
}
seconds: dict[str, float] = defaultdict(float)
running: list[str] = []


def charge(part: str, owner: Any, name: str) -> None:
    original = getattr(owner, name)

    def timed(*arguments: Any, **named: Any) -> Any:
        running.append(part)
        start = time.perf_counter()
        try:
            return original(*arguments, **named)
        finally:
            running.pop()
            if not running or part == "judging":
                seconds[part] += (spent := time.perf_counter() - start)
                for outermost in running[:1]:
                    seconds[outermost] -= spent

    timed.__wrapped__ = original  # type: ignore[attr-defined]
    setattr(owner, name, timed)


if __name__ == "__main__":
    for part, places in PARTS.items():
        for place in places:
            charge(part, *place)
    status = main(sys.argv[1:])
    Path("parts.json").write_text(json.dumps(seconds))
    sys.exit(status)
