"""Telling failures apart, and keeping one test-data folder for each."""

import hashlib
import json
import shutil
import tempfile
from pathlib import Path
from typing import NamedTuple

from conformance.authoring.case import Case
from conformance.corpus.folders import write_case
from conformance.errors import SuiteError
from conformance.findings.messages import REFUSALS, normalised
from conformance.fuzzing.graph import Graph
from conformance.judging.evidence import Evidence
from conformance.results.result import Result


class Signature(NamedTuple):
    importer: str
    verdict: str
    stage: str
    operator: str
    message: str

    @classmethod
    def of(cls, result: Result, smallest: Graph) -> "Signature":
        """The operator tells apart what a message does not: wrong answers, crashes, and "cannot load"."""
        operator = "" if result.verdict == "timeout" else smallest.steps[-1].operator
        message = normalised(result.message) if result.verdict in REFUSALS else ""
        return cls(result.importer, result.verdict, result.stage, operator, message)


class Findings:
    """The failures in a folder: those of earlier searches, and those that this one adds."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise SuiteError(f"--out {folder} is a file, not a folder")
        self.folder = folder
        self._known = {signature for path in folder.rglob("case.json") if (signature := self._read(path))}
        self.new: dict[Signature, Path] = {}

    @staticmethod
    def _read(path: Path) -> Signature | None:
        try:
            notes = json.loads(path.read_bytes())
            if "signature" not in notes:
                return None
            return Signature(**{key: str(value) for key, value in notes["signature"].items()})
        except (ValueError, TypeError, AttributeError):
            raise SuiteError(f"{path} is damaged: repair it, or delete its folder") from None

    def __contains__(self, signature: Signature) -> bool:
        return signature in self._known

    def save(self, signature: Signature, case: Case, evidence: Evidence, message: str) -> None:
        key = hashlib.sha256(json.dumps(signature).encode()).hexdigest()[:8]
        path = self.folder / signature.importer / "-".join(filter(None, [signature.verdict, signature.operator, key]))
        notes = {"evidence": list(evidence.sources), "message": message, "signature": signature._asdict()}
        path.parent.mkdir(parents=True, exist_ok=True)
        # Moved into place at the end, so that an interrupt leaves no half of a case.
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as scratch:
            write_case(Path(scratch, "case"), case, evidence.expected, notes)
            shutil.rmtree(path, ignore_errors=True)
            Path(scratch, "case").rename(path)
            self._known.add(signature)
            self.new[signature] = path
