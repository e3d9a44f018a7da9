"""A built case, and the lazy handles that name one without building it."""

import hashlib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

import onnx

from conformance.core.graph.types import port_of
from conformance.core.graph.walk import all_nodes, runtime_inputs
from conformance.failures.budgets import Unspecified, Within
from conformance.worker import wire
from conformance.worker.adapter import Port

Value = Any
"""A value is an array, a list (sequence), a dict (map) or None (empty optional). A filled optional is its content."""

Tier = Literal["quick", "pr", "full"]
TIERS: tuple[Tier, ...] = get_args(Tier)
"""Each tier holds the cases of the one before it."""


VENDOR = "com.microsoft"
"""The standard does not ask an importer to know the operators of this domain."""


class DefinitionError(Exception):
    """A case definition is wrong."""


class NotApplicable(Exception):
    """This combination of values makes no case."""


Leeway = Within | Unspecified


@dataclass(frozen=True)
class Invalid:
    rule: str
    """The case breaks this one rule."""
    visible: Literal["import", "run"] | None
    """The model alone shows the fault at "import", or only its inputs do at "run". With None, the checker decides."""
    spec: str = ""
    """This cites the spec. Without it, the checker or an oracle must refuse the case."""
    twin: "Case | None" = None


@dataclass(frozen=True)
class OnDisk:
    """This external data stays in a folder of the suite's. Workers put their model file beside it."""

    folder: Path
    digest: str


@dataclass(frozen=True, eq=False)
class Case:
    id: str
    model: onnx.ModelProto
    inputs: tuple[dict[str, Value], ...]
    """There is one mapping per data set, in the graph's order. All run on one imported model."""
    stated: tuple[list[Value], ...] | None = None
    """The case itself states these outputs for each data set."""
    invalid: Invalid | None = None
    leeway: Mapping[int, Leeway] = field(default_factory=dict)
    """The keys are positions among the outputs."""
    external: Mapping[str, bytes] = field(default_factory=dict)
    """The keys are the relative paths of the external data files."""
    params: Mapping[str, str] = field(default_factory=dict)
    stored: bool = False
    """A stored case came ready-made, from a folder or from the onnx package, and not from a definition."""
    on_disk: OnDisk | None = None
    """This replaces `external` for data that may be too large to hold."""

    @cached_property
    def data(self) -> bytes:
        return self.model.SerializeToString(deterministic=True)

    @cached_property
    def digest(self) -> str:
        """The digest covers what an importer is given: the model and its inputs."""
        external = self.on_disk.digest if self.on_disk else sorted(self.external.items())
        content = wire.encode([self.data, external, self.inputs])
        return hashlib.sha256(content).hexdigest()[:16]

    @property
    def is_apart(self) -> bool:
        """Says whether the case is scored apart: its id puts it among the vendor's, and it has such an operator."""
        return self.id.startswith(f"{VENDOR}/") and any(node.domain == VENDOR for node in all_nodes(self.model))

    @property
    def is_watched(self) -> bool:
        """Says whether a run must leave its inputs, and the outputs of earlier runs, as they were."""
        return self.params.get("shapes") == "rerun"

    @cached_property
    def operators(self) -> frozenset[str]:
        return frozenset(node.op_type for node in all_nodes(self.model))

    @cached_property
    def input_ports(self) -> list[Port]:
        return [port_of(value) for value in runtime_inputs(self.model.graph)]

    @cached_property
    def output_ports(self) -> list[Port]:
        return [port_of(value) for value in self.model.graph.output]


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    build: Callable[[], Case]
    stamp: str = ""
    """The stamp hashes all that the case and its evidence depend on. Without one they are not cached."""


class Family:
    """A family holds cases that belong together. Every id starts with `prefix`."""

    name: str
    prefix: str
    stamp = ""

    def entries(self, tier: Tier) -> list[Entry]:
        raise NotImplementedError

    def indexed(self, tier: Tier) -> list[str] | None:
        """Returns the ids of the entries, if they are known without planning the family."""
        return None

    def may_contain(self, operator: str) -> bool:
        """Returns False only where it is known, without building a case, that none has the operator."""
        return True


_SEGMENT = re.compile(r"[A-Za-z0-9_]([A-Za-z0-9_.+-]*[A-Za-z0-9_+-])?")
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def check_id(case_id: str) -> str:
    """Returns the id, if it is a legal relative path on every OS."""
    parts = case_id.split("/")
    if len(case_id) > 160 or not all(_SEGMENT.fullmatch(p) and not _RESERVED.fullmatch(p) for p in parts):
        raise DefinitionError(
            f"'{case_id}' is no legal case id: use up to 160 letters, digits and _ . + -, and no name that "
            "Windows reserves"
        )
    return case_id
