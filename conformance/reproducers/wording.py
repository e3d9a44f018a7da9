"""The suite's own terms in plain words, for pages and bug reports."""

import re

from conformance.core.dtypes import DTYPES, name_of
from conformance.core.result import Result
from conformance.findings.causes import ON_INVALID

HEADLINES = {
    "wrong-value": "gives wrong values for",
    "wrong-shape": "gives a wrong shape for",
    "wrong-dtype": "gives a wrong dtype for",
    "crash": "crashes on",
    "timeout": "hangs on",
    "accepts-invalid": "accepts an invalid form of",
    "error": "fails on",
    "unsupported": "lacks support for",
}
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
_STAGES = {"import": "loading the model", "compile": "compiling the model", "run": "running the model"}
_TEST = re.compile(r"\b(\w+)(=|≠| in (?=\{)| not in )(\{[^}]*\}|[^\s,]+)")


def headline(importer: str, subject: str, verdict: str) -> str:
    return f"{importer} {HEADLINES.get(verdict, f'has the verdict {verdict} on')} {subject}"


def what_happens(result: Result) -> str:
    if result.verdict == "accepts-invalid":
        return "The model breaks a rule of the ONNX specification, and no error is raised:"
    if result.stage not in _STAGES:
        return "The model runs without an error, and its outputs are wrong:"
    event = {"crash": "The process dies", "timeout": "The process hangs"}.get(result.verdict, "An error is raised")
    return f"{event} while {_STAGES[result.stage]}:"


def labels_in(condition: str) -> dict[str, str]:
    """Returns the meaning of each label of the operator engine that the condition uses."""
    tests = [(name, value) for name, _, values in _TEST.findall(condition) for value in re.findall(r"\w+", values)]
    return {f"{name}={value}": LABELS[name][value] for name, value in tests if value in LABELS.get(name, ())}


def _spelled_out(test: re.Match[str]) -> str:
    name, is_negated, values = test[1], test[2] in ("≠", " not in "), test[3].strip("{}").split(", ")
    if all(value in LABELS.get(name, ()) for value in values):
        meanings = " or ".join(LABELS[name][value] for value in values)
        return f"it is not so that {meanings}" if is_negated else meanings
    values = [name_of(DTYPES[value]) if value in DTYPES else f'"{value}"' for value in values]
    thing = {"dtype": "element type", "version": "operator's version", "opset": "opset"}.get(name, f"variant of {name}")
    return f"the {thing} is {'not ' * is_negated}{' or '.join(values)}"


def in_plain_words(condition: str) -> str:
    """Returns the condition for a reader who does not know the cases. The rule of an invalid one is stated apart."""
    if re.search(r"\bfault\b", condition):
        return condition.partition(", ")[0] if condition.startswith(ON_INVALID) else ""
    return re.sub(r"\bversion(?=[≤≥])", "the operator's version is ", _TEST.sub(_spelled_out, condition))
