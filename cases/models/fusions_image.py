"""Layers of image networks that runtimes fuse where their blocked layouts do not apply."""

from collections.abc import Sequence

from ._builder import END, Graph, Tensor
from ._layers import clip, conv
from ._patterns import alternatives, pattern

_ROW_BY_ROW = ((0, 0), (0, 1), (1, 0), (1, 1))


@pattern(
    "space_to_depth_sliced",
    weights=False,
    oldest=11,
    degenerate="none",
    column_by_column={"starts": ((0, 0), (1, 0), (0, 1), (1, 1))},
    rotated_order={"starts": ((0, 1), (1, 0), (1, 1), (0, 0))},
    repeated_corner={"starts": ((0, 0), (0, 1), (1, 0), (1, 0))},
    cropped={"end": 4},
)
def space_to_depth_sliced(g: Graph, starts: Sequence[tuple[int, int]] = _ROW_BY_ROW, end: int = END) -> Tensor:
    """Every second pixel from each of four corners becomes a group of channels, as in YOLO's focus layer."""
    x = g.input("N 2 6 8")
    return g.Concat(*(g.Slice(x, start, [end, end], [2, 3], [2, 2]) for start in starts), axis=1)


def _grouped(x: Tensor, bias: bool = True) -> Tensor:
    """Returns a convolution whose groups of three channels fit no vector width."""
    return conv(x, 6, group=2, bias=bias)


alternatives(
    "grouped_conv_residual",
    "N 6 4 5",
    lambda g, x: g.Relu(_grouped(x) + g.input("N 6 4 5")),
    taps=2,
    degenerate="plain",
    own_input=lambda g, x: g.LeakyRelu(_grouped(y := g.Neg(x)) + y, alpha=0.25),
    skip_read_later=lambda g, x: clip((skip := g.Neg(x)) + _grouped(x), -0.5, 1.25) - skip,
    two_convs=lambda g, x: g.HardSigmoid(_grouped(x, bias=False) + _grouped(x), alpha=0.375),
    skip_broadcasts=lambda g, x: g.Relu(_grouped(x) + g.input("N 6 1 5")),
)
