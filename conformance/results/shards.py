"""Finds runs in folders, and merges the shards and other parts of one environment's run."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from sys import intern

from conformance.core.description import RunDescription
from conformance.core.errors import SuiteError
from conformance.core.result import Result
from conformance.core.text import count
from conformance.failures.verdicts import Verdict
from conformance.results import details
from conformance.results.details import CaseInfo, Kept
from conformance.results.folder import EARLIER, PREVIOUS
from conformance.results.run import Run, read, read_description

_HOURS_OF_A_ROUND = 12
"""The shards of one run all start within this time."""


@dataclass
class Merged(Run):
    """This is what one environment gave, from one folder or several. `about` is that of the newest."""

    parts: Mapping[Path, RunDescription]
    """This has the description of each folder's run, oldest first."""
    gaps: Sequence[str]
    """Each gap says why this is not the whole of what was selected."""
    is_withheld: bool = False
    """The cases are the user's own, and their names, messages and values have been taken out."""

    @property
    def starts(self) -> list[str]:
        return sorted({about.started for about in self.parts.values()})

    @property
    def selection(self) -> str:
        return " + ".join(sorted({about.selection.in_words for about in self.parts.values()}))

    @cached_property
    def importers(self) -> list[str]:
        named = [name for about in self.parts.values() for name in about.importers]
        return list(dict.fromkeys([*named, *sorted({importer for _, importer in self.results})]))

    @cached_property
    def cases(self) -> dict[str, CaseInfo]:
        digests, found = self.digests, {}
        for info in (info for folder in self.parts for info in details.read_cases(folder)):
            if digests.get(info.case) == info.digest:
                params = {intern(name): intern(str(value)) for name, value in info.params.items()}
                found[intern(info.case)] = replace(info, params=params, operators=tuple(map(intern, info.operators)))
        infos = {case: found.get(case) or _from_id(case, digest) for case, digest in sorted(digests.items())}
        return infos | {r.case: replace(infos[r.case], apart=True) for r in self.results.values() if r.apart}

    def outputs(self, keys: Collection[str]) -> dict[str, list[Kept]]:
        return {key: kept for folder in self.parts if keys for key, kept in details.read_outputs(folder, keys)}

    def traces(self, keys: Collection[str]) -> dict[str, str]:
        return {key: text for folder in self.parts if keys for key, text in details.read_traces(folder, keys)}


def _from_id(case: str, digest: str) -> CaseInfo:
    """Returns the little that an id tells, for a run without `cases.jsonl`."""
    if match := re.fullmatch(r"([A-Z]\w*)/(\d+)/([^/-]+)[^/]*", case):
        params = {"version": match[2], "dtype": match[3]}
        return CaseInfo(case, digest, match[1], match[1], (match[1],), 0, params, 1, 0, "-invalid-" not in case)
    return CaseInfo(case, digest, case.rpartition("/")[0] or case, "", (), 0, {}, 1, 0, True)


def folders_in(path: Path) -> Iterator[Path]:
    """Yields the runs at or below a path, without the earlier ones that a run keeps in its folder."""
    if path.is_file() and path.name in ("run.json", "results.jsonl"):
        yield path.parent
    for folder, below, files in os.walk(path):
        is_run = not {"run.json", "results.jsonl"}.isdisjoint(files)
        below[:] = sorted(name for name in below if name[0] != "." and not (is_run and name in (PREVIOUS, EARLIER)))
        if is_run:
            yield Path(folder)


def _missing_shards(shards: Sequence[Run], total: int) -> Iterator[str]:
    """Yields what is missing from the shards of one selection. Each importer needs all of them."""
    arrived: dict[str, set[int]] = defaultdict(set)
    for run in shards:
        for importer in run.about.importers or [""]:
            arrived[importer].add(run.about.selection.shard_numbers[0])
    lacking: dict[tuple[int, ...], list[str]] = defaultdict(list)
    for importer, indices in arrived.items():
        lacking[tuple(index for index in range(1, total + 1) if index not in indices)].append(importer)
    for missing, importers in (each for each in lacking.items() if each[0]):
        listed = ", ".join(f"{index}/{total}" for index in missing)
        whose = f" for {', '.join(importers)}" if len(importers) < len(arrived) else ""
        yield f"shards {listed} are missing{whose}" if len(missing) > 1 else f"shard {listed} is missing{whose}"


def _gaps(runs: Sequence[Run], results: Iterable[Result]) -> Iterator[str]:
    splits = defaultdict(list)
    for run in runs:
        index, total = run.about.selection.shard_numbers
        splits[run.about.selection.in_words, total].append(run)
        if not run.about.complete:
            yield f"shard {index}/{total} is incomplete" if total > 1 else "the run is incomplete"
        yield from (f"{name} is no longer installed" for name in run.about.missing)
        if run.about.vanished:
            yield f"the source no longer has {count(len(run.about.vanished), 'expected case')}"
    for (_, total), shards in splits.items():
        yield from _missing_shards(shards, total)
        if any(
            (run.about.packages, run.about.driver) != (shards[0].about.packages, shards[0].about.driver)
            for run in shards
        ):
            yield "its shards ran with different package versions"
    if unjudged := sum(result.verdict is Verdict.HARNESS_ERROR for result in results):
        yield f"a harness-error leaves {count(unjudged, 'result')} not judged"


