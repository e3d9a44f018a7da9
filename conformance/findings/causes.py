"""Works out the cause of a failure from the result and its case alone, so an id is the same in a run of any size.

A cause is hashed into its finding's id. So the subjects and reasons in this module may not be reworded.
"""

import hashlib
import json
import re
from functools import cache
from pathlib import PurePosixPath
from typing import NamedTuple

from conformance.core.description import RunDescription
from conformance.core.dtypes import DTYPES
from conformance.core.result import Result
from conformance.failures.messages import operator_domains, operators_named
from conformance.failures.reasons import NO_KERNEL, NO_SUCH_OPERATOR
from conformance.failures.verdicts import Verdict
from conformance.results.details import CaseInfo
from conformance.worker.adapters import BUILT_IN
from conformance.worker.elements import name_of
from conformance.worker.facts import Symptom

MODELS = "some models"
"""This is the subject of a refusal that only whole models meet."""
ON_INVALID = "on an invalid model"
LIMITS = {
    "float64": "float64 has only the precision of float32",
    "int64": "wide integers have only the range of int32",
    "large integers": "large integers are rounded as floats",
    "infinity": "the largest finite number stands in for infinity",
    "output types": "outputs of some types come back as another type",
    "approximation": "a curve is approximated",
}
"""An importer may choose these on purpose. Each is one finding, under this subject and with this reason."""

_SAME_KERNEL = {
    "Arg": "ArgMax ArgMin",
    "Cast": "Cast CastLike",
    "Comparison": "Greater GreaterOrEqual Less LessOrEqual",
    "Random": "RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
    "Recurrent": "GRU LSTM RNN",
    "Reduce": " ".join(name for name in operator_domains() if name.startswith("Reduce")),
    "Resize": "Resize Upsample",
    "ScatterElements": "Scatter ScatterElements",
    "Softmax": "Softmax LogSoftmax",
    "Window": "BlackmanWindow HammingWindow HannWindow",
}
_SAME_SHAPES = _SAME_KERNEL | {
    "Binary": "Add And BitShift BitwiseAnd BitwiseOr BitwiseXor Div Equal Greater GreaterOrEqual Less LessOrEqual "
    "Max Mean Min Mod Mul Or Pow Sub Sum Xor",
    "Cumulative": "CumProd CumSum",
    "GlobalPool": "GlobalAveragePool GlobalLpPool GlobalMaxPool",
    "Pool": "AveragePool LpPool MaxPool SumPool",  # The last is tract's name for the first.
}
_KERNEL_OF, _SHAPES_OF = (
    {operator: name for name, members in table.items() for operator in members.split()}
    for table in (_SAME_KERNEL, _SAME_SHAPES)
)
"""Importers implement these operators together: their values, or at least their checks and shapes."""
_DTYPE_NAMES = frozenset(map(name_of, DTYPES.values()))
_RARE_DTYPE = re.compile(r"f[468]e\w+|[iu][24]|c\d+")
_SAME_RULE = {  # The definitions of several operators state each of these rules in their own words.
    r"\bax[ie]s must (be (in \[|from -r|below|less than|within the rank|at (mo|lea)st)|not be past)": "axis in range",
    r"must (be (bool|a float|an integer|integers)|have an? (float|integer) type)": "allowed types",
    r"must (have|give) the (same|input's|sequence's) (element |d)?type": "equal types",
    r"(operands( of \w+)?|operands' shapes|three shapes) must broadcast": "operands must broadcast",
    r"negative axis must not": "axis in range",
    r"both branches must .* number of outputs": "branches agree in outputs",
    r"condition must have (one|a single) element": "condition has one element",
    r"scan output must keep": "scan output keeps its shape",
    r"scan inputs must have .* length": "scan inputs have equal length",
    r"position must be within|position is out of bounds": "position in range",
    r"sizes must add up": "sizes cover the axis",
    r"sizes must not be negative|no size may be negative": "sizes not negative",
    r"broadcast to the slope|slope must broadcast": "slope broadcasts",
    r"(?i)w.shape.1. . group channels": "channels match the weights",
}
_STRINGS = "strings", "moving strings"
_ABOUT_STRINGS = re.compile(r"String|Regex|Cast|Equal|TfIdf")
_LIMITS_OF_SYMPTOMS = {
    Symptom.FLOAT32_PRECISION: "float64",
    Symptom.ROUNDED_INTEGER: "large integers",
    Symptom.SATURATED_INTEGER: "int64",
    Symptom.FINITE_FOR_INFINITY: "infinity",
}
_LIKELY_LIMITS = {Symptom.WRAPPED_INTEGER: "int64", Symptom.NARROWED_DTYPE: "output types"}
"""These symptoms point to a limit only where no test has blamed an operator."""


def id_part(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]


class Cause(NamedTuple):
    """The failures of one finding share their cause."""

    importer: str
    subject: str
    """This is the operator, the family of models or the source file at fault."""
    verdict: Verdict
    stage: str
    """This is empty where the reason is the same cause at whichever stage it is met."""
    reason: str

    @property
    def id(self) -> str:
        words = map(id_part, (self.importer, self.subject))
        return "-".join([*filter(None, words), hashlib.sha256(json.dumps(self).encode()).hexdigest()[:8]])

    @property
    def is_limit(self) -> bool:
        """Says whether the importer may have chosen this on purpose, such as float64 computed in float32."""
        return self.reason in LIMITS.values()


def is_public(subject: str) -> bool:
    """Says whether a subject is one of the suite's own words, and so cannot be a name from a user's model."""
    return id_part(subject) in _public_subjects()


