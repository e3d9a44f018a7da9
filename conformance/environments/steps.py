"""What every build shares: a locked folder with a completion mark, and child processes that fail clearly."""

import errno
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from filelock import FileLock, Timeout
from uv import find_uv_bin

from conformance.core.errors import SuiteError
from conformance.core.ownership import refuse_foreign
from conformance.core.progress import Progress

_FULL_DISK = re.compile(r"no space left|not enough space|quota exceeded", re.IGNORECASE)
_NETWORK = re.compile(r"failed to (fetch|download)|sending request|dns error|certificate", re.IGNORECASE)
_ELSEWHERE = "or set ONNX_CONFORMANCE_CACHE to another folder"


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def build_once(folder: Path, fill: Callable[[], None], needs: Path) -> None:
    """Calls `fill` on an empty folder, unless an earlier call ended well and its file `needs` is still there.

    The folder is filled in place, since interpreters and Wine record their own paths.
    """
    mark, begun = folder / "complete", folder / "building"
    lock = FileLock(folder.with_name(f"{folder.name}.lock"))

    def built() -> bool:
        return mark.exists() and needs.exists()

    try:
        if built():
            return
        folder.parent.mkdir(parents=True, exist_ok=True)
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            say(f"waiting for another process that is building {folder}")
            held = lock.acquire()
        with held:
            if built():
                return
            if not (begun.exists() or mark.exists()):
                refuse_foreign(folder.iterdir() if folder.is_dir() and not folder.is_symlink() else [folder])
            folder.mkdir(exist_ok=True)
            begun.touch()  # From here on the folder is never without a mark, wherever a kill stops this.
            for path in (path for path in folder.iterdir() if path != begun):
                shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
            fill()
            begun.replace(mark)
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise SuiteError(f"cannot build {folder}: the disk is full. Free space, {_ELSEWHERE}.") from error
        raise SuiteError(f"cannot build {folder}: {error}. Correct that, {_ELSEWHERE}.") from error


def uv(*arguments: str | Path) -> list[str | Path]:
    return [find_uv_bin(), "--no-python-downloads", *arguments]


def attempt(
    command: Sequence[str | Path], folder: Path, variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    """Runs a tool in `folder`, out of reach of the settings of whichever project the user is in."""
    return subprocess.run(
        command,
        cwd=folder,
        env={**os.environ, "NO_COLOR": "1", **(variables or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
    )


class ToolFailed(SuiteError):
    """Its message has only the ends of `output`, which is all that the tool has said."""

    def __init__(self, message: str, output: str) -> None:
        super().__init__(message)
        self.output = output


def failure(goal: str, result: subprocess.CompletedProcess[str]) -> SuiteError:
    """Returns an error of one line with the cause of a tool's failure."""
    said = " ".join(result.stderr.split()) or f"exit status {result.returncode}"
    if _FULL_DISK.search(said):
        return SuiteError(f"cannot {goal}: the disk is full. Free space, {_ELSEWHERE}.")
    if _NETWORK.search(said):
        goal += ": a download failed (check the network, the proxy and SSL_CERT_FILE)"
    return ToolFailed(f"cannot {goal}: {said if len(said) <= 600 else f'{said[:300]} ... {said[-300:]}'}", said)


def run(goal: str, command: Sequence[str | Path], folder: Path) -> None:
    with Progress(f"waiting to {goal}"):
        result = attempt(command, folder)
    if result.returncode:
        raise failure(goal, result)
