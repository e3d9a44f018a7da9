"""Gathers all that the dashboard shows from the runs and their history."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from conformance.core.description import RunDescription
from conformance.core.messages import normalised
from conformance.core.result import FAILURES, Result
from conformance.core.text import slug
from conformance.report.findings import changes
from conformance.report.findings.changes import Keys, Shift
from conformance.report.findings.grouping import Finding, Findings
from conformance.report.scores import Score, Tallies, scores, tallies
from conformance.results import history
from conformance.results.diff import Diff, Drift, axes, diff, drifts
from conformance.results.history import History
from conformance.results.shards import Merged, previous_of
from conformance.worker.adapters import BUILT_IN

_SYSTEMS = ("linux", "windows", "macos")
_ABOUT_KEPT = ("os", "emulated", "python", "packages", "driver", "settings")

Point = Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Column:
    """A column holds the latest run of one environment, and what the history knows of it."""

    run: Merged
    findings: Findings
    tallies: Tallies
    scores: Mapping[str, Score]
    points: Sequence[Point]
    """The history has a point for each run. These end with this run's own."""
    news: Sequence[Shift]
    unstable: frozenset[tuple[str, str]]
    first_seen: Mapping[str, str]
    successors: Mapping[str, Sequence[str]]
    """The cases of each earlier finding in the history that still fail now count under these."""

    @cached_property
    def name(self) -> str:
        return slug(self.run.about.name)

    @property
    def label(self) -> str:
        source = self.run.about.selection.source_name
        return self.run.about.label + (f" on {source}" if source else "")

    @property
    def last(self) -> Point | None:
        """Returns the point of the run before this one."""
        return self.points[-2] if len(self.points) > 1 else None

    @cached_property
    def notes(self) -> list[str]:
        """Returns the reasons why this run's figures may mislead."""
        faults = {r.case for r in self.run.results.values() if r.verdict == "harness-error"}
        broken = [f"{len(faults):,} cases have a harness-error, such as {min(faults)}"] if faults else []
        return [*self.run.gaps, *broken]

    @cached_property
    def updated(self) -> dict[str, tuple[str, str]]:
        """Returns the versions and settings that differ from those of the run before."""
        before = RunDescription.from_json(self.last["about"]) if self.last else self.run.about
        return axes(before, self.run.about, self.run.importers)

    def score_before(self, importer: str) -> float | None:
        """Returns the score in the last complete run of the same selection."""
        earlier = [p for p in self.points[:-1] if p["selection"] == self.run.selection and not p["gaps"]]
        score = earlier[-1]["scores"].get(importer) if earlier and not self.run.gaps else None
        return Score(**score).headline if score else None


@dataclass(frozen=True, eq=False)
class Comparison:
    name: str
    labels: tuple[str, str]
    a: Merged
    b: Merged
    diff: Diff
    shifts: Sequence[Shift]
    drifts: Sequence[Drift]

    @classmethod
    def of(cls, name: str, labels: tuple[str, str], a: Findings, b: Findings, unstable: Keys) -> "Comparison":
        found = diff(a.run, b.run)
        shifts = changes.between(a, b, found, unstable)
        return cls(name, labels, a.run, b.run, found, shifts, drifts(a.run, b.run, found))

    @cached_property
    def axes(self) -> dict[str, tuple[str, str]]:
        return axes(self.a.about, self.b.about, [name for name in self.a.importers if name in self.b.importers])

    @cached_property
    def counts(self) -> Counter[str]:
        return Counter(shift.kind for shift in self.shifts)

    @cached_property
    def warnings(self) -> list[str]:
        found = [f"{side}: {gap}" for side, run in (("A", self.a), ("B", self.b)) for gap in run.gaps]
        if len(self.axes) > 1:
            found.append(f"the runs differ on more than one axis ({', '.join(self.axes)}), so any may be the cause")
        return found

    @cached_property
    def unjudged(self) -> dict[tuple[str, str, str], list[Result]]:
        """Groups the changed results that one side did not score by that side, the importer and the reason."""
        found: dict[tuple[str, str, str], list[Result]] = {}
        newly_failing = {new.key for _, new in self.diff.verdicts if new.verdict in FAILURES}
        for side, result in (each for pair in self.diff.verdicts for each in zip("AB", pair, strict=True)):
            if result.verdict not in ("pass", *FAILURES) and result.key not in newly_failing:
                reason = normalised(result.message.partition(":")[0])
                found.setdefault((side, result.importer, reason), []).append(result)
        return found


