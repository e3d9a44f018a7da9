"""A condition with one element, whose dims are symbols. A test such as `x > 0` on a batch of one has that shape."""

import numpy as np

from conformance.authoring import Draw, Example, family, model

_DIMS = {"vector": "N", "matrix": "N,M", "beside_a_one": "1,N", "unnamed": "?"}
_READERS = {
    "if": """y = If(c) <then_branch = yes () => (float[3] a) { a = Neg(x) },
        else_branch = no () => (float[3] b) { b = Relu(x) }>""",
    "loop": """y = Loop(trips, c, x) <body = turn (int64 i, bool[DIMS] go, float[3] v) => (bool[DIMS] on, float[3] w) {
        on = Identity(go)  w = Neg(v) }>""",
}


@family("models/open_condition", reader=list(_READERS), dims=list(_DIMS), source=("input", "computed"))
def open_condition(draw: Draw, reader: str, dims: str, source: str) -> Example:
    is_input, shape = source == "input", [1] * len(_DIMS[dims].split(","))
    given, test = ("bool[DIMS] c", "") if is_input else ("float[DIMS] score", "c = Greater(score, zero)")
    graph = f"main (float[3] x, {given}) => (float[3] y) {{ {test}  {_READERS[reader]} }}".replace("DIMS", _DIMS[dims])
    constants = ({} if is_input else {"zero": np.float32(0)}) | ({"trips": np.int64(3)} if reader == "loop" else {})
    scores = [np.full(shape, score, np.float32) for score in (0.5, -0.5)]
    inputs = [{"x": draw.array([3])} | ({"c": score > 0} if is_input else {"score": score}) for score in scores]

    def statement(x: np.ndarray, condition: np.ndarray) -> np.ndarray:
        return -x if condition.item() > 0 else np.maximum(x, 0) if reader == "if" else x

    return Example(model(graph, 18, constants), inputs, statement)
