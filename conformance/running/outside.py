"""Judging the outputs that a runner outside the suite wrote for an export."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from conformance.core.case import Case, Value
from conformance.core.errors import SuiteError, explained
from conformance.core.policy import Policy
from conformance.core.result import Result
from conformance.corpus import limits
from conformance.corpus.folders import DATA_SET, numbered, read_value, read_values
from conformance.corpus.limits import NPY_ERRORS
from conformance.corpus.model_files import read_text
from conformance.corpus.tree import walk
from conformance.failures.verdicts import Stage, Verdict
from conformance.judging import verdict
from conformance.judging.evidence import Evidence
from conformance.results.details import CaseInfo, output_line
from conformance.running.export import Exported
from conformance.running.importer_runner import worth_keeping
from conformance.running.job_runner import BatchResults
from conformance.supervision.supervisor import Outcome, Status
from conformance.worker.adapter import Adapter
from conformance.worker.facts import NO_FACTS, Facts, Symptom

ERROR = "error.txt"
_STATUSES: dict[str, Status] = {
    "error": "refused",
    "unsupported": "unsupported",
    "crash": "crash",
    "timeout": "timeout",
}
_STATE = re.compile(rf"({'|'.join(_STATUSES)}) at (import|compile|run)\s*(?::|$)", re.IGNORECASE | re.MULTILINE)
_OUTPUT = r"output_(\d+)\.(?:pb|npy)"
_SETTINGS = {"judged": "outputs"}
_MESSAGE_KEPT = 1500


def _refusal(path: Path) -> Outcome | None:
    """Returns what `error.txt` says. An empty one says nothing, since `2> error.txt` makes one for every case."""
    if not path.exists() or not path.stat().st_size:
        return None
    limits.screen(path, limits.TEXT_BYTES)
    if not (message := read_text(path, "replace").strip()):
        return None
    state = _STATE.match(message)
    status, stage = (_STATUSES[state[1].lower()], state[2].lower()) if state else ("refused", "import")
    message = message[state.end() if state else 0 :].strip()
    of_binding = message.startswith("BindingLimit")  # A runner says so with this word.
    if status == "refused" and (of_binding or Adapter().is_unsupported(Exception(), message)):
        status = "unsupported"
    if len(message) > _MESSAGE_KEPT:
        message = f"{message[: _MESSAGE_KEPT // 2]} ... {message[-_MESSAGE_KEPT // 2 :]}"
    return Outcome(status, Stage(stage), message, facts=Facts(Symptom.BINDING_LIMIT) if of_binding else NO_FACTS)


def _read_npy(path: Path, declared: onnx.ValueInfoProto) -> np.ndarray:
    kind = declared.type.optional_type.elem_type if declared.type.HasField("optional_type") else declared.type
    if not kind.HasField("tensor_type"):
        raise SuiteError(f"{path} cannot hold the output '{declared.name}', which is no tensor: write a .pb file")
    try:
        array = np.array(np.lib.format.open_memmap(path, "r"))  # A header cannot make it allocate more than the file.
    except NPY_ERRORS:
        raise SuiteError(f"{path} is no .npy file without pickles, or it is cut short") from None
    if array.dtype.kind in "SU":
        return (np.char.decode(array, errors="replace") if array.dtype.kind == "S" else array).astype(object)
    if array.dtype.kind == "V":  # NumPy saves bfloat16 and the narrower types as plain bytes.
        wanted = onnx.helper.tensor_dtype_to_np_dtype(kind.tensor_type.elem_type)
        if wanted.type.__module__ == "numpy" or wanted.itemsize != array.itemsize:
            raise SuiteError(f"{path} holds plain bytes, and not a tensor of any type")
        return array.view(wanted)
    return array.astype(array.dtype.newbyteorder("="))


def _read_data_set(folder: Path, declared: Sequence[onnx.ValueInfoProto]) -> list[Value]:
    paths = numbered(folder, _OUTPUT) if folder.is_dir() else []
    stems = [f"output_{position}" for position in range(len(declared))]
    if lacking := [stem for stem in stems if stem not in {path.stem for path in paths}]:
        raise SuiteError(f"missing: {folder} has no {lacking[0]}.pb or .npy, and the case has no {ERROR}")
    if len(paths) > len(stems):
        found = ", ".join(path.name for path in paths)
        raise SuiteError(f"surplus: {folder} has {found}, and the model has only {len(stems)} output(s)")
    for path in paths:
        limits.screen(path, limits.FILE_BYTES)
    if all(path.suffix == ".pb" for path in paths):
        return read_values(folder, "output", declared)
    pairs = zip(paths, declared, strict=True)
    return [read_value(path, info) if path.suffix == ".pb" else _read_npy(path, info) for path, info in pairs]


def read_outcome(folder: Path, case: Case) -> Outcome:
    """Returns what the runner did with a case. Files that do not say so beyond doubt raise a SuiteError."""
    refusal, sets = _refusal(folder / ERROR), [folder / f"test_data_set_{n}" for n in range(len(case.inputs))]
    written = [each for each in (numbered(folder, DATA_SET) if folder.is_dir() else []) if numbered(each, _OUTPUT)]
    if surplus := [each for each in written if each not in sets]:
        raise SuiteError(f"surplus: {surplus[0]} has outputs, and the case has no such data set")
    if refusal and refusal.status in ("refused", "unsupported") and written == sets:
        raise SuiteError(f"{folder} has {ERROR} and outputs for every data set: one is left from an earlier run")
    if not refusal and not written:
        raise SuiteError(f"missing: {folder} has no outputs and no {ERROR} with a reason")
    return refusal or Outcome(
        "ran", Stage.RUN, "", tuple(_read_data_set(each, case.model.graph.output) for each in sets)
    )


class OutsideRun:
    """The folder `outputs` mirrors the tree of the export at `root`, which holds `cases`."""

    def __init__(self, importer: str, outputs: Path, root: Path, cases: dict[str, Exported], policy: Policy) -> None:
        self._importer, self._cases, self._policy = importer, cases, policy
        self._folders = {key: outputs / case.folder.relative_to(root) for key, case in cases.items()}
        if not outputs.is_dir():
            raise SuiteError(f"{outputs} is no folder")
        if copy := next((folder for folder in self._folders.values() if (folder / "case.json").exists()), None):
            why = "so its outputs may be the expected ones: let the runner write to an empty folder"
            raise SuiteError(f"{copy} is a part of the export or a copy of it, {why}")
        answered = {
            folder
            for folder, names in walk(outputs)
            if any(name == ERROR or re.fullmatch(DATA_SET, name) for name in names or ())
        }
        if answered.isdisjoint(self._folders.values()):
            example = min(self._folders.values()) / "test_data_set_0" / "output_0.pb"
            raise SuiteError(f"{outputs} has no case of {root}. It must mirror that tree, as in {example}")
        self.surplus = sorted(answered.difference(self._folders.values()))
        """These folders have a runner's files, and belong to no case of the export."""

    def _twin_outcome(self, twin_id: str) -> Outcome:
        return read_outcome(self._folders[twin_id], self._cases[twin_id].read()[0])

    def _result(self, case: Case, evidence: Evidence, lines: dict[str, str]) -> Result:
        """Returns the case's result, and adds its line for `outputs.jsonl` to `lines`."""
        if ruled_out := verdict.without_running(case, evidence, self._importer, None):
            return ruled_out
        outcome, twin_id = read_outcome(self._folders[case.id], case), str(self._cases[case.id].notes.get("twin", ""))
        refused = outcome.status in ("refused", "unsupported")
        twin = self._twin_outcome(twin_id) if refused and twin_id in self._cases else None
        result = verdict.judge(case, evidence, self._importer, outcome, twin)
        if refused and twin_id and twin is None:
            why = f"its valid twin {twin_id} is not in the export, which `--layout onnx` would see to"
            return replace(result, verdict=Verdict.UNSCORED, message=why)
        if not worth_keeping(result, evidence):
            return result
        key, lines[key] = output_line(outcome.outputs)
        return replace(result, output=key)

    def judge(self, ids: Sequence[str]) -> BatchResults:
        """Returns the results of these cases. One whose files cannot be judged is a `harness-error`."""
        infos: list[str] = []
        lines: dict[str, str] = {}
        results = []
        for exported in (self._cases[key] for key in ids):
            try:
                case, evidence = exported.read()
                infos.append(CaseInfo.of(case, exported.family).line())
                results.append(replace(self._result(case, evidence, lines), out_of_scope=self._policy.excludes(case)))
            except (SuiteError, OSError) as error:
                digest = str(exported.notes["digest"])
                results.append(
                    Result(exported.id, digest, self._importer, Verdict.HARNESS_ERROR, Stage.RUN, explained(error))
                )
        return BatchResults(self._importer, results, "".join(infos), "".join(lines.values()), "", _SETTINGS, "")
