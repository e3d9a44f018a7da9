"""`diff`: what differs between two runs. Exit status 1 if anything does, or if either lacks a part."""

from argparse import Namespace
from pathlib import Path

from conformance.core.errors import SuiteError
from conformance.core.text import count, one_line
from conformance.report.board import Comparison, accepted_as_unstable
from conformance.report.findings.changes import KINDS
from conformance.report.findings.grouping import Findings
from conformance.results.shards import one_run

_LISTED = 20


def _list(title: str, lines: list[str]) -> None:
    more = [f"and {len(lines) - _LISTED:,} more"] if len(lines) > _LISTED else []
    print(f"{title}: {len(lines):,}", *(one_line(line, 300) for line in lines[:_LISTED]), *more, sep="\n  ")


def _heading(c: Comparison) -> None:
    for side, run, alone in (("A", c.a, c.diff.only_in_a), ("B", c.b, c.diff.only_in_b)):
        origin = run.folder if len(run.parts) == 1 else f"merged from {len(run.parts)} folders"
        print(f"{side}: {run.about.label}, {origin}")
        if alone:
            print(f"   only here, so not compared: {', '.join(alone)}")
    for axis, (old, new) in c.axes.items():
        print(one_line(f"{axis}: {old} -> {new}", 300))
    for warning in c.warnings:
        print(f"warning: {warning}")


def main(options: Namespace) -> int:
    a, b = one_run(Path(options.a)), one_run(Path(options.b))
    later = Findings(b)
    unstable = accepted_as_unstable(a) | accepted_as_unstable(b)
    c = Comparison.of("", ("A", "B"), Findings(a, later.by_id), later, unstable)
    found = c.diff
    _heading(c)
    for kind in (kind for kind in KINDS if c.counts[kind]):
        print(f"\n{KINDS[kind]} in B: {count(c.counts[kind], 'finding')}")
        for s in (shift for shift in c.shifts if shift.kind == kind):
            facts = f"{s.importer} {s.subject}: {s.verdict} {s.condition}"
            print(f"  {one_line(facts, 400)} ({count(len(s.results), 'case')}, {s.finding})")
    print(f"\nChanged verdicts: {len(found.verdicts)} of {count(found.compared, 'result')} compared")
    for old, new in found.verdicts:
        print(
            f"  {one_line(old.case)}  {old.importer}: {old.state} -> {new.state}{' (unstable)' * (new.key in unstable)}"
        )
        for side, result in (("A", old), ("B", new)):
            if result.message and result.verdict != "pass":
                print(f"      {side}: {one_line(result.message)}")
    sizes = "{0.case} {0.importer}: {0.differing} of {0.values} values, by {0.absolute:.2g} ({0.relative:.1e} relative)"
    _list("Outputs that pass on both sides, yet differ", [sizes.format(drift) for drift in c.drifts])
    if found.unmatched:
        print(f"Results that one run lacks: {found.unmatched}")
    _list("Cases that A did not run" if a.gaps else "Added cases", found.added)
    _list("Cases that B did not run" if b.gaps else "Removed cases", found.removed)
    _list("Changed cases", found.changed)
    if found.is_empty and not found.compared:
        raise SuiteError("the runs have no result in common, so nothing was compared")
    return 0 if found.is_empty and not a.gaps and not b.gaps else 1
