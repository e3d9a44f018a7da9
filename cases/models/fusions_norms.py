"""Normalizations and activations that exporters spell out, and that runtimes put together again."""

import math

from ._builder import Graph, Tensor
from ._layers import clip, gelu, layer_norm, mean, rms_norm, rotate_half, swish
from ._patterns import alternatives, pattern


@pattern(
    "layernorm_spelled",
    taps=3,
    oldest=11,
    quick=True,
    symbolic=True,
    two_axes={"axes": (1, 2), "spread_axes": (1, 2)},
    middle_axis={"axes": (1,), "spread_axes": (1,)},
    axes_differ={"spread_axes": (1,)},
    dims_dropped={"shape": "6 6", "keepdims": 0},
    large_epsilon={"epsilon": 0.5},
    small_values={"size": 2**-8},
    epsilon_outside={"epsilon": 0.5, "outside": True},
    fourth_power={"power": 4},
    scale_per_row={"scale": (6, 1)},
    scale_scalar={"scale": ()},
    scale_adds_rank={"scale": (1, 1, 1, 6)},
)
def layernorm_spelled(
    g: Graph,
    shape: str = "N 6 6",
    axes: tuple[int, ...] = (-1,),
    spread_axes: tuple[int, ...] = (-1,),
    keepdims: int | None = None,
    epsilon: float = 1e-5,
    size: float = 2,
    outside: bool = False,
    power: int = 2,
    scale: tuple[int, ...] = (6,),
) -> Tensor:
    x = g.input(shape, -size, size)
    centred = x - mean(x, *axes, keepdims=keepdims)
    variance = mean(centred**power, *spread_axes, keepdims=keepdims)
    deviation = g.Sqrt(variance) + epsilon if outside else g.Sqrt(variance + epsilon)
    return centred / deviation * g.factor(*scale) + g.uniform(6)


alternatives(
    "rmsnorm_spelled",
    "N 6 6",
    lambda g, x: rms_norm(x),
    taps=2,
    divided=lambda g, x: x / g.Sqrt(mean(x**2, -1) + 0.25) * g.factor(6),
    middle_axis=lambda g, x: x / g.Sqrt(mean(x**2, 1) + 1e-6) * g.factor(6),
    fourth_power=lambda g, x: x / g.Sqrt(mean(x**4, -1) + 1e-6) * g.factor(6),
    other_numerator=lambda g, x: g.input("N 6 6") / g.Sqrt(mean(x**2, -1) + 1e-6) * g.factor(6),
    scale_per_row=lambda g, x: x / g.Sqrt(mean(x**2, -1) + 1e-6) * g.factor(6, 1),
    l2=lambda g, x: x / clip(g.ReduceL2(x, axes=[1]), 2.75),
    l2_summed=lambda g, x: x / g.Sqrt(g.ReduceSum(x**2, axes=[2]) + 0.5),
    l2_floored=lambda g, x: x / g.Sqrt(g.Max(g.ReduceSum(x**2, axes=[2]), 7.0)),
)
alternatives(
    "skip_layernorm",
    "N T 8",
    lambda g, x: layer_norm(x + g.uniform(8) + g.input("N T 8")),
    taps=2,
    skip_broadcasts=lambda g, x: layer_norm(x + g.input("1 T 8")),
    skip_per_item=lambda g, x: layer_norm(g.input("N 1 8") + x),
    bias_per_row=lambda g, x: layer_norm(x + g.uniform(5, 1) + g.input("N T 8")),
    two_axes=lambda g, x: g.LayerNormalization(x + g.input("N T 8"), g.factor(5, 8), g.uniform(5, 8), axis=1),
    epsilon_no_bias=lambda g, x: g.LayerNormalization(x + g.input("N T 8"), g.factor(8), epsilon=0.5),
)


@pattern("groupnorm_spelled", inner_affine={"neutral": False}, across_items={"rows": (1, 2, -1)})
def groupnorm_spelled(g: Graph, neutral: bool = True, rows: tuple[int, ...] = (0, 2, -1)) -> Tensor:
    x = g.input("N 6 H W")
    scale, bias = ([1.0, 1.0], [0.0, 0.0]) if neutral else (g.factor(2), g.uniform(2))
    normal = g.InstanceNormalization(x.reshape(*rows), scale, bias, epsilon=0.125)
    return g.Reshape(normal, g.Shape(x)) * g.factor(6, 1, 1) + g.uniform(6, 1, 1)


