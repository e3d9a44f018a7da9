"""The cause of one failure, from the result and its case alone. So an id is the same in a run of any size."""

import re
from pathlib import PurePosixPath

import numpy as np

from conformance.core.dtypes import DTYPES, name_of
from conformance.core.messages import NO_SUCH_OPERATOR, operator_domains, operators_named
from conformance.core.reasons import NO_KERNEL, reason_of
from conformance.core.result import REFUSALS, WRONG_ANSWERS, Result
from conformance.core.signature import Signature
from conformance.results.details import CaseInfo

MODELS = "some models"
"""This is the subject of a refusal that only whole models meet."""
ON_INVALID = "on an invalid model"
LIMITS = {
    "float64": "float64 has only the precision of float32",
    "int64": "wide integers have only the range of int32",
    "large integers": "large integers are rounded as floats",
    "infinity": "the largest finite number stands in for infinity",
    "output types": "outputs of some types come back as another type",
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
_SAME_RULE = {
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
_NARROWED = re.compile(r"expected (?:float64|b?float16), got float32|expected u?int64, got u?int32")
_INTEGERS = re.compile(r"expected (-?\d+), got (-?\d+)(?![\d.e])")
_FLOATS = re.compile(r"expected (-?\d+\.\d+), got (-?\d+\.\d+)(?![\de])")
_LARGEST_FINITE = (65504, 3.38953139e38, 3.40282347e38, 1.79769313e308)


def _limit_of_numbers(message: str) -> str:
    """Returns the limit that explains the first wrong element, if there is one."""
    if "right to float32 precision only" in message:
        return "float64"
    if whole := _INTEGERS.search(message):
        want, got = int(whole[1]), int(whole[2])
        for kind, bits in ((np.float32, 24), (np.float64, 53)):
            if abs(want) > 2**bits and int(kind(float(got))) == got and abs(want - got) <= abs(want) >> (bits - 2):
                return "large integers"
        return "int64" if got == 2**31 - 1 < want else ""
    if (pair := _FLOATS.search(message)) and float(np.float32(pair[1])) == float(pair[2]) and len(pair[2]) > 15:
        return "float64"
    if infinite := re.search(r"expected (-?)inf, got \1(\d[\d.e+]*)", message):
        return "infinity" if np.isclose(float(infinite[2]), _LARGEST_FINITE, rtol=1e-6).any() else ""
    return ""


def _limit_by_design(result: Result) -> str:
    """Returns a key of `LIMITS`, or "". A run that tested no dtypes leaves only the message to go by."""
    if result.blamed in _DTYPE_NAMES:
        return "output types" if result.verdict == "wrong-dtype" else "float64" if "float" in result.blamed else "int64"
    if limit := _limit_of_numbers(result.message):
        return limit
    if result.blamed:
        return ""
    if whole := _INTEGERS.search(result.message):
        want, got = ((int(number) + 2**63) % 2**64 - 2**63 for number in whole.groups())
        return "int64" if abs(want) >= 2**31 >= abs(got) else ""
    return "output types" if _NARROWED.search(result.message) else ""


def operator_at_fault(result: Result, info: CaseInfo) -> str:
    """Returns the operator that a test of the nodes or the message blames, or else the one that the case is about."""
    if result.blamed in operator_domains() and reason_of(result).text != NO_SUCH_OPERATOR:
        return result.blamed
    words = operators_named(result.message) if result.verdict in REFUSALS else ()
    named = [name for name in words if name in info.operators]
    return info.operator if info.operator in named or not named else named[0]


def _family(info: CaseInfo) -> str:
    """A model from a user's folder has no parameters, and nothing in common with its neighbours."""
    return info.family if info.params or not info.operators else info.case


def _only_moves_strings(info: CaseInfo) -> bool:
    """An importer that moves strings as if they were numbers fails in every such operator."""
    is_standard = operator_domains().get(info.operator) == ""
    return info.params.get("dtype") == "str" and is_standard and not _ABOUT_STRINGS.match(info.operator)


def _of_wrong_answer(result: Result, info: CaseInfo) -> tuple[str, str]:
    if "a later run has changed it" in result.message:
        return "repeated runs", "a run overwrites an earlier output"
    if limit := _limit_by_design(result):
        return limit, LIMITS[limit]
    if re.search(r"expected shape \[[^]]*\b0\b[^]]*\], got \[\]", result.message):
        return "empty tensors", "a scalar for an empty tensor"
    if _only_moves_strings(info):
        return _STRINGS
    operator = operator_at_fault(result, info)
    together = _KERNEL_OF if result.verdict == "wrong-value" else _SHAPES_OF
    return together.get(operator, operator) or _family(info), ""


def _of_accepted(result: Result) -> tuple[str, str]:
    """The cause is the rule that goes unchecked, for whichever operators it holds."""
    rule = result.message.partition("although ")[2]
    rule = next((name for pattern, name in _SAME_RULE.items() if re.search(pattern, rule)), rule)
    words = [word for word in re.findall(r"\w{4,}", rule) if word not in ("must", "have")]
    return " ".join(words[:3]) or rule, rule


def _name_of_place(place: str) -> str:
    """Returns the class or function of a Python place, and the stem of a native file."""
    file, _, function = place.partition(":")
    name = function if file.endswith(".py") else PurePosixPath(file).name.partition(".")[0]
    return _SHAPES_OF.get(name, name)


def _of_refusal_or_crash(result: Result, info: CaseInfo) -> tuple[str, str]:
    place, text, is_telling = reason_of(result)
    operator = operator_at_fault(result, info)
    if text == NO_SUCH_OPERATOR:
        return operator or MODELS, text
    if text == NO_KERNEL:
        rare = any(map(_RARE_DTYPE.fullmatch, info.params.values()))
        return "bfloat16" if "bf16" in info.params.values() else "rare types" if rare else _KERNEL_OF.get(
            place, place
        ), text
    if is_telling:
        file = place.partition(":")[0] if ".py:" in place else place if "." in place else ""
        return _name_of_place(place) or " ".join(text.split()[:4]), f"{file} {text}".strip()
    if result.verdict in REFUSALS or place:
        return _SHAPES_OF.get(operator, operator) or MODELS, f"{place} {text}".strip()
    if info.valid and _only_moves_strings(info):
        return _STRINGS
    reason = "memory cap" * ("memory cap" in result.message) if info.valid else ON_INVALID
    return _SHAPES_OF.get(operator, operator) or _family(info), reason


def cause_of(result: Result, info: CaseInfo) -> Signature:
    """Returns what the failures of one finding share. A reason is the same cause at whichever stage it is met."""
    if result.verdict == "accepts-invalid":
        subject, reason = _of_accepted(result)
    elif result.verdict in WRONG_ANSWERS:
        subject, reason = _of_wrong_answer(result, info)
    else:
        subject, reason = _of_refusal_or_crash(result, info)
    stage = result.stage if reason in ("", NO_SUCH_OPERATOR, ON_INVALID) else ""
    return Signature(result.importer, subject, result.verdict, stage, reason)
