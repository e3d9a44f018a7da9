"""Signs, rounding, roots, exponentials and logarithms."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from conformance.authoring import Call, Context, Unspecified, Within, is_integer, operator

from ._shared import FEW_SHAPES, SPECIALS, normal, unary

# Ties, the float32 below a half, odd numbers that adding a half would move, and numbers past int32 and int64.
STEPS = (*SPECIALS, 0.5, -0.5, 1.5, -1.5, 2.5, -2.5, 0.5 - 2**-25, -1e-3, 2**23 + 1, 2**40 + 0.75, -3e9, 1e30)

unary("Abs", np.abs, edges=(*SPECIALS, -0.1, -1e-30, -1e30))
unary("Neg", np.negative, edges=(*SPECIALS, 0.1, 1e-30, -1e30))
unary("Sign", np.sign, edges=(0.0, -0.0, 1e-3, -1e-3, 1e-30, -1e-300, 1e30, -1e4))
unary("Ceil", np.ceil, edges=STEPS)
unary("Floor", np.floor, edges=STEPS)
unary("Round", np.rint, edges=STEPS)
unary("Reciprocal", np.reciprocal, 0.125, 9, edges=(*SPECIALS, -0.3, -7.0, 1e-3, 1e4, 1e-30, -1e30))
unary("Sqrt", np.sqrt, 0, 9, edges=(*SPECIALS, 1e-3, 1e4, 1e-30, 1e30))
unary("Exp", np.exp, edges=(*SPECIALS, 10.0, -10.0, 80.0, -200.0))
unary("Log", np.log, 0.125, 9, edges=(*SPECIALS, 1e-3, 1e4, 1e-30, 1e30))


@operator(
    "Erf",
    np.vectorize(math.erf, otypes=[np.float64]),
    shape=FEW_SHAPES,
    values={"ordinary": (), "edges": (0.0, 1e-3, -1e-3, 3.5, -4.5, 100.0, -1e4), "specials": SPECIALS},
)
def erf(c: Context, shape: str, values: Sequence[float]) -> Call:
    if is_integer(c.dtype):
        c.require(not values and shape == FEW_SHAPES["rank3"])
        return c.call(c.tensor(shape), leeway={0: Unspecified("how an integer result is rounded", -1, 1)})
    return c.call(c.among(values, shape) if values else c.tensor(shape, -2.5, 2.5))


def exact_near_zero(name: str, statement: Callable[..., Any], low: float, edges: Sequence[float]) -> None:
    tiny = (1e-4, -2e-4, 1e-8, -3e-8, 1e-20, -1e-30)

    @operator(
        name,
        statement,
        shape=FEW_SHAPES,
        values={"ordinary": (), "edges": edges, "specials": (*SPECIALS, -2.0, 1000.0), "tiny": tiny},
    )
    def definition(c: Context, shape: str, values: Sequence[float]) -> Call:
        x = c.among(normal(values, c.dtype), shape) if values else c.tensor(shape, low, 4)
        rtol = float(ml_dtypes.finfo(c.dtype).eps) * (4 if c.dtype.itemsize == 2 else 128)
        return c.call(x, leeway={0: Within("small results must be preserved", rtol)} if values == tiny else None)


exact_near_zero("Expm1", np.expm1, -4, (0.0, 10.0, -10.0, -200.0))
exact_near_zero("Log1p", np.log1p, -0.875, (0.0, -0.96875, 1e4, 1e30))
