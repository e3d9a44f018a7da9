"""What a finding's id, or a case's, stands for on the command line."""

import re
from argparse import Namespace
from contextlib import closing
from pathlib import Path

from conformance import environments
from conformance.core.case import Case
from conformance.core.description import Limits, Selection
from conformance.core.errors import SuiteError
from conformance.corpus.selection import families_of, matching, select
from conformance.findings import lookup
from conformance.judging.evidence import Evidence
from conformance.judging.oracles import Oracles
from conformance.running.batch import prepare_all
from conformance.running.job import adapters_of

_REPORTS = Path("reports")
_FINDING_ID = re.compile(r"[a-z0-9-]+-[0-9a-f]{8}")


def with_finding(options: Namespace, finding: str) -> Namespace:
    """Returns the options with the finding's cases, smallest first, and its importer and environment as defaults.

    A run may come from elsewhere, so no plug-in or interpreter that it names is ever started.
    """
    if getattr(options, "case", None):
        raise SuiteError("--finding and --case each choose the cases: give only one of them")
    found = lookup.find(finding, [Path(options.out), _REPORTS] if options.out else [_REPORTS])
    about, importer = found.run.about, found.finding.cause.importer
    if about.ran_outside and not options.importer:
        raise SuiteError(f"{importer} ran outside the suite, so {finding} cannot be repeated here without --importer")
    if importer in about.plugins and not options.importer:
        raise SuiteError(f"{finding} is a finding of the plug-in {importer}, so give its --importer too")
    pinned = about.env if about.env in environments.names() and not options.python else None
    chosen = {
        "case": [result.case for result in found.finding.results],
        "cases": options.cases or about.selection.cases,
        "importer": options.importer or [importer],
        "env": options.env or pinned,
    }
    return Namespace(**vars(options) | chosen)


def _is_a_case(name: str, source: str | None) -> bool:
    """Says whether the user's source has a case of this name, which may look like the id of a finding."""
    families = families_of(source).values() if source else ()
    return any(matching(Selection("full", [name], cases=source), family).entries for family in families)


def one_case(options: Namespace) -> tuple[Namespace, Case, Evidence]:
    """Builds the case that `options.subject` names, or the smallest one of that finding."""
    if _FINDING_ID.fullmatch(options.subject) and not _is_a_case(options.subject, options.cases):
        options = with_finding(options, options.subject)
    adapters_of(options.importer or [])  # A mistake in them shows before the case is built.
    case_id = getattr(options, "case", [options.subject])[0]
    chosen = select(Selection("full", [case_id], cases=options.cases))
    if (number := sum(len(each.entries) for each in chosen)) > 1:
        raise SuiteError(f"'{case_id}' matches {number:,} cases: name one, such as {chosen[0].entries[0].id}")
    with closing(Oracles(Limits())) as oracles:
        (prepared,) = prepare_all(chosen, oracles)
    if prepared.case is None or prepared.evidence.fault:
        raise SuiteError(f"{prepared.id} is broken: {prepared.evidence.fault}")
    return options, prepared.case, prepared.evidence
