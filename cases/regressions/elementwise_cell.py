"""A recurrent cell of Sub, Mul and Add on rank-2 tensors, which some importers take only in four dims."""

import numpy as np

from conformance.authoring import Draw, Example, family, model


@family("regressions/elementwise-cell", rank=(2, 4), width=(8, 2048), quick=True)
def elementwise_cell(draw: Draw, rank: int, width: int) -> Example:
    row, one = ([1, size, 1, 1][:rank] for size in (width, 1))
    weights = draw.array([1, width], "f32", -2 / width, 2 / width)
    bias = draw.array([1], "f32", -1, 1)
    graph = f"""
    cell (float{row} x, float{row} state, float{one} count) => (float{row} new_state, float{one} new_count) {{
        change = Sub (x, state)
        flat = Flatten (change)
        score = Gemm <transB = 1> (flat, weights, bias)
        {"gate = Sigmoid (score)" if rank == 2 else "g = Sigmoid (score)  gate = Unsqueeze <axes = [2, 3]> (g)"}
        taken = Mul (gate, x)
        kept = Mul (count, state)
        new_state = Add (taken, kept)
        new_count = Add (gate, count)
    }}"""

    def statement(x: np.ndarray, state: np.ndarray, count: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        gate = 1 / (1 + np.exp(-((x - state).reshape(1, -1) @ weights.T + bias)))
        return gate * x + count * state, gate + count

    inputs = {"x": draw.array(row), "state": draw.array(row), "count": draw.array(one, "f32", 0.5, 2)}
    return Example(model(graph, 11, {"weights": weights, "bias": bias}), [inputs], statement)
