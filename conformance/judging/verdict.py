"""From an importer's outcome and a case's evidence to a verdict. Pure."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from conformance.core.case import Case, Unspecified, Value
from conformance.core.graph.types import symbol_sizes
from conformance.core.result import FAILURES, Result
from conformance.judging.compare import compare, kind_of
from conformance.judging.evidence import Evidence
from conformance.supervision.supervisor import Outcome
from conformance.worker.adapter import BindingLimit
from conformance.worker.wire import Inferred

_VERDICTS = {
    "refused": "error",
    "unsupported": "unsupported",
    "crash": "crash",
    "timeout": "timeout",
    "fault": "harness-error",
}


class _Judgement(NamedTuple):
    verdict: str
    stage: str
    message: str = ""


_NEED_NOT_REFUSE = _Judgement("unscored", "import", "an optimizer need not refuse an invalid model")


def _before_running(case: Case, evidence: Evidence, onnx: Mapping[str, Any] | None) -> _Judgement | None:
    if evidence.fault:
        return _Judgement("harness-error", "import", evidence.fault)
    if evidence.problem:
        return _Judgement("unscored", "import", evidence.problem)
    if onnx:
        needs = [f"IR version {case.model.ir_version}"] if case.model.ir_version > onnx["ir"] else []
        for opset in case.model.opset_import:
            domain = "" if opset.domain == "ai.onnx" else opset.domain
            if opset.version > onnx["opsets"].get(domain, opset.version):
                needs.append(f"{opset.domain or 'ai.onnx'} opset {opset.version}")
        if needs:
            return _Judgement("unscored", "import", f"onnx {onnx['version']} predates {' and '.join(needs)}")
    return None


def _with_sizes(case: Case, outputs: Sequence[list[Value]]) -> Iterator[list[Value]]:
    """Yields the inferred shapes of each data set, with the inputs' symbols replaced by their sizes."""
    for feed, values in zip(case.inputs, outputs, strict=True):
        sizes = symbol_sizes(case.model.graph, feed)
        yield [
            v._replace(dims=[sizes.get(d, d) for d in v.dims]) if isinstance(v, Inferred) and v.dims else v
            for v in values
        ]


def _of_valid(case: Case, evidence: Evidence, importer: str, outcome: Outcome) -> _Judgement:
    if outcome.status != "ran":
        return _Judgement(_VERDICTS[outcome.status], outcome.stage, outcome.message)
    if importer == "reference" and list(evidence.sources) == ["reference"]:
        return _Judgement("unscored", "compare", "onnx.reference is the only source of the expected values")
    outputs = list(_with_sizes(case, outcome.outputs)) if importer == "checker" else outcome.outputs
    if mismatch := compare(evidence.expected, outputs, evidence.budgets):
        single = f" (one source only: {evidence.sources[0]})" if len(evidence.sources) == 1 else ""
        return _Judgement(mismatch.verdict, "compare", mismatch.message + single)
    if outcome.overwritten:
        return _Judgement("wrong-value", "compare", outcome.overwritten)
    reasons = sorted({budget.reason for budget in evidence.budgets if isinstance(budget, Unspecified)})
    return _Judgement("pass", "compare", f"not judged on value: {'; '.join(reasons)}" if reasons else "")


def _outline(value: Value) -> str:
    return f"shape {list(value.shape)}" if hasattr(value, "shape") else kind_of(value)


def _of_invalid(case: Case, evidence: Evidence, importer: str, outcome: Outcome, twin: Outcome | None) -> _Judgement:
    assert case.invalid
    if outcome.status == "ran":
        if importer != "checker":
            returned = ", ".join(map(_outline, outcome.outputs[0])) or "nothing"
            return _Judgement("accepts-invalid", "run", f"returned {returned}, although {case.invalid.rule}")
        if evidence.visible_at_import:
            return _Judgement("accepts-invalid", "import", f"accepted, although {case.invalid.rule}")
        return _Judgement("unscored", "import", "only run-time data shows the fault")
    if outcome.status not in ("refused", "unsupported"):
        return _Judgement(_VERDICTS[outcome.status], outcome.stage, outcome.message)
    if twin is None and outcome.status == "unsupported":
        return _Judgement("unscored", outcome.stage, f"refused as unsupported, not as invalid: {outcome.message}")
    if twin is not None and twin.status != "ran":
        return _Judgement("unscored", outcome.stage, f"its valid twin does not run either: {twin.message}")
    if outcome.message.startswith(BindingLimit.__name__):
        return _Judgement("unscored", outcome.stage, f"the importer never got to see the fault: {outcome.message}")
    return _Judgement("pass", outcome.stage, outcome.message)


def _not_the_optimizers(case: Case, evidence: Evidence, outcome: Outcome) -> _Judgement | None:
    """Returns why an outcome says nothing about the optimizer, if that is so."""
    known = outcome.optimized
    if known is None or outcome.status == "fault":
        return None
    if case.invalid:
        return _NEED_NOT_REFUSE

    def mismatch(outputs: Sequence[list[Value]]) -> str:
        found = compare(evidence.expected, outputs, evidence.budgets) if evidence.expected and outputs else None
        return found.message if found else ""

    if wrong := mismatch(known.control):
        return _Judgement("unscored", "import", f"onnxruntime gets the original wrong: {wrong}")
    doubt = mismatch(outcome.outputs) if outcome.status == "ran" else outcome.message
    if doubt and known.gap:
        return _Judgement("unscored", outcome.stage, known.gap)
    if doubt and known.second_opinion and not mismatch(known.second_opinion):
        return _Judgement("unscored", "compare", f"the result is right in onnx.reference only: {doubt}")
    return None


def without_running(
    case: Case, evidence: Evidence, importer: str, onnx: Mapping[str, Any] | None, optimizes: bool = False
) -> Result | None:
    """Returns the result if no outcome could change it. `onnx` describes the importer's onnx package, if any."""
    found = _before_running(case, evidence, onnx) or (_NEED_NOT_REFUSE if optimizes and case.invalid else None)
    return Result(case.id, case.digest, importer, *found, evidence="+".join(evidence.sources)) if found else None


def judge(
    case: Case, evidence: Evidence, importer: str, outcome: Outcome, twin: Outcome | None = None, until: str = "run"
) -> Result:
    """Returns the result for an outcome. Getting past `until`, "import" or "compile", is a pass at that stage."""
    if excuse := _not_the_optimizers(case, evidence, outcome):
        found = excuse
    elif outcome.import_only and case.invalid:
        found = _Judgement("unscored", "import", "only the import was judged: running it might still be refused")
    elif outcome.import_only:
        found = _Judgement("pass", "import", "only the import was judged: no output was computed or compared")
    elif outcome.status == "ran" and until != "run":
        found = _Judgement("pass", until)
    elif case.invalid:
        found = _of_invalid(case, evidence, importer, outcome, twin)
    else:
        found = _of_valid(case, evidence, importer, outcome)
    result = Result(case.id, case.digest, importer, *found, round(outcome.seconds, 4), "+".join(evidence.sources))
    if outcome.optimized:
        result = replace(result, changed=outcome.optimized.changed)
    return replace(result, site=outcome.site, anchor=outcome.anchor) if result.verdict in FAILURES else result
