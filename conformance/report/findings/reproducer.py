"""A folder that shows one failure without this suite: the model, its data, `reproduce.py` and `report.md`."""

import pprint
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from conformance.core.case import Case, Leeway, Unspecified, Value, Within
from conformance.core.description import Limits, RunDescription
from conformance.core.graph.types import symbol_sizes
from conformance.core.result import REFUSALS, Result
from conformance.corpus.folders import write_case
from conformance.judging.budget import Budget
from conformance.judging.evidence import Evidence
from conformance.report.findings import describe
from conformance.report.findings.markdown import block, inline
from conformance.report.findings.standalone import script_for
from conformance.worker.adapters import BUILT_IN

DataSets = Sequence[list[Value]]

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
_COMPANIONS = {"tvm": ("apache-tvm-ffi", "pytest"), "reference": ("pillow",)}
_START_SECONDS = 30
_HEADER = '''"""Reproduces the failure in report.md. It needs only numpy, onnx and the importer.

Exit status: 1 if it fails as described, 0 if it does not fail, and 2 for anything else.
The importer's own calls are in the class above `Importer =`. For a debugger, pass --attempt.
"""

'''


def headline(importer: str, subject: str, verdict: str) -> str:
    return f"{importer} {HEADLINES.get(verdict, f'has the verdict {verdict} on')} {subject}"


def limit_of(budget: Budget | Leeway, value: Value) -> Any:
    """Returns a budget as plain numbers in a dict, or a list with one for each item of a sequence."""
    if isinstance(value, list):
        return [limit_of(budget, item) for item in value]
    if isinstance(budget, Unspecified):
        ends = {"low": budget.low, "high": budget.high}
        return {name: None if end is None or np.isinf(end) else float(end) for name, end in ends.items()}
    if isinstance(budget, Within):
        return {"rtol": float(budget.rtol), "atol": float(budget.atol)} | ({"squeeze": 1} if budget.squeeze else {})
    if isinstance(value, dict) and all(isinstance(item, float | np.floating) for item in value.values()):
        value = np.array(list(value.values()), np.float32)
    if not isinstance(value, np.ndarray) or value.dtype.kind in "Obiu" or value.itemsize == 1:
        return {"rtol": 0.0, "atol": 0.0}
    # What is allowed is linear in the expected magnitude, so zero and the largest magnitude give both terms.
    sizes = np.abs(value.astype(np.complex128))
    peak = float(sizes[np.isfinite(sizes)].max(initial=0))
    atol, most = np.broadcast_to(budget.allowed(np.array([0, peak]).astype(value.dtype)), 2).tolist()
    return {"rtol": (most - atol) / peak if peak else 0.0, "atol": atol}


def _has_script(importer: str, about: RunDescription) -> bool:
    return importer in BUILT_IN and importer not in about.plugins


def _script(case: Case, evidence: Evidence, result: Result, limits: Limits) -> str:
    claim = {
        "verdict": "refused" if result.verdict in REFUSALS else result.verdict,
        "stage": result.stage,
        "message": result.message,
        "valid": case.invalid is None,
        "inputs": [tuple(port) for port in case.input_ports],
        "outputs": [tuple(port) for port in case.output_ports],
        "external": sorted(case.external),
        "sizes": [symbol_sizes(case.model.graph, feed) for feed in case.inputs],
        "limits": [
            [limit_of(*pair) for pair in zip(evidence.budgets, values, strict=True)] for values in evidence.expected
        ],
        "seconds": limits.seconds + _START_SECONDS,
        "memory": max(limits.memory, Limits.memory),
    }
    literal = pprint.pformat(claim, width=110, sort_dicts=False, compact=True)
    return _HEADER + script_for(result.importer).replace("{}  # filled in", literal, 1)


def requirements(importer: str, about: RunDescription) -> list[str]:
    """Returns what to install for `reproduce.py`, at the versions of the run."""
    packages = about.packages
    names = [*about.packages_of(importer), *(about.packages_of("checker") or ["onnx"]), "numpy"]
    names += [name for name in ("ml-dtypes", "protobuf", *_COMPANIONS.get(importer, ())) if name in packages]
    return [f"{name}=={packages[name]}" if name in packages else name for name in dict.fromkeys(names)]


