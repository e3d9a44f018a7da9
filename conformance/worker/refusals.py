"""Turns an exception that an adapter raised into the worker's reply."""

from __future__ import annotations

import re
import traceback
from typing import Any

from .adapter import Adapter, BindingLimit, Died
from .facts import NO_FACTS, Facts, Symptom
from .tracebacks import OURS

_OUT_OF_MEMORY = re.compile(
    r"bad_alloc|bad allocation|(Failed|Unable) to allocate|Insufficient memory|out of memory", re.IGNORECASE
)
_DISK_FULL = re.compile(r"No space left on device|not enough space on the disk|Disk quota exceeded")
_MESSAGE_KEPT = 1500


def _is_ours(error: BaseException) -> bool:
    """Says whether an exception is a slip in the worker's or a built-in adapter's own code."""
    slips = (NameError, AttributeError, ImportError, OSError)
    return isinstance(error, slips) and traceback.extract_tb(error.__traceback__)[-1].filename.startswith(OURS)


def refusal(adapter: Adapter, error: BaseException) -> dict[str, Any]:
    """Returns the `status`, the `message` and the `facts` of a reply."""
    message, facts = adapter.describe(error), NO_FACTS
    if _is_ours(error) or _DISK_FULL.search(message):
        status = "fault"
    elif isinstance(error, Died):
        status, facts = "crash", Facts(death=error.death)
    elif isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(message):
        status = "exhausted"
    else:
        status = "unsupported" if adapter.is_unsupported(error, message) else "refused"
    if isinstance(error, BindingLimit):
        facts = Facts(Symptom.BINDING_OUTPUT_LIMIT if error.of_output else Symptom.BINDING_LIMIT, tidy(error.what))
    return {"status": status, "message": message, "facts": facts.to_json()}


def tidy(message: str) -> str:
    """Returns a message as a result keeps it: without blank lines and indents, and cut in the middle if long."""
    text = re.sub(r"\s*\n\s*", "\n", message.strip()).encode(errors="backslashreplace").decode()
    half = _MESSAGE_KEPT // 2
    return text if len(text) <= _MESSAGE_KEPT else f"{text[:half]} [...] {text[-half:]}"
