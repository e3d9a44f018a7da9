"""What each operator of `_builder` computes, in NumPy. Only the forms that the traced models use are covered."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import helper

from conformance.authoring import is_float, limits

from ..operators import _windows

Array = np.ndarray
_STEP_MARGIN = 0.002


def keep_clear(distances: Array, margin: float, what: str) -> None:
    """Refuses a case in which rounding errors could decide a discontinuous result."""
    if np.any(np.abs(distances) < margin):
        raise ValueError(f"a value lies within {margin} of {what}")


def sigmoid(x: Array) -> Array:
    return 1 / (1 + np.exp(-x))


def argmax(x: Array, axis: int = 0, keepdims: int = 1) -> Array:
    keep_clear(np.diff(np.sort(x, axis), axis=axis).take(-1, axis), 1e-3, "a tie in ArgMax")
    return x.argmax(axis, keepdims=bool(keepdims)).astype(np.int64)


def _along(values: Any, x: Array, axis: int = 1) -> Array:
    return np.reshape(values, (-1, *[1] * (x.ndim - 1 - axis % x.ndim))) if np.ndim(values) else values


def _standardized(x: Array, first_axis: int, epsilon: float) -> Array:
    axes = tuple(range(first_axis % x.ndim, x.ndim))
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def _batch_norm(x: Array, scale: Array, bias: Array, mean: Array, var: Array, epsilon: float = 1e-5) -> Array:
    return (x - _along(mean, x)) * _along(scale / np.sqrt(var + epsilon), x) + _along(bias, x)


def _gemm(a: Array, b: Array, c: Any = 0, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Array:
    return alpha * ((a.T if transA else a) @ (b.T if transB else b)) + beta * c


def _softmax(x: Array, axis: int) -> Array:
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def _reduction(function: Callable[..., Array]) -> Callable[..., Array]:
    return lambda x, axes, keepdims=1: function(x, tuple(axes), keepdims=bool(keepdims))


def _divide(a: Array, b: Array) -> Array:
    return a / b if a.dtype.kind == "f" else np.sign(a) * np.sign(b) * (abs(a) // abs(b))


def _slice(x: Array, starts: Any, ends: Any, axes: Any, steps: Any = None) -> Array:
    index = [slice(None)] * x.ndim
    for i, axis in enumerate(axes):
        index[axis] = slice(starts[i], ends[i], None if steps is None else steps[i])
    return x[tuple(index)]


def _pad(x: Array, pads: Any, constant_value: Any = 0, axes: Any = None, mode: str = "constant") -> Array:
    widths = np.zeros((x.ndim, 2), int)
    widths[slice(None) if axes is None else axes] = np.reshape(pads, (2, -1)).T
    x = x[tuple(slice(max(-begin, 0), min(end, 0) or None) for begin, end in widths)]
    options: dict[str, Any] = {"constant_values": constant_value} if mode == "constant" else {"mode": mode}
    return np.pad(x, widths.clip(0), **options)


def _resize(x: Array, scales: Array, mode: str = "nearest") -> Array:
    """Enlarges by whole factors, with half-pixel coordinates."""
    for axis, factor in enumerate(scales.astype(int)):
        size = x.shape[axis]
        places = ((np.arange(size * factor) + 0.5) / factor - 0.5).clip(0, size - 1)
        low, high = np.floor(places).astype(int), np.ceil(places).astype(int)
        share = _along(np.round(places - low) if mode == "nearest" else places - low, x, axis)
        x = x.take(low, axis) * (1 - share) + x.take(high, axis) * share
    return x


def _quantize(x: Array, scale: Array, zero: Any = None, axis: int = 1) -> Array:
    zero = np.uint8(0) if zero is None else zero
    steps = np.clip(x / _along(scale, x, axis) + _along(zero, x, axis), *limits(zero.dtype))
    keep_clear(steps % 1 - 0.5, _STEP_MARGIN, "a step of QuantizeLinear")
    return np.round(steps).astype(zero.dtype)


def _dequantize(x: Array, scale: Any, zero: Any = 0, axis: int = 1) -> Array:
    return (x.astype(np.float64) - _along(zero, x, axis)) * _along(scale, x, axis)


def _qlinear_conv(x: Array, sx: Array, zx: Array, w: Array, sw: Array, zw: Array, *rest: Array, **window: Any) -> Array:
    scale, zero, bias = rest
    y = _windows.conv(_dequantize(x, sx, zx), _dequantize(w, sw, zw, 0), bias * sx * sw, **window)
    return _quantize(y, scale, zero)


def _lstm_step(x: Array, r: Array, rb: Array, h: Array, c: Array) -> tuple[Array, ...]:
    i, o, f, candidate = np.split(x + h @ r.T + rb, 4, -1)
    c = sigmoid(f) * c + sigmoid(i) * np.tanh(candidate)
    return sigmoid(o) * np.tanh(c), c


def _gru_step(x: Array, r: Array, rb: Array, h: Array) -> tuple[Array, ...]:
    """With `linear_before_reset`."""
    (xz, xr, xh), (hz, hr, hh) = np.split(x, 3, -1), np.split(h @ r.T + rb, 3, -1)
    update = sigmoid(xz + hz)
    return ((1 - update) * np.tanh(xh + sigmoid(xr + hr) * hh) + update * h,)


def _recurrent(
    step: Callable[..., tuple[Array, ...]], x: Array, w: Array, r: Array, b: Array, _: None, *initial: Array, **__: Any
) -> tuple[Array, ...]:
    """Forward, or bidirectional where the weights hold two directions."""
    y, finals = np.zeros((len(x), *initial[0].shape)), []
    for direction in range(len(w)):
        state, (wb, rb) = tuple(part[direction] for part in initial), np.split(b[direction], 2)
        for t in range(len(x))[:: -1 if direction else 1]:
            state = step(x[t] @ w[direction].T + wb, r[direction], rb, *state)
            y[t, direction] = state[0]
        finals.append(state)
    return y, *map(np.stack, zip(*finals, strict=True))


lstm = functools.partial(_recurrent, _lstm_step)


def _suppress(boxes: Array, scores: Array, most: Array, overlap: Array, least: Array) -> Array:
    """For one image and one class."""
    low, high, score = boxes[0, :, :2], boxes[0, :, 2:], scores[0, 0]
    keep_clear(score - least, 1e-4, "the score threshold")
    keep_clear(np.diff(np.sort(score[score > least])), 2e-5, "another score")
    area = (high - low).prod(-1)
    kept: list[int] = []
    for i in np.argsort(-score)[: np.sum(score > least)]:
        common = (np.minimum(high[i], high[kept]) - np.maximum(low[i], low[kept])).clip(0).prod(-1)
        excess = common / (area[i] + area[kept] - common) - overlap
        keep_clear(excess, 1e-4, "the overlap threshold")
        if np.all(excess < 0):
            kept.append(i)
    return np.array([[0, 0, i] for i in kept[: most.item()]], np.int64)


def _gelu(x: Array) -> Array:
    return x * (1 + _erf(x / math.sqrt(2))) / 2


_erf = np.vectorize(math.erf, otypes=[float])
_OPERATORS: dict[str, Callable[..., Any]] = {
    "Abs": np.abs,
    "Add": np.add,
    "And": np.logical_and,
    "ArgMax": argmax,
    "AveragePool": _windows.average_pool,
    "BatchNormalization": _batch_norm,
    "Cast": lambda x, to: x.astype(helper.tensor_dtype_to_np_dtype(to)),
    "Clip": lambda x, min=None, max=None: np.clip(x, min, max),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Conv": _windows.conv,
    "ConvInteger": lambda x, w, zx, zw, **a: _windows.conv(x.astype("i4") - zx, w.astype("i4") - zw, **a),
    "ConvTranspose": _windows.conv_transpose,
    "DequantizeLinear": _dequantize,
    "Div": _divide,
    "Dropout": np.asarray,
    "Elu": lambda x, alpha=1: np.where(x < 0, alpha * np.expm1(x), x),
    "Equal": np.equal,
    "Erf": _erf,
    "Exp": np.exp,
    "Expand": lambda x, shape: x * np.ones(shape, x.dtype),
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), -1),
    "GRU": functools.partial(_recurrent, _gru_step),
    "Gather": lambda x, indices, axis=0: x.take(indices, axis),
    "Gelu": _gelu,
    "Gemm": _gemm,
    "GlobalAveragePool": lambda x: x.mean(tuple(range(2, x.ndim)), keepdims=True),
    "Greater": np.greater,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Identity": np.asarray,
    "InstanceNormalization": lambda x, s, b, epsilon=1e-5: _standardized(x, 2, epsilon) * _along(s, x) + _along(b, x),
    "LSTM": lstm,
    "LayerNormalization": lambda x, s, b=0, axis=-1, epsilon=1e-5: _standardized(x, axis, epsilon) * s + b,
    "LeakyRelu": lambda x, alpha=0.01: np.where(x < 0, alpha * x, x),
    "Less": np.less,
    "Log": np.log,
    "LogSoftmax": lambda x, axis: np.log(_softmax(x, axis)),
    "MatMul": np.matmul,
    "MatMulInteger": lambda a, b, za, zb: (a.astype(np.int32) - za) @ (b.astype(np.int32) - zb),
    "Max": np.maximum,
    "MaxPool": _windows.max_pool,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Neg": np.negative,
    "NonMaxSuppression": _suppress,
    "Not": np.logical_not,
    "PRelu": lambda x, slope: np.where(x < 0, slope * x, x),
    "Pad": _pad,
    "Pow": np.power,
    "QLinearConv": _qlinear_conv,
    "QuantizeLinear": _quantize,
    "Range": np.arange,
    "Reciprocal": np.reciprocal,
    "ReduceL2": lambda x, axes, keepdims=1: np.sqrt(_reduction(np.sum)(x * x, axes, keepdims)),
    "ReduceMax": _reduction(np.max),
    "ReduceMean": _reduction(np.mean),
    "ReduceSum": _reduction(np.sum),
    "Relu": lambda x: np.maximum(x, 0),
    "Reshape": lambda x, shape: x.reshape([size or x.shape[i] for i, size in enumerate(shape)]),
    "Resize": _resize,
    "Shape": lambda x: np.array(x.shape, np.int64),
    "Sigmoid": sigmoid,
    "Slice": _slice,
    "Softmax": _softmax,
    "Softplus": lambda x: np.log1p(np.exp(x)),
    "Split": lambda x, split, axis=0: tuple(np.split(x, np.cumsum(split)[:-1], axis)),
    "Sqrt": np.sqrt,
    "Squeeze": lambda x, axes: x.squeeze(tuple(axes)),
    "Sub": np.subtract,
    "Sum": lambda *terms: sum(terms),
    "Tanh": np.tanh,
    "Transpose": lambda x, perm=None: x.transpose(perm),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, tuple(axes)),
    "Where": np.where,
}


def compute(operator: str, inputs: Sequence[Array | None], named: dict[str, Any]) -> list[Array]:
    """A node's outputs. Floats are worked out in float64, then rounded to the type of the float inputs."""

    def wide(value: Any) -> Any:
        return value.astype(np.float64) if isinstance(value, np.ndarray) and is_float(value.dtype) else value

    result = _OPERATORS[operator](*map(wide, inputs), **{name: wide(value) for name, value in named.items()})
    outputs = [np.asarray(value) for value in (result if isinstance(result, tuple) else [result])]
    floats = [value.dtype for value in inputs if value is not None and is_float(value.dtype)]
    return [y.astype(floats[0]) if operator != "Cast" and is_float(y.dtype) else y for y in outputs]
