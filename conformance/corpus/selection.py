"""From the command line's selection to the cases that it names."""

import re
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, partial
from pathlib import Path
from typing import cast

import conformance
from conformance.authoring.operators.schemas import in_force
from conformance.core.cache import Slot, stamp
from conformance.core.case import Case, Entry, Family, Tier
from conformance.core.description import Selection
from conformance.core.errors import SuiteError, unknown
from conformance.corpus import definitions
from conformance.corpus.official import Official
from conformance.corpus.tree import FolderTree

_MAKERS = ("authoring", "core", "corpus", "execution", "judging", "running", "worker")
"""The parts of the engine that a built case, its evidence and their stored form depend on."""


@dataclass(frozen=True)
class Chosen:
    family: Family
    entries: list[Entry]
    tier: Tier
    """This tier of the family holds them all. A smaller one is faster to list again."""


def selection_of(options: Namespace, paths: list[str] | None = None) -> Selection:
    source = options.cases
    if source not in (None, "official") and Path(source).exists():
        source = str(Path(source).resolve())
    shard, finding = getattr(options, "shard", None), getattr(options, "finding", None)
    return Selection(options.tier, options.case or [], options.op or [], source, shard, paths or [], finding)


def _source(source: str) -> list[Family]:
    if source == "official":
        return [Official()]
    path = Path(source)
    if not path.exists():
        raise SuiteError(f"--cases {source}: no such file or folder (the onnx package's tests are 'official')")
    if path.is_file() and path.suffix != ".py":
        raise SuiteError(f"--cases {source}: give the folder that holds the model and its test_data_set_0")
    if path.is_dir() and (tree := FolderTree(path)).entries("full"):
        return [tree]
    if families := definitions.load(path):
        return families
    raise SuiteError(f"--cases {source}: it holds no model and no case definition")


@cache
def families_of(source: str | None, paths: tuple[str, ...] = ()) -> dict[str, Family]:
    if source is None:
        roots = [Path(path) for path in paths] or [definitions.bundled_folder()]
        families = list(dict.fromkeys(family for root in roots for family in definitions.load(root)))
    else:
        families = _source(source)
    bundled = all(Path(path).is_relative_to(definitions.bundled_folder()) for path in paths)
    if source in (None, "official") and bundled:  # a user's definitions may read anything
        engine = [Path(conformance.__file__).with_name(name) for name in _MAKERS]
        known = stamp([*engine, definitions.bundled_folder()])
        for family in families:
            family.stamp = known
    _refuse_doubles("families", [family.name for family in families])
    return {family.name: family for family in families}


def _refuse_doubles(what: str, names: list[str]) -> None:
    counts = Counter(name.lower() for name in names)
    if doubled := [name for name in names if counts[name.lower()] > 1]:
        raise SuiteError(f"two {what} have the same name, letter case aside: {doubled[0]}")


def _planned(family: Family, tier: Tier) -> list[Entry]:
    try:
        entries = family.entries(tier)
    except Exception as error:
        raise SuiteError(f"the definition of {family.name} is broken: {definitions.explain(error)}") from None
    _refuse_doubles("cases", [entry.id for entry in entries])
    return entries


def entries_of(family: Family, tier: Tier) -> list[Entry]:
    """With its ids in the cache, a family is planned only when one of its cases has to be built."""
    if not family.stamp:
        return _planned(family, tier)
    planned = cache(lambda: {entry.id: entry for entry in _planned(family, tier)})
    ids = Slot("corpus", family.stamp, ["ids", family.name, tier]).get(lambda: list(planned()))
    return [Entry(case_id, partial(_build, planned, case_id), family.stamp) for case_id in ids]


def _build(planned: Callable[[], dict[str, Entry]], case_id: str) -> Case:
    return planned()[case_id].build()


def _operators(entry: Entry) -> list[str] | None:
    try:
        return sorted(entry.build().operators)
    except Exception:
        return None


def _containing(entries: list[Entry], operators: Sequence[str]) -> list[Entry]:
    """A case that does not build is kept, so that the run reports what is wrong with it."""

    def find() -> list[list[str] | None]:
        return [_operators(entry) for entry in entries]

    known = entries[0].stamp if entries else ""
    found = Slot("corpus", known, ["operators", *(entry.id for entry in entries)]).get(find) if known else find()
    return [e for e, has in zip(entries, found, strict=True) if has is None or not set(has).isdisjoint(operators)]


def _tier(selection: Selection) -> Tier:
    """Returns the tier to list. The default one does not narrow the cases of `--cases`."""
    return "full" if selection.tier == "quick" and selection.cases else cast(Tier, selection.tier)


def _matching(selection: Selection, families: Sequence[Family]) -> Iterator[Chosen]:
    tier = _tier(selection)
    stems = {glob: re.split(r"[*?\[]", glob)[0] for glob in selection.case}
    for family in families:
        globs = [
            glob for glob, stem in stems.items() if stem.startswith(family.prefix) or family.prefix.startswith(stem)
        ]
        if (stems and not globs) or (selection.op and not any(map(family.may_contain, selection.op))):
            continue
        entries = entries_of(family, tier)
        whole, patterns = set(globs), [glob for glob in globs if stems[glob] != glob]
        entries = [e for e in entries if not globs or e.id in whole or any(fnmatchcase(e.id, p) for p in patterns)]
        # A whole id names its case in any tier.
        missing = whole.difference(patterns, (entry.id for entry in entries))
        named = [entry for entry in entries_of(family, "full") if entry.id in missing] if missing else []
        entries = _containing(entries + named, selection.op) if selection.op else entries + named
        if entries:
            yield Chosen(family, entries, "full" if named else tier)


def _shard(chosen: list[Chosen], shard: str) -> list[Chosen]:
    match = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise SuiteError(f"--shard {shard}: expected I/N with I from 1 to N, such as 1/8")
    ids = set([entry.id for each in chosen for entry in each.entries][int(match[1]) - 1 :: int(match[2])])
    parts = [Chosen(each.family, [e for e in each.entries if e.id in ids], each.tier) for each in chosen]
    return [part for part in parts if part.entries]


def select(selection: Selection) -> list[Chosen]:
    """The selected cases by family. A glob or a selection that matches nothing is an error."""
    families = list(families_of(selection.cases, tuple(selection.paths)).values())
    chosen = list(_matching(selection, families))
    ids = [entry.id for each in chosen for entry in each.entries]
    _refuse_doubles("cases", ids)
    hint = "" if _tier(selection) == "full" else f" in the {selection.tier} tier (try --tier full)"
    for operator in selection.op:
        if operator not in in_force() and not any(_containing(each.entries, [operator]) for each in chosen):
            raise unknown("operator", operator, in_force())
    for glob in sorted(set(selection.case).difference(ids)):
        if not any(fnmatchcase(case_id, glob) for case_id in ids):
            folder = any(f"{glob.rstrip('/')}/".startswith(family.prefix) for family in families if family.prefix)
            more = f". For all cases below it, use '{glob.rstrip('/')}/*'" if folder and "*" not in glob else hint
            raise SuiteError(f"no selected case matches '{glob}'{more}")
    chosen = _shard(chosen, selection.shard) if selection.shard else chosen
    if not chosen:
        raise SuiteError(f"the selection holds no case{hint}")
    return chosen
