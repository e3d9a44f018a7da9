"""Finds the suite's own finding for a failure on a user's model, in the runs that the user has made."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from conformance.core.case import Case
from conformance.core.description import RunDescription
from conformance.core.errors import SuiteError
from conformance.core.result import Result
from conformance.findings.causes import cause_of
from conformance.findings.grouping import Finding, Findings
from conformance.judging.culprit import with_sizes_hidden
from conformance.results.details import CaseInfo
from conformance.results.run import read_description
from conformance.results.shards import folders_in, gather


class KnownFindings:
    def __init__(self, folder: Path, about: RunDescription, importer: str) -> None:
        """Only runs on the same system and with the same release of the importer count."""
        alike = []
        for path in folders_in(folder):
            with suppress(SuiteError):  # a damaged run is for `report` to complain about
                theirs = read_description(path)
                same = (theirs.system, theirs.version_of(importer)) == (about.system, about.version_of(importer))
                alike += [path] if same and importer in theirs.importers else []
        self._groups: list[Findings] = []
        with suppress(SuiteError):
            runs = [run for series in gather(alike).values() for run in series] if alike else []
            own = [
                replace(run, results={k: r for k, r in run.results.items() if r.importer == importer}) for run in runs
            ]
            # The more cases a run has, the sharper its conditions are.
            self._groups = [Findings(run) for run in sorted(own, key=lambda run: -len(run.results))]

    @property
    def has_runs(self) -> bool:
        return bool(self._groups)

    def of(self, case: Case, result: Result, operators: Sequence[str]) -> Finding | None:
        """Returns the finding with the cause that the result has, if one of these operators is to blame."""
        info, plain = CaseInfo.of(case, case.id), with_sizes_hidden(result, case)
        keys = [cause_of(replace(each, blamed=name), info).id for name in operators or [""] for each in (result, plain)]
        return next((group.by_id[key] for group in self._groups for key in keys if key in group.by_id), None)
