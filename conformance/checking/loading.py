"""Reading a user's model into a case, or refusing it in one line. The user's files are only ever read."""

import hashlib
import re
import shutil
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from conformance.authoring.case import Case, OnDisk, all_nodes, subgraphs_of
from conformance.checking.graphs import bytes_of, graphs_of, is_external, tensors_of
from conformance.corpus import folders
from conformance.errors import SuiteError

FILE_BYTES = 2 << 30
"""Protobuf's own limit. Larger models keep their weights in external data."""
TEXT_BYTES = 256 << 20
TENSOR_BYTES = 64 << 30
EXTERNAL_BYTES = 2 << 40
NESTING = 24
"""Of subgraphs and function calls. Protobuf itself stops at about 32 subgraphs."""
NODES = 2_000_000
"""With every function call expanded."""
_TEXT_SUFFIXES = (".onnxtxt", ".onnxtext")
_TEXT_DEPTH = 4 * NESTING + 16
_TOO_DEEP = f"nests subgraphs or function calls more than {NESTING} deep, which is the limit"


def in_units(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return (
        f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}" if size < 1 << 60 else "over 1 EiB"
    )


def screen(path: Path, limit: int) -> None:
    """Refuse what shows without reading the file."""
    if not path.is_file():
        raise SuiteError(f"{path} is no regular file" if path.exists() else f"there is no file {path}")
    size = path.stat().st_size
    if not size:
        raise SuiteError(f"{path} is empty")
    if size > limit:
        raise SuiteError(f"{path} has {in_units(size)}, above the limit of {in_units(limit)} for such a file")
    with path.open("rb") as file:
        if file.read(23) == b"version https://git-lfs":
            raise SuiteError(f"{path} is a Git LFS pointer, and not the file itself: run `git lfs pull`")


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
            raise SuiteError(f"{path} {_TOO_DEEP}")
    try:
        return onnx.parser.parse_model(text)
    except DecodeError:
        raise SuiteError(f"{path} {_TOO_DEEP}") from None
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
            raise SuiteError(f"{path} {_TOO_DEEP}") from None
        raise SuiteError(f"{path} is {'truncated or damaged' if starts_well else 'no ONNX model'}") from None
    if not model.HasField("graph") or not (model.ir_version or model.graph.node):
        raise SuiteError(f"{path} is {'truncated, or ' if starts_well else ''}no ONNX model: it has no graph")
    if not model.opset_import and model.ir_version >= 3:
        raise SuiteError(f"{path} is truncated or incomplete: it names no opset")
    return model


def check_extent(path: Path, model: onnx.ModelProto) -> None:
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    sizes: dict[tuple[object, int], int] = {}

    def count(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        if depth > NESTING:  # this also ends a function that calls itself
            raise SuiteError(f"{path} {_TOO_DEEP}")
        total = 0
        for node in nodes:
            key = (node.domain, node.op_type, node.overload)
            if key in functions and (key, depth) not in sizes:
                sizes[key, depth] = count(functions[key].node, depth + 1)
            total += sizes.get((key, depth), 1) + sum(count(graph.node, depth + 1) for graph in subgraphs_of(node))
        return total

    if count(model.graph.node, 0) > NODES:
        raise SuiteError(f"{path} has more than {NODES:,} nodes with its functions expanded, which is the limit")
    sparse = [tensor for graph in graphs_of(model) for tensor in graph.sparse_initializer]
    sparse += [a.sparse_tensor for node in all_nodes(model) for a in node.attribute if a.HasField("sparse_tensor")]
    dense = [onnx.TensorProto(name=s.values.name, data_type=s.values.data_type, dims=s.dims) for s in sparse]
    for tensor in [*tensors_of(model), *dense]:
        if min(tensor.dims, default=0) < 0:
            raise SuiteError(f"{path} is damaged: the tensor {tensor.name!r} has a negative dim")
        if (size := bytes_of(tensor)) > TENSOR_BYTES:
            limit = f"above the limit of {in_units(TENSOR_BYTES)}"
            raise SuiteError(f"{path} declares {in_units(size)} for the tensor {tensor.name!r}, {limit}")


def external_files(path: Path, model: onnx.ModelProto) -> dict[str, Path]:
    """The model's data files by their locations, once each is known to be there, whole and in its folder."""
    ends: dict[str, int] = {}
    for tensor in filter(is_external, tensors_of(model)):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        numbers = [entries.get("offset", "0"), entries.get("length", "0")]
        location = entries.get("location")
        if not isinstance(location, str) or not all(re.fullmatch(r"[0-9]{1,20}", str(n)) for n in numbers):
            raise SuiteError(f"{path} is damaged: the tensor {tensor.name!r} has no valid place in external data")
        end = int(numbers[0]) + max(int(numbers[1]), bytes_of(tensor))
        ends[location] = max(ends.get(location, 0), end)
    # A hub's cache links the model and its data to files that lie together in another folder.
    homes = path.parent.resolve(), path.resolve().parent
    files = {}
    for location, end in ends.items():
        file = files[location] = path.parent / location
        leaves = re.match(r"[/\\]|[A-Za-z]:", location) or ".." in re.split(r"[/\\]", location) or "\0" in location
        if leaves or not any(file.resolve().is_relative_to(home) for home in homes):
            raise SuiteError(f"{path} names external data outside its folder: {location!r}")
        if not file.is_file():
            raise SuiteError(f"{path} needs the external data file {location!r}, which is missing")
        if end:
            screen(file, EXTERNAL_BYTES)
        if (size := file.stat().st_size) < end:
            raise SuiteError(f"{file} is truncated: it has {size:,} bytes, and {path.name} needs {end:,}")
    return files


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
    model = _parse_text(file) if file.suffix.lower() in _TEXT_SUFFIXES else _parse(file)
    check_extent(file, model)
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
