"""Turns budgets into the plain numbers that a printed pytest test gives to NumPy."""

from dataclasses import replace
from typing import Any

import numpy as np

from conformance.core.case import Leeway, Value
from conformance.failures.budgets import Budget, Unspecified, Within, magnitudes


def limit_of(budget: Budget | Leeway, value: Value) -> Any:
    """Returns a budget as plain numbers in a dict, or a list with one for each item of a sequence."""
    if isinstance(value, list):
        return [limit_of(budget, item) for item in value]
    if isinstance(budget, Unspecified):
        ends = {"low": budget.low, "high": budget.high}
        return {name: None if end is None or np.isinf(end) else float(end) for name, end in ends.items()}
    if isinstance(budget, Within) and not (budget.share or budget.precision):
        return {name: float(getattr(budget, name)) for name in ("rtol", "atol", "squeeze", "mean")}
    if isinstance(value, dict) and all(isinstance(item, float | np.floating) for item in value.values()):
        value = np.array(list(value.values()), np.float32)
    if not isinstance(value, np.ndarray) or value.dtype.kind in "Obiu" or value.itemsize == 1:
        return {"rtol": 0.0, "atol": float(budget.atol) if isinstance(budget, Within) else 0.0}
    # What is allowed is linear in the expected magnitude, so zero and the largest magnitude give both terms.
    peak = float(magnitudes(value).max(initial=0))
    linear = replace(budget, has_true_zeros=False) if isinstance(budget, Budget) else budget
    atol, most = np.broadcast_to(linear.allowed(np.array([0, peak]).astype(value.dtype)), 2).tolist()
    return {"rtol": (most - atol) / peak if peak else 0.0, "atol": atol}
