"""Arithmetic, curves, comparisons, logic and casts."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from onnx import helper

from conformance.authoring.random.builder import (
    ANY,
    CURVE_ERROR,
    FLOAT,
    INTEGER,
    NUMBER,
    Builder,
    broadcastable,
    require,
)
from conformance.authoring.random.graph import Tensor
from conformance.authoring.random.portable import atan, erf, exp, log, sigmoid, sin, tanh

Table = dict[str, Callable[..., Any]]

_CURVES: Table = {
    "Atan": atan,
    "Cos": lambda x: sin(x + math.pi / 2),
    "Erf": erf,
    "Exp": exp,
    "Gelu": lambda x: x * (1 + erf(x / math.sqrt(2))) / 2,
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Mish": lambda x: x * tanh(log(1 + exp(x))),
    "Selu": lambda x: 1.0507010221481323 * np.where(x > 0, x, 1.6732631921768188 * (exp(x) - 1)),
    "Sigmoid": sigmoid,
    "Sin": sin,
    "Softplus": lambda x: log(1 + exp(x)),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Tanh": tanh,
}
_SLOPED: dict[str, tuple[float, Callable[..., Any]]] = {
    "Celu": (1, lambda x, alpha: np.where(x > 0, x, alpha * (exp(x / alpha) - 1))),
    "Elu": (1, lambda x, alpha: np.where(x > 0, x, alpha * (exp(x) - 1))),
    "HardSigmoid": (0.2, lambda x, alpha: np.clip(alpha * x + 0.5, 0, 1)),
    "LeakyRelu": (0.01, lambda x, alpha: np.where(x > 0, x, alpha * x)),
}
_ARITHMETIC: Table = {"Add": np.add, "Mul": np.multiply, "Sub": np.subtract}
_SINGULAR: Table = {"Log": log, "Reciprocal": lambda x: 1 / x, "Sqrt": np.sqrt}
_STEPS: Table = {"Ceil": np.ceil, "Floor": np.floor, "Round": np.rint, "Sign": np.sign}
_COMPARISONS: Table = {
    "Equal": np.equal,
    "Greater": np.greater,
    "GreaterOrEqual": np.greater_equal,
    "Less": np.less,
    "LessOrEqual": np.less_equal,
}
_LOGIC: Table = {"And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor}
_AWAY_FROM_ZERO = 0.25


def _swapped(b: Builder, x: Tensor, y: Tensor) -> list[Tensor]:
    return [y, x] if b.chance(35) else [x, y]


def _positive(b: Builder, x: Tensor) -> Tensor:
    """Returns `x`, or something made from it, that stays clear of zero."""
    if x.low < 0:
        x = b.node("Abs", [x], np.abs) if b.chance(50) else b.smooth("Mul", [x, x], np.multiply)
    return x if x.low >= _AWAY_FROM_ZERO else b.smooth("Add", [x, b.weight([], 0.5, 1.5)], np.add)


def plain(b: Builder) -> None:
    if b.chance(50):
        b.node("Relu", [b.pick(FLOAT)], lambda x: np.maximum(x, 0))
    else:
        table: Table = {"Abs": np.abs, "Neg": np.negative}
        operator = b.draw.choice(list(table))
        b.node(operator, [b.pick(NUMBER)], table[operator])


def curve(b: Builder) -> None:
    operator = b.draw.choice([*_CURVES, "Sigmoid", "Tanh"])
    b.smooth(operator, [b.pick(FLOAT, where=lambda t: t.peak <= 8)], _CURVES[operator], CURVE_ERROR)


def sloped(b: Builder) -> None:
    operator, alpha = b.draw.choice([*_SLOPED, "LeakyRelu"]), b.maybe(0.25, 0.5, 1.5)
    default, function = _SLOPED[operator]
    x = b.pick(FLOAT, where=lambda t: t.peak <= 16)
    b.smooth(operator, [x], lambda x: function(x, alpha or default), CURVE_ERROR, alpha=alpha)


def prelu(b: Builder) -> None:
    x = b.pick(FLOAT, 1)
    b.smooth("PRelu", [x, b.fresh(b.narrower(x.dims), x.dtype, -0.5, 1.5)], lambda x, s: np.where(x < 0, x * s, x))


def clip(b: Builder) -> None:
    low, high = b.draw.choice([(0.0, 6.0), (-1.0, 0.75), (0.25, 1.5), (-0.5, None), (None, 0.5)])
    b.node("Clip", [b.pick(FLOAT)], lambda x: np.clip(x, low, high), min=low, max=high)


def arithmetic(b: Builder) -> None:
    operator, x = b.draw.choice([*_ARITHMETIC, "Add"]), b.pick(NUMBER)
    # Optimizers look for neutral and other special constants.
    y = b.constant(b.draw.choice([0, 1, 1, -1, 2]), x.dtype) if b.chance(12) else b.partner(x)
    b.smooth(operator, _swapped(b, x, y), _ARITHMETIC[operator])


def variadic(b: Builder) -> None:
    operator, x = b.draw.choice(["Max", "Min", "Max", "Min", "Sum", "Mean"]), b.pick(NUMBER)
    operands = [x, *(b.partner(x) for _ in range(b.draw.choice([1, 1, 1, 2])))]
    require(broadcastable(operands[1].dims, operands[-1].dims))
    if operator in ("Max", "Min"):
        b.node(operator, operands, lambda *xs: reduce(np.maximum if operator == "Max" else np.minimum, xs))
    else:
        b.summing(operator, operands, lambda *xs: reduce(np.add, xs) / (len(xs) if operator == "Mean" else 1))


def divide(b: Builder) -> None:
    x = b.pick(FLOAT)
    y = b.fresh(b.narrower(x.dims), x.dtype, 0.5, 2) if b.chance(60) else _positive(b, b.partner(x))
    b.smooth("Div", [x, y], np.divide, 2)


def divide_integers(b: Builder) -> None:
    x = b.pick(INTEGER)
    y = b.fresh(b.narrower(x.dims), x.dtype, 2, 4)
    # Older versions of Div do not say how a negative quotient is rounded.
    if x.low >= 0 and b.chance(60):
        b.node("Div", [x, y], np.floor_divide)
    else:
        b.node("Mod", [x, y], np.mod)


def singular(b: Builder) -> None:
    operator = b.draw.choice(list(_SINGULAR))
    b.smooth(operator, [_positive(b, b.pick(FLOAT))], _SINGULAR[operator], CURVE_ERROR if operator == "Log" else 2)


def power(b: Builder) -> None:
    exponent, x = b.draw.choice([2, 2, 3, 1, 0.5, -1]), b.pick(FLOAT)
    powers: dict[float, Callable[..., Any]] = {0.5: np.sqrt, -1: _SINGULAR["Reciprocal"]}
    function = powers.get(exponent, lambda x: reduce(np.multiply, [x] * int(exponent)))
    operands = [_positive(b, x) if exponent < 1 else x, b.constant(exponent, x.dtype)]
    b.smooth("Pow", operands, lambda x, _: function(x), CURVE_ERROR)


def step(b: Builder) -> None:
    operator = b.draw.choice(list(_STEPS))
    b.node(operator, [b.exact()], _STEPS[operator])


def comparison(b: Builder) -> Tensor:
    operator, x = b.draw.choice(list(_COMPARISONS)), b.exact()
    return b.node(operator, _swapped(b, x, b.partner(x, exact=True)), _COMPARISONS[operator])


def logic(b: Builder) -> None:
    operator, x = b.draw.choice([*_LOGIC, "Not"]), comparison(b) if b.chance(30) else b.pick(["bool"])
    if operator == "Not":
        b.node(operator, [x], np.logical_not)
    else:
        b.node(operator, _swapped(b, x, b.partner(x)), _LOGIC[operator])


def where(b: Builder) -> None:
    condition = comparison(b) if b.chance(50) else b.partner(b.pick(NUMBER), "bool")
    x = b.partner(condition, b.pick(NUMBER).dtype)
    y = b.partner(x)
    require(broadcastable(condition.dims, y.dims) and not (condition.constant and x.constant and y.constant))
    b.node("Where", [condition, *_swapped(b, x, y)], np.where)


def to(b: Builder, x: Tensor, dtype: str, auxiliary: bool = False) -> Tensor:
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return b.node("Cast", [x], lambda x: x.astype(dtype.replace("float32", "float64")), None, auxiliary, to=element)


def cast(b: Builder) -> None:
    x = b.exact(ANY) if b.chance(85) else b.pick()
    to(b, x, b.draw.choice(ANY if x.dtype in FLOAT else [*ANY, *FLOAT * 5]))


def identity(b: Builder) -> None:
    operator = b.draw.choice(["Identity", "Identity", "Dropout"])
    b.node(operator, [b.pick()], lambda x: x)


WEIGHTS: dict[Callable[[Builder], object], int] = {
    plain: 6,
    curve: 8,
    sloped: 3,
    prelu: 1,
    clip: 3,
    arithmetic: 16,
    variadic: 4,
    divide: 3,
    divide_integers: 3,
    singular: 2,
    power: 2,
    step: 2,
    comparison: 2,
    logic: 6,
    where: 4,
    cast: 5,
    identity: 2,
}
