"""One importer on the user's model: the verdict, and for a failure where it is and what cures it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from conformance.core.result import FAILURES, STAGES, WRONG_ANSWERS, Result
from conformance.core.skeleton import rebuilt, skeleton
from conformance.debugging.check.cures import Cure, Cures
from conformance.debugging.check.locate import Fault, locate
from conformance.debugging.check.unsupported import Missing, Probes
from conformance.debugging.model.flaws import is_unsorted
from conformance.debugging.model.subject import Subject
from conformance.debugging.model.symptom import Symptom
from conformance.findings.grouping import Finding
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
    return replace(result, verdict="unscored", message=f"{why} ({result.state}: {result.message})".replace(": )", ")"))


def _is_later(after: Result, before: Result, cure: Cure) -> bool:
    """Says whether a cure's failure tells the user anything. A conversion may only have added a problem of its own."""
    return STAGES.index(after.stage) >= STAGES.index(before.stage) and not cure.steps[-1].startswith("convert")


class Diagnoser:
    """What is worked out about the model once serves every importer."""

    def __init__(self, subject: Subject) -> None:
        self._subject, self.cures = subject, Cures(subject)

    @cached_property
    def _probes(self) -> Probes:
        return Probes(self._subject)

    def verdict(self, judge: ModelJudge) -> Result:
        subject = self._subject
        if subject.problem:
            return Result(subject.case.id, subject.case.digest, judge.importer, "unscored", "import", subject.problem)
        evidence = subject.inspector.expect(subject.case) if subject.case.invalid else Evidence()
        if ruled_out := judge.ruled_out(subject.case, evidence):
            return ruled_out
        result = judge.weigh(subject.case, outcome := judge.execute(subject.case), thorough=True)
        if result.verdict not in ("pass", "wrong-value") or result.stage != "compare" or judge.importer == "checker":
            return result
        expected = subject.inspector.expect(subject.case)
        if subject.invented and has_nan(expected.expected):
            return _unscored(result, "the invented inputs lead to NaN, so values say little: give --input")
        if result.verdict == "pass":
            measured = margin(expected.expected, outcome.outputs, expected.budgets)
            return replace(result, message="; ".join(filter(None, [measured, result.message])))
        return result

    def _with_random_operators(self, judge: ModelJudge, result: Result) -> Diagnosis | None:
        """The verdict must hold for the model that the user has, and not only for ours with its fixed draws."""
        subject = self._subject
        if subject.original is subject.case or result.verdict in WRONG_ANSWERS or not result.seconds:
            return None
        until = result.stage if result.verdict in FAILURES and result.stage != "compare" else "run"
        if result.verdict == "timeout" or (outcome := judge.execute(subject.original, until)).status == "ran":
            refused = result.verdict in FAILURES and result.verdict != "timeout"
            return Diagnosis(_unscored(result, "only the stand-ins for its random operators fail")) if refused else None
        if result.verdict in FAILURES or (own := judge(subject.original)).verdict not in FAILURES:
            return None
        missing = self._probes.missing(judge, "import" if outcome.stage == "import" else "compile")
        note = f"With fixed draws for its random operators, the verdict is {result.verdict}."
        fault = locate(judge, subject.original, own)
        return Diagnosis(replace(own, digest=result.digest), fault, missing, notes=[note])

    def _treat(self, judge: ModelJudge, result: Result, tried: Sequence[Cure]) -> tuple[list[Cure], list[str]]:
        """Returns the cures that work, and notes on what mending the model's flaws and the strongest cure run into."""
        working, notes, symptom = list[Cure](), dict[bool, str](), Symptom(self._subject.case, result)
        for cure in tried:
            if _adds_to(working, cure):
                continue
            case = self.cures.with_draws(cure)
            after = judge.weigh(case, judge.execute(case))
            if after.verdict == "pass" and self.cures.is_harmless(cure):
                working.append(cure)
            elif after.verdict in FAILURES and not symptom.shows_in(after) and _is_later(after, result, cure):
                note = f"With '{cure.name}' it fails in another way, {after.state}: {after.message}"
                notes[cure is self.cures.start] = note
        return working, [note for is_start, note in notes.items() if is_start or not working]

    def _located(self, judge: ModelJudge, result: Result) -> tuple[Fault | None, list[str]]:
        """Every part of a model has its nodes in order, so the order is ruled out first."""
        case = self._subject.case
        if is_unsorted(case) and not Symptom(case, result).shows_in(judge(rebuilt(case, skeleton(case)))):
            return None, ["It fails this way only while the nodes are out of order."]
        fault = locate(judge, case, result)
        return fault, [] if fault else ["No single node shows this failure."]

    def diagnose(self, judge: ModelJudge, result: Result) -> Diagnosis:
        case = self._subject.case
        if case.invalid or self._subject.problem:
            return Diagnosis(result)
        if diagnosis := self._with_random_operators(judge, result):
            return diagnosis
        if result.verdict == "timeout":
            return Diagnosis(result, notes=["No node or cure was looked for. --case-timeout gives it longer."])
        if result.verdict not in FAILURES:
            return Diagnosis(result)
        fault, notes = self._located(judge, result)
        if fault and fault.rounding:
            why = f"{fault.node.op_type} turns a rounding difference into another answer: try other inputs"
            return Diagnosis(_unscored(result, why), fault)
        until = "import" if result.stage == "import" else "compile"
        missing = self._probes.missing(judge, until) if result.stage in ("import", "compile") else []
        blamed = [*([fault.node, *fault.group] if fault else ()), *(each.nodes[0] for each in missing)]
        tried = self.cures.against({node.op_type for node in blamed})
        cures, obstacles = self._treat(judge, result, tried)
        return Diagnosis(result, fault, missing, tried, cures, [*notes, *obstacles])
