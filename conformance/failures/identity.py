"""The one identity of a failure. Every command that asks whether two failures are the same asks it here."""

from __future__ import annotations

import re
from typing import NamedTuple

from conformance.failures.messages import operators_named, without_brackets
from conformance.failures.reasons import NO_SUCH_OPERATOR, Reason, read_reason
from conformance.failures.verdicts import Stage, Verdict
from conformance.worker.facts import NO_FACTS, Facts, Symptom

_BY_CHANCE = (Symptom.WRAPPED_INTEGER, Symptom.NARROWED_DTYPE, Symptom.SLIGHTLY_OFF)
"""These symptoms can come and go while the cause stays the same."""


class Failure(NamedTuple):
    """Two results of one build of an importer fail in the same way if these values are equal.

    A finding is coarser: it is what `in_any_build` keeps, together with the operator at fault.
    """

    verdict: Verdict
    stage: Stage
    symptom: Symptom = Symptom.NONE
    reason: Reason = Reason()
    operators: frozenset[str] = frozenset()
    """The message blames these operators. There are none if the reason alone identifies the cause."""
    site: str = ""
    """This is the `FILE:LINE` of the refusal or the abort."""
    death: str = ""
    """A crash ended the process in this way."""

    @classmethod
    def of(
        cls, verdict: Verdict, stage: Stage, message: str, facts: Facts = NO_FACTS, site: str = "", anchor: str = ""
    ) -> Failure:
        symptom = Symptom.NONE if facts.symptom in _BY_CHANCE else facts.symptom
        if not (verdict.is_refusal or verdict is Verdict.CRASH):
            return cls(verdict, stage, symptom)
        reason = read_reason(message, facts, anchor, verdict is Verdict.CRASH)
        operators: frozenset[str] = frozenset()
        if reason.text == NO_SUCH_OPERATOR:
            operators = frozenset(operators_named(re.sub(r'"[^"]*"', "", message)))  # Quotes hold names of nodes.
        elif verdict.is_refusal and not reason.identifies_cause:
            operators = frozenset(operators_named(without_brackets(message))[:1])
        return cls(verdict, stage, symptom, reason, operators, site if reason.has_one_site else "", facts.death)

    def in_any_build(self) -> Failure:
        """Returns what stays the same on another system, and after an edit that only moves lines."""
        return self._replace(site="", death="")

    def shows_in(self, part: Failure) -> bool:
        """Says whether a part of the model fails in this way too.

        Where an importer lists all the operators that it lacks, a part needs only one of them. A wrong answer's
        symptom does not count, since later nodes change the values.
        """
        if self.verdict.is_wrong_answer:
            return part.verdict is self.verdict
        if self.reason.text == NO_SUCH_OPERATOR and self.operators & part.operators:
            return self == part._replace(operators=self.operators)
        return self == part

    def may_follow_from(self, part: Failure) -> bool:
        """Says whether a part's failure can lead to this one, as a wrong shape turns into wrong values further on."""
        return self.shows_in(part) or (self.verdict.is_wrong_answer and part.verdict.is_wrong_answer)
