"""The standard streams of a command, made safe for users' text and for a reader that goes away."""

import errno
import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from conformance.core.text import printable


class _Stream:
    """Once the reader has gone, as `head` does, the rest is dropped, so that the command ends with its own status."""

    def __init__(self, stream: Any, clean: Callable[[str], str]) -> None:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
        self._stream, self._clean = stream, clean

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    @contextmanager
    def _unless_closed(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # Windows reports a closed pipe as EINVAL.
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())

    def write(self, text: str) -> int:
        with self._unless_closed():
            self._stream.write(self._clean(text))
        return len(text)

    def flush(self) -> None:
        with self._unless_closed():
            self._stream.flush()


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Escapes control characters on stdout. On stderr the progress bar needs them, so errors escape their own."""
    out: Any = _Stream(sys.stdout, printable)
    err: Any = _Stream(sys.stderr, str)
    with redirect_stdout(out), redirect_stderr(err):
        try:
            yield
        finally:
            out.flush()
