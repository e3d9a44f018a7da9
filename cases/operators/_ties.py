"""Exact ties, for the operators that round and for those that select."""

import ml_dtypes
import numpy as np

from conformance.authoring import Context, Operand

LONG_AXIS = 67
TIED_PLACES = ((15, 16, 50), (7, 33, 64), (30, 45, 65), (5, 21, 37), (47, 66), (18, 43), (0, 63), (31, 32))
"""These are disjoint groups of places on an axis of `LONG_AXIS`, each in several blocks of 16.

Mostly a later place is in a lower lane, so a kernel that settles a tie by lane or by block picks the wrong one.
"""


def far_ties(c: Context, largest: bool = True) -> Operand:
    """Returns long rows, each with its largest or smallest value at one group of `TIED_PLACES`."""
    x = c.draw.array(c.shape(f"W {LONG_AXIS}"), "i32", 2, 8)
    for index, row in enumerate(x):
        row[list(TIED_PLACES[index % len(TIED_PLACES)])] = 9 if largest else 1
    return c.data(x)


def midpoints(dtype: np.dtype) -> list[float]:
    """Returns values halfway between neighbours of a float8 type. For half of them, the even one is nearer to zero."""
    step = float(ml_dtypes.finfo(dtype).eps)
    return [power * (1 + step * (below + 0.5)) for below in range(4) for power in (0.25, -0.5, 1, -2, 8, -16)]
