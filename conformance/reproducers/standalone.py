"""One file from `script.py` and an importer's adapter, so that a reproducer makes the very calls that the run made."""

import ast
import importlib.util
import re
from functools import cache
from pathlib import Path

from conformance.worker import adapters

_SCRIPT = "conformance.reproducers.script"
_OPTIMIZER_SCRIPT = "conformance.reproducers.optimizer_script"
_IN_SCRIPT = ("Adapter", "Model")
"""The script defines small classes of these names itself."""
_ONLY_FOR_VERDICTS = re.compile(
    r"(?m)^    (refusals|uses_onnx|optimizes) \+?= .*\n|\n    def is_unsupported\(.*\n( {8}.*\n)+"
)


@cache
def _source(module: str) -> tuple[list[str], ast.Module]:
    spec = importlib.util.find_spec(module)
    assert spec and spec.origin
    text = Path(spec.origin).read_text(encoding="utf-8")
    return text.splitlines(keepends=True), ast.parse(text)


def _binds(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return statement.name == name
    if isinstance(statement, ast.Import | ast.ImportFrom):
        return any((alias.asname or alias.name.split(".")[0]) == name for alias in statement.names)
    return any(isinstance(n, ast.Name) and n.id == name and isinstance(n.ctx, ast.Store) for n in ast.walk(statement))


def _imported_module(statement: ast.stmt, module: str) -> str | None:
    """Returns the module of this package that a statement imports from."""
    if not isinstance(statement, ast.ImportFrom):
        return None
    name = importlib.util.resolve_name("." * statement.level + (statement.module or ""), module.rpartition(".")[0])
    return name if name.startswith("conformance.") else None


def _gather(module: str, name: str, found: dict[tuple[str, int], str]) -> None:
    """Adds the top-level definition of a name, after the definitions that it uses."""
    lines, tree = _source(module)
    for statement in (each for each in tree.body if _binds(each, name) and name not in _IN_SCRIPT):
        key = module, statement.lineno
        if origin := _imported_module(statement, module):
            _gather(origin, name, found)
        elif key not in found:
            found[key] = ""
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load):
                    _gather(module, node.id, found)
            first = min(node.lineno for node in [statement, *getattr(statement, "decorator_list", [])])
            del found[key]
            found[key] = "".join(lines[first - 1 : statement.end_lineno])


@cache
def script_for(importer: str) -> str:
    """Returns the script of a built-in importer, with its `CLAIM` still empty."""
    where, _, attribute = adapters.BUILT_IN[importer].adapter.partition(":")
    lines, tree = _source(_SCRIPT)
    found: dict[tuple[str, int], str] = {}
    dropped = set(range(tree.body[1].lineno - 1))
    for statement in tree.body:
        if isinstance(statement, ast.ImportFrom) and (origin := _imported_module(statement, _SCRIPT)):
            dropped.update(range(statement.lineno - 1, statement.end_lineno or 0))
            for alias in statement.names:
                _gather(origin, alias.name, found)
    _gather(adapters.__name__ + where, attribute, found)
    if adapters.BUILT_IN[importer].optimizes:
        _gather(_OPTIMIZER_SCRIPT, "OptimizeAndRun", found)
        attribute = f"lambda: OptimizeAndRun({attribute}())"
    imports = {text for text in found.values() if text.startswith(("import ", "from "))}
    definitions = "\n\n".join(_ONLY_FOR_VERDICTS.sub("", text) for text in found.values() if text not in imports)
    script = "".join(line for number, line in enumerate(lines) if number not in dropped)
    last_import = "from onnx import numpy_helper\n\n"
    script = script.replace(last_import, last_import[:-1] + "".join(sorted(imports - set(lines))))
    return script.replace("Importer: Any = None  # filled in\n", f"{definitions}\n\nImporter = {attribute}\n")
