"""Compares outputs: structure and shape first, then dtype, then values."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conformance.core.case import Leeway, Unspecified, Value, Within
from conformance.core.dtypes import is_float, is_integer, name_of
from conformance.core.graph.types import fits
from conformance.judging.budget import Budget
from conformance.worker.wire import Foreign, Inferred

_ORDER = ("wrong-shape", "wrong-dtype", "wrong-value")


@dataclass(frozen=True)
class Mismatch:
    verdict: str
    message: str


def kind_of(value: Value) -> str:
    if isinstance(value, Foreign):
        return value.description
    kinds = {np.ndarray: "a tensor", list: "a sequence", dict: "a map", type(None): "no value"}
    return kinds.get(type(value), f"a Python {type(value).__name__}")


def squeezes(budget: Budget | Leeway | None) -> bool:
    return isinstance(budget, Within) and budget.squeeze


def _wrong_elements(expected: np.ndarray, actual: np.ndarray, budget: Budget | Leeway) -> np.ndarray:
    if expected.dtype.kind in "Ob":
        return np.zeros(expected.shape, bool) if isinstance(budget, Unspecified) else np.asarray(expected != actual)
    if is_integer(expected.dtype) and not isinstance(budget, Unspecified):
        wide: Any = object if isinstance(budget, Within) else expected.dtype  # no float holds every int64
        want, got = expected.reshape(-1).astype(wide), actual.reshape(-1).astype(wide)
        off = abs(want - got) > budget.atol + budget.rtol * abs(want) if isinstance(budget, Within) else want != got
        return off.astype(bool).reshape(expected.shape)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    want, got = expected.astype(wide), actual.astype(wide)
    if isinstance(budget, Unspecified):
        low = -np.inf if budget.low is None else budget.low
        high = np.inf if budget.high is None else budget.high
        unbounded = budget.low is None and budget.high is None
        return np.zeros(expected.shape, bool) if unbounded else ~((got >= low) & (got <= high))
    allowed = budget.atol + budget.rtol * np.abs(want) if isinstance(budget, Within) else budget.allowed(expected)
    close = np.isfinite(want) & np.isfinite(got) & (np.abs(want - got) <= allowed)
    return ~(close | (want == got) | (np.isnan(want) & np.isnan(got)))


def _value_mismatches(
    expected: np.ndarray, actual: np.ndarray, budget: Budget | Leeway, where: str
) -> Iterator[Mismatch]:
    with np.errstate(all="ignore"):
        wrong = _wrong_elements(expected, actual, budget)
        if not wrong.any():
            return
        index = tuple(int(i) for i in np.argwhere(wrong)[0])
        want, got = (array.item(index) for array in (expected, actual))
        if isinstance(budget, Unspecified):
            want = f"{budget.low} to {budget.high}"
        elif is_float(expected.dtype) and expected.dtype != np.float64:
            want, got = float(f"{want:.9g}"), float(f"{got:.9g}")
        message = f"{where}: {int(wrong.sum())} of {wrong.size} values differ; at {list(index)} "
        message += f"expected {want!r}, got {got!r}"
        if expected.dtype == np.float64 and isinstance(budget, Budget):
            narrowed = replace(budget, coarsest="float32", kind=budget.kind.replace("exact", "rounded"))
            if not _wrong_elements(expected, actual, narrowed).any():
                message += " (right to float32 precision only)"
    yield Mismatch("wrong-value", message)


def _inferred_mismatches(expected: Value, actual: Inferred, where: str) -> Iterator[Mismatch]:
    if actual.kind != "tensor":
        return
    if not isinstance(expected, np.ndarray):
        yield Mismatch("wrong-shape", f"{where}: expected {kind_of(expected)}, inferred a tensor")
        return
    if not fits(expected.shape, actual.dims):
        yield Mismatch("wrong-shape", f"{where}: expected shape {list(expected.shape)}, inferred {actual.dims}")
    if actual.dtype not in (None, name_of(expected.dtype)):
        yield Mismatch("wrong-dtype", f"{where}: expected {name_of(expected.dtype)}, inferred {actual.dtype}")


def _map_values(items: dict[Any, Any], keys: Sequence[Any]) -> np.ndarray:
    """Bindings give a map's values as Python numbers, which have no dtype to get wrong."""
    values = np.array([np.asarray(items[key]).item() for key in keys])
    return values.astype({"f": np.float32, "U": object}.get(values.dtype.kind, values.dtype))


def _mismatches(expected: Value, actual: Value, budget: Budget | Leeway, where: str) -> Iterator[Mismatch]:
    if isinstance(actual, Inferred):
        yield from _inferred_mismatches(expected, actual, where)
    elif type(expected) is not type(actual):
        yield Mismatch("wrong-shape", f"{where}: expected {kind_of(expected)}, got {kind_of(actual)}")
    elif isinstance(expected, list):
        if len(expected) != len(actual):
            yield Mismatch("wrong-shape", f"{where}: expected a sequence of {len(expected)}, got {len(actual)}")
        for position, pair in enumerate(zip(expected, actual, strict=False)):
            yield from _mismatches(*pair, budget, f"{where}[{position}]")
    elif isinstance(expected, dict):
        if expected.keys() != actual.keys() or any(np.size(item) != 1 for item in actual.values()):
            yield Mismatch("wrong-shape", f"{where}: expected scalars for the keys {list(expected)}, got {actual}")
        else:
            keys = list(expected)
            yield from _mismatches(_map_values(expected, keys), _map_values(actual, keys), budget, where)
    elif isinstance(expected, np.ndarray):
        if squeezes(budget) and expected.squeeze().shape == actual.squeeze().shape:
            actual = actual.reshape(expected.shape)
        if expected.shape != actual.shape:
            shapes = f"expected shape {list(expected.shape)}, got {list(actual.shape)}"
            yield Mismatch("wrong-shape", f"{where}: {shapes}")
        elif expected.dtype != actual.dtype:
            yield Mismatch("wrong-dtype", f"{where}: expected {name_of(expected.dtype)}, got {name_of(actual.dtype)}")
        else:
            yield from _value_mismatches(expected, actual, budget, where)
    elif expected is not None:
        yield Mismatch("wrong-shape", f"{where}: {kind_of(actual)} is no ONNX value")


def compare(
    expected: Sequence[list[Value]], actual: Sequence[list[Value]], budgets: Sequence[Budget | Leeway]
) -> Mismatch | None:
    """Returns the gravest difference over all data sets and outputs, if there is one."""
    found: list[Mismatch] = []
    for index, (wanted, given) in enumerate(zip(expected, actual, strict=True)):
        prefix = f"data set {index}, " if len(expected) > 1 else ""
        if len(wanted) != len(given):
            return Mismatch("wrong-shape", f"{prefix}expected {len(wanted)} outputs, got {len(given)}")
        for position, triple in enumerate(zip(wanted, given, budgets, strict=True)):
            found += _mismatches(*triple, f"{prefix}output {position}")
    return min(found, key=lambda mismatch: _ORDER.index(mismatch.verdict), default=None)
