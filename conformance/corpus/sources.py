"""Finding all that a file of definitions is made from, so that one hash can stand for the cases that it gives."""

import ast
import hashlib
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

import onnx

import conformance

_ABOVE_ENGINE = Path(conformance.__file__).parent.parent


def data_below(folder: Path) -> list[Path]:
    found = sorted(folder.rglob("[!.]*"), key=Path.as_posix)
    return [path for path in found if path.suffix not in (".py", ".pyc") and path.is_file()]


def _imports(node: ast.AST) -> Iterator[tuple[int, str, list[str]]]:
    """Yields the level, the module and the names of each import. Expressions hold none, and are most of a file."""
    if isinstance(node, ast.Import):
        yield from ((0, alias.name, []) for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        yield node.level, node.module or "", [alias.name for alias in node.names]
    else:
        for child in ast.iter_child_nodes(node):
            yield from () if isinstance(child, ast.expr) else _imports(child)


def _imported_by(file: Path) -> Iterator[Path]:
    """Yields the files of the engine and of the cases that a file imports. A package stands for all of its own."""
    for level, module, names in _imports(ast.parse(file.read_bytes())):
        if level or module.partition(".")[0] == conformance.__name__:
            top, parts = file.parents[level - 1] if level else _ABOVE_ENGINE, module.split(".")
            packages = [top.joinpath(*parts[:depth]) for depth in range(len(parts) + 1)]
            named = [packages[-1] / name for name in names]
            modules = [package / "__init__.py" for package in packages[not level :]]
            yield from filter(Path.is_file, [*modules, *(path.with_suffix(".py") for path in [packages[-1], *named])])
            yield from (path for package in named if package.is_dir() for path in package.rglob("*.py"))


def hashes_of(files: Iterable[Path]) -> dict[Path, str]:
    """Returns for each file a hash of itself, all that it imports, the data beside it, and the version of onnx.

    Other libraries and the host are left out, since a case must be the same on all.
    """
    imported_by, data_in = cache(lambda file: {*_imported_by(file)}), cache(data_below)
    digest = cache(lambda file: f"{file.name} {hashlib.sha256(file.read_bytes()).hexdigest()}")
    hashes = {}
    for file in files:
        needed, waiting = set[Path](), {file}
        while waiting:
            needed |= waiting
            waiting = set().union(*map(imported_by, waiting)) - needed
        lines = [onnx.__version__, digest(file), *sorted(map(digest, needed)), *map(digest, data_in(file.parent))]
        hashes[file] = hashlib.sha256("\n".join(lines).encode()).hexdigest()[:16]
    return hashes
