"""Concat and stacking must refuse operands that do not fit, whether import or only the run can see it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conformance.authoring import Broken, Draw, Example, family, model

RULES = {
    "dims": "the operands must agree in every dim but the one that they are joined on",
    "ranks": "the operands must have the same rank",
    "dtypes": "the operands must have the same type",
    "axis_high": "the axis must be below the result's rank",
    "axis_low": "the axis must not be below minus the result's rank",
}
JOINS = {
    "concat": "y = Concat <axis = {axis}> (p, q)",
    "stack": "u = Unsqueeze (p, one)  v = Unsqueeze (q, one)  y = Concat <axis = {axis}> (u, v)",
    "sequence_stack": "s = SequenceConstruct (p, q)  y = ConcatFromSequence <axis = {axis}, new_axis = 1> (s)",
}


def _is_quick(p: Mapping[str, Any]) -> bool:
    return p["known"] == "static" or p["fault"] in ("valid", "dims") or p["join"] == "concat"


@family(
    "regressions/concat",
    join=JOINS,
    fault=("valid", *RULES),
    known=("static", "symbolic", "rankless"),
    where=lambda p: (p["fault"], p["known"]) != ("dtypes", "rankless"),
    quick=_is_quick,
)
def concat(draw: Draw, join: str, fault: str, known: str) -> Example:
    rank = 4 if join == "concat" else 5
    axis = {"axis_high": rank, "axis_low": -rank - 1}.get(fault, 1)
    a = draw.array([1, 7, 8, 6])
    b = draw.array(
        {"dims": [1, 7, 4, 3], "ranks": [1, 7, 8]}.get(fault, a.shape), "i32" if fault == "dtypes" else "f32"
    )
    b_type = "int32" if fault == "dtypes" else "float"
    if known == "rankless":  # a Reshape to a shape of unknown length hides even the rank
        declared = "float[I] a, float[J] b, int64[R] a_shape, int64[S] b_shape"
        body = "p = Reshape (a, a_shape)  q = Reshape (b, b_shape)  " + JOINS[join]
        inputs = {"a": a.ravel(), "b": b.ravel(), "a_shape": np.array(a.shape), "b_shape": np.array(b.shape)}
    else:
        a_dims, b_dims = (a.shape, b.shape) if known == "static" else ([1, 7, *"HW"], [1, 7, *"UV"][: b.ndim])
        declared = f"float[{','.join(map(str, a_dims))}] p, {b_type}[{','.join(map(str, b_dims))}] q"
        body, inputs = JOINS[join], {"p": a, "q": b}
    graph = f"join ({declared}) => (float[{','.join('?' * rank)}] y) {{ {body.format(axis=axis)} }}"
    joined = model(graph, 13, {"one": np.array([1])} if join == "stack" else {})
    if fault == "valid":
        return Example(joined, [inputs], lambda *_: (np.concatenate if join == "concat" else np.stack)([a, b], 1))
    hidden = known == "rankless" or (known, fault) == ("symbolic", "dims")
    return Example(joined, [inputs], broken=Broken(RULES[fault], "run" if hidden else "import", {"fault": "valid"}))
