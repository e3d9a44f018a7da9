"""The forms of `--importer`, and what a worker needs to know of each."""

import importlib.util
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from conformance.core.errors import SuiteError
from conformance.worker.adapters import STANDARD
from conformance.worker.command import gives_values
from conformance.worker.host import entry_points

_NAME = r"\w[\w.+-]*"
_RESERVED = (*STANDARD, "digest", "pass")  # the last two are keys of a baseline
_FORMS = (
    "NAME, MODULE:ATTRIBUTE, FILE.py:ATTRIBUTE, backend:MODULE, 'onnxruntime:PROVIDER ...' or 'command:PROGRAM ...'"
)


def _words(text: str) -> list[str]:
    """Splits at spaces outside quotes. A backslash is an ordinary character, as in Windows paths."""
    lexer = shlex.shlex(text, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    return list(lexer)


def parts(adapter: str) -> tuple[str, list[str]]:
    """Returns the kind of a form, and its words."""
    kind, colon, rest = adapter.partition(":")
    if not colon:
        return "name", [adapter]
    if kind in ("command", "onnxruntime"):
        return kind, _words(rest)
    return ("backend", [rest]) if kind == "backend" else ("adapter", [adapter])


def _file_of(location: str) -> Path | None:
    file = location.rpartition(":")[0]
    return Path(file) if file.endswith(".py") else None


def is_entry_point(adapter: str) -> bool:
    """Says whether the adapter is a bare name that an entry point has, or can take from a built-in importer."""
    return adapter not in STANDARD and ":" not in adapter


def is_command(adapter: str) -> bool:
    return adapter.startswith("command:")


def is_import_only(adapter: str) -> bool:
    return is_command(adapter) and not gives_values([adapter])


def _resolved(form: str) -> tuple[str, str]:
    """Returns the default name and the form with an absolute path, or raises ValueError for a malformed one."""
    kind, words = parts(form)
    if kind == "command":
        if not any("{model}" in word for word in words[1:]):
            raise ValueError("give the program and its arguments, with {model} where the model's path goes")
        if gives_values(words) != any("{inputs}" in word for word in words):
            raise ValueError("give both {inputs} and {outputs}, or neither to judge only the import")
        return re.sub(r"\.(exe|out|bat|cmd|sh|py)$", "", re.split(r"[/\\]", words[0])[-1]), form
    if kind == "onnxruntime":
        provider = next((word for word in words if "=" not in word), "CPU")
        return "onnxruntime-" + re.sub(r"(Execution)?Provider$", "", provider).lower(), form
    name = words[0].rpartition(":")[2]
    if file := _file_of(words[0]):
        if not file.is_file():
            raise ValueError(f"there is no file {file}")
        return name, f"{'backend:' if kind == 'backend' else ''}{file.resolve()}:{name}"
    if not re.fullmatch(_NAME if kind == "name" else r"\w[\w.]*(:[\w.]+)?", words[0]) or form.endswith(".py"):
        raise ValueError(f"expected {_FORMS}")
    return name, form


def resolve(text: str) -> tuple[str, str]:
    """Returns the importer's name and its adapter. Whether an entry point exists shows only in the environment."""
    if text in STANDARD:
        return text, text
    named = re.fullmatch(f"({_NAME})=(.*)", text, re.DOTALL)
    try:
        name, adapter = _resolved(named[2] if named else text)
        name = named[1] if named else name
        if adapter in STANDARD:
            raise ValueError("a built-in importer keeps its name")
        if name in _RESERVED or not re.fullmatch(_NAME, name):
            raise ValueError(f"'{name}' cannot be its name: put another in front, as in mine={adapter}")
    except ValueError as error:
        raise SuiteError(f"--importer {text}: {error}") from None
    return name, adapter


def _lent(location: str) -> Path | None:
    """Returns the file of the location's top-level package in the driver's environment. Nothing is imported."""
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(re.split(r"[.:]", location)[0])
        return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None
    return None


def request(adapter: str, spell: Callable[[Path], str]) -> Any:
    """Returns the adapter as a worker is told it. `spell` gives a path as the target writes it."""
    kind, words = parts(adapter)
    lent = None
    if kind == "name":
        words += [value for name, value in entry_points().items() if name == adapter] if is_entry_point(adapter) else []
        lent = _lent(words[1]) if words[1:] else None
    elif kind in ("adapter", "backend") and (file := _file_of(words[0])):
        words = [f"{spell(file)}:{words[0].rpartition(':')[2]}"]
    elif kind == "adapter":  # a backend is the importer itself, which must be the target's own
        lent = _lent(words[0])
    return {"kind": kind, "words": words, "lent": lent and spell(lent)}
