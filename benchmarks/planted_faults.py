"""How many single faults, planted in a scratch copy of TVM's ONNX frontend, change a verdict.

Each fault meets the cases that contain its operator, in the full tier and in the official tests, until one changes.
A survivor is "unseen" if no case imports differently, and "same verdict" if some do.

    python benchmarks/planted_faults.py --seed 1
"""

import argparse
import os
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path

from _faults import KINDS, Fault, faults_of

from conformance.authoring.operators.schemas import in_force
from conformance.cli.options import positive
from conformance.core.case import Entry
from conformance.core.description import Limits, Selection
from conformance.core.errors import SuiteError
from conformance.corpus.selection import select
from conformance.execution import environments
from conformance.execution.supervisor import Supervisor
from conformance.judging.oracles import Oracles
from conformance.running.batch import prepare
from conformance.running.importer_runner import ImporterRunner

_ADAPTERS = Path(__file__).resolve().with_name("_planted_tvm.py")


@cache
def _cases(source: str | None, operator: str) -> list[Entry]:
    """The operator's own cases, mixed so that a difference shows early, and then the models that hold it."""
    try:
        entries = [entry for chosen in select(Selection("full", [], [operator], source)) for entry in chosen.entries]
    except SuiteError:  # there are none
        return []
    random.Random(0).shuffle(entries)
    return sorted(entries, key=lambda entry: not entry.id.startswith(f"{operator}/"))


class Bench:
    def __init__(self, stack: ExitStack, env: str) -> None:
        target, limits = environments.resolve(env, None), Limits(20)
        self.screen = stack.enter_context(closing(Supervisor(target, f"{_ADAPTERS}:Screen", limits)))
        self._oracles = stack.enter_context(closing(Oracles(limits)))
        self._runners = [
            ImporterRunner(target, "tvm", adapter, limits, None) for adapter in ("tvm", f"{_ADAPTERS}:Planted")
        ]
        for runner in self._runners:
            stack.callback(runner.session.close)

    def _differing(self, entries: list[Entry]) -> Iterator[Entry]:
        for entry in entries:
            outcome = self.screen.execute(replace(entry.build(), inputs=({},)))
            if outcome.status not in ("ran", "crash", "timeout"):
                sys.exit(f"the screen is broken: {outcome.message}")
            if outcome.status != "ran" or outcome.outputs[0][0]:
                yield entry

    def _states(self, entry: Entry) -> list[str]:
        batch = prepare([replace(entry, stamp="")], self._oracles)
        return [next(runner.run(batch, {}, {})).state for runner in self._runners]

    def fate(self, fault: Fault, source: str | None) -> tuple[str, str]:
        fate = "unseen"
        for operator in fault.operators:
            for entry in self._differing(_cases(source, operator)):
                fate, states = "same verdict", self._states(entry)
                if states[0] != states[1] and states == self._states(entry):
                    return "caught", f"{entry.id}: {states[0]} -> {states[1]}"
        return fate, ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=positive, default=100, help="spread evenly over the four kinds")
    parser.add_argument("--only", type=positive, nargs="+", metavar="N", help="just these faults of the draw")
    parser.add_argument("--env", default="linux")
    options = parser.parse_args()
    fates: dict[str, Counter[str]] = {"full tier": Counter(), "official": Counter()}
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()), "onnx_frontend.py")
        os.environ["PLANTED_FRONTEND"] = str(scratch)
        bench = Bench(stack, options.env)
        source = Path(bench.screen.about["settings"]["file"]).read_text(encoding="utf-8")
        possible, draw = faults_of(source, in_force()), random.Random(options.seed)
        each = -(-options.faults // len(KINDS))
        drawn = [fault for kind in KINDS for fault in draw.sample([f for f in possible if f.kind == kind], each)]
        for number, fault in enumerate(drawn, 1):
            if options.only and number not in options.only:
                continue
            scratch.write_text(fault.planted_in(source), encoding="utf-8")
            try:
                (ours, where), (theirs, _) = bench.fate(fault, None), bench.fate(fault, "official")
            except SuiteError as error:  # the trivial model, which both suites start with
                ours, theirs, where = "caught", "caught", str(error)
            fates["full tier"][ours] += 1
            fates["official"][theirs] += 1
            print(f"{number:3} {ours:12} | official: {theirs:12} | {fault} | {where}", flush=True)
    print(f"\nDrawn from {len(possible)} possible faults")
    for name, counts in fates.items():
        print(f"{name}: " + ", ".join(f"{count} {fate}" for fate, count in counts.most_common()))
    return 0


if __name__ == "__main__":
    sys.exit(main())
