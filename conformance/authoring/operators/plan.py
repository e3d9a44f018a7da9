"""The plan says which combinations of values become cases: every value, and every pair of values.

Ids must outlive additions, so no row may depend on how many values a definition has:

- Two values of the definition meet in a row of their own, with everything else at its default.
- Only the engine's own dimensions are packed several to a row. They are closed: the sources and shapes are
  fixed, and so are the versions up to `PACKED_UP_TO`. A later version is paired one value at a time.
- A dtype meets a value of the definition alone. An importer that lacks the dtype would hide the rest.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from conformance.authoring.operators.layout import SHAPES, SOURCES

PACKED_UP_TO = 28

Row = dict[str, Any]
"""A row has a value per dimension. One left out is at its default, or at the nearest value that makes a case."""
Settle = Callable[[Row], Row | None]


def _packed(anchor: Row, pools: Mapping[str, Sequence[Any]], settle: Settle) -> Iterator[Row]:
    """Yields rows that pair the anchor with each value of each pool, as many at a time as make a case."""
    waiting = {name: [v for v in values if settle({**anchor, name: v})] for name, values in pools.items()}
    while any(waiting.values()):
        row = dict(anchor)
        for name, values in waiting.items():
            if (fitting := next((v for v in values if settle({**row, name: v})), None)) is not None:
                row[name] = fitting
                values.remove(fitting)
        yield row


def rows(
    versions: Sequence[int], dtypes: Sequence[str], own: Mapping[str, Sequence[str]], settle: Settle
) -> Iterator[Row]:
    """Yields rows that may repeat, or make no case. `own` has the definition's dimensions without their defaults."""
    forms = {"source": SOURCES[1:], "shapes": SHAPES[1:]}
    closed = [version for version in versions if version <= PACKED_UP_TO]
    values = [{name: label} for name, labels in own.items() for label in labels]
    singles: list[Row] = [{}, *values, *({"dtype": dtype} for dtype in dtypes)]
    singles += [{name: value} for name, pool in forms.items() for value in pool]

    def other_versions(anchor: Row) -> dict[str, Sequence[Any]]:
        usual = (settle(anchor) or {}).get("version")
        return {"version": [version for version in closed if version != usual]}

    yield from singles
    yield from ({"version": version} for version in versions)
    yield from ({"source": source, "shapes": shapes} for source, shapes in itertools.product(*forms.values()))
    yield from (a | b for a, b in itertools.combinations(values, 2) if a.keys() != b.keys())
    yield from (value | {"dtype": dtype} for value in values for dtype in dtypes)
    for anchor in [*values, *({"dtype": dtype} for dtype in dtypes[1:])]:
        if settle(anchor):
            yield from _packed(anchor, other_versions(anchor) | forms, settle)
    for version in other_versions({})["version"]:
        yield from _packed({"version": version}, forms, settle)
    for version in versions:
        if version > PACKED_UP_TO:
            yield from (single | {"version": version} for single in singles)
