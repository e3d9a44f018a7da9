"""From an importer's outcome and a case's evidence to a verdict. Pure."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from conformance.authoring.case import Case, Leeway, Unspecified, Value, runtime_inputs
from conformance.execution.supervisor import Outcome
from conformance.judging.budget import Budget
from conformance.judging.compare import compare, kind_of
from conformance.judging.evidence import Evidence
from conformance.worker.adapter import BindingLimit
from conformance.worker.wire import Inferred

_VERDICTS = {
    "refused": "error",
    "unsupported": "unsupported",
    "crash": "crash",
    "timeout": "timeout",
    "fault": "harness-error",
}


class Judgement(NamedTuple):
    verdict: str
    stage: str
    message: str = ""


def before_running(case: Case, evidence: Evidence, onnx: Mapping[str, Any] | None) -> Judgement | None:
    """The verdict where no outcome could change it. `onnx` describes the importer's onnx package, if any."""
    if evidence.fault:
        return Judgement("harness-error", "import", evidence.fault)
    if evidence.problem:
        return Judgement("unscored", "import", evidence.problem)
    if onnx:
        needs = [f"IR version {case.model.ir_version}"] if case.model.ir_version > onnx["ir"] else []
        for opset in case.model.opset_import:
            domain = "" if opset.domain == "ai.onnx" else opset.domain
            if opset.version > onnx["opsets"].get(domain, opset.version):
                needs.append(f"{opset.domain or 'ai.onnx'} opset {opset.version}")
        if needs:
            return Judgement("unscored", "import", f"onnx {onnx['version']} predates {' and '.join(needs)}")
    return None


def _with_sizes(case: Case, outputs: Sequence[list[Value]]) -> list[list[Value]]:
    """Inferred shapes with each input's symbols replaced by their sizes in the data set."""
    bound = []
    for feed, values in zip(case.inputs, outputs, strict=True):
        sizes = {
            dim.dim_param: size
            for value in runtime_inputs(case.model.graph)
            for dim, size in zip(value.type.tensor_type.shape.dim, getattr(feed[value.name], "shape", ()), strict=False)
            if dim.dim_param
        }
        bound.append(
            [
                v._replace(dims=[sizes.get(d, d) for d in v.dims]) if isinstance(v, Inferred) and v.dims else v
                for v in values
            ]
        )
    return bound


def of_valid(
    case: Case, evidence: Evidence, budgets: Sequence[Budget | Leeway], importer: str, outcome: Outcome
) -> Judgement:
    if outcome.status != "ran":
        return Judgement(_VERDICTS[outcome.status], outcome.stage, outcome.message)
    if importer == "reference" and list(evidence.sources) == ["reference"]:
        return Judgement("unscored", "compare", "onnx.reference is the only source of the expected values")
    outputs = _with_sizes(case, outcome.outputs) if importer == "checker" else outcome.outputs
    if mismatch := compare(evidence.expected, outputs, budgets):
        single = f" (one source only: {evidence.sources[0]})" if len(evidence.sources) == 1 else ""
        return Judgement(mismatch.verdict, "compare", mismatch.message + single)
    reasons = sorted({budget.reason for budget in budgets if isinstance(budget, Unspecified)})
    return Judgement("pass", "compare", f"not judged on value: {'; '.join(reasons)}" if reasons else "")


def _outline(value: Value) -> str:
    return f"shape {list(value.shape)}" if hasattr(value, "shape") else kind_of(value)


def of_invalid(case: Case, evidence: Evidence, importer: str, outcome: Outcome, twin: Outcome | None) -> Judgement:
    assert case.invalid
    if outcome.status == "ran":
        if importer != "checker":
            returned = ", ".join(map(_outline, outcome.outputs[0])) or "nothing"
            return Judgement("accepts-invalid", "run", f"returned {returned}, although {case.invalid.rule}")
        if evidence.visible_at_import:
            return Judgement("accepts-invalid", "import", f"accepted, although {case.invalid.rule}")
        return Judgement("unscored", "import", "only run-time data shows the fault")
    if outcome.status not in ("refused", "unsupported"):
        return Judgement(_VERDICTS[outcome.status], outcome.stage, outcome.message)
    if twin is None and outcome.status == "unsupported":
        return Judgement("unscored", outcome.stage, f"refused as unsupported, not as invalid: {outcome.message}")
    if twin is not None and twin.status != "ran":
        return Judgement("unscored", outcome.stage, f"its valid twin does not run either: {twin.message}")
    if outcome.message.startswith(BindingLimit.__name__):
        return Judgement("unscored", outcome.stage, f"the importer never got to see the fault: {outcome.message}")
    return Judgement("pass", outcome.stage, outcome.message)
