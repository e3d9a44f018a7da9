"""Reads why an importer refused a model or died, from its own words and the place of the failure.

A reason is hashed into the ids of findings, so no text in this module may be reworded.
"""

from __future__ import annotations

import re
from functools import lru_cache
from typing import NamedTuple

from conformance.failures.messages import gist
from conformance.worker.adapters import RULES
from conformance.worker.facts import Facts, Symptom
from conformance.worker.sites import frames_of_death, frames_of_refusal

NO_SUCH_OPERATOR, NO_KERNEL = "no such operator", "no kernel for these types"
_WORDS_KEPT, _WORDS_OF_A_DETAIL = 10, 4
_SHARED_FILE = re.compile(rf"library/\w+/src/|{RULES.shared_files}")  # The first is Rust's standard library.
_ABOUT_NO_OPERATOR = re.compile(
    rf"(?i)\b(?:unknown|unsupported|no) (?:\w+ )?(?:d|data ?|datum|element )?type\b|{RULES.about_no_operator}"
)
_CPP_SIGNATURE = r"^ (?:[^(\n]*?::[^\s(]*\(.*?\)(?: const)?(?: \[with [^\]]*\])?|\S*::\S+)(?= )"
_DETAILS = re.compile(f"{_CPP_SIGNATURE}|{RULES.details}", re.DOTALL)


class Reason(NamedTuple):
    place: str = ""
    """This names the code that refused, without a line number. It is empty where that is not known."""
    text: str = ""
    """These are the message's first words, without what changes from one model to the next."""
    identifies_cause: bool = False
    """Equal reasons have one cause if this is set, whatever the operator. Otherwise the operator tells them apart."""
    has_one_site: bool = True
    """This is false for a cause that is known to show at several sites."""


_REASONS_OF_SYMPTOMS = {
    Symptom.LOST_FUNCTION: Reason("local functions", "broken by an optimizer", True),
    Symptom.UNKNOWN_OPSET: Reason("opsets", "broken by an optimizer", True),
    Symptom.NEW_INPUT: Reason("input names", "broken by an optimizer", True),
    Symptom.OTHER_OUTPUTS: Reason("", "the interface changed its outputs are and were"),
    Symptom.OTHER_INPUT_SHAPE: Reason("", "the interface changed the input has the shape and had"),
}
_WORDS_AROUND_A_QUOTE = {
    Symptom.BINDING_LIMIT: "Binding cannot {}",
    Symptom.BINDING_OUTPUT_LIMIT: "Binding cannot {}",
    Symptom.INVALID_RESULT: "the result fails onnx's full check: {}",
    Symptom.REFUSED_RESULT: "onnxruntime refuses the result: {}",
    Symptom.OTHER_TYPE: "the interface changed: the value has the type {} and",
}


def _anchor_in(message: str, is_crash: bool) -> tuple[str, str]:
    """Returns the native place that a message names and the words after it, or else no place and the message."""
    frames = frames_of_death(message) if is_crash else frames_of_refusal(message)
    if not frames:
        return "", "" if is_crash else message
    location = f"{frames[-1].file.rpartition('/')[2]}:{frames[-1].line}"
    return frames[-1].anchor, message.partition(location)[2] or message


def _python_reason(file: str, function: str, statement: str, error: str, words: list[str]) -> Reason:
    """Returns the statement as the reason, so that its copy for another version of an operator is the same cause."""
    place, is_specific = f"{file}:{function.partition('.')[0]}", not _SHARED_FILE.match(f"{file}:{function}")
    if not statement.startswith(("raise", "assert")):
        return Reason(place, f"{error} {statement}", is_specific)
    if statement.endswith(")") and sum(word not in statement for word in words) > _WORDS_OF_A_DETAIL:
        return Reason(place, " ".join(words[:_WORDS_KEPT]))  # It passes on what other code has said.
    return Reason(place, statement, is_specific)


def _known_reason(message: str, is_crash: bool, of_binding: bool) -> Reason | None:
    """Returns the reason for a message that an importer's rules know, wherever it was raised."""
    if not is_crash and re.search(RULES.missing_operator, message):
        return Reason("", NO_SUCH_OPERATOR, has_one_site=False)
    if missing := re.search(rf"(?:{RULES.missing_kernel})(\w+)\(", message):
        return Reason(missing[1], NO_KERNEL, True, has_one_site=False)
    names = [name for name, pattern in RULES.causes if re.search(pattern, message)]
    names += ["binding lacks containers"] if of_binding and re.search("sequence|map|optional", message) else []
    return Reason("", names[0], True, has_one_site=False) if names else None


@lru_cache(1 << 15)
def read_reason(message: str, facts: Facts, anchor: str, is_crash: bool) -> Reason:
    """Returns the reason of a refusal or a crash. Where the message has words of ours, `facts` stand in for it."""
    if facts.symptom in _REASONS_OF_SYMPTOMS:
        return _REASONS_OF_SYMPTOMS[facts.symptom]
    if facts.quote:
        message = _WORDS_AROUND_A_QUOTE[facts.symptom].format(facts.quote)
    if known := _known_reason(message, is_crash, facts.symptom.is_binding_limit):
        return known
    named, rest = _anchor_in(message, is_crash)
    place = anchor or named
    words = gist(_DETAILS.sub("", rest)).split()
    text = " ".join(words[:_WORDS_KEPT])
    if python := re.fullmatch(r"([^:]*\.py):([^:]*):(.*)", place, re.DOTALL):
        return _python_reason(python[1], python[2], python[3], message.partition(":")[0], words)
    is_specific = bool(place) and not _SHARED_FILE.match(place)
    if len(words) > 1:  # A file's copies of one check, such as one for each dtype, are one cause.
        place = place.partition(":")[0]
    if is_specific or facts.symptom.is_binding_limit or (_ABOUT_NO_OPERATOR.search(message) and not is_crash):
        return Reason(place, text, True)
    node = re.match(rf"(?s).*(?:{RULES.own_node})(\w+)", message)
    return Reason(node[1] if node else place, text, bool(node))
