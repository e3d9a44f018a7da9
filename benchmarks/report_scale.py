"""Measures the report of a night as the nightly plans it: its time, its memory and the size of its files.

    python benchmarks/report_scale.py RUNS

RUNS holds a real `pr` run of `linux`, and real runs of any tier of other environments. The night is synthetic. Each
environment starts from the results of `linux` for its importers, overlaid with its own, and these are copied under
new ids until it has as many cases as its tier. Refusals are reworded so that each cause becomes two findings in the
full tier, and a new one in each older release. All of them keep a real smallest case, and so get a download.
"""

import argparse
import itertools
import sys
import tempfile
import time
import zlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from conformance.core.result import REFUSALS, Result
from conformance.execution.environments import definition
from conformance.execution.environments.definition import Definition
from conformance.results import details
from conformance.results.run import RunWriter
from conformance.results.shards import Merged, gather
from tools.nightly import tier_of

LETTERS = str.maketrans("0123456789.", "abcdefghijk")


def reworded(result: Result, word: str, is_full: bool) -> Result:
    if result.verdict not in REFUSALS:
        return result
    word += "other" * (is_full and zlib.crc32(result.case.encode()) % 2)
    return replace(result, message=f"{word} {result.message}".strip())


def write_run(env: Definition, linux: Merged, own: Merged, size: int, folder: Path) -> int:
    """Writes one environment's run, and returns the number of its results."""
    tier, importers = tier_of(env), [name for name in env.importers or () if name in own.importers]
    sources = [linux, own] if set(importers) <= set(linux.importers) else [own]
    cases = {case: info for run in sources for case, info in run.cases.items()}
    versions = {name: own.about.version_of(name) for name in importers}
    words = {name: v.translate(LETTERS) * (v != linux.about.version_of(name)) for name, v in versions.items()}
    results = {
        key: reworded(replace(result, digest=cases[result.case].digest), words[result.importer], tier == "full")
        for run in sources
        for key, result in run.results.items()
        if result.importer in importers
    }
    about = replace(own.about, env=env.name, importers=importers, selection=replace(own.about.selection, tier=tier))
    writer, rows = RunWriter(folder, about, False), []
    copies = ((copy, info) for copy in itertools.count() for info in cases.values())
    for copy, info in itertools.islice(copies, size):
        name, suffix = (f"{info.case}-copy{copy}", f" ({copy})") if copy else (info.case, "")
        found = [results[info.case, importer] for importer in importers if (info.case, importer) in results]
        rows.append(
            (replace(info, case=name), [replace(r, case=name, message=r.message and r.message + suffix) for r in found])
        )
    kept = ("".join((run.folder / file).read_text() for run in sources) for file in (details.OUTPUTS, details.TRACES))
    writer.add([result for _, found in rows for result in found], "".join(info.line() for info, _ in rows), *kept)
    writer.finish(True)
    return len(writer.run.results)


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
    parser.add_argument("runs", type=Path, metavar="RUNS")
    parser.add_argument("--full", type=int, default=50_000, metavar="N", help="the cases of the full tier")
    parser.add_argument("--pr", type=int, default=6_000, metavar="N", help="the cases of the pr tier")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keeps the night's runs and its site there")
    options = parser.parse_args()
    real = {runs[-1].about.env: runs[-1] for runs in gather([options.runs]).values()}
    with tempfile.TemporaryDirectory() as scratch:
        out, total = options.keep or Path(scratch), 0
        for env in map(definition.load, definition.names()):
            own = real.get(env.name, real["linux"])
            if set(env.importers or ()).isdisjoint(own.importers):
                sys.exit(f"{options.runs} has no run of {env.name}, and `linux` lacks its importers")
            total += write_run(env, real["linux"], own, getattr(options, tier_of(env)), out / "runs" / env.name)
        print(f"{total:,} results in {len(definition.names())} environments", flush=True)
        measure("report", out / "runs", "--out", out / "site")
        print_sizes(out / "site")


if __name__ == "__main__":
    main()
