"""Temporary folders and process groups that do not outlast this process, however it ends.

A reaper process clears up after a kill. If that is killed too, the next run removes the folder.
"""

import atexit
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from filelock import FileLock

from conformance.supervision import confine

_PREFIX = "onnx-conformance-"
_LOCK, _MARK = "scratch.lock", "scratch.locked"


def _sweep(parent: Path) -> None:
    """Removes the folders that we marked, and whose process no longer holds their lock."""
    for found in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):  # also the lock's Timeout
            if (found / _MARK).exists():
                with FileLock(found / _LOCK, timeout=0):
                    pass
                shutil.rmtree(found)


class _Home:
    def __init__(self) -> None:
        self.root = Path(tempfile.mkdtemp(prefix=_PREFIX))
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", str(Path(__file__).with_name("reaper.py")), str(self.root)],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd=self.root.parent,
            **confine.DETACHED,
        )
        _sweep(self.root.parent)
        self._lock = FileLock(self.root / _LOCK, thread_local=False)
        self._lock.acquire()
        (self.root / _MARK).touch()
        atexit.register(self._close)

    def tell(self, number: int) -> None:
        assert self._reaper.stdin
        with suppress(OSError, ValueError):
            self._reaper.stdin.write(b"%d\n" % number)

    def _close(self) -> None:
        self._lock.release()
        self._reaper.communicate()
        shutil.rmtree(self.root, ignore_errors=True)


_home = cache(_Home)


def root() -> Path:
    return _home().root


def folder() -> "tempfile.TemporaryDirectory[str]":
    return tempfile.TemporaryDirectory(prefix="", dir=root(), ignore_cleanup_errors=True)


def watch(group: int) -> None:
    _home().tell(group)


def forget(group: int) -> None:
    _home().tell(-group)
