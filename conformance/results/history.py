"""What is kept of an environment's earlier runs: a point for each, and when each result changed."""

import gzip
import json
import zlib
from collections import defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple

from conformance.core.errors import SuiteError
from conformance.core.result import Result
from conformance.core.storage import write_atomically
from conformance.failures.verdicts import State, Verdict

FORMAT = 1
SUFFIX = ".json.gz"
_POINTS_KEPT, _CHANGES_KEPT, _UNSTABLE_FOR = 365, 6, 10


class Change(NamedTuple):
    point: int
    state: State
    finding: str


@cache
def _changes(timeline: str) -> tuple[Change, ...]:
    """Parses a timeline. Most results share theirs with many others."""
    rows = (row.split("|") for row in timeline.split(";") if row)
    return tuple(Change(int(point), State.stored_as(state), finding) for point, state, finding in rows)


@dataclass
class History:
    points: list[dict[str, Any]] = field(default_factory=list)
    """The oldest comes first."""
    findings: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each id has its `importer`, `subject`, `verdict`, `condition`, `gravity`, and when it was `first` seen.

    One that the last run lacks may have `successors`, or the time at which it was `fixed`.
    """
    cases: dict[str, tuple[str, dict[str, str]]] = field(default_factory=dict)
    """Each id has its digest, and each importer's timeline."""

    def place(self, starts: Sequence[str]) -> int:
        """Returns the number of a run's point. A run keeps it when it is resumed, or when more shards arrive."""
        for point in self.points:
            if set(starts) <= set(point["starts"]) or set(point["starts"]) <= set(starts):
                return point["number"]
        later = [point["number"] for point in self.points if point["starts"][-1] > starts[-1]]
        return later[0] if later else self.points[-1]["number"] + 1 if self.points else 0

    def has(self, starts: Sequence[str]) -> bool:
        return any(point["starts"] == list(starts) for point in self.points)

    def is_latest(self, starts: Sequence[str]) -> bool:
        last = self.points[-1]["starts"] if self.points else starts
        return last[-1] <= starts[-1] or set(starts) <= set(last)

    def point_before(self, number: int) -> dict[str, Any] | None:
        return next((point for point in reversed(self.points) if point["number"] < number), None)

    def importers(self) -> dict[str, dict[str, Any]]:
        """Returns the last point of each importer that has run, unless `report --forget` has named it since."""
        found: dict[str, dict[str, Any]] = {}
        for point in self.points:
            found = {name: last for name, last in found.items() if name not in point.get("forgotten", ())}
            found |= dict.fromkeys(point["scores"], point)
        return found

    def _timeline(self, result: Result) -> tuple[Change, ...]:
        digest, timelines = self.cases.get(result.case, ("", {}))
        return _changes(timelines.get(result.importer, "")) if digest == result.digest else ()

    def before(self, result: Result, number: int) -> Change | None:
        """Returns what the same model last gave before a point."""
        return next((change for change in reversed(self._timeline(result)) if change.point < number), None)

    def left_open(self, ran: Container[tuple[str, str]], whole_selection: str | None) -> set[str]:
        """Returns the findings of the results that a run did not repeat.

        A case that an earlier run of the same selection had, and that a whole run lacks, has left the corpus.
        """
        repeated = {point["number"] for point in self.points if point["selection"] == whole_selection}
        return {
            last.finding
            for case, (_, timelines) in self.cases.items()
            for importer, timeline in timelines.items()
            if timeline and (case, importer) not in ran and (last := _changes(timeline)[-1]).point not in repeated
        }

    def _began(self, number: int) -> str:
        return next((point["starts"][0] for point in self.points if point["number"] == number), "")

    def results_of(self, finding: str) -> list[tuple[str, str]]:
        """Returns the case and the importer of each result that has counted under a finding."""
        return [
            (case, importer)
            for case, (_, timelines) in self.cases.items()
            for importer, timeline in timelines.items()
            if any(change.finding == finding for change in _changes(timeline))
        ]

    def successors(self) -> dict[str, list[str]]:
        """Maps each former finding to those under which its cases, that have failed ever since, now count."""
        return {key: facts["successors"] for key, facts in self.findings.items() if facts.get("successors")}

    def _note_fates(self, current: Container[str]) -> None:
        """Notes for each former finding when it was `fixed`, or else its `successors`."""
        ends: dict[str, list[Change]] = defaultdict(list)
        for timeline in {timeline for _, timelines in self.cases.values() for timeline in timelines.values()}:
            end = None
            for change in reversed(_changes(timeline)):
                end = change if end is None or change.state.verdict is Verdict.PASS else end
                ends[change.finding].append(end)
        for key in (key for key in ends if key in self.findings and key not in current):
            facts = self.findings[key]
            facts["successors"] = sorted({end.finding for end in ends[key]} - {"", key})
            fixed = facts.pop("fixed", "")
            if all(end.state.verdict is Verdict.PASS for end in ends[key]):
                facts["fixed"] = self._began(max(ends[key]).point) or fixed

    def _failing_since(self, timeline: Sequence[Change]) -> str:
        """Returns when a failure's last state began, whatever findings it has counted under since."""
        first = list(takewhile(lambda change: change.state == timeline[-1].state, reversed(timeline)))[-1]
        return self._began(first.point) or self.findings.get(first.finding, {}).get("first", "")

    def is_unstable(self, result: Result, number: int) -> bool:
        """Says whether the result lately went back to a verdict that it had left, while no version changed."""
        changes = [change for change in self._timeline(result) if change.point <= number]
        if len(changes) < 3:
            return False
        flips = [b for a, b in zip([None, *changes], changes, strict=False) if a is None or a.state != b.state]
        for start, left in enumerate(flips[1:], start=1):
            for back in flips[start + 1 :]:
                if back.state == flips[start - 1].state and back.point > number - _UNSTABLE_FOR:
                    between = [p for p in self.points if left.point - 1 <= p["number"] <= number]
                    if all(p["about"] == between[0]["about"] for p in between):
                        return True
        return False

    def record(
        self, point: dict[str, Any], results: Iterable[tuple[Result, str]], findings: Mapping[str, dict[str, Any]]
    ) -> None:
        """Adds the latest run, or replaces it. `results` gives the id of each one's finding, if it has one."""
        number = point["number"]
        firsts: dict[str, str] = {}
        for result, finding in results:
            kept = [change for change in self._timeline(result) if change.point < number]
            is_renamed = finding and finding not in self.findings and kept and kept[-1].state == result.state
            if is_renamed and (since := self._failing_since(kept)):
                firsts[finding] = min(firsts.get(finding, since), since)
            if not kept or kept[-1][1:] != (result.state, finding):
                kept.append(Change(number, result.state, finding))
            if self.cases.get(result.case, ("",))[0] != result.digest:
                self.cases[result.case] = result.digest, {}
            self.cases[result.case][1][result.importer] = _timeline_of(tuple(kept[-_CHANGES_KEPT:]))
        for key, finding_facts in findings.items():
            first = self.findings.get(key, {}).get("first") or firsts.get(key) or point["starts"][0]
            self.findings[key] = finding_facts | {"first": first}
        self.points = [*(each for each in self.points if each["number"] < number), point][-_POINTS_KEPT:]
        self._note_fates(findings)


@cache
def _timeline_of(changes: tuple[Change, ...]) -> str:
    return ";".join("|".join(map(str, change)) for change in changes)


def read(path: Path) -> History:
    """Returns the history, which is empty where there is no file."""
    if not path.exists():
        return History()
    try:
        content = json.loads(gzip.decompress(path.read_bytes()))
        if content["format"] > FORMAT:
            raise SuiteError(f"{path} has format {content['format']}: upgrade onnx-conformance to read it")
        cases = {
            case: (digest, {importer: _timeline_of(_changes(text)) for importer, text in timelines.items()})
            for case, (digest, timelines) in content["cases"].items()
        }
        return History(content["points"], content["findings"], cases)
    except (gzip.BadGzipFile, EOFError, zlib.error, ValueError, KeyError, TypeError, AttributeError) as error:
        raise SuiteError(f"{path} is damaged ({error}): restore it, or delete it to start afresh") from None


def write(path: Path, history: History) -> None:
    content = {"format": FORMAT, "points": history.points, "findings": history.findings, "cases": history.cases}
    write_atomically(path, gzip.compress(json.dumps(content, separators=(",", ":")).encode(), 6, mtime=0))
