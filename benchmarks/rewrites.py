"""Counts the passes of onnxruntime and OpenVINO that the valid cases set off, and explains the idle ones.

    python benchmarks/rewrites.py --tier pr
    python benchmarks/rewrites.py --importer openvino --case 'models/attention/*' --each

A pass is set off if the importer's own log says that it changed a model. `idle_passes/` has a file for each importer,
with the reason why no standard ONNX model sets off a pass. The exit status is 1 if such a pass is set off after all.
"""

import argparse
import sys
import tomllib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from conformance import environments
from conformance.core.case import TIERS, VENDOR, Case, Entry
from conformance.core.description import Limits, Selection
from conformance.corpus.selection import select
from conformance.supervision.supervisor import Supervisor

_HERE = Path(__file__).resolve().parent
_IMPORTERS = ("onnxruntime", "openvino")


def _standard_and_valid(entries: Sequence[Entry]) -> Iterator[Case]:
    for entry in entries:
        if not entry.id.startswith(f"{VENDOR}/") and not (case := entry.build()).invalid:
            yield case


def _passes(importer: str, entries: Sequence[Entry], options: argparse.Namespace) -> dict[str, list[str]]:
    """Returns each pass that the importer lists, with the cases that set it off."""
    found: dict[str, list[str]] = {}
    target, adapter = environments.resolve(options.env, None), f"{_HERE / '_fired.py'}:{importer}"
    with closing(Supervisor(target, adapter, Limits(20))) as worker:
        for case in _standard_and_valid(entries):
            outcome = worker.execute(replace(case, inputs=({},)))
            listed, fired = outcome.outputs[0] if outcome.status == "ran" else ((), ())
            for name in listed:
                found.setdefault(name, []).extend([case.id] * (name in fired))
            if options.each:
                print(f"{case.id} on {importer}: {' '.join(fired) if outcome.status == 'ran' else outcome.message}")
    return found


def _report(importer: str, passes: dict[str, list[str]], is_whole: bool) -> bool:
    """Prints the passes of one importer, and says whether the reasons fit them."""
    groups = tomllib.loads((_HERE / "idle_passes" / f"{importer}.toml").read_text(encoding="utf-8")).get("idle", [])
    reasons = {name: group["reason"] for group in groups for name in group["passes"]}
    fired = {name for name, cases in passes.items() if cases}
    unexplained = sorted(passes.keys() - fired - reasons.keys()) if is_whole else []
    for name, cases in sorted(passes.items()) if is_whole else ():
        said = f"{len(cases)} cases, such as {cases[0]}" if cases else f"idle: {reasons.get(name, 'NO REASON')}"
        print(f"{importer} {name}: {said}")
    for name in (refuted := sorted(fired & reasons.keys())):
        print(f"{importer} {name} is said to be idle, but {passes[name][0]} sets it off")
    print(f"{importer}: {len(fired)} of {len(passes)} passes are set off, and {len(unexplained)} lack a reason")
    return bool(passes) and not refuted


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tier", choices=TIERS, default="pr")
    parser.add_argument("--case", action="append", default=[], metavar="GLOB")
    parser.add_argument("--importer", action="append", choices=_IMPORTERS)
    parser.add_argument("--each", action="store_true", help="print the passes that each case sets off")
    parser.add_argument("--env", default="linux")
    options = parser.parse_args()
    entries = [entry for chosen in select(Selection(options.tier, options.case)) for entry in chosen.entries]
    importers = options.importer or _IMPORTERS
    with ThreadPoolExecutor() as pool:
        found = list(pool.map(lambda importer: _passes(importer, entries, options), importers))
    fits = [_report(importer, passes, not options.case) for importer, passes in zip(importers, found, strict=True)]
    return int(not all(fits))


if __name__ == "__main__":
    sys.exit(main())
