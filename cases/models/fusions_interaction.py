"""The pairwise products of feature vectors in a DLRM recommender, for which runtimes have one kernel."""

import numpy as np

from conformance.authoring import Draw, Example, family

from ._builder import Graph
from ._quantization import Grid

_FEATURES = 27
_PAIRS = {"lower": np.tril_indices(_FEATURES, -1), "upper": np.triu_indices(_FEATURES, 1)}
_GRID = Grid(1 / 4, 0, "i8")


@family(
    "models/feature_interaction",
    form=("lower", "upper", "features_interleaved", "quantized"),
)
def feature_interaction(draw: Draw, form: str) -> Example:
    """The result is the first feature, and then the product of each pair. The `lower` form is the usual one.

    The features are multiples of 1/2, so every product is exact and lies on the grid that quantizes it.
    """
    g = Graph(draw)
    features = [g.input("2 4", -3, 3, "i32", lambda drawn: (drawn / 2).astype(np.float32)) for _ in range(_FEATURES)]
    joined = g.Concat(*features, axis=1)
    if form == "features_interleaved":
        columns = joined.reshape(2, 4, _FEATURES)
        products = columns.transpose(0, 2, 1) @ columns
    else:
        rows = joined.reshape(2, _FEATURES, 4)
        products = rows @ rows.transpose(0, 2, 1)
    first, second = _PAIRS["upper" if form == "upper" else "lower"]
    pairs = g.Gather(products.transpose(1, 2, 0).reshape(-1, 2), (first * _FEATURES + second).astype(np.int64), axis=0)
    result = g.Concat(features[0], pairs.transpose(1, 0), axis=1)
    return g.example(_GRID.quantize(result) if form == "quantized" else result)
