"""Creates the adapter for each form of `--importer`: a name, a location, an `onnx.backend` module or a command."""

from __future__ import annotations

import importlib
import importlib.util
import inspect
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from functools import reduce
from pathlib import Path
from typing import Any

from . import host
from .adapter import Adapter, Died, Model, emptied
from .adapters import BUILT_IN, STANDARD
from .elements import with_ml_dtypes
from .optimizer import Optimizer

_OUTPUT_KEPT = 800


def _load_file(name: str, path: str) -> Any:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _find(location: str, lent: str | None) -> Any:
    """Returns the object at `module`, `module:attribute` or `file.py:attribute`. `.module` is one of ours.

    `lent` is the file of the top-level package in the driver's environment, for a target that lacks it. Nothing
    else of that environment becomes visible.
    """
    file, _, attribute = location.rpartition(":")
    if file.endswith(".py"):
        sys.path.append(os.path.dirname(file))
        module = _load_file("conformance_adapter", file)
    else:
        name, _, attribute = location.partition(":")
        if top := name.partition(".")[0]:
            sys.path.append(os.getcwd())
        if lent and importlib.util.find_spec(top) is None:
            _load_file(top, lent)
        module = importlib.import_module(name, __package__)
    return reduce(getattr, filter(None, attribute.split(".")), module)


def _require(found: Any, location: str, *methods: str) -> None:
    if missing := [name for name in methods if not callable(getattr(found, name, None))]:
        raise TypeError(f"{location} has no {' and no '.join(missing)}()")


def _listed(outputs: Any) -> list[Any]:
    if not isinstance(outputs, (list, tuple)):
        raise TypeError(f"run() must return a list of the outputs, not a {type(outputs).__name__}")
    return list(outputs)


def _requires_outputs(method: Any) -> bool:
    """Says whether a method has the keyword-only parameter `outputs` without a default."""
    try:
        parameters = inspect.signature(method).parameters
    except (TypeError, ValueError):  # a native function may have no signature
        return False
    wanted = parameters.get("outputs")
    return bool(wanted and wanted.default is wanted.empty and wanted.kind is wanted.KEYWORD_ONLY)


def _settings_of(own: Any) -> dict[str, Any]:
    return {str(key): str(value) for key, value in getattr(own, "settings", {}).items()}


class UserOptimizer(Optimizer):
    """Wraps the public interface of an optimizer: `optimize(model)`."""

    def __init__(self, own: Any) -> None:
        self.optimize, self.settings = own.optimize, {**_settings_of(own), **Optimizer.settings}


class UserAdapter(Adapter):
    """Wraps the public interface: `load(path)`, optionally `compile(loaded)`, and `run(compiled, inputs)`."""

    def __init__(self, own: Any, location: str) -> None:
        _require(own, location, "load", "run")
        self._own = own
        self.settings = _settings_of(own)
        self._asking = {name for name in ("load", "compile", "run") if _requires_outputs(getattr(own, name, None))}
        self.uses_onnx = bool(getattr(own, "uses_onnx", False))

    def _asked(self, method: str, model: Model) -> dict[str, Any]:
        return {"outputs": list(model.outputs)} if method in self._asking else {}

    def load(self, model: Model) -> Any:
        return self._own.load(model.path(), **self._asked("load", model))

    def compile(self, loaded: Any, model: Model) -> Any:
        return self._own.compile(loaded, **self._asked("compile", model)) if hasattr(self._own, "compile") else loaded

    def run(self, compiled: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        values = {name: with_ml_dtypes(value) for name, value in inputs.items()}
        return _listed(self._own.run(compiled, values, **self._asked("run", model)))


class Backend(Adapter):
    uses_onnx = True

    def __init__(self, backend: Any, location: str) -> None:
        _require(backend, location, "prepare")
        supports = getattr(backend, "supports_device", lambda device: True)
        self._backend, self.settings = backend, {"device": "CPU" if supports("CPU") or not supports("CUDA") else "CUDA"}

    def load(self, model: Model) -> Any:
        proto = model.proto()
        if hasattr(self._backend, "is_compatible") and not self._backend.is_compatible(proto):
            raise NotImplementedError("the backend's is_compatible() is false for this model")
        return self._backend.prepare(proto, self.settings["device"])

    def run(self, prepared: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        return _listed(prepared.run([with_ml_dtypes(value) for value in inputs.values()]))

    def is_unsupported(self, error: BaseException, message: str) -> bool:
        from unittest import SkipTest

        # ONNX's runner has backends say it with a SkipTest.
        return isinstance(error, SkipTest) or super().is_unsupported(error, message)


class Command(Adapter):
    """Gives a program the model's path, and reads from its exit status whether it imported the model."""

    import_only = True

    def __init__(self, words: list[str], scratch: str) -> None:
        beside = os.path.dirname(sys.executable)
        folders = [beside, os.path.join(beside, "Scripts"), os.environ.get("PATH", os.defpath)]
        program = shutil.which(words[0], path=os.pathsep.join(folders))
        if program is None:
            raise FileNotFoundError(f"{words[0]} is no executable file, and is not on PATH")
        self._words, self._scratch = [program, *words[1:]], scratch
        self.settings = {"judged": "import only", "command": words}
        junk = os.path.join(scratch, "model.onnx")
        Path(junk).write_bytes(b"This is no ONNX model.\n")
        if self._call(junk)[0] == 0:
            raise RuntimeError("it exits with status 0 for a file that is no model, so its status says nothing")

    def _call(self, path: str) -> tuple[int, str]:
        folder = emptied(self._scratch)
        words = [word.replace("{model}", path).replace("{scratch}", folder) for word in self._words]
        # The output goes to a file, because a pipe stays open as long as any process that the program left behind.
        with tempfile.TemporaryFile(dir=self._scratch) as output:
            status = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
            output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_KEPT, 0))
            return status, output.read().decode(errors="replace").strip()

    def load(self, model: Model) -> None:
        status, output = self._call(model.path())
        tail = f"; its output ends: {output}" if output else ""
        if status < 0:
            raise Died(f"the program died of signal {-status} ({signal.strsignal(-status)}){tail}", f"signal {-status}")
        if status >= 0xC0000000:  # an unhandled exception on Windows
            raise Died(f"the program died with status {status:#x}{tail}", f"status {status:#x}")
        if status:
            raise RuntimeError(f"the program exited with status {status}{tail}")

    def describe(self, error: BaseException) -> str:
        return str(error)


def _location_of(name: str, offered: list[str]) -> str:
    """Returns where the adapter with this name is. `offered` has the driver's entry point of that name, if any.

    An entry point of the target comes first. A built-in importer comes last, unless its name is reserved.
    """
    found = [] if name in STANDARD else [*filter(None, [host.entry_points().get(name)]), *offered]
    if found or name not in BUILT_IN:
        return next(iter(found), name)
    adapter = BUILT_IN[name].adapter
    return f"{adapter.__module__[len(__package__) :]}:{adapter.__name__}"


def create(kind: str, words: list[str], lent: str | None, scratch: str) -> Adapter:
    if kind == "command":
        return Command(words, scratch)
    if kind == "onnxruntime":
        from .providers import WithProviders

        return WithProviders(words, scratch)
    location = _location_of(words[0], words[1:]) if kind == "name" else words[0]
    found = _find(location, lent)
    if kind == "backend":
        return Backend(found, location)
    own = found() if isinstance(found, type) else found
    if hasattr(own, "optimize") and not hasattr(own, "load"):
        return UserOptimizer(own)
    return own if isinstance(own, Adapter) else UserAdapter(own, location)
