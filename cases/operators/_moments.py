"""The data and the statistics that normalization layers share.

A variance is taken over five or more values: that of fewer can be near zero, where rounding is magnified.
"""

import math

import numpy as np

from conformance.authoring import Context, Operand

EPSILON = float(np.float32(1e-5))
EPSILONS = {"usual": (None, 1.0), "epsilon": (0.75, 1.0), "tiny": (None, 2.0**-9)}
"""The attribute, and the scale of the data. On tiny data the default of the attribute shows."""
Epsilon = tuple[float | None, float]


def signal(c: Context, shape: str, unit: float = 1.0) -> Operand:
    """Data whose mean is not zero."""
    c.require(unit == 1 or c.dtype.itemsize >= 4)  # squares of tiny values underflow in 16 bits
    return c.tensor(shape, -3 * unit, 4 * unit)


def moments(x: np.ndarray, axes: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    count = math.prod(x.shape[axis] for axis in axes)
    mean = x.sum(axes, keepdims=True) / count
    return mean, np.square(x - mean).sum(axes, keepdims=True) / count
