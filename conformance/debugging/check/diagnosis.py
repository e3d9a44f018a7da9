"""Judges one importer on the user's model, and for a failure finds where it is and what cures it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from conformance.core.result import Result
from conformance.core.skeleton import rebuilt, skeleton
from conformance.debugging.check.cures import Cure, Cures, Edit
from conformance.debugging.check.locate import Fault, locate
from conformance.debugging.check.unsupported import Missing, Probes
from conformance.debugging.model.flaws import is_unsorted
from conformance.debugging.model.subject import Subject
from conformance.failures.verdicts import Stage, Verdict
from conformance.findings.grouping import Finding
from conformance.judging.culprit import CulpritSearch
from conformance.judging.evidence import Evidence
from conformance.judging.model_judge import ModelJudge
from conformance.judging.tolerance import has_nan, margin


@dataclass(frozen=True)
class Diagnosis:
    result: Result
    fault: Fault | None = None
    missing: Sequence[Missing] = ()
    tried: Sequence[Cure] = ()
    cures: Sequence[Cure] = ()
    """The importer passes with each of these, and none only adds to another."""
    notes: Sequence[str] = ()
    finding: Finding | None = None
    """The suite's own cases have shown a failure with the same cause."""

    @property
    def helping(self) -> list[Cure]:
        """Returns the cures that work, and those that only add steps to one of them."""
        return [cure for cure in self.tried if _adds_to(self.cures, cure)]


def _adds_to(cures: Sequence[Cure], other: Cure) -> bool:
    return any(set(cure.steps) <= set(other.steps) for cure in cures)


def _unscored(result: Result, why: str) -> Result:
    return replace(
        result, verdict=Verdict.UNSCORED, message=f"{why} ({result.state}: {result.message})".replace(": )", ")")
    )


def _is_later(after: Result, before: Result, cure: Cure) -> bool:
    """Says whether a cure's failure tells the user anything. A conversion may only have added a problem of its own."""
    return after.stage.position >= before.stage.position and cure.steps[-1].edit is not Edit.CONVERT


class Diagnoser:
    """This diagnoses each importer in turn, and works out what they share about the model once."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self.cures = subject, Cures(subject)

    @cached_property
    def _probes(self) -> Probes:
        return Probes(self._subject)

    def verdict(self, judge: ModelJudge) -> Result:
        subject = self._subject
        if subject.problem:
            return Result(
                subject.case.id, subject.case.digest, judge.importer, Verdict.UNSCORED, Stage.IMPORT, subject.problem
            )
        evidence = subject.inspector.expect(subject.case) if subject.case.invalid else Evidence()
        if ruled_out := judge.ruled_out(subject.case, evidence):
            return ruled_out
        result = judge.weigh(subject.case, outcome := judge.execute(subject.case), thorough=True)
        if (
            result.verdict not in (Verdict.PASS, Verdict.WRONG_VALUE)
            or result.stage is not Stage.COMPARE
            or judge.importer == "checker"
        ):
            return result
        expected = subject.inspector.expect(subject.case)
        if subject.invented and has_nan(expected.expected):
            return _unscored(result, "the invented inputs lead to NaN, so values say little: give --input")
        if result.verdict is Verdict.PASS:
            measured = margin(expected.expected, outcome.outputs, expected.budgets)
            return replace(result, message="; ".join(filter(None, [measured, result.message])))
        return result

    def _with_random_operators(self, judge: ModelJudge, result: Result) -> Diagnosis | None:
        """Returns another diagnosis if the verdict on our fixed draws does not hold for the user's own model."""
        subject = self._subject
        if subject.original is subject.case or result.verdict.is_wrong_answer or not result.seconds:
            return None
        until = result.stage if result.verdict.is_failure and result.stage is not Stage.COMPARE else Stage.RUN
        if result.verdict is Verdict.TIMEOUT or (outcome := judge.execute(subject.original, until)).status == "ran":
            refused = result.verdict.is_failure and result.verdict is not Verdict.TIMEOUT
            return Diagnosis(_unscored(result, "only the stand-ins for its random operators fail")) if refused else None
        if result.verdict.is_failure or not (own := judge(subject.original)).verdict.is_failure:
            return None
        missing = self._probes.missing(judge, Stage.IMPORT if outcome.stage is Stage.IMPORT else Stage.COMPILE)
        note = f"With fixed draws for its random operators, the verdict is {result.verdict}."
        fault = locate(judge, subject.original, own)
        return Diagnosis(replace(own, digest=result.digest), fault, missing, notes=[note])

    def _treat(self, judge: ModelJudge, result: Result, tried: Sequence[Cure]) -> tuple[list[Cure], list[str]]:
        """Returns the cures that work, and notes on what mending the model's flaws and the strongest cure run into."""
        working, notes, search = list[Cure](), dict[bool, str](), CulpritSearch(judge, self._subject.case, result)
        for cure in tried:
            if _adds_to(working, cure):
                continue
            case = self.cures.with_draws(cure)
            after = judge.weigh(case, judge.execute(case))
            if after.verdict is Verdict.PASS and self.cures.is_harmless(cure):
                working.append(cure)
            elif after.verdict.is_failure and not search.shows_in(after) and _is_later(after, result, cure):
                note = f"With '{cure.name}' it fails in another way, {after.state}: {after.message}"
                notes[cure is self.cures.start] = note
        return working, [note for is_start, note in notes.items() if is_start or not working]

    def _located(self, judge: ModelJudge, result: Result) -> tuple[Fault | None, list[str]]:
        """Returns the node at fault, or a note. Every part has its nodes in order, so the order is ruled out first."""
        case = self._subject.case
        if is_unsorted(case) and not CulpritSearch(judge, case, result).shows_in(judge(rebuilt(case, skeleton(case)))):
            return None, ["It fails this way only while the nodes are out of order."]
        fault = locate(judge, case, result)
        return fault, [] if fault else ["No single node shows this failure."]

    def diagnose(self, judge: ModelJudge, result: Result) -> Diagnosis:
        case = self._subject.case
        if case.invalid or self._subject.problem:
            return Diagnosis(result)
        if diagnosis := self._with_random_operators(judge, result):
            return diagnosis
        if result.verdict is Verdict.TIMEOUT:
            return Diagnosis(result, notes=["No node or cure was looked for. --case-timeout gives it longer."])
        if not result.verdict.is_failure:
            return Diagnosis(result)
        fault, notes = self._located(judge, result)
        if fault and fault.rounding:
            why = f"{fault.node.op_type} turns a rounding difference into another answer: try other inputs"
            return Diagnosis(_unscored(result, why), fault)
        until = Stage.IMPORT if result.stage is Stage.IMPORT else Stage.COMPILE
        missing = self._probes.missing(judge, until) if not result.stage.needs_data else []
        blamed = [*([fault.node, *fault.group] if fault else ()), *(each.nodes[0] for each in missing)]
        tried = self.cures.against({node.op_type for node in blamed})
        cures, obstacles = self._treat(judge, result, tried)
        return Diagnosis(result, fault, missing, tried, cures, [*notes, *obstacles])
