"""Values that cost time to make, kept in the user's cache under a stamp of all that they depend on."""

import hashlib
import io
import os
import re
import time
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import conformance
from conformance.core.storage import cache_dir, write_atomically
from conformance.worker import wire

_STALE_SECONDS = 14 * 24 * 3600
_BLOCK_BYTES = 4096


def toolchain() -> dict[str, str]:
    """Returns the driver's versions that expected values depend on."""
    packages = {name: version(name) for name in ("onnx", "onnxruntime", "numpy", "ml-dtypes")}
    return {"onnx-conformance": conformance.__version__, **packages}


def stamp(paths: Iterable[Path], earlier: str = "") -> str:
    """Returns a hash of these files, of the Python files in these folders, and of the toolchain or an earlier stamp."""
    files = [(file, path) for path in paths for file in (path.rglob("*.py") if path.is_dir() else [path])]
    content = sorted((file.relative_to(path).as_posix(), file.name, file.read_bytes()) for file, path in files)
    return hashlib.sha256(wire.encode([earlier or toolchain(), content])).hexdigest()[:16]


@cache
def worker_stamp() -> str:
    """Returns a stamp of the worker's code and the toolchain, on which each answer of a worker depends."""
    return stamp([Path(wire.__file__).parent])


def _is_ours(path: Path) -> bool:
    with suppress(OSError, zlib.error), path.open("rb") as file:
        return (
            bool(re.fullmatch(r"[0-9a-f]{24}", path.name))
            and zlib.decompressobj().decompress(file.read(1024), 4) == wire.MAGIC
        )
    return False


@cache
def _folder(root: Path, stamp: str) -> Path:
    """Marks the folder as used. A new one replaces our values in those of other stamps that have long lain unused."""
    is_new = not os.path.isdir(root / stamp)
    with suppress(OSError):
        (root / stamp).mkdir(parents=True, exist_ok=True)
        (root / stamp).touch()
    for other in root.glob("[0-9a-f]" * 16) if is_new else ():
        with suppress(OSError):
            if time.time() - other.lstat().st_mtime > _STALE_SECONDS and not other.is_symlink():
                for path in filter(_is_ours, other.iterdir()):
                    path.unlink()
                other.rmdir()
    return root / stamp


class Slot:
    """A slot is the place of one value, which can be anything that crosses the wire."""

    def __init__(self, kind: str, stamp: str, key: Iterable[str]) -> None:
        self._path = _folder(cache_dir() / kind, stamp) / hashlib.sha256("\n".join(key).encode()).hexdigest()[:24]

    def load(self) -> Any:
        """Returns None where the value is missing or damaged."""
        with suppress(OSError, EOFError, zlib.error, wire.WireError):
            with suppress(OSError):  # marks it as used, unless the cache is read-only
                os.utime(self._path)
            return wire.read(io.BytesIO(zlib.decompress(self._path.read_bytes())))
        return None

    def store(self, value: Any) -> None:
        with suppress(OSError):  # a cache that cannot be written costs only time
            write_atomically(self._path, zlib.compress(wire.encode(value), 1))

    def trim(self, most_bytes: int) -> None:
        """Removes the least recently used values of this kind and stamp, until the rest take at most so many bytes."""
        with suppress(OSError):  # another process may be trimming too
            files = {path: path.stat() for path in self._path.parent.iterdir()}
            for path in sorted(files, key=lambda path: -files[path].st_mtime_ns):
                most_bytes -= max(files[path].st_size, _BLOCK_BYTES)
                if most_bytes < 0 and _is_ours(path):
                    path.unlink(missing_ok=True)

    def get(self, make: Callable[[], Any]) -> Any:
        if (value := self.load()) is None:
            self.store(value := make())
        return value
