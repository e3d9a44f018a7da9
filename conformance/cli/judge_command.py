"""`judge`: a normal run from the outputs that a runner outside the suite wrote for an export."""

import re
from argparse import Namespace
from collections import defaultdict
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from conformance.core.cache import toolchain
from conformance.core.description import RunDescription
from conformance.core.errors import SuiteError, print_error
from conformance.core.policy import read_policy
from conformance.core.progress import Progress
from conformance.core.text import one_line
from conformance.report.run_summary import summarise
from conformance.running.export import Exported, read_export
from conformance.running.job import Batch, Job
from conformance.running.outside import OutsideRun
from conformance.running.recording import Recording
from conformance.worker.logs import ERROR_FILE

_SURPLUS_LISTED = 20


def _batches(cases: dict[str, Exported]) -> list[Batch]:
    families = defaultdict(list)
    for case in cases.values():
        if not case.notes.get("twin_only"):
            families[case.family].append(case.id)
    return [Batch(family, family, "full", ids) for family, ids in families.items()]


def main(options: Namespace) -> int:
    importer, env = options.importer, options.env or options.importer
    for flag, name in (("--importer", importer), ("--env", env)):
        if not re.fullmatch(r"[A-Za-z0-9][\w.-]{0,63}", name, re.ASCII):
            raise SuiteError(f"{flag} {name}: a name has up to 64 letters, digits and _ . -")
    if importer == "checker":
        raise SuiteError("--importer checker: that name is kept for onnx's checker, which is judged differently")
    selection, cases = read_export(Path(options.cases))
    about = RunDescription(
        env=env,
        os="unknown",
        packages={importer.lower(): options.importer_version} if options.importer_version else {},
        importers=[importer],
        importers_named=True,
        precision=options.precision or "",
        driver=toolchain(),
        selection=selection,
        policy=read_policy(options.policy),
        started=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    outside = OutsideRun(importer, Path(options.outputs), Path(options.cases), cases, about.policy, about.precision)
    batches = _batches(cases)
    job = Job(about, batches, None, None, [case for batch in batches for case in batch.ids])
    recording = Recording(job, Namespace(**vars(options), resume=False))
    with closing(outside), Progress(env, recording.total) as progress:
        for batch in recording.job.batches:
            recording.add(batch.name, outside.judge(batch.ids))
            progress.update(recording.judged)
    recording.faults += [f"surplus: {folder} is no case of the export" for folder in outside.surplus[:_SURPLUS_LISTED]]
    if message := outside.sole_message:
        recording.faults.append(f"nothing ran: every {ERROR_FILE} says the same: {one_line(message)}")
    status = recording.finish(narrowed=False)
    summarise(recording)
    for fault in recording.faults:
        print_error(fault)
    return status
