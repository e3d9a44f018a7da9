"""Failing results by cause: importer, subject, verdict, stage and the gist of the message."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

import onnx

from conformance.core.messages import NO_SUCH_OPERATOR, core, gist
from conformance.core.result import FAILURES, REFUSALS, WRONG_ANSWERS, Result
from conformance.core.signature import Signature
from conformance.report.findings.conditions import Condition, Space
from conformance.report.findings.describe import operator_domains
from conformance.results.details import CaseInfo
from conformance.results.shards import Merged

ANY_OPERATOR, MODELS = "several operators", "some models"
"""These are the subjects of a limit that is not one operator's, and of a refusal that only whole models meet."""
_USUAL = {"dtype": "f32", "shapes": "static", "source": "usual"}
_OPERATORS_FOR_ANY = 4
_INVALID = "on an invalid model"
_AT = re.compile(r"\[at (\w+)\]")
# "Not Implemented" and "Shape mismatch" name no operator.
_PROSE = re.compile(r"\b(?:And|Constant|If|Not|Or|Range|Shape|Size|Where) (?:[a-z]|Impl)")


def _widened(cause: Signature) -> Signature:
    return cause._replace(subject=ANY_OPERATOR)


def subject_of(info: CaseInfo) -> str:
    return info.operator or info.family


@lru_cache(1 << 15)
def _gist_and_operators(message: str) -> tuple[str, tuple[str, ...]]:
    """Returns a refusal's gist, and the words in it that may name the failing operator, the likeliest first."""
    words = re.findall(r"\b[A-Z][A-Za-z0-9]*", _PROSE.sub("", message.partition("Available implementations")[0]))
    names = _AT.findall(message) or [name for word in reversed(words) for name in (word, word.rstrip("0123456789"))]
    return gist(message, operator_domains()), tuple(name for name in names if name in operator_domains())


def _silent_gist(result: Result) -> str:
    if result.verdict == "accepts-invalid":
        return result.message.partition("although ")[2]
    if re.search(r"expected shape \[[^]]*\b0\b[^]]*\], got \[\]", result.message):
        return "a scalar for an empty tensor"
    if result.verdict == "wrong-dtype":
        return "".join(re.findall(r"expected \w+, \w+ \w+", result.message)[:1])
    return next((text for text in ("right to float32 precision only", "memory cap") if text in result.message), "")


def _cause_by_result_alone(result: Result, info: CaseInfo) -> Signature:
    subject = info.operator or (info.family if info.params or not info.operators else info.case)
    if result.verdict in REFUSALS:
        text, names = _gist_and_operators(result.message)
        named = [name for name in names if name in info.operators]
        subject = info.operator if info.operator in named else named[0] if named else info.operator or MODELS
        subject = ANY_OPERATOR if result.message.startswith("BindingLimit") else subject
    else:
        text = _silent_gist(result) if info.valid or result.verdict == "accepts-invalid" else _INVALID
    return Signature(result.importer, subject, result.verdict, result.stage, text)


def _is_twin(info: CaseInfo) -> bool:
    return info.params.get("broken") == "False"


def _oddities(info: CaseInfo) -> int:
    return sum(info.params.get(name, usual) != usual for name, usual in _USUAL.items())


@dataclass(frozen=True)
class Finding:
    cause: Signature
    results: list[Result]
    """The smallest case comes first."""
    condition: Condition
    borrowed: int
    """This many are cases of other kinds, such as models that hold the operator. The condition leaves them out."""

    @cached_property
    def id(self) -> str:
        return self.cause.id

    @property
    def rank(self) -> tuple[int, int, int, str]:
        """Sorts silent wrong answers and crashes first and `unsupported` last, and then by the number of cases."""
        grade = {"accepts-invalid": 1, "error": 2, "unsupported": 3}.get(self.cause.verdict, 0)
        is_minor = self.cause.reason == _INVALID or "float32 precision" in self.cause.reason
        return grade, is_minor, -len(self.results), self.id


