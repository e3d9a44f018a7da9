"""Activation functions. Those that the spec defines by comparisons get no NaN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operator, is_integer, operator

from ._numeric import sigmoid
from ._shared import FEW_SHAPES, SPECIALS, unary
from ._sparing import common_dtype_unless

# The corners of the piecewise functions, and sizes at which an exponential overflows.
EDGES = (0.0, -0.0, 1.0, -1.0, 2.5, -2.5, 3.0, -3.0, 20.0, -20.0, 100.0, -100.0, 1000.0, -1000.0)
APPROXIMATIONS = {"exact": None, "none": "none", "tanh": "tanh"}


def softplus(x: np.ndarray) -> np.ndarray:
    return np.logaddexp(x, 0)


def hard_sigmoid(x: np.ndarray, alpha: float = 0.2, beta: float = 0.5) -> np.ndarray:
    return np.clip(alpha * x + beta, 0, 1)


def elu(x: np.ndarray, alpha: float = 1) -> np.ndarray:
    return np.where(x < 0, alpha * np.expm1(x), x)


def selu(x: np.ndarray, alpha: float = 1.6732631921768188, gamma: float = 1.0507010221481323) -> np.ndarray:
    return gamma * elu(x, alpha)


def celu(x: np.ndarray, alpha: float = 1) -> np.ndarray:
    return np.maximum(0, x) + np.minimum(0, alpha * np.expm1(x / alpha))


def gelu(x: np.ndarray, approximate: str = "none") -> np.ndarray:
    if approximate == "tanh":
        return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return x / 2 * (1 + np.vectorize(math.erf, otypes=[np.float64])(x / math.sqrt(2)))


def swish(x: np.ndarray, alpha: float = 1) -> np.ndarray:
    return x * sigmoid(alpha * x)


unary("Relu", lambda x: np.maximum(x, 0), edges=(*EDGES, 0.1, 1e30))
unary(
    "LeakyRelu",
    lambda x, alpha=0.01: np.where(x < 0, alpha * x, x),
    edges=EDGES,
    alpha={"usual": None, "alpha": 0.3, "alpha0": 0.0, "steep": 2.5, "negative_alpha": -0.5},
)
unary(
    "ThresholdedRelu",
    lambda x, alpha=1: np.where(x > alpha, x, 0),
    edges=EDGES,
    alpha={"usual": None, "alpha": 2.5, "alpha0": 0.0, "negative_alpha": -1.0},
)
unary("Elu", elu, edges=EDGES, alpha={"usual": None, "alpha": 2.5, "negative_alpha": -0.5})
unary(
    "Selu",
    selu,
    edges=EDGES,
    alpha={"usual": None, "alpha": 0.75},
    gamma={"usual": None, "gamma": 2.5},
)
unary("Celu", celu, edges=EDGES, alpha={"usual": None, "alpha": 2.5, "small_alpha": 0.25})
unary("Sigmoid", sigmoid, edges=(*SPECIALS[:3], *EDGES))
unary(
    "HardSigmoid",
    hard_sigmoid,
    edges=EDGES,
    alpha={"usual": None, "sixth": 1 / 6},
    beta={"usual": None, "beta": 0.625, "beta0": 0.0},
)
unary("HardSwish", lambda x: x * hard_sigmoid(x, 1 / 6), edges=EDGES)
unary("Mish", lambda x: x * np.tanh(softplus(x)), edges=EDGES)
# The spec's own function body, Log(Exp(x) + 1), overflows above 11 in float16.
unary("Softplus", softplus, edges=[min(edge, 10.0) for edge in EDGES])
unary("Softsign", lambda x: x / (1 + np.abs(x)), edges=EDGES)
unary("Swish", swish, edges=EDGES, alpha={"usual": None, "alpha": 1.702, "negative_alpha": -0.5})


def named_approximation(definition: Operator, operands: int) -> None:
    where = f"{definition.name}, attribute approximate"

    @definition.invalid("approximate", "approximate must be none or tanh", shown_by="node", spec=where)
    def approximate(c: Context, broken: bool) -> Call:
        return c.call(*(c.tensor("2 3") for _ in range(operands)), approximate="sigmoid" if broken else "tanh")


named_approximation(unary("Gelu", gelu, edges=EDGES, approximate=APPROXIMATIONS), 1)


def gated(name: str, activation: Callable[..., np.ndarray], **attributes: dict[str, Any]) -> Operator:
    def statement(a: np.ndarray, b: np.ndarray, **given: Any) -> np.ndarray:
        return activation(a, **given) * b

    @operator(name, statement, dtype_of=None, shape=FEW_SHAPES, **attributes)
    def definition(c: Context, shape: str, **given: Any) -> Call:
        return c.call(c.tensor(shape), c.tensor(shape), **given)

    @definition.invalid("broadcast", "A and B must have one shape", shown_by="shape", spec=f"{name}, description")
    def broadcast(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("2 3"), c.tensor("1 3" if broken else "2 3"))

    return definition


gated("SwiGLU", swish, alpha={"usual": None, "alpha": 1.702})
named_approximation(gated("GeGLU", gelu, approximate=APPROXIMATIONS), 2)


def shrunk(x: np.ndarray, lambd: float = 0.5, bias: float = 0) -> np.ndarray:
    return np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0))


@operator(
    "Shrink",
    shrunk,
    shape=FEW_SHAPES,
    lambd={"usual": None, "lambd": 2.0, "lambd0": 0.0},
    bias={"usual": None, "bias": 1.25},
)
def shrink(c: Context, shape: str, lambd: float | None, bias: float | None) -> Call:
    common_dtype_unless(c, shape == FEW_SHAPES["rank3"])
    if is_integer(c.dtype):  # the spec does not say how a fractional result is rounded
        return c.call(c.tensor(shape, -5, 5), lambd=lambd, bias=bias and bias // 1)
    return c.call(c.among([quarter / 4 for quarter in range(-11, 12)], shape), lambd=lambd, bias=bias)
