"""A budget says how far an output may be from its expected value."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any, Sequence

import numpy as np

EPSILON = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}
_CURVE_UNITS = 36
"""WebNN's conformance tests allow 34 ULP for a sigmoid, and 16 for tanh."""
WGSL, _WGSL_ERROR = "WGSL", 2.0**-11
"""WebGPU's language computes in float32, but lets sin and cos be this far off, and atan by this share."""
LARGEST_SHARE = 0.05
"""However deep a real model is, its budget is no larger a share of its values than this."""
_LEAST_GAP, _ODDS_AGAINST_CHANCE, _SMALLEST_SLICE = 4, 1e5, 2.0**-8


def magnitudes(array: np.ndarray) -> np.ndarray:
    """Returns the absolute values in float64, with 0 for those that are not finite."""
    size = np.asarray(np.abs(array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)))
    size[~np.isfinite(size)] = 0
    return size


def _scales_along(size: np.ndarray, axis: int) -> np.ndarray:
    """Returns a scale for each slice along one axis, in a shape that broadcasts."""
    others = tuple(each for each in range(size.ndim) if each != axis)
    peaks, counts = size.max(others, keepdims=True), (size > 0).sum(others).reshape(-1)
    order = np.argsort(peaks, axis=None)
    order = order[counts[order] > 0]
    rising, below = peaks.reshape(-1)[order], np.cumsum(counts[order])
    gaps = np.log(rising[1:]) - np.log(rising[:-1])
    is_top = (gaps >= math.log(_LEAST_GAP)) & (gaps * below[:-1] >= math.log(_ODDS_AGAINST_CHANCE))
    tops = np.append(rising[:-1][is_top], rising[-1])
    return np.where(peaks > 0, tops[np.searchsorted(tops, peaks)], tops[-1])


def slice_scales(expected: np.ndarray) -> np.ndarray | float:
    """Returns for each element the largest magnitude among the values of its own kind.

    One output can hold boxes of 640 beside scores below 1. So slices along any axis are a kind of their own where they
    are smaller than the others by more than chance explains. Probabilities are all of one kind, and no scale falls
    to nothing, since the error of a small value need not shrink with it.
    """
    size = magnitudes(expected)
    peak = float(size.max(initial=0))
    if peak == 0 or (peak <= 1 and np.array_equal(size, expected)):
        return peak
    scales: np.ndarray = np.array(peak)
    for axis in (axis for axis, length in enumerate(size.shape) if length > 1):
        scales = np.minimum(scales, _scales_along(size, axis))
    return np.maximum(scales, min(1.0, peak * _SMALLEST_SLICE))


def _is_lowered(expected: np.ndarray, precision: str) -> bool:
    """Says whether an importer that computes in `precision` makes an output less precise than its dtype."""
    return EPSILON["float32"] <= EPSILON.get(expected.dtype.name, 0) < EPSILON.get(precision, 0)


def _flushed(precision: str) -> float:
    """Returns the smallest normal number of a type. A smaller result may be flushed to zero."""
    return {"float16": 2.0**-14, "float64": 2.0**-1022}.get(precision, 2.0**-126)


def typical_share(steps: int, epsilon: float) -> float:
    """Returns the share of its values by which an output behind this many inexact operators may be off."""
    units = 1 if epsilon > EPSILON["float32"] else 32 if epsilon == EPSILON["float32"] else 8192
    return min(units * math.sqrt(steps) * epsilon, LARGEST_SHARE)


@dataclass(frozen=True)
class Within:
    """An output may be off by `atol + rtol * abs(expected)`, where the spec allows more or less than usual."""

    reason: str
    rtol: float = 0
    atol: float = 0
    squeeze: bool = False
    """Dims of size 1 are ignored if this is set, since the spec leaves the output's rank in doubt."""
    share: float = 0
    """It may be off by this share of its slice's largest magnitude instead, if that is more than `atol`."""
    steps: int = 64
    """This many inexact operators feed the output. With 0, the tolerance holds at any precision."""
    is_trigonometric: bool = False
    precision: str = ""
    """The importer computes in this type."""
    mean: float = 0
    """If this is set, the mean absolute error may be no larger, unless the importer computes in a lower precision."""

    def allowed(self, expected: np.ndarray) -> np.ndarray | float:
        """Returns the largest absolute error that each element may have."""
        rtol, atol, share = self.rtol, self.atol, self.share
        if self.steps and _is_lowered(expected, self.precision):
            least = typical_share(self.steps, EPSILON[self.precision])
            rtol, atol, share = max(rtol, least), max(atol, _flushed(self.precision)), max(share, least)
        if self.is_trigonometric and self.precision == WGSL:
            rtol, share = max(rtol, _WGSL_ERROR), max(share, _WGSL_ERROR)
        return rtol * magnitudes(expected) + (np.maximum(atol, share * slice_scales(expected)) if share else atol)


