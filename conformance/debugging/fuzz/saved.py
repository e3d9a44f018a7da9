"""Telling failures apart, and keeping one test-data folder for each."""

import hashlib
import json
import re
import tempfile
from pathlib import Path

from conformance.authoring.random.graph import Graph
from conformance.core.case import Case
from conformance.core.errors import SuiteError
from conformance.core.ownership import refuse_foreign, require_folder
from conformance.core.result import FAILURES, REFUSALS, Result
from conformance.core.signature import Signature
from conformance.corpus.folders import write_case
from conformance.judging.evidence import Evidence

_STORED_AS = {
    "importer": "importer",
    "verdict": "verdict",
    "stage": "stage",
    "operator": "subject",
    "message": "reason",
}
"""Each key of a signature in `case.json` holds this field."""
_NAME = re.compile(rf"({'|'.join(FAILURES)})(-\w+)?-[0-9a-f]{{8}}")
"""A failure's folder has such a name."""


def signature_of(result: Result, smallest: Graph) -> Signature:
    """The operator tells apart what a message does not: wrong answers, crashes, and "cannot load"."""
    found = Signature.of(result)._replace(subject="" if result.verdict == "timeout" else smallest.steps[-1].operator)
    return found if result.verdict in REFUSALS else found._replace(reason="")


class SavedFailures:
    """This holds the failures in a folder: those of earlier searches, and those that this one adds."""

    def __init__(self, folder: Path) -> None:
        require_folder(folder)
        self.folder = folder
        stored = {path.parent: signature for path in folder.rglob("case.json") if (signature := self._read(path))}
        self._known = set(stored.values())
        refuse_foreign(path for path in folder.glob("*/*") if _NAME.fullmatch(path.name) and path not in stored)
        self.new: dict[Signature, Path] = {}

    @staticmethod
    def _read(path: Path) -> Signature | None:
        try:
            notes = json.loads(path.read_bytes())
            if "signature" not in notes:
                return None
            return Signature(**{name: str(notes["signature"][key]) for key, name in _STORED_AS.items()})
        except (ValueError, TypeError, KeyError):
            raise SuiteError(f"{path} is damaged: repair it, or delete its folder") from None

    def __contains__(self, signature: Signature) -> bool:
        return signature in self._known

    def save(self, signature: Signature, case: Case, evidence: Evidence, message: str) -> None:
        stored = {key: getattr(signature, name) for key, name in _STORED_AS.items()}
        key = hashlib.sha256(json.dumps(list(stored.values())).encode()).hexdigest()[:8]
        path = self.folder / signature.importer / "-".join(filter(None, [signature.verdict, signature.subject, key]))
        notes = {"evidence": list(evidence.sources), "message": message, "signature": stored}
        refuse_foreign([path])
        path.parent.mkdir(parents=True, exist_ok=True)
        # Moved into place at the end, so that an interrupt leaves no half of a case.
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as scratch:
            write_case(Path(scratch, "case"), case, evidence.expected, notes)
            Path(scratch, "case").rename(path)
            self._known.add(signature)
            self.new[signature] = path
