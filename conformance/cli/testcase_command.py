"""`testcase`: a finding as a pytest test for the importer's own repository."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from conformance.core.description import Limits
from conformance.core.errors import SuiteError
from conformance.findings import lookup
from conformance.judging.oracles import Oracles
from conformance.reproducers.examples import rebuild
from conformance.reproducers.pytest_export import NotWritable, pytest_source
from conformance.results.run import RUNS

_CASES_TRIED = 8


def main(options: Namespace) -> int:
    finding, run = lookup.find(options.finding, [Path(folder) for folder in options.runs] or [RUNS.parent])
    reasons = []
    with closing(Oracles(Limits())) as oracles:
        for result in finding.results[:_CASES_TRIED]:
            ((_, prepared),) = rebuild(run.about.selection.cases, [run.cases[result.case]], oracles)
            try:
                if isinstance(prepared, str):
                    raise NotWritable(prepared)
                assert prepared.case
                print(pytest_source(finding.id, prepared.case, prepared.evidence, result, run.about), end="")
                return 0
            except NotWritable as error:
                reasons.append(f"{result.case}: {error}")
    raise SuiteError(f"{finding.id} has no pytest test. For its smallest case, {reasons[0]}")
