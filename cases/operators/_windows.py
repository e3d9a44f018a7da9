"""Sliding windows in NumPy. Arguments are the inputs and attributes of the ONNX operators."""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Ints = Sequence[int] | None


@dataclass(frozen=True)
class Axis:
    """How a window moves along one spatial axis."""

    size: int
    kernel: int
    stride: int
    dilation: int
    begin: int
    end: int
    ceil: bool = False

    @property
    def slack(self) -> int:
        """How far the window can move inside the padded input."""
        return self.size + self.begin + self.end - (self.kernel - 1) * self.dilation - 1

    @property
    def overhangs(self) -> bool:
        """Whether rounding up gives a last window that starts past the input."""
        return self.ceil and -(-self.slack // self.stride) * self.stride >= self.size + self.begin

    @property
    def count(self) -> int:
        steps = -(-self.slack // self.stride) if self.ceil else self.slack // self.stride
        return steps + 1 - self.overhangs

    def positions(self, tap: int) -> np.ndarray:
        """Where one element of the kernel lies in the input, for each window."""
        return np.arange(self.count) * self.stride + tap * self.dilation - self.begin


def _halves(total: int, auto_pad: str) -> tuple[int, int]:
    begin = total // 2 if auto_pad == "SAME_UPPER" else total - total // 2
    return begin, total - begin


def window_axes(
    sizes: Sequence[int],
    kernel_shape: Sequence[int],
    *,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    ceil_mode: int = 0,
) -> list[Axis]:
    axes = []
    for i, (size, kernel) in enumerate(zip(sizes, kernel_shape, strict=True)):
        stride, dilation = strides[i] if strides else 1, dilations[i] if dilations else 1
        begin, end = pads[i :: len(sizes)] if pads else (0, 0)
        if auto_pad.startswith("SAME"):
            needed = (-(-size // stride) - 1) * stride + (kernel - 1) * dilation + 1
            begin, end = _halves(max(needed - size, 0), auto_pad)
        axes.append(Axis(size, kernel, stride, dilation, begin, end, bool(ceil_mode) and auto_pad == "NOTSET"))
    return axes


def taps(axes: Sequence[Axis]) -> Iterator[tuple[int, ...]]:
    """The elements of the kernel, in row-major order."""
    return itertools.product(*(range(axis.kernel) for axis in axes))


def patches(x: np.ndarray, axes: Sequence[Axis], fill: Any = 0) -> np.ndarray:
    """Every window's content, as [N, C, kernel elements, *output]."""
    padded = np.pad(x, [(0, 0), (0, 0), *((a.begin, a.end + a.stride) for a in axes)], constant_values=fill)
    grids = (np.ix_(*(a.positions(k) + a.begin for a, k in zip(axes, tap, strict=True))) for tap in taps(axes))
    return np.stack([padded[:, :, *grid] for grid in grids], axis=2)


def weighted(columns: np.ndarray, w: np.ndarray, b: np.ndarray | None, group: int) -> np.ndarray:
    """The product of a convolution's weights with `patches`, plus the bias."""
    batch, output = columns.shape[0], columns.shape[3:]
    rows = w.reshape(group, len(w) // group, math.prod(w.shape[1:]))
    y = rows @ columns.reshape(batch, group, rows.shape[2], math.prod(output))
    return _biased(y.reshape(batch, len(w), *output), b)


def _biased(y: np.ndarray, b: np.ndarray | None) -> np.ndarray:
    return y if b is None else y + b.reshape(-1, *[1] * (y.ndim - 2))


def conv(
    x: np.ndarray,
    w: np.ndarray,
    b: np.ndarray | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = None,
    **window: Any,
) -> np.ndarray:
    return weighted(patches(x, window_axes(x.shape[2:], kernel_shape or w.shape[2:], **window)), w, b, group)


def overlap_add(columns: np.ndarray, axes: Sequence[Axis]) -> np.ndarray:
    """The transpose of `patches`: each window's content is added to the place that it covers."""
    spans = [max(a.size + a.begin, (n - 1) * a.stride + a.kernel * a.dilation) for a, n in _counts(columns, axes)]
    y = np.zeros((*columns.shape[:2], *spans), columns.dtype)
    for i, tap in enumerate(taps(axes)):
        places = (
            np.arange(n) * a.stride + k * a.dilation for (a, n), k in zip(_counts(columns, axes), tap, strict=True)
        )
        where: Any = (..., *np.ix_(*places))
        y[where] += columns[:, :, i]
    return y[:, :, *(slice(a.begin, a.begin + a.size) for a in axes)]


def _counts(columns: np.ndarray, axes: Sequence[Axis]) -> Iterator[tuple[Axis, int]]:
    return zip(axes, columns.shape[3:], strict=True)


def conv_transpose(
    x: np.ndarray,
    w: np.ndarray,
    b: np.ndarray | None = None,
    *,
    group: int = 1,
    kernel_shape: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    auto_pad: str = "NOTSET",
    output_padding: Ints = None,
    output_shape: Ints = None,
) -> np.ndarray:
    """An odd total padding is split as from opset 11."""
    batch, channels, *sizes = x.shape
    axes = []
    for i, (size, kernel) in enumerate(zip(sizes, kernel_shape or w.shape[2:], strict=True)):
        stride, dilation = strides[i] if strides else 1, dilations[i] if dilations else 1
        full = stride * (size - 1) + (output_padding[i] if output_padding else 0) + (kernel - 1) * dilation + 1
        begin, end = pads[i :: len(sizes)] if pads else (0, 0)
        if output_shape or auto_pad.startswith("SAME"):
            begin, end = _halves(max(full - (output_shape[i] if output_shape else size * stride), 0), auto_pad)
            end = full - begin - (output_shape[i] if output_shape else size * stride)
        axes.append(Axis(full - begin - end, kernel, stride, dilation, begin, end))
    rows = w.reshape(group, channels // group, math.prod(w.shape[1:])).transpose(0, 2, 1)
    columns = rows @ x.reshape(batch, group, channels // group, math.prod(sizes))
    return _biased(overlap_add(columns.reshape(batch, group * w.shape[1], math.prod(w.shape[2:]), *sizes), axes), b)


def _lowest(x: np.ndarray) -> float:
    return np.iinfo(x.dtype).min if x.dtype.kind in "iu" else -np.inf


def max_pool(x: np.ndarray, *, kernel_shape: Sequence[int], **window: Any) -> np.ndarray:
    return np.asarray(patches(x, window_axes(x.shape[2:], kernel_shape, **window), _lowest(x)).max(axis=2))


def max_pool_indices(
    x: np.ndarray, *, kernel_shape: Sequence[int], storage_order: int = 0, **window: Any
) -> np.ndarray:
    """MaxPool's second output. `storage_order` applies to the spatial axes."""
    axes = window_axes(x.shape[2:], kernel_shape, **window)
    plane = np.arange(math.prod(x.shape[2:])).reshape(x.shape[2:], order="F" if storage_order else "C")
    places = np.add.outer(np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2]) * plane.size, plane)
    best = patches(x.astype(np.float64), axes, -np.inf).argmax(axis=2, keepdims=True)
    return np.take_along_axis(patches(places, axes), best, axis=2)[:, :, 0]


def average_pool(
    x: np.ndarray, *, kernel_shape: Sequence[int], count_include_pad: int = 0, **window: Any
) -> np.ndarray:
    """What `ceil_mode` adds beyond the pads is never counted."""
    axes = window_axes(x.shape[2:], kernel_shape, **window)
    divisor = np.ones((), x.dtype)
    for a in axes:
        low, high = (-a.begin, a.size + a.end) if count_include_pad else (0, a.size)
        places = np.array([a.positions(k) for k in range(a.kernel)])
        divisor = np.multiply.outer(divisor, ((low <= places) & (places < high)).sum(axis=0).astype(x.dtype))
    return np.asarray(patches(x, axes).sum(axis=2) / divisor)


def lp_pool(x: np.ndarray, *, kernel_shape: Sequence[int], p: int = 2, **window: Any) -> np.ndarray:
    return np.asarray(patches(np.abs(x) ** p, window_axes(x.shape[2:], kernel_shape, **window)).sum(axis=2) ** (1 / p))
