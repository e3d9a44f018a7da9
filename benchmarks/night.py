"""The seconds that a case takes in each environment, on all cores, from a sample of the tier that its night runs.

`tools/night_length.py` chooses the nightly's shards by these. A run of two cases gives the time of
starting and ending, which is taken off.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from _cost import SUITE, cost

from conformance import environments
from conformance.cli.options import positive
from conformance.core.description import Selection
from conformance.corpus.selection import select
from conformance.environments import definition

sys.path.append(str(Path(__file__).resolve().parent.parent))
from tools.night_length import tier_of

_FIRST = "--case=Abs/13/f32-static", "--case=Sub/14/f32-static"


def seconds_per_case(env: str, wanted: int, folder: Path) -> tuple[float, int]:
    """Returns the seconds, and the size of the sample."""
    tier = tier_of(definition.load(env))
    cases = sum(len(chosen.entries) for chosen in select(Selection(tier)))
    step, command = max(cases // wanted, 1), [*SUITE, "run", "--out=run", f"--tier={tier}"]
    environments.resolve(env, None)
    for selection in (_FIRST, [f"--shard=1/{step}"]):  # This puts the cases into the cache.
        cost([*command, "--importer=checker", *selection], folder)
    idle, sample = (cost([*command, f"--env={env}", *each], folder).wall for each in (_FIRST, [f"--shard=1/{step}"]))
    return (sample - idle) / (size := -(-cases // step)), size


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("envs", nargs="+", metavar="ENV", choices=environments.names())
    parser.add_argument("--cases", type=positive, default=400, metavar="N", help="about so many are in a sample")
    options = parser.parse_args()
    for env in options.envs:
        with tempfile.TemporaryDirectory() as scratch:
            seconds, size = seconds_per_case(env, options.cases, Path(scratch))
        print(f"{env}: {seconds:.3f} s a case, from {size:,} cases", flush=True)


if __name__ == "__main__":
    main()
