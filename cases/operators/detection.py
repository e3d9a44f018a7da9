"""Pools over regions of interest, and NonMaxSuppression."""

import math
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, operator

from ._sampling import sample

SCALES = {"unscaled": None, "scaled": 0.25}


def _max_roi_pool(x: np.ndarray, rois: np.ndarray, pooled_shape: list[int], spatial_scale: float = 1) -> np.ndarray:
    y = np.zeros((len(rois), x.shape[1], *pooled_shape))
    for pooled, roi in zip(y, rois, strict=True):
        left, top, right, bottom = (roi[1:] * spatial_scale).astype(int)
        region = x[int(roi[0]), :, top : bottom + 1, left : right + 1]
        rows, columns = pooled_shape
        pooled[:] = region.reshape(len(region), rows, region.shape[1] // rows, columns, -1).max(axis=(2, 4))
    return y


@operator("MaxRoiPool", _max_roi_pool, bins={"bins": [2, 3], "onebin": [1, 1]}, scale=SCALES)
def max_roi_pool(c: Context, bins: list[int], scale: float | None) -> Call:
    # The spec says nothing on rounding, so each bin is a whole number of pixels.
    x, (count,) = c.tensor("A 3 H W", -4, 2), c.shape("D")
    starts = c.draw.array([count, 2], "i32", 0, 2)
    ends = starts + c.draw.array([count, 2], "i32", 1, 2) * [3, 2] - 1
    rois = np.column_stack([np.arange(1, count + 1) % x.shape[0], np.hstack([starts, ends]) / (scale or 1)])
    return c.call(x, c.data(rois), pooled_shape=bins, spatial_scale=scale)


@max_roi_pool.invalid("rois", "a region has five values", shown_by="shape", spec="MaxRoiPool, input rois")
def max_roi_pool_rois(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 2 5 6"), c.data([[0, 0, 1, 3] if broken else [0, 0, 1, 3, 4]]), pooled_shape=[2, 2])


@max_roi_pool.invalid("input_rank", "the input must have rank 4", shown_by="node")
def max_roi_pool_input_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 2 5" if broken else "1 2 5 6"), c.data([[0, 0, 1, 3, 4]]), pooled_shape=[2, 2])


@max_roi_pool.invalid("bins_length", "pooled_shape must have two values", shown_by="node")
def max_roi_pool_bins_length(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 2 5 6"), c.data([[0, 0, 1, 3, 4]]), pooled_shape=[2, 2, 2] if broken else [2, 2])


@max_roi_pool.invalid("zero_bins", "pooled_shape must be positive", shown_by="node")
def max_roi_pool_zero_bins(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 2 5 6"), c.data([[0, 0, 1, 3, 4]]), pooled_shape=[2, 0 if broken else 2])


def _roi_align(
    x: np.ndarray,
    rois: np.ndarray,
    batch_indices: np.ndarray,
    *,
    version: int,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    coordinate_transformation_mode: str = "half_pixel",
) -> np.ndarray:
    def points(start: float, end: float, bins: int) -> np.ndarray:
        count = bins * (sampling_ratio or math.ceil((end - start) / bins))
        return (start + (np.arange(count) + 0.5) * (end - start) / count).reshape(bins, -1)

    shift = 0.5 if version >= 16 and coordinate_transformation_mode == "half_pixel" else 0
    y = np.zeros((len(rois), x.shape[1], output_height, output_width))
    for pooled, (left, top, right, bottom), image in zip(y, rois * spatial_scale - shift, batch_indices, strict=True):
        rows, columns = points(top, bottom, output_height), points(left, right, output_width)
        values = sample(x[image], np.broadcast_arrays(rows[:, :, None, None], columns))
        pooled[:] = values.max(axis=(2, 4)) if mode == "max" else values.mean(axis=(2, 4))
    return y


@operator(
    "RoiAlign",
    _roi_align,
    mode={"default": None, "avg": "avg", "max": "max"},
    bins={"bins": {"output_height": 2, "output_width": 3}, "onebin": {}},
    ratio={"adaptive": None, "ratio2": 2},
    scale=SCALES,
    transform={"usual": None, "half_pixel": "half_pixel", "output_half_pixel": "output_half_pixel"},
    regions={"regions": "D", "noregions": "0"},
)
def roi_align(
    c: Context,
    mode: str | None,
    bins: dict[str, Any],
    ratio: int | None,
    scale: float | None,
    transform: str | None,
    regions: str,
) -> Call:
    # Regions stay inside the image and are larger than a pixel: the spec is silent on the others.
    x, (count,) = c.tensor("A 3 H W", *((0.25, 4) if mode == "max" else (-2, 2))), c.shape(regions)
    if mode == "max":
        # ONNX's own test takes the maximum of weighted neighbours. Positive values at pixel centres suit both.
        ratio = ratio or 2
        shifted = c.version >= 16 and transform != "output_half_pixel"
        starts = c.draw.array([count, 2], "i32", 1, 2) - (0 if shifted else 0.5)
        extents = np.array([bins.get("output_width", 1), bins.get("output_height", 1)]) * ratio
    else:
        starts = c.draw.array([count, 2], "i32", 4, 10) / 8
        extents = np.column_stack(
            [c.draw.among(sizes, [count]) for sizes in ([1.5, 3.5, 4.25, 5.5], [1.25, 2.5, 3.75])]
        )
    return c.call(
        x,
        c.data(np.hstack([starts, starts + extents]) / (scale or 1)),
        c.data(np.arange(1, count + 1) % x.shape[0], dtype="i64"),
        mode=mode,
        sampling_ratio=ratio,
        spatial_scale=scale,
        coordinate_transformation_mode=transform,
        **bins,
    )


def _small_roi_align(c: Context, indices: list[Any], x: str = "2 2 5 6", **attributes: Any) -> Call:
    rois = c.data([[1, 1, 3.5, 2.5], [0.5, 1.5, 4, 3]])
    return c.call(c.tensor(x), rois, c.data(indices, dtype="i64"), **attributes)


@roi_align.invalid("count", "each region has one batch index", shown_by="shape")
def roi_align_count(c: Context, broken: bool) -> Call:
    return _small_roi_align(c, [1, 0, 1] if broken else [1, 0])


@roi_align.invalid("mode", "mode must be avg or max", shown_by="node", spec="RoiAlign, attribute mode")
def roi_align_mode(c: Context, broken: bool) -> Call:
    return _small_roi_align(c, [1, 0], mode="min" if broken else "avg")


@roi_align.invalid(
    "transform_name",
    "coordinate_transformation_mode must be half_pixel or output_half_pixel",
    shown_by="node",
    spec="RoiAlign, attribute coordinate_transformation_mode",
)
def roi_align_transform_name(c: Context, broken: bool) -> Call:
    return _small_roi_align(c, [1, 0], coordinate_transformation_mode="asymmetric" if broken else "half_pixel")


@roi_align.invalid("input_rank", "the input must have rank 4", shown_by="node")
def roi_align_input_rank(c: Context, broken: bool) -> Call:
    return _small_roi_align(c, [1, 0], "2 2 5 6 2" if broken else "2 2 5 6")


@roi_align.invalid("indices_rank", "batch_indices must have rank 1", shown_by="node")
def roi_align_indices_rank(c: Context, broken: bool) -> Call:
    return _small_roi_align(c, [[1, 0], [0, 1]] if broken else [1, 0])


@roi_align.invalid("region_length", "a region has four values", shown_by="shape", spec="RoiAlign, input rois")
def roi_align_region_length(c: Context, broken: bool) -> Call:
    rois = c.data([[0, 1, 1, 3.5, 2.5] if broken else [1, 1, 3.5, 2.5]])
    return c.call(c.tensor("1 2 5 6"), rois, c.data([0], dtype="i64"))


def _non_max_suppression(
    boxes: np.ndarray,
    scores: np.ndarray,
    max_output_boxes_per_class: Any = 0,
    iou_threshold: Any = 0,
    score_threshold: Any = -np.inf,
    center_point_box: int = 0,
) -> np.ndarray:
    first, second = boxes[..., :2], boxes[..., 2:]
    if center_point_box:
        first, second = first - second / 2, first + second / 2
    selected: list[tuple[int, int, int]] = []
    for batch, (low, high) in enumerate(zip(np.minimum(first, second), np.maximum(first, second), strict=True)):
        areas = (high - low).prod(-1)
        shared = (np.minimum(high, high[:, None]) - np.maximum(low, low[:, None])).clip(0).prod(-1)
        overlaps = shared / (areas + areas[:, None] - shared) > iou_threshold
        for kind, values in enumerate(scores[batch]):
            kept: list[int] = []
            for box in np.argsort(-values):
                wanted = len(kept) < max_output_boxes_per_class and values[box] >= score_threshold
                if wanted and not overlaps[box, kept].any():
                    kept.append(box)
            selected += [(batch, kind, box) for box in kept]
    return np.array(selected, np.int64).reshape(-1, 3)


@operator(
    "NonMaxSuppression",
    _non_max_suppression,
    shape={"batches": "A B W", "single": "1 1 W", "manyboxes": "1 2 V", "noboxes": "A B 0"},
    form={name: name for name in ("corners", "flipped", "centers")},
    limit={"limit": 4, "nolimit": None, "limit0": 0, "hugelimit": 2**63 - 1},
    # No ratio of these small areas is close to 0.371. One pair of boxes has exactly 0.5.
    iou={"iou": 0.371, "noiou": None, "iou_equal": 0.5},
    score={"score": (0, 0.3), "noscore": (-0.75, None), "negativescore": (-0.75, -0.4), "allbelow": (0, 2)},
    rank={"scalars": 0, "vectors": 1},
)
def non_max_suppression(
    c: Context, shape: str, form: str, limit: int | None, iou: float | None, score: tuple[float, Any], rank: int
) -> Call:
    def option(value: float | None, dtype: str) -> Any:
        # ONNX's own tests give these scalars the shape [1].
        return None if value is None else c.parameter(np.reshape(value, [1] * rank), dtype=dtype)

    batches, classes, count = c.shape(shape)
    low, extent = c.draw.array([batches, count, 2], "i32", -1, 1), c.draw.array([batches, count, 2], "i32", 2, 5)
    if iou == 0.5:
        low[:, 1:2], extent[:, :1], extent[:, 1:2] = low[:, :1], (2, 4), (4, 4)
    high = low + extent
    if form == "flipped":
        flips = c.draw.array(low.shape, "bool")
        low, high = np.where(flips, high, low), np.where(flips, low, high)
    boxes = np.concatenate([low + extent / 2, extent] if form == "centers" else [low, high], axis=-1)
    ranks = np.reshape([c.draw.permutation(count) for _ in range(batches * classes)], (batches, classes, count))
    offset, threshold = score
    return c.call(
        c.data(boxes),
        c.data((2 * ranks + 1) / (1 << (2 * count - 1).bit_length()) + offset),
        max_output_boxes_per_class=option(limit, "i64"),
        iou_threshold=option(iou, "f32"),
        score_threshold=option(threshold, "f32"),
        center_point_box=1 if form == "centers" else None,
    )


def _small_suppression(c: Context, scores: list[float], iou: float) -> Call:
    boxes = c.data([[[0, 0, 2, 2], [0, 0, 2, 3], [4, 4, 5, 6]]])
    return c.call(boxes, c.data([[scores]]), c.parameter(3, dtype="i64"), c.parameter(iou))


@non_max_suppression.invalid("count", "each box has one score per class", shown_by="shape")
def suppression_count(c: Context, broken: bool) -> Call:
    return _small_suppression(c, [0.5, 0.75] if broken else [0.5, 0.75, 0.25], 0.5)


@non_max_suppression.invalid("iou", "iou_threshold must be from 0 to 1", shown_by="value")
def suppression_iou(c: Context, broken: bool) -> Call:
    return _small_suppression(c, [0.5, 0.75, 0.25], 1.5 if broken else 0.5)
