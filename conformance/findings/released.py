"""The ids that version 0.1.0 gave its findings, which other people's links and scripts still hold.

Its grouping depended on the whole run. Nothing here may change, and nor may what `gist` returns.
"""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from functools import lru_cache

import onnx

from conformance.core.messages import NO_SUCH_OPERATOR, core, gist, operator_domains, operators_named
from conformance.core.result import REFUSALS, WRONG_ANSWERS, Result
from conformance.core.signature import Signature
from conformance.results.details import CaseInfo
from conformance.results.shards import Merged

_ANY_OPERATOR, _MODELS = "several operators", "some models"
_USUAL = {"dtype": "f32", "shapes": "static", "source": "usual"}


@lru_cache(1 << 15)
def _gist(message: str) -> str:
    return gist(message, operator_domains())


def _reason(result: Result, info: CaseInfo) -> str:
    if result.verdict in REFUSALS:
        return _gist(result.message)
    if result.verdict == "accepts-invalid":
        return result.message.partition("although ")[2]
    if not info.valid:
        return "on an invalid model"
    if re.search(r"expected shape \[[^]]*\b0\b[^]]*\], got \[\]", result.message):
        return "a scalar for an empty tensor"
    if result.verdict == "wrong-dtype":
        return "".join(re.findall(r"expected \w+, \w+ \w+", result.message)[:1])
    return next((text for text in ("right to float32 precision only", "memory cap") if text in result.message), "")


def _own_cause(result: Result, info: CaseInfo) -> Signature:
    subject = info.operator or (info.family if info.params or not info.operators else info.case)
    if result.verdict in REFUSALS:
        named = [name for name in operators_named(result.message) if name in info.operators]
        subject = info.operator if info.operator in named else named[0] if named else info.operator or _MODELS
        subject = _ANY_OPERATOR if result.message.startswith("BindingLimit") else subject
    return Signature(result.importer, subject, result.verdict, result.stage, _reason(result, info))


def _widened(cause: Signature) -> Signature:
    return cause._replace(subject=_ANY_OPERATOR)


def _general(run: Merged, causes: Mapping[Signature, list[Result]], known: Collection[str]) -> set[Signature]:
    """Returns the causes that four operators share, and that a dtype, shape kind, source or opset explains."""
    newest: dict[str, int] = {}
    for result in (result for result in run.results.values() if result.verdict == "pass"):
        newest[result.importer] = max(run.cases[result.case].opset, newest.get(result.importer, 0))
    spread: dict[tuple[Signature, bool], list[tuple[str, CaseInfo]]] = defaultdict(list)
    for cause, results in causes.items():
        if cause.reason not in ("", NO_SUCH_OPERATOR) and cause.verdict in (*REFUSALS, *WRONG_ANSWERS):
            named = re.search(rf"\b{re.escape(cause.subject)}\b", core(results[0].message))
            for info in (run.cases[result.case] for result in results):
                spread[_widened(cause), bool(info.operator)].append(("" if named else cause.subject, info))
    general = {cause for cause, _ in spread if cause.id in known}
    for (cause, _), found in spread.items():
        unnamed = [subject for subject, _ in found if subject]
        if len(set(unnamed)) >= 4 and 2 * len(unnamed) > len(found):
            odd = max(sum(i.params.get(name, usual) != usual for _, i in found) for name, usual in _USUAL.items())
            lowest = min(info.opset for _, info in found)
            if odd >= 0.8 * len(found) or lowest > newest.get(cause.importer, lowest):
                general.add(cause)
    return general


def _plainest_case(operator: str, opset: int) -> str:
    """Returns the id of the operator's case with every parameter at its default, in the opset's version."""
    version = onnx.defs.get_schema(operator, opset).since_version if onnx.defs.has(operator, opset) else 0
    return f"{operator}/{version}/f32-static"


def _home(cause: Signature, model: CaseInfo, own: Mapping[Signature, list[CaseInfo]]) -> Signature:
    """Returns the cause of an operator whose own cases fail as the model does, or else the model's."""
    if model.operator or cause.subject in model.operators or not model.valid:
        return cause
    candidates = []
    for operator in model.operators:
        cases = own.get(cause._replace(subject=operator), [])
        if cause.subject == _MODELS:
            cases = [info for info in cases if info.params.get("dtype") in (None, "f32", "i64", "bool")]
        else:
            cases = [info for info in cases if info.case == _plainest_case(operator, model.opset)]
        candidates += [(len(cases), operator)] if cases else []
    return cause._replace(subject=max(candidates)[1]) if candidates else cause


def released_groups(run: Merged, known: Collection[str] = ()) -> dict[str, list[Result]]:
    """Returns the failures by their released ids. `known` has ids that a larger run may have given."""
    causes: dict[Signature, list[Result]] = defaultdict(list)
    for result in (result for result in run.results.values() if result.breaks_conformance):
        causes[_own_cause(result, run.cases[result.case])].append(result)
    general = _general(run, causes, known)
    own = {c: [i for r in found if (i := run.cases[r.case]).operator == c.subject] for c, found in causes.items()}
    groups: dict[Signature, list[Result]] = defaultdict(list)
    for cause, results in causes.items():
        for result in results:
            home = _widened(cause) if _widened(cause) in general else _home(cause, run.cases[result.case], own)
            groups[home].append(result)
    return {cause.id: results for cause, results in groups.items()}
