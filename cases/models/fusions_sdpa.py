"""Scaled dot-product attention on queries, keys and values that are already split into heads."""

from ._builder import Graph, Tensor
from ._patterns import alternatives

_HEADS = "N 2 4 4"


def _scores(g: Graph, q: Tensor, keys: str = _HEADS) -> Tensor:
    return q @ g.input(keys, -1, 1).transpose(0, 1, 3, 2)


def _mixed(g: Graph, scores: Tensor, values: str = _HEADS) -> Tensor:
    return g.Softmax(scores, axis=-1) @ g.input(values, -1, 1)


def _window_biases(g: Graph, q: Tensor, second: str = "2 2 2 2 1 2") -> Tensor:
    """Adds a bias for the row and one for the column of each key in a window, as Segment Anything does."""
    grid = _scores(g, q).reshape(2, 2, 2, 2, 2, 2)
    return _mixed(g, (grid + g.input("2 2 2 2 2 1") + g.input(second)).reshape(2, 2, 4, 4))


alternatives(
    "sdpa",
    _HEADS,
    lambda g, q: _mixed(g, _scores(g, q) * 0.5 + g.input("N 1 4 4")),
    scale_per_head=lambda g, q: _mixed(g, _scores(g, q) * g.factor(2, 1, 1)),
    scale_per_key=lambda g, q: _mixed(g, _scores(g, q) * g.factor(4)),
    mask_per_query=lambda g, q: _mixed(g, _scores(g, q) + g.input("4 1")),
    mask_subtracted=lambda g, q: _mixed(g, g.input("N 1 4 4") - _scores(g, q)),
    shared_keys=lambda g, q: _mixed(g, _scores(g, q, "1 1 4 4"), "1 2 4 4"),
    queries_transposed=lambda g, q: _mixed(g, _scores(g, q.transpose(0, 1, 3, 2))),
    keys_flipped=lambda g, q: _mixed(g, q @ g.input("N 4 4 2", -1, 1).transpose(0, 3, 2, 1)),
    values_first=lambda g, q: g.input(_HEADS, -1, 1) @ g.Softmax(_scores(g, q), axis=-1),
    window_biases=_window_biases,
    window_bias_shared=lambda g, q: _window_biases(g, q, "2"),
)
