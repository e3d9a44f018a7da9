"""Asking the checker and the two runtimes about cases, in workers of the driver's own interpreter."""

import hashlib
import io
import zlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import conformance
from conformance.authoring.case import Case
from conformance.environments import resolve
from conformance.execution.supervisor import Limits, Outcome, Supervisor
from conformance.judging import evidence
from conformance.judging.budget import budgets
from conformance.judging.evidence import Evidence
from conformance.storage import cache_dir, write_atomically
from conformance.worker import wire
from conformance.worker.adapters import UNOPTIMIZED_ONNXRUNTIME

_ADAPTERS = {"checker": "checker", "onnxruntime": UNOPTIMIZED_ONNXRUNTIME, "reference": "reference"}


def toolchain() -> dict[str, str]:
    """The driver's versions that expected values depend on."""
    packages = {name: version(name) for name in ("onnx", "onnxruntime", "numpy", "ml-dtypes")}
    return {"onnx-conformance": conformance.__version__, **packages}


@cache
def _cache_folder() -> Path:
    """Named after everything but the case that an oracle's answer depends on."""
    code = [path.read_bytes() for path in sorted(Path(wire.__file__).parent.rglob("*.py"))]
    return cache_dir() / "oracles" / hashlib.sha256(wire.encode([toolchain(), code])).hexdigest()[:16]


def _load(path: Path) -> dict[str, Any]:
    try:
        return wire.read(io.BytesIO(zlib.decompress(path.read_bytes())))
    except (OSError, EOFError, zlib.error, wire.WireError):
        return {}  # missing or damaged, so it is made again


class Oracles:
    def __init__(self, limits: Limits) -> None:
        target = resolve(None, None)
        # A tight limit is meant for the importers.
        limits = Limits(max(limits.seconds, Limits.seconds), max(limits.memory, Limits.memory))
        self._workers = {name: Supervisor(target, adapter, limits) for name, adapter in _ADAPTERS.items()}

    def ask(self, case: Case) -> dict[str, Outcome]:
        outcomes = {}
        for name, worker in self._workers.items():
            outcomes[name] = worker.execute(case)
            if outcomes[name].status == "crash" and not outcomes[name].fresh:
                outcomes[name] = worker.execute(case)
        return outcomes

    def weigh(self, cases: Sequence[Case]) -> dict[str, Evidence]:
        """The evidence for each case and twin, by id. The oracles' answers are cached by digest."""
        twins = [case.invalid.twin for case in cases if case.invalid and case.invalid.twin]
        ordered = {case.id: case for case in sorted([*twins, *cases], key=lambda case: case.invalid is not None)}
        path = _cache_folder() / hashlib.sha256("\n".join(ordered).encode()).hexdigest()[:24]
        stored, keep = _load(path), {}
        found: dict[str, Evidence] = {}
        for case in ordered.values():
            if case.digest in stored:
                outcomes = {name: Outcome(*fields) for name, fields in stored[case.digest].items()}
            else:
                outcomes = self.ask(case)
            if all(outcome.status not in ("timeout", "fault") for outcome in outcomes.values()):
                keep[case.digest] = {n: [o.status, o.stage, o.message, o.outputs] for n, o in outcomes.items()}
            checker = outcomes.pop("checker")
            if case.invalid:
                twin = found[case.invalid.twin.id] if case.invalid.twin else None
                found[case.id] = evidence.of_invalid(case, checker, outcomes, twin)
            else:
                found[case.id] = evidence.of_valid(case, budgets(case), checker, outcomes)
        if keep.keys() != stored.keys():
            with suppress(OSError):  # a cache that cannot be written costs only time
                write_atomically(path, zlib.compress(wire.encode(keep), 1))
        return found

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