@dataclass(frozen=True, eq=False)
class Board:
    columns: Sequence[Column]
    missing: Mapping[str, Point]
    """This holds the last point of each environment that has a history and no run."""
    comparisons: Sequence[Comparison]

    @cached_property
    def importers(self) -> list[str]:
        named = {n for c in self.columns for n in [*c.run.importers, *c.run.about.unavailable]}
        return [name for name in BUILT_IN if name in named] + sorted(named - BUILT_IN.keys())

    @cached_property
    def findings(self) -> dict[str, list[tuple[Column, Finding]]]:
        """Returns where each finding occurs, by its id and gravest first.

        A page shows the first case of the first place: one that has just begun to fail, or else the smallest.
        """
        found: dict[str, list[tuple[Column, Finding]]] = {}
        for column in self.columns:
            for key, finding in column.findings.by_id.items():
                found.setdefault(key, []).append((column, finding))
        for column in reversed(self.columns):
            for shift in (shift for shift in column.news if shift.kind == "spread"):
                finding = column.findings.by_id[shift.finding]
                results = list(dict.fromkeys([*shift.results, *finding.results]))
                others = [place for place in found[shift.finding] if place[0] is not column]
                found[shift.finding] = [(column, dataclasses.replace(finding, results=results)), *others]
        return dict(sorted(found.items(), key=lambda item: item[1][0][1].rank))

    @cached_property
    def released(self) -> dict[str, list[str]]:
        """Maps each earlier id that is no longer one, and whose cases still fail, to the findings that have them."""
        found: dict[str, dict[str, None]] = {}
        for column in self.columns:
            for old, ids in [*column.findings.released.items(), *column.successors.items()]:
                found.setdefault(old, {}).update(dict.fromkeys(key for key in ids if key in self.findings))
        return {old: list(ids) for old, ids in found.items() if ids and old not in self.findings}

    @cached_property
    def findings_of(self) -> Counter[str]:
        return Counter(places[0][1].cause.importer for places in self.findings.values())

    @cached_property
    def status(self) -> dict[str, list[str]]:
        """Returns how each finding changed since the last run, and whether it has unstable cases."""
        kinds = {(shift.finding, shift.kind) for c in self.columns for shift in c.news if shift.kind != "fixed"}
        kinds |= {(c.findings.of[k].id, "unstable") for c in self.columns for k in c.unstable if k in c.findings.of}
        return {key: [kind for kind in changes.KINDS if (key, kind) in kinds] for key in self.findings}

    def first_seen(self, key: str) -> str:
        return min(column.first_seen[key] for column, _ in self.findings[key])


def accepted_as_unstable(run: Merged) -> set[tuple[str, str]]:
    """Returns the results whose verdict is one of several that the run's baseline allowed."""
    return {(case, importer) for case, importer in run.about.unstable}


def _point(past: History, findings: Findings, scored: Mapping[str, Score]) -> dict[str, Any]:
    run = findings.run
    return {
        "number": past.place(run.starts),
        "starts": run.starts,
        "label": run.about.label,
        "selection": run.selection,
        "gaps": list(run.gaps),
        "about": {key: getattr(run.about, key) for key in _ABOUT_KEPT},
        "scores": {importer: dataclasses.asdict(score) for importer, score in scored.items()},
        "findings": dict(Counter(finding.cause.importer for finding in findings.by_id.values())),
    }


def _column(runs: Sequence[Merged], past: History) -> tuple[Column, list[Comparison]]:
    """Adds one environment's runs, oldest first, to its history, and compares the latest with the others."""
    *earlier, run = runs
    if not earlier and (previous := previous_of(run)) and previous.starts[-1] < run.starts[-1]:
        earlier = [previous]
    findings, olds = Findings(run), [Findings(old) for old in earlier]
    for old in (old for old in olds if not past.has(old.run.starts)):
        changes.record(past, _point(past, old, scores(old.run, tallies(old.run))), old)
    counted = tallies(run)
    point = _point(past, findings, scored := scores(run, counted))
    changes.record(past, point, findings)
    number = point["number"]
    unstable = {key for key, r in run.results.items() if past.is_unstable(r, number)} | accepted_as_unstable(run)
    points = [*(each for each in past.points if each["number"] < number), point]
    news = changes.since(past, number, findings, unstable) if len(points) > 1 else []
    first_seen = {key: past.findings.get(key, {}).get("first", run.starts[0]) for key in findings.by_id}
    column = Column(run, findings, counted, scored, points, news, frozenset(unstable), first_seen, past.successors())
    comparisons = []
    for position, old in enumerate(reversed(olds), start=1):
        labels = f"{column.label} of {old.run.starts[0][:16].replace('T', ' ')}", f"the latest {column.label}"
        comparisons.append(Comparison.of(f"{column.name}--earlier{position}", labels, old, findings, unstable))
    return column, comparisons


def _split(column: Column) -> tuple[str, str]:
    """Splits an environment's name into its versions and its OS, such as "onnx1.17" and "windows"."""
    versions, _, system = column.run.about.env.rpartition("-")
    return (versions, system) if system in _SYSTEMS else (column.run.about.env, "")


def _pairs(columns: Sequence[Column]) -> Iterator[tuple[Column, Column]]:
    """Pairs each OS with Linux, each set of versions with the latest, and any other run with the first."""
    for position, b in enumerate(columns):
        versions, system = _split(b)
        peers = [a for a in columns[:position] if a.run.about.selection.cases == b.run.about.selection.cases]
        for a in [a for a in peers if _split(a) in ((versions, "linux"), ("", system))] or peers[:1]:
            older = versions not in (_split(a)[0], "upstream") and system
            yield (b, a) if older else (a, b)


def _order(column: Column) -> tuple[Any, ...]:
    versions, system = _split(column)
    numbers = [-int(number) for number in re.findall(r"\d+", versions)]
    return not system, bool(versions), not numbers, numbers, versions, system and _SYSTEMS.index(system), column.name


def assemble(series: Mapping[str, Sequence[Merged]], folder: Path) -> Board:
    """Reads and updates the history in the folder."""
    columns, over_time = [], []
    for name, runs in sorted(series.items(), key=lambda item: -len(item[1][-1].results)):
        path = folder / f"{slug(name)}{history.SUFFIX}"
        past = history.read(path)
        column, comparisons = _column(runs, past)
        history.write(path, past)
        columns.append(column)
        over_time += comparisons
    columns.sort(key=_order)
    across = [
        Comparison.of(f"{a.name}--{b.name}", (a.label, b.label), a.findings, b.findings, a.unstable | b.unstable)
        for a, b in _pairs(columns)
    ]
    paths = {path.name.removesuffix(history.SUFFIX): path for path in sorted(folder.glob(f"*{history.SUFFIX}"))}
    absent = {name: history.read(path).points for name, path in paths.items() if name not in map(slug, series)}
    return Board(columns, {name: points[-1] for name, points in absent.items() if points}, across + over_time)
