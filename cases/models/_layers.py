"""Layers with seeded weights, as exporters write them. Each keeps its values near 1."""

import math
from typing import Any

from ._builder import Tensor


def conv(x: Tensor, channels: int = 8, kernel: int = 3, *, bias: bool = True, **given: Any) -> Tensor:
    """Padded to keep its size, unless the attributes say otherwise."""
    g, rank, depth = x.graph, len(x.shape) - 2, x.shape[1] // given.get("group", 1)
    w = g.weight(channels, depth, *[kernel] * rank, terms=depth * kernel**rank)
    attributes = {"kernel_shape": [kernel] * rank, "pads": [kernel // 2] * 2 * rank} | given
    return g.Conv(x, w, g.uniform(channels, low=-0.5, high=0.5) if bias else None, **attributes)


def upconv(x: Tensor, channels: int = 8, kernel: int = 2, *, bias: bool = True, **given: Any) -> Tensor:
    g, group = x.graph, given.get("group", 1)
    w = g.weight(x.shape[1], channels // group, kernel, kernel, terms=x.shape[1] // group * kernel**2 // 4)
    attributes = {"kernel_shape": [kernel, kernel], "strides": [2, 2]} | given
    return g.ConvTranspose(x, w, g.uniform(channels) if bias else None, **attributes)


def batch_norm(x: Tensor, epsilon: float | None = None, spread: float = 1, signed: bool = False) -> Tensor:
    """`spread` is the size of the stored deviation and of the scale, which cancel."""
    g, channels = x.graph, x.shape[1]
    scale = g.uniform(channels, low=(-1.5 if signed else 0.75) * spread, high=1.5 * spread)
    variance = g.uniform(channels, low=0.5 * spread * spread, high=2 * spread * spread)
    bias, mean = (g.uniform(channels, low=-0.5, high=0.5) for _ in range(2))
    return g.BatchNormalization(x, scale, bias, mean, variance, epsilon=epsilon)


def dense(x: Tensor, width: int) -> Tensor:
    return x @ x.graph.weight(x.shape[-1], width) + x.graph.uniform(width, low=-0.5, high=0.5)


def gemm(x: Tensor, width: int, **attributes: Any) -> Tensor:
    g = x.graph
    return g.Gemm(x, g.weight(width, x.shape[1], terms=x.shape[1]), g.uniform(width), transB=1, **attributes)


def clip(x: Tensor, low: float | None = None, high: float | None = None) -> Tensor:
    return x.graph.Clip(x, min=None if low is None else float(low), max=None if high is None else float(high))


def mean(x: Tensor, *axes: int, keepdims: int | None = None) -> Tensor:
    return x.graph.ReduceMean(x, axes=list(axes), keepdims=keepdims)


def swish(x: Tensor) -> Tensor:
    return x * x.graph.Sigmoid(x)


def gelu(x: Tensor, divisor: float = math.sqrt(2), one: float = 1, half: float = 0.5) -> Tensor:
    return x * (x.graph.Erf(x / divisor) + one) * half


def layer_norm(x: Tensor) -> Tensor:
    """Spelled out where the opset has no such operator."""
    g, width = x.graph, x.shape[-1]
    if g.opset >= 17:
        return g.LayerNormalization(x, g.factor(width), g.uniform(width), axis=-1)
    centred = x - mean(x, -1)
    return centred / g.Sqrt(mean(centred**2, -1) + 1e-5) * g.factor(width) + g.uniform(width)


def rms_norm(x: Tensor) -> Tensor:
    return x.graph.factor(x.shape[-1]) * (x * (1 / x.graph.Sqrt(mean(x**2, -1) + 1e-6)))


def split_heads(x: Tensor, heads: int, perm: tuple[int, ...] = (0, 2, 1, 3)) -> Tensor:
    return x.reshape(0, 0, heads, x.shape[-1] // heads).transpose(*perm)


def merge_heads(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 1, 3).reshape(0, 0, x.shape[1] * x.shape[3])


def rotate_half(x: Tensor) -> Tensor:
    half = x.shape[-1] // 2
    return x.graph.Concat(x.graph.Neg(x.slice(-1, half)), x.slice(-1, 0, half), axis=-1)


def equal_parts(x: Tensor, count: int, axis: int = -1) -> list[Tensor]:
    """Returns a Split that states the number of its parts. Importers treat it apart from one that states sizes."""
    return x.graph.Split(x, axis=axis, num_outputs=count)