def _is_left_over(shard: Run, runs: Sequence[Run]) -> bool:
    """Says whether a shard is from an earlier round than another: it is much older, or only the other was repeated."""
    own = shard.about.selection
    for other in runs:
        theirs = other.about.selection
        is_same_job = theirs.shard == own.shard and other.about.importers == shard.about.importers
        if theirs.in_words != own.in_words or not own.shard or is_same_job or other.began <= shard.began:
            continue
        if _hours_between(shard.about, other.about) > _HOURS_OF_A_ROUND:
            return True
        replaced = _replaced_by(other)
        if replaced and not _replaced_by(shard) and _hours_between(replaced, shard.about) <= _HOURS_OF_A_ROUND:
            return True
    return False


def _hours_between(a: RunDescription, b: RunDescription) -> float:
    with suppress(ValueError, TypeError):
        return abs(datetime.fromisoformat(a.started) - datetime.fromisoformat(b.started)).total_seconds() / 3600
    return 0


def _replaced_by(run: Run) -> RunDescription | None:
    """Returns the description of the same shard in the run's `previous/`, unless the run only resumed that."""
    with suppress(SuiteError):
        before = read_description(run.folder / PREVIOUS)
        same = (before.series, before.selection, before.importers) == (
            run.about.series,
            run.about.selection,
            run.about.importers,
        )
        return before if same and before.started != run.about.started else None
    return None


def merge(runs: Sequence[Run]) -> Merged:
    """Takes the runs oldest first. Where parts overlap, the newer result counts."""
    stale = [run for run in runs if _is_left_over(run, runs)]
    runs = [run for run in runs if not any(run is each for each in stale)]
    results: Mapping[tuple[str, str], Result] = runs[0].results
    if len(runs) > 1:
        digests = {case: digest for run in runs for case, digest in run.digests.items()}
        results = {key: r for run in runs for key, r in run.results.items() if r.digest == digests[r.case]}
    gaps = list(dict.fromkeys(_gaps(runs, results.values())))
    gaps += [f"{run.folder} is left over from the run of {run.about.started}, and was not used" for run in stale]
    settings = {name: given for run in runs for name, given in run.about.settings.items()}
    unstable = [pair for run in runs for pair in run.about.unstable]
    about = replace(runs[-1].about, complete=not gaps, settings=settings, unstable=unstable)
    return Merged(runs[-1].folder, about, results, {run.folder: run.about for run in runs}, gaps)


def _belong_together(a: RunDescription, b: RunDescription) -> bool:
    """Says whether two runs of one environment complete each other. If not, one repeats the other."""
    (index_a, total_a), (index_b, total_b) = a.selection.shard_numbers, b.selection.shard_numbers
    if a.selection.in_words == b.selection.in_words and total_a == total_b and index_a != index_b:
        return True
    apart = a.selection.in_words != b.selection.in_words or set(a.importers).isdisjoint(b.importers)
    return apart and a.packages == b.packages


def gather(paths: Sequence[Path]) -> dict[str, list[Merged]]:
    """Returns the runs in these folders by environment and source, oldest first, each merged from its parts."""
    folders: dict[Path, Path] = {}
    for path in paths:
        found = {folder.resolve(): folder for folder in folders_in(path)}
        if not found:
            raise SuiteError(f"{path} is no run, and holds none: there is no run.json at or below it")
        folders |= found
    runs = sorted(map(read, folders.values()), key=lambda run: run.began)
    series: dict[str, list[list[Run]]] = defaultdict(list)
    for run in reversed(runs):
        groups = series[run.about.series]
        home = next((g for g in groups if all(_belong_together(run.about, other.about) for other in g)), None)
        if home is None:
            groups.append([run])
        else:
            home.insert(0, run)
    return {name: [merge(group) for group in reversed(groups)] for name, groups in sorted(series.items())}


def one_run(path: Path) -> Merged:
    """Returns the run in a folder, or the one that the shards below it make up."""
    found = [run for runs in gather([path]).values() for run in runs]
    if len(found) > 1:
        listed = ", ".join(str(run.folder) for run in found[:3])
        raise SuiteError(f"{path} holds {len(found)} runs that are no shards of one: choose one, such as {listed}")
    return found[0]


def previous_of(run: Merged) -> Merged | None:
    """Returns the run that this one replaced in its folders, if they still hold it."""
    folders = [folder / PREVIOUS for folder in run.parts if (folder / PREVIOUS / "run.json").is_file()]
    return gather(folders).get(run.about.series, [None])[-1] if folders else None


def set_aside_by(run: Merged) -> list[Merged]:
    """Returns the older runs that this one's folders keep beside `previous/`, the newest first."""
    folders = [each for folder in run.parts for each in folders_in(folder / EARLIER)]
    return sorted((merge([read(folder)]) for folder in folders), key=lambda run: run.began, reverse=True)
