"""The subgraphs that exporters write for view, expand, pad, interpolate, masks and the like."""

from collections.abc import Callable

import numpy as np

from conformance.authoring import Draw, Example, family

from ._forms import NARROW, WIDEST, Form, example, invalid, table

_NEAREST = 'Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">'


def _regrouped(factor: int) -> str:
    return f"""(float[A,B,4] x) => (float[?,?] y) {{
        s = Shape(x)  a = Gather(s, 0)  b = Gather(s, 1)  ab = Mul(a, b)  rows = Unsqueeze(ab, [0])
        to = Concat<axis=0>(rows, [{factor}])  y = Reshape(x, to) }}"""


VIEWS = {
    "flatten": Form(
        """(float[A,B,C] x) => (float[A,?] y) {
        s = Shape(x)  a = Gather(s, 0)  rows = Unsqueeze(a, [0])
        to = Concat<axis=0>(rows, [-1])  y = Reshape(x, to) }""",
        lambda x: x.reshape(len(x), -1),
        since=9,
    ),
    "merge": Form(_regrouped(4), lambda x: x.reshape(-1, 4), since=9),
    "merge_count": Form(_regrouped(5), broken=invalid("Reshape must keep the number of elements", "run", "merge")),
    "heads": Form(
        """(float[A,B,6] x) => (float[A,2,B,3] y, float[A,B,6] z) {
        s = Shape(x)  lead = Slice(s, [0], [2])  to = Concat<axis=0>(lead, [2, -1])  h = Reshape(x, to)
        y = Transpose<perm=[0,2,1,3]>(h)  z = Reshape(y, s) }""",
        lambda x: (y := x.reshape(*x.shape[:2], 2, 3).swapaxes(1, 2), y.reshape(x.shape)),
        since=9,
    ),
    "linear": Form(
        """(float[A,B,4] x, float[4,3] w) => (float[A,B,3] y) {
        rows = Reshape(x, [-1, 4])  m = MatMul(rows, w)
        s = Shape(x)  lead = Slice(s, [0], [-1])  to = Concat<axis=0>(lead, [3])  y = Reshape(m, to) }""",
        np.matmul,
        fixed=["w"],
    ),
    "permuted_dims": Form(
        "(float[A,B,C] x) => (float[C,A,B] y) { s = Shape(x)  to = Gather(s, [2, 0, 1])  y = Reshape(x, to) }",
        lambda x: x.reshape(np.roll(x.shape, 1)),
    ),
    "copied_zero": Form(
        """(float[A,B,C] x) => (float[A,C,B] y) {
        s = Shape(x)  c = Slice(s, [2], [3])  to = Concat<axis=0>([0], c, [-1])  y = Reshape(x, to) }""",
        lambda x: x.reshape(len(x), x.shape[2], -1),
    ),
    "allowzero": Form(
        """(float[3,Z] x) => (float[Z,3] y) {
        s = Shape(x)  to = Gather(s, [1, 0])  y = Reshape<allowzero=1>(x, to) }""",
        lambda x: x.reshape(x.shape[::-1]),
        since=14,
    ),
    "int32_target": Form(
        """(float[A,B,4] x) => (float[A,?,2] y) {
        s = Shape(x)  small = Cast<to=6>(s)  a = Slice(small, [0], [1])  rest = Cast<to=6>([-1, 2])
        joined = Concat<axis=0>(a, rest)  to = Cast<to=7>(joined)  y = Reshape(x, to) }""",
        lambda x: x.reshape(len(x), -1, 2),
    ),
    "shape_of_result": Form(
        """(float[A,B,C] x) => (float[?,?] y, int64[2] z) {
        t = Reshape(x, [0, -1])  s = Shape(t)  to = Gather(s, [1, 0])  y = Reshape(t, to)  z = Shape(y) }""",
        lambda x: (x.reshape(-1, len(x)), np.array([x[0].size, len(x)])),
    ),
    "expand_keeps": Form(
        """(float[A,B] x, float[1,1,3] w) => (float[A,2,3] y) {
        s = Shape(x)  a = Gather(s, 0)  rows = Unsqueeze(a, [0])  joined = Concat<axis=0>(rows, [2], [-1])
        asked = Reshape(joined, [-1])  rank = Shape(asked)  ones = ConstantOfShape<value = int64[1] {1}>(rank)
        marks = Mul(ones, -1)  keep = Equal(asked, marks)  to = Where(keep, ones, asked)  y = Expand(w, to) }""",
        lambda x, w: np.broadcast_to(w, (len(x), 2, 3)),
    ),
    "expand_as": Form(
        "(float[A,B,C] x, float[B,1] w) => (float[A,B,C] y) { s = Shape(x)  y = Expand(w, s) }",
        lambda x, w: np.broadcast_to(w, x.shape),
        since=8,
    ),
    "repeat_heads": Form(
        """(float[A,2,B] x) => (float[A,?,B] y) {
        s = Shape(x)  a = Slice(s, [0], [1])  h = Slice(s, [1], [2])  b = Slice(s, [2], [3])  u = Unsqueeze(x, [2])
        wide = Concat<axis=0>(a, h, [3], b)  e = Expand(u, wide)
        heads = Mul(h, [3])  to = Concat<axis=0>(a, heads, b)  y = Reshape(e, to) }""",
        lambda x: x.repeat(3, 1),
    ),
    "causal_mask": Form(
        """(float[A,B] x, float[C] past) => (bool[B,?] y) {
        s = Shape(x)  b = Gather(s, 1)  p = Size(past)  total = Add(p, b)
        queries = Range(p, total, 1)  keys = Range(0, total, 1)  q = Unsqueeze(queries, [1])  y = Greater(keys, q) }""",
        lambda x, past: ~np.tri(x.shape[1], x.shape[1] + past.size, past.size, dtype=bool),
    ),
    "pad_list": Form(
        """(float[A,B] x) => (float[A,?] y) {
        s = Shape(x)  b = Gather(s, [1])  extra = Mod(b, [4])  after = Sub([4], extra)
        last = Concat<axis=0>([1], after)  given = Shape(last)  missing = Sub([4], given)
        zeros = ConstantOfShape<value = int64[1] {0}>(missing)
        all = Concat<axis=0>(last, zeros)  pairs = Reshape(all, [-1, 2])
        turned = Slice(pairs, [-1], [-9223372036854775807], [0], [-1])  sides = Transpose(turned)
        pads = Reshape(sides, [-1])  y = Pad(x, pads) }""",
        lambda x: np.pad(x, [(0, 0), (1, 4 - x.shape[1] % 4)]),
    ),
    "interpolate": Form(
        f"""(float[1,2,A,B] x) => (float[1,2,?,?] y) {{
        s = Shape(x)  lead = Slice(s, [0], [2])  area = Slice(s, [2], [4])  real = Cast<to=1>(area)
        scaled = Mul(real, 2.0)  whole = Floor(scaled)  sizes = Cast<to=7>(whole)  to = Concat<axis=0>(lead, sizes)
        y = {_NEAREST}(x, "", "", to) }}""",
        lambda x: x.repeat(2, 2).repeat(2, 3),
        since=13,
    ),
    "chunk": Form(
        """(float[A,D] x) => (float[A,?] y) {
        s = Shape(x)  d = Gather(s, [1])  up = Add(d, [1])  half = Div(up, [2])  end = Mul(half, [2])
        l = Slice(x, [0], half, [1])  r = Slice(x, half, end, [1])  n = Neg(r)  y = Concat<axis=-1>(n, l) }""",
        lambda x: np.concatenate([-x[:, (x.shape[1] + 1) // 2 :], x[:, : (x.shape[1] + 1) // 2]], 1),
    ),
    "relative_shift": Form(
        """(float[A,B,B] x) => (float[A,B,?] y) {
        s = Shape(x)  a = Gather(s, [0])  b = Gather(s, [1])  padded = Pad(x, [0, 0, 1, 0, 0, 0])  more = Add(b, [1])
        to = Concat<axis=0>(a, more, b)  turned = Reshape(padded, to)  cut = Slice(turned, [1], more, [1])
        y = Reshape(cut, s) }""",
        lambda x: np.pad(x, [(0, 0), (0, 0), (1, 0)]).reshape(len(x), -1, x.shape[1])[:, 1:],
    ),
}


@family("models/shape_idiom", **table(VIEWS, WIDEST, quick="symbolic"))
def idiom(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, VIEWS[form], shapes, opset, style)


def _shape_after(inputs: str, nodes: str, dims: Callable[..., tuple[int, ...]]) -> Form:
    """The shape of t, which `nodes` compute, is an output and also sizes a tensor."""
    return Form(
        f"""({inputs}) => (int64[2] s, float[?,?] y) {{
        {nodes}  s = Shape(t)  to = Gather(s, [1, 0])  y = ConstantOfShape<value = float[1] {{2.5}}>(to) }}""",
        lambda *values: (np.array(dims(*values)), np.full(dims(*values)[::-1], 2.5)),
    )


DERIVED = {
    "broadcast": _shape_after("float[A,1] x, float[B] w", "t = Add(x, w)", lambda x, w: (len(x), len(w))),
    "broadcast_one": _shape_after("float[U,B] x, float[A,B] w", "t = Mul(x, w)", lambda x, w: w.shape),
    "broadcast_to_static": _shape_after("float[U,B] x, float[3,1] w", "t = Add(x, w)", lambda x, w: (3, x.shape[1])),
    "broadcast_either": _shape_after("float[U,2] x, float[O,2] w", "t = Max(x, w)", lambda x, w: (3, 2)),
    "broadcast_empty": _shape_after("float[Z,1] x, float[1,B] w", "t = Add(x, w)", lambda x, w: (len(x), w.size)),
    "where": _shape_after("bool[A,1] c, float[B] x", "t = Where(c, x, 0.5)", lambda c, x: (len(c), len(x))),
    "expand": _shape_after(
        "float[A,1] x, float[1,B] w", "k = Shape(w)  t = Expand(x, k)", lambda x, w: (len(x), w.size)
    ),
    "expand_lower_rank": _shape_after(
        "float[A,1] x, float[B] w", "k = Shape(w)  t = Expand(x, k)", lambda x, w: (len(x), w.size)
    ),
    "concat": _shape_after(
        "float[A,3] x, float[B,3] w", "t = Concat<axis=0>(x, w, x)", lambda x, w: (2 * len(x) + len(w), 3)
    ),
    "slice_clamps": _shape_after("float[B,3] x", "t = Slice(x, [0], [4])", lambda x: x[:4].shape),
    "slice_steps": _shape_after("float[D,3] x", "t = Slice(x, [-1], [-99], [0], [-2])", lambda x: x[::-2].shape),
    "slice_by_dim": _shape_after(
        "float[B,3] x, float[C] w", "k = Shape(w)  t = Slice(x, [0], k)", lambda x, w: x[: len(w)].shape
    ),
    "flatten": _shape_after("float[A,B,C] x", "t = Flatten<axis=2>(x)", lambda x: (x[..., 0].size, x.shape[2])),
    "pool": _shape_after(
        "float[1,2,D] x",
        "p = MaxPool<kernel_shape=[3], strides=[2], pads=[1,1]>(x)  t = Squeeze(p, [0])",
        lambda x: (2, (x.shape[2] + 1) // 2),
    ),
    "range_down": _shape_after(
        "float[D] x", "n = Size(x)  r = Range(n, 0, -2)  t = Unsqueeze(r, [0])", lambda x: (1, (len(x) + 1) // 2)
    ),
    "equal_dims": Form(
        "(float[A,B] x, float[U,3] w) => (bool[2] y) { s = Shape(x)  t = Shape(w)  y = Equal(s, t) }",
        lambda x, w: np.equal(x.shape, w.shape),
    ),
    "equal_scalar": Form(
        "(float[A,B] x) => (int64[2] y) { s = Shape(x)  c = Equal(s, 3)  y = Where(c, -1, s) }",
        lambda x: np.where(np.equal(x.shape, 3), -1, x.shape),
    ),
    "equal_broadcasts": Form(
        "(float[A,B] x) => (bool[2] y) { s = Shape(x)  y = Equal(s, [3]) }", lambda x: np.equal(x.shape, 3)
    ),
    "where_broadcasts": Form(
        "(float[A,B] x) => (int64[2] y) { s = Shape(x)  y = Where([true, false], [7], s) }",
        lambda x: np.array([7, x.shape[1]]),
    ),
    "where_lengths": Form(
        "(float[A,B] x) => (int64[?] y) { s = Shape(x)  y = Where([true, false, true], [7], s) }",
        broken=invalid("the operands of Where must broadcast", "import", "where_broadcasts"),
    ),
    "where_shapes": Form(
        """(bool c, float[A,B] x, float[C,D] w) => (int64[2] y, int64[2] z) {
        s = Shape(x)  t = Shape(w)  y = Where(c, s, t)  z = Where([false], s, t) }""",
        lambda c, x, w: (np.array((x if c else w).shape), np.array(w.shape)),
        {"c": (True, False)},
    ),
    "dims_as_outputs": Form(
        """(float[A,B] x) => (int64 n, int64 m, float f) {
        s = Shape(x)  n = Gather(s, 0)  m = Neg(n)  f = Cast<to=1>(n) }""",
        lambda x: (len(x), -len(x), len(x)),
    ),
    "dim_as_data": Form(
        """(float[A,B] x, int64[A] k) => (float[A,B] y, int64[A] z) {
        s = Shape(x)  b = Gather(s, 1)  f = Cast<to=1>(b)  root = Sqrt(f)  y = Div(x, root)  z = Mul(k, b) }""",
        lambda x, k: (x / np.sqrt(x.shape[1]), k * x.shape[1]),
    ),
    "dim_as_diagonal": Form(
        """(float[A,B] x, float[3,6] w) => (float[3,6] y) {
        s = Shape(x)  a = Gather(s, 0)  b = Gather(s, 1)  k = Sub(b, a)  y = Trilu<upper=0>(w, k) }""",
        lambda x, w: np.tril(w, x.shape[1] - len(x)),
    ),
    "dim_as_index": Form(
        "(float[A,B] x) => (float[A] y) { s = Shape(x)  b = Gather(s, 1)  k = Sub(b, 1)  y = Gather<axis=1>(x, k) }",
        lambda x: x[:, -1],
    ),
    "float_range": Form(
        """(float[A,B] x) => (float[B] y) {
        s = Shape(x)  b = Gather(s, 1)  f = Cast<to=1>(b)  y = Range(0.5, f, 1.0) }""",
        lambda x: np.arange(x.shape[1]) + 0.5,
    ),
    "int32_range": Form(
        """(float[A,B] x) => (int32[?] y) {
        s = Shape(x)  a = Gather(s, 0)  b = Gather(s, 1)  one = Cast<to=6>(1)  i = Cast<to=6>(a)  j = Cast<to=6>(b)
        y = Range(i, j, one) }""",
        lambda x: np.arange(*x.shape),
    ),
    "shape_as_matrix": Form(
        """(float[A,B] x) => (int64[2,2] y, int64[2] z) {
        s = Shape(x)  u = Unsqueeze(s, [0])  y = Concat<axis=0>(u, [[7, 8]])  z = Squeeze(s) }""",
        lambda x: (np.array([x.shape, (7, 8)]), np.array(x.shape)),
    ),
    "after_if": Form(
        """(bool c, float[A,B] x, float[C,D] w) => (int64[1] y) {
        r = If(c) <then_branch = t () => (float[A,B] p) { p = Neg(x) },
                   else_branch = e () => (float[C,D] q) { q = Neg(w) }>
        y = Shape<start=1>(r) }""",
        lambda c, x, w: np.array((x if c else w).shape[1:]),
        {"c": (True, False)},
    ),
    "mixed_target": Form(
        """(float[A,6] x, int64[1] k) => (float[A,?,?] y) {
        s = Shape(x)  a = Slice(s, [0], [1])  to = Concat<axis=0>(a, k, [-1])  y = Reshape(x, to) }""",
        lambda x, k: x.reshape(len(x), k[0], -1),
        {"k": ([2], [3])},
    ),
    "scalar_shape": Form(
        "(float x, float[A] w) => (float y) { s = Shape(x)  first = Slice(w, [0], [1])  y = Reshape(first, s) }",
        lambda x, w: w[0],
    ),
    "scales_from_dims": Form(
        """(float[1,1,2,3] x, float[1,1,A,C] w) => (float[1,1,?,?] y) {
        s = Shape(w)  scales = Cast<to=1>(s)  y = Resize(x, "", scales) }""",
        lambda x, w: x.repeat(w.shape[2], 2).repeat(w.shape[3], 3),
    ),
}


@family("models/shape_derived", **table(DERIVED, NARROW, quick="symbolic"))
def derived(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, DERIVED[form], shapes, opset, style)
