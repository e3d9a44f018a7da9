"""Nodes with some parameters constant and the others known only at run time.

An operator's own cases give all its parameters one source. Importers often have a path for each mixture.
"""

import numpy as np

from conformance.authoring import Draw, Example, family

from ._forms import NARROW, Form, example, invalid, table

_BOUNDS = {"i": ([1], [0]), "j": ([4], [3])}


def _slice(steps: str) -> str:
    return f"(float[A,D] x, int64[1] i, int64[1] j) => (float[A,?] y) {{ y = Slice(x, i, j, [1], {steps}) }}"


MIXTURES = {
    "slice_bounds": Form(_slice("[1]"), lambda x, i, j: x[:, i[0] : j[0]], _BOUNDS),
    "slice_bounds_step2": Form(_slice("[2]"), lambda x, i, j: x[:, i[0] : j[0] : 2], _BOUNDS),
    "slice_bounds_step0": Form(
        _slice("[0]"), given=_BOUNDS, broken=invalid("a step cannot be 0", "import", "slice_bounds")
    ),
    "slice_bounds_surplus_step": Form(
        _slice("[1, 1]"), given=_BOUNDS, broken=invalid("steps must have one value per start", "import", "slice_bounds")
    ),
    "slice_end": Form(
        "(float[A,D] x, int64[1] j) => (float[A,?] y) { y = Slice(x, [1], j, [-1]) }",
        lambda x, j: x[:, 1 : j[0]],
        {"j": ([4], [-1])},
    ),
    "slice_step": Form(
        "(float[A,D] x, int64[1] k) => (float[A,?] y) { y = Slice(x, [0], [9], [1], k) }",
        lambda x, k: x[:, :: k[0]],
        {"k": ([2], [3])},
    ),
    "pad_value": Form(
        "(float[A,B] x, float v) => (float[A,?] y) { y = Pad(x, [0, 1, 0, 2], v) }",
        lambda x, v: np.pad(x, [(0, 0), (1, 2)], constant_values=v),
    ),
    "pad_amounts": Form(
        "(float[A,B] x, int64[4] p) => (float[?,?] y) { y = Pad(x, p, 1.5) }",
        lambda x, p: np.pad(x, p.reshape(2, 2).T, constant_values=1.5),
        {"p": ([0, 1, 0, 2], [1, 0, 2, 1])},
    ),
    "clip_upper": Form(
        "(float[A,B] x, float v) => (float[A,B] y) { y = Clip(x, -0.5, v) }",
        lambda x, v: np.clip(x, -0.5, v),
        {"v": (0.25, 0.75)},
    ),
    "clip_lower": Form(
        "(float[A,B] x, float v) => (float[A,B] y) { y = Clip(x, v, 0.5) }",
        lambda x, v: np.clip(x, v, 0.5),
        {"v": (-0.25, 0.25)},
    ),
    "range_limit": Form(
        "(int64 n) => (int64[?] y) { y = Range(1, n, 2) }", lambda n: np.arange(1, n, 2), {"n": (6, 9)}
    ),
    "range_delta": Form(
        "(int64 k) => (int64[?] y) { y = Range(1, 9, k) }", lambda k: np.arange(1, 9, k), {"k": (2, 3)}
    ),
    "one_hot_values": Form(
        "(int64[3] i, float[2] v) => (float[3,4] y) { y = OneHot(i, 4, v) }",
        lambda i, v: v[np.eye(4, dtype=np.int64)[i]],
        {"i": ([0, 3, 1], [2, 2, 0])},
    ),
    "one_hot_depth": Form(
        "(int64[3] i, int64 n) => (float[3,?] y) { y = OneHot(i, n, [0.5, 2.0]) }",
        lambda i, n: 0.5 + 1.5 * np.eye(n)[i],
        {"i": ([0, 3, 1], [2, 2, 0]), "n": (4, 3)},
    ),
}


@family("models/mixed_operands", **{**table(MIXTURES, NARROW), "quick": False})
def mixed(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, MIXTURES[form], shapes, opset, style)
