"""What a worker can tell about its interpreter without importing an importer."""

from __future__ import annotations

import importlib.machinery
import importlib.util
import platform
import re
import sys
from contextlib import suppress
from typing import Any

from .adapters import BUILT_IN, STANDARD


def _cpu() -> str:
    if sys.platform == "win32":
        import winreg

        key = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as processor:
            return str(winreg.QueryValueEx(processor, "ProcessorNameString")[0]).strip()
    with suppress(OSError), open("/proc/cpuinfo") as file:
        if name := re.search(r"model name\s*: (.*)", file.read()):
            return name[1]
    return platform.processor() or platform.machine()


def _cpu_features() -> list[str]:
    """Returns the instructions that NumPy finds. It asks the CPU itself, so an emulator's answer counts."""
    for module in ("numpy._core._multiarray_umath", "numpy.core._multiarray_umath"):
        with suppress(ImportError, AttributeError):
            return [name for name, has in importlib.import_module(module).__cpu_features__.items() if has]
    return []


def _present(module: str) -> bool:
    """Says whether a module's files are there, without importing the package above it."""
    top, _, below = module.partition(".")
    spec = importlib.util.find_spec(top)
    if spec and below:
        spec = importlib.machinery.PathFinder.find_spec(below, list(spec.submodule_search_locations or ()))
    return spec is not None


def _distributions() -> Any:
    import importlib.metadata  # Most workers never ask, and under Wine this is a sixth of their start.

    return importlib.metadata.distributions()


def entry_points() -> dict[str, str]:
    """Returns the location of each adapter that an installed package offers, by the importer's name."""
    found = [entry for package in _distributions() for entry in package.entry_points]
    return {e.name: re.sub(r"\s|\[.*", "", e.value) for e in reversed(found) if e.group == "onnx_conformance.importers"}


def describe() -> dict[str, Any]:
    packages: dict[str, str] = {}
    for found in _distributions():
        if found.metadata["Name"]:
            packages.setdefault(re.sub(r"[-_.]+", "-", found.metadata["Name"]).lower(), found.version)
    present = [name for name, importer in BUILT_IN.items() if _present(importer.module)]
    simulators = {name: BUILT_IN[name].simulator() for name in present}
    return {
        "os": sys.platform,
        "cpu": _cpu(),
        "machine": platform.machine(),
        "cpu_features": _cpu_features(),
        "simulators": {name: words for name, words in simulators.items() if words},
        "has_gpu": simulators.get("webgpu") == "",
        "python": platform.python_version(),
        "packages": dict(sorted(packages.items())),
        "importers": [name for name in present if name in STANDARD] + sorted(entry_points().keys() - {*STANDARD}),
        "on_request": [name for name in present if name not in STANDARD],
    }
