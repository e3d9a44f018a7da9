"""Shapes that come from the values of a tensor, and are then used again."""

import numpy as np

from conformance.authoring import Draw, Example, family

from ._consumers import CONSUMERS, feeding
from ._forms import NARROW, Form, example, table

_MASKS = {"mask": ([1, 0, 1, 1, 0, 0], [0, 1, 1, 1, 1, 1])}
_NONE_SECOND = {"mask": ([1, 0, 1, 1, 0, 0], [0] * 6)}
_IDS = {"ids": ([4, 1, 4, 0, 1, 4], [2, 5, 3, 2, 0, 1])}
_LENGTHS = {"lengths": ([2, 1, 3], [1, 5, 2])}

_COUNTS = {
    "nonzero": Form("(bool[6] mask) at = NonZero(mask)  s = Shape(at)  n = Gather(s, [1])", np.count_nonzero, _MASKS),
    "unique": Form("(int64[6] ids) u = Unique(ids)  n = Shape(u)", lambda ids: len(set(ids)), _IDS),
    "topk": Form("(float[6] x, int64[1] k) top, at = TopK(x, k)  n = Shape(top)", lambda x, k: k[0], {"k": ([2], [5])}),
    "longest": Form("(int64[3] lengths) n = ReduceMax(lengths)", np.max, _LENGTHS),
}
COUNTS = {
    f"{label}-{name}": feeding(count, consumer)
    for label, count in _COUNTS.items()
    for name, consumer in CONSUMERS.items()
}


@family("models/data_size", **table(COUNTS, NARROW))
def data_size(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, COUNTS[form], shapes, opset, style)


def _selected(output: str, nodes: str) -> str:
    return f"""(float[6,A] x, bool[6] mask) => ({output} y) {{
        at = NonZero(mask)  places = Transpose(at)  rows = GatherND(x, places)  {nodes} }}"""


def _unique_rows(x: np.ndarray, ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, counts = np.unique(ids, return_counts=True)
    return x[values] * counts[:, None], x[ids]


FORMS = {
    "select": Form(_selected("float[?,A]", "y = Neg(rows)"), lambda x, mask: -x[mask], _MASKS),
    "select_none": Form(_selected("float[?,A]", "y = Neg(rows)"), lambda x, mask: -x[mask], _NONE_SECOND),
    "select_concat": Form(
        _selected("float[?,A]", "y = Concat<axis=0>(rows, x)"),
        lambda x, mask: np.concatenate([x[mask], x]),
        _NONE_SECOND,
    ),
    "select_sum": Form(
        _selected("float[A]", "y = ReduceSum<keepdims=0>(rows, [0])"), lambda x, mask: x[mask].sum(0), _MASKS
    ),
    "select_gram": Form(
        _selected("float[?,?]", "t = Transpose(rows)  y = MatMul(rows, t)"), lambda x, mask: x[mask] @ x[mask].T, _MASKS
    ),
    "select_assign": Form(
        _selected("float[6,A]", "new = Mul(rows, -2.0)  y = ScatterND(x, places, new)"),
        lambda x, mask: np.where(mask[:, None], -2 * x, x),
        _MASKS,
    ),
    "two_counts": Form(
        """(bool[6] mask) => (int64[?,?] y) {
        on = NonZero(mask)  other = Not(mask)  off = NonZero(other)  column = Transpose(on)  y = Sub(column, off) }""",
        lambda mask: np.flatnonzero(mask)[:, None] - np.flatnonzero(~mask),
        _MASKS,
    ),
    "threshold": Form(
        """(float[A,B] x) => (float[?] y, int64[?] rows) {
        c = Greater(x, 0.0)  at = NonZero(c)  rows = Gather(at, 0)
        places = Transpose(at)  y = GatherND(x, places) }""",
        lambda x: (x[x > 0], np.nonzero(x > 0)[0]),
        distinct=True,
    ),
    "compress_twice": Form(
        """(float[6,A] x, float[6,1] w, bool[6] mask) => (float[?,A] y) {
        p = Compress<axis=0>(x, mask)  q = Compress<axis=0>(w, mask)  y = Mul(p, q) }""",
        lambda x, w, mask: (x * w)[mask],
        _MASKS,
    ),
    "unique_rows": Form(
        """(float[6,A] x, int64[6] ids) => (float[?,A] y, float[6,A] z) {
        u, first, inverse, counts = Unique(ids)  rows = Gather(x, u)  z = Gather(rows, inverse)
        f = Cast<to=1>(counts)  column = Unsqueeze(f, [1])  y = Mul(rows, column) }""",
        _unique_rows,
        _IDS,
    ),
    "topk_at_most": Form(
        """(float[B] scores, float[B,2] boxes) => (float[?,2] y) {
        s = Shape(scores)  both = Concat<axis=0>(s, [4])  k = ReduceMin(both)  top, at = TopK(scores, k)
        y = Gather(boxes, at) }""",
        lambda scores, boxes: boxes[np.argsort(-scores)[:4]],
        distinct=True,
    ),
    "sort_selected": Form(
        """(float[6] x, bool[6] mask) => (float[?] y) { t = Compress(x, mask)  k = Shape(t)  y, at = TopK(t, k) }""",
        lambda x, mask: np.sort(x[mask])[::-1],
        _MASKS,
        distinct=True,
    ),
    "length_mask": Form(
        """(int64[3] lengths) => (bool[3,?] y) {
        n = ReduceMax<keepdims=0>(lengths)  r = Range(0, n, 1)
        column = Unsqueeze(lengths, [1])  y = Less(r, column) }""",
        lambda lengths: np.arange(lengths.max()) < lengths[:, None],
        _LENGTHS,
    ),
    "durations": Form(
        """(float[3,A] x, int64[3] lengths) => (float[?,A] y) {
        ends = CumSum(lengths, 0)  total = Gather(ends, -1)  frames = Range(0, total, 1)  t = Unsqueeze(frames, [1])
        starts = Sub(ends, lengths)  begun = Less(t, ends)  early = Less(t, starts)  inside = Xor(begun, early)
        path = Cast<to=1>(inside)  y = MatMul(path, x) }""",
        lambda x, lengths: x.repeat(lengths, 0),
        _LENGTHS,
    ),
    "cut_at_argmax": Form(
        "(float[6,A] x, int32[3] lengths) => (float[?,A] y) { at = ArgMax(lengths)  y = Slice(x, [0], at) }",
        lambda x, lengths: x[: lengths.argmax()],
        _LENGTHS,
    ),
    "loop_over_selected": Form(
        """(float[6,A] x, bool[6] mask) => (float[?,A] y) {
        at = NonZero(mask)  places = Squeeze(at, [0])  n = Size(places)
        y = Loop(n, true) <body = step (int64 i, bool c) => (bool c1, float[A] e) {
            c1 = Identity(c)  k = Gather(places, i)  e = Gather(x, k)
        }>}""",
        lambda x, mask: x[mask],
        _MASKS,
    ),
    "if_any_selected": Form(
        _selected(
            "float[A]",
            """n = Size(at)  c = Greater(n, 0)
            y = If(c) <then_branch = t () => (float[A] p) { p = Gather(rows, -1) },
                       else_branch = e () => (float[A] q) { q = Gather(x, 0) }>""",
        ),
        lambda x, mask: x[mask][-1] if mask.any() else x[0],
        _NONE_SECOND,
    ),
}


@family("models/data_shape", **table(FORMS))
def data_shape(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, FORMS[form], shapes, opset, style)
