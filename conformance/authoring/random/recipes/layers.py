"""Reductions, matrix products, convolutions, pools and normalizations."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from conformance.authoring.random import portable
from conformance.authoring.random.builder import CURVE_ERROR, FLOAT, NUMBER, Builder, broadcastable, fixed, require
from conformance.authoring.random.graph import Tensor, varies
from conformance.authoring.random.portable import exp, fold, log, mean, total
from conformance.authoring.random.recipes.movement import along, keeps_symbols, padded

_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceL1": lambda x, *how: total(np.abs(x), *how),
    "ReduceL2": lambda x, *how: np.sqrt(total(x * x, *how)),
    "ReduceLogSumExp": lambda x, *how: log(total(exp(x), *how)),
    "ReduceMax": lambda x, *how: fold(np.maximum, x, *how),
    "ReduceMean": mean,
    "ReduceMin": lambda x, *how: fold(np.minimum, x, *how),
    "ReduceProd": lambda x, *how: fold(np.multiply, x, *how),
    "ReduceSum": total,
    "ReduceSumSquare": lambda x, *how: total(x * x, *how),
}
_LEAST_VARIANCE = 0.05


def _terms(x: Tensor, axes: Sequence[int]) -> int:
    return math.prod(max(x.dims[axis]) for axis in axes)


def reduction(b: Builder) -> None:
    operator = b.draw.choice([*_REDUCTIONS, "ReduceMean", "ReduceMean", "ReduceSum", "ReduceSum", "ReduceMax"])
    selects = operator in ("ReduceMax", "ReduceMin")
    x = b.pick(NUMBER if selects or operator == "ReduceSum" else FLOAT, 1)
    axes, keepdims = None if b.chance(6) else b.axes(x.rank), b.maybe(0, 1)
    over = axes or range(x.rank)
    require(operator not in ("ReduceLogSumExp", "ReduceProd") or (x.peak <= 8 and _terms(x, over) <= 8))

    def statement(x: np.ndarray) -> np.ndarray:
        return _REDUCTIONS[operator](x, over, keepdims != 0)

    if selects:
        b.node(operator, [x], statement, axes=axes, keepdims=keepdims)
    else:
        own = CURVE_ERROR if operator in ("ReduceLogSumExp", "ReduceProd") else 1 + math.sqrt(_terms(x, over)) / 2
        b.summing(operator, [x], statement, own, axes=axes, keepdims=keepdims)


def ranking(b: Builder) -> None:
    operator, x = b.draw.choice(["ArgMax", "ArgMin", "TopK"]), b.exact(FLOAT, 1)
    axis, keepdims = b.axis(x, lambda dim: min(dim) > 1), b.maybe(0, 1)
    require(all(np.diff(np.sort(value, axis), axis=axis).all() for value in x.values))

    def top(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        order = along(np.argsort(-x, axis), [axis], [slice(2)]).astype(np.int64)
        return np.take_along_axis(x, order, axis), order

    def best(x: np.ndarray) -> np.ndarray:
        return np.argmax(x if operator == "ArgMax" else -x, axis, keepdims=keepdims != 0).astype(np.int64)

    if operator == "TopK":
        b.node(operator, [x], top, axis=axis, K=[2] if b.opset >= 10 else None, k=None if b.opset >= 10 else 2)
    else:
        b.node(operator, [x], best, axis=axis, keepdims=keepdims)


def cumulative(b: Builder) -> None:
    x = b.pick(NUMBER, 1)
    axis, reverse = b.axis(x), b.maybe(0, 1)
    order = [slice(None, None, -1 if reverse else 1)]

    def statement(x: np.ndarray) -> np.ndarray:
        return along(np.cumsum(along(x, [axis], order), axis, dtype=x.dtype), [axis], order)

    b.summing("CumSum", [x], statement, 1 + math.sqrt(_terms(x, [axis])), axis=axis, reverse=reverse)


def softmax(b: Builder) -> None:
    operator, x = b.draw.choice(["Softmax", "Softmax", "LogSoftmax"]), b.pick(FLOAT, 1, lambda t: t.peak <= 8)
    axis = b.axis(x)
    axes = [axis] if b.opset >= 13 else range(axis % x.rank, x.rank)

    def statement(x: np.ndarray) -> np.ndarray:
        sums = total(exp(x), axes, True)
        return exp(x) / sums if operator == "Softmax" else x - log(sums)

    error = CURVE_ERROR + math.sqrt(_terms(x, axes)) + 2 * (x.error + x.peak)
    b.node(operator, [x], statement, error / (2 if operator == "Softmax" else 1), axis=axis)


def _kernel(b: Builder, shape: Sequence[int], terms: int) -> Tensor:
    reach = 1.5 / math.sqrt(terms)
    return b.weight(shape, -reach, reach)


def matmul(b: Builder) -> None:
    x = b.pick(FLOAT, 1)
    inner, columns = x.dims[-1], b.draw.integer(1, 6)

    def fits(other: Tensor) -> bool:
        return other.dims[max(other.rank - 2, 0)] == inner and broadcastable(x.dims[:-2], other.dims[:-2])

    style = b.draw.integer(0, 5)
    if style == 0:
        y = b.pick(FLOAT, 1, fits)
    elif style == 1 and x.rank > 1:  # Attention multiplies like this.
        perm = [*range(x.rank - 2), x.rank - 1, x.rank - 2]
        y = b.node("Transpose", [b.pick(FLOAT, where=lambda t: t.dims == x.dims)], lambda x: x.mT, perm=perm)
    elif style == 2 or varies(inner):
        y = b.fresh([*b.narrower(x.dims[:-2]), inner, *fixed(columns)], x.dtype, -1, 1)
    else:
        y = _kernel(b, [inner[0], columns], inner[0])
    require(max(inner) <= 64)
    b.summing("MatMul", [x, y], portable.matmul)


def gemm(b: Builder) -> None:
    x, first, second = b.pick(FLOAT, where=lambda t: t.rank == 2), b.maybe(0, 1), b.maybe(1)
    inner, columns = x.dims[0 if first else 1], b.draw.integer(1, 6)
    require(not varies(inner) and inner[0] <= 64)
    operands = [x, _kernel(b, [columns, inner[0]] if second else [inner[0], columns], inner[0])]
    if b.opset < 11 or b.chance(75):
        operands.append(b.weight(b.draw.choice([[columns], [columns], [1, columns], [1]]), -1, 1))
    alpha, beta = b.maybe(1.0, 0.5), b.maybe(1.0, 2.0)

    def statement(x: np.ndarray, w: np.ndarray, bias: Any = 0) -> np.ndarray:
        return (alpha or 1) * portable.matmul(x.T if first else x, w.T if second else w) + (beta or 1) * bias

    b.summing("Gemm", operands, statement, alpha=alpha, beta=beta, transA=first, transB=second)


@dataclass(frozen=True)
class _Window:
    kernel: list[int]
    strides: list[int]
    dilations: list[int]
    pads: list[int]

    @classmethod
    def over(cls, b: Builder, x: Tensor, dilated: bool) -> "_Window":
        kernel = [b.draw.choice([1, 2, 3, 3]) for _ in x.dims[2:]]
        strides = [b.draw.choice([1, 1, 2]) for _ in kernel]
        dilations = [2 if dilated and b.chance(15) else 1 for _ in kernel]
        halves = [size // 2 for size in kernel] * 2
        pads = b.draw.choice([halves, [0] * len(halves), [b.draw.integer(0, half) for half in halves]])
        window = cls(kernel, strides, dilations, pads)
        sizes = zip(x.dims[2:], window.widths, window.spans, strict=True)
        require(all(min(dim) + sum(width) >= span for dim, width, span in sizes))
        return window

    @property
    def widths(self) -> list[tuple[int, int]]:
        return list(zip(self.pads[: len(self.kernel)], self.pads[len(self.kernel) :], strict=True))

    @property
    def spans(self) -> list[int]:
        return [(size - 1) * dilation + 1 for size, dilation in zip(self.kernel, self.dilations, strict=True)]

    @property
    def attributes(self) -> dict[str, Any]:
        return {
            "kernel_shape": self.kernel,
            "strides": self.strides,
            "dilations": self.dilations if max(self.dilations) > 1 else None,
            "pads": self.pads if any(self.pads) else None,
        }

    def patches(self, x: np.ndarray, fill: float = 0) -> np.ndarray:
        """Returns the windows, with axes for batch, channel, the output's positions and a window's elements."""
        x = np.pad(x, [(0, 0), (0, 0), *self.widths], constant_values=fill)
        views = sliding_window_view(x, tuple(self.spans), tuple(range(2, x.ndim)))
        views = along(views, range(2, views.ndim), [slice(None, None, step) for step in self.strides + self.dilations])
        return views.reshape(*views.shape[: x.ndim], -1)


def _image(b: Builder) -> Tensor:
    return b.pick(FLOAT, 3, lambda t: t.rank <= 4 and not varies(t.dims[1]) and t.dims[1][0] <= 16)


def _padded_image(b: Builder) -> Tensor:
    x = _image(b)
    return padded(b, x, range(2, x.rank)) if b.chance(15) else x


def _per_channel(values: np.ndarray, rank: int) -> np.ndarray:
    return values.reshape(-1, *[1] * (rank - 2))


def _convolved(window: _Window, x: np.ndarray, w: np.ndarray, group: int) -> np.ndarray:
    patches = window.patches(x)
    grouped = patches.reshape(len(x), group, 1, w.shape[1], -1, patches.shape[-1])
    products = grouped * w.reshape(group, -1, w.shape[1], 1, patches.shape[-1])
    return total(products, [3, 5]).reshape(len(x), len(w), *patches.shape[2:-1])


def conv(b: Builder) -> None:
    x = _padded_image(b)
    window, channels = _Window.over(b, x, True), x.dims[1][0]
    group = b.draw.choice([1, 1, 1, channels, 2 - channels % 2])
    maps = b.draw.choice([1, 2, 3, 4, 4, 8]) if group == 1 else group * b.draw.integer(1, 2)
    shape = [maps, channels // group, *window.kernel]
    operands = [x, _kernel(b, shape, math.prod(shape[1:])), *([b.weight([maps], -1, 1)] if b.chance(60) else [])]

    def statement(x: np.ndarray, w: np.ndarray, *bias: np.ndarray) -> np.ndarray:
        return _convolved(window, x, w, group) + (_per_channel(bias[0], x.ndim) if bias else 0)

    y = b.summing("Conv", operands, statement, group=group, **window.attributes)
    keeps_symbols(x, y)
    if b.chance(25):
        _batch_norm(b, y)


def conv_transpose(b: Builder) -> None:
    x = _image(b)
    window, channels, maps = _Window.over(b, x, False), x.dims[1][0], b.draw.integer(1, 3)
    # It is a convolution of the input, spread out by the strides, with the mirrored kernel.
    margins = [size - 1 - pad for size, pad in zip(window.kernel * 2, window.pads, strict=True)]
    plain = _Window(window.kernel, [1] * len(window.kernel), window.dilations, margins)
    sizes = zip(x.dims[2:], window.strides, window.kernel, window.widths, strict=True)
    require(all((min(dim) - 1) * stride + size > sum(width) for dim, stride, size, width in sizes))

    def statement(x: np.ndarray, w: np.ndarray, bias: np.ndarray) -> np.ndarray:
        extent = [(size - 1) * stride + 1 for size, stride in zip(x.shape[2:], window.strides, strict=True)]
        spread = np.zeros([*x.shape[:2], *extent])
        along(spread, range(2, x.ndim), [slice(None, None, stride) for stride in window.strides])[...] = x
        mirrored = np.flip(w, tuple(range(2, w.ndim))).swapaxes(0, 1)
        return _convolved(plain, spread, mirrored, 1) + _per_channel(bias, x.ndim)

    w = _kernel(b, [channels, maps, *window.kernel], channels * math.prod(window.kernel))
    b.summing("ConvTranspose", [x, w, b.weight([maps], -1, 1)], statement, **window.attributes)


def pool(b: Builder) -> None:
    x = _padded_image(b)
    window, include = _Window.over(b, x, False), b.maybe(0, 1)

    def average(x: np.ndarray) -> np.ndarray:
        return total(window.patches(x), [-1]) / total(window.patches(np.ones_like(x), include or 0), [-1])

    if b.chance(50):
        y = b.node("MaxPool", [x], lambda x: window.patches(x, -np.inf).max(-1), **window.attributes)
    else:
        y = b.summing("AveragePool", [x], average, count_include_pad=include, **window.attributes)
    keeps_symbols(x, y)


def global_pool(b: Builder) -> None:
    x = _image(b)
    axes = range(2, x.rank)
    if b.chance(40):
        b.node("GlobalMaxPool", [x], lambda x: fold(np.maximum, x, axes, True))
    else:
        b.summing("GlobalAveragePool", [x], lambda x: mean(x, axes, True), 1 + math.sqrt(_terms(x, axes)) / 2)


def _batch_norm(b: Builder, x: Tensor) -> None:
    parameters = [b.weight([x.dims[1][0]], *bounds) for bounds in ((-1.5, 1.5), (-1, 1), (-1, 1), (0.75, 2))]
    epsilon = b.maybe(0.125)

    def statement(x: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        scale, bias, centre, variance = (_per_channel(each, x.ndim) for each in parameters)
        return (x - centre) / np.sqrt(variance + (epsilon or 1e-5)) * scale + bias

    b.node("BatchNormalization", [x, *parameters], statement, 1.75 * (x.error + 3 * (x.peak + 2)), epsilon=epsilon)


def batch_norm(b: Builder) -> None:
    _batch_norm(b, _image(b))


def norm(b: Builder) -> None:
    layer = b.opset >= 17 and b.chance(70)
    x = b.pick(FLOAT, 2) if layer else _image(b)
    first = x.rank - b.draw.choice([1, 1, 2]) if layer else 2
    axes, epsilon = range(first, x.rank), b.maybe(0.125)
    dims = x.dims[first:] if layer else [x.dims[1]]

    def moments(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centred = x - mean(x, axes, True)
        return centred, mean(centred * centred, axes, True) + (epsilon or 1e-5)

    def statement(x: np.ndarray, *parameters: np.ndarray) -> np.ndarray:
        scale, bias = (each if layer else _per_channel(each, x.ndim) for each in parameters)
        centred, variance = moments(x)
        return centred / np.sqrt(variance) * scale + bias

    error = 0.0
    for value in x.values:
        centred, variance = moments(value)
        require(variance.min() >= _LEAST_VARIANCE)
        # The variance may be computed as a difference of squares.
        relative = x.error / np.sqrt(variance) + 4 + 2 * mean(value * value, axes, True) / variance
        error = max(error, float((1.5 * (1 + np.abs(centred) / np.sqrt(variance)) * relative).max()))
    operands = [x, b.fresh(dims, x.dtype, 0.5, 1.5), b.fresh(dims, x.dtype, -1, 1)]
    if layer:
        b.node("LayerNormalization", operands, statement, error, axis=b.spelled(first, x.rank), epsilon=epsilon)
    else:
        b.node("InstanceNormalization", operands, statement, error, epsilon=epsilon)


WEIGHTS: dict[Callable[[Builder], object], int] = {
    reduction: 8,
    ranking: 3,
    cumulative: 1,
    softmax: 4,
    matmul: 7,
    gemm: 6,
    conv: 11,
    conv_transpose: 2,
    pool: 6,
    global_pool: 2,
    batch_norm: 2,
    norm: 5,
}
