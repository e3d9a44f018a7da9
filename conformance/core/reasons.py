"""Why an importer refused a model or died, as far as one result shows it. `docs/findings.md` has the rules."""

import re
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

from conformance.core.messages import NO_SUCH_OPERATOR, gist, operator_domains
from conformance.core.result import REFUSALS, Result
from conformance.worker import sites

NO_KERNEL = "no kernel for these types"
_WORDS_KEPT, _WORDS_OF_A_DETAIL = 10, 4
_ONE_CAUSE = {
    "unknown element type": r"Unknown DatumType|unknown ONNX TensorProto.DataType|MLDataType for|unknown dtype `"
    r"|unsupported datatype '|Unsupported data type: .*getMatFromTensor|\b(?:Unsupported|Unknown) type(?:\n|$)",
    "symbols must be equal": r"Impossible to unify (?:Sym\(|.* with Sym\()",
    "broadcast of symbols": r"Output mismatch after rewiring.*(?:broadcast\(.*\([A-Z]|unknown_)",
    "block layout expected": r"layout == DATA_LAYOUT_BLOCK",
    "dynamic rank": r"doesn't support (?!NullNode)\w+ operation with dynamic rank",
    "batchwise layout": r"Batchwise recurrent operations",
    "hidden size required": r'GetAttr\("hidden_size"',
    "binding lacks containers": r"^BindingLimit.*(?:sequence|map|optional)",
    "dims taken as equal": r"match_cast error",
    "operator not lowered": r"CodeGenVM cannot emit",
    "shape as operand": r"cannot handle ShapeExpr inputs|expects .*\b[Tt]ensors?\b.* R\.Shape\(",
    "dim as operand": r"to be a tensor\. However, the argument T\.",
    "dim not computed": r"PrimExpr .* is not computed",
}
"""Each of these refusals has one cause, although an importer meets it in many operators and at several sites."""
_NO_KERNEL = re.compile(r"(?:Could not find an implementation|Failed to find kernel) for (\w+)\(")
_NO_SUCH_VERSION = re.compile(r"No implementation for operator|: Operator \w+ not implemented")
_OPTIMIZER_DAMAGE = {"and has lost its definition": "local functions", "it needs the new input": "input names"}
"""An optimizer does this damage to a model whichever operators it has."""
_GENERIC_PLACE = re.compile(
    r"library/\w+/src/|(?:ndarray|smallvec)[\w.-]*/|data/src/|hir/src/infer/"  # Rust, and tract's tensors and rules
    r"|modules/core/|modules/dnn/(?:include|src/net_impl)|onnx_importer2.cpp:parseModel"  # OpenCV
    r"|src/core/(?:include|src/(?!op/)|src/op/util/elementwise)|src/frontends/onnx/frontend/src/(?:core|utils/common)"
    r"|src/(?:ir|te|tirx?|arith|topi|relax/ir)/|src/relax/op/op_common|include/tvm/|tvm/(?:ir|te|tirx?)/|tvm/topi/utils"
    r"|tvm/relax/(?:block_builder|expr|utils)|onnx/reference/op_run|.*:ONNXGraphImporter._construct_nodes"
)
"""These files serve every operator, so a failed check in one of them has as many causes as callers."""
_OWN_NODE = re.compile(r"""(?s).*(?:#\d+ "[^"]*" |layer '[^']*' \()(\w+)""")
"""tract and OpenCV name the kind of their own node, which one operator or several are translated to."""
_ABOUT_NO_OPERATOR = re.compile(
    r"(?i)^BindingLimit|\b(?:unknown|unsupported|no) (?:\w+ )?(?:d|data ?|datum|element )?type\b"
    r"|official support for domain|IR version|input `\w*` has no type"
)
_DETAILS = re.compile(
    "|".join(
        [
            r"^ (?:[^(\n]*?::[^\s(]*\(.*?\)(?: const)?(?: \[with [^\]]*\])?|\S*::\S+)(?= )",  # a C++ signature
            r"\w+: \[ONNXRuntimeError\] : \d+ : \w+|Limit: a limit of the Python binding: it",
            r"^\w+: readNetFromONNX returned an empty net: |\berror: |\(-\d+:[^)]*\)|\bCV_\w+",  # OpenCV
            r"\bwhere\s*>.*|(?<=during forward).*",
            r"While validating ONNX node '.*?':\s|'<[^']*>'|FrontEnd API failed with \w+|Not Implemented:",  # OpenVINO
            r"Operation name: .*|\bNode: .*|(?<=value_info type).*|\nException from .*|^.*CALLBACK HAS THROWN",
            r"(?<=Unknown activation function).*|(?<=\n)\w+(?= ONNX )",
            r"(?<=Undetermined symbol).*|(?<=after rewiring).*|\nnote: run with.*",  # tract
            r"(?<=out of) (?:bounds|range for).*|range (?:start|end) (?=index)",
            r"Issues with types .*Caused by",  # onnx.reference
        ]
    ),
    re.DOTALL,
)
"""These parts of a message vary while the cause stays the same, or say nothing about it."""


