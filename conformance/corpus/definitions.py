"""Loading a folder of case definitions, the bundled one like any other."""

import hashlib
import importlib
import sys
import traceback
import types
from pathlib import Path

import conformance
from conformance.authoring import registry
from conformance.core.case import DefinitionError, Family
from conformance.core.errors import SuiteError

_ENGINE = Path(conformance.__file__).parent


def bundled_folder() -> Path:
    """The wheel carries the cases inside the package. In a checkout they lie beside it."""
    return _ENGINE / "_cases" if (_ENGINE / "_cases").is_dir() else _ENGINE.parent / "cases"


def explain(error: BaseException) -> str:
    """Returns one line for an exception in a definition, with the place in the definition's own file."""
    text = str(error) if isinstance(error, DefinitionError | SuiteError) else f"{type(error).__name__}: {error}"
    outside = (str(_ENGINE), sys.prefix, sys.base_prefix, "<")
    places = [
        f"{Path(frame.filename).name}:{frame.lineno}"
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(str(bundled_folder())) or not frame.filename.startswith(outside)
    ]
    details = [*places[-1:], *getattr(error, "__notes__", [])]
    return " ".join(text.split()) + (f" ({', '.join(details)})" if details else "")


def files_in(source: Path) -> list[Path]:
    """Returns the files of definitions. A name that starts with _ or . is a helper, or no source at all."""
    if source.is_file():
        return [source]
    found = sorted(source.rglob("*.py"), key=Path.as_posix)
    return [
        path
        for path in found
        if path.name != "conftest.py" and not any(part[0] in "_." for part in path.relative_to(source).parts)
    ]


def load(source: Path) -> list[Family]:
    """Returns the families of a file, or of all files below a folder. They can import each other relatively."""
    source = source.resolve()
    root = source if source.is_dir() else source.parent
    while (root.parent / "__init__.py").exists() and root.parent != _ENGINE.resolve():
        root = root.parent
    package = "conformance_cases_" + hashlib.sha256(bytes(root)).hexdigest()[:8]
    if package not in sys.modules:
        sys.modules[package] = types.ModuleType(package)
        sys.modules[package].__path__ = [str(root)]
    families = []
    for path in files_in(source):
        module = ".".join([package, *path.relative_to(root).with_suffix("").parts])
        try:
            importlib.import_module(module)
        except Exception as error:
            raise SuiteError(f"cannot load the definitions in {path}: {explain(error)}") from None
        families += registry.defined_in(module)
    return families