@cache
def _public_subjects() -> set[str]:
    return set(map(id_part, [*operator_domains(), *_SAME_SHAPES, *LIMITS, MODELS]))


def public_id(key: str, importer: str) -> str:
    """Returns a finding's id without its subject, unless that is public. Its hash stays."""
    start, digest = id_part(importer), key[-8:]
    return key if is_public(key[len(start) : -8]) else "-".join(filter(None, [start, digest]))


def finding_id(cause: Cause, about: RunDescription) -> str:
    """Returns the id of a finding. In a run of the user's own cases it holds none of their names."""
    return public_id(cause.id, cause.importer) if about.selection.is_private else cause.id


def _limit_by_design(result: Result) -> str:
    """Returns a key of `LIMITS`, or the empty string."""
    if result.blamed in _DTYPE_NAMES:
        return (
            "output types"
            if result.verdict is Verdict.WRONG_DTYPE
            else "float64"
            if "float" in result.blamed
            else "int64"
        )
    limits = _LIMITS_OF_SYMPTOMS if result.blamed else _LIMITS_OF_SYMPTOMS | _LIKELY_LIMITS
    return limits.get(result.facts.symptom, "")


def operator_at_fault(result: Result, info: CaseInfo) -> str:
    """Returns the operator that a test of the nodes or the message blames, or else the one that the case is about."""
    if result.blamed in operator_domains() and result.failure.reason.text != NO_SUCH_OPERATOR:
        return result.blamed
    words = operators_named(result.message) if result.verdict.is_refusal else ()
    named = [name for name in words if name in info.operators]
    return info.operator if info.operator in named or not named else named[0]


def _family(info: CaseInfo) -> str:
    """Returns the case's family. A model from a user's folder stands alone, as its neighbours are unrelated."""
    return info.family if info.params or not info.operators else info.case


def _only_moves_strings(info: CaseInfo) -> bool:
    """Says whether the case only moves strings. An importer that moves them as numbers fails every such case."""
    is_standard = operator_domains().get(info.operator) == ""
    return info.params.get("dtype") == "str" and is_standard and not _ABOUT_STRINGS.match(info.operator)


def _of_wrong_answer(result: Result, info: CaseInfo) -> tuple[str, str]:
    if result.facts.symptom is Symptom.OVERWRITTEN_OUTPUT:
        return "repeated runs", "a run overwrites an earlier output"
    if limit := _limit_by_design(result):
        return limit, LIMITS[limit]
    if result.facts.symptom is Symptom.SCALAR_FOR_EMPTY:
        return "empty tensors", "a scalar for an empty tensor"
    if _only_moves_strings(info):
        return _STRINGS
    operator = operator_at_fault(result, info)
    approximated = BUILT_IN[result.importer].approximates if result.importer in BUILT_IN else ()
    if result.facts.symptom is Symptom.SLIGHTLY_OFF and operator in approximated:
        return "approximation", LIMITS["approximation"]
    together = _KERNEL_OF if result.verdict is Verdict.WRONG_VALUE else _SHAPES_OF
    return together.get(operator, operator) or _family(info), ""


def _of_accepted(result: Result) -> tuple[str, str]:
    """Returns the subject and the reason of the rule that goes unchecked, for whichever operators it holds."""
    rule = result.facts.rule
    rule = next((name for pattern, name in _SAME_RULE.items() if re.search(pattern, rule)), rule)
    words = [word for word in re.findall(r"\w{4,}", rule) if word not in ("must", "have")]
    return " ".join(words[:3]) or rule, rule


def _name_of_place(place: str) -> str:
    """Returns the class or function of a Python place, and the stem of a native file."""
    file, _, function = place.partition(":")
    name = function if file.endswith(".py") else PurePosixPath(file).name.partition(".")[0]
    return _SHAPES_OF.get(name, name)


def _of_refusal_or_crash(result: Result, info: CaseInfo) -> tuple[str, str]:
    place, text, identifies_cause, _ = result.failure.reason
    operator = operator_at_fault(result, info)
    if text == NO_SUCH_OPERATOR:
        return operator or MODELS, text
    if text == NO_KERNEL:
        rare = any(map(_RARE_DTYPE.fullmatch, info.params.values()))
        return "bfloat16" if "bf16" in info.params.values() else "rare types" if rare else _KERNEL_OF.get(
            place, place
        ), text
    if identifies_cause:
        file = place.partition(":")[0] if ".py:" in place else place if "." in place else ""
        return _name_of_place(place) or " ".join(text.split()[:4]), f"{file} {text}".strip()
    if result.verdict.is_refusal or place:
        return _SHAPES_OF.get(operator, operator) or MODELS, f"{place} {text}".strip()
    if info.valid and _only_moves_strings(info):
        return _STRINGS
    reason = "memory cap" * (result.facts.symptom is Symptom.MEMORY_CAP) if info.valid else ON_INVALID
    return _SHAPES_OF.get(operator, operator) or _family(info), reason


def cause_of(result: Result, info: CaseInfo) -> Cause:
    """Returns what the failures of one finding share."""
    if result.verdict is Verdict.ACCEPTS_INVALID:
        subject, reason = _of_accepted(result)
    elif result.verdict.is_wrong_answer:
        subject, reason = _of_wrong_answer(result, info)
    else:
        subject, reason = _of_refusal_or_crash(result, info)
    stage = result.stage if reason in ("", NO_SUCH_OPERATOR, ON_INVALID) else ""
    return Cause(result.importer, subject, result.verdict, stage, reason)
