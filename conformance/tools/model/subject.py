"""From the command line's MODEL and options to a case that the oracles accept, or to the reason why not."""

import re
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import onnx

from conformance.core.case import Case
from conformance.core.description import Limits
from conformance.core.graph.types import Types, dims_of
from conformance.core.graph.walk import all_nodes, opset_of
from conformance.core.skeleton import rebuilt, skeleton
from conformance.execution import scratch
from conformance.execution.supervisor import Outcome
from conformance.judging.inspector import Inspector
from conformance.judging.model_judge import limits_for
from conformance.judging.oracles import RUNTIMES, Oracles
from conformance.judging.tolerance import arrays_in, has_nan
from conformance.tools.model import draws, inputs, loading
from conformance.tools.model.overrides import Overrides, overrides_of


@dataclass(frozen=True)
class Subject:
    case: Case
    """This is what is judged: the model with its inputs, and with fixed draws for its random operators."""
    original: Case
    """This is the same with the random operators, and `case` itself if there are none."""
    inspector: Inspector
    limits: Limits
    """The importers get these limits: the user's, or else ones scaled to the model."""
    sources: Sequence[Path]
    """These are the user's files, which must never be written."""
    problem: str = ""
    """This line says why no importer can be judged: the model is invalid, or no oracle runs it."""
    invented: Sequence[str] = ()
    """The values of these inputs are ours."""
    draw_types: Types = field(default_factory=dict)
    """With these types, `with_fixed_draws` makes the same draws in a changed model."""


def _flat(message: str) -> str:
    return " ".join(message.split())[:600]


def _invalidity(model: onnx.ModelProto, message: str) -> str:
    """Returns the checker's first complaint. That gives a node by its name only, which many do not have."""
    first = re.sub(r"^\w+Error: (\[\w+\] Inference error\(s\): )?", "", message)
    first = _flat(re.split(r"\n(?=\(op_type:)", first)[0])
    if match := re.search(r"node name: #(\d+)#|[Nn]ame: #(\d+)#", first):
        node = all_nodes(model)[int(match[1] or match[2])]
        first = re.sub(r"\(op_type:\w+, node name: #\d+#\): |==> Context: Bad node spec.*|\[\w+Error\] ", "", first)
        name = f"named {node.name!r}" if node.name else f"that gives {next(iter(node.output), '')!r}"
        return f"at the {node.op_type} node {name}: {re.sub(r'#[0-9]+#', '', first).strip()}"
    return first


def invalidity(case: Case, inspector: Inspector) -> str:
    """Returns the node and the rule, if onnx's full check refuses the model."""
    outcome = inspector.ask(case, "checker")
    if outcome.status == "ran":
        return ""
    if outcome.status not in ("refused", "unsupported"):
        return f"onnx's checker fails on the model: {_flat(outcome.message)}"
    if case.model.ir_version > onnx.IR_VERSION or opset_of(case.model) > onnx.defs.onnx_opset_version():
        return f"the model is newer than the suite's onnx {onnx.__version__}: {_flat(outcome.message)}"
    numbered = skeleton(case)
    for number, node in enumerate(all_nodes(numbered)):
        node.name = f"#{number}#"
    again = inspector.ask(rebuilt(case, numbered, ()), "checker")
    return f"the model is invalid: {_invalidity(case.model, again.message or outcome.message)}"


def _is_telling(case: Case, outcome: Outcome) -> bool:
    """NaN and empty outputs would let a wrong importer pass, or fail a right one."""
    for value, declared in zip(outcome.outputs[0], case.model.graph.output, strict=False):
        sizes = zip(dims_of(declared.type) or (), getattr(value, "shape", ()), strict=False)
        if any(isinstance(dim, int) and dim != size for dim, size in sizes):  # often a batch of 1 left from the export
            return False
    return any(array.size for array in arrays_in(outcome.outputs)) and not has_nan(outcome.outputs)


def _rejects_inputs(outcome: Outcome) -> bool:
    return outcome.stage == "run" and outcome.status == "refused"


def _with_inputs(case: Case, inspector: Inspector, types: Types, given: Overrides) -> tuple[Case, str]:
    """Returns the case with the first invented data set that an oracle accepts, or else with the reason."""
    runtime, fallback, rejected = RUNTIMES[0], None, list[tuple[Case, Outcome]]()
    for feed in inputs.attempts(case.model.graph, types, given):
        tried = replace(case, inputs=(dict(feed),), stated=None)
        if case.invalid:
            return tried, ""
        outcome = inspector.ask(tried, runtime)
        # NumPy lets much through, so onnx.reference decides only where onnxruntime cannot.
        if runtime == RUNTIMES[0] and outcome.status != "ran" and not _rejects_inputs(outcome):
            runtime = RUNTIMES[1]
            outcome = inspector.ask(tried, runtime)
        if outcome.status == "ran" and _is_telling(tried, outcome):
            return tried, ""
        if outcome.status == "ran":
            fallback = fallback or tried
        else:
            rejected.append((tried, outcome))
            if not _rejects_inputs(outcome):
                break
    if fallback:
        return fallback, ""
    tried, outcome = rejected[0]
    if not _rejects_inputs(outcome) or len(given.values) == len(tried.inputs[0]):
        return tried, ""  # the inputs are not in doubt, so the evidence says what is
    why = "the oracles reject the invented inputs, so no importer is judged. Give --shape, --dim or --input"
    return tried, f"{why}. {_flat(outcome.message)}"


def subject_of(case: Case, given: Overrides, inspector: Inspector, limits: Limits, sources: list[Path]) -> Subject:
    problem = "" if case.invalid else invalidity(case, inspector)
    own = bool(case.inputs) and not (given.sizes or given.shapes or given.values)
    if problem:
        return Subject(case, case, inspector, limits, sources, problem)
    random = not case.operators.isdisjoint(draws.RANDOM)
    types = inspector.inferred(skeleton(case)) if random or not own else {}
    fixed, invented = draws.with_fixed_draws(case, types), []
    if not own:
        if case.inputs and not given.sizes.keys() - {d for n in given.values for d in dims_of(types[n]) or ()}:
            kept = {name: value for name, value in case.inputs[0].items() if name not in given.shapes}
            given = replace(given, values={**kept, **given.values})
        fixed, problem = _with_inputs(fixed, inspector, types, given)
        invented = [name for name in fixed.inputs[0] if name not in given.values]
    if not problem and not case.invalid and inspector.run(fixed).status != "ran" and not fixed.stated:
        problem = _flat(inspector.expect(fixed).problem)
    original = replace(case, inputs=fixed.inputs, stated=None) if random else fixed
    return Subject(fixed, original, inspector, limits, sources, problem, invented, types)


@contextmanager
def open_subject(options: Namespace) -> Iterator[Subject]:
    """`options` has those of `conformance.cli.options.MODEL`. A file that is no model raises a SuiteError."""
    with ExitStack() as stack:
        case, sources = loading.load(Path(options.model), Path(stack.enter_context(scratch.folder())))
        given = overrides_of(options, case.model.graph)
        scaled = limits_for(case)
        limits = Limits(options.case_timeout or scaled.seconds, (options.case_memory or 0) << 20 or scaled.memory)
        inspector = Inspector(stack.enter_context(closing(Oracles(limits.at_least(scaled)))))
        yield subject_of(case, given, inspector, limits, [*sources, *given.files])
