"""Compares outputs: structure and shape first, then dtype, then values."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Iterator, Mapping, NamedTuple, Sequence

import numpy as np

from conformance.failures.budgets import Budget, Unspecified, Within, magnitudes
from conformance.failures.verdicts import Verdict
from conformance.worker.elements import name_of
from conformance.worker.facts import NO_FACTS, Facts, Symptom
from conformance.worker.wire import Foreign, Inferred

_LARGEST_FINITE = (65504, 3.38953139e38, 3.40282347e38, 1.79769313e308)
_NARROWED_TO = {
    **dict.fromkeys(("float64", "float16", "bfloat16"), ("float32",)),
    **dict.fromkeys(("int64", "uint64"), ("int32", "uint32")),
}

_PIECE = 1 << 18
"""This many elements are widened at a time, since an output can have hundreds of megabytes."""


class Mismatch(NamedTuple):
    verdict: Verdict
    message: str
    facts: Facts = NO_FACTS


def fits(shape: tuple[int, ...], dims: list[int | str | None] | None) -> bool:
    """Says whether a shape has the rank and the fixed sizes of these dims, as far as they are known."""
    return dims is None or (len(dims) == len(shape) and all(d == n for d, n in zip(dims, shape) if isinstance(d, int)))


def with_sizes(values: list[Any], sizes: Mapping[str, int]) -> list[Any]:
    """Returns a data set's outputs, with the inputs' symbols in inferred shapes replaced by their sizes."""
    return [
        v._replace(dims=[sizes.get(d, d) for d in v.dims]) if isinstance(v, Inferred) and v.dims else v for v in values
    ]


def symptom_of_element(want: object, got: object) -> Symptom:
    """Returns the limit of a number format that explains one wrong element, if there is one."""
    if type(want) is int and type(got) is int:
        for kind, bits in ((np.float32, 24), (np.float64, 53)):
            if abs(want) > 2**bits and int(kind(float(got))) == got and abs(want - got) <= abs(want) >> (bits - 2):
                return Symptom.ROUNDED_INTEGER
        if got == 2**31 - 1 < want:
            return Symptom.SATURATED_INTEGER
        want_size, got_size = (abs((number + 2**63) % 2**64 - 2**63) for number in (want, got))
        return Symptom.WRAPPED_INTEGER if want_size >= 2**31 >= got_size else Symptom.NONE
    if isinstance(want, float) and isinstance(got, float) and np.isfinite(got):
        if np.isinf(want) and np.isclose(np.sign(want) * got, _LARGEST_FINITE, rtol=1e-6).any():
            return Symptom.FINITE_FOR_INFINITY
        if got and abs(want) < _LARGEST_FINITE[2] and float(np.float32(want)) == got:
            return Symptom.FLOAT32_PRECISION
    return Symptom.NONE


def facts_of_dtypes(expected: str, actual: str) -> Facts:
    is_narrowed = actual in _NARROWED_TO.get(expected, ())
    return Facts(Symptom.NARROWED_DTYPE if is_narrowed else Symptom.NONE, expected_dtype=expected)


def kind_of(value: Any) -> str:
    if isinstance(value, Foreign):
        return value.description
    kinds = {np.ndarray: "a tensor", list: "a sequence", dict: "a map", type(None): "no value"}
    return kinds.get(type(value), f"a Python {type(value).__name__}")


def squeezes(budget: Budget | Within | Unspecified | None) -> bool:
    return isinstance(budget, Within) and budget.squeeze


def wrong_elements(expected: np.ndarray, actual: np.ndarray, budget: Budget | Within | Unspecified) -> np.ndarray:
    """Returns a mask of the elements that are outside the budget. The tensors have one shape and one dtype."""
    if expected.dtype.kind in "Ob":
        return np.zeros(expected.shape, bool) if isinstance(budget, Unspecified) else np.asarray(expected != actual)
    if "int" in expected.dtype.name and not isinstance(budget, Unspecified):
        wide: Any = object if isinstance(budget, Within) else expected.dtype  # no float holds every int64
        want, got = expected.reshape(-1).astype(wide), actual.reshape(-1).astype(wide)
        off = abs(want - got) > np.ravel(budget.allowed(expected)) if isinstance(budget, Within) else want != got
        return off.astype(bool).reshape(expected.shape)
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    if isinstance(budget, Unspecified):
        low = -np.inf if budget.low is None else budget.low
        high = np.inf if budget.high is None else budget.high
        got, unbounded = actual.astype(wide), budget.low is None and budget.high is None
        return np.zeros(expected.shape, bool) if unbounded else ~((got >= low) & (got <= high))
    allowed, wrong = np.broadcast_to(budget.allowed(expected), expected.shape), np.empty(expected.shape, bool)
    for part in (slice(start, start + _PIECE) for start in range(0, expected.size, _PIECE)):
        want, got = expected.flat[part].astype(wide), actual.flat[part].astype(wide)
        close = np.isfinite(want) & np.isfinite(got) & (np.abs(want - got) <= allowed.flat[part])
        wrong.flat[part] = ~(close | (want == got) | (np.isnan(want) & np.isnan(got)))
    return wrong


def _mean_mismatches(expected: np.ndarray, actual: np.ndarray, most: float, where: str) -> Iterator[Mismatch]:
    errors = magnitudes(expected.astype(np.float64) - actual.astype(np.float64))
    if errors.sum() > most * errors.size:
        message = f"{where}: {np.count_nonzero(errors)} of {errors.size} values differ; each is near enough, but "
        yield Mismatch(
            Verdict.WRONG_VALUE, message + f"their mean error is {errors.mean():.3g}, and {most:.3g} is allowed"
        )


def _value_mismatches(
    expected: np.ndarray, actual: np.ndarray, budget: Budget | Within | Unspecified, where: str
) -> Iterator[Mismatch]:
    with np.errstate(all="ignore"):
        wrong = wrong_elements(expected, actual, budget)
        if not wrong.any():
            if isinstance(budget, Within) and budget.mean and not budget.precision:
                yield from _mean_mismatches(expected, actual, budget.mean, where)
            return
        index = tuple(int(i) for i in np.argwhere(wrong)[0])
        want, got = (array.item(index) for array in (expected, actual))
        if isinstance(budget, Unspecified):
            want = f"{budget.low} to {budget.high}"
        elif "float" in expected.dtype.name and expected.dtype != np.float64:
            want, got = float(f"{want:.9g}"), float(f"{got:.9g}")
        message = f"{where}: {int(wrong.sum())} of {wrong.size} values differ; at {list(index)} "
        message += f"expected {want!r}, got {got!r}"
        symptom = symptom_of_element(want, got)
        if expected.dtype == np.float64 and isinstance(budget, Budget):
            narrowed = replace(budget, coarsest="float32", kind=budget.kind.replace("exact", "rounded"))
            if not wrong_elements(expected, actual, narrowed).any():
                message, symptom = f"{message} (right to float32 precision only)", Symptom.FLOAT32_PRECISION
        is_single = expected.dtype == np.float32 and symptom is Symptom.NONE
        if is_single and not wrong_elements(expected, actual, Within("three digits", 1e-3, 1e-3)).any():
            symptom = Symptom.SLIGHTLY_OFF
    yield Mismatch(Verdict.WRONG_VALUE, message, Facts(symptom))


def _inferred_mismatches(expected: Any, actual: Inferred, where: str) -> Iterator[Mismatch]:
    if actual.kind != "tensor":
        return
    if not isinstance(expected, np.ndarray):
        yield Mismatch(Verdict.WRONG_SHAPE, f"{where}: expected {kind_of(expected)}, inferred a tensor")
        return
    if not fits(expected.shape, actual.dims):
        yield Mismatch(Verdict.WRONG_SHAPE, f"{where}: expected shape {list(expected.shape)}, inferred {actual.dims}")
    if actual.dtype not in (None, name_of(expected.dtype)):
        wanted = name_of(expected.dtype)
        message = f"{where}: expected {wanted}, inferred {actual.dtype}"
        yield Mismatch(Verdict.WRONG_DTYPE, message, Facts(expected_dtype=wanted))


def _map_values(items: dict[Any, Any], keys: Sequence[Any]) -> np.ndarray:
    """Returns a map's values as a tensor. Bindings give them as Python numbers, which have no dtype to get wrong."""
    values = np.array([np.asarray(items[key]).item() for key in keys])
    return values.astype({"f": np.float32, "U": object}.get(values.dtype.kind, values.dtype))


