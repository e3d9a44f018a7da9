"""How many float32 cases of a tier still pass when a small error is planted in their outputs."""

import argparse
from collections.abc import Callable, Collection
from contextlib import closing

import numpy as np

from conformance.core.case import Case, Value
from conformance.core.description import Limits, Selection
from conformance.corpus.selection import select
from conformance.failures.budgets import Budget
from conformance.failures.compare import compare
from conformance.judging.evidence import Evidence
from conformance.judging.oracles import Oracles
from conformance.running.batch import prepare_all

OFFSET = np.float32(1e-5)


def is_single(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float32 and bool(np.isfinite(value).any())


def computed_outputs(evidence: Evidence) -> list[int]:
    """Returns the positions of the outputs that are computed in float32, and not merely moved."""
    return [
        position
        for position, budget in enumerate(evidence.budgets)
        if isinstance(budget, Budget) and budget.kind != "exact" and "16" not in budget.coarsest
        if any(is_single(values[position]) for values in evidence.expected)
    ]


def passes(evidence: Evidence, positions: Collection[int], spoil: Callable[[np.ndarray], np.ndarray]) -> bool | None:
    """Says whether the outputs pass once those at these positions are spoiled. It is None if that changes nothing."""
    wrong = [
        [np.asarray(spoil(x), np.float32) if at in positions and is_single(x) else x for at, x in enumerate(values)]
        for values in evidence.expected
    ]
    if compare(evidence.expected, wrong, [Budget()] * len(evidence.budgets)) is None:
        return None
    return compare(evidence.expected, wrong, evidence.budgets) is None


def trials(case: Case, evidence: Evidence) -> dict[str, bool | None]:
    """Returns, for each kind of error that applies to the case, whether it passes."""
    if not (computed := computed_outputs(evidence)):
        return {}
    found = {"1e-5 added to each computed value": passes(evidence, computed, lambda x: x + OFFSET)}
    at_zero = passes(evidence, computed, lambda x: np.where(x == 0, OFFSET, x))
    is_transform = not case.operators.isdisjoint(["DFT", "STFT"])
    found["1e-5 in place of each zero, " + ("of a Fourier transform" if is_transform else "elsewhere")] = at_zero
    if case.id[0].islower() and not any("Quantize" in name or "QLinear" in name for name in case.operators):
        everything = range(len(evidence.budgets))
        found["a model's outputs rounded to float16"] = passes(evidence, everything, lambda x: x.astype(np.float16))
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tier", choices=["quick", "pr", "full"], default="pr")
    parser.add_argument("--case", action="append", default=[], metavar="GLOB", help="only these cases; repeats")
    parser.add_argument("--list", action="store_true", help="also name each case that passes")
    options = parser.parse_args()
    outcomes: dict[str, dict[str, bool]] = {}
    with closing(Oracles(Limits())) as oracles, np.errstate(all="ignore"):
        for prepared in prepare_all(select(Selection(options.tier, options.case)), oracles):
            if prepared.case and not prepared.evidence.problem:
                for error, has_passed in trials(prepared.case, prepared.evidence).items():
                    outcomes.setdefault(error, {}).update({} if has_passed is None else {prepared.id: has_passed})
    for error, cases in sorted(each for each in outcomes.items() if each[1]):
        passing = [case for case, has_passed in cases.items() if has_passed]
        print(f"{error}: {len(passing):,} of {len(cases):,} cases pass ({len(passing) / len(cases):.1%})")
        print(*(f"  {case}\n" for case in passing if options.list), sep="", end="")


if __name__ == "__main__":
    main()
