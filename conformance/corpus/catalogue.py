"""The bundled families as the cache knows them, so that a command loads only the definitions that it builds from."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import conformance
from conformance.authoring.operators.schemas import in_force
from conformance.core.cache import Slot, stamp
from conformance.core.case import Entry, Family, Tier
from conformance.corpus import definitions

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
    file: Path
    operators: list[str] | None
    """The family's cases hold no other operators than these. None stands for any."""
    stamp: str = ""

    def entries(self, tier: Tier) -> list[Entry]:
        return next(family for family in definitions.load(self.file) if family.name == self.name).entries(tier)

    def may_contain(self, operator: str) -> bool:
        return self.operators is None or operator in self.operators


def _data_below(folder: Path) -> list[Path]:
    found = sorted(folder.rglob("[!.]*"), key=Path.as_posix)
    return [path for path in found if path.suffix not in (".py", ".pyc") and path.is_file()]


def _imported_by(file: Path) -> Iterator[Path]:
    """Yields the files that a file imports relatively. A package that is imported by name stands for all of its own."""
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            origin = file.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            named = [origin / alias.name for alias in node.names]
            modules = [origin / "__init__.py", *(path.with_suffix(".py") for path in [origin, *named])]
            yield from filter(Path.is_file, modules)
            yield from (path for package in named for path in package.rglob("*.py"))


def _index(folder: Path) -> Iterator[list[Any]]:
    """Yields the fields of each family. Its stamp covers its file, all that this imports, and the data beside it."""
    imported_by = cache(lambda file: list(_imported_by(file)))
    for file in definitions.files_in(folder):
        families, needed = definitions.load(file), [file]
        for path in needed:
            needed += {*imported_by(path)}.difference(needed)
        known = stamp([*needed, *_data_below(file.parent)], engine_stamp())
        for family in families:
            operators = None if family.may_contain("") else list(filter(family.may_contain, in_force()))
            yield [family.name, family.prefix, file.relative_to(folder).as_posix(), operators, known]


def listed_in(folder: Path) -> list[Listed]:
    slot = Slot("corpus", stamp([folder, *_data_below(folder)], engine_stamp()), ["catalogue"])
    rows = slot.get(lambda: list(_index(folder)))
    return [Listed(name, prefix, folder / file, *rest) for name, prefix, file, *rest in rows]
