"""Reading a user's model into a case, or refusing it in one line. The user's files are only ever read."""

import hashlib
import math
import re
import shutil
from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError
from onnx import numpy_helper

from conformance.core.case import Case, OnDisk
from conformance.core.errors import SuiteError
from conformance.core.graph.tensors import is_external, tensors_of
from conformance.core.graph.walk import all_nodes
from conformance.core.skeleton import SMALL
from conformance.corpus import folders
from conformance.corpus.limits import (
    FILE_BYTES,
    NESTING,
    TEXT_BYTES,
    TOO_DEEP,
    check_extent,
    external_files,
    in_units,
    screen,
)
from conformance.worker.adapters.elements import ELEMENT_NAMES

TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")
_TEXT_DEPTH = 4 * NESTING + 16


def _parse_text(path: Path) -> onnx.ModelProto:
    screen(path, TEXT_BYTES)
    data = path.read_bytes()
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig").replace("\r\n", "\n")
    except UnicodeDecodeError:
        raise SuiteError(f"{path} is no text, although its name ends in {path.suffix}") from None
    depth = 0
    for token in re.finditer(r'"[^"\\]*(?:\\.[^"\\]*)*"|#.*|([({])|([)}])', text):  # the parser recurses unguarded
        depth = max(depth + bool(token[1]) - bool(token[2]), 0)
        if depth > _TEXT_DEPTH:
            raise SuiteError(f"{path} {TOO_DEEP}")
    try:
        return onnx.parser.parse_model(text)
    except DecodeError:
        raise SuiteError(f"{path} {TOO_DEEP}") from None
    except (onnx.parser.ParseError, ValueError, IndexError, RuntimeError) as error:
        detail = error.args[0].decode(errors="replace") if isinstance(error.args[0], bytes) else str(error)
        detail = re.sub(r"Error context:.*\n", "", detail)
        raise SuiteError(f"{path} is no model in ONNX's text syntax: {' '.join(detail.split())[:300]}") from None


def _parse(path: Path) -> onnx.ModelProto:
    screen(path, FILE_BYTES)
    with path.open("rb") as file:
        head = file.read(2)
    # Writers put ir_version first: field 1, a small number.
    starts_well = head[:1] == b"\x08" and head[1:] < b"\x40"
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except DecodeError as error:
        if "depth" in str(error).lower():
            raise SuiteError(f"{path} {TOO_DEEP}") from None
        raise SuiteError(f"{path} is {'truncated or damaged' if starts_well else 'no ONNX model'}") from None
    if not model.HasField("graph") or not (model.ir_version or model.graph.node):
        raise SuiteError(f"{path} is {'truncated, or ' if starts_well else ''}no ONNX model: it has no graph")
    if not model.opset_import and model.ir_version >= 3:
        raise SuiteError(f"{path} is truncated or incomplete: it names no opset")
    return model


def _check_content(path: Path, model: onnx.ModelProto) -> None:
    """What onnx's checker lets through, and nothing can read."""
    nodes = all_nodes(model)
    names = [name for node in nodes for name in (node.name, node.op_type, *node.input, *node.output)]
    if not all(isinstance(name, str) for name in [*names, *(value.name for value in model.graph.input)]):
        raise SuiteError(f"{path} is damaged: it has a name that is no UTF-8")
    large = {tensor.name for tensor in model.graph.initializer if math.prod(tensor.dims) > SMALL}
    for tensor in tensors_of(model):
        if tensor.name not in large and not is_external(tensor) and tensor.data_type in ELEMENT_NAMES:
            try:
                numpy_helper.to_array(tensor)
            except ValueError:
                raise SuiteError(f"{path} is damaged: the data of the tensor {tensor.name!r} does not fit it") from None


def _copied(files: dict[str, Path], folder: Path) -> OnDisk:
    """Importers look for the data beside each model that we derive, and onnx refuses links of either kind."""
    size, free = sum(file.stat().st_size for file in files.values()), shutil.disk_usage(folder).free
    if size > free:
        room = f"{folder.parent} has {in_units(free)} free: point TMPDIR (TEMP on Windows) at a larger disk"
        raise SuiteError(f"a working copy of the external data needs {in_units(size)}, and {room}")
    digest = hashlib.sha256()
    for location, file in sorted(files.items()):
        (folder / location).parent.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as source, (folder / location).open("wb") as copy:
            while chunk := source.read(1 << 22):
                digest.update(chunk)
                copy.write(chunk)
    return OnDisk(folder, digest.hexdigest())


def load(path: Path, scratch: Path) -> tuple[Case, list[Path]]:
    """The case, and the files that it came from. It has no data set unless `path` is a test-data folder."""
    file = path / "model.onnx" if path.is_dir() else path
    if path.is_dir() and not file.exists():
        raise SuiteError(f"{path} is a folder without a model.onnx: name the model's file")
    model = _parse_text(file) if file.suffix.lower() in TEXT_SUFFIXES else _parse(file)
    check_extent(file, model)
    _check_content(file, model)
    if not model.graph.output:
        raise SuiteError(f"{file} has no outputs, so there is nothing to check")
    files = external_files(file, model)
    name = path.resolve().name if path.is_dir() else path.stem
    case, sources = Case(name, model, (), stored=True), [file, *files.values()]
    if path.is_dir():
        data = sorted(path.glob("test_data_set_*/*put_*.pb"))
        for each in data:
            if each.stat().st_size:  # an empty optional or sequence can be an empty file
                screen(each, FILE_BYTES)
        case = folders.with_data_sets(case, path) if data else replace(case, invalid=folders.invalid_in(path))
        sources += [*data, path / "case.json"]
    return replace(case, on_disk=_copied(files, scratch) if files else None), sources
