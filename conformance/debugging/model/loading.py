"""Reading a user's model into a case, or refusing it in one line. The user's files are only ever read."""

import hashlib
import math
import shutil
from dataclasses import replace
from pathlib import Path

import onnx
from onnx import numpy_helper

from conformance.core.case import Case, OnDisk
from conformance.core.errors import SuiteError
from conformance.core.graph.tensors import is_external, tensors_of
from conformance.core.graph.walk import all_nodes
from conformance.core.weights import SMALL, lightened
from conformance.corpus import folders
from conformance.corpus.limits import FILE_BYTES, external_files, in_units, screen
from conformance.corpus.model_files import model_in, read_model
from conformance.corpus.notes import invalid_in
from conformance.worker.elements import ELEMENT_NAMES


def _check_content(path: Path, model: onnx.ModelProto) -> None:
    """What onnx's checker lets through, and nothing can read."""
    if not model.opset_import and model.ir_version >= 3:
        raise SuiteError(f"{path} is truncated or incomplete: it names no opset")
    nodes = all_nodes(model)
    names = [name for node in nodes for name in (node.name, node.op_type, *node.input, *node.output)]
    if not all(isinstance(name, str) for name in [*names, *(value.name for value in model.graph.input)]):
        raise SuiteError(f"{path} is damaged: it has a name that is no UTF-8")
    for tensor in tensors_of(model):
        if math.prod(tensor.dims) <= SMALL and not is_external(tensor) and tensor.data_type in ELEMENT_NAMES:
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
    file = model_in(path) if path.is_dir() else path
    model = read_model(file)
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
        case = folders.with_data_sets(case, path) if data else replace(case, invalid=invalid_in(path))
        sources += [*data, path / "case.json"]
    return lightened(replace(case, on_disk=_copied(files, scratch) if files else None)), sources
