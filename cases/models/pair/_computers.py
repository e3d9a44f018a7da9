"""Producers that compute. Integers and masks come out exactly as wanted, and floats in the wanted shape."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._builder import Graph, Tensor
from ._movers import WITH_AXES, thirds
from ._producer import Array, Producer, Recipe, Wanted

NUMBERS = ("float32", "int64")
IMAGES = (4, 3)


def _with(shape: Sequence[int], axis: int, size: int) -> list[int]:
    return [size if each == axis % len(shape) else old for each, old in enumerate(shape)]


def _counting(t: Array) -> Array:
    """Returns 1, 2, 3, 1 and so on along the last axis, in a shape that broadcasts."""
    return (np.arange(t.shape[-1]) % 3 + 1 if t.ndim else np.array(2)).astype(t.dtype)


def _arithmetic(operator: str, first: Callable[[Array, Array], Array], second: Callable[[Array], Array]) -> Producer:
    """`first` works out the first operand from the result and the second operand, which is a constant or an input."""

    def recipe(is_constant: bool, g: Graph, w: Wanted) -> Tensor:
        w.require(all(abs(t.astype(float)).max() < 2**30 for t in w.values))
        return g.node(operator, w.data(lambda t: first(t, second(t))), (w.parameter if is_constant else w.data)(second))

    return Producer([partial(recipe, True), partial(recipe, False)], NUMBERS, rounds=True)


def _signs(t: Array) -> Array:
    """Returns factors that divide any value: whole ones for integers."""
    return _counting(t) * 0.75 if t.dtype.kind == "f" else 1 - 2 * (_counting(t) % 2)


def _extreme(operator: str, step: int) -> Producer:
    def recipe(g: Graph, w: Wanted) -> Tensor:
        return g.node(operator, w.data(lambda t: t + step * thirds(t)), w.data(lambda t: t + step * ~thirds(t)))

    return Producer([recipe], NUMBERS)


def _clipped(has_low: bool, has_high: bool, g: Graph, w: Wanted) -> Tensor:
    def beyond(t: Array) -> Array:
        return 1.5 * t if w.is_free else t + has_high * (t == t.max()) - has_low * (t == t.min()) * (t < t.max())

    low, high = (w.parameter(bound) if has else None for bound, has in ((np.min, has_low), (np.max, has_high)))
    return g.Clip(w.data(beyond), low, high)


def _curve(operator: str, low: float = -2, rounds: bool = True, **attributes: Any) -> Producer:
    return Producer([lambda g, w: g.node(operator, w.drawn(low=low), **attributes)], rounds=rounds)


def _reduction(operator: str, terms: Callable[[Array], Sequence[Array]], dtypes: Sequence[str] = NUMBERS) -> Producer:
    """`terms` gives three tensors whose reduction is the wanted one."""

    def kept(g: Graph, w: Wanted) -> Tensor:
        w.require(w.size() == 1)
        return g.node(operator, w.data(lambda t: np.concatenate(terms(t), w.axis)), axes=[w.axis])

    def dropped(g: Graph, w: Wanted) -> Tensor:
        return g.node(operator, w.data(lambda t: np.stack(terms(t), w.axis)), axes=[w.axis], keepdims=0)

    return Producer([kept, dropped], dtypes, has_axis=True, rounds=operator != "ReduceMax")


def _position(keepdims: int, g: Graph, w: Wanted) -> Tensor:
    w.require(not keepdims or w.size() == 1)

    def peaked(t: Array) -> Array:
        places = abs(t) % 4 if w.is_free else t
        w.require(0 <= places.min() <= places.max() < 16)
        candidates = np.arange(places.max() + 2)
        scores = np.moveaxis(-abs(candidates - places[..., None] - 0.25), -1, w.axis)
        return scores.squeeze(w.axis + 1) if keepdims else scores

    return g.ArgMax(w.data(peaked, np.float32), axis=w.axis, keepdims=keepdims)


def _top(g: Graph, w: Wanted) -> Tensor:
    """Returns the values, or the indices where integers are wanted."""
    is_float = w.dtype.kind == "f"

    def candidates(t: Array) -> Array:
        size = t.shape[w.axis] + 2
        if is_float or w.is_free:
            scores = g.draw.distinct(_with(t.shape, w.axis, size))
            return (scores + w.is_positive * (8 - scores.min())) / 2 ** int(scores.size // 16).bit_length()
        w.require(0 <= t.min() <= t.max() < 16)
        scores = np.zeros(_with(t.shape, w.axis, max(size, t.max() + 1)))
        np.put_along_axis(scores, t, size - np.indices(t.shape)[w.axis], w.axis)
        return scores

    count = w.ints(lambda t: [t.shape[w.axis]])
    return g.TopK(w.data(candidates, np.float32), K=count, axis=w.axis)[0 if is_float else 1]


def _range(g: Graph, w: Wanted) -> Tensor:
    def delta(t: Array) -> Any:
        return (0.5 if t.dtype.kind == "f" else 1) if w.is_free or len(t) == 1 else int(t[1]) - int(t[0])

    def start(t: Array) -> Any:
        return np.ceil(t[0]) if t.dtype.kind == "f" else t[0]

    w.require(all(delta(t) and abs(t.astype(float)).max() < 2**30 for t in w.values))
    return g.Range(w.parameter(start), w.data(lambda t: start(t) + delta(t) * len(t)), w.parameter(delta))


def _matrix_product(is_constant: bool, g: Graph, w: Wanted) -> Tensor:
    x = w.drawn(lambda shape: _with(shape, -1, 4))
    return x @ (w.weight(4, w.size(-1)) if is_constant else w.drawn(lambda shape: [*shape[:-2], 4, shape[-1]]))


def _gemm(has_bias: bool, g: Graph, w: Wanted) -> Tensor:
    x, bias = w.drawn(lambda shape: [shape[0], 4]), w.weight(w.size(1)) if has_bias else None
    return g.Gemm(x, w.weight(w.size(1), 4), bias, transB=1)


def _convolution(operator: str, has_bias: bool, pad: int, g: Graph, w: Wanted) -> Tensor:
    channels, kernel = w.size(1), [3] * (w.rank - 2)
    grown = (2 - 2 * pad) * (1 if operator == "Conv" else -1)
    w.require(min(w.values[0].shape[2:]) + grown > 0)
    x = w.drawn(lambda shape: [shape[0], 2, *(size + grown for size in shape[2:])])
    filters = w.weight(*((channels, 2) if operator == "Conv" else (2, channels)), *kernel)
    bias = w.weight(channels) if has_bias else None
    return g.node(operator, x, filters, bias, kernel_shape=kernel, pads=[pad] * 2 * len(kernel))


def _convolving(operator: str) -> Producer:
    recipes = [partial(_convolution, operator, True, 1), partial(_convolution, operator, False, 0)]
    return Producer(recipes, ranks=IMAGES, rounds=True)


def _pooling(operator: str) -> Producer:
    def halved(g: Graph, w: Wanted) -> Tensor:
        window = [2] * (w.rank - 2)
        x = w.drawn(lambda shape: [*shape[:2], *(2 * size for size in shape[2:])])
        return g.node(operator, x, kernel_shape=window, strides=window)

    def padded(g: Graph, w: Wanted) -> Tensor:
        return g.node(operator, w.drawn(), kernel_shape=[3] * (w.rank - 2), pads=[1] * 2 * (w.rank - 2))

    return Producer([halved, padded], ranks=IMAGES, rounds=operator != "MaxPool")


def _pooled_whole(g: Graph, w: Wanted) -> Tensor:
    w.require(set(w.values[0].shape[2:]) == {1})
    return g.GlobalAveragePool(w.drawn(lambda shape: [*shape[:2], *[3, 4][: len(shape) - 2]]))


def _doubled(g: Graph, w: Wanted) -> Tensor:
    factors = [1, 1, *(2 - w.size(axis) % 2 for axis in range(2, w.rank))]
    w.require(2 in factors)
    x = w.drawn(lambda shape: [size // factor for size, factor in zip(shape, factors, strict=True)])
    return g.Resize(
        x, scales=np.array(factors, np.float32), coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )


def _interpolated(g: Graph, w: Wanted) -> Tensor:
    w.require(min(w.values[0].shape[2:]) > 1)
    x = w.drawn(lambda shape: [*shape[:2], *(size // 2 + 1 for size in shape[2:])])
    return g.Resize(x, sizes=w.ints(np.shape), mode="linear")


def _normalized(operator: str, axis: int, has_bias: bool, g: Graph, w: Wanted) -> Tensor:
    size, shape = w.size(axis), w.values[0].shape
    w.require(operator == "BatchNormalization" or np.prod(shape[-1:] if axis < 0 else shape[2:]) >= 4)
    bias = g.uniform(size, low=3 if w.is_positive else -1, high=4 if w.is_positive else 1) if has_bias else None
    statistics = [g.uniform(size), g.factor(size)] if operator == "BatchNormalization" else []
    # Values that differ by a step cannot cancel in the variance by chance.
    x = w.data(lambda t: g.draw.array(t.shape, "f32", -1, 1) + 2 * (np.indices(t.shape).sum(0) % 2) - 1)
    return g.node(operator, x, g.uniform(size, low=0.5), bias, *statistics)


def _quantized(has_zero: bool, g: Graph, w: Wanted) -> Tensor:
    zero = 3 * has_zero
    w.require(has_zero or w.dtype == np.uint8)
    x = w.data(lambda t: (t.astype(np.float32) - zero + 0.25) / 32, np.float32)
    return g.QuantizeLinear(x, np.float32(1 / 32), *[np.array(zero, w.dtype)] * has_zero)


def _dequantized(dtype: type, zero: int | None, g: Graph, w: Wanted, per_axis: bool = False) -> Tensor:
    """Without a zero point, this is how symmetric weights are written."""
    w.require(w.rank > 1 or not per_axis)
    scale = (np.arange(w.size()) % 2 + 1 if per_axis else np.array(1)).astype(np.float32) / 32
    low = 16 if w.is_positive or (dtype is np.uint8 and zero is None) else -60
    steps = w.data(lambda t: g.draw.array(t.shape, "i32", low, 60) + (zero or 0), dtype)
    zeros: list[Array] = [] if zero is None else [np.full(scale.shape, zero, dtype)]
    return g.DequantizeLinear(steps, scale, *zeros, axis=w.axis if per_axis else None)


def _mask(*recipes: Recipe) -> Producer:
    return Producer(recipes, ("bool",))


def _layer(*recipes: Recipe, ranks: Sequence[int]) -> Producer:
    return Producer(recipes, ranks=ranks, rounds=True)


COMPUTERS = {
    "Add": _arithmetic("Add", np.subtract, _counting),
    "Sub": _arithmetic("Sub", np.add, _counting),
    "Mul": _arithmetic("Mul", np.divide, _signs),
    "Div": _arithmetic("Div", np.multiply, lambda t: _counting(t) + 1),
    "Pow": _layer(lambda g, w: w.drawn() ** 2, lambda g, w: w.drawn(low=0.5) ** 1.5, ranks=range(7)),
    "Neg": Producer([lambda g, w: g.Neg(w.data(np.negative))], NUMBERS),
    "Max": _extreme("Max", -1),
    "Min": _extreme("Min", 1),
    "Clip": Producer([partial(_clipped, *has) for has in ((True, True), (True, False), (False, True))], NUMBERS),
    **{name: _curve(name) for name in ("Erf", "Exp", "Sigmoid", "Tanh")},
    "Sqrt": _curve("Sqrt", low=0.25),
    "LeakyRelu": _curve("LeakyRelu", alpha=0.25),
    "Relu": _curve("Relu", rounds=False),
    "Floor": Producer([lambda g, w: g.Floor(w.data(lambda t: t + w.is_positive))]),
    "Equal": _mask(lambda g, w: g.Equal(w.data(lambda t: 3 + ~t * (1 - 2 * thirds(t)), np.int64), 3)),
    "Greater": _mask(lambda g, w: g.Greater(w.data(lambda t: 0.5 + t - ~t * thirds(t), np.float32), 0.5)),
    "Not": _mask(lambda g, w: g.Not(w.data(np.invert))),
    "And": _mask(lambda g, w: g.And(w.data(lambda t: t | thirds(t)), w.data(lambda t: t | ~thirds(t)))),
    "ReduceSum": _reduction("ReduceSum", lambda t: [t - 1, 2 - t, t - 1]),
    "ReduceMean": _reduction("ReduceMean", lambda t: [t - 1, t + 1.5, t - 0.5], ("float32",)),
    "ReduceMax": _reduction("ReduceMax", lambda t: [t - thirds(t), t - 2, t - ~thirds(t)]),
    "ArgMax": Producer([partial(_position, 1), partial(_position, 0)], ("int64",), has_axis=True),
    "TopK": Producer([_top], NUMBERS, WITH_AXES, has_axis=True),
    "CumSum": Producer(
        [lambda g, w: g.CumSum(w.data(lambda t: np.diff(t, axis=w.axis, prepend=0)), np.int64(w.axis))],
        NUMBERS,
        WITH_AXES,
        has_axis=True,
        rounds=True,
    ),
    "Softmax": Producer([lambda g, w: g.Softmax(w.drawn(), axis=w.axis)], ranks=WITH_AXES, has_axis=True, rounds=True),
    "Range": Producer([_range], NUMBERS, range(1, 2)),
    "MatMul": _layer(partial(_matrix_product, True), partial(_matrix_product, False), ranks=range(1, 6)),
    "Gemm": _layer(partial(_gemm, True), partial(_gemm, False), ranks=range(2, 3)),
    **{name: _convolving(name) for name in ("Conv", "ConvTranspose")},
    **{name: _pooling(name) for name in ("MaxPool", "AveragePool")},
    "GlobalAveragePool": _layer(_pooled_whole, ranks=IMAGES),
    "Resize": _layer(_doubled, _interpolated, ranks=IMAGES),
    "BatchNormalization": _layer(partial(_normalized, "BatchNormalization", 1, True), ranks=(*IMAGES, 2)),
    "InstanceNormalization": _layer(partial(_normalized, "InstanceNormalization", 1, True), ranks=IMAGES),
    "LayerNormalization": _layer(
        *(partial(_normalized, "LayerNormalization", -1, has_bias) for has_bias in (True, False)), ranks=range(1, 6)
    ),
    "QuantizeLinear": Producer([partial(_quantized, True), partial(_quantized, False)], ("uint8", "int8")),
    "DequantizeLinear": Producer(
        [
            partial(_dequantized, np.int8, None),
            partial(_dequantized, np.uint8, 121),
            partial(_dequantized, np.int8, None, per_axis=True),
            partial(_dequantized, np.int8, -5, per_axis=True),
            partial(_dequantized, np.uint8, None),
        ]
    ),
}
