"""Verdicts and stages. Each verdict is declared once, with all that follows from it."""

from __future__ import annotations

from enum import Enum
from functools import cached_property, lru_cache


class _Named(str, Enum):
    """A member is the string that files and pages have for it, and knows its place in the declaration."""

    def __str__(self) -> str:
        return self.value

    def __format__(self, spec: str) -> str:
        return format(self.value, spec)

    @cached_property
    def position(self) -> int:
        return list(type(self)).index(self)


class Stage(_Named):
    """A case goes through these stages in this order."""

    IMPORT = "import"
    COMPILE = "compile"
    RUN = "run"
    COMPARE = "compare"

    @property
    def needs_data(self) -> bool:
        return self in (Stage.RUN, Stage.COMPARE)


class Kind(Enum):
    """A kind is a class of verdicts. Its value has its name and its severity, which is 0 for the best."""

    PASS = "pass", 0
    NOT_SCORED = "not scored", 1
    REFUSAL = "refusal", 1
    ACCEPTANCE = "acceptance of an invalid model", 2
    DEATH = "crash or hang", 3
    WRONG_ANSWER = "wrong answer", 3

    @property
    def severity(self) -> int:
        return self.value[1]


class Verdict(_Named):
    """The failures stand in order, the gravest first. Each has its kind, its symbol and the verb of a headline."""

    PASS = "pass", Kind.PASS, "✓"
    WRONG_SHAPE = "wrong-shape", Kind.WRONG_ANSWER, "✗", "gives a wrong shape for"
    WRONG_DTYPE = "wrong-dtype", Kind.WRONG_ANSWER, "✗", "gives a wrong dtype for"
    WRONG_VALUE = "wrong-value", Kind.WRONG_ANSWER, "✗", "gives wrong values for"
    CRASH = "crash", Kind.DEATH, "↯", "crashes on"
    TIMEOUT = "timeout", Kind.DEATH, "↯", "hangs on"
    ACCEPTS_INVALID = "accepts-invalid", Kind.ACCEPTANCE, "◆", "accepts an invalid form of"
    ERROR = "error", Kind.REFUSAL, "▲", "fails on"
    UNSUPPORTED = "unsupported", Kind.REFUSAL, "○", "lacks support for"
    UNSCORED = "unscored", Kind.NOT_SCORED, "·"
    HARNESS_ERROR = "harness-error", Kind.NOT_SCORED, "⚠"

    kind: Kind
    symbol: str
    verb: str

    def __new__(cls, name: str, kind: Kind = Kind.PASS, symbol: str = "", verb: str = "") -> Verdict:
        member = str.__new__(cls, name)
        member._value_, member.kind, member.symbol, member.verb = name, kind, symbol, verb
        return member

    @classmethod
    def of_status(cls, status: str) -> Verdict:
        """Returns the verdict on a valid case for which a worker has no outputs."""
        return cls({"refused": "error", "fault": "harness-error"}.get(status, status))

    @property
    def is_scored(self) -> bool:
        return self.kind is not Kind.NOT_SCORED

    @property
    def is_failure(self) -> bool:
        return self.kind is not Kind.PASS and self.kind is not Kind.NOT_SCORED

    @property
    def is_refusal(self) -> bool:
        return self.kind is Kind.REFUSAL

    @property
    def is_death(self) -> bool:
        return self.kind is Kind.DEATH

    @property
    def is_wrong_answer(self) -> bool:
        return self.kind is Kind.WRONG_ANSWER

    @property
    def is_answer(self) -> bool:
        """Says whether the importer gave outputs for a valid case, right or wrong."""
        return self.kind in (Kind.PASS, Kind.WRONG_ANSWER)

    def is_worse_than(self, other: Verdict) -> bool:
        """Says whether this is a regression. A crash in place of a wrong answer is one, and so is the reverse."""
        ours, theirs = self.kind, other.kind
        trades_places = {ours, theirs} == {Kind.DEATH, Kind.WRONG_ANSWER}
        return trades_places or ours.severity > theirs.severity


FAILURES = tuple(verdict for verdict in Verdict if verdict.is_failure)


class State(str):
    """Baselines and diffs compare states: a verdict, and for a failure its stage. It reads as "crash at run"."""

    verdict: Verdict

    @staticmethod
    @lru_cache(None)
    def of(verdict: Verdict, stage: Stage) -> State:
        state = State(f"{verdict} at {stage}" if verdict.is_failure else verdict.value)
        state.verdict = verdict
        return state

    @staticmethod
    def stored_as(text: str) -> State:
        """Returns the state that a baseline or a history spells so, or raises ValueError."""
        if text not in STATES:
            raise ValueError(f"expected a state such as 'error at import', found {text!r}")
        return STATES[text]


STATES: dict[str, State] = {state: state for state in (State.of(each, stage) for each in Verdict for stage in Stage)}
