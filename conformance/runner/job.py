"""A run as the controlling process plans it, and as each xdist process receives it."""

import dataclasses
import json
from argparse import Namespace
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from conformance import environments
from conformance.corpus.cache import toolchain
from conformance.corpus.selection import Selection, select, selection_of
from conformance.environments import Target
from conformance.errors import SuiteError, unknown
from conformance.execution import plugins
from conformance.execution.supervisor import describe
from conformance.runner.batch import batched
from conformance.worker.adapters import BUILT_IN
from conformance.worker.host import entry_points


@dataclass(frozen=True)
class Batch:
    name: str
    family: str
    quick: bool
    ids: list[str]


@dataclass(frozen=True)
class Job:
    selection: Selection
    batches: list[Batch]
    importers: dict[str, str]
    """The adapter by the importer's name."""
    setting: dict[str, Any]
    baseline: str | None = None
    """Its text, since a remote process cannot read the file."""
    accept: str = ""
    """The command that accepts this run's verdicts."""
    done: dict[str, dict[str, str]] = dataclasses.field(default_factory=dict)
    """Of a resumed run: the digests of the finished cases, by importer and case."""

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Job":
        fields = json.loads(text)
        nested = {
            "selection": Selection(**fields["selection"]),
            "batches": [Batch(**b) for b in fields["batches"]],
        }
        return cls(**fields | nested)


def adapters_of(names: list[str]) -> dict[str, str]:
    """The adapters by the importers' names, for `available` to confirm."""
    adapters: dict[str, str] = {}
    for name, adapter in map(plugins.resolve, names):
        if adapters.setdefault(name, adapter) != adapter:
            raise SuiteError(f"two importers would be called {name}: name one yourself, as in other={adapter}")
    return adapters


def available(asked: dict[str, str], target: Target, installed: list[str]) -> dict[str, str]:
    present = [name for name in target.importers or installed if name not in target.unavailable]
    for name in (name for name, adapter in asked.items() if adapter in BUILT_IN and name not in present):
        reason = target.unavailable.get(name, f"it has {', '.join(present) or 'no importer'}")
        raise SuiteError(f"{name} is not available in '{target.name}': {reason}")
    for name in filter(plugins.is_entry_point, asked.values()):
        if name not in (known := {*BUILT_IN, *installed, *entry_points()}):
            raise unknown("importer", name, known)
    if not asked and not present:
        raise SuiteError(f"'{target.name}' has none of the importers {', '.join(BUILT_IN)}")
    return asked or {name: name for name in present}


def setting_of(target: Target, host: dict[str, Any]) -> dict[str, Any]:
    """What all machines of a run must have in common."""
    return {key: host[key] for key in ("os", "python", "packages")} | {
        "emulated": target.emulated,
        "driver": toolchain(),
    }


def plan(options: Namespace, paths: list[str]) -> tuple[Job, dict[str, Any]]:
    """The job, and the description for `run.json`. Mistakes show before an environment is built."""
    started = datetime.now(UTC).isoformat(timespec="seconds")
    selection, asked = selection_of(options, paths), adapters_of(options.importer or [])
    batches = [
        Batch(f"{each.family.name}[{number}]", each.family.name, each.quick, [entry.id for entry in entries])
        for each in select(selection)
        for number, entries in enumerate(batched(each.entries))
    ]
    target = environments.resolve(options.env, options.python)
    host = describe(target)
    importers = available(asked, target, host.pop("importers"))
    about = {
        "env": target.name,
        "emulated": target.emulated,
        **host,
        "importers": list(importers),
        "plugins": {name: adapter for name, adapter in importers.items() if adapter not in BUILT_IN},
        "unavailable": dict(target.unavailable),
        "settings": {},
        "driver": toolchain(),
        "selection": dataclasses.asdict(selection),
        "limits": {"seconds": options.case_timeout, "mib": options.case_memory},
        "shuffle": options.shuffle,
        "started": started,
    }
    return Job(selection, batches, importers, setting_of(target, host)), about
