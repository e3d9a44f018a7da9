"""The expected verdicts of one environment on one kind of host, as a TOML file with one table per case."""

import json
import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from conformance.core.description import RunDescription
from conformance.core.errors import SuiteError
from conformance.core.result import FAILURES, STAGES, Result
from conformance.results.run import Run

FORMAT = 1
BASELINES = Path("reports/baselines")
_STATES = frozenset({"pass", "unscored", *(f"{verdict} at {stage}" for verdict in FAILURES for stage in STAGES)})

Standing = Literal["expected", "changed", "new"]


@dataclass(frozen=True)
class Expectation:
    states: tuple[str, ...]
    reason: str = ""


@dataclass(frozen=True)
class Covered:
    digest: str
    importers: Mapping[str, Expectation]


@dataclass(frozen=True)
class Baseline:
    env: str
    host: str
    cases: Mapping[str, Covered]

    def expectation(self, result: Result) -> Expectation | None:
        covered = self.cases.get(result.case)
        return covered.importers.get(result.importer) if covered and covered.digest == result.digest else None

    def standing(self, result: Result) -> Standing:
        expectation = self.expectation(result)
        return "new" if expectation is None else "expected" if result.state in expectation.states else "changed"


def default_path(about: RunDescription) -> Path:
    return BASELINES / f"{about.name}.toml"


def _expectation(value: Any) -> Expectation:
    found = Expectation((value,)) if isinstance(value, str) else Expectation(tuple(value["any"]), value["reason"])
    if not found.states or not _STATES.issuperset(found.states):
        raise ValueError(f"expected a state such as 'error at import', found {value!r}")
    if not isinstance(value, str) and not found.reason.strip():
        raise ValueError("several verdicts need a reason")
    return found


def parse(text: str) -> Baseline:
    """Raises ValueError."""
    content = tomllib.loads(text)
    where = "the top of the file"
    try:
        if not isinstance(content["format"], int):
            raise ValueError("format must be a number, without quotes")
        if content["format"] > FORMAT:
            raise ValueError(f"format {content['format']} needs a newer onnx-conformance")
        env, host, cases = content["env"], content["host"], {}
        for where, table in content.get("case", {}).items():
            digest, passing = table.pop("digest"), table.pop("pass", [])
            importers = dict.fromkeys(passing, Expectation(("pass",)))
            if doubled := importers.keys() & table.keys():
                raise ValueError(f"{', '.join(sorted(doubled))} is listed under pass too")
            cases[where] = Covered(digest, importers | {name: _expectation(value) for name, value in table.items()})
    except KeyError as error:
        raise ValueError(f"{where}: {error} is missing") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise ValueError(f"{where}: {error}") from None
    return Baseline(env, host, cases)


def read(path: Path, about: RunDescription | None = None) -> Baseline:
    """With `about`, it refuses a baseline of another environment or kind of host than that run's."""
    try:
        found = parse(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SuiteError(f"cannot read the baseline {path}: {error.strerror}") from None
    except ValueError as error:
        raise SuiteError(f"{path} is no valid baseline: {error}") from None
    if about and (found.env, found.host) != (about.env, about.host):
        raise SuiteError(f"{path} is the baseline of {found.env} ({found.host}), not of {about.env} ({about.host})")
    return found


def _quoted(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def render(baseline: Baseline) -> str:
    lines = ["# Expected verdicts. `onnx-conformance baseline RUN` rewrites this file."]
    lines += [f"format = {FORMAT}", f"env = {_quoted(baseline.env)}", f"host = {_quoted(baseline.host)}"]
    for case_id, covered in sorted(baseline.cases.items()):
        passing = sorted(name for name, found in covered.importers.items() if found.states == ("pass",))
        lines += ["", f"[case.{_quoted(case_id)}]", f"digest = {_quoted(covered.digest)}"]
        lines += [f"pass = {_quoted(passing)}"] if passing else []
        for name, found in sorted(covered.importers.items()):
            if name not in passing:
                several = f"{{ any = {_quoted(found.states)}, reason = {_quoted(found.reason)} }}"
                key = name if re.fullmatch(r"[A-Za-z0-9_-]+", name) else _quoted(name)
                lines.append(f"{key} = {several if found.reason else _quoted(found.states[0])}")
    return "\n".join(lines) + "\n"


def accept(old: Baseline | None, run: Run, unstable: str = "") -> Baseline:
    """The baseline with the run's verdicts. With a reason in `unstable`, they join the old ones.

    What the run did not cover stays, unless it ran a whole tier or source: then other cases are dropped.
    """
    selection = run.about.selection
    whole = run.about.complete and not (selection.case or selection.op or selection.shard or selection.paths)
    digests = run.digests
    cases = {
        case_id: dict(covered.importers)
        for case_id, covered in (old.cases if old else {}).items()
        if digests.get(case_id, None if whole else covered.digest) == covered.digest
    }
    for result in run.results.values():
        importers = cases.setdefault(result.case, {})
        before = importers.get(result.importer)
        if before and unstable and result.state not in before.states:
            importers[result.importer] = Expectation(tuple(sorted({*before.states, result.state})), unstable)
        elif not before or result.state not in before.states:
            importers[result.importer] = Expectation((result.state,))
    digests = {case_id: covered.digest for case_id, covered in (old.cases if old else {}).items()} | digests
    return Baseline(run.about.env, run.about.host, {c: Covered(digests[c], i) for c, i in cases.items()})
