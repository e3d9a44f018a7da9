"""`export`: cases as test-data folders, with the expected values that the oracles agree on."""

from argparse import Namespace
from contextlib import closing
from pathlib import Path

from conformance.core.description import Limits
from conformance.core.errors import print_error
from conformance.core.progress import Progress
from conformance.core.project import with_defaults
from conformance.core.text import count
from conformance.corpus.selection import select, selection_of
from conformance.debugging.debug.choosing import with_cases_of_finding
from conformance.judging.oracles import Oracles
from conformance.running.batch import prepare_all
from conformance.running.export import ExportWriter


def main(options: Namespace) -> int:
    selection = selection_of(with_defaults(with_cases_of_finding(options) if options.finding else options))
    chosen = select(selection)
    families = {entry.id: each.family.name for each in chosen for entry in each.entries}
    writer = ExportWriter(Path(options.out), options.layout, selection, families)
    written, twins = 0, set()
    with closing(Oracles(Limits())) as oracles, Progress("export", len(families)) as progress:
        for prepared in prepare_all(chosen, oracles):
            if prepared.case is None or prepared.evidence.fault:
                print_error(f"{prepared.id}: {prepared.evidence.fault}")
                continue
            writer.write(prepared.case, prepared.evidence, families[prepared.id])
            twin = prepared.case.invalid and prepared.case.invalid.twin
            if twin and options.layout == "onnx" and twin.id not in families and twin.id not in twins:
                writer.write(twin, oracles.weigh([twin], {})[twin.id], families[prepared.id], twin_only=True)
                twins.add(twin.id)
            written += 1
            progress.update(written)
    writer.write_manifest()
    also = f", and {count(len(twins), 'valid twin')} of the invalid ones," if twins else ""
    print(f"Wrote {count(written, 'case')}{also} to {writer.root}")
    return 0 if written == len(families) else 2
