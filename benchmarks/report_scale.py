"""How long `report` takes on 500,000 results, how much memory it needs, and how large its pages are.

    python benchmarks/report_scale.py reports/runs/linux

The results are synthetic. The cases of a real quick-tier run are copied under new ids until two environments
have the wanted number, and refusals are reworded so that there are some thousands of findings.
"""

import argparse
import dataclasses
import json
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from conformance.results.details import output_line
from conformance.results.run import RunWriter
from conformance.results.shards import Merged, one_run

WORDS = ("alpha", "beta", "gamma", "delta", "epsilon", "zeta", "theta", "kappa")


def enlarge(run: Merged, folder: Path, env: str, total: int) -> None:
    by_case = defaultdict(list)
    for result in run.results.values():
        by_case[result.case].append(result)
    writer, draw, copy = RunWriter(folder, replace(run.about, env=env), False), np.random.default_rng(len(env)), 0
    while len(writer.run.results) < total:
        results, cases, outputs, word = [], [], [], WORDS[copy % len(WORDS)]
        for info in run.cases.values():
            name = f"{info.case}-copy{copy}" if copy else info.case
            cases.append(dataclasses.replace(info, case=name, params={**info.params, "word": word}).line())
            key, line = output_line([[draw.random(64, np.float32)]])
            outputs.append(line)
            for result in by_case[info.case]:
                message = f"{result.message} {copy}" if result.message else ""
                message = f"{word}: {message}" if copy and result.verdict in ("error", "unsupported") else message
                results.append(dataclasses.replace(result, case=name, message=message, output=result.output and key))
        writer.add(results[: total - len(writer.run.results)], "".join(cases), "".join(outputs))
        copy += 1
    writer.finish(True)


def measure(title: str, *arguments: object) -> None:
    """The memory is the peak of the command and its oracle workers together."""
    started, peak, seconds = time.monotonic(), 0, {}
    process = psutil.Popen([sys.executable, "-m", "conformance", *map(str, arguments)])
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
            seconds |= {each.pid: sum(each.cpu_times()[:2]) for each in family}
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"report exited with {process.returncode}")
    print(f"{title}: {time.monotonic() - started:.0f} s, {sum(seconds.values()):.0f} s of CPU, {peak / 1e6:.0f} MB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("run", type=Path)
    parser.add_argument("--results", type=int, default=500_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        runs, out, run = Path(scratch, "runs"), Path(scratch, "out"), one_run(options.run)
        for env in ("linux", "windows"):
            enlarge(run, runs / env, env, options.results // 2)
        measure("first build", "report", runs, "--out", out)
        about = json.loads((runs / "linux/run.json").read_bytes())
        (runs / "linux/run.json").write_text(json.dumps(about | {"started": "2999-01-01T00:00:00+00:00"}))
        measure("next night", "report", runs, "--out", out)
        for name in ("index.html", "pages/findings.html", "history", "junit", "."):
            files = [path for path in [out / name, *(out / name).rglob("*")] if path.is_file()]
            print(f"{name}: {sum(path.stat().st_size for path in files) / 1e3:,.0f} kB")


if __name__ == "__main__":
    main()
