"""What it means for two failures to be the same."""

import hashlib
import json
import re
from typing import NamedTuple

from conformance.core.messages import normalised
from conformance.core.result import REFUSALS, Result


def id_part(name: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:40]


class Signature(NamedTuple):
    """Failures with equal signatures count as one, in a model and in a part of it, or across the cases of a run."""

    importer: str
    subject: str
    """This is the operator or the family of models at fault. It is empty while that is not known."""
    verdict: str
    stage: str
    reason: str
    """This is the message without what changes from one model to the next."""

    @classmethod
    def of(cls, result: Result) -> "Signature":
        """Returns what the result alone shows. Of a crash it keeps how the worker died, and not what it printed."""
        message = re.split("[;:]", result.message)[0] if result.verdict == "crash" else result.message
        reason = normalised(message) if result.verdict in ("crash", *REFUSALS) else ""
        return cls(result.importer, "", result.verdict, result.stage, reason)

    @property
    def id(self) -> str:
        words = map(id_part, (self.importer, self.subject))
        return "-".join([*filter(None, words), hashlib.sha256(json.dumps(self).encode()).hexdigest()[:8]])
