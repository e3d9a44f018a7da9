"""Measures the report of a night as the nightly plans it: its time, its memory and the size of its files.

    python benchmarks/report_scale.py reports/runs/linux

The night is synthetic. Each environment gets the results of that one real run, best of the `pr` tier, copied under new
ids until it has as many cases as its tier. An importer that the run lacks borrows another's results. Refusals are
reworded, so that each cause is several findings in the full tier and a new one in each older release. Every finding
keeps a real smallest case, and so gets its download.
"""

import argparse
import itertools
import sys
import tempfile
import time
import zlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from conformance.core.description import RunDescription
from conformance.core.result import Result
from conformance.environments import definition
from conformance.environments.definition import Definition
from conformance.results import details
from conformance.results.run import RunWriter
from conformance.results.shards import Merged, one_run
from tools.nightly import tier_of

LETTERS = str.maketrans("0123456789.", "abcdefghijk")


def described(env: Definition, real: RunDescription) -> RunDescription:
    packages = {definition.package(pin): pin.partition("==")[2].partition(";")[0].strip() for pin in env.pins}
    selection = replace(real.selection, tier=tier_of(env))
    return replace(real, env=env.name, importers=env.importers, packages=packages or real.packages, selection=selection)


def results_of(real: Merged, about: RunDescription, split: int) -> dict[str, list[Result]]:
    """Returns the environment's results for each real case."""
    found = defaultdict(list)
    for importer, lender in zip(about.importers, itertools.cycle(real.importers), strict=False):
        source, version = importer if importer in real.importers else lender, about.version_of(importer)
        release = version if version != real.about.version_of(importer) else ""
        for result in (result for result in real.results.values() if result.importer == source):
            word = f"{release}{zlib.crc32(result.case.encode()) % split or ''}".translate(LETTERS)
            message = f"{word} {result.message}" if word and result.verdict.is_refusal else result.message
            found[result.case].append(replace(result, importer=importer, message=message))
    return found


def copied(result: Result, name: str, suffix: str) -> Result:
    """A copy has a message of its own, except where that ends in a rule: another rule would be another finding."""
    keeps_message = not result.message or result.verdict == "accepts-invalid"
    return replace(result, case=name, message=result.message if keeps_message else result.message + suffix)


def write_run(real: Merged, about: RunDescription, size: int, split: int, folder: Path) -> int:
    """Writes one environment's run, and returns the number of its results."""
    originals, results, cases = results_of(real, about, split), [], []
    for copy, info in itertools.islice(((n, info) for n in itertools.count() for info in real.cases.values()), size):
        name, suffix = (f"{info.case}-copy{copy}", f" ({copy})") if copy else (info.case, "")
        cases.append(replace(info, case=name).line())
        results += [copied(result, name, suffix) for result in originals[info.case]]
    writer = RunWriter(folder, about, False)
    kept = ((real.folder / name).read_text(encoding="utf-8") for name in (details.OUTPUTS, details.TRACES))
    writer.add(results, "".join(cases), *kept)
    writer.finish(True)
    return len(results)


def measure(*arguments: object) -> None:
    """The memory is the peak of the command and its oracle workers together."""
    started, peak, seconds = time.monotonic(), 0, {}
    process = psutil.Popen([sys.executable, "-m", "conformance", *map(str, arguments)])
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
            seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
        time.sleep(0.5)
    if process.returncode:
        sys.exit(f"report exited with {process.returncode}")
    print(f"{time.monotonic() - started:.0f} s, {sum(seconds.values()):.0f} s of CPU, {peak / 1e6:,.0f} MB of memory")


def print_sizes(site: Path) -> None:
    for pattern in ("**/*", "index.html", "pages/findings.html", "pages/*.html", "pages/*.zip", "history/*", "junit/*"):
        sizes = [path.stat().st_size / 1e6 for path in site.glob(pattern) if path.is_file()]
        print(f"{pattern}: {len(sizes):,} files, {sum(sizes):,.2f} MB, the largest {max(sizes, default=0):,.2f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path, metavar="RUN")
    parser.add_argument("--full", type=int, default=63_000, metavar="N", help="the cases of the full tier")
    parser.add_argument("--pr", type=int, default=6_000, metavar="N", help="the cases of the pr tier")
    parser.add_argument("--split", type=int, default=2, metavar="N", help="findings per cause in the full tier")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keeps the night's runs and its site there")
    options = parser.parse_args()
    real = one_run(options.run)
    with tempfile.TemporaryDirectory() as scratch:
        out, total = options.keep or Path(scratch), 0
        for env in map(definition.load, definition.names()):
            size, split = (options.full, options.split) if tier_of(env) == "full" else (options.pr, 1)
            total += write_run(real, described(env, real.about), size, split, out / "runs" / env.name)
        print(f"{total:,} results in {len(definition.names())} environments", flush=True)
        measure("report", out / "runs", "--out", out / "site")
        print_sizes(out / "site")


if __name__ == "__main__":
    main()
