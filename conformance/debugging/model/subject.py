"""From the command line's MODEL and options to a case that the oracles accept, or to the reason why not."""

from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from conformance.core.case import Case, Value
from conformance.core.description import Limits
from conformance.core.errors import SuiteError
from conformance.core.graph.types import Types, dims_of
from conformance.core.graph.walk import runtime_inputs
from conformance.core.skeleton import skeleton
from conformance.core.text import count, one_line
from conformance.debugging.model import draws, flaws, inputs, loading
from conformance.debugging.model.overrides import Overrides, overrides_of
from conformance.debugging.model.sizes import open_sizes, sizes_text
from conformance.failures.budgets import Within
from conformance.failures.verdicts import Stage
from conformance.judging.inspector import Inspector
from conformance.judging.model_judge import limits_for
from conformance.judging.oracles import RUNTIMES, Oracles
from conformance.judging.tolerance import arrays_in, has_nan
from conformance.supervision import scratch
from conformance.supervision.outcome import Outcome

_WIDTH = 600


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
    """The values of these inputs are ours, in at least one data set."""
    draw_types: Types = field(default_factory=dict)
    """With these types, `with_fixed_draws` makes the same draws in a changed model."""
    warnings: Sequence[str] = ()
    stale: Sequence[str] = ()
    """A run contradicts the declared shapes of these values."""
    invented_sizes: Mapping[str, int] = field(default_factory=dict)
    """The user did not choose these sizes of the first data set."""


class _DataSet(NamedTuple):
    feed: dict[str, Value]
    problem: str = ""
    warning: str = ""


def _rejects_inputs(outcome: Outcome) -> bool:
    return outcome.stage is Stage.RUN and outcome.status == "refused"


def _objection(case: Case, outcome: Outcome) -> str:
    """Says why a data set tells little. NaN and empty outputs would let a wrong importer pass, or fail a right one."""
    if outcome.status != "ran":
        return f"the model does not run: {one_line(outcome.message)}"
    for value, declared in zip(outcome.outputs[0], case.model.graph.output, strict=False):
        sizes = zip(dims_of(declared.type) or (), getattr(value, "shape", ()), strict=False)
        if any(isinstance(dim, int) and dim != size for dim, size in sizes):  # often a batch of 1 left from the export
            return f"the output {declared.name!r} goes against its declared shape"
    if has_nan(outcome.outputs):
        return "the outputs have NaN"
    return "" if any(array.size for array in arrays_in(outcome.outputs)) else "the outputs are empty"


def _fallback_warning(first: Case, chosen: Case, objection: str) -> str:
    before, after = (open_sizes(case.model.graph, case.inputs[0]) for case in (first, chosen))
    ones = [name for name, size in after.items() if size == 1 != before[name]]
    why = f"With {sizes_text(before)}, {objection}"
    return f"{', '.join(ones)} fell back to size 1, which tests little: give --dim or --shape. {why}" if ones else ""


def _completed(case: Case, inspector: Inspector, types: Types, given: Overrides) -> _DataSet:
    """Returns the first invented data set that an oracle accepts, or else one with the reason why none does."""
    runtime, tried = RUNTIMES[0], list[tuple[Case, Outcome]]()
    for feed in inputs.attempts(case.model.graph, types, given):
        attempt = replace(case, inputs=(dict(feed),), stated=None)
        if case.invalid:
            return _DataSet(attempt.inputs[0])
        outcome = inspector.ask(attempt, runtime)
        # NumPy lets much through, so onnx.reference decides only where onnxruntime cannot.
        if runtime == RUNTIMES[0] and outcome.status != "ran" and not _rejects_inputs(outcome):
            runtime = RUNTIMES[1]
            outcome = inspector.ask(attempt, runtime)
        tried.append((attempt, outcome))
        if not _objection(attempt, outcome) or not (outcome.status == "ran" or _rejects_inputs(outcome)):
            break
    first, outcome = tried[0]
    if ran := [pair for pair in tried if pair[1].status == "ran"]:
        chosen = (ran[0] if _objection(*ran[-1]) else ran[-1])[0]
        return _DataSet(chosen.inputs[0], warning=_fallback_warning(first, chosen, _objection(first, outcome)))
    if not _rejects_inputs(outcome) or len(given.values) == len(first.inputs[0]):
        return _DataSet(first.inputs[0])  # the inputs are not in doubt, so the evidence says what is
    why = "the oracles reject the invented inputs, so no importer is judged. Give --shape, --dim or --input"
    return _DataSet(first.inputs[0], f"{why}. {one_line(outcome.message, _WIDTH)}")


