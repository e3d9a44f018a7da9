"""An operator's definition, and the cases that it expands into."""

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Literal

import numpy as np
from onnx import AttributeProto, ValueInfoProto

from conformance.authoring import registry
from conformance.authoring.cover import Row
from conformance.authoring.draw import Draw
from conformance.authoring.operators.assemble import (
    SCAFFOLDING,
    add_to_first_output,
    assemble,
    declare,
    declare_like,
    inferred_outputs,
)
from conformance.authoring.operators.context import Call, Context, Operand
from conformance.authoring.operators.data_sets import data_sets
from conformance.authoring.operators.effects import Effects
from conformance.authoring.operators.expansions import (
    BOUND,
    JOINT,
    MARKS,
    OPERAND,
    OUTPUTS,
    PAIRWISE,
    PREFIXES,
    RANGE,
    WIDE,
    Expansions,
    with_operands,
    with_outputs,
)
from conformance.authoring.operators.joint import JointSettings
from conformance.authoring.operators.layout import SHAPES, SOURCES, Layout, TableChanges, WrongVersion, bind, lay_out
from conformance.authoring.operators.outlines import Outlines
from conformance.authoring.operators.pairwise import Pairwise
from conformance.authoring.operators.plan import Plan
from conformance.authoring.operators.pr_tier import PrTier
from conformance.authoring.operators.schemas import USUAL_OPSET, Version, in_force, versions_of
from conformance.authoring.operators.values import around_bounds, past_range, with_integers, with_wide_range
from conformance.authoring.operators.variations import Variations
from conformance.authoring.statement import as_outputs, narrowed, widened
from conformance.core.case import Case, DefinitionError, Entry, Family, Invalid, NotApplicable, Tier, Value, check_id
from conformance.core.dtypes import DTYPES, as_dtype
from conformance.core.errors import unknown
from conformance.core.graph.types import port_of

Function = Callable[..., Call]
ShownBy = Literal["node", "shape", "value", "data"]
_VIEWS: dict[ShownBy, list[Row]] = {
    "node": [{}],
    "shape": [{}, {"shapes": "rankonly"}],
    "value": [{}, {"source": "inputs"}],
    "data": [{}],
}


@dataclass(frozen=True)
class _Fault:
    function: Function
    rule: str
    shown_by: ShownBy
    spec: str
    quick: bool


def _argument(value: Any) -> Any:
    return widened(value.value) if isinstance(value, Operand) else value


