"""Finding the cases that a selection on the command line names."""

import os
import re
import subprocess
import sys
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import cache, lru_cache, partial
from pathlib import Path

from conformance.authoring.operators.schemas import in_force
from conformance.core.cache import Slot
from conformance.core.case import TIERS, Case, Entry, Family, Tier
from conformance.core.description import Selection
from conformance.core.errors import SuiteError, unknown
from conformance.core.progress import Progress
from conformance.corpus import catalogue, definitions
from conformance.corpus.official import Official
from conformance.corpus.tree import FolderTree

_PATIENCE_SECONDS, _MOST_HELPERS = 1, 8


@dataclass(frozen=True)
class Chosen:
    family: Family
    entries: list[Entry]
    tier: Tier
    """This tier of the family holds them all. A smaller one is faster to list again."""


def selection_of(options: Namespace, paths: list[str] | None = None) -> Selection:
    cases = source = options.cases
    if cases not in (None, "official") and Path(cases).exists():
        cases = source = str(Path(cases).resolve())
        with suppress(ValueError):  # Windows has no relative path to another drive.
            source = Path(os.path.relpath(cases)).as_posix()
    shard, finding = getattr(options, "shard", None), getattr(options, "finding", None)
    chosen = Selection(
        options.tier or "quick", options.case or [], options.op or [], cases, shard, paths or [], finding
    )
    own_paths = not all(Path(path).is_relative_to(definitions.bundled_folder().resolve()) for path in chosen.paths)
    return replace(chosen, source=source or "", own_paths=own_paths)


def _source(source: str) -> list[Family]:
    if source == "official":
        return [Official(catalogue.engine_stamp())]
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


def _in_paths(paths: Sequence[str]) -> list[Family]:
    families = list(dict.fromkeys(family for path in paths for family in definitions.load(Path(path))))
    # A user's definitions may read anything, so they get no stamp.
    if all(Path(path).is_relative_to(definitions.bundled_folder()) for path in paths):
        listed = families_of(None)
        for family in families:
            family.stamp = listed[family.name].stamp if family.name in listed else ""
    return families


@cache
def families_of(source: str | None, paths: tuple[str, ...] = ()) -> dict[str, Family]:
    families: Sequence[Family]
    if source is not None:
        families = _source(source)
    else:
        families = _in_paths(paths) if paths else catalogue.listed_in(definitions.bundled_folder())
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


@lru_cache(maxsize=1)
def _by_id(family: Family, tier: Tier) -> dict[str, Entry]:
    """Only the latest plan is kept, since a command that lists a whole tier seldom builds from it."""
    planned = {entry.id: entry for entry in _planned(family, tier)}
    if (indexed := family.indexed(tier)) is not None and (other := planned.keys() ^ indexed):
        raise SuiteError(f"this machine plans other cases of {family.name} than the index has, such as {min(other)}")
    return planned


def entries_of(family: Family, tier: Tier) -> list[Entry]:
    """Returns a family's entries. With their ids in the index or the cache, it is planned only to build a case."""
    if not family.stamp:
        return _planned(family, tier)
    planned = cache(lambda: _by_id(family, tier))
    if (ids := family.indexed(tier)) is None:
        ids = Slot("corpus", family.stamp, ["ids", family.name, tier]).get(lambda: list(_by_id(family, tier)))
    return [Entry(case_id, partial(_build, planned, case_id), family.stamp) for case_id in ids]


def _build(planned: Callable[[], dict[str, Entry]], case_id: str) -> Case:
    return planned()[case_id].build()


def _operators(entry: Entry) -> list[str] | None:
    try:
        return sorted(entry.build().operators)
    except Exception:
        return None


def _containing(entries: list[Entry], operators: Sequence[str]) -> list[Entry]:
    """Returns the entries with one of the operators. One that does not build is kept, so that the run reports it."""

    def find() -> list[list[str] | None]:
        return [_operators(entry) for entry in entries]

    known = entries[0].stamp if entries else ""
    found = Slot("corpus", known, ["operators", *(entry.id for entry in entries)]).get(find) if known else find()
    return [e for e, has in zip(entries, found, strict=True) if has is None or not set(has).isdisjoint(operators)]


@cache
def _stems(globs: tuple[str, ...]) -> dict[str, str]:
    """Returns the part of each glob before its first wildcard."""
    return {glob: re.split(r"[*?\[]", glob)[0] for glob in globs}


def matching(selection: Selection, family: Family) -> Chosen:
    """Returns the family's cases that the tier, `--case` and `--op` select."""
    tier = selection.listed_tier
    stems = _stems(tuple(selection.case))
    globs = [glob for glob, stem in stems.items() if stem.startswith(family.prefix) or family.prefix.startswith(stem)]
    if (stems and not globs) or (selection.op and not any(map(family.may_contain, selection.op))):
        return Chosen(family, [], tier)
    entries = entries_of(family, tier)
    whole, patterns = set(globs), [glob for glob in globs if stems[glob] != glob]
    entries = [e for e in entries if not globs or e.id in whole or any(fnmatchcase(e.id, p) for p in patterns)]
    # A whole id names its case in any tier.
    missing = whole.difference(patterns, (entry.id for entry in entries))
    named = [entry for entry in entries_of(family, "full") if entry.id in missing] if missing else []
    entries = _containing(entries + named, selection.op) if selection.op else entries + named
    return Chosen(family, entries, "full" if named else tier)


