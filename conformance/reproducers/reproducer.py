"""A folder that shows one failure without this suite: the model, its data, `reproduce.py` and `report.md`."""

import pprint
from pathlib import Path

from conformance.core.case import Case
from conformance.core.description import Limits, RunDescription
from conformance.core.graph.types import symbol_sizes
from conformance.core.result import REFUSALS, Result
from conformance.corpus.folders import write_case
from conformance.judging.evidence import Evidence
from conformance.reproducers.bug_report import Notes, bug_report, has_script
from conformance.reproducers.standalone import script_for
from conformance.reproducers.tolerances import limit_of

_START_SECONDS = 30
_HEADER = '''"""Reproduces the failure in report.md. It needs only numpy, onnx and the importer.
An optimizer's script also needs onnxruntime.

Exit status: 1 if it fails as described, 0 if it does not fail, and 2 for anything else.
The importer's own calls are in the class above `Importer =`. For a debugger, pass --attempt.
"""

'''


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


def write_reproducer(
    folder: Path, case: Case, evidence: Evidence, result: Result, about: RunDescription, notes: Notes | None = None
) -> str:
    """Writes the case as a test-data folder with `report.md` and, for a built-in importer, `reproduce.py`.

    The script holds the outputs to the budgets of `evidence`, as the verdict did. Returns the report's text.
    """
    write_case(folder, case, evidence.expected, {"evidence": [name for name in result.evidence.split("+") if name]})
    report = bug_report(case, evidence.expected, result, about, notes or Notes())
    (folder / "report.md").write_bytes(report.encode())
    if has_script(result.importer, about):
        (folder / "reproduce.py").write_bytes(_script(case, evidence, result, about.limits).encode())
    else:
        (folder / "reproduce.py").unlink(missing_ok=True)
    return report
