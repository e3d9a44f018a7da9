"""Puts the suite's own terms into plain words, for pages and bug reports."""

from dataclasses import replace

from conformance.core.dtypes import DTYPES
from conformance.core.result import Result
from conformance.failures.verdicts import Stage, Verdict
from conformance.findings.conditions import Condition, Test
from conformance.worker.elements import name_of

SOURCES = {
    "statement": "NumPy written from the spec",
    "stored": "the stored outputs",
    "onnxruntime": "onnxruntime with its optimizer off",
    "reference": "onnx.reference",
    "checker": "onnx's full check",
    "spec": "the spec",
}
LABELS = {
    "source": {
        "usual": "data operands are run-time inputs and parameters are constants",
        "inputs": "every operand is a run-time input",
        "init": "the operands after the first are initializers",
        "firstinit": "the first operand is an initializer",
        "constnode": "constants come from Constant nodes",
        "allconst": "every operand is constant",
        "fromshape": "a shape operand is computed with Shape",
        "oneinput": "one parameter is a run-time input",
        "folded": "one operand is computed from constants",
        "runtimeshape": "one operand's shape is known only at run time",
        "sameop": "one operand is made by the same operator",
        "chained": "the operator is applied twice in a row",
        "table": "the data is constant and a shape operand is computed with Shape",
    },
    "shapes": {
        "static": "all dims are fixed",
        "symbolic": "dims have names",
        "distinct": "equal dims have different names",
        "one": "a named dim is 1 at run time",
        "rankonly": "dims have neither size nor name",
        "allnamed": "every dim has a name, also one that never changes",
        "rerun": "a named dim grows, shrinks and returns to its first size",
    },
}
_STAGES = {Stage.IMPORT: "loading the model", Stage.COMPILE: "compiling the model", Stage.RUN: "running the model"}


def headline(importer: str, subject: str, verdict: Verdict) -> str:
    return f"{importer} {verdict.verb} {subject}"


def what_happens(result: Result) -> str:
    if result.verdict is Verdict.ACCEPTS_INVALID:
        return "The model breaks a rule of the ONNX specification, and no error is raised:"
    if result.stage not in _STAGES:
        return "The model runs without an error, and its outputs are wrong:"
    event = {Verdict.CRASH: "The process dies", Verdict.TIMEOUT: "The process hangs"}.get(
        result.verdict, "An error is raised"
    )
    return f"{event} while {_STAGES[result.stage]}:"


def labels_in(condition: Condition) -> dict[str, str]:
    """Returns the meaning of each label of the operator engine that the condition uses."""
    used = [(test.name, value) for term in condition.terms for test in term for value in test.values]
    return {f"{name}={value}": LABELS[name][value] for name, value in used if value in LABELS.get(name, ())}


def _spelled_out(test: Test) -> str:
    name, is_negated = test.name, test.relation == "≠"
    if test.relation not in ("=", "≠"):
        return f"the operator's version is {test.relation}{test.values[0]}" if name == "version" else str(test)
    if all(value in LABELS.get(name, ()) for value in test.values):
        meanings = " or ".join(LABELS[name][value] for value in test.values)
        return f"it is not so that {meanings}" if is_negated else meanings
    values = [name_of(DTYPES[value]) if value in DTYPES else f'"{value}"' for value in test.values]
    thing = {"dtype": "element type", "version": "operator's version", "opset": "opset"}.get(name, f"variant of {name}")
    return f"the {thing} is {'not ' * is_negated}{' or '.join(values)}"


def in_plain_words(condition: Condition) -> str:
    """Returns the condition for a reader who does not know the cases. The rule of an invalid one is stated apart."""
    if any(test.name == "fault" for term in condition.terms for test in term):
        condition = replace(condition, terms=(), strength="")
    return condition.worded(_spelled_out)
