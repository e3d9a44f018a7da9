"""A budget says how far an output may be from its expected value."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

EPSILON = {"bfloat16": 2.0**-7, "float16": 2.0**-10, "float32": 2.0**-23, "float64": 2.0**-52}
_CURVE_UNITS = 36
"""WebNN's conformance tests allow 34 ULP for a sigmoid, and 16 for tanh."""


@dataclass(frozen=True)
class Within:
    """An output may be off by `atol + rtol * abs(expected)`, where the spec allows more or less than usual."""

    reason: str
    rtol: float = 0
    atol: float = 0
    squeeze: bool = False
    """Dims of size 1 are ignored if this is set, since the spec leaves the output's rank in doubt."""


@dataclass(frozen=True)
class Unspecified:
    """The spec leaves this output's values open. Its shape, dtype and range are still judged."""

    reason: str
    low: float | None = None
    high: float | None = None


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

    def allowed(self, expected: np.ndarray) -> np.ndarray | float:
        """Returns the largest absolute error that each element may have."""
        name = {"complex64": "float32", "complex128": "float64"}.get(expected.dtype.name, expected.dtype.name)
        if self.kind == "exact" or name not in EPSILON:
            return 0.0
        epsilon = max(EPSILON[name], EPSILON[self.coarsest])
        half = epsilon > EPSILON["float32"]
        size = np.abs(expected.astype(np.complex128 if expected.dtype.kind == "c" else np.float64))
        size = np.where(np.isfinite(size), size, 0)
        if self.kind == "rounded":  # the floor lets subnormal results be flushed to zero
            floor = {"float16": 2.0**-14, "float64": 2.0**-1022}.get(name, 2.0**-126)
            return (1.25 if self.tight else 2 if half else 4) * epsilon * size + floor
        peak = float(size.max(initial=0))
        scale = {"curve": 1.0, "shares": peak}.get(self.kind, max(peak, self.term))
        reduction = 0 if self.kind == "curve" else math.sqrt(self.length)
        units = 4 + reduction / 2 if half else 128 + 8 * reduction
        if self.tight:
            units = 2 if self.kind == "curve" else 1 + reduction / 6
        if epsilon == EPSILON["float64"]:
            units *= 256
        allowed = units * math.sqrt(self.steps) * epsilon * (size + scale)
        if epsilon != EPSILON["float32"]:
            return allowed
        if self.units:
            allowed = epsilon * (
                _CURVE_UNITS * (size + self.term) if self.kind == "curve" else self.units * (size + scale)
            )
        at_zero = np.minimum(allowed, (2 if self.kind == "curve" else 32) * epsilon)
        return np.where(self.has_true_zeros & (size == 0), at_zero, allowed)
