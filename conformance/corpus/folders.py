"""Reads and writes ONNX's test-data layout: `model.onnx`, `test_data_set_N/` and our `case.json`."""

import dataclasses
import hashlib
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from conformance.core.case import Case, Value
from conformance.core.errors import SuiteError
from conformance.core.graph.tensors import tensor_of
from conformance.core.graph.walk import runtime_inputs
from conformance.core.ownership import refuse_foreign
from conformance.core.storage import write_atomically
from conformance.corpus import limits
from conformance.corpus.model_files import model_in, read_model
from conformance.corpus.notes import invalid_in, leeway_in, read_object

NOTES = "case.json"
TOLERANCES = ("data.json", "config.txt")
"""ONNX's runner and onnx_test_runner read their tolerances from these files."""
DATA_SET = r"test_data_set_(\d+)"
_PROTOS: dict[str | None, Any] = {
    "sequence_type": onnx.SequenceProto,
    "optional_type": onnx.OptionalProto,
    "map_type": onnx.MapProto,
}


def from_proto(proto: Any) -> Value:
    if isinstance(proto, onnx.TensorProto):
        return numpy_helper.to_array(proto)
    if isinstance(proto, onnx.SequenceProto):
        return [from_proto(item) for item in [*proto.tensor_values, *proto.sequence_values, *proto.map_values]]
    if isinstance(proto, onnx.MapProto):
        keys = [key.decode() for key in proto.string_keys] or list(proto.keys)
        return {key: item.item() for key, item in zip(keys, from_proto(proto.values), strict=True)}
    filled = [name for name in ("tensor_value", "sequence_value", "map_value") if proto.HasField(name)]
    return from_proto(getattr(proto, filled[0])) if filled else None


def _to_proto(value: Value, declared: onnx.TypeProto) -> Any:
    kind = declared.WhichOneof("value")
    if kind == "sequence_type":
        inner = declared.sequence_type.elem_type
        name = inner.WhichOneof("value").removesuffix("_type")
        items = {f"{name}_values": [_to_proto(item, inner) for item in value]}
        return onnx.SequenceProto(elem_type=getattr(onnx.SequenceProto, name.upper()), **items)  # type: ignore[arg-type]
    if kind == "optional_type":
        inner = declared.optional_type.elem_type
        name = inner.WhichOneof("value").removesuffix("_type")
        content = {} if value is None else {f"{name}_value": _to_proto(value, inner)}
        return onnx.OptionalProto(elem_type=getattr(onnx.OptionalProto, name.upper()), **content)
    if kind == "map_type":
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.map_type.value_type.tensor_type.elem_type)
        tensors = [tensor_of(np.array(item, dtype)) for item in value.values()]
        values = onnx.SequenceProto(elem_type=onnx.SequenceProto.TENSOR, tensor_values=tensors)
        strings = declared.map_type.key_type == onnx.TensorProto.STRING
        keys: dict[str, Any] = {"string_keys": [key.encode() for key in value]} if strings else {"keys": list(value)}
        return onnx.MapProto(key_type=declared.map_type.key_type, values=values, **keys)
    return tensor_of(value)


def _parse(path: Path, proto: Any) -> Any:
    if not path.is_file() or path.stat().st_size:  # An empty optional or sequence is an empty file.
        limits.screen(path, limits.FILE_BYTES)
    try:
        proto.ParseFromString(path.read_bytes())
    except DecodeError:
        raise SuiteError(f"{path} is no {type(proto).__name__}, or it is cut short") from None
    return proto


def numbered(folder: Path, pattern: str) -> list[Path]:
    """Returns the entries whose names match, in the order of the number in the pattern's group."""
    found = [(int(m[1]), path) for path in folder.iterdir() if (m := re.fullmatch(pattern, path.name))]
    return [path for _, path in sorted(found)]


def read_value(path: Path, declared: onnx.ValueInfoProto) -> Value:
    proto = _parse(path, _PROTOS.get(declared.type.WhichOneof("value"), onnx.TensorProto)())
    if isinstance(proto, onnx.TensorProto) and proto.data_location == onnx.TensorProto.EXTERNAL:
        raise SuiteError(f"{path} points to external data, which only a model may do")
    try:
        return from_proto(proto)
    except (ValueError, TypeError, KeyError):
        raise SuiteError(f"{path} holds no complete value") from None


def read_values(folder: Path, prefix: str, declared: Sequence[onnx.ValueInfoProto]) -> list[Value]:
    """Returns the values in the graph's order. Tensors are matched by name if all have one, or else by number."""
    paths = numbered(folder, rf"{prefix}_(\d+)\.pb")
    if len(paths) != len(declared):
        raise SuiteError(f"{folder} has {len(paths)} {prefix} files, and the model has {len(declared)} {prefix}s")
    if all(value.type.HasField("tensor_type") for value in declared):
        named = {_parse(path, onnx.TensorProto()).name: path for path in paths}
        if named.keys() == {value.name for value in declared}:
            paths = [named[value.name] for value in declared]
    return [read_value(path, value) for path, value in zip(paths, declared, strict=True)]


def _read_external(path: Path, model: onnx.ModelProto) -> dict[str, bytes]:
    """Returns the external data by location. A run holds it in memory, so the limit is lower than that of `check`."""
    files = limits.external_files(path, model)
    if (size := sum(file.stat().st_size for file in files.values())) > limits.FILE_BYTES:
        limit = f"above the limit of {limits.in_units(limits.FILE_BYTES)} for a case: use `check` for it"
        raise SuiteError(f"{path} has {limits.in_units(size)} of external data, {limit}")
    return {location: file.read_bytes() for location, file in files.items()}


