"""Whether three runs of one shard of the full tier, the last in shuffled order, give the same verdicts."""

import argparse
import subprocess
import sys
import time
from pathlib import Path

from _cost import SHARD, SUITE, run_arguments

from conformance.results import baseline_file, places, run
from conformance.results.expectations import expected_of


def one_run(folder: Path, *arguments: str) -> run.Run:
    command, start = [*SUITE, *run_arguments(f"--out={folder}", *arguments)], time.monotonic()
    if subprocess.run(command, stdout=subprocess.DEVNULL).returncode not in (0, 1):
        sys.exit(f"the run in {folder} failed")
    print(f"{folder}: {time.monotonic() - start:.0f} s", flush=True)
    return run.read(folder)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("reports/agreement"), metavar="DIR")
    parser.add_argument("--shard", default=SHARD, metavar="I/N", help=f"default: {SHARD}")
    options = parser.parse_args()
    shard = f"--shard={options.shard}"
    runs = [one_run(options.out / "first", shard), one_run(options.out / "second", shard)]
    runs.append(one_run(options.out / "shuffled", shard, "--shuffle=1"))
    expected = baseline_file.read(places.baseline_path(runs[0].about)).expected
    unmarked = 0
    for result in runs[-1].in_order():
        states = [each.results[result.key].state for each in runs]
        if len(set(states)) > 1:
            marked = bool((found := expected_of(expected, result)) and set(states) <= set(found.states))
            unmarked += not marked
            print(f"{result.case}  {result.importer}: {', '.join(states)}{' (marked unstable)' * marked}")
    print(f"{unmarked} of {len(runs[-1].results):,} verdicts differ and are not marked unstable")
    return int(unmarked > 0)


if __name__ == "__main__":
    sys.exit(main())
