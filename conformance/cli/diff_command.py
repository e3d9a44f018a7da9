"""`diff`: what differs between two runs. Exit status 1 if anything does."""

from argparse import Namespace
from pathlib import Path

from conformance.errors import SuiteError
from conformance.report.terminal import count, one_line
from conformance.results.diff import diff
from conformance.results.run import read


def main(options: Namespace) -> int:
    a, b = read(Path(options.a)), read(Path(options.b))
    found = diff(a, b)
    for side, run, alone in (("A", a, found.only_in_a), ("B", b, found.only_in_b)):
        print(f"{side}: {run.label}, {run.folder}{'' if run.about['complete'] else ' (incomplete)'}")
        if alone:
            print(f"   only here, so not compared: {', '.join(alone)}")
    print(f"\nChanged verdicts: {len(found.verdicts)} of {count(found.compared, 'result')} compared")
    for old, new in found.verdicts:
        print(f"  {old.case}  {old.importer}: {old.state} -> {new.state}")
        for side, result in (("A", old), ("B", new)):
            if result.message and result.verdict != "pass":
                print(f"      {side}: {one_line(result.message)}")
    if found.unmatched:
        print(f"Results that one run lacks: {found.unmatched}")
    lists = {"Added cases": found.added, "Removed cases": found.removed, "Changed cases": found.changed}
    for title, cases in lists.items():
        print(f"{title}: {len(cases)}", *cases, sep="\n  ")
    if found.is_empty and not found.compared:
        raise SuiteError("the runs have no result in common, so nothing was compared")
    return 0 if found.is_empty else 1