class Operator(Family):
    def __init__(
        self,
        name: str,
        function: Function,
        statement: Callable[..., Any] | None,
        dtype_of: str | None,
        dimensions: Mapping[str, Mapping[str, Any]],
    ) -> None:
        if name not in in_force():
            raise DefinitionError(str(unknown("operator", name, in_force())))
        labels = [label for values in dimensions.values() for label in list(values)[1:]]
        taken = [*labels, *SOURCES, *SHAPES]
        if doubled := {label for label in labels if taken.count(label) > 1 or "-" in label or not label}:
            raise DefinitionError(f"{name}: labels must be unique, not empty and without '-': {sorted(doubled)}")
        if reserved := dimensions.keys() & {"version", "dtype", "source", "shapes", "fault", "broken"}:
            raise DefinitionError(f"{name}: the engine keeps these names for itself: {sorted(reserved)}")
        self.name, self.prefix = name, f"{name}/"
        self._function, self._statement, self._dtype_of = function, statement, dtype_of
        self._dimensions = dimensions
        self._faults: dict[str, _Fault] = {}
        self._expansions = Expansions()
        self._settled: dict[frozenset[tuple[str, Any]], Row | None] = {}
        self._planned: dict[Tier, dict[str, Row]] = {}

    def invalid(
        self, label: str, rule: str, *, shown_by: ShownBy, spec: str = "", quick: bool = True
    ) -> Callable[[Function], Function]:
        """Adds an invalid form from a function of a `Context` and `broken`, which gives the twin when False.

        `shown_by` is what reveals the fault. "node" is an attribute, a rank or a dtype. "shape" is a size, and
        "value" the content of a parameter: those two also get a case in which only the run can see it.
        "data" is the content of a run-time input.

        The first form is in the quick tier. `quick=False` keeps it out, for one that came after a release.
        """

        def register(function: Function) -> Function:
            self._faults[label] = _Fault(function, rule, shown_by, spec, quick)
            return function

        return register

    def expand(self, **expansions: Any) -> None:
        """Asks for the dimensions that are not safe for every operator. The keywords are the fields of `Expansions`."""
        self._expansions = asked = replace(self._expansions, **expansions)
        labels = [label for values in self._dimensions.values() for label in values]
        for label in {*asked.tuned, *asked.long, *asked.later}.difference(labels):
            raise DefinitionError(f"{self.name}: {unknown('label', label, labels)}")

    def may_contain(self, operator: str) -> bool:
        bodies = any(AttributeProto.GRAPH in version.attributes.values() for version in self._versions.values())
        return operator == self.name or operator in SCAFFOLDING or bodies

    @cached_property
    def _versions(self) -> dict[int, Version]:
        """Returns the versions in the order of preference: the usual one, the later ones, then the earlier ones."""
        versions = versions_of(self.name)
        usual = max((number for number in versions if number <= USUAL_OPSET), default=0)
        return {n: versions[n] for n in sorted(versions, key=lambda n: (n < usual, abs(n - usual)))}

    def _variable(self, version: Version) -> str:
        return self._dtype_of if self._dtype_of and self._dtype_of in version.types else version.first_type

    def dtypes_in(self, version: Version) -> list[str]:
        """Returns the dtypes that a version allows for the type variable that the cases vary."""
        return version.dtypes(self._variable(version))

    @cached_property
    def _dtypes(self) -> list[str]:
        """Returns the dtypes of all versions, with the default first and a later version's additions last."""
        return list(dict.fromkeys(d for v in self._versions.values() for d in self.dtypes_in(v)))

    @cached_property
    def _other_types(self) -> dict[str, list[str]]:
        found: dict[str, dict[str, None]] = {}
        for version in self._versions.values():
            for variable, dtypes in version.types.items():
                if variable != self._variable(version) and len(dtypes) > 1:
                    found.setdefault(f"type {variable}", {}).update(dict.fromkeys(dtypes))
        return {name: list(dtypes) for name, dtypes in found.items()}

    def _id(self, row: Row) -> str:
        labels = sorted(row[name] for name in self._dimensions if name in row)
        labels += sorted(f"{name[5:]}_{row[name]}" for name in self._other_types if name in row)
        labels += [f"{'invalid' if row['broken'] else 'twin'}-{row['fault']}"] if "fault" in row else []
        labels += [f"{prefix}{row[name]}" for name, prefix in PREFIXES.items() if name in row]
        labels += [word for mark, word in MARKS.items() if mark in row]
        parts = filter(None, [row["dtype"], row.get("shapes", "static"), row.get("source"), *labels])
        return f"{self.name}/{row['version']}/{'-'.join(parts)}"

    def _call(self, row: Row, sizing: Mapping[str, int] | int, run: int | None = None) -> tuple[Call, Context]:
        types = {name[5:]: row[name] for name in self._other_types if name in row}
        version, shapes = self._versions[row["version"]], row.get("shapes", "static")
        context = Context(version, row["dtype"], types, self._id(row), sizing, shapes, run)
        try:
            if "fault" in row:
                call = self._faults[row["fault"]].function(context, row["broken"])
            else:
                values = {n: labels[row.get(n) or next(iter(labels))] for n, labels in self._dimensions.items()}
                call = self._function(context, **values)
        except NotApplicable:
            if "dtype" in context.consulted:
                raise
            raise WrongVersion from None
        if not types.keys() <= context.consulted:
            raise WrongVersion("the definition does not use this type variable")
        if RANGE in row or BOUND in row:
            pool = past_range(row[RANGE]) if RANGE in row else around_bounds(row[BOUND])
            call = with_integers(call, self._expansions.integers, pool, Draw(f"{self._id(row)} integers"))
        if WIDE in row:
            call = with_wide_range(call, self._expansions.wide_range, Draw(f"{self._id(row)} floats"))
        return with_outputs(call, row[OUTPUTS]) if OUTPUTS in row else call, context

    def _lay_out(self, row: Row) -> Layout:
        calls, symbols = data_sets(row, partial(self._call, row))
        version = self._versions[row["version"]]
        forms = row.get("source", "usual"), row.get("shapes", "static"), symbols, row.get(OPERAND, 0)
        try:
            layout = lay_out(version, calls, *forms)
        except TableChanges:
            layout = lay_out(version, calls[:1], *forms)
        if not row.get("broken") and not version.admits(len(layout.slots), len(calls[0].outputs)):
            raise WrongVersion("this version has fewer inputs or outputs")
        return layout

    def _settle(self, row: Row) -> Row | None:
        """Returns the row with the nearest version and dtype that make a case, or None if there are none."""
        key = frozenset(row.items())
        if key not in self._settled:
            self._settled[key] = self._search(row)
        return self._settled[key]

    def _search(self, row: Row) -> Row | None:
        for dtype in [row["dtype"]] if "dtype" in row else self._dtypes:
            tried = dtype_matters = False
            for number in [row["version"]] if "version" in row else self._versions:
                version = self._versions[number]
                if dtype not in self.dtypes_in(version):
                    continue
                tried, settled = True, {**row, "version": number, "dtype": dtype}
                try:
                    for broken in (True, False) if "fault" in row else (None,):
                        self._lay_out({**settled, "broken": broken})
                except NotApplicable as reason:
                    dtype_matters |= not isinstance(reason, WrongVersion)
                except Exception as error:
                    error.add_note(f"in {self._id({**settled, 'broken': True})}")
                    raise
                else:
                    return settled
            if tried and not dtype_matters:
                break
        return None

    def _fault_rows(self, tier: Tier) -> Iterator[Row]:
        """Yields the invalid forms. Each one's twin runs with it, so the pr tier adds no twin as a case of its own."""
        for index, (label, fault) in enumerate(self._faults.items()):
            is_quick = index == 0 and fault.quick
            if tier == "quick" and not is_quick:
                return
            halves = (True,) if tier == "pr" and not is_quick else (False, True)
            for view in _VIEWS[fault.shown_by][: None if tier == "full" else 1]:
                for version in [{"version": number} for number in self._versions] if tier == "full" else [{}]:
                    if row := self._settle({"fault": label, **view, **version}):
                        yield from ({**row, "broken": broken} for broken in halves)

    def _beyond_quick(self, tier: Tier, plan: Plan, rows: list[Row]) -> list[Row]:
        """Returns the plan's rows with those that the pr tier or the full one adds."""
        versions, expansions = self._versions, self._expansions
        variations = Variations(plan, versions, expansions, self._lay_out, self._dimensions)
        # A Loop may never end once its trip count or its condition is dropped.
        outputs_of = self._outputs_of if self._statement and self.name != "Loop" else None
        effects = Effects(plan, versions, lambda row: self._call(row, 0)[0], outputs_of)
        joint = JointSettings(plan, versions, effects).rows(expansions.empty_batch)
        outlines = Outlines(plan, effects).rows()
        if tier == "full":
            return [*rows, *joint, *outlines, *Pairwise(plan, versions, expansions, effects).rows(), *variations.rows()]
        later = plan.settled(value for value in plan.values() if {*value.values()} <= {*expansions.later})
        return PrTier(plan, versions, effects).rows(rows + later + joint, outlines) + variations.pr_rows()

    def _rows_by_id(self, tier: Tier) -> dict[str, Row]:
        if self._settle({}) is None:
            raise DefinitionError(f"{self.name}: the default values make no case")
        own = {name: list(labels)[1:] for name, labels in self._dimensions.items()} | self._other_types
        plan = Plan(list(self._versions), self._dtypes, own, self._settle)
        rows = [*filter(None, map(self._settle, plan.rows() if tier == "full" else [{}, {"shapes": "symbolic"}]))]
        rows = rows if tier == "quick" else self._beyond_quick(tier, plan, rows)
        return {check_id(self._id(row)): row for row in [*rows, *self._fault_rows(tier)]}

    def entries(self, tier: Tier) -> list[Entry]:
        if tier not in self._planned:  # A run comes back to an operator several times.
            self._planned[tier] = self._rows_by_id(tier)
        return [Entry(case_id, partial(self._build, row)) for case_id, row in sorted(self._planned[tier].items())]

    def first_labels(self) -> list[Row]:
        """Returns the default case and each label alone. Those that came later are left out, so this list stays."""
        labels = ((name, label) for name, values in self._dimensions.items() for label in list(values)[1:])
        return [{}, *({name: label} for name, label in labels if label not in self._expansions.later)]

    def usual_node(self, labels: Row, dtype: str, sizes: Mapping[str, int]) -> tuple[Call, list[Operand | None]]:
        """Returns the call at the usual version, with its inputs by position. `sizes` overrides some letters."""
        number, version = next(iter(self._versions.items()))
        if dtype not in self.dtypes_in(version):
            raise NotApplicable("this version lacks the dtype")
        call = self._call({**labels, "version": number, "dtype": dtype}, sizes)[0]
        return call, bind(version, call)[0]

    @cached_property
    def _keywords(self) -> set[str]:
        """Returns the keyword-only parameters of the statement."""
        if self._statement is None or isinstance(self._statement, np.ufunc):
            return set()
        parameters = inspect.signature(self._statement).parameters.values()
        return {each.name for each in parameters if each.kind is each.KEYWORD_ONLY}

    def evaluate(self, inputs: Iterable[Any], named: Mapping[str, Any], facts: Mapping[str, Any]) -> list[Any]:
        """Returns the statement's outputs. It gets those `facts` that it has keyword-only parameters for."""
        assert self._statement
        wanted = {name: value for name, value in facts.items() if name in self._keywords}
        with np.errstate(all="ignore"):
            return as_outputs(self._statement(*inputs, **{**wanted, **named}))

    def _state(self, row: Row, call: Call, declared: Sequence[ValueInfoProto]) -> list[Any]:
        facts = {"version": row["version"], "dtype": DTYPES[row["dtype"]], "outputs": len(call.outputs)}
        facts["output_types"] = [as_dtype(dtype) if (dtype := port_of(o).dtype) else None for o in declared]
        named = {name: _argument(value) for name, value in call.named.items()}
        results = self.evaluate(map(_argument, call.positional), named, facts)
        return [result for result, wanted in zip(results, call.outputs, strict=False) if wanted]

    def _outputs_of(self, row: Row, call: Call) -> list[Value]:
        """Returns the statement's outputs for a call, which need not be the row's own."""
        version = self._versions[row["version"]]
        layout = lay_out(version, [call], "usual", "static", {})
        outputs = inferred_outputs(version, layout, assemble(version, layout)[0])
        return narrowed(self._state(row, call, outputs), outputs)

    def _stated(self, row: Row, layout: Layout, call: Call, outputs: Sequence[ValueInfoProto]) -> list[Value]:
        results = narrowed(self._state(row, call, outputs), outputs)
        if layout.chained is None or not (slot := layout.slots[layout.chained]):
            return results
        second = with_operands(call, [(slot.operand, replace(slot.operand, value=results[0]))])
        return narrowed(self._state(row, second, outputs), outputs)

    def _build(self, row: Row) -> Case:
        version, layout = self._versions[row["version"]], self._lay_out(row)
        model, feeds = assemble(version, layout)
        params = {"source": "usual", "shapes": "static"}
        params |= {name: next(iter(labels)) for name, labels in self._dimensions.items() if "fault" not in row}
        params |= {name: str(value) for name, value in row.items() if name not in (PAIRWISE, JOINT)}
        if row.get("broken"):
            fault, twin = self._faults[row["fault"]], self._build({**row, "broken": False})
            declare_like(model, twin.model.graph.output)
            hidden = fault.shown_by == "data" or "shapes" in row or "source" in row
            invalid = Invalid(fault.rule, "run" if hidden else "import", fault.spec, twin)
            return Case(self._id(row), model, feeds, invalid=invalid, params=params)
        outputs = inferred_outputs(version, layout, model)
        stated = self._statement and tuple(self._stated(row, layout, call, outputs) for call in layout.calls)
        declare(model, outputs, feeds, stated or None)
        if stated and row.get("source") == "table" and getattr(stated[0][0], "dtype", None) == np.float32:
            add_to_first_output(model, feeds, [results[0] for results in stated])
        return Case(self._id(row), model, feeds, stated or None, leeway=layout.calls[0].leeway, params=params)


def operator(
    name: str,
    statement: Callable[..., Any] | None = None,
    /,
    *,
    dtype_of: str | None = None,
    **dimensions: Mapping[str, Any],
) -> Callable[[Function], Operator]:
    """Defines an operator's cases from a function of a `Context` and one value per dimension.

    A dimension maps labels to values, and its first value is the default. `statement` is the spec in NumPy:
    it gets the arguments of `Context.call`, and also `version`, `dtype`, `outputs` and `output_types` if it has
    them as keyword-only parameters. `dtype_of` names the type variable of `Context.dtype`, if not the first input's.
    """

    def register(function: Function) -> Operator:
        defined = Operator(name, function, statement, dtype_of, dimensions)
        registry.add(defined)
        return defined

    return register
