"""Finding the test-data folders at or below a root."""

from collections import deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from conformance.core.case import Entry, Family, Tier
from conformance.corpus.folders import read_case
from conformance.corpus.model_files import models_among


def walk(root: Path) -> Iterator[tuple[Path, list[str] | None]]:
    """Yields each folder with the names in it, and each link that leads nowhere with None.

    Links are followed last, so a folder that several paths lead to comes once, under its own name if it has one here.
    A link to a folder around the root is a cycle, and is left out. So is the inside of a data set.
    """
    waiting, seen = deque([root]), set(root.resolve().parents)
    while waiting:
        folder = waiting.popleft()
        if not folder.exists():
            yield folder, None
        elif (real := folder.resolve()) not in seen:
            seen.add(real)
            paths = sorted(folder.iterdir())
            yield folder, [path.name for path in paths]
            for path in paths:
                if path.name.startswith(("test_data_set_", "__MACOSX")):
                    continue
                if not path.is_symlink():
                    waiting.extendleft([path] if path.is_dir() else [])
                elif path.is_dir() or not (path.exists() or path.name.startswith(".") or models_among([path.name])):
                    waiting.append(path)


class FolderTree(Family):
    """Each folder with a model or a data set is one case. One that lacks a part says so when it is built."""

    def __init__(self, root: Path) -> None:
        self.name, self.prefix = root.resolve().name or "folder", ""
        found = dict(walk(root))
        folders = [f for f, names in found.items() if {"model.onnx", "test_data_set_0"}.intersection(names or ())]
        # In a folder of definitions, a model without data sets is only something that they read.
        if folders or not any(name.endswith(".py") for names in found.values() for name in names or ()):
            folders += [folder for folder, names in found.items() if names is None or models_among(names)]
        self.folders = {self.name if f == root else f.relative_to(root).as_posix(): f for f in folders}

    def entries(self, tier: Tier) -> list[Entry]:
        return [Entry(case_id, partial(read_case, path, case_id)) for case_id, path in sorted(self.folders.items())]
