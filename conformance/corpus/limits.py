"""The limits on a model that comes from a file, and the checks that refuse it quickly."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from tokenize import TokenError

import onnx

from conformance.core.errors import SuiteError
from conformance.core.graph.tensors import bytes_of, is_external, tensors_of
from conformance.core.graph.walk import all_nodes, function_key, functions_of, graphs_of, subgraphs_of

FILE_BYTES = 2 << 30
"""This is protobuf's own limit. Larger models keep their weights in external data."""
TEXT_BYTES = 256 << 20
TENSOR_BYTES = 64 << 30
EXTERNAL_BYTES = 2 << 40
NESTING = 24
"""Subgraphs and function calls may nest this deep. Protobuf itself stops at about 32 subgraphs."""
NODES = 2_000_000
"""A model may have this many nodes once every function call is expanded."""
TOO_DEEP = f"nests subgraphs or function calls more than {NESTING} deep, which is the limit"
NPY_ERRORS = (ValueError, EOFError, TypeError, OverflowError, RecursionError, SyntaxError, TokenError)
"""NumPy reads the header of a .npy file as Python, so a damaged one raises any of these."""


def in_units(size: int) -> str:
    power = min(max(size.bit_length() - 1, 0) // 10, 4)
    return (
        f"{size / 1024**power:.4g} {('bytes', 'KiB', 'MiB', 'GiB', 'TiB')[power]}" if size < 1 << 60 else "over 1 EiB"
    )


def screen(path: Path, limit: int) -> None:
    """Refuses a file that is missing, empty, too large or a Git LFS pointer, without reading it whole."""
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


def check_extent(path: Path, model: onnx.ModelProto) -> None:
    functions = functions_of(model)
    sizes: dict[tuple[object, int], int] = {}

    def count(nodes: Iterable[onnx.NodeProto], depth: int) -> int:
        if depth > NESTING:  # This also ends a function that calls itself.
            raise SuiteError(f"{path} {TOO_DEEP}")
        total = 0
        for node in nodes:
            key = function_key(node)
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
    """Returns the model's data files by location. Each must be whole, and beside the model or a link's target."""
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
        is_beside = "\0" in location or os.path.lexists(path.parent / location)
        file = files[location] = (path.parent if is_beside else homes[1]) / location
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