def _over_stored_inputs(case: Case, given: Sequence[Overrides]) -> list[Overrides]:
    """Adds what a folder's data sets hold, unless the options change a size or a value. Then the first one serves."""
    if not any(each.sizes or each.shapes or each.values for each in given):
        stated = [each.expected for each in given] if given[0].expected else case.stated or [None] * len(case.inputs)
        if len(stated) != len(case.inputs):
            raise SuiteError(f"the folder has {count(len(case.inputs), 'data set')}, so give --expected once for each")
        return [Overrides(values=feed, expected=values) for feed, values in zip(case.inputs, stated, strict=True)]
    declared, merged = {value.name: dims_of(value.type) or () for value in case.model.graph.input}, []
    for each in given:
        resized = each.sizes.keys() - {dim for name in each.values for dim in declared[name]}
        kept = {} if resized else {name: value for name, value in case.inputs[0].items() if name not in each.shapes}
        merged.append(replace(each, values={**kept, **each.values}))
    return merged


def _with_inputs(start: Subject, given: Sequence[Overrides]) -> Subject:
    case, inspector = start.case, start.inspector
    given = _over_stored_inputs(case, given) if case.inputs else given
    names = [value.name for value in runtime_inputs(case.model.graph)]
    invented = [name for name in names if any(name not in each.values for each in given)]
    stated = tuple(each.expected for each in given if each.expected is not None) or None
    if stated and invented:
        raise SuiteError(f"--expected needs the inputs that gave those outputs, and {', '.join(invented)} is not given")
    random = not case.operators.isdisjoint(draws.RANDOM)
    types = inspector.inferred(skeleton(case)) if random or invented else {}
    fixed = draws.with_fixed_draws(case, types)
    sets = [
        _completed(fixed, inspector, types, g) if invented else _DataSet({n: g.values[n] for n in names}) for g in given
    ]
    fixed = replace(fixed, inputs=tuple(each.feed for each in sets), stated=None if random else stated)
    problem = next((each.problem for each in sets if each.problem), "")
    if not problem and not case.invalid and not fixed.stated and inspector.run(fixed).status != "ran":
        problem = one_line(inspector.expect(fixed).problem, _WIDTH)
    warnings = [*dict.fromkeys(each.warning for each in sets if each.warning)]
    warnings += ["the expected outputs are left out, since they came from other random draws"] * bool(random and stated)
    chosen = {*given[0].sizes, *open_sizes(case.model.graph, dict.fromkeys(names) | dict(given[0].values))}
    chosen |= {f"{name}[{axis}]" for name, shape in given[0].shapes.items() for axis in range(len(shape))}
    return replace(
        start,
        case=fixed,
        original=replace(case, inputs=fixed.inputs, stated=None) if random else fixed,
        problem=problem,
        invented=invented,
        draw_types=types,
        warnings=warnings,
        invented_sizes={k: n for k, n in open_sizes(case.model.graph, sets[0].feed).items() if k not in chosen},
    )


def subject_of(
    case: Case, given: Sequence[Overrides], strict: Inspector, limits: Limits, sources: list[Path]
) -> Subject:
    """A model that breaks a rule of the checker is judged with a warning, if onnxruntime runs it as it is."""
    lenient = Inspector(strict.oracles, strict.tolerance, lenient=True)

    def runs(case: Case) -> bool:
        return strict.oracles.execute(RUNTIMES[0], case).status == "ran"

    invalidity = "" if case.invalid else flaws.invalidity(case, strict)
    refused = Subject(case, case, strict, limits, sources, invalidity)
    if invalidity and not runs(replace(case, inputs=())):
        return refused
    subject = _with_inputs(Subject(case, case, lenient if invalidity else strict, limits, sources), given)
    if invalidity and not subject.problem and not runs(subject.case):
        return refused
    if subject.problem or case.invalid:
        return replace(subject, problem="; ".join(filter(None, [invalidity, subject.problem])))
    stale = flaws.stale_declarations(subject.case, subject.inspector)
    judged = (
        f"{invalidity.rstrip('.')}. onnxruntime runs it, so it is judged, but an importer has the right to refuse it"
    )
    warnings = [judged] * bool(invalidity) + ([flaws.stale_warning(stale)] if stale else []) + [*subject.warnings]
    inspector = lenient if stale else subject.inspector
    return replace(subject, inspector=inspector, warnings=warnings, stale=[each.name for each in stale])


def _tolerance(options: Namespace) -> Within | None:
    if options.rtol is None and options.atol is None:
        return None
    rtol, atol = options.rtol or 0, options.atol or 0
    return Within(f"within your --rtol {rtol:g} and --atol {atol:g}", rtol, atol)


@contextmanager
def open_subject(options: Namespace) -> Iterator[Subject]:
    """`options` has those of `conformance.cli.options.MODEL`. A file that is no model raises a SuiteError."""
    with ExitStack() as stack:
        case, sources = loading.load(Path(options.model), Path(stack.enter_context(scratch.folder())))
        given = overrides_of(options, case.model.graph)
        scaled = limits_for(case)
        limits = Limits(options.case_timeout or scaled.seconds, (options.case_memory or 0) << 20 or scaled.memory)
        inspector = Inspector(stack.enter_context(closing(Oracles(limits.at_least(scaled)))), _tolerance(options))
        yield subject_of(case, given, inspector, limits, [*sources, *(path for each in given for path in each.files)])
