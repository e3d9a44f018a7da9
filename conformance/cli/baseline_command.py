"""`baseline`: accept a run's verdicts as expected."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

from conformance.core.errors import SuiteError
from conformance.core.storage import write_atomically
from conformance.results import baseline
from conformance.results.run import read


def main(options: Namespace) -> int:
    run = read(Path(options.run))
    if not run.about.complete:
        raise SuiteError(f"the run in {run.folder} is incomplete: finish it with --resume first")
    if faulty := [result for result in run.results.values() if result.verdict == "harness-error"]:
        raise SuiteError(f"a harness-error cannot be expected: {faulty[0].case}: {faulty[0].message}")
    if options.unstable is not None and not options.unstable.strip():
        raise SuiteError("--unstable needs a reason")
    path = Path(options.baseline) if options.baseline else baseline.default_path(run.about)
    old = baseline.read(path, run.about) if path.exists() else None
    new = baseline.accept(old, run, options.unstable or "")
    write_atomically(path, baseline.render(new))
    standings = Counter(old.standing(result) if old else "new" for result in run.results.values())
    dropped = len(old.cases.keys() - new.cases.keys()) if old else 0
    print(f"Wrote {path}: {standings['new']} new and {standings['changed']} changed results, {dropped} cases dropped")
    return 0
