"""The feed-forward half of a transformer layer: its activation, its gate, and the normalization that closes it."""

import math

import numpy as np

from ._builder import Graph, Tensor
from ._layers import gelu, layer_norm, swish
from ._patterns import alternatives, pattern

_ROOT, _CUBIC = math.sqrt(2 / math.pi), 0.044715


def _cubed(x: Tensor, cubic: float = _CUBIC) -> Tensor:
    return (x + x**3 * cubic) * _ROOT


def _factored(x: Tensor, other: Tensor) -> Tensor:
    return x * _ROOT * (x * _CUBIC * other + 1)


def _tanh_gate(x: Tensor, inner: Tensor, half: float | np.ndarray = 0.5) -> Tensor:
    """Returns the gated value with a node after it, since a runtime may leave alone what makes a graph's output."""
    return x.graph.Neg(x * half * (x.graph.Tanh(inner) + 1))


alternatives(
    "gelu_tanh",
    "N T 8",
    lambda g, x: _tanh_gate(x, _cubed(x)),
    taps=3,
    oldest=9,
    degenerate="plain",
    factored=lambda g, x: _tanh_gate(x, _factored(x, x)),
    factored_other_square=lambda g, x: _tanh_gate(x, _factored(x, g.input("N T 8"))),
    other_gate=lambda g, x: _tanh_gate(g.input("N T 8"), _cubed(x)),
    rounded_coefficient=lambda g, x: _tanh_gate(x, _cubed(x, 0.044)),
    half_adds_rank=lambda g, x: _tanh_gate(x, _cubed(x), np.full((1, 1, 1, 1), 0.5, np.float32)),
    half_read_later=lambda g, x: g.Neg((half := x * 0.5) * (g.Tanh(_cubed(x)) + 1)) + half,
)
# From opset 20 on, the fused form is a standard operator, which a runtime can make before it assigns kernels.
alternatives(
    "gelu_standard",
    "N T 8",
    lambda g, x: gelu(x),
    taps=2,
    opset=20,
    degenerate="plain",
    half_first=lambda g, x: x * 0.5 * (g.Erf(x / math.sqrt(2)) + 1),
    other_divisor=lambda g, x: gelu(x, divisor=1.41),
    other_gate=lambda g, x: g.input("N T 8") * 0.5 * (g.Erf(x / math.sqrt(2)) + 1),
    tanh_after_bias=lambda g, x: g.Gelu(x + g.uniform(8), approximate="tanh"),
)


def _halves(x: Tensor) -> Tensor:
    up, gate = x.graph.Split(x, split=[4, 4], axis=-1)
    return swish(gate) * up


alternatives(
    "gated_unit",
    "N T 8",
    lambda g, x: swish(x @ g.weight(8, 8)) * (x @ g.weight(8, 8)),
    taps=2,
    degenerate="plain",
    steeper=lambda g, x: g.input("N T 8") * (x * g.Sigmoid(x * 1.5)),
    gate_broadcasts=lambda g, x: swish(x @ g.weight(8, 1)) * x,
    gate_second_half=lambda g, x: _halves(x),
)


@pattern(
    "projection_norm",
    taps=2,
    usual="symbolic",
    degenerate="none",
    skip_first={"skip_first": True},
    single_bias={"bias": 1},
    single_column={"columns": 1},
    skip_broadcasts={"skip": "1 T 8"},
    product_broadcasts={"shape": "1 T 8"},
)
def projection_norm(
    g: Graph, shape: str = "N T 8", skip: str = "N T 8", columns: int = 8, bias: int = 8, skip_first: bool = False
) -> Tensor:
    """The bias stands before the product, as PyTorch writes a linear layer."""
    projected, other = g.uniform(bias) + g.input(shape) @ g.weight(8, columns), g.input(skip)
    return layer_norm(other + projected if skip_first else projected + other)
