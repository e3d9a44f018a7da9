"""The nightly: every environment in shards, then one report. Options that are not listed here go to `run`."""

import argparse
import json
import shlex
import subprocess
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from conformance.cli.options import positive
from conformance.core.errors import SuiteError, exit_status
from conformance.core.storage import write_atomically
from conformance.execution.environments import definition, host
from conformance.execution.environments.definition import Definition
from tools import history_branch

RUNNERS = {"linux": "ubuntu-24.04", "windows": "windows-2025", "macos": "macos-15"}


@dataclass(frozen=True)
class Shard:
    env: str
    """As `--env` takes it."""
    definition: Definition
    part: str

    @property
    def name(self) -> str:
        return f"{self.definition.name}-{self.part.replace('/', 'of')}"

    def as_job(self) -> dict[str, str | bool]:
        runner, unpinned = RUNNERS[self.definition.system], not self.definition.pins
        return {"name": self.name, "env": self.env, "shard": self.part, "runner": runner, "unpinned": unpinned}


def plan(envs: Sequence[str], parts: Sequence[str]) -> list[Shard]:
    return [Shard(env, definition.load(env), part) for env in dict.fromkeys(envs) for part in parts]


def runs_here(env: str) -> bool:
    try:
        host.kind(definition.load(env))
    except SuiteError as error:
        print(f"nightly: left out: {error}", flush=True)
        return False
    return True


def suite(*arguments: str | Path) -> int:
    print(f"nightly: onnx-conformance {shlex.join(map(str, arguments))}", flush=True)
    status = subprocess.call([sys.executable, "-m", "conformance", *arguments])
    return status if status in (0, 1) else 2


def _written(folder: Path) -> int | None:
    return (folder / "run.json").stat().st_mtime_ns if (folder / "run.json").exists() else None


def run(shards: Sequence[Shard], runs: Path, extra: Sequence[str]) -> tuple[int, list[Path]]:
    """The worst status, and the folders that were written. One that was not may still hold an earlier night."""
    worst, fresh = 0, []
    for shard in shards:
        folder = runs / shard.name
        before = _written(folder)
        chosen = ["--env", shard.env, "--tier", "full", "--shard", shard.part, "--gate", "baseline"]
        if status := suite("run", *chosen, "--out", folder, *extra):
            print(f"nightly: {shard.name} exited with {status}", flush=True)
        worst = max(worst, status)
        fresh += [folder] if _written(folder) != before else []
    return worst, fresh


def report(runs: Sequence[Path], site: Path, keep_history: bool) -> None:
    if not runs:
        raise SuiteError("no shard ran, so there is nothing to report")
    with history_branch.kept(site / "history") if keep_history else nullcontext():
        if suite("report", *runs, "--out", site):
            raise SuiteError("the report failed")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tox -e nightly --", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--step", choices=["plan", "run", "report"], help="only this step (default: run, then report)")
    add("--env", action="append", metavar="NAME", help="repeats (default: all that this host can run)")
    split = parser.add_mutually_exclusive_group()
    split.add_argument("--shards", type=positive, metavar="N", help="per environment (default: 4)")
    split.add_argument("--shard", metavar="I/N", help="only this shard")
    add("--out", type=Path, default=Path("reports/nightly"), metavar="DIR", help="default: reports/nightly")
    add("--keep-history", action="store_true", help=f"in the branch {history_branch.NAME} of the remote origin")
    return parser


def night(options: argparse.Namespace, extra: Sequence[str]) -> int:
    total, runs, site = options.shards or 4, options.out / "runs", options.out / "site"
    parts = [options.shard] if options.shard else [f"{index}/{total}" for index in range(1, total + 1)]
    if extra and options.step in ("plan", "report"):
        raise SuiteError(f"the step '{options.step}' does not take {shlex.join(extra)}")
    if options.step == "plan":
        jobs = [shard.as_job() for shard in plan(options.env or definition.names(), parts)]
        write_atomically(options.out / "plan.json", json.dumps(jobs) + "\n")
        print(f"nightly: {len(jobs)} jobs in {options.out / 'plan.json'}")
        return 0
    status, folders = 0, [runs]
    if options.step != "report":
        status, folders = run(plan(options.env or list(filter(runs_here, definition.names())), parts), runs, extra)
    if options.step != "run":
        report(folders, site, options.keep_history)
    return status


def main(arguments: Sequence[str] | None = None) -> int:
    return exit_status(lambda: night(*_parser().parse_known_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())
