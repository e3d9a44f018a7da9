"""A plain case for each two attributes or optional inputs of an operator, in which both matter.

Importers get the order of two steps wrong, as of a cap and a mask, or leave one out where the other is set, as the
dilations under `auto_pad`. A case shows that only if dropping either one changes its outputs.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping

from conformance.authoring.cover import Row
from conformance.authoring.operators.effects import Effects, Setting
from conformance.authoring.operators.expansions import BATCH, JOINT
from conformance.authoring.operators.plan import Plan
from conformance.authoring.operators.schemas import USUAL_OPSET, Version

Kind = tuple[str, str]
"""A kind is the name of a setting, with its value if that names a mode. Axes, sizes and the like are all one kind."""

_LABELS_PER_KIND = 3


def kind_of(setting: Setting) -> Kind:
    return setting.name, setting.choice * (setting.choice[:1].isalpha() or setting.name.endswith("mode"))


class JointSettings:
    def __init__(self, plan: Plan, versions: Mapping[int, Version], effects: Effects) -> None:
        self._plan, self._versions, self._effects = plan, versions, effects
        self._shown: set[frozenset[Kind]] = set()
        self._idle: dict[frozenset[Kind], Row] = {}
        """Each of these pairs has met in this row, but not both have mattered there."""
        self._enabling: dict[Kind, list[Row]] = defaultdict(list)
        """Each kind has mattered beside these labels."""

    def rows(self, has_batch: bool) -> list[Row]:
        """Returns the rows, with as few labels as serve. Those that the plan lacks are marked.

        Two that never both matter get the row in which they first meet, since a statement does not show everything.
        A pair that needs a recent version is rare, so it also gets a batch of one, which is all that new code may take.
        """
        telling = self._telling_values()
        plain = [
            {},
            *self._plan.own_values(),
            *(a | b for a, b in itertools.combinations(telling, 2) if a.keys() != b.keys()),
        ]
        found = self._witnesses([row for row in plain if len(row) < 2]) + self._witnesses(plain)
        found += self._witnesses(self._plan.dtypes_alone())  # An attribute may have another name for each.
        usual, newest = self._versions[self._plan.versions[0]], self._versions[max(self._versions)]
        if usual.signature != newest.signature:  # It may spell a mode in another way.
            found += self._witnesses(row | {"version": newest.number, JOINT: True} for row in plain)
        for pair, row in self._idle.items():
            thirds = [third for kind in sorted(pair) for third in self._enabling[kind][: 2 * _LABELS_PER_KIND]]
            thirds += self._plan.own_values()[: 2 * _LABELS_PER_KIND]
            for third in (third for third in thirds if third.keys().isdisjoint(row) and pair not in self._shown):
                found += self._witnesses([row | third | {JOINT: True}], pair)
        for pair, row in self._idle.items():
            found += [] if any(pair.issubset(self._kinds(each)) for each in found) else [row]
        rare = [row for row in found if row["version"] > USUAL_OPSET and len(row.keys() & self._plan.own) > 1]
        return found + self._plan.settled(row | {BATCH: 1} for row in rare if has_batch)

    def _kinds(self, row: Row) -> dict[Kind, Setting]:
        return {kind_of(each): each for each in self._effects.settings(row) if not each.is_default}

    def _telling_values(self) -> list[Row]:
        """Returns the first few labels that give each kind, of those that the default case lacks."""
        usual, givers = self._kinds(self._plan.settle({}) or {}), defaultdict[Kind, list[Row]](list)
        for value in self._plan.own_values():
            if (row := self._plan.settle(value)) and self._effects.elements(row):
                for kind in self._kinds(row).keys() - usual.keys():
                    givers[kind].append(value)
        chosen = [value for values in givers.values() for value in values[:_LABELS_PER_KIND]]
        return [value for value in self._plan.own_values() if value in chosen]

    def _witnesses(self, candidates: Iterable[Row], only: frozenset[Kind] | None = None) -> list[Row]:
        """Returns the rows in which a pair that is yet to be shown matters, and takes note of what they show."""
        found = []
        for row in self._plan.settled(candidates):
            kinds, labels = self._kinds(row), {name: row[name] for name in self._plan.own if name in row}
            waiting = [pair for pair in map(frozenset, itertools.combinations(kinds, 2)) if pair not in self._shown]
            if not (waiting := [pair for pair in waiting if only in (None, pair)]) or not self._effects.elements(row):
                continue
            asked = [setting for kind, setting in kinds.items() if any(kind in pair for pair in waiting)]
            mattering = [*map(kind_of, self._effects.mattering(row, asked))]
            shown = [pair for pair in waiting if pair.issubset(mattering)]
            self._shown.update(shown)
            found += [row] if shown else []
            if only is None:
                self._idle.update({pair: row for pair in waiting if pair not in shown and pair not in self._idle})
                for kind, label in itertools.product(mattering, labels.items()):
                    self._enabling[kind] += [each for each in [dict([label])] if each not in self._enabling[kind]]
        return found
