"""The expected verdicts of one environment on one kind of host. `baseline_file.py` reads and writes them."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

from conformance.core.case import TIERS
from conformance.core.description import RunDescription
from conformance.core.result import Result
from conformance.failures.verdicts import Stage, State, Verdict
from conformance.results.history import History
from conformance.results.run import Run

Standing = Literal["expected", "changed", "new"]
ID_LENGTH, DIGEST_LENGTH = 7, 3
"""A baseline knows a covered case by this many characters of a hash of its id, and of one of its digest."""


@lru_cache(1 << 13)
def _hash(text: str, length: int) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(text.encode(errors="surrogatepass")).digest())[:length].decode()


def fingerprint(case: str, digest: str) -> tuple[str, str]:
    return _hash(case, ID_LENGTH), _hash(digest, DIGEST_LENGTH)


@dataclass(frozen=True)
class Expectation:
    states: tuple[State, ...]
    reason: str = ""
    """This says why there are several states."""
    finding: str = ""


PASS = Expectation((State.stored_as("pass"),))


@dataclass(frozen=True)
class Baseline:
    env: str
    host: str
    tier: str = ""
    """This is the widest tier that cases were accepted from."""
    covered: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """Each importer has the fingerprints of the cases that are covered for it."""
    listed: Mapping[tuple[str, str], Expectation] = field(default_factory=dict)
    """A covered pair of a case and an importer is expected to pass unless it is here."""

    def to_json(self) -> dict[str, Any]:
        pairs = defaultdict(list)
        for key, expectation in self.listed.items():
            pairs[expectation].append(key)
        return vars(self) | {
            "listed": [
                [expectation.states, expectation.reason, expectation.finding, keys]
                for expectation, keys in pairs.items()
            ]
        }

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> "Baseline":
        groups = (
            (Expectation(tuple(map(State.stored_as, states)), *rest), keys) for states, *rest, keys in fields["listed"]
        )
        return replace(cls(**fields), listed={(case, name): each for each, keys in groups for case, name in keys})

    def expectation(self, result: Result) -> Expectation | None:
        case, digest = fingerprint(result.case, result.digest)
        return self.listed.get(result.key, PASS) if self.covered.get(result.importer, {}).get(case) == digest else None

    def standing(self, result: Result) -> Standing:
        expectation = self.expectation(result)
        return "new" if expectation is None else "expected" if result.state in expectation.states else "changed"

    @property
    def cases(self) -> set[str]:
        """These are the hashed ids of all covered cases."""
        return {case for cases in self.covered.values() for case in cases}

    def expecting(self, expectations: Iterable[tuple[Result, Expectation]]) -> "Baseline":
        """Returns the baseline with these expectations for the case and importer of each result."""
        covered, listed = {name: dict(cases) for name, cases in self.covered.items()}, dict(self.listed)
        for result, expectation in expectations:
            covered.setdefault(result.importer, {}).update([fingerprint(result.case, result.digest)])
            listed[result.key] = expectation
        return replace(self, covered=covered, listed={key: each for key, each in listed.items() if each != PASS})

    def of_cases(self, cases: Collection[tuple[str, str]]) -> "Baseline":
        """Returns the part that is about the cases with these fingerprints."""
        kept = {name: dict(pair for pair in own.items() if pair in cases) for name, own in self.covered.items()}
        listed = {key: each for key, each in self.listed.items() if _hash(key[0], ID_LENGTH) in kept[key[1]]}
        return replace(self, covered={name: own for name, own in kept.items() if own}, listed=listed)

    def without(self, importers: Collection[str]) -> "Baseline":
        covered = {name: cases for name, cases in self.covered.items() if name not in importers}
        return replace(self, covered=covered, listed={key: e for key, e in self.listed.items() if key[1] in covered})


def env_of(name: str) -> str:
    """All of a user's own interpreters count as one environment, whatever their venvs are called."""
    return "local" if name.startswith("local-") else name


def empty(about: RunDescription) -> Baseline:
    return Baseline(env_of(about.env), about.host)


def accept(old: Baseline, run: Run, findings: Mapping[tuple[str, str], str], unstable: str = "") -> Baseline:
    """Returns the baseline with the run's verdicts. With a reason in `unstable`, they join the old ones.

    What the run did not cover stays, unless it ran a whole source, or a whole tier that includes the baseline's: then
    other cases have left the corpus. `findings` has the id of each failing result's finding.
    """
    selection = run.about.selection
    tier = max(selection.listed_tier, old.tier or TIERS[0], key=TIERS.index)
    whole = run.about.complete and not selection.is_narrowed and tier == selection.listed_tier
    ran = dict(fingerprint(*pair) for pair in run.digests.items())
    others = {pair for cases in old.covered.values() for pair in cases.items() if not whole and pair[0] not in ran}
    kept = replace(old.of_cases({*ran.items(), *others}), tier=tier)

    def expected(result: Result) -> Expectation:
        before = kept.expectation(result)
        if before and before.reason and result.state in before.states:
            return before
        if before and unstable and result.state not in before.states:
            return Expectation(tuple(sorted({*before.states, result.state})), unstable)
        return Expectation((result.state,), finding=findings.get(result.key, ""))

    return kept.expecting((result, expected(result)) for result in run.results.values())


def with_history(baseline: Baseline, history: History) -> Baseline:
    """Returns the baseline, completed by what each other case last gave. One that goes back and forth is left out."""
    last, found = history.points[-1]["number"], []
    for case, (digest, timelines) in history.cases.items():
        for probe in (Result(case, digest, importer, Verdict.PASS, Stage.IMPORT) for importer in timelines):
            change = history.before(probe, last + 1)
            if change and change.state.verdict is not Verdict.HARNESS_ERROR and not history.is_unstable(probe, last):
                found += [] if baseline.expectation(probe) else [(probe, Expectation((change.state,)))]
    return baseline.expecting(found)
