"""Runs every environment in shards, and then builds one report. Options that are not listed here go to `run`."""

import argparse
import json
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path

from conformance.cli.options import positive
from conformance.core.description import RunDescription, Selection
from conformance.core.errors import SuiteError, exit_status
from conformance.core.platform import ARM64
from conformance.core.storage import write_atomically
from conformance.core.text import slug
from conformance.environments import definition, host
from conformance.environments.definition import Definition
from conformance.results.history import SUFFIX
from conformance.results.run import began, read_description
from conformance.results.shards import folders_in
from conformance.worker.adapters import BUILT_IN
from tools import history_branch
from tools.night_length import minutes_of_a_shard, shards_for, tier_of

RUNNERS = {"linux": "ubuntu-24.04", "windows": "windows-2025", "macos": "macos-15"}
_LONGEST_NIGHT = timedelta(hours=20)


@dataclass(frozen=True)
class Shard:
    env: str
    """This is the environment as `--env` takes it."""
    definition: Definition
    part: str

    @property
    def name(self) -> str:
        return f"{self.definition.name}-{self.part.replace('/', 'of')}"

    def as_job(self) -> dict[str, str | bool]:
        runner, unpinned = RUNNERS[self.definition.system], not self.definition.pins
        runner += "-arm" * (self.definition.system == "linux" and self.definition.machine == ARM64)
        return {"name": self.name, "env": self.env, "shard": self.part, "runner": runner, "unpinned": unpinned}


def plan(envs: Sequence[str], total: int | None = None, only: str | None = None) -> list[Shard]:
    shards = []
    for env in dict.fromkeys(envs):
        loaded = definition.load(env)
        if only:
            shards.append(Shard(env, loaded, only))
        else:
            parts = total or shards_for(loaded)
            shards += [Shard(env, loaded, f"{i + 1}/{parts}") for i in range(parts)]
    return shards


def runs_here(env: str) -> bool:
    try:
        host.platform_of(definition.load(env))
    except SuiteError as error:
        print(f"nightly: left out: {error}", flush=True)
        return False
    return True


def suite(*arguments: str | Path) -> int:
    print(f"nightly: onnx-conformance {shlex.join(map(str, arguments))}", flush=True)
    status = subprocess.call([sys.executable, "-m", "conformance", *arguments])
    return status if status in (0, 1) else 2


def _written(file: Path) -> int | None:
    return file.stat().st_mtime_ns if file.exists() else None


def _stale_mark(folder: Path) -> Path:
    return folder.with_name(f"{folder.name}.stale")


def _mark_as_stale(shards: Sequence[Shard], runs: Path) -> None:
    """Marks what these shards will replace: their own folders, and their environments' shards of another split."""
    for shard in shards:
        for folder in runs.glob("*"):
            split = re.fullmatch(rf"{re.escape(shard.definition.name)}-\d+of(\d+)", folder.name)
            if split and (folder.name == shard.name or split[1] != shard.part.partition("/")[2]):
                _stale_mark(folder).touch()


def _gate(env: Definition, history: Path) -> list[str | Path]:
    """Returns the options that gate every case against the history, from the second night on."""
    here = host.own_platform()
    with suppress(SuiteError):  # The shard's own run says that this host cannot run it.
        here = host.platform_of(env)
    has_gpu = "webgpu" in (env.importers or ()) and not BUILT_IN["webgpu"].simulator()
    name = RunDescription(env.name, here.is_emulated, machine=here.machine, qemu=here.cpu, has_gpu=has_gpu).name
    if (history / f"{slug(name)}{SUFFIX}").exists():
        return ["--gate", "regressions", "--history", history]
    return ["--gate", "baseline"]