class Reason(NamedTuple):
    place: str
    """This names the code that refused, without a line number. It is empty where that is not known."""
    text: str
    """These are the message's first words, without what changes from one model to the next."""
    is_telling: bool
    """Equal telling reasons have one cause. Any other reason also needs the operator to tell causes apart."""


def _anchor_in(message: str, is_crash: bool) -> tuple[str, str]:
    """Returns the native place that a message names and the words after it, or else no place and the message."""
    frames = sites.frames_of_death(message) if is_crash else sites.frames_of_refusal(message)
    if not frames:
        return "", "" if is_crash else message
    location = f"{frames[-1].file.rpartition('/')[2]}:{frames[-1].line}"
    return frames[-1].anchor, message.partition(location)[2] or message


def _python_reason(file: str, function: str, statement: str, error: str, words: list[str]) -> Reason:
    """The statement says more than the message, and its copy for another version of an operator is the same cause."""
    place, is_specific = f"{file}:{function.partition('.')[0]}", not _GENERIC_PLACE.match(f"{file}:{function}")
    if not statement.startswith(("raise", "assert")):
        return Reason(place, f"{error} {statement}", is_specific)
    if statement.endswith(")") and sum(word not in statement for word in words) > _WORDS_OF_A_DETAIL:
        return Reason(place, " ".join(words[:_WORDS_KEPT]), False)  # It passes on what other code has said.
    return Reason(place, statement, is_specific)


@lru_cache(1 << 15)
def _reason(message: str, anchor: str, is_crash: bool) -> Reason:
    if not is_crash and (gist(message, ()) == NO_SUCH_OPERATOR or _NO_SUCH_VERSION.search(message)):
        return Reason("", NO_SUCH_OPERATOR, False)
    if place := next((name for words, name in _OPTIMIZER_DAMAGE.items() if words in message), ""):
        return Reason(place, "broken by an optimizer", True)
    if missing := _NO_KERNEL.search(message):
        return Reason(missing[1], NO_KERNEL, True)
    if shared := next((name for name, pattern in _ONE_CAUSE.items() if re.search(pattern, message)), ""):
        return Reason("", shared, True)
    named, rest = _anchor_in(message, is_crash)
    place = anchor or named
    words = gist(_DETAILS.sub("", rest), operator_domains()).split()
    text = " ".join(words[:_WORDS_KEPT])
    if python := re.fullmatch(r"([^:]*\.py):([^:]*):(.*)", place, re.DOTALL):
        return _python_reason(python[1], python[2], python[3], message.partition(":")[0], words)
    is_specific = bool(place) and not _GENERIC_PLACE.match(place)
    if len(words) > 1:  # A file's copies of one check, such as one for each dtype, are one cause.
        place = place.partition(":")[0]
    if is_specific or (_ABOUT_NO_OPERATOR.search(message) and not is_crash):
        return Reason(place, text, True)
    node = _OWN_NODE.match(message)
    return Reason(node[1] if node else place, text, bool(node))


def reason_of(result: Result) -> Reason:
    """Returns the reason of a refusal or a crash. That of any other result is empty."""
    if result.verdict not in ("crash", *REFUSALS):
        return Reason("", "", False)
    return _reason(result.message, result.anchor, result.verdict == "crash")


def reason_changed(old: Result, new: Result) -> bool:
    """Says whether two results with one verdict fail for different reasons. A site counts only if both have one."""
    if not (old.anchor and new.anchor):
        old, new = replace(old, anchor=""), replace(new, anchor="")
    return reason_of(old) != reason_of(new)
