"""Covering arrays: few rows that between them hold every pair of an operator's own values, at each common version.

The plan has each pair in a row of its own, but at one version only. An array's rows depend on all the labels of the
definition, so a label that `Expansions.later` names is kept out of them and gets a row for each of its pairs.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence

from conformance.authoring.cover import Row
from conformance.authoring.operators.effects import Effects
from conformance.authoring.operators.expansions import BATCH, PAIRWISE, Expansions
from conformance.authoring.operators.layout import SOURCES
from conformance.authoring.operators.plan import Plan
from conformance.authoring.operators.schemas import Version

COMMON_OPSETS = range(11, 22)
"""Exporters write these opsets by default, or did in recent years."""

Choice = tuple[str, str]
"""A choice is a dimension with one of its values other than the default."""
Need = tuple[Choice, ...]
"""A need is a pair of choices, or a single one, that some row must hold."""


def common_versions(versions: Mapping[int, Version]) -> list[int]:
    """Returns the versions that are in force at one of the common opsets. Every version of `ai.onnx.ml` counts."""
    in_force = {max((number for number in versions if number <= opset), default=0) for opset in COMMON_OPSETS}
    return [number for number, version in versions.items() if number in in_force or version.domain]


class Pairwise:
    def __init__(self, plan: Plan, versions: Mapping[int, Version], expansions: Expansions, effects: Effects) -> None:
        self._plan, self._versions, self._expansions, self._effects = plan, versions, expansions, effects
        self._own = [choice for value in plan.own_values() for choice in value.items()]

    def rows(self) -> Iterator[Row]:
        """Yields the arrays of the common versions, and those that pair each value with a kind of shape."""
        choices = [*self._own, *(("source", source) for source in SOURCES[1:])]
        pairs = self._homes([pair for pair in itertools.combinations(choices, 2) if pair[0][0] != pair[1][0]])
        packed = {choice: self._packed_sources(choice) for choice in self._own}
        planned = {
            (own, (name, label))
            for (own, (name, label)), home in pairs.items()
            if name != "source" or (home["version"], label) in packed[own]
        }
        for version in common_versions(self._versions):
            needs = [pair for pair, home in pairs.items() if home["version"] != version or pair not in planned]
            yield from self._arrays({pair: pairs[pair] | {"version": version} for pair in needs}, pairs)
        singles = self._homes([(choice,) for choice in self._own])
        shapes: list[Row] = [{"shapes": "allnamed"}]
        shapes += [{BATCH: 0}] if self._expansions.empty_batch else []
        for shape in shapes:
            yield from self._arrays({single: home | shape for single, home in singles.items()}, pairs)

    def _packed_sources(self, choice: Choice) -> set[tuple[int, str]]:
        """Returns the version at which the plan pairs a value with each source. It is often not the usual one."""
        rows = filter(None, map(self._plan.settle, self._plan.packed(dict([choice]))))
        return {(row["version"], row.get("source", "")) for row in rows}

    def _homes(self, needs: Sequence[Need]) -> dict[Need, Row]:
        """Returns the version and dtype of each need that makes a case. The plan has settled these rows already."""
        settled = {need: self._plan.settle(dict(need)) for need in needs}
        return {need: {"version": row["version"], "dtype": row["dtype"]} for need, row in settled.items() if row}

    def _arrays(self, bases: Mapping[Need, Row], pairs: Mapping[Need, Row]) -> Iterator[Row]:
        """Yields rows that hold each need together with its base. Needs with the same base share their rows."""
        groups: dict[tuple[tuple[str, object], ...], list[Need]] = {}
        for need, base in bases.items():
            if any(label in self._expansions.later for _, label in need):
                yield from filter(None, [self._plan.settle({**base, **dict(need), PAIRWISE: True})])
            else:
                groups.setdefault(tuple(base.items()), []).append(need)
        for items, needs in groups.items():
            base = {**dict(items), PAIRWISE: True}
            rows = list(self._array(base, needs, pairs))
            yield from rows
            yield from self._array(base, self._spent_on_nothing(base, needs, rows), pairs)

    def _spent_on_nothing(self, base: Row, needs: Sequence[Need], rows: Sequence[Row]) -> list[Need]:
        """Returns the needs that only rows with an empty tensor hold, although their own choices empty none."""
        filled = [row for row in rows if self._effects.elements(row)]
        if len(filled) == len(rows):
            return []
        left = [need for need in needs if not any(row.items() >= set(need) for row in filled)]
        return [need for need in left if (row := self._plan.settle(base | dict(need))) and self._effects.elements(row)]

    def _array(self, base: Row, needs: Sequence[Need], pairs: Mapping[Need, Row]) -> Iterator[Row]:
        """Yields rows until each need is in one or makes no case. Each row starts from the first need that is left."""
        choices = dict.fromkeys(choice for need in needs for choice in need)
        usable = [choice for choice in choices if self._plan.settle({**base, choice[0]: choice[1]})]
        waiting = dict.fromkeys(frozenset(need) for need in needs if set(need) <= set(usable))
        compatible = {frozenset(pair) for pair in pairs}

        def best_addition(held: Sequence[Choice], refused: Sequence[Choice]) -> Choice | None:
            gains = {
                choice: sum(frozenset([choice, other]) in waiting for other in [choice, *held])
                for choice in usable
                if choice not in refused and all(frozenset([choice, other]) in compatible for other in held)
            }
            return max((choice for choice in gains if gains[choice]), key=gains.__getitem__, default=None)

        def grown(start: Sequence[Choice], careful: bool) -> Row | None:
            held, refused = list(start), list[Choice]()
            while choice := best_addition(held, refused):
                fits = not careful or self._plan.settle(base | dict([*held, choice]))
                (held if fits else refused).append(choice)
            return self._plan.settle(base | dict(held))

        while waiting:
            need = next(iter(waiting))
            # Choices that fit in pairs mostly fit together, so the definition is first asked about the whole row only.
            row = grown(sorted(need), careful=False)
            if row is None and self._plan.settle(base | dict(need)):
                row = grown(sorted(need), careful=True)
            waiting.pop(need)
            if row:
                for met in itertools.combinations_with_replacement(row.items(), 2):
                    waiting.pop(frozenset(met), None)
                yield row
