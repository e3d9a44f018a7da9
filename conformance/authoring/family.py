"""Families of whole models: one case for each combination of the parameters."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
import onnx

from conformance.authoring import registry
from conformance.authoring.cover import Row, cover
from conformance.authoring.draw import Draw
from conformance.authoring.statement import stated_outputs
from conformance.core.case import Case, DefinitionError, Entry, Family, Invalid, Leeway, Tier, Value, check_id
from conformance.core.graph.walk import runtime_inputs


@dataclass(frozen=True)
class Broken:
    """Marks an example as invalid. `twin` holds the parameters to change to get its valid twin."""

    rule: str
    visible: Literal["import", "run"]
    twin: Mapping[str, Any]
    spec: str = ""


@dataclass(frozen=True)
class Example:
    """A family's function returns an example: a model, and one mapping of inputs per data set."""

    model: onnx.ModelProto
    inputs: Sequence[Mapping[str, Value]]
    statement: Callable[..., Any] | None = None
    """The statement takes a data set's inputs in the graph's order, and returns the output or a tuple of them."""
    broken: Broken | None = None
    leeway: Mapping[int, Leeway] = field(default_factory=dict)
    external: Mapping[str, bytes] = field(default_factory=dict)


Predicate = Callable[[Mapping[str, Any]], bool]
_MOST_FORMS, _SAMPLE, _EXTRA_ROWS = 100, 16, 2
"""These limit what a family adds to the pr tier. A parameter with very many values, such as a seed, is sampled."""


def _label(name: str, value: Any) -> str:
    return value if isinstance(value, str) else f"{name}{value}"


class ModelFamily(Family):
    def __init__(
        self,
        name: str,
        function: Callable[..., Example],
        params: Mapping[str, Iterable[Any]],
        quick: bool | Predicate,
        pr: bool | Predicate,
        where: Predicate | None,
    ) -> None:
        self.name, self.prefix = name, f"{name}/"
        self._function, self._quick, self._pr, self._where = function, quick, pr, where
        self._params = {key: tuple(values) for key, values in params.items()}

    def entries(self, tier: Tier) -> list[Entry]:
        if tier == "full":
            rows = self._rows(True)
        else:
            rows = self._rows(self._quick)
            rows += self._pr_rows(self._rows(self._pr), rows) if tier == "pr" else []
        return [Entry(self._id(row), partial(self._build, row)) for row in rows]

    def _rows(self, wanted: bool | Predicate) -> list[Row]:
        """Returns the wanted combinations that make a case. `where` may be slow, so it is asked about no others."""
        if not wanted:
            return []
        rows = [dict(zip(self._params, row, strict=True)) for row in itertools.product(*self._params.values())]
        rows = list(filter(wanted, rows)) if callable(wanted) else rows
        return list(filter(self._where, rows)) if self._where else rows

    def _pr_rows(self, rows: list[Row], quick: list[Row]) -> list[Row]:
        """Returns a row for each value of the first parameter, a few for values of the others, and the plainest row.

        The rows are tried in an order that their ids fix, so the other parameters vary within and between families.
        """

        def labels(row: Row) -> list[tuple[str, str]]:
            return [(name, _label(name, value)) for name, value in row.items()]

        mixed = sorted(rows, key=lambda row: Draw(self._id(row)).integer(0, 2**32))
        first = cover(mixed, lambda row: labels(row)[:1] or [None], quick)
        first = first[:_SAMPLE] if len(first) > _MOST_FORMS else first
        chosen = first + cover(mixed, lambda row: labels(row)[1:], quick + first)[:_EXTRA_ROWS]
        return chosen + [row for row in rows[:1] if row not in quick + chosen]

    def _id(self, row: Mapping[str, Any]) -> str:
        labels = [_label(name, value) for name, value in row.items()]
        return check_id(self.prefix + ("-".join(filter(None, labels)) or "plain"))

    def _build(self, row: Mapping[str, Any]) -> Case:
        case_id = self._id(row)
        example = self._function(Draw(case_id), **row)
        graph = example.model.graph
        names = [value.name for value in runtime_inputs(graph)]
        if not example.inputs or any(set(feed) != set(names) for feed in example.inputs):
            raise DefinitionError(f"it needs one or more data sets, each with exactly the inputs {names}")
        inputs = tuple({name: _scalar_as_array(feed[name]) for name in names} for feed in example.inputs)
        invalid = stated = None
        if broken := example.broken:
            if all(row[name] == value for name, value in broken.twin.items()):
                raise DefinitionError("its twin is broken too")
            invalid = Invalid(broken.rule, broken.visible, broken.spec, self._build({**row, **broken.twin}))
        elif example.statement:
            stated = stated_outputs(example.statement, inputs, graph)
        params = {name: str(value) for name, value in row.items()}
        return Case(case_id, example.model, inputs, stated, invalid, example.leeway, example.external, params)


def _scalar_as_array(value: Value) -> Value:
    return np.asarray(value) if isinstance(value, np.generic) else value


def family(
    name: str,
    /,
    *,
    quick: bool | Predicate = False,
    pr: bool | Predicate = True,
    where: Predicate | None = None,
    **params: Iterable[Any],
) -> Callable[[Callable[..., Example]], Callable[..., Example]]:
    """Defines a family from a function of a `Draw` and one value per parameter.

    A case's id is `name/` and its values: a string as it is, anything else after its parameter's name. The
    empty string adds nothing, so a new parameter whose first value is "" leaves the existing ids alone.
    `where` leaves combinations out, `quick` puts them into the quick tier, and `pr` says which of them the pr tier
    may choose from. All three get the values by name.
    """

    def register(function: Callable[..., Example]) -> Callable[..., Example]:
        registry.add(ModelFamily(name, function, params, quick, pr, where))
        return function

    return register
