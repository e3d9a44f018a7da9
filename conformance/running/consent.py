"""Remembers which plug-ins and interpreters the user has started on this machine.

A run may come from elsewhere, so what its `run.json` names is started again only if it is remembered here.
"""

from conformance.core.cache import Slot
from conformance.core.description import RunDescription

_STAMP = "0" * 16
"""The memory outlives every release."""


def _slot(about: RunDescription, importer: str) -> Slot:
    return Slot("started", _STAMP, [ascii([about.interpreter, about.adapters.get(importer)])])


def remember(about: RunDescription) -> None:
    for importer in about.importers if about.interpreter else about.plugins:
        _slot(about, importer).store(True)


def was_started_here(about: RunDescription, importer: str) -> bool:
    return bool(_slot(about, importer).load())
