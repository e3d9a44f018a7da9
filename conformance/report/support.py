"""Tabulates what an importer supports: operators by opset and dtype, with static and with dynamic shapes."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, NamedTuple

import onnx

from conformance.authoring.operators.definition import Operator
from conformance.authoring.operators.schemas import FIRST_OPSET, LAST_OPSET, in_force, versions_of
from conformance.core.dtypes import DTYPES
from conformance.corpus import definitions
from conformance.failures.verdicts import Kind, Verdict
from conformance.report.column import Column
from conformance.report.scores import total
from conformance.reproducers.markdown import inline, table

FORMAT = 1
_COMMON_DTYPES = ("f32", "f16", "bf16", "f64", "i8", "i16", "i32", "i64", "u8", "u16", "u32", "u64", "bool", "str")
DTYPE_ORDER = list(dict.fromkeys([*_COMMON_DTYPES, *DTYPES]))
SHAPES = ("static", "dynamic")
STATUSES = {
    "supported": "Every case passes.",
    "partly": "Some cases pass, and the others are refused.",
    "wrong": "A case gives a wrong answer or crashes.",
    "refused": "Every case is refused.",
    "not tested": "The spec allows it, but this run scored no case.",
}


class Outcomes(NamedTuple):
    """These count the scored valid cases of one cell."""

    passed: int = 0
    refused: int = 0
    wrong: int = 0
    crashed: int = 0

    @classmethod
    def of(cls, verdicts: Counter[Verdict]) -> "Outcomes":
        return cls(*(total(verdicts, kind) for kind in (Kind.PASS, Kind.REFUSAL, Kind.WRONG_ANSWER, Kind.DEATH)))

    @property
    def status(self) -> str:
        if self.wrong or self.crashed:
            return "wrong"
        if self.refused:
            return "partly" if self.passed else "refused"
        return "supported" if self.passed else "not tested"


Cell = tuple[Outcomes, ...]
"""A cell has the outcomes for each of `SHAPES`."""
_UNTESTED = Outcomes(), Outcomes()


@dataclass(frozen=True)
class Row:
    """A row is one version of an operator, with what the spec allows in it."""

    operator: str
    domain: str
    version: int
    first_opset: int
    last_opset: int
    dtypes: Sequence[str]

    @property
    def opsets(self) -> str:
        span = "-".join(map(str, sorted({self.first_opset, self.last_opset})))
        return f"{span} of {self.domain}" if self.domain else span


def _last_opset(operator: str, version: int, domain: str) -> int:
    """Returns the last opset before the operator's next version, which may be the one that deprecates it."""
    opsets = range(version, LAST_OPSET[domain] + 1)
    return max(opset for opset in opsets if onnx.defs.get_schema(operator, opset, domain).since_version == version)


@cache
def rows() -> list[Row]:
    """Returns every operator version. Its dtypes are those of the operand whose dtype the cases vary."""
    families = definitions.load(definitions.bundled_folder() / "operators")
    defined = {family.name: family for family in families if isinstance(family, Operator)}
    found = []
    for operator in sorted(in_force(), key=str.lower):
        for number, version in versions_of(operator).items():
            allowed = (
                defined[operator].dtypes_in(version) if operator in defined else version.dtypes(version.first_type)
            )
            dtypes = sorted(allowed, key=DTYPE_ORDER.index)
            first = number if version.domain else max(number, FIRST_OPSET)
            found.append(
                Row(operator, version.domain, number, first, _last_opset(operator, number, version.domain), dtypes)
            )
    return found


@cache
def _cell_as_json(cell: Cell) -> dict[str, Any]:
    return {
        shapes: {"status": outcomes.status} | {name: number for name, number in outcomes._asdict().items() if number}
        for shapes, outcomes in zip(SHAPES, cell, strict=True)
    }


@dataclass(frozen=True)
class Support:
    """This is one importer's table, from the run of its latest release."""

    importer: str
    column: Column

    @cached_property
    def tested(self) -> list[dict[str, Cell]]:
        """Returns the cells of each row by dtype. Only cases from operator definitions state a dtype and shapes."""
        run = self.column.run
        counted: dict[tuple[str, str], dict[str, list[Counter[Verdict]]]] = defaultdict(dict)
        for info in run.cases.values():
            result = run.results.get((info.case, self.importer))
            if result and result.verdict.is_scored and info.valid and {"version", "dtype"} <= info.params.keys():
                cell = counted[info.operator, info.params["version"]].setdefault(
                    info.params["dtype"], [Counter(), Counter()]
                )
                cell[info.params.get("shapes", "static") != "static"][result.verdict] += 1
        return [
            {dtype: tuple(map(Outcomes.of, cell)) for dtype, cell in counted[row.operator, str(row.version)].items()}
            for row in rows()
        ]

    @property
    def title(self) -> str:
        return f"{self.importer} {self.column.run.about.version_of(self.importer)}".strip()

    @property
    def origin(self) -> str:
        run = self.column.run
        marks = ["incomplete"] * bool(run.gaps) + ["import only"] * run.about.import_only(self.importer)
        return ", ".join([run.selection, self.column.label, run.starts[0][:10], *marks])

    def _markdown_rows(self, shapes: str) -> Iterator[list[str]]:
        for row, cells in zip(rows(), self.tested, strict=True):
            by_status = defaultdict(list)
            for dtype in row.dtypes:
                by_status[cells.get(dtype, _UNTESTED)[SHAPES.index(shapes)].status].append(dtype)
            yield [row.operator, row.opsets, *(" ".join(by_status[name]) for name in STATUSES)]

    def as_markdown(self) -> str:
        head = ["Operator", "Opsets", *(name.capitalize() for name in STATUSES)]
        parts = [
            f"# ONNX operators in {inline(self.title)}",
            f"Measured by onnx-conformance: {inline(self.origin)}. Each version of an operator is tested near "
            "the first of its opsets. The spec does not allow a dtype that a row leaves out.",
            "\n".join(f"- **{name.capitalize()}:** {meaning}" for name, meaning in STATUSES.items()),
        ]
        for shapes in SHAPES:
            parts += [f"## {shapes.capitalize()} shapes", table(head, self._markdown_rows(shapes))]
        return "\n\n".join(parts) + "\n"

    def as_json(self) -> str:
        operators = [
            {
                "operator": row.operator,
                "domain": row.domain,
                "version": row.version,
                "opsets": [row.first_opset, row.last_opset],
                "dtypes": {dtype: _cell_as_json(cells.get(dtype, _UNTESTED)) for dtype in row.dtypes},
            }
            for row, cells in zip(rows(), self.tested, strict=True)
        ]
        run = self.column.run
        content = {
            "format": FORMAT,
            "importer": self.importer,
            "version": run.about.version_of(self.importer),
            "import_only": run.about.import_only(self.importer),
            "environment": self.column.name,
            "selection": run.selection,
            "started": run.starts[0],
            "complete": not run.gaps,
            "operators": operators,
        }
        return json.dumps(content, separators=(",", ":")) + "\n"
