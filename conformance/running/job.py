"""A run as the controlling process plans it, and as each process that runs batches receives it."""

import json
import os
from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from conformance import environments
from conformance.core.cache import toolchain
from conformance.core.case import Tier
from conformance.core.description import Limits, RunDescription
from conformance.core.errors import SuiteError, unknown
from conformance.core.platform import Via, machine_named
from conformance.core.policy import read_policy
from conformance.corpus.selection import select, selection_of, shard_of
from conformance.environments import Target
from conformance.environments.cpus import cpu_class
from conformance.results import expectations
from conformance.results.expectations import Expectations
from conformance.running import consent
from conformance.running.batch import batches_of
from conformance.supervision import plugins
from conformance.supervision.describing import describe
from conformance.worker.adapters import BUILT_IN, STANDARD
from conformance.worker.host import entry_points


@dataclass(frozen=True)
class Batch:
    name: str
    family: str
    tier: Tier
    ids: list[str]


@dataclass(frozen=True)
class Job:
    about: RunDescription
    batches: list[Batch]
    env: str | None
    python: str | None
    unsharded: Collection[str] = ()
    """The selection has these ids in all its shards. Only the controlling process has them."""
    expectations: Expectations = field(default_factory=dict)
    """These travel with the job, since a remote process cannot read their files."""
    accept_command: str = ""
    done: dict[str, dict[str, str]] = field(default_factory=dict)
    """A resumed run has `Result.judged` of its finished cases here, by importer and case."""
    cpu: str | None = None

    def to_json(self) -> str:
        parts = {
            "about": self.about.to_json(),
            "expectations": expectations.to_json(self.expectations),
            "unsharded": [],
        }
        return json.dumps(vars(self) | parts, default=vars)

    @classmethod
    def from_json(cls, text: str) -> "Job":
        fields = json.loads(text)
        batches = [Batch(**batch) for batch in fields["batches"]]
        about, expected = RunDescription.from_json(fields["about"]), expectations.from_json(fields["expectations"])
        return cls(**fields | {"about": about, "batches": batches, "expectations": expected})


def adapters_of(names: list[str]) -> dict[str, str]:
    """Returns the adapter of each `--importer` by the importer's name. `describe_run` confirms that they exist."""
    adapters: dict[str, str] = {}
    for name, adapter in map(plugins.resolve, names):
        if adapters.setdefault(name, adapter) != adapter:
            raise SuiteError(f"two importers would be called {name}: name one yourself, as in other={adapter}")
    return adapters


def _is_built_in(adapter: str, installed: list[str]) -> bool:
    """`installed` has the target's entry points. They, and the driver's, go before an importer that runs on request."""
    return adapter in STANDARD or (adapter in BUILT_IN and adapter not in {*installed, *entry_points()})


def _available(asked: dict[str, str], target: Target, installed: list[str], on_request: list[str]) -> dict[str, str]:
    present = [name for name in target.importers or installed or on_request if name not in target.unavailable]
    usable = {*present, *({*installed, *on_request} - target.unavailable.keys())}
    for name in (name for name in asked.values() if _is_built_in(name, installed) and name not in usable):
        reason = target.unavailable.get(name, f"it has {', '.join(present) or 'no importer'}")
        raise SuiteError(f"{name} is not available in '{target.name}': {reason}")
    for name in filter(plugins.is_entry_point, asked.values()):
        if name not in (known := {*BUILT_IN, *installed, *entry_points()}):
            raise unknown("importer", name, known)
    if not asked and not present:
        raise SuiteError(f"'{target.name}' has none of the importers {', '.join(BUILT_IN)}")
    return asked or {name: name for name in present}


def describe_run(target: Target, asked: dict[str, str], limits: Limits) -> RunDescription:
    """Describes a run that starts now, of the importers that were asked for or else of all that the target has."""
    host = describe(target)
    installed = host.pop("importers")
    adapters = _available(asked, target, installed, host.pop("on_request"))
    if target.platform.via is Via.QEMU and (command := next(filter(plugins.is_command, adapters.values()), None)):
        raise SuiteError(f"QEMU runs the environment's Python only, so '{command}' would run on this machine's own CPU")
    host["machine"] = machine_named(host["machine"])
    host["cpu_class"] = cpu_class(host.pop("cpu_features"), target.platform)
    host["cpu"] = target.platform.cpu or host["cpu"]  # Some releases of QEMU show the host's.
    simulators = {name: words for name, words in host.pop("simulators").items() if adapters.get(name) == name}
    plugged = {name: form for name, form in adapters.items() if name != form or not _is_built_in(form, installed)}
    about = RunDescription(
        env=target.name,
        emulated=target.platform.is_emulated,
        qemu=target.platform.cpu,
        **host,
        simulators=simulators,
        importers=list(adapters),
        importers_named=bool(asked),
        plugins=plugged,
        folder=os.getcwd() if plugged else "",
        interpreter=target.command[-1] if target.name.startswith("local-") and target.importers is None else "",
        unavailable=dict(target.unavailable),
        driver=toolchain(),
        limits=limits,
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    consent.remember(about)
    return about


def plan(options: Namespace, paths: list[str]) -> Job:
    """Turns the options of `run` into a job. Mistakes in them show before an environment is built."""
    selection, asked = selection_of(options, paths), adapters_of(options.importer or [])
    policy = read_policy(options.policy)
    whole = select(replace(selection, shard=None))
    batches = [
        Batch(f"{each.family.name}[{number}]", each.family.name, each.tier, [entry.id for entry in entries])
        for each in (shard_of(whole, selection.shard) if selection.shard else whole)
        for number, entries in enumerate(batches_of(each))
    ]
    target = environments.resolve(options.env, options.python, options.cpu)
    about = describe_run(target, asked, Limits(options.case_timeout, options.case_memory << 20))
    return Job(
        replace(about, selection=selection, shuffle=options.shuffle, policy=policy, precision=options.precision or ""),
        batches,
        options.env,
        options.python,
        [entry.id for each in whole for entry in each.entries],
        cpu=options.cpu,
    )
