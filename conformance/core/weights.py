"""Keeping a model's large weights out of memory, while importers still get them inside the model.

In a `LightCase`, each large tensor is a stand-in that looks like external data, and its bytes lie in a temporary file
without a name. Only `data` puts them back, so the model is cheap to copy and to edit.
"""

import io
import math
import tempfile
import uuid
import weakref
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto

from conformance.core.case import Case
from conformance.core.graph.edit import copy_of
from conformance.core.graph.tensors import bytes_of, is_external, tensors_of

SMALL = 4096
"""A tensor of up to this many elements stays in the model."""
_MARK = "#held-"
_PACKED = {"float_data": "<f4", "double_data": "<f8"}
"""On the wire, these fields hold the same bytes as `raw_data` would."""
_CHUNK = 1 << 22


class _Store:
    """This temporary file goes away with the last case that needs it."""

    def __init__(self) -> None:
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)


@dataclass(frozen=True)
class _Segment:
    store: _Store
    offset: int
    length: int
    field: str
    """The bytes came from this field of the tensor."""
    had_location: bool
    """The tensor spelled out its default `data_location`, which the model's digest depends on."""

    def chunks(self, size: int = _CHUNK) -> Iterator[bytes]:
        for start in range(0, self.length, size):
            self.store.file.seek(self.offset + start)
            yield self.store.file.read(min(size, self.length - start))

    def __len__(self) -> int:
        return self.length


_latest: dict[Case, bytes] = {}
"""The last model that was put together is kept, since several workers usually get it in turn."""


@dataclass(frozen=True, eq=False)
class LightCase(Case):
    segments: Mapping[str, _Segment] = field(default_factory=dict)

    @property
    def data(self) -> bytes:
        if self not in _latest:
            _latest.clear()
            whole = io.BytesIO()
            for piece in _pieces(self.model, self.segments):
                whole.writelines([piece] if isinstance(piece, bytes) else piece.chunks())
            _latest[self] = whole.getvalue()
        return _latest[self]


def _key(tensor: TensorProto) -> str:
    return tensor.external_data[0].value if tensor.external_data else ""


def is_held(tensor: TensorProto) -> bool:
    """Says whether the tensor is a stand-in for one that importers get inside the model."""
    return _key(tensor).startswith(_MARK)


def is_in_a_file(tensor: TensorProto) -> bool:
    """Says whether the tensor is external data for importers too."""
    return is_external(tensor) and not is_held(tensor)


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


def _framed(number: int, pieces: list[bytes | _Segment]) -> list[bytes | _Segment]:
    """Returns the pieces as one length-delimited field of a Protobuf message."""
    return [_varint(number << 3 | 2) + _varint(sum(map(len, pieces))), *pieces]


def _pieces(message: Any, segments: Mapping[str, _Segment]) -> list[bytes | _Segment]:
    """Returns the serialized message in pieces, with each stand-in's segment in the place of its data."""
    if _MARK.encode() not in (plain := message.SerializeToString(deterministic=True)):
        return [plain]
    by_number, present = {}, dict(message.ListFields())
    if isinstance(message, TensorProto) and (segment := segments.get(_key(message))):
        named = message.DESCRIPTOR.fields_by_name
        del present[named["external_data"]], present[named["data_location"]]
        present |= {named["data_location"]: TensorProto.DEFAULT} if segment.had_location else {}
        by_number[named[segment.field].number] = _framed(named[segment.field].number, [segment])
    for each, value in present.items():
        if each.message_type is None:
            by_number[each.number] = [type(message)(**{each.name: value}).SerializeToString()]
        else:
            items = [value] if hasattr(value, "ListFields") else value
            by_number[each.number] = [part for item in items for part in _framed(each.number, _pieces(item, segments))]
    return [piece for number in sorted(by_number) for piece in by_number[number]]


def held_bytes(case: Case, tensor: TensorProto) -> bytes:
    """Returns the raw data that a stand-in stands for."""
    assert isinstance(case, LightCase)
    segment = case.segments[_key(tensor)]
    return next(segment.chunks(segment.length))


def read_external(folder: Path, tensor: TensorProto) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    with (folder / entries["location"]).open("rb") as file:
        file.seek(int(entries.get("offset", 0)))
        return file.read(int(entries.get("length", bytes_of(tensor))))


def _take(tensor: TensorProto, store: _Store, folder: Path | None) -> _Segment | None:
    """Moves a tensor's data to the store, unless it is in a field that has no fixed width."""
    packed = next((name for name in _PACKED if len(getattr(tensor, name))), None)
    if folder and is_in_a_file(tensor):
        data = read_external(folder, tensor)
    else:
        data = np.asarray(getattr(tensor, packed), _PACKED[packed]).tobytes() if packed else tensor.raw_data
    if not data:
        return None
    spelled = tensor.HasField("data_location") and not is_external(tensor)
    segment = _Segment(store, store.file.seek(0, io.SEEK_END), store.file.write(data), packed or "raw_data", spelled)
    tensor.ClearField(segment.field)
    return segment


def lightened(case: Case, like: Case | None = None, folder: Path | None = None) -> Case:
    """Returns the case with stand-ins for its large tensors. It takes the model over.

    The model may already have stand-ins, its own or those of `like`. With a `folder`, the external data in that folder
    is taken in too.
    """
    known, store, segments = getattr(like or case, "segments", {}), None, {}
    for tensor in tensors_of(case.model):
        if _key(tensor) in known:
            segments[_key(tensor)] = known[_key(tensor)]
        elif (math.prod(tensor.dims) > SMALL and not is_external(tensor)) or (folder and is_external(tensor)):
            store = store or _Store()
            if segment := _take(tensor, store, folder):
                segments[key := f"{_MARK}{uuid.uuid4().hex}"] = segment
                tensor.data_location = TensorProto.EXTERNAL
                del tensor.external_data[:]
                tensor.external_data.add(key="location", value=key)
    parts = {each.name: getattr(case, each.name) for each in fields(Case)}
    if store:  # Protobuf frees the memory of a cleared field only with its whole message
        parts["model"] = copy_of(case.model)
    return LightCase(**parts, segments=segments) if segments else Case(**parts)


def whole(case: Case) -> Case:
    """Returns the case with its weights back in the model."""
    if not isinstance(case, LightCase):
        return case
    parts = {each.name: getattr(case, each.name) for each in fields(Case)}
    return Case(**parts | {"model": onnx.ModelProto.FromString(case.data)})
