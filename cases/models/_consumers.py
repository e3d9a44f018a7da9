"""The operators that take a computed size. Each reads `n`, an int64[1] of at least 1, and the input `w`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ._forms import Form


@dataclass(frozen=True)
class Consumer:
    operand: str
    """The type of `w`."""
    output: str
    nodes: str
    statement: Callable[[np.ndarray, int], Any]


CONSUMERS = {
    "expand": Consumer(
        "float[1,3]", "float[?,3]", "to = Concat<axis=0>(n, [3])  y = Expand(w, to)", lambda w, n: w.repeat(n, 0)
    ),
    # A size that feeds this must divide 120.
    "reshape": Consumer(
        "float[120]", "float[?,?]", "to = Concat<axis=0>(n, [-1])  y = Reshape(w, to)", lambda w, n: w.reshape(n, -1)
    ),
    "expand_one": Consumer(
        "float[1,3]", "float[?,3]", "to = Concat<axis=0>(n, [1])  y = Expand(w, to)", lambda w, n: w.repeat(n, 0)
    ),
    "fill": Consumer(
        "float[3]",
        "float[?,3]",
        "to = Concat<axis=0>(n, [3])  full = ConstantOfShape<value = float[1] {1.5}>(to)  y = Add(full, w)",
        lambda w, n: np.full((n, 3), 1.5) + w,
    ),
    "range": Consumer(
        "float",
        "float[?]",
        "limit = Squeeze(n, [0])  ramp = Range(0, limit, 1)  real = Cast<to=1>(ramp)  y = Add(real, w)",
        lambda w, n: np.arange(n) + w,
    ),
    "slice_end": Consumer("float[2,16]", "float[2,?]", "y = Slice(w, [0], n, [1])", lambda w, n: w[:, :n]),
    "slice_last": Consumer(
        "float[16,2]",
        "float[?,2]",
        "start = Mul(n, [-1])  y = Slice(w, start, [9223372036854775807])",
        lambda w, n: w[-n:],
    ),
    "pad": Consumer(
        "float[2,3]",
        "float[3,?]",
        "pads = Concat<axis=0>([1, 0, 0], n)  y = Pad(w, pads)",
        lambda w, n: np.pad(w, [(1, 0), (0, n)]),
    ),
    "tile": Consumer(
        "float[2,3]", "float[4,?]", "to = Concat<axis=0>([2], n)  y = Tile(w, to)", lambda w, n: np.tile(w, (2, n))
    ),
    # From one row, every output row is the same whatever the rounding.
    "resize": Consumer(
        "float[1,2,1,3]",
        "float[1,2,?,6]",
        """to = Concat<axis=0>([1, 2], n, [6])
        y = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(w, "", "", to)""",
        lambda w, n: w.repeat(n, 2).repeat(2, 3),
    ),
    "split": Consumer(
        "float[17,2]",
        "float[?,2]",
        "rest = Sub([17], n)  to = Concat<axis=0>(n, rest)  head, y = Split(w, to)",
        lambda w, n: w[n:],
    ),
    "topk": Consumer("float[16]", "float[?]", "y, places = TopK(w, n)", lambda w, n: np.sort(w)[::-1][:n]),
    "gather": Consumer("float[17,2]", "float[1,2]", "y = Gather(w, n)", lambda w, n: w[n : n + 1]),
    "onehot": Consumer(
        "float[2]",
        "float[2,?]",
        "y = OneHot([0, -1], n, w)",
        lambda w, n: np.where(np.eye(n)[[0, -1]], w[1], w[0]),
    ),
    "trilu": Consumer(
        "float[2,17]", "float[2,17]", "diagonal = Squeeze(n, [0])  y = Trilu(w, diagonal)", lambda w, n: np.triu(w, n)
    ),
    "divide": Consumer("float[3]", "float[3]", "real = Cast<to=1>(n)  y = Div(w, real)", lambda w, n: w / n),
}


def feeding(size: Form, consumer: Consumer) -> Form:
    """Joins a consumer to a form whose graph is `(inputs) nodes`, and whose statement gives n."""
    inputs, nodes = size.graph.removeprefix("(").split(")", 1)

    def statement(*values: Any) -> Any:
        assert size.statement
        return consumer.statement(values[-1], int(size.statement(*values[:-1])))

    graph = f"({inputs}, {consumer.operand} w) => ({consumer.output} y) {{ {nodes}  {consumer.nodes} }}"
    return replace(size, graph=graph, statement=statement, distinct=True)
