"""How many of the full tier's cases in half precision, with a computed output, pass when that output is too large."""

import argparse
from collections import Counter
from contextlib import closing

import numpy as np

from conformance.core.case import Value
from conformance.core.description import Limits, Selection
from conformance.corpus.selection import select
from conformance.failures.budgets import Budget
from conformance.failures.compare import compare
from conformance.judging.evidence import Evidence
from conformance.judging.oracles import Oracles
from conformance.running.batch import prepare_all

DTYPES, ERRORS = ("float16", "bfloat16"), (0.01, 0.1)


def can_be_scaled(value: Value, dtype: str) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.name == dtype and bool(value[np.isfinite(value)].any())


def computed_outputs(evidence: Evidence, dtype: str) -> list[int]:
    """Returns the positions of the outputs of that dtype which are not merely moved, and not all zero."""
    return [
        position
        for position, budget in enumerate(evidence.budgets)
        if isinstance(budget, Budget) and budget.kind != "exact"
        if any(can_be_scaled(values[position], dtype) for values in evidence.expected)
    ]


def passes(evidence: Evidence, positions: list[int], error: float) -> bool:
    wrong = [list(values) for values in evidence.expected]
    for values in wrong:
        for position in positions:
            values[position] = np.asarray(values[position].astype(float) * (1 + error)).astype(values[position].dtype)
    return compare(evidence.expected, wrong, evidence.budgets) is None


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    cases, passed = Counter[str](), Counter[tuple[str, float]]()
    with closing(Oracles(Limits())) as oracles, np.errstate(all="ignore"):
        for prepared in prepare_all(select(Selection("full", ["*f16*"])), oracles):
            for dtype in () if prepared.evidence.problem else DTYPES:
                if positions := computed_outputs(prepared.evidence, dtype):
                    cases[dtype] += 1
                    passed.update((dtype, error) for error in ERRORS if passes(prepared.evidence, positions, error))
    for dtype in DTYPES:
        shares = (f"{passed[dtype, error] / cases[dtype]:.1%} pass {error:.0%} too large" for error in ERRORS)
        print(f"{dtype}: {cases[dtype]:,} cases, {', '.join(shares)}")


if __name__ == "__main__":
    main()
