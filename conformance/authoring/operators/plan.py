"""The plan says which combinations of values become cases: every value, and every pair of values.

Ids must outlive additions, so no row may depend on how many values a definition has:

- Two values of the definition meet in a row of their own, with everything else at its default.
- Only the engine's own dimensions are packed several to a row. They are closed: the sources and shapes are
  fixed, and so are the versions up to `PACKED_UP_TO`. A later version is paired one value at a time.
- A dtype meets a value of the definition alone. An importer that lacks the dtype would hide the rest.

`pairwise.py`, `joint.py`, `outlines.py` and `variations.py` add the rows that start from these.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from conformance.authoring.cover import Row
from conformance.authoring.operators.layout import SHAPES, SOURCES

PACKED_UP_TO = 28
_FORMS = {"source": SOURCES[1:], "shapes": SHAPES[1:]}


@dataclass(frozen=True)
class Plan:
    """A plan's rows may repeat, or make no case.

    A row has a value per dimension. One left out is at its default, or at the nearest value that makes a case.
    """

    versions: Sequence[int]
    dtypes: Sequence[str]
    own: Mapping[str, Sequence[str]]
    """These are the labels of the definition's dimensions, without their defaults."""
    settle: Callable[[Row], Row | None]

    def settled(self, rows: Iterable[Row]) -> list[Row]:
        """Returns the rows that make a case, with the commonest dtype and version first."""

        def rarity(row: Row) -> tuple[int, ...]:
            return self.dtypes.index(row["dtype"]), self.versions.index(row["version"]), len(row)

        return sorted(filter(None, map(self.settle, rows)), key=rarity)

    def values(self) -> list[Row]:
        return [{name: label} for name, labels in self.own.items() for label in labels]

    def own_values(self) -> list[Row]:
        """Returns the values without the dtypes of other type variables."""
        return [value for value in self.values() if not any(name.startswith("type ") for name in value)]

    def pairs(self) -> list[Row]:
        return [a | b for a, b in itertools.combinations(self.values(), 2) if a.keys() != b.keys()]

    def dtypes_alone(self) -> list[Row]:
        return [{"dtype": dtype} for dtype in self.dtypes]

    def versions_alone(self) -> list[Row]:
        return [{"version": version} for version in self.versions]

    def forms_alone(self) -> list[Row]:
        return [{name: value} for name, pool in _FORMS.items() for value in pool]

    def form_pairs(self) -> list[Row]:
        return [{"source": source, "shapes": shapes} for source, shapes in itertools.product(*_FORMS.values())]

    def _other_versions(self, anchor: Row) -> list[int]:
        usual = (self.settle(anchor) or {}).get("version")
        return [version for version in self.versions if version <= PACKED_UP_TO and version != usual]

    def packed(self, anchor: Row) -> Iterator[Row]:
        """Yields rows that pair the anchor with each version, source and shape, as many at a time as make a case."""
        if not self.settle(anchor):
            return
        pools = ({} if "version" in anchor else {"version": self._other_versions(anchor)}) | _FORMS
        waiting = {name: [v for v in values if self.settle({**anchor, name: v})] for name, values in pools.items()}
        while any(waiting.values()):
            row = dict(anchor)
            for name, values in waiting.items():
                if (fitting := next((v for v in values if self.settle({**row, name: v})), None)) is not None:
                    row[name] = fitting
                    values.remove(fitting)
            yield row

    def packed_versions(self) -> list[Row]:
        return [row for version in self._other_versions({}) for row in self.packed({"version": version})]

    def rows(self) -> Iterator[Row]:
        """Yields the rows of the full tier."""
        singles = [{}, *self.values(), *self.dtypes_alone(), *self.forms_alone()]
        yield from [*singles, *self.versions_alone(), *self.form_pairs(), *self.pairs(), *self.packed_versions()]
        yield from (value | dtype for value in self.values() for dtype in self.dtypes_alone())
        for anchor in [*self.values(), *self.dtypes_alone()[1:]]:
            yield from self.packed(anchor)
        for version in self.versions:
            if version > PACKED_UP_TO:
                yield from (single | {"version": version} for single in singles)