def with_data_sets(case: Case, folder: Path) -> Case:
    """Returns the case with the inputs, outputs and notes that the folder holds."""
    model = case.model
    invalid = invalid_in(folder)
    leeway = {} if invalid else leeway_in(folder, len(model.graph.output))
    declared = runtime_inputs(model.graph)
    sets = numbered(folder, DATA_SET)
    if declared and not sets:
        raise SuiteError(f"{folder} has no test_data_set_0 with the model's inputs")
    names = [value.name for value in declared]
    inputs = tuple(dict(zip(names, read_values(each, "input", declared), strict=True)) for each in sets) or ({},)
    stated = None
    if not invalid and any(any(each.glob("output_*.pb")) for each in sets):
        stated = tuple(read_values(each, "output", model.graph.output) for each in sets)
    return dataclasses.replace(case, inputs=inputs, stated=stated, invalid=invalid, leeway=leeway)


def read_case(folder: Path, case_id: str) -> Case:
    path = model_in(folder)
    model = read_model(path)
    external = _read_external(path, model)
    return with_data_sets(Case(case_id, model, (), external=external, stored=True), folder)


def _data_files(folder: Path) -> list[Path]:
    sets = numbered(folder, DATA_SET) if folder.is_dir() else []
    return [path for each in sets if each.is_dir() for path in numbered(each, r"(?:in|out)put_(\d+)\.pb")]


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _hash_of_notes(notes: Mapping[str, Any]) -> str:
    return _hash(json.dumps({key: value for key, value in notes.items() if key != "checksum"}, sort_keys=True).encode())


def unchanged_files(folder: Path) -> set[Path]:
    """Returns the files that `write_case` put into a folder, and that nobody has changed since."""
    with suppress(SuiteError, OSError, KeyError, AttributeError):
        notes = read_object(folder / NOTES)
        if notes["checksum"] == _hash_of_notes(notes):
            files = {folder / name: recorded for name, recorded in notes["files"].items()}
            regular = (path for path in files if path.is_file() and not path.is_symlink())
            return {folder / NOTES, *(path for path in regular if _hash(path.read_bytes()) == files[path])}
    return set()


def files_in_the_way(folder: Path, more: Iterable[str] = ()) -> list[Path]:
    """Returns the files of a case in the folder, and those named in `more`, that writing a case there would cost."""
    names = [NOTES, "model.onnx", *more]
    with suppress(SuiteError, OSError, KeyError, TypeError):
        names += read_object(folder / NOTES)["files"]
    found = [*(folder / name for name in names), *_data_files(folder)]
    found += [path for path in folder.glob("test_data_set_*") if not path.is_dir()]
    return sorted({path for path in found if os.path.lexists(path)} - unchanged_files(folder))


def remove_case(folder: Path) -> None:
    """Removes the unchanged files of a case, and the folders that this leaves empty. The notes go last."""
    for path in sorted(unchanged_files(folder), key=lambda path: (path == folder / NOTES, path.name != "model.onnx")):
        path.unlink()
        if path.parent != folder:
            with suppress(OSError):
                path.parent.rmdir()


def data_set_files(
    prefix: str, declared: Sequence[onnx.ValueInfoProto], sets: Iterable[Iterable[Value]]
) -> dict[str, bytes]:
    """Returns the content of the file of each value in these data sets, by its path in a test-data folder."""
    files = {}
    for index, values in enumerate(sets):
        for position, (value, info) in enumerate(zip(values, declared, strict=True)):
            proto = _to_proto(value, info.type)
            proto.name = info.name
            files[f"test_data_set_{index}/{prefix}_{position}.pb"] = proto.SerializeToString()
    return files


def input_files(case: Case) -> dict[str, bytes]:
    return data_set_files("input", runtime_inputs(case.model.graph), (feed.values() for feed in case.inputs))


def write_case(
    folder: Path, case: Case, expected: Sequence[list[Value]], notes: dict[str, Any], more: Mapping[str, bytes] = {}
) -> None:
    """Writes the case and `more` files in place of an unchanged one. Any other file in the way stops it."""
    notes = {"id": case.id, "digest": case.digest, "valid": case.invalid is None, **notes}
    if case.invalid:
        notes |= {"rule": case.invalid.rule, "visible": case.invalid.visible, "spec": case.invalid.spec}
        notes |= {"twin": case.invalid.twin.id} if case.invalid.twin else {}
    notes |= {"operators": sorted(case.operators), "params": dict(case.params)}
    notes |= {"leeway": {str(key): dataclasses.asdict(value) for key, value in case.leeway.items()}}
    files = input_files(case) | data_set_files("output", case.model.graph.output, expected)
    files |= {**more, **case.external, "model.onnx": case.data}
    notes["files"] = {name: _hash(content) for name, content in files.items()}
    notes["checksum"] = _hash_of_notes(notes)
    refuse_foreign(files_in_the_way(folder, files))
    remove_case(folder)
    # The notes come first and the model last, so that a half-written folder is known as ours and is no case.
    write_atomically(folder / NOTES, json.dumps(notes, indent=1) + "\n")
    for name, content in files.items():
        write_atomically(folder / name, content)


def is_as_written(folder: Path) -> bool:
    """Says whether a folder has the model and the data that `write_case` put there, unchanged, and no further data."""
    unchanged = unchanged_files(folder)
    written = (
        {folder / name for name in read_object(folder / NOTES)["files"] if name not in TOLERANCES} if unchanged else ()
    )
    return bool(unchanged) and unchanged >= {*written, *_data_files(folder)}