def _mismatches(expected: Any, actual: Any, budget: Budget | Within | Unspecified, where: str) -> Iterator[Mismatch]:
    if isinstance(actual, Inferred):
        yield from _inferred_mismatches(expected, actual, where)
    elif type(expected) is not type(actual):
        yield Mismatch(Verdict.WRONG_SHAPE, f"{where}: expected {kind_of(expected)}, got {kind_of(actual)}")
    elif isinstance(expected, list):
        if len(expected) != len(actual):
            yield Mismatch(Verdict.WRONG_SHAPE, f"{where}: expected a sequence of {len(expected)}, got {len(actual)}")
        for position, pair in enumerate(zip(expected, actual)):
            yield from _mismatches(*pair, budget, f"{where}[{position}]")
    elif isinstance(expected, dict):
        if expected.keys() != actual.keys() or any(np.size(item) != 1 for item in actual.values()):
            yield Mismatch(
                Verdict.WRONG_SHAPE, f"{where}: expected scalars for the keys {list(expected)}, got {actual}"
            )
        else:
            keys = list(expected)
            yield from _mismatches(_map_values(expected, keys), _map_values(actual, keys), budget, where)
    elif isinstance(expected, np.ndarray):
        if squeezes(budget) and expected.squeeze().shape == actual.squeeze().shape:
            actual = actual.reshape(expected.shape)
        if expected.shape != actual.shape:
            shapes = f"expected shape {list(expected.shape)}, got {list(actual.shape)}"
            symptom = Symptom.NONE if expected.size or actual.ndim else Symptom.SCALAR_FOR_EMPTY
            yield Mismatch(Verdict.WRONG_SHAPE, f"{where}: {shapes}", Facts(symptom))
        elif expected.dtype != actual.dtype:
            wanted, given = name_of(expected.dtype), name_of(actual.dtype)
            yield Mismatch(
                Verdict.WRONG_DTYPE, f"{where}: expected {wanted}, got {given}", facts_of_dtypes(wanted, given)
            )
        else:
            yield from _value_mismatches(expected, actual, budget, where)
    elif expected is not None:
        yield Mismatch(Verdict.WRONG_SHAPE, f"{where}: {kind_of(actual)} is no ONNX value")


def compare(
    expected: Sequence[list[Any]], actual: Sequence[list[Any]], budgets: Sequence[Budget | Within | Unspecified]
) -> Mismatch | None:
    """Returns the gravest difference over all data sets and outputs, if there is one."""
    assert len(expected) == len(actual), "a data set would go uncompared"
    found: list[Mismatch] = []
    for index, (wanted, given) in enumerate(zip(expected, actual)):
        prefix = f"data set {index}, " if len(expected) > 1 else ""
        if len(wanted) != len(given):
            return Mismatch(Verdict.WRONG_SHAPE, f"{prefix}expected {len(wanted)} outputs, got {len(given)}")
        assert len(wanted) == len(budgets), "an output would go uncompared"
        for position, triple in enumerate(zip(wanted, given, budgets)):
            for each in _mismatches(*triple, f"{prefix}output {position}"):
                found.append(each._replace(facts=each.facts._replace(wrong_output=(index, position))))
    return min(found, key=lambda mismatch: mismatch.verdict.position, default=None)
