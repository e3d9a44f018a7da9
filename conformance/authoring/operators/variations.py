"""Rows that vary one thing about a case of the plan: an operand's producer, its values, a size or the outputs."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import Any

from onnx.defs import OpSchema

from conformance.authoring.cover import Row
from conformance.authoring.operators.expansions import (
    BATCH,
    BOUND,
    LONG_SIZE,
    NARROWER_BITS,
    OPERAND,
    OUTPUTS,
    RANGE,
    SIZE,
    TUNED_SIZES,
    WIDE,
    Expansions,
)
from conformance.authoring.operators.layout import Layout
from conformance.authoring.operators.pairwise import common_versions
from conformance.authoring.operators.plan import Plan
from conformance.authoring.operators.schemas import USUAL_OPSET, Version

_MOST_VARIADIC = 3
"""The further operands of a variadic input are treated as the first ones are."""


def _table(row: Row, position: int) -> Row:
    return row | {"source": "table", "shapes": "allnamed", OPERAND: position}


class Variations:
    def __init__(
        self,
        plan: Plan,
        versions: Mapping[int, Version],
        expansions: Expansions,
        layout_of: Callable[[Row], Layout],
        dimensions: Mapping[str, Mapping[str, Any]],
    ) -> None:
        self._plan, self._versions, self._expansions = plan, versions, expansions
        self._layout_of, self._dimensions = layout_of, dimensions

    def rows(self) -> list[Row]:
        """Returns the rows of the full tier."""
        kinds = [self._producers(), self._tables(), self._integers(), self._sizes(), self._outputs(), self._shapes()]
        return self._settled(itertools.chain(*kinds, self._wide_range()))

    def pr_rows(self) -> list[Row]:
        """Returns the few rows of each kind that exported models depend on most.

        These are named dims beside a filter, a table that is cut to a new length in each data set, the folding of
        arithmetic on large constants, sizes that arrive at run time where the default case has none, int64 at the
        bounds of int32, and a wide range of floats.
        """
        usual, version = self._plain[0][1], self._versions[self._usual["version"]]
        rows = [
            *self._wide_range(),
            *(row for row in self._integers() if (row["dtype"], row.get(BOUND)) == ("i64", 32)),
        ]
        constants = [slot.values[0] for slot in usual.slots if slot and slot.origin == "initializer"]
        # Indices are no filter. Beside named dims they cost TVM half its deadline, which a slow runner would miss.
        if any(constant.ndim > 2 and constant.dtype != "int64" for constant in constants):
            rows.append(self._usual | {"shapes": "allnamed"})
        if len(usual.slots) == 2 and version.input_names == ["A", "B"] and version.outputs[0].type_str == "T":
            rows += [row for row in self._integers() if (row["dtype"], row.get("source")) == ("i64", "allconst")]
        if len(usual.slots) == 1 and 1 in self._anchors:
            anchor, layout = self._anchors[1]
            is_shape = (slot := layout.slots[1]) and slot.operand.role == "shape"
            rows += [anchor | {"source": "oneinput", OPERAND: 1}] if is_shape else []
        return self._settled(rows) + list(itertools.islice(self._changing_tables(), 1))

    def _settled(self, rows: Iterable[Row]) -> list[Row]:
        return list(filter(None, map(self._plan.settle, rows)))

    @property
    def _usual(self) -> Row:
        return self._plain[0][0]

    @cached_property
    def _plain(self) -> list[tuple[Row, Layout]]:
        """Returns the default case and that of each label alone. Labels that came later are last."""
        labels = [{name: label} for name, values in self._dimensions.items() for label in list(values)[1:]]
        labels.sort(key=lambda row: any(label in self._expansions.later for label in row.values()))
        return [(row, self._layout_of(row)) for row in self._settled([{}, *labels])]

    @cached_property
    def _anchors(self) -> dict[int, tuple[Row, Layout]]:
        """Returns, for each position among the inputs, the first plain case that has an operand there."""
        found: dict[int, tuple[Row, Layout]] = {}
        for row, layout in self._plain:
            most = max(len(self._versions[row["version"]].inputs), _MOST_VARIADIC)
            found = {position: (row, layout) for position, slot in enumerate(layout.slots[:most]) if slot} | found
        return found

    def _labelled(self, labels: Iterable[str]) -> list[Row]:
        """Returns the case of each label alone."""
        rows = (
            {} if label == next(iter(values)) else {name: label}
            for label in labels
            for name, values in self._dimensions.items()
            if label in values
        )
        return self._settled(rows)

    def _producers(self) -> Iterator[Row]:
        for position, (row, layout) in self._anchors.items():
            sources = ["folded", "runtimeshape"]
            sources += ["sameop"] if row["version"] == self._usual["version"] <= USUAL_OPSET else []
            constants = [slot for slot in layout.slots if slot and slot.origin == "initializer"]
            sources += ["oneinput"] if len(constants) > 1 or row != self._usual else []  # or else that is "inputs"
            yield from (row | {"source": source, OPERAND: position} for source in sources)
        yield from (self._usual | {"source": "chained", OPERAND: position} for position in self._expansions.chained)

    def _tables(self) -> Iterator[Row]:
        yield from (_table(row, position) for position, (row, _) in self._anchors.items())
        yield from self._changing_tables()

    def _changing_tables(self) -> Iterator[Row]:
        """Yields the cases whose first operand stays the same while a shape-like operand changes between data sets."""
        for row, layout in self._plain:
            positions = [index for index, slot in enumerate(layout.slots) if slot and slot.operand.role == "shape"]
            tables = self._settled(_table(row, position) for position in positions[-1:] if position)
            slots = self._layout_of(tables[0]).slots if tables else ()
            yield from self._settled(_table(row, index) for index, slot in enumerate(slots) if slot and slot.changes)

    def _integers(self) -> Iterator[Row]:
        """Yields each narrower range of each integer dtype. The widest is also folded from constants."""
        for dtype in self._expansions.integer_dtypes if self._expansions.integers else ():
            if row := dtype in self._plan.dtypes and self._plan.settle({"dtype": dtype}):
                yield from (row | {key: bits} for key in (RANGE, BOUND) for bits in NARROWER_BITS[dtype])
                if dtype in ("i32", "i64"):
                    yield row | {RANGE: NARROWER_BITS[dtype][-1], "source": "allconst"}

    def _wide_range(self) -> list[Row]:
        return [{"dtype": "f32", WIDE: True}] if self._expansions.wide_range else []

    def _sizes(self) -> Iterator[Row]:
        yield from (row | {SIZE: size} for row in self._labelled(self._expansions.tuned) for size in TUNED_SIZES)
        yield from (row | {SIZE: LONG_SIZE} for row in self._labelled(self._expansions.long))
        if self._expansions.empty_batch:
            yield from (self._usual | {BATCH: 0, "version": version} for version in common_versions(self._versions))

    def _outputs(self) -> Iterator[Row]:
        """Yields each subset of the optional outputs at each version, with and without unnamed ones at its end."""
        for number, version in self._versions.items() if self._expansions.output_subsets else ():
            optional = [each.option == OpSchema.FormalParameterOption.Optional for each in version.outputs]
            if any(optional):
                fullest, layout = max(self._plain, key=lambda plain: sum(plain[1].calls[0].outputs))
                given = "".join("1" if named else "0" for named in layout.calls[0].outputs)
                digits = ["01" if is_optional else "1" for is_optional in optional[: len(given)]]
                for length in range(max(optional.count(False), 1), len(digits) + 1):
                    for named in map("".join, itertools.product(*digits[:length])):
                        if "1" in named and named != given:
                            yield fullest | {"version": number, OUTPUTS: named}

    def _shapes(self) -> Iterator[Row]:
        """Yields named dims for the default case and for each operand as an input, and the case that runs again."""
        yield from (self._usual | {"shapes": shapes} for shapes in ("allnamed", "rerun"))
        yield from (row | {"shapes": "allnamed", "source": "inputs"} for row, _ in self._anchors.values())
