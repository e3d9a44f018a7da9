"""Definitions gather here while their files are imported."""

import inspect
from collections import defaultdict

from conformance.core.case import Family

_by_file: defaultdict[str, list[Family]] = defaultdict(list)


def add(family: Family) -> None:
    """Credits a family to the file that is being imported, even where a shared helper defines it."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    _by_file[frame.f_globals["__name__"] if frame else ""].append(family)


def defined_in(module: str) -> list[Family]:
    return list(_by_file[module])
