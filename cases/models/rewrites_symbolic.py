"""Rewrites that rest on knowing that two unknown sizes are equal."""

from collections.abc import Callable

from conformance.authoring import Draw, Example, family

from ._builder import Graph, Tensor


def _sizes(x: Tensor, *axes: int) -> Tensor:
    return x.graph.Gather(x.graph.Shape(x), list(axes))


def _flat_product(g: Graph, x: Tensor, batch: tuple[int, int] = (0, 1)) -> Tensor:
    """Merges the two batch axes for a product, and then restores them in the order `batch`."""
    y = g.input("N M 4 T", -1, 1)
    left, right = (g.Reshape(each, g.Concat([-1], _sizes(each, 2, 3), axis=0)) for each in (x, y))
    return g.Reshape(left @ right, g.Concat(_sizes(x, *batch, 2), _sizes(y, 3), axis=0))


def _flat_dense(g: Graph, x: Tensor, kept: tuple[int, ...] = (0, 1, 2)) -> Tensor:
    return g.Reshape(x.reshape(-1, 4) @ g.weight(4, 3), g.Concat(_sizes(x, *kept), [3], axis=0))


def _masked(g: Graph, x: Tensor) -> Tensor:
    """Masks scores whose batch axes are merged, as BLOOM's attention does."""
    flat = g.Reshape(x, g.Concat([-1], _sizes(x, 2, 3), axis=0))
    scores = g.Reshape(flat + g.input("1 T 4"), g.Shape(x))
    shares = g.Softmax(g.Where(g.input("N 1 T 4", dtype="bool"), -4.0, scores), axis=-1)
    return g.Reshape(shares, g.Shape(flat))


def _expanded(g: Graph, x: Tensor) -> Tensor:
    y = g.ReduceSum(x, axes=[3], keepdims=0)
    return g.Expand(g.Relu(y), g.Max(g.Shape(y), [1, 1, 1]))


def _longest(g: Graph, x: Tensor) -> Tensor:
    size = _sizes(x, 2)
    return g.Expand(x, g.Concat(g.Max(g.Max(size, _sizes(g.input("S"), 0)), size), [1, 1, 1, 1], axis=0))


_FORMS: dict[str, Callable[[Graph, Tensor], Tensor]] = {
    "dense": _flat_dense,
    "dense_axes_swapped": lambda g, x: _flat_dense(g, x, (1, 0, 2)),
    "product": _flat_product,
    "product_axes_swapped": lambda g, x: _flat_product(g, x, (1, 0)),
    "leading_size_kept": lambda g, x: g.Reshape(x, g.Concat(_sizes(x, 0), g.input("1", 2, 2, "i64"), [-1], axis=0)),
    "masked": _masked,
    "expanded": _expanded,
    "longest": _longest,
    "absolute": lambda g, x: g.Expand(x, g.Abs(g.Concat([-2], g.Shape(x), axis=0))),
    "absolute_difference": lambda g, x: g.Expand(x, g.Abs(g.Concat(_sizes(x, 0) - _sizes(x, 2), g.Shape(x), axis=0))),
    "shape_of_transposed": lambda g, x: g.Reshape(x, g.Shape(x.transpose(2, 0, 3, 1))),
    "shape_of_gathered": lambda g, x: g.Expand(g.input("1"), g.Shape(g.Gather(x, g.input("S", 0, 1, "i64"), axis=-3))),
}


@family(
    "models/equal_sizes",
    form=tuple(_FORMS),
    shapes=("symbolic", "static"),
    pr=lambda p: (p["shapes"] == "static") == p["form"].startswith("product"),
)
def equal_sizes(draw: Draw, form: str, shapes: str) -> Example:
    g = Graph(draw, symbolic=shapes == "symbolic")
    return g.example(_FORMS[form](g, g.input("N M T 4")))
