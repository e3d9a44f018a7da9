"""Where the cache lives, and how files are written so that an interrupt loses nothing."""

import getpass
import hashlib
import os
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

_TRIES_TO_REPLACE = 20


def cache_dir() -> Path:
    """Returns the folder of cached environments and expected values. It is safe to delete while nothing runs."""
    chosen = os.environ.get("ONNX_CONFORMANCE_CACHE")
    return (
        Path(os.path.expanduser(chosen)).absolute() if chosen else user_cache_path("onnx-conformance", appauthor=False)
    )


def _replace(path: Path, draft: Path) -> None:
    """Moves the draft into place. Windows refuses that while a reader has the file open, but lets it be rewritten."""
    if sys.platform != "win32":
        draft.replace(path)
        return
    for _ in range(_TRIES_TO_REPLACE):
        with suppress(PermissionError):
            draft.replace(path)
            return
        time.sleep(0.05)
    shutil.copyfile(draft, path)


def write_atomically(path: Path, content: str | bytes | Iterator[bytes]) -> None:
    """Replaces a file in one step: a reader sees the old content or the new, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        content = content.encode() if isinstance(content, str) else content
        with draft.open("wb") as file:
            file.writelines([content] if isinstance(content, bytes) else content)
        _replace(path, draft)
    finally:
        draft.unlink(missing_ok=True)


def locked(path: Path) -> FileLock:
    """Returns a lock for changing a file. It is a temporary file, so that nothing is left beside the user's."""
    owner = str(os.getuid()) if hasattr(os, "getuid") else getpass.getuser()
    key = hashlib.sha256(os.fsencode(f"{owner} {os.path.realpath(path)}")).hexdigest()[:24]
    return FileLock(Path(tempfile.gettempdir(), f"onnx-conformance.{key}.lock"))
