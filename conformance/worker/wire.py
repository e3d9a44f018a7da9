"""Messages between the driver and a worker: a JSON header, then raw buffers. Nothing is pickled.

A message is any nesting of None, numbers, strings, lists, dicts, bytes, arrays, `Bits` and `Inferred`.
"""

from __future__ import annotations

import json
import struct
from typing import IO, Any, Callable, NamedTuple

import numpy as np

NARROW_BITS = {
    "bfloat16": 16,
    "float8_e4m3fn": 8,
    "float8_e4m3fnuz": 8,
    "float8_e5m2": 8,
    "float8_e5m2fnuz": 8,
    "float8_e8m0fnu": 8,
    "float6_e2m3fn": 6,
    "float6_e3m2fn": 6,
    "float4_e2m1fn": 4,
    "int4": 4,
    "uint4": 4,
    "int2": 2,
    "uint2": 2,
}
CASE_STARTS, CAUGHT_UP = b"\x1e", b"\x1f"
"""By these marks on stderr the driver knows what belongs to the current case."""
MAGIC = b"OCW1"
_PREFIX = struct.Struct("<4sQQ")
_MAX_BYTES = 1 << 34


class WireError(Exception):
    """The bytes are not a message."""


class Bits(NamedTuple):
    """A tensor of a dtype that NumPy lacks, as one unsigned bit pattern per element."""

    dtype: str
    patterns: np.ndarray

    def packed(self) -> bytes:
        """Returns the elements as ONNX stores them: without gaps, the first in the lowest bits."""
        width = NARROW_BITS[self.dtype]
        if width >= 8:
            return self.patterns.tobytes()
        bits = np.unpackbits(self.patterns.reshape(-1, 1), axis=1, count=width, bitorder="little")
        return np.packbits(bits, bitorder="little").tobytes()

    @classmethod
    def unpack(cls, dtype: str, shape: Any, data: bytes) -> Bits:
        width, size = NARROW_BITS[dtype], int(np.prod(shape, dtype=np.int64))
        if width >= 8:
            return cls(dtype, np.frombuffer(data, _carrier(dtype), size).reshape(shape))
        bits = np.unpackbits(np.frombuffer(data, np.uint8), count=size * width, bitorder="little")
        return cls(dtype, np.packbits(bits.reshape(size, width), axis=1, bitorder="little").reshape(shape))

    def array(self) -> np.ndarray:
        """Returns the tensor with its real dtype. This needs ml_dtypes."""
        import ml_dtypes

        return self.patterns.view(getattr(ml_dtypes, self.dtype))


class Inferred(NamedTuple):
    """What shape inference knows of a value. None stands for unknown; a dim is a size, a symbol or None."""

    kind: str | None
    dtype: str | None
    dims: list | None


class Foreign(NamedTuple):
    """An object that an importer returned and that is no ONNX value."""

    description: str


def _carrier(dtype: str) -> type:
    return np.uint16 if NARROW_BITS[dtype] == 16 else np.uint8


def _text(item: Any) -> str:
    return item.decode("utf-8", "surrogateescape") if isinstance(item, bytes) else item


def _flatten(value: Any, buffers: list[bytes]) -> Any:
    if isinstance(value, (np.ndarray, np.generic)):
        return _flatten_array(np.asarray(value), buffers)
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, bytes):
        buffers.append(value)
        return {"bytes": len(value)}
    if isinstance(value, Bits):
        return {"tensor": [value.dtype, value.patterns.shape, _flatten(value.patterns.tobytes(), buffers)]}
    if isinstance(value, Inferred):
        return {"inferred": list(value)}
    if isinstance(value, Foreign):
        return {"foreign": value.description}
    if isinstance(value, (list, tuple)):
        return [_flatten(item, buffers) for item in value]
    if isinstance(value, dict):
        pairs = [(key.item() if isinstance(key, np.generic) else key, item) for key, item in value.items()]
        return {"map": [[_text(key), _flatten(item, buffers)] for key, item in pairs]}
    return {"foreign": f"a {type(value).__name__} object"}


def _flatten_array(array: np.ndarray, buffers: list[bytes]) -> Any:
    name = array.dtype.name
    if array.dtype.kind in "OUST":
        items = [_text(item) for item in array.ravel().tolist()]
        if all(isinstance(item, str) for item in items):
            return {"strings": [array.shape, items]}
        return {"foreign": "an array of Python objects"}
    if name not in NARROW_BITS and (array.dtype.kind not in "biufc" or array.dtype.isbuiltin == 2):
        return {"foreign": f"an array of {array.dtype}"}
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    return {"tensor": [name, array.shape, _flatten(array.tobytes(), buffers)]}


def _restore(node: Any, take: Callable[[int], bytes], narrow: Callable[[Bits], Any]) -> Any:
    if isinstance(node, list):
        return [_restore(item, take, narrow) for item in node]
    if not isinstance(node, dict):
        return node
    ((tag, body),) = node.items()
    if tag == "bytes":
        return take(body)
    if tag == "map":
        return {key: _restore(item, take, narrow) for key, item in body}
    if tag == "strings":
        return np.array(body[1], dtype=object).reshape(body[0])
    if tag == "inferred":
        return Inferred(*body)
    if tag == "foreign":
        return Foreign(body)
    name, shape, data = node["tensor"]
    carrier = _carrier(name) if name in NARROW_BITS else name
    array = np.frombuffer(take(data["bytes"]), carrier).reshape(shape).copy()
    return narrow(Bits(name, array)) if name in NARROW_BITS else array


def encode(message: Any) -> bytes:
    buffers: list[bytes] = []
    header = json.dumps(_flatten(message, buffers), separators=(",", ":")).encode()
    return b"".join([_PREFIX.pack(MAGIC, len(header), sum(map(len, buffers))), header, *buffers])


def read(stream: IO[bytes], narrow: Callable[[Bits], Any] = Bits.array) -> Any:
    """Returns the next message of a buffered stream. Raises EOFError where it ends, also within a message."""

    def exactly(size: int) -> bytes:
        data = stream.read(size)
        if len(data) < size:
            raise EOFError
        return data

    magic, header_size, left = _PREFIX.unpack(exactly(_PREFIX.size))

    def take(size: int) -> bytes:
        nonlocal left
        if not 0 <= size <= left:
            raise WireError("a buffer runs past the end of its message")
        left -= size
        return exactly(size)

    if magic != MAGIC or header_size + left > _MAX_BYTES:
        raise WireError("no message starts here")
    try:
        return _restore(json.loads(exactly(header_size)), take, narrow)
    except (ValueError, TypeError, KeyError, IndexError, RecursionError) as error:
        raise WireError(f"malformed message: {error}") from error