@dataclass(frozen=True)
class Unspecified:
    """The spec leaves this output's values open. Its shape, dtype and range are still judged."""

    reason: str
    low: float | None = None
    high: float | None = None

    def rounded_in(self, precision: str) -> Unspecified:
        """Returns the range with the bounds as far out as rounding to that type can take them."""
        epsilon = EPSILON.get(precision, 0)
        low, high = (x and x + side * epsilon * abs(x) for x, side in ((self.low, -1), (self.high, 1)))
        return replace(self, low=low, high=high)


@dataclass(frozen=True)
class Budget:
    """A budget holds what is known of the computation behind one output."""

    kind: str = "exact"
    steps: int = 1
    """This many inexact operators feed the output."""
    length: int = 1
    """The longest reduction is estimated to have this many terms."""
    term: float = 1
    """The terms that can cancel have this magnitude, or the output's if that is larger."""
    coarsest: str = "float64"
    """This is the least precise float type that the computation goes through."""
    tight: bool = False
    """This is set for half precision with a statement in float64, where only the importer's own rounding counts."""
    units: float = 0
    """Where the values are known to be tame, a float32 sum may be off by this many epsilons of its scale."""
    has_true_zeros: bool = False
    """An expected zero is then one that the spec fixes, and no sum that happens to cancel."""
    by_slice: bool = False
    """The output is that of a real model. In half precision it is then held to the scale of each slice."""
    is_trigonometric: bool = False
    """A sine, a cosine or one of their kin feeds the output."""
    precision: str = ""
    """The importer computes in this type."""

    def _lowered(self) -> Budget:
        """Returns the budget for operands that the importer has rounded too, which may cancel or be magnified."""
        kind = {"exact": "rounded", "rounded": "sum"}.get(self.kind, self.kind)
        steps = self.steps * (4 if kind in ("curve", "shares") else 1)
        return Budget(kind, steps, self.length, self.term, self.precision, by_slice=self.by_slice)

    def allowed(self, expected: np.ndarray) -> np.ndarray | float:
        """Returns the largest absolute error that each element may have."""
        name = {"complex64": "float32", "complex128": "float64"}.get(expected.dtype.name, expected.dtype.name)
        # Such an importer has no wider type for the steps inside a function, whatever type the model declares.
        if _is_lowered(expected, self.precision) or (name == self.precision and self.kind == "curve"):
            widest = 2 * LARGEST_SHARE * (magnitudes(expected) + max(magnitudes(expected).max(initial=0), self.term))
            return np.minimum(np.maximum(self._lowered().allowed(expected), _flushed(self.precision)), widest)
        if self.is_trigonometric and self.precision == WGSL and name in EPSILON:
            size = magnitudes(expected)  # A tangent inherits the errors of both.
            scale = 1 + size**2 if self.kind == "curve" else size + max(size.max(initial=0), self.term)
            return replace(self, precision="").allowed(expected) + math.sqrt(2) * _WGSL_ERROR * scale
        if self.kind == "exact" or name not in EPSILON:
            return 0.0
        epsilon = max(EPSILON[name], EPSILON[self.coarsest])
        half = epsilon > EPSILON["float32"]
        size = magnitudes(expected)
        if self.kind == "rounded":
            return (1.25 if self.tight else 2 if half else 4) * epsilon * size + _flushed(name)
        peak = float(size.max(initial=0))
        scale = {"curve": 1.0, "shares": peak}.get(self.kind, max(peak, self.term))
        reduction = 0 if self.kind == "curve" else math.sqrt(self.length)
        units = 4 + reduction / 2 if half else 128 + 8 * reduction
        if self.tight:
            units = 2 if self.kind == "curve" else 1 + reduction / 6
        if epsilon == EPSILON["float64"]:
            units *= 256
        share = units * math.sqrt(self.steps) * epsilon
        if half and self.by_slice and self.kind != "curve":
            return min(share, LARGEST_SHARE) * (size + scale * (slice_scales(expected) / peak if peak else 1))
        allowed = share * (size + scale)
        if epsilon != EPSILON["float32"]:
            return allowed
        if self.units:
            allowed = epsilon * (
                _CURVE_UNITS * (size + self.term) if self.kind == "curve" else self.units * (size + scale)
            )
        at_zero = np.minimum(allowed, (2 if self.kind == "curve" else 32) * epsilon)
        return np.where(self.has_true_zeros & (size == 0), at_zero, allowed)


def at_precision(budgets: Sequence[Budget | Within | Unspecified], precision: str) -> Sequence[Any]:
    """Returns the budgets for an importer that computes float32 models in that type, if one is named."""
    if not precision:
        return budgets
    return [
        each.rounded_in(precision) if isinstance(each, Unspecified) else replace(each, precision=precision)
        for each in budgets
    ]
