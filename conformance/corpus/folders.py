"""Reading and writing ONNX's test-data layout: `model.onnx`, `test_data_set_N/` and our `case.json`."""

import dataclasses
import json
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from conformance.core.case import Case, Entry, Family, Invalid, Leeway, Unspecified, Value, Within
from conformance.core.errors import SuiteError
from conformance.core.graph.tensors import tensor_of
from conformance.core.graph.walk import runtime_inputs
from conformance.corpus import limits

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
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise SuiteError(f"{path} {limits.TOO_DEEP}") from None
        raise SuiteError(f"{path} is no {type(proto).__name__}, or it is cut short") from None
    return proto


def _numbered(folder: Path, pattern: str) -> list[Path]:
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


def _read_values(folder: Path, prefix: str, declared: Sequence[onnx.ValueInfoProto]) -> list[Value]:
    """Returns the values in the graph's order. Tensors are matched by name if all have one, or else by number."""
    paths = _numbered(folder, rf"{prefix}_(\d+)\.pb")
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


def _read_notes(path: Path) -> tuple[Invalid | None, dict[int, Leeway]]:
    if path.exists():
        limits.screen(path, limits.TEXT_BYTES)
    try:
        notes = json.loads(path.read_bytes()) if path.exists() else {}
    except (ValueError, RecursionError) as error:
        raise SuiteError(f"{path} is no valid JSON: {error}") from None
    if not isinstance(notes, dict) or not isinstance(notes.get("valid", True), bool):
        raise SuiteError(f'{path} must be an object, in which "valid" is true or false without quotes')
    try:
        leeway: dict[int, Leeway] = {
            int(position): Within(**fields) if {"rtol", "atol"} & fields.keys() else Unspecified(**fields)
            for position, fields in notes.get("leeway", {}).items()
        }
    except (TypeError, ValueError, AttributeError) as error:
        raise SuiteError(f'{path} has a malformed "leeway": {error}') from None
    if notes.get("valid", True):
        return None, leeway
    if (visible := notes.get("visible")) not in (None, "import", "run"):
        raise SuiteError(f'{path}: "visible" must be "import" or "run", not {json.dumps(visible)}')
    return Invalid(str(notes.get("rule") or "the case is marked invalid"), visible, str(notes.get("spec") or "")), {}


def invalid_in(folder: Path) -> Invalid | None:
    return _read_notes(folder / "case.json")[0]


def with_data_sets(case: Case, folder: Path) -> Case:
    """Returns the case with the inputs, outputs and notes that the folder holds."""
    model = case.model
    invalid, leeway = _read_notes(folder / "case.json")
    declared = runtime_inputs(model.graph)
    sets = _numbered(folder, r"test_data_set_(\d+)")
    if declared and not sets:
        raise SuiteError(f"{folder} has no test_data_set_0 with the model's inputs")
    names = [value.name for value in declared]
    inputs = tuple(dict(zip(names, _read_values(each, "input", declared), strict=True)) for each in sets) or ({},)
    stated = None
    if not invalid and any(any(each.glob("output_*.pb")) for each in sets):
        stated = tuple(_read_values(each, "output", model.graph.output) for each in sets)
    return dataclasses.replace(case, inputs=inputs, stated=stated, invalid=invalid, leeway=leeway)


def read_case(folder: Path, case_id: str) -> Case:
    model = _parse(folder / "model.onnx", onnx.ModelProto())
    if not model.HasField("graph"):
        raise SuiteError(f"{folder / 'model.onnx'} is empty, or no ONNX model")
    limits.check_extent(folder / "model.onnx", model)
    external = _read_external(folder / "model.onnx", model)
    return with_data_sets(Case(case_id, model, (), external=external, stored=True), folder)


def write_case(folder: Path, case: Case, expected: Sequence[list[Value]], notes: dict[str, Any]) -> None:
    notes = {"id": case.id, "digest": case.digest, "valid": case.invalid is None, **notes}
    if case.invalid:
        notes |= {"rule": case.invalid.rule, "visible": case.invalid.visible, "spec": case.invalid.spec}
        notes |= {"twin": case.invalid.twin.id} if case.invalid.twin else {}
    notes |= {"operators": sorted(case.operators), "params": dict(case.params)}
    notes |= {"leeway": {key: dataclasses.asdict(value) for key, value in case.leeway.items()}}
    files = {
        "model.onnx": case.data,
        "case.json": json.dumps(notes, indent=1).encode() + b"\n",
        **case.external,
    }
    groups = [("input", runtime_inputs(case.model.graph), [list(feed.values()) for feed in case.inputs])]
    groups += [("output", list(case.model.graph.output), list(expected))]
    for prefix, declared, sets in groups:
        for index, values in enumerate(sets):
            for position, (value, info) in enumerate(zip(values, declared, strict=True)):
                proto = _to_proto(value, info.type)
                proto.name = info.name
                files[f"test_data_set_{index}/{prefix}_{position}.pb"] = proto.SerializeToString()
    for stale in folder.glob("test_data_set_*/*put_*.pb"):
        stale.unlink()
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


class FolderTree(Family):
    """Each folder with a `model.onnx` at or below a root is one case of this family."""

    def __init__(self, root: Path) -> None:
        self.name, self.prefix = root.resolve().name or "folder", ""
        folders = [path.parent for path in root.rglob("model.onnx")]
        self._folders = {self.name if f == root else f.relative_to(root).as_posix(): f for f in folders}

    def entries(self, quick: bool) -> list[Entry]:
        return [Entry(case_id, partial(read_case, path, case_id)) for case_id, path in sorted(self._folders.items())]
