"""A run's folder: `run.json` and `results.jsonl`."""

import dataclasses
import json
import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from conformance.errors import SuiteError
from conformance.results import details
from conformance.results.result import VERDICTS, Result
from conformance.storage import write_atomically

FORMAT = 1
RUNS = Path("reports/runs")
_FILES = ("results.jsonl", "run.json")
_DETAILS = (details.CASES, details.OUTPUTS)
_FIELDS = frozenset(field.name for field in dataclasses.fields(Result))
_RESUMABLE_IF_SAME = ("env", "os", "emulated", "python", "packages", "driver", "selection", "importers")


@dataclass(frozen=True)
class Run:
    folder: Path
    about: dict[str, Any]
    """The content of `run.json`."""
    results: dict[tuple[str, str], Result]
    """By case and importer."""

    @property
    def label(self) -> str:
        return label_of(self.about)

    @property
    def digests(self) -> dict[str, str]:
        return {result.case: result.digest for result in self.results.values()}


def label_of(about: dict[str, Any]) -> str:
    return about["env"] + (" (Wine)" if about["emulated"] else "")


def _read_about(folder: Path) -> dict[str, Any]:
    path = folder / "run.json"
    if not path.is_file():
        raise SuiteError(f"{folder} is no run: it has no run.json")
    try:
        about = json.loads(path.read_bytes())
        newer = about["format"] > FORMAT
    except (ValueError, KeyError, TypeError) as error:
        raise SuiteError(f"{path} is damaged: {error}") from None
    if newer:
        raise SuiteError(f"{path} has format {about['format']}: upgrade onnx-conformance to read it")
    if missing := {"env", "os", "emulated", "complete"} - about.keys():
        raise SuiteError(f"{path} is damaged: it lacks {', '.join(sorted(missing))}")
    return about


def read(folder: Path) -> Run:
    folder = folder.parent if folder.name in _FILES else folder
    about, path = _read_about(folder), folder / "results.jsonl"
    if not path.is_file():
        raise SuiteError(f"{folder} is no run: it has no results.jsonl")
    results = {}
    with path.open("rb") as lines:
        for number, line in enumerate(lines, start=1):
            if not line.strip():
                continue
            try:
                result = Result(**{key: value for key, value in json.loads(line).items() if key in _FIELDS})
                if result.verdict not in VERDICTS:
                    raise ValueError(f"unknown verdict '{result.verdict}'")
            except (ValueError, TypeError, AttributeError) as error:
                if not about["complete"] and not line.endswith(b"\n"):
                    break  # the run was stopped within this line
                raise SuiteError(f"{path}, line {number}, is damaged: {error}") from None
            results[result.key] = result
    if about["complete"] and len(results) < about.get("results", 0):
        raise SuiteError(f"{path} is cut short: it has {len(results)} of {about['results']} results")
    return Run(folder, about, results)


def _lines(results: Iterable[Result]) -> bytes:
    return "".join(json.dumps(dataclasses.asdict(result)) + "\n" for result in results).encode()


class RunWriter:
    """Appends results as they come. The last complete run in the folder moves to `previous/` first."""

    def __init__(self, folder: Path, about: dict[str, Any], resume: bool) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(folder / ".lock", thread_local=False)
        try:
            self._lock.acquire(timeout=0)
        except Timeout:
            raise SuiteError(f"another run is writing to {folder}: wait for it, or choose another --out") from None
        self.run = Run(folder, {"format": FORMAT, **about, "complete": False}, {})
        earlier = _read_about(folder) if (folder / "run.json").exists() else None
        if earlier and resume:
            now = json.loads(json.dumps(about))
            if changed := [key for key in _RESUMABLE_IF_SAME if earlier.get(key) != now[key]]:
                raise SuiteError(f"cannot resume the run in {folder}: its {', '.join(changed)} changed")
            self.run.about.update(earlier, complete=False)
            self.run.results.update({k: r for k, r in read(folder).results.items() if r.verdict != "harness-error"})
        elif earlier and earlier["complete"] and (folder / "results.jsonl").exists():
            (folder / "previous").mkdir(exist_ok=True)
            names = [name for name in (*_DETAILS, *_FILES) if (folder / name).exists()]
            for name in names:
                shutil.copyfile(folder / name, folder / "previous" / f"{name}.new")
            for name in names:
                (folder / "previous" / f"{name}.new").replace(folder / "previous" / name)
        if earlier and not resume:  # the old results must never stand under the new description
            write_atomically(folder / "run.json", json.dumps({**earlier, "complete": False}))
            write_atomically(folder / "results.jsonl", b"")
        self._describe()
        write_atomically(folder / "results.jsonl", _lines(self.run.results.values()))
        for name in _DETAILS:
            with (folder / name).open("ab" if earlier and resume else "wb") as file:
                file.write(b"\n" if file.tell() else b"")  # the last line may be cut short

    def _describe(self) -> None:
        write_atomically(self.run.folder / "run.json", json.dumps(self.run.about, indent=1) + "\n")

    def add(self, results: list[Result], cases: str = "", outputs: str = "") -> None:
        """`cases` and `outputs` are lines for the files of `details`. They go first, so no result lacks its own."""
        contents = {details.CASES: cases.encode(), details.OUTPUTS: outputs.encode(), "results.jsonl": _lines(results)}
        for name, content in contents.items():
            with (self.run.folder / name).open("ab") as file:
                file.write(content)
        self.run.results.update({result.key: result for result in results})

    def finish(self, complete: bool) -> None:
        """Sort the results, so that two runs can be compared line by line."""
        try:
            write_atomically(self.run.folder / "results.jsonl", _lines(r for _, r in sorted(self.run.results.items())))
            self.run.about.update(complete=complete, results=len(self.run.results))
            self._describe()
        finally:
            self._lock.release()
