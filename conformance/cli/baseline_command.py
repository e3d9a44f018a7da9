"""`baseline`: accept a run's verdicts as expected."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

from conformance.core.errors import SuiteError, unknown
from conformance.core.progress import Progress
from conformance.core.storage import locked, write_atomically
from conformance.failures.verdicts import Verdict
from conformance.findings.grouping import Findings
from conformance.results import baseline, baseline_file
from conformance.results.folder import DESCRIPTION
from conformance.results.run import read
from conformance.results.shards import Merged, merge, one_run


def _acceptable(path: Path) -> Merged:
    run = one_run(path) if path.is_dir() and not (path / DESCRIPTION).exists() else merge([read(path)])
    for folder in (folder for folder, about in run.parts.items() if not about.complete):
        raise SuiteError(f"the run in {folder} is incomplete: finish it with --resume first")
    for result in (result for result in run.results.values() if result.verdict is Verdict.HARNESS_ERROR):
        raise SuiteError(f"a harness-error cannot be expected: {result.case}: {result.message}")
    return run


def main(options: Namespace) -> int:
    if options.unstable is not None and not options.unstable.strip():
        raise SuiteError("--unstable needs a reason")
    with Progress("reading the run"):
        run, forgotten = _acceptable(Path(options.run)), options.forget or []
        findings = {key: finding.id for key, finding in Findings(run).of.items()}
    path = Path(options.baseline) if options.baseline else baseline_file.default_path(run.about)
    with locked(path):  # Shards may be accepted at the same time.
        old = baseline_file.read(path, run.about) if path.exists() else baseline.empty(run.about)
        for name in (name for name in forgotten if name not in old.covered):
            raise unknown("importer of the baseline", name, old.covered)
        new = baseline.accept(old, run, findings, options.unstable or "").without(forgotten)
        write_atomically(path.resolve(), baseline_file.render(new))
    standings, dropped = Counter(map(old.standing, run.results.values())), len(old.cases - new.cases)
    print(f"Wrote {path}: {standings['new']} new and {standings['changed']} changed results, {dropped} cases dropped")
    for gap in run.gaps:
        print(f"Only a part was accepted: {gap}")
    return 0
