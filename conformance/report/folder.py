"""The report's folder. It may hold the user's own files, so only what an earlier report wrote is ever removed."""

import re
from pathlib import Path
from typing import Self

from filelock import FileLock

from conformance.core.errors import SuiteError
from conformance.core.storage import write_atomically

_LIST = "pages/.written"


class Folder:
    """Two reports into one folder take turns."""

    def __init__(self, root: Path) -> None:
        if root.exists() and not root.is_dir():
            raise SuiteError(f"--out {root} is a file, not a folder")
        self.root = root
        self._lock = FileLock(root / "pages" / ".lock")
        self._current: set[str] = set()

    def __enter__(self) -> Self:
        (self.root / "pages").mkdir(parents=True, exist_ok=True)
        self._lock.acquire()
        return self

    def write(self, name: str, content: str | bytes) -> None:
        self._current.add(name)
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        write_atomically(self.root / name, data)

    def keep(self, *names: str) -> bool:
        """Says whether the files are there already. If so, they stay."""
        if present := all((self.root / name).is_file() for name in names):
            self._current.update(names)
        return present

    def __exit__(self, error: object, *_: object) -> None:
        try:
            listed = self.root / _LIST
            earlier = set(listed.read_text(encoding="utf-8", errors="replace").split()) if listed.exists() else set()
            for name in () if error else earlier - self._current:
                if re.fullmatch(r"(pages|junit)/\w[\w.-]*", name):
                    (self.root / name).unlink(missing_ok=True)
            write_atomically(listed, "\n".join(sorted(self._current | earlier if error else self._current)) + "\n")
        finally:
            self._lock.release()
