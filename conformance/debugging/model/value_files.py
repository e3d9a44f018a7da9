"""Reading the values that a user gives: `.npy`, `.npz` and `.pb` files, and literals on the command line."""

import json
import os
import zipfile
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from conformance.core.case import Value
from conformance.core.dtypes import as_dtype, is_float
from conformance.core.errors import SuiteError, unknown
from conformance.core.graph.types import dims_of, port_of
from conformance.corpus import folders
from conformance.corpus.limits import FILE_BYTES, NPY_ERRORS, in_units, screen
from conformance.worker.elements import name_of


def _typed(value: Value, declared: onnx.ValueInfoProto, source: object) -> Value:
    """NumPy's defaults are float64 and int64, so any numbers are taken that the declared type can hold."""
    port = port_of(declared)
    if not isinstance(value, np.ndarray):
        return value
    if not port.kind.endswith("tensor") or not port.dtype:
        raise SuiteError(f"{declared.name} is a {port.kind}, which needs a .pb file")
    if value.dtype == (wanted := as_dtype(port.dtype)):
        return value
    if value.dtype.kind in ("U" if port.dtype == "string" else "biuf"):
        with np.errstate(all="ignore"):
            cast = value.astype(wanted)
            if np.array_equal(*((np.isfinite(cast), np.isfinite(value)) if is_float(wanted) else (cast, value))):
                return cast
    held = name_of(value.dtype)
    raise SuiteError(f"{source} holds {held} values that do not fit {declared.name}, which is {port.dtype}")


def _literal(text: str, declared: onnx.ValueInfoProto) -> np.ndarray:
    """A lone value also serves for an input with one element, and a list needs no brackets."""
    is_string = port_of(declared).dtype == "string"
    try:
        spelled = text if is_string else text.lower().replace("nan", "NaN").replace("inf", "Infinity")
        items = [text] if is_string and not text.startswith("[") else json.loads(f"[{spelled}]")
        value = np.array(items[0] if len(items) == 1 else items)
    except (ValueError, RecursionError):
        raise SuiteError(f"--input {declared.name}={text}: that is no file, and no value such as 9 or 1,2,3") from None
    if value.dtype.kind == "O":
        raise SuiteError(f"--input {declared.name}={text}: that does not fit a tensor")
    return value.reshape([1] * len(dims_of(declared.type) or ())) if value.ndim == 0 else value


def is_file(text: str) -> bool:
    """Says whether the text of an `--input` names a file, even a missing one."""
    return os.path.lexists(text) or text.lower().endswith((".npy", ".npz", ".pb"))


def read_one(text: str, declared: onnx.ValueInfoProto) -> Value:
    if not is_file(text):
        return _typed(_literal(text, declared), declared, f"--input {declared.name}={text}")
    screen(path := Path(text), FILE_BYTES)
    if path.suffix.lower() == ".npz":
        raise SuiteError(f"{path} holds its values by name, so give it with --inputs")
    if path.suffix.lower() == ".pb":
        return _typed(folders.read_value(path, declared), declared, path)
    try:  # mapped, so that a header that claims too much allocates nothing
        value = np.array(np.lib.format.open_memmap(path, mode="r"))
    except (*NPY_ERRORS, OSError):  # Windows refuses to map past the end
        raise SuiteError(f"{path} is neither a whole .npy file without Python objects nor a .pb file") from None
    return _typed(value, declared, path)


def read_archive(path: Path, declared: Sequence[onnx.ValueInfoProto], kind: str) -> dict[str, Value]:
    """Returns the values of a `.npz` file by name. Arrays saved without names go by position, if all are there."""
    screen(path, FILE_BYTES)
    try:
        with zipfile.ZipFile(path) as archive:
            if (size := sum(member.file_size for member in archive.infolist())) > FILE_BYTES:
                raise SuiteError(f"{path} unpacks to {in_units(size)}, above the limit of {in_units(FILE_BYTES)}")
            names = archive.namelist()
            arrays = {name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name)) for name in names}
    except (
        *NPY_ERRORS,
        MemoryError,
        RuntimeError,
        zipfile.BadZipFile,
        zlib.error,
    ):
        raise SuiteError(f"{path} is no whole .npz file without Python objects, as numpy.savez writes") from None
    known, numbered = {value.name: value for value in declared}, [f"arr_{n}" for n in range(len(declared))]
    if not arrays:
        raise SuiteError(f"{path} holds no array")
    if arrays.keys() == set(numbered) != known.keys():
        arrays = {name: arrays[key] for name, key in zip(known, numbered, strict=True)}
    if stranger := next((name for name in arrays if name not in known), None):
        raise SuiteError(f"{path}: {unknown(kind, stranger, known)}")
    return {name: _typed(array, known[name], path) for name, array in arrays.items()}


def read_outputs(path: Path, declared: Sequence[onnx.ValueInfoProto]) -> list[Value]:
    values = read_archive(path, declared, "output")
    if missing := [value.name for value in declared if value.name not in values]:
        raise SuiteError(f"{path} must hold every output, and lacks {', '.join(missing)}")
    return [values[value.name] for value in declared]
