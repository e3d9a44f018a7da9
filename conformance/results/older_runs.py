"""Recovers the facts of a result that was stored before results had any, from the words that its release used.

Nothing else reads a message of the suite's own. These patterns describe files that exist, so they never change.
"""

import re
from contextlib import suppress

from conformance.failures.compare import facts_of_dtypes, symptom_of_element
from conformance.failures.verdicts import Verdict
from conformance.worker.facts import NO_FACTS, Facts, Symptom

_WRONG_ANSWERS = {
    r"a later run has changed it": Symptom.OVERWRITTEN_OUTPUT,
    r"a run has changed the input": Symptom.OVERWRITTEN_INPUT,
    r"right to float32 precision only": Symptom.FLOAT32_PRECISION,
    r"expected shape \[[^]]*\b0\b[^]]*\], got \[\]": Symptom.SCALAR_FOR_EMPTY,
}
_REFUSALS = {
    r"BindingLimit: a limit of the Python binding: it cannot (?P<quote>return .*)": Symptom.BINDING_OUTPUT_LIMIT,
    r"BindingLimit: a limit of the Python binding: it cannot (?P<quote>.*)": Symptom.BINDING_LIMIT,
    r"BindingLimit": Symptom.BINDING_LIMIT,
    r"the result fails onnx's full check: (?P<quote>.*)": Symptom.INVALID_RESULT,
    r"onnxruntime refuses the result: (?P<quote>.*)": Symptom.REFUSED_RESULT,
    r"the result calls the function .* and has lost its definition": Symptom.LOST_FUNCTION,
    r"the interface changed: it needs the new input": Symptom.NEW_INPUT,
    r"the interface changed: its outputs are": Symptom.OTHER_OUTPUTS,
    r"the interface changed: the input": Symptom.OTHER_INPUT_SHAPE,
    r"the interface changed: the value .* has the type (?P<quote>.*), and had": Symptom.OTHER_TYPE,
}


def _number(text: str) -> int | float | None:
    with suppress(ValueError):
        return int(text) if text.lstrip("-").isdecimal() else float(text)
    return None


def _of_wrong_answer(verdict: Verdict, message: str) -> Facts:
    facts = Facts(next((each for words, each in _WRONG_ANSWERS.items() if re.search(words, message)), Symptom.NONE))
    pair = re.search(r"expected (\S+), (got|inferred) (\S+)", message)
    if pair and verdict is Verdict.WRONG_DTYPE:
        facts = facts_of_dtypes(pair[1], pair[3]) if pair[2] == "got" else Facts(expected_dtype=pair[1])
    elif pair and verdict is Verdict.WRONG_VALUE and not facts.symptom:
        facts = Facts(symptom_of_element(_number(pair[1]), _number(pair[3])))
    place = None if facts.symptom.is_overwrite else re.match(r"(?:data set (\d+), )?output (\d+)", message)
    return facts._replace(wrong_output=(int(place[1] or 0), int(place[2]))) if place else facts


def _of_crash(message: str) -> Facts:
    if "memory cap" in message:
        return Facts(Symptom.MEMORY_CAP)
    death = re.match(r"\S+(?: \w+)? (?:died of|(?:died|exited) with) (SIG\w+|(?:signal|status) \w+)", message)
    return Facts(death=death[1]) if death else NO_FACTS


def facts_in(verdict: Verdict, message: str) -> Facts:
    if verdict.is_wrong_answer:
        return _of_wrong_answer(verdict, message)
    if verdict is Verdict.CRASH:
        return _of_crash(message)
    if verdict is Verdict.ACCEPTS_INVALID:
        return Facts(rule=message.partition("although ")[2])
    if verdict is Verdict.UNSCORED and message.startswith("disputed"):
        return Facts(Symptom.DISPUTED)
    for words, symptom in _REFUSALS.items() if verdict.is_refusal else ():
        if found := re.match(words, message, re.DOTALL):
            return Facts(symptom, found.groupdict().get("quote", ""))
    return NO_FACTS
