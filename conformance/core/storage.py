"""Where the cache lives, and how files are written so that an interrupt loses nothing."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path


def cache_dir() -> Path:
    """Returns the folder of cached environments and expected values. It is safe to delete while nothing runs."""
    chosen = os.environ.get("ONNX_CONFORMANCE_CACHE")
    return Path(chosen).absolute() if chosen else user_cache_path("onnx-conformance", appauthor=False)


def write_atomically(path: Path, content: str | bytes | Iterator[bytes]) -> None:
    """Replaces a file in one step: a reader sees the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        content = content.encode() if isinstance(content, str) else content
        with draft.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def locked(path: Path) -> FileLock:
    """Returns a lock for changing a file. It lies in the cache, so that nothing is left beside the user's file."""
    (folder := cache_dir() / "locks").mkdir(parents=True, exist_ok=True)
    return FileLock(folder / f"{hashlib.sha256(bytes(path.resolve())).hexdigest()[:24]}.lock")