class Findings:
    """Groups the failures of one run. `known` has the ids of earlier findings, so that a small run gives the same."""

    def __init__(self, run: Merged, known: Collection[str] = ()) -> None:
        self.run, self._cases = run, run.cases
        self._spaces: dict[str, Space] = {}
        self._passing: dict[tuple[str, str], list[CaseInfo]] = defaultdict(list)
        self._newest_passing: dict[str, int] = {}
        first: dict[Signature, list[Result]] = defaultdict(list)
        for result in run.results.values():
            info = self._cases[result.case]
            if result.verdict in FAILURES:
                first[_cause_by_result_alone(result, info)].append(result)
            elif result.verdict == "pass":
                self._passing[result.importer, subject_of(info)].append(info)
                self._newest_passing[result.importer] = max(info.opset, self._newest_passing.get(result.importer, 0))
        general = self._general(first, known)
        own = {c: [i for r in found if (i := self._cases[r.case]).operator == c.subject] for c, found in first.items()}
        groups: dict[Signature, list[Result]] = defaultdict(list)
        for cause, results in first.items():
            for result in results:
                groups[_widened(cause) if _widened(cause) in general else self._home(cause, result, own)].append(result)
        found = [self.finding(cause, results) for cause, results in groups.items()]
        self.by_id = {finding.id: finding for finding in sorted(found, key=lambda finding: finding.rank)}
        self.of = {result.key: finding for finding in found for result in finding.results}

    def _general(self, first: Mapping[Signature, list[Result]], known: Collection[str]) -> set[Signature]:
        """Returns the causes that many operators share, and that a dtype, shape kind, source or opset explains."""
        spread: dict[tuple[Signature, bool], list[tuple[str, CaseInfo]]] = defaultdict(list)
        for cause, results in first.items():
            if cause.reason not in ("", NO_SUCH_OPERATOR) and cause.verdict in (*REFUSALS, *WRONG_ANSWERS):
                named = re.search(rf"\b{re.escape(cause.subject)}\b", core(results[0].message))
                for info in (self._cases[result.case] for result in results):
                    spread[_widened(cause), bool(info.operator)].append(("" if named else cause.subject, info))
        general = {cause for cause, _ in spread if cause.id in known}
        for (cause, _), found in spread.items():  # operator cases and models are each evidence of their own
            silent = [subject for subject, _ in found if subject]  # a message that names its operator is about it
            if len(set(silent)) >= _OPERATORS_FOR_ANY and 2 * len(silent) > len(found):
                odd = max(sum(i.params.get(name, usual) != usual for _, i in found) for name, usual in _USUAL.items())
                lowest = min(info.opset for _, info in found)
                if odd >= 0.8 * len(found) or lowest > self._newest_passing.get(cause.importer, lowest):
                    general.add(cause)
        return general

    def _home(self, cause: Signature, result: Result, own: Mapping[Signature, list[CaseInfo]]) -> Signature:
        """Returns the cause of an operator that explains why a model fails, or else the model's own."""
        model = self._cases[result.case]
        if model.operator or cause.subject in model.operators or not model.valid:
            return cause
        candidates = []
        for operator in model.operators:
            cases = own.get(cause._replace(subject=operator), [])
            if cause.subject == MODELS:  # the message is the same, so a common dtype is evidence enough
                cases = [info for info in cases if info.params.get("dtype") in (None, "f32", "i64", "bool")]
            elif cases:  # nothing but the verdict is the same, so the operator must fail at its plainest
                cases = [info for info in cases if info.case == self._plainest(operator, model.opset)]
            candidates += [(len(cases), operator)] if cases else []
        return cause._replace(subject=max(candidates)[1]) if candidates else cause

    def _plainest(self, operator: str, opset: int) -> str:
        """Returns the id of the operator's case with every parameter at its default, in the opset's version."""
        version = onnx.defs.get_schema(operator, opset).since_version if onnx.defs.has(operator, opset) else 0
        return f"{operator}/{version}/f32-static"

    def _space(self, name: str) -> Space:
        if name not in self._spaces:
            if name == ANY_OPERATOR:
                rows = {info.case: _of_any_operator(info) for info in self._cases.values() if info.operator}
            elif name == MODELS:
                rows = {info.case: _of_model(info) for info in self._cases.values() if not info.operator}
            else:
                rows = {info.case: _parameters(info) for info in self._cases.values() if subject_of(info) == name}
            self._spaces[name] = Space(rows)
        return self._spaces[name]

    def finding(self, cause: Signature, results: Sequence[Result]) -> Finding:
        """Returns the finding of these results, which may be a part of one, such as those that a later run passes."""
        infos = [self._cases[result.case] for result in results]
        if cause.subject == ANY_OPERATOR:
            own = [info for info in infos if info.operator] or infos
        else:
            own = [info for info in infos if subject_of(info) == cause.subject] or infos
        # A valid twin lacks the parameters of its operator's other cases, so it counts only where none of them fails.
        own = [info for info in own if not _is_twin(info)] or own
        subjects = {subject_of(info) for info in own}
        models = [info for info in own if not info.operator]
        if len(subjects) == 1:
            space = self._space(*subjects)
        else:
            own = models or own
            space = self._space(MODELS if models else ANY_OPERATOR)
        neighbours = [info for s in subjects for info in self._passing.get((cause.importer, s), ())]
        neighbours = [info for info in neighbours if info.valid == own[0].valid]
        if models and cause.subject in operator_domains():
            neighbours = [info for info in neighbours if cause.subject in info.operators]
        if not _is_twin(own[0]):
            neighbours = [info for info in neighbours if not _is_twin(info)] or neighbours
        passing = space.of(info.case for info in neighbours)
        cases = {info.case for info in own}

        def size(result: Result) -> tuple[object, ...]:
            info = self._cases[result.case]
            labels = info.case.rpartition("/")[2].count("-") if info.operator else 0
            return info.case not in cases, info.nodes, labels, _oddities(info), info.size, info.case

        condition = space.separate(space.of(cases), passing)
        if cause.reason == _INVALID:
            condition = replace(condition, text=f"{_INVALID}, {condition.text}".rstrip(", "))
        return Finding(cause, sorted(results, key=size), condition, len(results) - len(own))


def _parameters(info: CaseInfo) -> dict[str, str]:
    """Returns the case's parameters. A value such as "while-rank2" also counts as "while-*" and as "*-rank2"."""
    found = {name: value or "plain" for name, value in info.params.items() if name not in ("broken", "seed")}
    if _is_twin(info):
        found["twin"] = found.pop("fault", "")
    for name, (head, _, tail) in [(name, value.partition("-")) for name, value in found.items()]:
        found |= {f"{name}#0": f"{head}-*", f"{name}#1": f"*-{tail}"} if head and tail else {}
    return found


def _of_any_operator(info: CaseInfo) -> dict[str, str]:
    other = next((value for name, value in info.params.items() if name.startswith("type ")), "")
    found = {name: info.params.get(name, "") for name in _USUAL}
    return found | {"type of another operand": other, "opset#from": str(info.opset)}


def _of_model(info: CaseInfo) -> dict[str, str]:
    holds = {f"with {operator}": "yes" for operator in info.operators}
    return {"family": info.family, "opset": str(info.opset), **_parameters(info), **holds}
