"""Mul by a constant, then a Reshape whose target is computed, in a model that may carry no shapes."""

import numpy as np

from conformance.authoring import Draw, Example, family, model


@family(
    "regressions/computed-reshape",
    batch=("static", "symbolic"),
    factor=("per_channel", "scalar"),
    shapes=("bare", "value_info"),
    quick=True,
)
def computed_reshape(draw: Draw, batch: str, factor: str, shapes: str) -> Example:
    n, sizes = ("2", [2]) if batch == "static" else ("N", [2, 3])
    k = draw.array([4, 1, 1] if factor == "per_channel" else [], "f32", 1.5, 4)
    graph = f"""
    computed_reshape (float[{n},4,3,5] x) => (float[{n},4,15] y) {{
        h = Relu (x)
        m = Mul (h, k)
        dims = Shape (m)
        zero = Constant <value = int64 {{0}}> ()
        n = Gather (dims, zero)
        head = Unsqueeze <axes = [0]> (n)
        tail = Constant <value = int64[2] {{4, -1}}> ()
        target = Concat <axis = 0> (head, tail)
        y = Reshape (m, target)
    }}"""
    return Example(
        model(graph, 11, {"k": k}, value_info=shapes == "value_info"),
        [{"x": draw.array([size, 4, 3, 5])} for size in sizes],
        lambda x: (np.maximum(x, 0) * k).reshape(-1, 4, 15),
    )
