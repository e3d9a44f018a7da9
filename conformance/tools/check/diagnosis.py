"""One importer on the user's model: the verdict, and for a failure where it is and what cures it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from conformance.core.case import Within
from conformance.core.result import FAILURES, WRONG_ANSWERS, Result
from conformance.core.signature import Signature
from conformance.judging.model_judge import ModelJudge
from conformance.judging.tolerance import has_nan
from conformance.tools.check.cures import INLINING, Cure, Cures
from conformance.tools.check.locate import Fault, locate
from conformance.tools.check.unsupported import Missing, Probes
from conformance.tools.model.subject import Subject


@dataclass(frozen=True)
class Diagnosis:
    result: Result
    fault: Fault | None = None
    missing: Sequence[Missing] = ()
    tried: Sequence[Cure] = ()
    cures: Sequence[Cure] = ()
    """The importer passes with each of these."""
    notes: Sequence[str] = ()


def _unscored(result: Result, why: str) -> Result:
    return replace(result, verdict="unscored", message=f"{why} ({result.state}: {result.message})".replace(": )", ")"))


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
        result = judge(subject.case, thorough=True)
        if result.verdict not in ("pass", "wrong-value") or result.stage != "compare" or judge.importer == "checker":
            return result
        expected = subject.inspector.expect(subject.case)
        if subject.invented and has_nan(expected.expected):
            return _unscored(result, "the invented inputs lead to NaN, so values say little: give --input")
        measured = [budget for budget in expected.budgets if isinstance(budget, Within)]
        if result.verdict == "pass" and measured and not result.message:
            return replace(result, message=max(measured, key=lambda budget: budget.atol).reason)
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

    def _treat(self, judge: ModelJudge, result: Result) -> tuple[list[Cure], list[str]]:
        """Returns the cures that work, or else a note on what the strongest one runs into."""
        working, last = list[Cure](), None
        for cure in self.cures.all:
            if any(each.name == INLINING or (cure.pinned and each.pinned) for each in working):
                continue  # it only adds to one that is enough
            case = self.cures.cases(cure)[1]
            last = cure, case, (outcome := judge.execute(case))
            passes = outcome.status == "ran" and judge.weigh(case, outcome).verdict == "pass"
            if passes and self.cures.is_harmless(cure):
                working.append(cure)
        if working or not last or not last[0].pinned:
            return working, []
        after = judge.weigh(*last[1:])
        differs = after.verdict in FAILURES and Signature.of(after) != Signature.of(result)
        return [], [f"With '{last[0].name}' it fails in another way, {after.state}: {after.message}"] if differs else []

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
        fault = locate(judge, case, result)
        if fault and fault.rounding:
            why = f"{fault.node.op_type} turns a rounding difference into another answer: try other inputs"
            return Diagnosis(_unscored(result, why), fault)
        until = "import" if result.stage == "import" else "compile"
        missing = self._probes.missing(judge, until) if result.stage in ("import", "compile") else []
        return Diagnosis(result, fault, missing, self.cures.all, *self._treat(judge, result))
