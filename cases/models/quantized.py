"""QuantizeLinear and DequantizeLinear around float operators, which runtimes turn into integer kernels."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from ._builder import Graph, Tensor
from ._layers import clip
from ._patterns import pattern
from ._quantization import SIGNED, Grid, layer

UNSIGNED = Grid()
COARSE = Grid(3 / 32, 130)


@pattern(
    "qdq_pairs",
    taps=2,
    oldest=10,
    single={"grids": [UNSIGNED]},
    saturating={"grids": [Grid(zero=230)]},
    coarser={"grids": [UNSIGNED, COARSE]},
    finer={"grids": [Grid(3 / 32), UNSIGNED]},
    other_zero={"grids": [Grid(zero=20), Grid(zero=230)]},
    other_type={"grids": [Grid(zero=100, dtype="i8"), Grid(zero=100)]},
    per_axis={"grids": [Grid(np.array([1, 3, 5, 7]) / 32, axis=1), Grid(np.array([1, 3, 5, 7]) / 32, axis=2)]},
)
def qdq_pairs(g: Graph, grids: Any = (UNSIGNED, UNSIGNED)) -> Tensor:
    """Each pair rounds or saturates, so none but a repeated one can be dropped."""
    x = UNSIGNED.input(g, "N 4 4")
    for grid in grids:
        x = grid(x)
    return x


@pattern(
    "qdq_conv",
    taps=3,
    quick=True,
    signed={"data": SIGNED},
    per_channel={"per_channel": True},
    unsigned_weights={"dtype": "u8", "zero": 128},
    weight_zero_point={"zero": 3},
    depthwise={"group": 4, "per_channel": True},
    no_bias={"bias": 0},
    bias_on_other_grid={"bias": 2},
    relu={"then": lambda y: y.graph.Relu(y)},
    float_result={"requantized": False},
    transposed={"operator": "ConvTranspose", "per_channel": True},
)
def qdq_conv(
    g: Graph,
    data: Grid = UNSIGNED,
    operator: str = "Conv",
    group: int = 1,
    bias: int = 1,
    then: Callable[[Tensor], Tensor] = lambda y: y,
    requantized: bool = True,
    **weights: Any,
) -> Tensor:
    """`bias` is the bias's scale, as a multiple of the one that an integer kernel assumes."""
    x = data(data.input(g, "N 4 H W"))
    made = layer(g, data, (4, 4 // group, 3, 3), int(operator == "ConvTranspose"), **weights)
    b = replace(made.bias_grid, scale=made.bias_grid.scale * bias).dequantize(g.constant(made.bias)) if bias else None
    y = then(g.node(operator, x, made.weight_grid.dequantize(made.weight), b, group=group, pads=[1] * 4))
    return made.output(y) if requantized else y


@pattern(
    "qdq_matmul",
    taps=2,
    signed={"data": SIGNED},
    per_column={"per_channel": True},
    per_row={"per_channel": True, "axis": 0},
    add={"form": "add"},
    gemm={"form": "gemm", "per_channel": True},
    gemm_transposed={"form": "gemm", "per_channel": True, "axis": 0, "attributes": {"transB": 1}},
    gemm_alpha={"form": "gemm", "attributes": {"alpha": 2.0}},
    gemm_beta={"form": "gemm", "attributes": {"beta": 2.0}},
)
def qdq_matmul(
    g: Graph, data: Grid = UNSIGNED, form: str = "", axis: int = 1, attributes: Any = None, **weights: Any
) -> Tensor:
    x = data(data.input(g, "M 8"))
    made = layer(g, data, (8, 8), axis, **weights)
    if not form:
        return made.output(x @ made.weight_grid.dequantize(made.weight))
    w, b = made.floats()
    return made.output(x @ w + b if form == "add" else g.Gemm(x, w, b, **attributes or {}))


def _other(x: Tensor, grid: Grid, shape: str = "N 4 H W") -> Tensor:
    return grid(grid.input(x.graph, shape, 24))


def _pool(operator: str, **attributes: Any) -> Callable[[Graph, Tensor], Tensor]:
    return lambda g, x: g.node(operator, x, kernel_shape=[3, 3], **attributes)


@pattern(
    "qdq_operator",
    taps=2,
    add_broadcasts={"inner": lambda g, x: _other(x, Grid(1 / 16, 90), "4 1 1") + x},
    add_mixed_types={"inner": lambda g, x: x + _other(x, SIGNED)},
    mul={"inner": lambda g, x: x * _other(x, Grid(1 / 15, 90)), "output": Grid(1 / 32, 130)},
    concat={"inner": lambda g, x: g.Concat(x, _other(x, Grid(3 / 32, 90)), axis=1)},
    maxpool={"inner": _pool("MaxPool", pads=[1] * 4), "output": UNSIGNED},
    maxpool_other_grid={"inner": _pool("MaxPool")},
    averagepool={"inner": _pool("AveragePool", pads=[1] * 4, count_include_pad=1), "output": Grid(zero=100)},
    transpose_other_zero={"inner": lambda g, x: x.transpose(0, 2, 3, 1), "output": Grid(zero=30)},
    reshape_other_scale={"inner": lambda g, x: x.reshape(0, -1), "output": Grid(3 / 32)},
    pad={"inner": lambda g, x: g.Pad(x, [0, 0, 1, 1] * 2), "output": UNSIGNED},
    leaky={"inner": lambda g, x: g.LeakyRelu(x, alpha=0.2)},
    relu={"inner": lambda g, x: g.Relu(x), "output": UNSIGNED},
    relu_implied={"inner": lambda g, x: g.Relu(x), "output": Grid(zero=0)},
    relu_signed={"inner": lambda g, x: g.Relu(x), "output": Grid(zero=0, dtype="i8")},
    clip_inside_range={"inner": lambda g, x: clip(x, 0, 1.5), "output": Grid(zero=0)},
)
def qdq_operator(
    g: Graph,
    inner: Callable[[Graph, Tensor], Tensor] = lambda g, x: x + _other(x, Grid(1 / 16, 90)),
    output: Grid = COARSE,
) -> Tensor:
    return output(inner(g, UNSIGNED(UNSIGNED.input(g, "N 4 H W"))))


@pattern("integer_rescale", per_column={"scale": (8,)}, per_row={"scale": (8, 1)}, conv={"conv": True, "scale": ()})
def integer_rescale(g: Graph, scale: tuple[int, ...] = (), conv: bool = False) -> Tensor:
    """An integer product, cast to float and scaled, as dynamic quantization writes it."""
    x = g.input("N 8 H 8" if conv else "N 8 8", 0, 255, "u8")
    w = g.draw.array([4, 8, 1, 1] if conv else [8, 8], "u8", 121, 135)
    product = g.node("ConvInteger" if conv else "MatMulInteger", x, w, np.uint8(120), np.uint8(128))
    return product.cast("f32") * g.uniform(*scale, low=1 / 2048, high=1 / 512) + g.uniform(8)
