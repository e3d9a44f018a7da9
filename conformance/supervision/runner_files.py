"""Reads what a runner has written for one case: its outputs, or `error.txt`. `judge` and commands share this."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from conformance.core.case import Case, Value
from conformance.core.errors import SuiteError
from conformance.corpus import limits
from conformance.corpus.folders import DATA_SET, numbered, read_value, read_values
from conformance.corpus.limits import NPY_ERRORS
from conformance.corpus.model_files import read_text
from conformance.failures.verdicts import Stage
from conformance.supervision.outcome import Outcome
from conformance.worker.logs import ERROR_FILE, reply_for

_OUTPUT = r"output_(\d+)\.(?:pb|npy)"
_READ_OF_A_LOG = 16000


def read_failure(folder: Path, own_folder: str) -> Outcome | None:
    """Returns what `error.txt` says. An empty one says nothing, since `2> error.txt` makes one for every case.

    The runner has read the case from a folder of the name `own_folder`, whose path says nothing about the cause.
    """
    if not (path := folder / ERROR_FILE).exists() or not path.stat().st_size:
        return None
    limits.screen(path, limits.TEXT_BYTES)
    if not (log := read_text(path, "replace").strip()):
        return None
    log = log if len(log) <= 2 * _READ_OF_A_LOG else f"{log[:_READ_OF_A_LOG]}\n[...]\n{log[-_READ_OF_A_LOG:]}"
    log = re.sub(rf"""(?<![^\s'"=(])[^\s'"=(]*[/\\]{re.escape(own_folder)}(?=[/\\])""", "<folder>", log)
    return Outcome.of(reply_for(log))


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
        raise SuiteError(f"missing: {folder} has no {lacking[0]}.pb or .npy, and the case has no {ERROR_FILE}")
    if len(paths) > len(stems):
        found = ", ".join(path.name for path in paths)
        raise SuiteError(f"surplus: {folder} has {found}, and the model has only {len(stems)} output(s)")
    for path in paths:
        limits.screen(path, limits.FILE_BYTES)
    if all(path.suffix == ".pb" for path in paths):
        return read_values(folder, "output", declared)
    pairs = zip(paths, declared, strict=True)
    return [read_value(path, info) if path.suffix == ".pb" else _read_npy(path, info) for path, info in pairs]


def read_outcome(folder: Path, case: Case, own_folder: str) -> Outcome:
    """Returns what the runner did with a case. Files that do not say so beyond doubt raise a SuiteError."""
    refusal, sets = read_failure(folder, own_folder), [folder / f"test_data_set_{n}" for n in range(len(case.inputs))]
    written = [each for each in (numbered(folder, DATA_SET) if folder.is_dir() else []) if numbered(each, _OUTPUT)]
    if surplus := [each for each in written if each not in sets]:
        raise SuiteError(f"surplus: {surplus[0]} has outputs, and the case has no such data set")
    if refusal and refusal.status in ("refused", "unsupported") and written == sets:
        raise SuiteError(f"{folder} has {ERROR_FILE} and outputs for every data set: one is left from an earlier run")
    if not refusal and not written:
        raise SuiteError(f"missing: {folder} has no outputs and no {ERROR_FILE} with a reason")
    return refusal or Outcome(
        "ran", Stage.RUN, "", tuple(_read_data_set(each, case.model.graph.output) for each in sets)
    )