def run(shards: Sequence[Shard], runs: Path, history: Path, extra: Sequence[str]) -> tuple[int, list[Path]]:
    """Returns the worst status, and the folders that were written. Any other may still hold an earlier night."""
    worst, fresh = 0, []
    _mark_as_stale(shards, runs)
    for shard in shards:
        folder, tier = runs / shard.name, tier_of(shard.definition)
        before = _written(folder / "run.json")
        chosen = ["--env", shard.env, "--tier", tier, "--shard", shard.part]
        if status := suite("run", *chosen, *_gate(shard.definition, history), "--out", folder, *extra):
            print(f"nightly: {shard.name} exited with {status}", flush=True)
        worst = max(worst, status)
        is_kept = before and "--resume" in extra and status < 2  # A finished shard that is resumed writes nothing.
        if is_kept or _written(folder / "run.json") != before:
            _stale_mark(folder).unlink(missing_ok=True)
            fresh.append(folder)
    return worst, fresh


def of_tonight(runs: Path) -> list[Path]:
    """Returns the runs in the folder, without those that are marked as stale or began a night before the last."""
    usable = [folder for folder in folders_in(runs) if not _stale_mark(folder).exists()]
    starts = {folder: datetime.fromisoformat(began(folder, read_description(folder))) for folder in usable}
    tonight = [folder for folder, start in starts.items() if max(starts.values()) - start < _LONGEST_NIGHT]
    for folder in sorted({*folders_in(runs)} - {*tonight}):
        print(f"nightly: left out: {folder} is from an earlier night", flush=True)
    return tonight


def report(runs: Sequence[Path], site: Path, keep_history: bool, forget: Sequence[str]) -> int:
    """Returns 1 if something is missing from the night. Its report and its history are written all the same."""
    if not runs:
        raise SuiteError("no shard ran, so there is nothing to report")
    with history_branch.kept(site / "history") if keep_history else nullcontext():
        before = _written(site / "index.html")
        status = suite("report", *runs, "--out", site, *(f"--forget={name}" for name in forget))
        if status == 2 or (status and _written(site / "index.html") == before):
            raise SuiteError("the report failed")
    return status


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="tox -e nightly --", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--step", choices=["plan", "run", "report"], help="only this step (default: run, then report)")
    add("--env", action="append", metavar="NAME", help="repeats (default: all that this host can run)")
    split = parser.add_mutually_exclusive_group()
    split.add_argument("--shards", type=positive, metavar="N", help="per env (default: so that none takes two hours)")
    split.add_argument("--shard", metavar="I/N", help="only this shard")
    add("--out", type=Path, default=Path("reports/nightly"), metavar="DIR", help="default: reports/nightly")
    add("--keep-history", action="store_true", help=f"in the branch {history_branch.NAME} of the remote origin")
    add("--forget", action="append", default=[], metavar="IMPORTER", help="as for `report`")
    return parser


def night(options: argparse.Namespace, extra: Sequence[str]) -> int:
    runs, site = options.out / "runs", options.out / "site"
    if extra and options.step in ("plan", "report"):
        raise SuiteError(f"the step '{options.step}' does not take {shlex.join(extra)}")
    if options.keep_history and options.step != "report":
        history_branch.fetch(site / "history")
    if options.step == "plan":
        shards = plan(options.env or definition.names(), options.shards, options.shard)
        write_atomically(options.out / "plan.json", json.dumps([shard.as_job() for shard in shards]) + "\n")
        for shard in shards:
            parts = Selection(shard=shard.part).shard_numbers[1]
            print(f"{shard.name}: about {minutes_of_a_shard(shard.definition, parts):.0f} min on two cores")
        print(f"nightly: {len(shards)} jobs in {options.out / 'plan.json'}")
        return 0
    if options.step == "report":
        return report(of_tonight(runs), site, options.keep_history, options.forget)
    shards = plan(options.env or list(filter(runs_here, definition.names())), options.shards, options.shard)
    status, folders = run(shards, runs, site / "history", extra)
    return status if options.step == "run" else max(status, report(folders, site, options.keep_history, options.forget))


def main(arguments: Sequence[str] | None = None) -> int:
    return exit_status(lambda: night(*_parser().parse_known_args(arguments)))


if __name__ == "__main__":
    sys.exit(main())
