"""The folder that `reduce` writes, and what it says about it."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from conformance.core.description import Limits, RunDescription
from conformance.core.errors import SuiteError
from conformance.core.result import WRONG_ANSWERS
from conformance.judging.model_judge import ModelJudge
from conformance.report.findings.bug_report import Notes
from conformance.report.findings.describe import outline, value_text
from conformance.report.findings.markdown import block
from conformance.report.findings.reproducer import write_reproducer
from conformance.running.job import describe_run
from conformance.tools.reduce.predicate import FailurePredicate
from conformance.tools.reduce.values import Scrubbed, Values
from conformance.worker.adapters import BUILT_IN

_OURS = ("model.onnx", "case.json", "report.md", "reproduce.py", "test_data_set_*/*put_*.pb", "c[0-9]*.bin")


def replaced_files(folder: Path, sources: Sequence[Path]) -> list[Path]:
    """Returns what an earlier reduction left in the folder. Nothing else may be in the way."""
    if folder.exists() and not folder.is_dir():
        raise SuiteError(f"--out {folder} is a file, not a folder")
    found, earlier = [path for pattern in _OURS for path in folder.glob(pattern)], False
    with suppress(OSError, ValueError, LookupError, TypeError):
        earlier = json.loads((folder / "case.json").read_bytes())["id"] == "reduced"
    if found and (not earlier or any(path.samefile(source) for path in found for source in sources)):
        raise SuiteError(f"--out {folder} would overwrite {found[0]}: choose another folder")
    return found


def listed(values: Values) -> list[str]:
    return [f"{name} = {', then '.join(dict.fromkeys(map(value_text, arrays)))}" for name, arrays in values.items()]


def outlined(values: Values) -> str:
    return ", ".join(f"{name} ({outline(arrays[0])})" for name, arrays in values.items())


def _about(judge: ModelJudge, limits: Limits) -> RunDescription:
    """The settings of a plug-in are left out, since they can hold the user's paths."""
    settings = {judge.importer: judge.worker.about["settings"]} if judge.importer in BUILT_IN else {}
    return replace(describe_run(judge.target, {judge.importer: judge.adapter}, limits), settings=settings)


def _place(importer: str, about: RunDescription) -> str:
    """Describes the system and versions. An environment's name is left out, as it can be a folder of the user's."""
    version, onnx = about.version_of(importer), about.packages.get("onnx")
    versions = [f"{importer} {version}"] * bool(version) + [f"onnx {onnx}"] * bool(onnx)
    return f"on {about.system} with {', '.join([*versions, 'Python ' + about.python])}"


def write(folder: Path, scrubbed: Scrubbed, predicate: FailurePredicate, limits: Limits) -> None:
    case, judge, result = scrubbed.case, predicate.judges[0], predicate.results[0]
    abouts = [_about(each, limits) for each in predicate.judges]
    places = [_place(judge.importer, about) for about in abouts]
    verdicts = [f"the verdict is {each.state} {place}" for each, place in zip(predicate.results, places, strict=True)]
    report = write_reproducer(
        folder,
        case,
        predicate.inspector.expect(case, predicate.runtimes),
        result,
        abouts[0],
        Notes(
            actual=judge.execute(case).outputs if result.verdict in WRONG_ANSWERS else (),
            condition=f"{places[0]}, while {' and '.join(verdicts[1:])}" if verdicts[1:] else "",
        ),
    )
    parts = ["## What is left of the original", "The model was reduced from a larger one, and its names are new."]
    if scrubbed.private:
        warning = "**The failure needs values of the original, and these hold them:**"
        parts += [warning, block(outlined(scrubbed.private))]
    if scrubbed.constants:
        parts += ["These small constants were kept:", block("\n".join(listed(scrubbed.constants)))]
    parts += [f"All {'other ' if scrubbed.private or scrubbed.constants else ''}values are invented."]
    (folder / "report.md").write_bytes("\n".join([report, "\n\n".join(parts), ""]).encode())
