"""How many single faults, planted in a scratch copy of TVM's ONNX frontend, change a verdict.

Each fault meets its operator's own cases and the models that contain it, until a verdict changes. The pr tier comes
first, and the full tier, which includes it, meets only the faults that survive.
A survivor is "unseen" if no case imports differently, and "same verdict" if some do.

    python benchmarks/planted_faults.py --seed 1
"""

import argparse
import os
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import cache
from pathlib import Path

from _faults import KINDS, Fault, faults_of

from conformance import environments
from conformance.authoring.operators.schemas import in_force
from conformance.cli.options import positive
from conformance.core.case import Case, Entry, Tier
from conformance.core.description import Limits
from conformance.corpus.selection import entries_of, families_of
from conformance.judging.oracles import Oracles
from conformance.judging.session import ImporterSession, trivial_case
from conformance.running.batch import prepare
from conformance.running.importer_runner import ImporterRunner
from conformance.supervision.supervisor import Supervisor

_ADAPTERS = Path(__file__).resolve().with_name("_planted_tvm.py")
_PLANTED = f"{_ADAPTERS}:Planted"
_SUITES: dict[str, tuple[str | None, Tier]] = {
    "pr": (None, "pr"),
    "full": (None, "full"),
    "official": ("official", "full"),
}


@cache
def _built(suite: str, family: str) -> list[Case]:
    """Returns the cases of a family, mixed so that a difference shows early."""
    source, tier = _SUITES[suite]
    cases = [entry.build() for entry in entries_of(families_of(source)[family], tier)]
    random.Random(0).shuffle(cases)
    return cases


def _cases(suite: str, operators: Sequence[str]) -> Iterator[Case]:
    """Yields the operators' own cases, and then the models that hold one of them."""
    families = families_of(_SUITES[suite][0])
    for family in [*filter(families.__contains__, operators), *(name for name in families if name not in in_force())]:
        yield from (case for case in _built(suite, family) if not case.operators.isdisjoint(operators))


class Bench:
    def __init__(self, stack: ExitStack, env: str) -> None:
        """Raises unless the copy works with no fault in it. Or else each fault would count as caught."""
        self._scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()), "onnx_frontend.py")
        os.environ["PLANTED_FRONTEND"] = str(self._scratch)
        target, limits = environments.resolve(env, None), Limits(20)
        self._screen = stack.enter_context(closing(Supervisor(target, f"{_ADAPTERS}:Screen", limits)))
        self._oracles = stack.enter_context(closing(Oracles(limits)))
        self._runners = [
            ImporterRunner(ImporterSession(target, "tvm", adapter, limits, spare=True), {})
            for adapter in ("tvm", _PLANTED)
        ]
        self._source = Path(self._screen.about["settings"]["file"]).read_text(encoding="utf-8")
        self.possible = faults_of(self._source, in_force())
        self._scratch.write_text(self._source, encoding="utf-8")
        for runner in self._runners:
            stack.callback(runner.session.close)
            runner.session.prove()
        if self._imports_differently(trivial_case()):
            sys.exit("the screen tells the frontend from an exact copy")

    def draw(self, seed: int, count: int) -> list[Fault]:
        """Returns at least so many faults, spread evenly over the kinds."""
        draw, each = random.Random(seed), -(-count // len(KINDS))
        return [fault for kind in KINDS for fault in draw.sample([f for f in self.possible if f.kind == kind], each)]

    def plant(self, fault: Fault) -> str:
        """Puts the fault into the scratch copy, and returns the source with it."""
        self._scratch.write_text(planted := fault.planted_in(self._source), encoding="utf-8")
        return planted

    def _imports_differently(self, case: Case) -> bool:
        outcome = self._screen.execute(replace(case, inputs=({},)))
        if outcome.status not in ("ran", "crash", "timeout"):
            sys.exit(f"the screen is broken: {outcome.message}")
        return outcome.status != "ran" or bool(outcome.outputs[0][0])

    def _states(self, case: Case) -> list[str]:
        batch = prepare([Entry(case.id, lambda: case)], self._oracles)
        return [next(runner.run(batch, {}, {})).state for runner in self._runners]

    def fate(self, fault: Fault, suite: str) -> tuple[str, str]:
        """Returns what a suite makes of the fault that is planted now, and the case that caught it."""
        fate = "unseen"
        for case in filter(self._imports_differently, _cases(suite, fault.operators)):
            fate, states = "same verdict", self._states(case)
            if states[0] != states[1] and states == self._states(case):
                return "caught", f"{case.id}: {states[0]} -> {states[1]}"
        return fate, ""


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=positive, default=100, help="spread evenly over the kinds")
    parser.add_argument("--official", action="store_true", help="also try the node tests of the onnx package")
    parser.add_argument("--only", type=positive, nargs="+", metavar="N", help="just these faults, in this order")
    parser.add_argument("--env", default="linux")
    options = parser.parse_args()
    caught: dict[str, Counter[str]] = {kind: Counter() for kind in KINDS}
    with ExitStack() as stack:
        bench = Bench(stack, options.env)
        drawn = bench.draw(options.seed, options.faults)
        if max(numbers := options.only or range(1, len(drawn) + 1)) > len(drawn):
            parser.error(f"--only: the draw has {len(drawn)} faults")
        for number in numbers:
            bench.plant(fault := drawn[number - 1])
            fates = {"pr": bench.fate(fault, "pr")}
            fates["full"] = fates["pr"] if fates["pr"][0] == "caught" else bench.fate(fault, "full")
            fates |= {"official": bench.fate(fault, "official")} if options.official else {}
            caught[fault.kind].update(["planted", *(suite for suite, (fate, _) in fates.items() if fate == "caught")])
            outcomes = " | ".join(f"{suite}: {fate:12}" for suite, (fate, _) in fates.items())
            print(f"{number:3} {outcomes} | {fault} | {fates['full'][1]}", flush=True)
    print(f"\nDrawn from {len(bench.possible)} possible faults")
    columns = ["planted", *list(_SUITES)[: 3 if options.official else 2]]
    for kind, counts in (caught | {"all": sum(caught.values(), Counter[str]())}).items():
        print(f"{kind}: " + ", ".join(f"{column} {counts[column]}" for column in columns))
    return 0


if __name__ == "__main__":
    sys.exit(main())
