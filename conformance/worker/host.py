"""What a worker can tell about its interpreter without importing an importer."""

from __future__ import annotations

import importlib.metadata
import importlib.util
import platform
import re
import sys
from typing import Any

from .adapters import BUILT_IN


def _cpu() -> str:
    if sys.platform == "win32":
        import winreg

        key = r"HARDWARE\DESCRIPTION\System\CentralProcessor\0"
        with winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, key) as processor:
            return str(winreg.QueryValueEx(processor, "ProcessorNameString")[0]).strip()
    try:
        with open("/proc/cpuinfo") as file:
            name = re.search(r"model name\s*: (.*)", file.read())
    except OSError:
        name = None
    return name.group(1) if name else platform.processor() or platform.machine()


def _installed(module: str) -> bool:
    try:
        return importlib.util.find_spec(module) is not None
    except ImportError:
        return False


def entry_points() -> dict[str, str]:
    """The importers that installed packages offer: the place of each adapter, by its name."""
    found = [entry for package in importlib.metadata.distributions() for entry in package.entry_points]
    return {e.name: re.sub(r"\s|\[.*", "", e.value) for e in reversed(found) if e.group == "onnx_conformance.importers"}


def describe() -> dict[str, Any]:
    packages: dict[str, str] = {}
    for found in importlib.metadata.distributions():
        if found.metadata["Name"]:
            packages.setdefault(re.sub(r"[-_.]+", "-", found.metadata["Name"]).lower(), found.version)
    return {
        "os": sys.platform,
        "cpu": _cpu(),
        "python": platform.python_version(),
        "packages": dict(sorted(packages.items())),
        "importers": [name for name, known in BUILT_IN.items() if _installed(known.needs)]
        + sorted(entry_points().keys() - BUILT_IN.keys()),
    }
