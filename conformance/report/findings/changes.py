"""Changed verdicts as findings: what is new, and what is fixed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cache

from conformance.core.result import FAILURES, Result
from conformance.report.findings.grouping import Finding, Findings
from conformance.results.history import History

Keys = Collection[tuple[str, str]]

KINDS = {
    "new": "New",
    "spread": "Known, and failing in more cases",
    "fixed": "Fixed",
    "partly fixed": "Fixed in some cases",
    "changed": "Failing in another way",
    "unstable": "Unstable",
    "first run": "In cases that had no verdict before",
}


@dataclass(frozen=True)
class Shift:
    """These cases of one finding changed in the same way."""

    kind: str
    finding: str
    importer: str
    subject: str
    verdict: str
    condition: str
    results: Sequence[Result]
    """These are from the side that fails, where that is still known."""
    was: str = ""


def _shift(kind: str, findings: Findings, whole: Finding, results: list[Result], was: str = "") -> Shift:
    part = whole if len(results) == len(whole.results) else findings.finding(whole.cause, results)
    return Shift(kind, whole.id, *whole.cause[:3], part.condition.text, part.results, was)


def ordered(shifts: Iterable[Shift]) -> list[Shift]:
    kinds = list(KINDS)
    return sorted(shifts, key=lambda s: (kinds.index(s.kind), FAILURES.index(s.verdict), -len(s.results), s.finding))


def between(a: Findings, b: Findings, changed: Sequence[tuple[Result, Result]], unstable: Keys) -> list[Shift]:
    """Returns the shifts from A to B. A result that one side does not score is neither new nor fixed."""

    @cache
    def not_fixed(key: str) -> set[str]:
        """Returns the cases of a finding in A whose branch of its condition has a case that B fails alike."""
        finding = a.by_id[key]
        left = {old.case for old in finding.results if old.key in b.of and b.run.results[old.key].state == old.state}
        cured = [branch for branch in finding.condition.branches if branch.isdisjoint(left)]
        return {result.case for result in finding.results}.difference(*cured) if left else set()

    groups: dict[tuple[str, Findings, str], list[tuple[Result, Result]]] = defaultdict(list)
    for old, new in changed:
        if all(result.verdict in ("pass", *FAILURES) for result in (old, new)):
            side, failing, other = (a, old, new) if new.verdict == "pass" else (b, new, old)
            key = side.of[failing.key].id
            if new.key in unstable:
                kind = "unstable"
            elif side is a:
                kind = "partly fixed" if old.case in not_fixed(key) else "fixed"
            else:
                kind = "changed" if old.verdict != "pass" else "spread" if key in a.by_id else "new"
            groups[kind, side, key].append((failing, other))
    return ordered(
        _shift(kind, side, side.by_id[key], [failing for failing, _ in pairs], _was(kind, [o.state for _, o in pairs]))
        for (kind, side, key), pairs in groups.items()
    )


def _was(kind: str, states: Sequence[str]) -> str:
    return ", ".join(state for state, _ in Counter(states).most_common(2)) if kind == "changed" else ""


def since(history: History, number: int, now: Findings, unstable: Keys) -> list[Shift]:
    """Compares each result with what the same model last gave, in whichever earlier run had it."""
    failing: dict[tuple[str, str], list[tuple[Result, str]]] = defaultdict(list)
    passing: dict[tuple[bool, str], list[Result]] = defaultdict(list)
    # After a whole run of the same selection, what did not run has left the corpus.
    last = history.point_before(number)
    whole = last and last["selection"] == now.run.selection and not now.run.gaps
    open_before, still_open = set(), set(now.by_id) | (set() if whole else history.left_open(now.run.results))
    for result in now.run.results.values():
        old = history.before(result, number)
        if old and old.finding:
            open_before.add(old.finding)
        if old and old.state == result.state:
            still_open.add(old.finding)
            continue
        if result.verdict in FAILURES:
            kind = "first run" if not old or not (old.finding or old.state == "pass") else "new"
            kind = "unstable" if old and result.key in unstable else "changed" if old and old.finding else kind
            failing[kind, now.of[result.key].id].append((result, old.state if old else ""))
        elif result.verdict == "pass" and old and old.finding in history.findings:
            passing[result.key in unstable, old.finding].append(result)
    shifts = []
    for (kind, key), pairs in failing.items():
        if kind != "first run" or history.findings.get(key, {}).get("first", now.run.starts[0]) >= now.run.starts[0]:
            kind = "spread" if kind == "new" and key in open_before else kind
            shifts.append(_shift(kind, now, now.by_id[key], [r for r, _ in pairs], _was(kind, [s for _, s in pairs])))
    for (flaky, key), results in passing.items():
        kind, facts = "unstable" if flaky else "partly fixed" if key in still_open else "fixed", history.findings[key]
        condition = facts["condition"] if kind == "fixed" else ""
        shifts.append(Shift(kind, key, facts["importer"], facts["subject"], facts["verdict"], condition, results))
    return ordered(shifts)
