"""Interpolation in NumPy."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

Fold = Callable[[np.ndarray, int], np.ndarray]


def tent(distance: np.ndarray) -> np.ndarray:
    return np.asarray(np.maximum(1 - np.abs(distance), 0))


def keys(distance: np.ndarray, a: float = -0.75) -> np.ndarray:
    """Keys' cubic convolution kernel."""
    d = np.abs(distance)
    return np.select([d <= 1, d < 2], [(a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d**3 - 5 * d**2 + 8 * d - 4)])


def sample(
    image: np.ndarray, places: Sequence[np.ndarray], mode: str = "linear", fold: Fold | None = None
) -> np.ndarray:
    """The values of a [C, *sizes] image at one array of coordinates per axis.

    A pixel outside the image is 0, unless `fold` maps its index into the image.
    """

    def neighbours(place: np.ndarray, size: int) -> list[tuple[np.ndarray, Any]]:
        if mode == "nearest":
            found: list[tuple[np.ndarray, Any]] = [(np.rint(place), 1)]
        else:
            kernel, offsets = (keys, range(-1, 3)) if mode == "cubic" else (tent, range(2))
            found = [(np.floor(place) + k, kernel(place - np.floor(place) - k)) for k in offsets]
        if fold:
            return [(fold(at.astype(int), size), weight) for at, weight in found]
        return [(at.astype(int) % size, weight * ((at >= 0) & (at < size))) for at, weight in found]

    corners = itertools.product(*map(neighbours, places, image.shape[1:]))
    terms: Any = (((..., *(at for at, _ in c)), math.prod(w for _, w in c)) for c in corners)
    return np.asarray(sum(image[where] * weight for where, weight in terms))


def source_coordinates(
    transform: str, length: int, count: int, scale: float, roi: Sequence[float] = (0, 1)
) -> np.ndarray:
    """Resize's `x_original` for each of `count` outputs along an axis of `length` inputs."""
    x = np.arange(count, dtype=np.float64)
    if transform in ("align_corners", "tf_crop_and_resize"):
        start, end = roi
        share = start + x * (end - start) / (count - 1) if count > 1 else x + (start + end) / 2
        return share * (length - 1)
    centred = (x + 0.5) / scale - 0.5
    return {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + length / 2 * (1 - count / (length * scale)),
        "pytorch_half_pixel": centred if count > 1 else x,
        "asymmetric": x / scale,
        "tf_half_pixel_for_nn": (x + 0.5) / scale,
    }[transform]


_NEAREST: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "round_prefer_floor": lambda at: np.ceil(at - 0.5),
    "round_prefer_ceil": lambda at: np.floor(at + 0.5),
    "floor": np.floor,
    "ceil": np.ceil,
}


def resize(
    x: np.ndarray,
    *,
    roi: np.ndarray | None = None,
    scales: np.ndarray | None = None,
    sizes: np.ndarray | None = None,
    axes: Sequence[int] | None = None,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    antialias: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
) -> np.ndarray:
    axes = axes or range(x.ndim)
    lengths = np.array([x.shape[axis] for axis in axes])
    if sizes is None:
        factors = np.asarray(scales)
        counts = np.floor(lengths * factors).astype(int)
    else:
        factors = sizes / lengths
        if keep_aspect_ratio_policy != "stretch":
            factors[:] = factors.min() if keep_aspect_ratio_policy == "not_larger" else factors.max()
        counts = np.floor(lengths * factors + 0.5).astype(int)
    cropping = coordinate_transformation_mode == "tf_crop_and_resize"
    outside = np.zeros([1] * x.ndim, bool)
    for i, (axis, length, count, scale) in enumerate(zip(axes, lengths, counts, factors, strict=True)):
        span = roi[i :: len(axes)].tolist() if cropping and roi is not None else [0, 1]
        if scale == 1 and span == [0, 1]:
            continue
        at = source_coordinates(coordinate_transformation_mode, length, count, scale, span)
        if mode == "nearest":
            x = x.take(np.clip(_NEAREST[nearest_mode](at), 0, length - 1).astype(int), axis)
        else:
            stretch = max(1, 1 / scale) if antialias else 1
            reach = math.ceil(2 * stretch) + length
            pixels = np.arange(-reach, length + reach)
            distances = (pixels - at[:, None]) / stretch
            weights = tent(distances) if mode == "linear" else keys(distances, cubic_coeff_a)
            if exclude_outside:
                weights *= (pixels >= 0) & (pixels < length)
            matrix = (weights / weights.sum(1, keepdims=True)) @ np.eye(length)[np.clip(pixels, 0, length - 1)]
            x = np.moveaxis(np.tensordot(matrix, x, (1, axis)), 0, axis)
        outside = outside | np.moveaxis(((at < 0) | (at > length - 1)).reshape(-1, *[1] * (x.ndim - 1)), 0, axis)
    return np.where(outside, extrapolation_value, x) if cropping else x
