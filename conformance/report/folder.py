"""The report's folder. It may hold the user's own files, so only an earlier report's are replaced or removed."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Self

from filelock import FileLock

from conformance.core.ownership import refuse_foreign, require_folder
from conformance.core.storage import write_atomically

_LIST = "pages/.written"
_ALWAYS_WRITTEN = ("index.html", "summary.md", "report.json", "badge.svg", "pages/style.css", "pages/findings.html")


class Folder:
    """Two reports into one folder take turns."""

    def __init__(self, root: Path, names: Iterable[str] = ()) -> None:
        """`names` are files that this report will write, and a user's file of such a name stops it at once."""
        require_folder(root)
        self.root = root
        self._lock = FileLock(root / "pages" / ".lock")
        self._current: set[str] = set()
        self._earlier = self._listed()
        refuse_foreign(root / name for name in (*_ALWAYS_WRITTEN, *names) if name not in self._earlier)

    def _listed(self) -> set[str]:
        listed = self.root / _LIST
        return set(listed.read_text(encoding="utf-8", errors="replace").split()) if listed.exists() else set()

    def __enter__(self) -> Self:
        (self.root / "pages").mkdir(parents=True, exist_ok=True)
        self._lock.acquire()
        self._earlier = self._listed()
        return self

    def write(self, name: str, content: str | bytes) -> None:
        if name not in self._earlier and name not in self._current:
            refuse_foreign([self.root / name])
            with (self.root / _LIST).open("a", encoding="utf-8") as listed:  # A killed report's files are ours too.
                listed.write(f"{name}\n")
        self._current.add(name)
        data = content.encode(errors="backslashreplace") if isinstance(content, str) else content
        write_atomically(self.root / name, data)

    def keep(self, *names: str) -> bool:
        """Says whether the files are there already. If so, they stay."""
        if present := all(name in self._earlier and (self.root / name).is_file() for name in names):
            self._current.update(names)
        return present

    def __exit__(self, error: object, *_: object) -> None:
        """After a whole report, removes the pages that it no longer has."""
        try:
            if not error:
                gone = {
                    name
                    for name in self._earlier - self._current
                    if re.fullmatch(r"(pages|junit|support)/\w[\w.-]*", name)
                }
                for name in gone:
                    (self.root / name).unlink(missing_ok=True)
                write_atomically(self.root / _LIST, "\n".join(sorted((self._current | self._earlier) - gone)) + "\n")
        finally:
            self._lock.release()
