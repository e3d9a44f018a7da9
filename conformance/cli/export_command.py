"""`export`: cases as test-data folders, with the expected values that the oracles agree on."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from conformance.core.description import Limits
from conformance.core.errors import SuiteError, print_error
from conformance.core.text import count
from conformance.corpus.folders import write_case
from conformance.corpus.selection import select, selection_of
from conformance.judging.oracles import Oracles
from conformance.report import terminal
from conformance.running.batch import prepare_all


def main(options: Namespace) -> int:
    selection, out = selection_of(options), Path(options.out)
    if selection.cases and out.resolve() == Path(selection.cases):
        raise SuiteError(f"--out {out} is the source of the cases: choose another folder")
    chosen = select(selection)
    written = broken = 0
    total = sum(len(each.entries) for each in chosen)
    with closing(Oracles(Limits())) as oracles, terminal.Progress("export", total) as progress:
        for prepared in prepare_all(chosen, oracles):
            evidence = prepared.evidence
            if prepared.case is None or evidence.fault:
                print_error(f"{prepared.id}: {evidence.fault}")
                broken += 1
                continue
            notes = {
                "evidence": list(evidence.sources),
                **({"unscored": evidence.problem} if evidence.problem else {}),
            }
            # A disputed case keeps its own statement, so that it stays disputed when it is read back.
            write_case(out / prepared.id, prepared.case, evidence.expected or prepared.case.stated or (), notes)
            written += 1
            progress.update(written)
    print(f"Wrote {count(written, 'case')} to {out}")
    return 2 if broken else 0
