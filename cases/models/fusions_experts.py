"""A mixture of experts in which every expert sees every token, so that a runtime may skip those without weight."""

import numpy as np

from conformance.authoring import Draw, Example, family

from ._builder import Graph, Tensor
from ._layers import swish

_EXPERTS, _WIDTH = 4, 16


def _projected(x: Tensor, quantized: bool) -> Tensor:
    g, shape = x.graph, (_EXPERTS, _WIDTH, _WIDTH)
    if quantized:
        weight = g.constant(g.draw.array(shape, "i8", -7, 7)).cast("f32")
        weight = weight * g.uniform(_EXPERTS, _WIDTH, 1, low=1 / 32, high=1 / 16)
    else:
        weight = g.weight(*shape)
    return x @ weight.transpose(0, 2, 1)


@family(
    "models/experts",
    form=("plain", "quantized", "others_keep_weight"),
    shapes=("symbolic", "static"),
    pr=lambda p: p["shapes"] == "symbolic",
)
def experts(draw: Draw, form: str, shapes: str) -> Example:
    """Each token chooses two experts. In the last form, the other two have a small weight in place of 0."""
    g, quantized = Graph(draw, symbolic=shapes == "symbolic"), form == "quantized"
    tokens = g.input(f"1 T {_WIDTH}", -1, 1).reshape(-1, _WIDTH)
    copies = g.Tile(tokens, [_EXPERTS, 1]).reshape(_EXPERTS, -1, _WIDTH)
    results = _projected(swish(_projected(copies, quantized)) * _projected(copies, quantized), quantized)
    chosen = g.input("T 1", 0, 3, "i64", lambda first: np.hstack([first, (first + 1) % _EXPERTS]))
    chosen.dims = [chosen.dims[0], 2] if chosen.dims else None
    rest = g.Expand(
        g.constant(0.125 * (form == "others_keep_weight")), g.Concat(g.Shape(tokens, end=1), [_EXPERTS], axis=0)
    )
    shares = g.ScatterElements(rest, chosen, g.input("T 2", 0.25, 0.75), axis=1).transpose(1, 0)
    weighted = results.reshape(_EXPERTS, 1, -1, _WIDTH) * g.Unsqueeze(shares.reshape(_EXPERTS, 1, -1), axes=[3])
    return g.example(g.ReduceSum(weighted, axes=[0], keepdims=0))
