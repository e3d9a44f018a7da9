"""What the user says about the inputs: `--shape`, `--dim` and `--input`."""

import re
from argparse import Namespace
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import onnx

from conformance.core.case import Value
from conformance.core.dtypes import as_dtype, is_float, name_of
from conformance.core.errors import SuiteError, unknown
from conformance.core.graph.types import dims_of, fits, port_of
from conformance.core.graph.walk import runtime_inputs
from conformance.corpus import folders
from conformance.corpus.limits import FILE_BYTES, screen


@dataclass(frozen=True)
class Overrides:
    sizes: Mapping[str, int] = field(default_factory=dict)
    """This maps symbols to sizes, and includes those that the shapes and values imply."""
    shapes: Mapping[str, tuple[int, ...]] = field(default_factory=dict)
    values: Mapping[str, Value] = field(default_factory=dict)
    files: Sequence[Path] = ()


def _pairs(flag: str, texts: Sequence[str] | None, form: str, pattern: str) -> Iterator[tuple[str, str]]:
    for text in texts or ():
        if not (match := re.fullmatch(f"(.+?)=({pattern})", text)):
            raise SuiteError(f"{flag} {text}: expected {form}")
        yield match[1], match[2]


def _read(path: Path, declared: onnx.ValueInfoProto) -> Value:
    screen(path, FILE_BYTES)
    port = port_of(declared)
    if path.suffix.lower() == ".pb":
        value = folders.read_value(path, declared)
    else:
        try:  # mapped, so that a header that claims too much allocates nothing
            value = np.array(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, OverflowError, SyntaxError, OSError):  # Windows refuses to map past the end
            raise SuiteError(f"{path} is neither a whole .npy file without Python objects nor a .pb file") from None
        if not port.kind.endswith("tensor"):
            raise SuiteError(f"{declared.name} is a {port.kind}, which needs a .pb file")
    if not isinstance(value, np.ndarray) or value.dtype == (wanted := as_dtype(port.dtype)):
        return value
    # NumPy's defaults are float64 and int64, so take any numbers that the input's type can hold.
    if value.dtype.kind in ("U" if port.dtype == "string" else "biuf"):
        with np.errstate(all="ignore"):
            cast = value.astype(wanted)
            if np.array_equal(*((np.isfinite(cast), np.isfinite(value)) if is_float(wanted) else (cast, value))):
                return cast
    held = name_of(value.dtype)
    raise SuiteError(f"{path} holds {held} values that do not fit {declared.name}, which is {port.dtype}")


def overrides_of(options: Namespace, graph: onnx.GraphProto) -> Overrides:
    inputs = {value.name: value for value in runtime_inputs(graph)}
    symbols = {dim for value in inputs.values() for dim in dims_of(value.type) or () if isinstance(dim, str)}
    symbols |= {word for symbol in symbols for word in re.findall(r"[A-Za-z_]\w*", symbol) if "+" in symbol}
    sizes, shapes, values, files = {}, {}, {}, []
    for symbol, text in _pairs("--dim", options.dim, "SYMBOL=SIZE, such as batch=1", r"[0-9]{1,18}"):
        if symbol not in symbols:
            raise unknown("symbolic dim", symbol, symbols)
        sizes[symbol] = int(text)
    for name, text in _pairs("--shape", options.shape, "NAME=DIMS, such as x=1,3,224,224", r"([0-9]{1,18}[,x]?)*+"):
        if name not in inputs:
            raise unknown("input", name, inputs)
        shapes[name] = tuple(map(int, re.findall(r"[0-9]+", text)))
    for name, text in _pairs("--input", options.input, "NAME=FILE", ".+"):
        if name not in inputs:
            raise unknown("input", name, inputs)
        files.append(Path(text))
        value = values[name] = _read(files[-1], inputs[name])
        if isinstance(value, np.ndarray) and shapes.setdefault(name, value.shape) != value.shape:
            raise SuiteError(f"{text} has shape {list(value.shape)}, against --shape {name}")
    for name, shape in shapes.items():
        dims = dims_of(inputs[name].type)
        if dims is None:
            continue
        if not fits(shape, dims):
            raise SuiteError(f"{name} is declared as {dims}, so it cannot have the shape {list(shape)}")
        for dim, size in zip(dims, shape, strict=True):
            if isinstance(dim, str) and sizes.setdefault(dim, size) != size:
                raise SuiteError(f"the dim {dim} cannot be both {sizes[dim]} and, as in {name}, {size}")
    return Overrides(sizes, shapes, values, files)
