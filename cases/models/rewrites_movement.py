"""Operators that only move or repeat elements, which runtimes merge, reorder or drop."""

from ._builder import Graph, Tensor
from ._layers import mean
from ._patterns import alternatives, pattern

alternatives(
    "expand_consumers",
    "1 4 4",
    lambda g, x: g.Expand(x, [3, 4, 4]) @ g.input("3 4 4", -1, 1),
    weights=False,
    other_has_no_batch=lambda g, x: g.Expand(x, [3, 4, 4]) @ g.input("4 4", -1, 1),
    inner_axis=lambda g, x: g.Expand(g.input("1 4 1"), [1, 4, 4]) @ x,
    sub=lambda g, x: g.Expand(g.input("4 1"), [3, 4, 4]) - x,
    mul_adds_nothing=lambda g, x: g.Expand(x, [3, 4, 4]) * g.input("3 1 4"),
    repeated_concat=lambda g, x: g.Concat(x, x, x, axis=0),
    mean_of_new_axis=lambda g, x: mean(g.Unsqueeze(x, axes=[1]), 1, 3),
    mean_of_old_axis=lambda g, x: mean(g.Unsqueeze(x, axes=[1]), -1, keepdims=0),
)


def _frames(x: Tensor, *starts: int, second: Tensor | None = None) -> Tensor:
    """Stacks windows of 3 columns. The last is cut from `second`, if that is given."""
    sources = [x] * (len(starts) - 1) + [second or x]
    windows = (source.slice(1, start, start + 3) for source, start in zip(sources, starts, strict=True))
    return x.graph.Concat(*(window.reshape(-1, 1, 3) for window in windows), axis=1)


def _frames_of_two_parts(g: Graph, x: Tensor) -> Tensor:
    first, second = g.Split(x, split=[4, 4], axis=1)
    return _frames(first, 0, 1, second=second)


def _extreme(g: Graph, x: Tensor, operator: str = "ReduceMax", axis: int = 0) -> Tensor:
    stacked = g.Concat(*(g.Unsqueeze(part, axes=[0]) for part in (x, g.input("N 8"))), axis=0)
    return g.node(operator, stacked, axes=[axis], keepdims=0)


alternatives(
    "concat_neighbours",
    "N 8",
    lambda g, x: _frames(x, 0, 2, 4),
    weights=False,
    frames_from_end=lambda g, x: _frames(x, -4, -6, 1),
    frames_of_two_parts=_frames_of_two_parts,
    nested=lambda g, x: g.Concat(x, g.Concat(g.Neg(x), g.input("N 2"), axis=1), axis=1),
    maximum=_extreme,
    minimum_of_other_axis=lambda g, x: _extreme(g, x, "ReduceMin", 1),
)


def _resized(x: Tensor, axes: list[int], scales: list[float]) -> Tensor:
    return x.graph.Resize(
        x, scales=scales, axes=axes, coordinate_transformation_mode="asymmetric", nearest_mode="floor"
    )


def _picture(g: Graph, axes: list[int]) -> Tensor:
    """Drops the fourth channel of a picture of bytes, puts the channels first and doubles two axes."""
    return _resized(g.input("N 4 4 4", 0, 255, "u8").slice(3, 0, 3, 1).transpose(0, 3, 1, 2), axes, [2.0, 2.0])


@pattern(
    "resize_layouts",
    weights=False,
    axes_reversed={"axes": [2, 1]},
    picture={"picture": True, "axes": [2, 3]},
    picture_channels={"picture": True, "axes": [1, 2]},
)
def resize_layouts(g: Graph, picture: bool = False, axes: list[int] | None = None) -> Tensor:
    return _picture(g, axes) if picture and axes else _resized(g.Relu(g.input("N 4 4 4")), axes or [1, 2], [2.0, 4.0])
