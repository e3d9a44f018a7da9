"""The static report: a front page, and a page of messages for each run and importer."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import jinja2

from conformance.results.diff import Diff, diff
from conformance.results.result import FAILURES, VERDICTS, Result
from conformance.results.run import Run
from conformance.worker.adapters import BUILT_IN

_PACKAGES = {"tvm": "tvm", "opencv": "opencv", "reference": "onnx", "checker": "onnx"}
_MEANINGS = {
    "wrong-value": "A wrong answer with no warning",
    "wrong-shape": "A wrong shape or structure with no warning",
    "wrong-dtype": "A wrong element type with no warning",
    "accepts-invalid": "An invalid case produced output",
    "crash": "The worker died, or passed its memory cap",
    "timeout": "The worker passed its deadline",
    "error": "A valid case was refused",
    "unsupported": "The importer says that it does not implement this",
    "unscored": "No judgement is possible",
    "harness-error": "A fault of the suite, not of the importer",
}


@dataclass(frozen=True)
class Cell:
    """One importer in one run."""

    run: Run
    importer: str
    page: str
    results: list[Result]

    @property
    def counts(self) -> dict[str, int]:
        found = Counter(result.verdict for result in self.results)
        return {verdict: found[verdict] for verdict in VERDICTS if found[verdict]}

    @property
    def scored(self) -> int:
        return sum(result.verdict in ("pass", *FAILURES) for result in self.results)

    @property
    def version(self) -> str:
        pattern = rf"(apache-)?{re.escape(_PACKAGES.get(self.importer, self.importer))}((-contrib)?-python.*|-gpu)?"
        packages = self.run.about.get("packages", {})
        return next((version for name, version in packages.items() if re.fullmatch(pattern, name)), "")

    def by_family(self, verdict: str) -> dict[str, list[Result]]:
        groups = defaultdict(list)
        for result in self.results:
            if result.verdict == verdict:
                parts = result.case.split("/")
                groups["/".join(part for part in parts[:-1] if not part.isdigit())].append(result)
        return groups


def _cells(run: Run, name: str) -> dict[str, Cell]:
    results = defaultdict(list)
    for _, result in sorted(run.results.items()):
        results[result.importer].append(result)
    return {
        importer: Cell(run, importer, re.sub(r"[^\w.-]", "_", f"{name}-{importer}", flags=re.ASCII) + ".html", found)
        for importer, found in results.items()
    }


def _os_pairs(runs: Sequence[Run]) -> list[tuple[Run, Run, Diff]]:
    """The runs whose environments differ in the OS alone."""
    return [
        (a, b, diff(a, b))
        for a in runs
        for b in runs
        if a.about["env"].endswith("linux") and b.about["env"] == a.about["env"].removesuffix("linux") + "windows"
    ]


def pages(runs: Sequence[Run]) -> Iterator[tuple[str, str]]:
    """Each page's path and content. The front page comes last, so that its links are never dead."""
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("conformance.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["n"] = "{:,}".format
    shared: dict[str, Any] = {"meanings": _MEANINGS}
    columns = [(run, _cells(run, f"{n}-{run.about['env']}")) for n, run in enumerate(runs, start=1)]
    for _, cells in columns:
        for cell in cells.values():
            yield f"results/{cell.page}", templates.get_template("cell.html").render(cell=cell, **shared)
    named = {name for run, cells in columns for name in [*cells, *run.about.get("unavailable", {})]}
    importers = [name for name in BUILT_IN if name in named] + sorted(named - BUILT_IN.keys())
    front = templates.get_template("index.html")
    yield "index.html", front.render(columns=columns, importers=importers, pairs=_os_pairs(runs), **shared)
