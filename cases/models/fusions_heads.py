"""Attention whose two heads are computed apart and summed after their projections, which runtimes pack into one."""

from conformance.authoring import Draw, Example, family

from ._builder import Graph, Tensor

_FORMS = ("plain", "rotary", "cached", "quantized", "rank4", "softmax_axes_differ")


def _matrix(g: Graph, quantized: bool) -> Tensor:
    if not quantized:
        return g.weight(4, 4)
    stored, zero = (g.constant(g.draw.array(shape, "u8", 120, 127)).cast("f32") for shape in ([4, 4], [1, 4]))
    return (stored - zero) * g.uniform(1, 4, low=1 / 16, high=1 / 8)


def _rotated(x: Tensor) -> Tensor:
    g, x = x.graph, x.reshape(1, 1, 3, 4)
    first, second = g.Split(x, split=[2, 2], axis=-1)
    return x * g.uniform(1, 1, 3, 4) + g.Concat(g.Neg(second), first, axis=-1) * g.uniform(1, 1, 3, 4)


def _head(x: Tensor, mask: Tensor, form: str, axis: int) -> Tensor:
    g = x.graph
    q, k, v = (x @ g.weight(4, 4) + g.uniform(4) for _ in range(3))
    if form == "rotary":
        q, k, v = _rotated(q), _rotated(k), v.reshape(1, 1, 3, 4)
    else:
        q, k, v = (g.Unsqueeze(each, axes=[1]) for each in (q, k, v))
    if form == "cached":
        k, v = (g.Concat(g.input("1 1 2 4"), each, axis=2) for each in (k, v))
    mixed = g.Softmax(q @ k.transpose(0, 1, 3, 2) * 0.5 + mask, axis=axis) @ v
    return (mixed if form == "rank4" else mixed.reshape(1, 3, 4)) @ _matrix(g, form == "quantized")


@family("models/unrolled_heads", form=_FORMS)
def unrolled_heads(draw: Draw, form: str) -> Example:
    g = Graph(draw)
    x, mask = g.input("1 3 4", -1, 1), g.input("1 1 3 5" if form == "cached" else "1 1 3 3")
    return g.example(_head(x, mask, form, -1) + _head(x, mask, form, -2 if form == "softmax_axes_differ" else -1))