def _start_helpers(selection: Selection, start: int, stack: ExitStack) -> Iterator[bytes]:
    """Starts a helper on each core, and returns the lines that one of them prints, one per family from `start` on."""

    def helper(part: str) -> Iterator[bytes]:
        command = [sys.executable, "-P", "-m", "conformance.corpus.helper", part, selection.tier, *selection.op]
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        stack.enter_context(process)
        stack.callback(process.kill)
        return iter(process.stdout or ())

    others = min(os.cpu_count() or 1, _MOST_HELPERS) - 1
    for index in range(others):
        helper(f"{-1 - index}:{-others}")
    return helper(f"{start}:1")


def _all_matching(selection: Selection, families: Sequence[Family]) -> Iterator[Chosen]:
    """Once this has taken a while, it shows its progress, and leaves the planning of a whole bundled tier to helpers.

    They use the other cores, and take the memory that planning needs with them when they end.
    """
    started, progress, planned = time.process_time(), None, iter(list[bytes]())
    with ExitStack() as stack:
        for done, family in enumerate(families):
            if progress:
                progress.update(done)
            elif time.process_time() - started > _PATIENCE_SECONDS:
                progress = stack.enter_context(Progress("families listed", len(families)))
                if not (selection.cases or selection.paths or selection.case):
                    planned = _start_helpers(selection, done, stack)
            next(planned, None)  # If the helper has died, this process plans the family, and reports what is wrong.
            if (chosen := matching(selection, family)).entries:
                yield chosen


def shard_of(chosen: list[Chosen], shard: str) -> list[Chosen]:
    match = re.fullmatch(r"(\d+)/(\d+)", shard)
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise SuiteError(f"--shard {shard}: expected I/N with I from 1 to N, such as 1/8")
    ids = set([entry.id for each in chosen for entry in each.entries][int(match[1]) - 1 :: int(match[2])])
    parts = [Chosen(each.family, [e for e in each.entries if e.id in ids], each.tier) for each in chosen]
    if not ids:
        raise SuiteError(f"--shard {shard}: the selection holds no case for this shard")
    return [part for part in parts if part.entries]


def _holds(chosen: list[Chosen], operator: str) -> bool:
    likely_first = sorted(chosen, key=lambda each: each.family.name != operator)
    return any(_containing(each.entries, [operator]) for each in likely_first if each.family.may_contain(operator))


def _idle_options(selection: Selection, families: Sequence[Family], chosen: list[Chosen]) -> Iterator[str]:
    """Yields a message for each `--case`, `--op` and path that adds no case, since the rest would pass without it."""
    tier, ids = selection.listed_tier, [entry.id for each in chosen for entry in each.entries]
    hint = "" if tier == "full" else f" in the {tier} tier (try --tier full)"
    absent = [operator for operator in selection.op if not _holds(chosen, operator)]
    yield from (str(unknown("operator", operator, in_force())) for operator in absent if operator not in in_force())
    with_operator = f" and contains {' or '.join(selection.op)}" if selection.op else ""
    for glob in sorted(set(selection.case).difference(ids)):
        if not any(fnmatchcase(case_id, glob) for case_id in ids):
            folder = any(f"{glob.rstrip('/')}/".startswith(family.prefix) for family in families if family.prefix)
            more = with_operator + hint
            if folder and "*" not in glob:
                more = f"{with_operator}. For all cases below it, use '{glob.rstrip('/')}/*'"
            yield f"no selected case matches '{glob}'{more}"
    yield from (f"--op {operator}: no selected case contains this operator{hint}" for operator in absent)
    for path in map(Path, selection.paths):
        if selection.cases and path != definitions.bundled_folder().resolve():
            yield f"{path}: --cases replaces the bundled cases, so this path would select nothing"
        elif not selection.cases and {each.family for each in chosen}.isdisjoint(definitions.load(path)):
            yield f"{path}: none of its cases is selected{hint}"
    if not chosen:
        yield f"the selection holds no case{hint}"


def select(selection: Selection) -> list[Chosen]:
    """Returns the selected cases by family. Any part of the selection that adds no case is an error."""
    for path in map(Path, () if selection.cases else selection.paths):
        if not definitions.load(path):
            raise SuiteError(f"{path}: {'it defines no case' if path.exists() else 'no such file or folder'}")
    families = list(families_of(selection.cases, tuple(selection.paths)).values())
    chosen = list(_all_matching(selection, families))
    _refuse_doubles("cases", [entry.id for each in chosen for entry in each.entries])
    if message := next(_idle_options(selection, families, chosen), None):
        raise SuiteError(message)
    return shard_of(chosen, selection.shard) if selection.shard else chosen


def ids_in_wider_tiers(selection: Selection) -> Iterator[set[str]]:
    """Yields the ids that each wider tier of the source adds to the selection's. A source that is not here has none."""

    def ids(tier: Tier) -> set[str]:
        families = list(families_of(selection.cases).values())
        chosen = _all_matching(Selection(tier, cases=selection.cases), families)
        return {entry.id for each in chosen for entry in each.entries}

    with suppress(SuiteError):
        for tier in TIERS[TIERS.index(selection.listed_tier) + 1 :]:
            yield ids(tier) - ids(selection.listed_tier)
