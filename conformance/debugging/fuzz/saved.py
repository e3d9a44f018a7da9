"""Keeps one test-data folder for each failure that `fuzz` finds."""

import hashlib
import json
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

from conformance.core.case import Case
from conformance.core.errors import SuiteError
from conformance.core.ownership import refuse_foreign, require_folder
from conformance.core.result import Result
from conformance.corpus.folders import write_case
from conformance.failures.identity import Failure
from conformance.failures.verdicts import FAILURES, Verdict
from conformance.judging.evidence import Evidence
from conformance.results.run import stored_result

_STORED = ("importer", "verdict", "stage", "anchor", "facts")
"""With the message, these fields of a result give its failure again."""
_NAME = re.compile(rf"({'|'.join(FAILURES)})(-\w+)?-[0-9a-f]{{8}}")
"""A failure's folder has such a name."""


class Located(NamedTuple):
    """This is a failure with the operator at fault, which tells apart what a message does not."""

    importer: str
    operator: str
    failure: Failure

    @classmethod
    def of(cls, result: Result, operator: str) -> "Located":
        """Returns what any build of the importer would show. A hang is not traced to an operator."""
        return cls(
            result.importer, "" if result.verdict is Verdict.TIMEOUT else operator, result.failure.in_any_build()
        )


class SavedFailures:
    """This holds the failures in a folder: those of earlier searches, and those that this one adds."""

    def __init__(self, folder: Path) -> None:
        require_folder(folder)
        self.folder = folder
        stored = {path.parent: found for path in folder.rglob("case.json") if (found := self._read(path))}
        self._known = set(stored.values())
        refuse_foreign(path for path in folder.glob("*/*") if _NAME.fullmatch(path.name) and path not in stored)
        self.new: dict[Located, Path] = {}

    @staticmethod
    def _read(path: Path) -> Located | None:
        try:
            notes = json.loads(path.read_bytes())
            if "signature" not in notes:
                return None
            fields = notes["signature"] | {"case": "", "digest": "", "message": notes["message"]}
            return Located.of(stored_result(fields), str(fields["operator"]))
        except (ValueError, TypeError, KeyError, AttributeError):
            raise SuiteError(f"{path} is damaged: repair it, or delete its folder") from None

    def __contains__(self, found: Located) -> bool:
        return found in self._known

    def save(self, found: Located, case: Case, evidence: Evidence, result: Result) -> None:
        stored = {name: value for name, value in result.to_json().items() if name in _STORED} | {
            "operator": found.operator
        }
        key = hashlib.sha256(json.dumps(found, default=sorted).encode()).hexdigest()[:8]
        path = self.folder / found.importer / "-".join(filter(None, [result.verdict, found.operator, key]))
        notes = {"evidence": list(evidence.sources), "message": result.message, "signature": stored}
        refuse_foreign([path])
        path.parent.mkdir(parents=True, exist_ok=True)
        # Moved into place at the end, so that an interrupt leaves no half of a case.
        with tempfile.TemporaryDirectory(prefix=".draft-", dir=path.parent) as scratch:
            write_case(Path(scratch, "case"), case, evidence.expected, notes)
            Path(scratch, "case").rename(path)
            self._known.add(found)
            self.new[found] = path
