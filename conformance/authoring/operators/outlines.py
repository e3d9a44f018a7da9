"""Few plain cases that give each version of an operator each setting, and each operand each of its ranks.

Importers have separate code for each version, even where only the dtypes changed, and within it for each rank.
"""

import itertools
from collections.abc import Hashable

from conformance.authoring.cover import Row, cover
from conformance.authoring.operators.effects import Effects
from conformance.authoring.operators.expansions import JOINT
from conformance.authoring.operators.joint import kind_of
from conformance.authoring.operators.pairwise import COMMON_OPSETS
from conformance.authoring.operators.plan import Plan


class Outlines:
    def __init__(self, plan: Plan, effects: Effects) -> None:
        self._plan, self._effects = plan, effects
        usual = self._features(plan.settle({}) or {})
        alone = {label: row for value in plan.own_values() for label in value.items() if (row := plan.settle(value))}
        self._gains = {label: self._features(row) - usual for label, row in alone.items() if effects.elements(row)}
        """Each label has these features that the default case lacks."""

    def _features(self, row: Row) -> set[tuple[object, object]]:
        settings = (kind_of(setting) for setting in self._effects.settings(row) if not setting.is_default)
        return {*settings, *((place, rank) for place, rank in enumerate(self._effects.ranks(row)) if rank is not None)}

    def _candidates(self) -> list[Row]:
        """Returns each label that has a feature of its own, and each two of them."""
        singles = [dict([label]) for label, gains in self._gains.items() if gains]
        return singles + [a | b for a, b in itertools.combinations(singles, 2) if a.keys() != b.keys()]

    def rows(self) -> list[Row]:
        """Returns the rows of each other version up to the common opsets, and those of the newest one."""
        _, *others = self._plan.versions
        versions = [each for each in others if each <= COMMON_OPSETS[-1] or each == max(others)]
        return [row for version in versions for row in self._at(version)] + self._ranks_together()

    def _at(self, version: int) -> list[Row]:
        def gains(labels: Row) -> list[Hashable]:
            return [feature for label in labels.items() for feature in self._gains[label]]

        def settled(labels: Row) -> Row | None:
            row = self._plan.settle(labels | {"version": version, JOINT: True})
            return row if row and self._effects.elements(row) else None

        return list(filter(None, map(settled, cover(self._candidates(), gains, [], settled))))

    def _ranks_together(self) -> list[Row]:
        """Returns a row for each combination of the operands' ranks that it takes two labels to get."""
        ranking = {label for label, gains in self._gains.items() if any(isinstance(g[0], int) for g in gains)}
        rows = self._plan.settled(labels for labels in self._candidates() if ranking.issuperset(labels.items()))
        singles = self._plan.settled([{}, *map(dict, ([label] for label in self._gains))])
        return cover(filter(self._effects.elements, rows), lambda row: [self._effects.ranks(row)], singles)