def _values(title: str, names: Sequence[str], sets: DataSets) -> list[str]:
    lines = [
        f"{f'data set {index}: ' if len(sets) > 1 else ''}{name} = {describe.value_text(value)}"
        for index, values in enumerate(sets)
        for name, value in zip(names, values, strict=False)
    ]
    return [f"{title}:", block("\n".join(lines[:24]))] if lines else []


def bug_report(
    case: Case,
    expected: DataSets,
    result: Result,
    about: RunDescription,
    *,
    actual: DataSets = (),
    subject: str = "",
    condition: str = "",
) -> str:
    """Returns Markdown to paste into the importer's tracker."""
    operators = sorted(case.operators)
    subject = subject or ", ".join(operators[:4]) + (", ..." if len(operators) > 4 else "") or "a model without nodes"
    importer = f"{result.importer} {about.version_of(result.importer)}".strip()
    sources = "; ".join(SOURCES.get(name, name) for name in result.evidence.split("+") if name)
    parts = [f"# {inline(headline(importer, subject, result.verdict))}"]
    parts += [f"It fails {inline(condition)}."] if condition else []
    parts += ["## What happens", inline(f"{result.verdict} at the {result.stage} stage:"), block(result.message)]
    parts += _values("Actual outputs", [port.name for port in case.output_ports], actual)
    parts += ["## What should happen"]
    if case.invalid:
        parts += [inline(f"The model should be refused: {case.invalid.rule}. {case.invalid.spec}")]
        parts += [f"The fault is confirmed by: {inline(sources)}."] if sources else []
    else:
        parts += ["The model should run." + (f" The expected outputs are from: {inline(sources)}." if sources else "")]
        parts += _values("Expected outputs", [port.name for port in case.output_ports], expected)
    if links := [f"[{name}]({link})" for name in operators[:12] if (link := describe.spec_link(name))]:
        parts += [f"Specification: {', '.join(links)}"]
    parts += ["## The model", block(describe.model_text(case.model))]
    parts += _values("Inputs", [port.name for port in case.input_ports], [list(f.values()) for f in case.inputs])
    parts += ["## To reproduce"]
    if _has_script(result.importer, about):
        commands = f"pip install {' '.join(requirements(result.importer, about))}\npython reproduce.py"
        parts += ["In the attached folder:", block(commands, "sh"), "It exits with 1 if it fails as described."]
    else:
        parts += ["Load `model.onnx` from the attached folder, and run it on the inputs in `test_data_set_0`."]
    facts = [importer, about.system, f"Python {about.python or '?'}", about.cpu]
    facts += [f"{key}={value}" for key, value in about.settings.get(result.importer, {}).items()]
    parts += ["## Environment", inline(", ".join(filter(None, facts)))]
    parts += [f"Found by onnx-conformance, in the case {inline(case.id)}."]
    return "\n\n".join(parts) + "\n"


def write_reproducer(
    folder: Path,
    case: Case,
    evidence: Evidence,
    result: Result,
    about: RunDescription,
    *,
    actual: DataSets = (),
    subject: str = "",
    condition: str = "",
) -> str:
    """Writes the case as a test-data folder with `report.md` and, for a built-in importer, `reproduce.py`.

    The script holds the outputs to the budgets of `evidence`, as the verdict did. Returns the report's text.
    """
    write_case(folder, case, evidence.expected, {"evidence": [name for name in result.evidence.split("+") if name]})
    report = bug_report(case, evidence.expected, result, about, actual=actual, subject=subject, condition=condition)
    (folder / "report.md").write_bytes(report.encode())
    if _has_script(result.importer, about):
        (folder / "reproduce.py").write_bytes(_script(case, evidence, result, about.limits).encode())
    else:
        (folder / "reproduce.py").unlink(missing_ok=True)
    return report
