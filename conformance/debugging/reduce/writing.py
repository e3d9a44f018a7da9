"""The folder that `reduce` writes, and what it says about it."""

import json
import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from conformance.core.description import RunDescription
from conformance.core.errors import SuiteError
from conformance.core.ownership import refuse_foreign, require_folder
from conformance.core.skeleton import size_of
from conformance.core.weights import whole
from conformance.corpus.folders import read_case
from conformance.debugging.reduce.predicate import FailurePredicate
from conformance.debugging.reduce.values import Scrubbed, Values
from conformance.judging.model_judge import ModelJudge
from conformance.reproducers.bug_report import Notes
from conformance.reproducers.describe import outline, value_text
from conformance.reproducers.markdown import block
from conformance.reproducers.reproducer import write_reproducer

_WRITTEN = ("model.onnx", "case.json", "report.md", "reproduce.py", "test_data_set_*/*put_*.pb", "c[0-9]*.bin")
_LAST_LINE = "values are invented.\n"
_PRINTED_BYTES = 1 << 24


def _own_files(folder: Path) -> set[Path]:
    """Returns the files of an earlier reduction, if its model and inputs still have the digest in its `case.json`."""
    with suppress(SuiteError, OSError, ValueError, LookupError, TypeError, RecursionError):
        notes = json.loads((folder / "case.json").read_bytes())
        if notes["id"] != "reduced" or (case := read_case(folder, "reduced")).digest != notes["digest"]:
            return set()
        names = {"model.onnx", "case.json", *case.external}
        for kind, ports in {"input": case.input_ports, "output": case.output_ports}.items():
            names |= {f"test_data_set_{n}/{kind}_{m}.pb" for n in range(len(case.inputs)) for m in range(len(ports))}
        texts = {
            name: (folder / name).read_bytes() for name in ("report.md", "reproduce.py") if (folder / name).is_file()
        }
        names |= {"report.md"} if texts.get("report.md", b"").endswith(_LAST_LINE.encode()) else set()
        names |= (
            {"reproduce.py"}
            if b"Reproduces the failure in report.md" in texts.get("reproduce.py", b"")[:200]
            else set()
        )
        return {folder / name for name in names if not (folder / name).is_symlink()}
    return set()


def replaced_files(folder: Path, sources: Sequence[Path]) -> list[Path]:
    """Returns what an earlier reduction left in the folder. Nothing else may be in the way."""
    require_folder(folder)
    found = [path for pattern in _WRITTEN for path in (folder.glob(pattern) if "*" in pattern else [folder / pattern])]
    found = [path for path in found if os.path.lexists(path)]
    for path in found:
        if path.exists() and any(source.exists() and path.samefile(source) for source in sources):
            raise SuiteError(f"--out {folder} would overwrite {path}, which belongs to the model that is reduced")
    own = _own_files(folder)
    refuse_foreign(
        [*(p for p in found if p not in own), *(p for p in folder.glob("test_data_set_*") if not p.is_dir())]
    )
    return found


def clear(folder: Path, sources: Sequence[Path]) -> None:
    """Removes an earlier reduction from the folder."""
    for path in replaced_files(folder, sources):
        path.unlink()
        if path.parent != folder and not any(path.parent.iterdir()):
            path.parent.rmdir()


def listed(values: Values) -> list[str]:
    return [f"{name} = {', then '.join(dict.fromkeys(map(value_text, arrays)))}" for name, arrays in values.items()]


def outlined(values: Values) -> str:
    return ", ".join(f"{name} ({outline(arrays[0])})" for name, arrays in values.items())


def _about(judge: ModelJudge, about: RunDescription) -> RunDescription:
    """The settings of a plug-in are left out, since they can hold the user's paths."""
    settings = {judge.importer: judge.worker.about["settings"]} if judge.worker.is_built_in else {}
    return replace(about, settings=settings)


def _place(importer: str, about: RunDescription) -> str:
    """Describes the system and versions. An environment's name is left out, as it can be a folder of the user's."""
    version, onnx = about.version_of(importer), about.packages.get("onnx")
    versions = [f"{importer} {version}"] * bool(version) + [f"onnx {onnx}"] * bool(onnx)
    return f"on {about.system} with {', '.join([*versions, 'Python ' + about.python])}"


def write(folder: Path, scrubbed: Scrubbed, predicate: FailurePredicate, described: Sequence[RunDescription]) -> None:
    """`described` has the environment of each of the predicate's judges."""
    case, judge, result = scrubbed.case, predicate.judges[0], predicate.results[0]
    abouts = [_about(*pair) for pair in zip(predicate.judges, described, strict=True)]
    places = [_place(judge.importer, about) for about in abouts]
    verdicts = [f"the verdict is {each.state} {place}" for each, place in zip(predicate.results, places, strict=True)]
    shown = result.verdict.is_wrong_answer or judge.worker.about["optimizes"]
    outcome = judge.execute(case) if shown else None
    report = write_reproducer(
        folder,
        whole(case) if size_of(case) <= _PRINTED_BYTES else case,
        predicate.inspector.expect(case),
        result,
        abouts[0],
        Notes(
            actual=outcome.outputs if outcome else (),
            after=outcome.optimized.model if outcome and outcome.optimized else None,
            condition=f"{places[0]}, while {' and '.join(verdicts[1:])}" if verdicts[1:] else "",
        ),
    )
    parts = ["## What is left of the original", "The model was reduced from a larger one, and its names are new."]
    if scrubbed.private:
        warning = "**The failure needs values of the original, and these hold them:**"
        parts += [warning, block(outlined(scrubbed.private))]
    if scrubbed.constants:
        parts += ["These small constants were kept:", block("\n".join(listed(scrubbed.constants)))]
    parts += [f"All {'other ' if scrubbed.private or scrubbed.constants else ''}{_LAST_LINE}"]
    (folder / "report.md").write_bytes("\n".join([report, "\n\n".join(parts)]).encode())
