"""The bundled families as the cache knows them, so that a command loads only the definitions that it builds from."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import conformance
from conformance.authoring.operators.schemas import in_force
from conformance.core.cache import Slot, stamp
from conformance.core.case import Entry, Family, Tier
from conformance.corpus import definitions, index, sources

_MAKERS = ("authoring", "core", "corpus", "failures", "judging", "running", "supervision", "worker")
"""A built case, its evidence and their stored form depend on these parts of the engine."""


@cache
def engine_stamp() -> str:
    return stamp([Path(conformance.__file__).with_name(name) for name in _MAKERS])


@dataclass(eq=False)
class Listed(Family):
    """This stands for a family whose file is loaded only when its entries are asked for."""

    name: str
    prefix: str
    folder: Path
    file: str
    sources: str
    """This hashes all that the file's cases are made from."""
    operators: list[str] | None
    """The family's cases hold no other operators than these. None stands for any."""
    stamp: str = ""

    def entries(self, tier: Tier) -> list[Entry]:
        return next(each for each in definitions.load(self.folder / self.file) if each.name == self.name).entries(tier)

    def indexed(self, tier: Tier) -> list[str] | None:
        by_tier = index.look_up(self.folder, self.sources, f"ids/{self.name}")
        return by_tier and by_tier[tier]

    def may_contain(self, operator: str) -> bool:
        return self.operators is None or operator in self.operators


def families_in(file: Path) -> list[list[Any]]:
    """Loads a file, and returns the name, the prefix and the possible operators of each of its families."""
    return [
        [each.name, each.prefix, None if each.may_contain("") else list(filter(each.may_contain, in_force()))]
        for each in definitions.load(file)
    ]


def _rows(folder: Path) -> Iterator[list[Any]]:
    for file, made_from in sources.hashes_of(definitions.files_in(folder)).items():
        known = stamp([], engine_stamp() + made_from)
        for name, prefix, operators in index.look_up(folder, made_from, index.FAMILIES) or families_in(file):
            yield [name, prefix, file.relative_to(folder).as_posix(), made_from, operators, known]


def listed_in(folder: Path) -> list[Listed]:
    slot = Slot("corpus", stamp([folder, *sources.data_below(folder)], engine_stamp()), ["catalogue"])
    return [Listed(name, prefix, folder, *rest) for name, prefix, *rest in slot.get(lambda: list(_rows(folder)))]
