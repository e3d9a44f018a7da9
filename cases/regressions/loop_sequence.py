"""An RNN-T export carries a sequence through a Loop that appends to it."""

from typing import Any

import numpy as np

from conformance.authoring import Draw, Example, family, model


@family(
    "regressions/loop-sequence",
    start=("empty", "filled"),
    trips=(0, 1, 30),
    result=("sequence", "concatenated"),
    count=("runtime_count", "constant_count"),
    # The spec does not say what ConcatFromSequence makes of an empty sequence.
    where=lambda p: (p["start"], p["trips"], p["result"]) != ("empty", 0, "concatenated"),
    quick=lambda p: p["count"] == "runtime_count",
)
def loop_sequence(draw: Draw, start: str, trips: int, result: str, count: str) -> Example:
    runtime = count == "runtime_count"
    graph = f"""
    loop_sequence (float[3] x{", int64 trips" if runtime else ""})
        => ({"seq(float[3]) tokens" if result == "sequence" else "float[N,3] y"}) {{
        go = Constant <value = bool {{1}}> ()
        first = {"SequenceEmpty <dtype = 1> ()" if start == "empty" else "SequenceConstruct (x)"}
        tokens, last = Loop (trips, go, first, x) <body =
            step (int64 i, bool go_in, seq(float[3]) so_far, float[3] state)
            => (bool go_out, seq(float[3]) longer, float[3] next) {{
            go_out = Identity (go_in)
            next = Add (state, x)
            longer = SequenceInsert (so_far, next)
        }}>
        {"y = ConcatFromSequence <axis = 0, new_axis = 1> (tokens)" if result == "concatenated" else ""}
    }}"""

    def statement(x: np.ndarray, *_: np.ndarray) -> Any:
        tokens = [x * (i + 1) for i in range(start == "empty", trips + 1)]
        return tokens if result == "sequence" else np.stack(tokens)

    limit = {"trips": np.int64(trips)}
    inputs = {"x": draw.array([3]), **(limit if runtime else {})}
    return Example(model(graph, 13, {} if runtime else limit), [inputs], statement)
