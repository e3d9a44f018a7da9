"""GridSample and AffineGrid."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, is_float, is_integer, operator

from ._geometry import RANKS, Attributes, pick
from ._sampling import sample


def _grid_sample(
    x: np.ndarray, grid: np.ndarray, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> np.ndarray:
    def border(index: np.ndarray, size: int) -> np.ndarray:
        return np.clip(index, 0, size - 1)

    def reflection(index: np.ndarray, size: int) -> np.ndarray:
        period = max(2 * (size - align_corners), 1)
        return np.asarray(np.minimum(index % period, period - index % period - 1 + align_corners))

    sizes = np.array(x.shape[2:])
    places = (grid[..., ::-1] * (sizes - align_corners) + sizes - 1) / 2
    fold = {"border": border, "reflection": reflection}.get(padding_mode)
    pairs = zip(x, np.moveaxis(places, -1, 1), strict=True)
    return np.array([sample(image, list(at), mode.removeprefix("bi"), fold) for image, at in pairs])


@operator(
    "GridSample",
    _grid_sample,
    mode={"default": None, "linear": "linear", "nearest": "nearest", "cubic": "cubic"},
    edges={
        "zeros": {},
        "border": {"padding_mode": "border"},
        "reflection": {"padding_mode": "reflection"},
        "zeros_corners": {"padding_mode": "zeros", "align_corners": 1},
        "border_corners": {"padding_mode": "border", "align_corners": 1},
        "reflection_corners": {"padding_mode": "reflection", "align_corners": 1},
    },
    rank=RANKS,
    reach={"near": 2, "far": 20, "ties": 0},
)
def grid_sample(c: Context, mode: str | None, edges: Attributes, rank: int, reach: int) -> Call:
    c.require(rank == 2 or c.version >= 20)
    # Integers are not interpolated: an error in the last bit would change the cast's result.
    c.require(is_float(c.dtype) or (is_integer(c.dtype) and mode == "nearest"))
    corners, shape = edges.get("align_corners", 0), c.shape(" ".join(["A", *"2CE"[-rank:], str(rank)]))
    if reach:
        sizes = np.array(c.shape(" ".join("BDH"[-rank:])))
        low, high = -reach, sizes - 1 + reach
        if mode == "cubic" and edges.get("padding_mode") == "border":
            low, high = 1, sizes - 2  # outside, either the location or each neighbour could be clamped
        pixels = low + c.draw.array(shape, "i32", 0, 9999) % (high - low + 1)
        places = pixels + c.draw.among([-0.3125, -0.1875, 0.125, 0.25], shape)
        # Far from the image, a half-precision coordinate has too few bits for the place within a pixel.
        c.require(reach == 2 or min(c.dtype.itemsize, c.type("T2", c.dtype).itemsize) >= 4)
    else:
        c.require(c.version >= 20 and mode is None)
        mode, sizes = "nearest", np.array([2, 4, 8][-rank:]) + corners
        places = c.draw.array(shape, "i32", 0, 9999) % (sizes - 1) + 0.5
    grid = np.rint((2 * places + 1 - sizes) / (sizes - corners) * 64)[..., ::-1] / 64  # exact in half precision
    if c.version < 20 and mode in ("linear", "cubic"):
        mode = f"bi{mode}"
    x = c.tensor([shape[0], 3, *sizes], *((-2, 2) if is_float(c.dtype) else (-100, 100)))
    return c.call(x, c.data(grid, dtype=c.type("T2", c.dtype if is_float(c.dtype) else "f32")), mode=mode, **edges)


@grid_sample.invalid("coordinates", "grid has one coordinate per spatial axis", shown_by="shape")
def grid_sample_coordinates(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 2 4 5"), c.tensor("1 3 3 3" if broken else "1 3 3 2", -0.5, 0.5))


@grid_sample.invalid("batch", "X and grid have the same batch size", shown_by="shape")
def grid_sample_batch(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 2 4 5"), c.tensor("3 3 3 2" if broken else "2 3 3 2", -0.5, 0.5))


@grid_sample.invalid("ranks", "X and grid have the same rank", shown_by="node")
def grid_sample_ranks(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("1 2 4 5 3" if broken else "1 2 4 5"), c.tensor("1 3 3 2", -0.5, 0.5))


def _affine_grid(theta: np.ndarray, size: np.ndarray, align_corners: int = 0) -> np.ndarray:
    lines = [(2 * np.arange(n) + 1 - n) / (n - align_corners) for n in size[2:]]
    points = np.stack([*np.meshgrid(*lines, indexing="ij")[::-1], np.ones(size[2:])], axis=-1)
    return np.asarray(np.einsum("nij,...j->n...i", theta, points))


@operator(
    "AffineGrid",
    _affine_grid,
    rank=pick(RANKS, "2d 3d"),
    align_corners={"edges": None, "corners": 1},
    width={"columns": "D", "onecolumn": "1"},
)
def affine_grid(c: Context, rank: int, align_corners: Any, width: str) -> Call:
    c.require(not (align_corners and width == "1"))  # one pixel cannot be at both -1 and 1
    size = c.shape(" ".join(["A", "3", *["C", "B", width][-rank:]]))
    return c.call(c.tensor([size[0], rank, rank + 1], -2, 2), c.ints(size), align_corners=align_corners)


@affine_grid.invalid("size", "size has four or five values", shown_by="node")
def affine_grid_size(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 2 3"), c.ints([2, 3, 4] if broken else [2, 3, 4, 5]))


@affine_grid.invalid("theta", "theta is [N, 2, 3] for a 2-D grid", shown_by="shape", spec="AffineGrid, input theta")
def affine_grid_theta(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 2 2" if broken else "2 2 3"), c.ints([2, 3, 4, 5]))


@affine_grid.invalid("size_rank", "size must have rank 1", shown_by="node")
def affine_grid_size_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 2 3"), c.ints([[2], [3], [4], [5]] if broken else [2, 3, 4, 5]))
