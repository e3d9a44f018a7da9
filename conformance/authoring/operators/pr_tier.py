"""Choosing an operator's valid cases for the pr tier. Each row that it adds is in the plan, and so in the full tier."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from functools import cached_property

from conformance.authoring.cover import Row, cover
from conformance.authoring.operators.effects import Effects, Setting
from conformance.authoring.operators.plan import Plan
from conformance.authoring.operators.schemas import Version

_DTYPE_CLASSES = {
    "float": "f32 f64",
    "half": "f16 bf16",
    "signed": "i8 i16 i32 i64",
    "unsigned": "u8 u16 u32 u64",
    "bool": "bool",
    "string": "str",
}
_CLASS_OF = {dtype: name for name, dtypes in _DTYPE_CLASSES.items() for dtype in dtypes.split()}
"""The complex types, and those of 8-bit floats or of less than a byte, make one more class."""


class PrTier:
    def __init__(self, plan: Plan, versions: Mapping[int, Version], effects: Effects) -> None:
        self._plan, self._versions, self._effects = plan, versions, effects
        self._shown: set[Hashable] = set()

    def rows(self, given: Sequence[Row], at_other_versions: Sequence[Row]) -> list[Row]:
        """Returns the rows that it is given, and then those that each aim adds to the rows before it."""
        plan, rows = self._plan, list(given)
        rows += self._plain_witnesses()
        rows += self._witnesses_at_other_dtypes()
        rows += self._witnesses_at_other_versions(at_other_versions)
        rows += self._special_values()
        rows += self._plan.settled(cover([*plan.values(), *plan.pairs()], self._labels, rows, self._hides_no_value))
        forms = self._plan.settled(
            [*plan.versions_alone(), *plan.forms_alone(), *plan.form_pairs(), *plan.packed_versions()]
        )
        rows += cover(forms, lambda row: [(n, row[n]) for n in ("version", "source", "shapes") if n in row], rows)
        rows += cover(self._plan.settled(plan.dtypes_alone()), lambda row: [_CLASS_OF.get(row["dtype"])], rows)
        return [*rows, *at_other_versions]

    def _special_values(self) -> list[Row]:
        """Returns each label alone that changes only the data, such as ties. Beside another it might lose its point."""
        usual, *others = [self._plan.settle({}) or {}, *self._plan.settled(self._plan.own_values())]
        others = [row for row in others if (row["version"], row["dtype"]) == (usual["version"], usual["dtype"])]
        return [row for row in others if self._effects.outline(row) == self._effects.outline(usual)]

    def _labels(self, row: Row) -> list[Hashable]:
        labels = {name: row[name] for name in self._plan.own if name in row}
        return [(n, _CLASS_OF.get(label) if n.startswith("type ") else label) for n, label in labels.items()]

    def _hides_no_value(self, row: Row) -> bool:
        """Says whether the row makes a case in which no value has a rarer version or dtype than it has alone.

        Nor may a value be spent on a tensor that is empty, or that has room for one special value only.
        """
        together = self._plan.settle(row)
        if not together or (len(row) > 1 and self._effects.elements(together) < 2):
            return False
        alone = filter(None, (self._plan.settle({name: label}) for name, label in row.items()))
        return all(together[key] == each[key] for each in alone for key in ("version", "dtype"))

    @cached_property
    def _singles(self) -> list[Row]:
        return self._plan.settled([{}, *self._plan.values()])

    @cached_property
    def _plain_settings(self) -> set[Setting]:
        return {setting for row in self._singles for setting in self._effects.settings(row)}

    def _at_version(self, row: Row, setting: Setting) -> Hashable:
        return self._versions[row["version"]].signature, setting.name, setting.is_default

    def _witnesses(self, rows: Iterable[Row], wanted: Callable[[Row, Setting], bool]) -> list[Row]:
        """Returns the rows in which a wanted setting matters, and notes those settings as shown."""
        found = []
        for row in rows:
            if shown := self._effects.mattering(
                row, [setting for setting in self._effects.settings(row) if wanted(row, setting)]
            ):
                self._shown.update(shown, (self._at_version(row, setting) for setting in shown))
                found.append(row)
        return found

    def _plain_witnesses(self) -> list[Row]:
        """Returns a static row with usual sources for each setting.

        A value whose setting is idle is tried in pairs. If it stays idle it is taken alone, since a statement does not
        show everything: a random operator's range, for one.
        """
        plan, usual = self._plan, self._effects.settings(self._plan.settle({}) or {})

        def is_open(setting: Setting) -> bool:
            return not (setting.is_default or setting in self._shown or setting in usual)

        found = self._witnesses(self._singles, lambda _, setting: setting not in self._shown)
        for value in plan.values():
            alone = plan.settle(value)
            if alone is None or any(map(is_open, self._effects.settings(alone))):
                pairs = self._plan.settled(pair for pair in plan.pairs() if value.items() <= pair.items())
                found += self._witnesses(pairs, lambda _, setting: is_open(setting))
        return found + [row for row in self._singles if any(map(is_open, self._effects.settings(row)))]

    def _is_new(self, setting: Setting) -> bool:
        """Says whether a setting is yet to be shown, and no value has it at the usual version and dtype."""
        return not (setting.is_default or setting in self._shown or setting in self._plain_settings)

    def _witnesses_at_other_dtypes(self) -> list[Row]:
        """Returns rows for attributes that only some dtypes have, such as those for lists of integers."""
        names = {name for version in self._versions.values() for name in version.attributes}
        if names <= {setting.name for setting in self._plain_settings if not setting.is_default}:
            return []
        rows = (value | dtype for value in [{}, *self._plan.values()] for dtype in self._plan.dtypes_alone()[1:3])
        return self._witnesses(self._plan.settled(rows), lambda _, setting: self._is_new(setting))

    def _witnesses_at_other_versions(self, held: Sequence[Row]) -> list[Row]:
        """Returns a row for each setting at each other signature, since importers have separate code for those."""

        def is_open(row: Row, setting: Setting) -> bool:
            if setting in self._shown:
                return self._at_version(row, setting) not in self._shown
            return self._is_new(setting)

        if len({version.signature for version in self._versions.values()}) == 1:
            return []
        found = self._witnesses(self._plan.settled(self._plan.versions_alone()), is_open)
        self._witnesses(held, is_open)  # These come second, since only the default case may show a change of meaning.
        for value in self._plan.values():
            elsewhere = self._plan.settled(value | version for version in self._plan.versions_alone())
            if any(
                self._effects.mattering(row, [s for s in self._effects.settings(row) if is_open(row, s)])
                for row in elsewhere
            ):
                found += self._witnesses(self._plan.settled(self._plan.packed(value)), is_open)
        return found