def _tanh_gelu(x: Tensor, cube: Tensor, coefficient: float = 0.044715) -> Tensor:
    return 0.5 * x * (1 + x.graph.Tanh(math.sqrt(2 / math.pi) * (x + coefficient * cube)))


alternatives(
    "gelu_spelled",
    "N T 8",
    lambda g, x: gelu(x),
    taps=2,
    oldest=9,
    quick=True,
    half_first=lambda g, x: x * 0.5 * (g.Erf(x * math.sqrt(0.5)) + 1),
    other_divisor=lambda g, x: gelu(x, divisor=1.4),
    other_offset=lambda g, x: gelu(x, one=1.01),
    other_half=lambda g, x: gelu(x, half=0.505),
    other_gate=lambda g, x: g.input("N T 8") * (g.Erf(x / math.sqrt(2)) + 1) * 0.5,
    bias=lambda g, x: gelu(x + g.uniform(8)),
    bias_per_row=lambda g, x: gelu(x + g.uniform(5, 1)),
    tanh=lambda g, x: _tanh_gelu(x, x**3),
    tanh_products=lambda g, x: _tanh_gelu(x, x * x * x),
    tanh_square=lambda g, x: _tanh_gelu(x, x**2),
    tanh_other_coefficient=lambda g, x: _tanh_gelu(x, x**3, 0.05),
)
alternatives(
    "gates_spelled",
    "N T 8",
    lambda g, x: x * g.Sigmoid(x * 1.702),
    swish=lambda g, x: swish(x),
    slopes=lambda g, x: x * g.Sigmoid(x * g.factor(8)),
    other_gate=lambda g, x: x * g.Sigmoid(g.input("N T 8")),
    hardswish=lambda g, x: (y := x * 2) * clip(y + 3, 0, 6) / 6,
    hardswish_other_limit=lambda g, x: (y := x * 2) * clip(y + 3, 0, 5) / 6,
    hardsigmoid=lambda g, x: x * g.HardSigmoid(x, alpha=1 / 6),
    hardsigmoid_default=lambda g, x: x * g.HardSigmoid(x),
    mish=lambda g, x: x * g.Tanh(g.Softplus(x)),
    softplus=lambda g, x: g.Log(g.Exp(x) + 1),
    softplus_other_offset=lambda g, x: g.Log(g.Exp(x) + 2),
    leaky=lambda g, x: g.Max(x, x * 0.25),
    leaky_steep=lambda g, x: g.Max(x, x * 1.5),
)


def _shares(x: Tensor, axis: int, keepdims: int | None = None) -> Tensor:
    powers = x.graph.Exp(x)
    return powers / x.graph.ReduceSum(powers, axes=[axis], keepdims=keepdims)


alternatives(
    "softmax_spelled",
    "N 4 4",
    lambda g, x: _shares(x - g.ReduceMax(x, axes=[2]), 2),
    weights=False,
    oldest=11,
    middle_axis=lambda g, x: _shares(x, 1),
    axes_differ=lambda g, x: _shares(x - g.ReduceMax(x, axes=[1]), 2),
    dims_dropped=lambda g, x: _shares(x.reshape(4, 4, 2), 0, keepdims=0),
    log=lambda g, x: g.Log(g.Softmax(x, axis=1)),
)


@pattern("rotary_spelled", weights=False, unequal_halves={"repeated": False}, subtracted={"sign": "Sub"})
def rotary_spelled(g: Graph, repeated: bool = True, sign: str = "Add") -> Tensor:
    """A fused kernel may read only one half of each table, since a real model repeats it."""
    x = g.input("N 2 T 8")
    columns = [0, 1, 2, 3] * 2 if repeated else list(range(8))
    cos, sin = (g.input("1 1 T 8", -1, 1, then=lambda drawn: drawn.take(columns, -1)) for _ in range(2))
    return g.node(sign, x * cos, rotate_half(x) * sin)
