"""What the description of a run says about its environment."""

import re
from collections.abc import Mapping, Sequence
from typing import Any


def packages_of(importer: str, about: Mapping[str, Any]) -> dict[str, str]:
    """The distribution that an importer comes in, with its version, if the run's environment names it."""
    stem = re.escape("onnx" if importer in ("reference", "checker") else importer.lower())
    pattern = re.compile(rf"(apache-)?{stem}((-contrib)?-python.*|-gpu|-weekly)?")
    return {name: version for name, version in about.get("packages", {}).items() if pattern.fullmatch(name)}


def version_of(importer: str, about: Mapping[str, Any]) -> str:
    return next(iter(packages_of(importer, about).values()), "")


def import_only(importer: str, about: Mapping[str, Any]) -> bool:
    """Whether a pass says no more than that the model was imported."""
    return about.get("settings", {}).get(importer, {}).get("judged") == "import only"


def system_of(about: Mapping[str, Any]) -> str:
    name = {"linux": "Linux", "win32": "Windows", "darwin": "macOS"}.get(about["os"], about["os"])
    return f"{name} under Wine" if about.get("emulated") else name


def axes(a: Mapping[str, Any], b: Mapping[str, Any], importers: Sequence[str]) -> dict[str, tuple[str, str]]:
    """What differs between the descriptions of two runs. With more than one axis, a change has no single cause."""

    def facts(about: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
        python = ".".join(about.get("python", "").split(".")[:2])
        return {
            "OS": {"": system_of(about)},
            "onnx": {"": version_of("checker", about)},
            "importers": {name: version_of(name, about) for name in importers if name not in ("reference", "checker")},
            "Python": {"": python, "numpy": about.get("packages", {}).get("numpy")},
            "CPU": {"": " ".join(about.get("cpu", "").split())},
            "settings": {name: about.get("settings", {}).get(name) or "none" for name in importers},
            "suite": about.get("driver", {}),
        }

    before, after, found = facts(a), facts(b), {}
    for axis, old in before.items():
        new = after[axis]
        if keys := [key for key in old if old[key] and new.get(key) and old[key] != new[key]]:
            left, right = (", ".join(f"{key} {side[key]}".strip() for key in keys) for side in (old, new))
            found[axis] = left, right
    return found
