"""Sequences that pass from node to node, and through the bodies of Loop, If and SequenceMap."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Draw, Example, family

from ._forms import WIDE, Form, example, invalid, table


def _edited(nodes: str, statement: Callable[..., Any], at: tuple[int, int] | None = None, **options: Any) -> Form:
    """`nodes` turn s, a sequence of three tensors of different lengths, into t."""
    graph = f"""(float[A,3] p, float[1,3] q, float[B,3] r, float[2,3] w {", int64 k" if at else ""})
        => (float[?,3] y, int64 n) {{
        s = SequenceConstruct(p, q, r)  {nodes}  y = ConcatFromSequence<axis=0>(t)  n = SequenceLength(t)
    }}"""

    def joined(p: np.ndarray, q: np.ndarray, r: np.ndarray, w: np.ndarray, *k: Any) -> tuple[np.ndarray, int]:
        items = statement([p, q, r], w, *map(int, k))
        return np.concatenate(items), len(items)

    return Form(graph, joined, {"k": at} if at else {}, **options)


def _picked(position: str, **options: Any) -> Form:
    return Form(
        f"""(float[A,3] p, float[1,3] q, float[B,3] r {", int64 k" if position == "k" else ""}) => (float[?,3] y) {{
        s = SequenceConstruct(p, q, r)  t = SequenceAt(s, {position})  y = Neg(t) }}""",
        lambda p, q, r, k=position: -[p, q, r][int(k)],
        **options,
    )


_OUTSIDE = "the position must be within the sequence"
EDITS = {
    "append": _edited("t = SequenceInsert(s, w)", lambda s, w: [*s, w]),
    "insert_first": _edited("t = SequenceInsert(s, w, 0)", lambda s, w: [w, *s]),
    "insert_end": _edited("t = SequenceInsert(s, w, 3)", lambda s, w: [*s, w]),
    "insert_negative": _edited("t = SequenceInsert(s, w, -1)", lambda s, w: [*s[:2], w, s[2]]),
    "insert_input": _edited("t = SequenceInsert(s, w, k)", lambda s, w, k: [*s[:k], w, *s[k:]], (1, -3)),
    "insert_omitted": _edited('t = SequenceInsert(s, w, "")', lambda s, w: [*s, w]),
    "insert_outside": _edited("t = SequenceInsert(s, w, 5)", list, broken=invalid(_OUTSIDE, "run", "insert_end")),
    "erase_last": _edited("t = SequenceErase(s)", lambda s, w: s[:2]),
    "erase_first": _edited("t = SequenceErase(s, 0)", lambda s, w: s[1:]),
    "erase_negative": _edited("t = SequenceErase(s, -2)", lambda s, w: s[::2]),
    "erase_input": _edited("t = SequenceErase(s, k)", lambda s, w, k: [*s[:k], *s[k:][1:]], (1, -3)),
    "erase_outside": _edited("t = SequenceErase(s, 3)", list, broken=invalid(_OUTSIDE, "run", "erase_first")),
    "replace": _edited("u = SequenceErase(s, 1)  t = SequenceInsert(u, w, 1)", lambda s, w: [s[0], w, s[2]]),
    "original_survives": _edited(
        "u = SequenceErase(s, 0)  first = SequenceAt(s, 0)  t = SequenceInsert(u, first)", lambda s, w: [*s[1:], s[0]]
    ),
    "from_empty": _edited(
        "e = SequenceEmpty()  u = SequenceInsert(e, w)  last = SequenceAt(s, -1)  t = SequenceInsert(u, last, 0)",
        lambda s, w: [s[2], w],
    ),
    "to_one": _edited("u = SequenceErase(s)  t = SequenceErase(u, 0)", lambda s, w: s[1:2]),
    "identity": _edited("t = Identity(s)", lambda s, w: s, since=14),
    "at": _picked("1"),
    "at_negative": _picked("-1"),
    "at_input": _picked("k", given={"k": (2, -3)}),
    "at_outside": _picked("3", broken=invalid(_OUTSIDE, "run", "at")),
    "at_length": Form(
        """(seq(float[A,3]) s) => (float[A,3] y) { n = SequenceLength(s)  k = Sub(n, 2)  y = SequenceAt(s, k) }""",
        lambda s: s[-2],
    ),
    "stack": Form(
        """(float[A,3] p, float[A,3] q) => (float[A,3,3] y) {
        s = SequenceConstruct(p, q, p)  y = ConcatFromSequence<axis=1, new_axis=1>(s) }""",
        lambda p, q: np.stack([p, q, p], 1),
    ),
    "stack_last": Form(
        """(int32[A,3] p, int32[A,3] q) => (int32[A,3,2] y) {
        e = SequenceEmpty<dtype=6>()  s = SequenceInsert(e, p)  t = SequenceInsert(s, q)
        y = ConcatFromSequence<axis=-1, new_axis=1>(t) }""",
        lambda p, q: np.stack([p, q], -1),
    ),
    "dims": Form(
        """(float[A,B] x) => (float[?,?] y) {
        s = Shape(x)  rows = Gather(s, 0)  columns = Gather(s, 1)  both = SequenceConstruct(columns, rows)
        target = ConcatFromSequence<axis=0, new_axis=1>(both)  y = Reshape(x, target) }""",
        lambda x: x.reshape(x.shape[::-1]),
    ),
    "output": Form(
        "(float[A,3] p, float[B,3] q) => (seq(float[?,3]) s, float[B,3] y) { y = Neg(q)  s = SequenceConstruct(p, y) }",
        lambda p, q: ([p, -q], -q),
    ),
}


@family("models/sequence", **table(EDITS))
def sequence(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, EDITS[form], shapes, opset, style)


def _part(inputs: str, nodes: str, output: str, statement: Callable[..., Any] | None, **options: Any) -> Form:
    return Form(f"({inputs}) => (float[{output}] y) {{ {nodes} }}", statement, **options)


_BY_PARTS = "s = SplitToSequence<axis=0>(x, parts)  y = SequenceAt(s, 1)"
SPLITS = {
    "sizes": _part("float[5,A] x", "s = SplitToSequence(x, [2, 3])  y = SequenceAt(s, 1)", "?,A", lambda x: x[2:]),
    "sizes_input": _part(
        "float[5,A] x, int64[2] parts", _BY_PARTS, "?,A", lambda x, p: x[p[0] :], given={"parts": ([2, 3], [4, 1])}
    ),
    "sizes_input_sum": _part(
        "float[5,A] x, int64[2] parts",
        _BY_PARTS,
        "?,A",
        None,
        given={"parts": ([2, 2], [4, 2])},
        broken=invalid("the sizes must add up to the dim", "run", "sizes_input"),
    ),
    "sizes_from_shape": _part(
        "float[A,3] p, float[B,3] q",
        """x = Concat<axis=0>(p, q)  m = Shape<end=1>(p)  n = Shape<end=1>(q)  parts = Concat<axis=0>(n, m)
        s = SplitToSequence(x, parts)  y = SequenceAt(s, 0)""",
        "?,3",
        lambda p, q: np.concatenate([p, q])[: len(q)],
        since=15,
    ),
    "one_size": _part("float[5,A] x", "s = SplitToSequence(x, [5])  y = SequenceAt(s, 0)", "?,A", lambda x: x),
    "chunk": _part(
        "float[A,7] x", "s = SplitToSequence<axis=1>(x, 5)  y = SequenceAt(s, 0)", "A,?", lambda x: x[:, :5]
    ),
    "chunk_last": _part(
        "float[3,D] x", "s = SplitToSequence<axis=-1>(x, 3)  y = SequenceAt(s, -1)", "3,?", lambda x: x[:, 3:]
    ),
    "chunk_input": _part(
        "float[D,3] x, int64 parts", _BY_PARTS, "?,3", lambda x, k: x[k : 2 * k], given={"parts": (2, 3)}
    ),
    "unbind": _part(
        "float[A,B] x", "s = SplitToSequence<axis=1, keepdims=0>(x)  y = SequenceAt(s, 2)", "A", lambda x: x[:, 2]
    ),
    "unbind_keepdims": _part(
        "float[B,A] x", "s = SplitToSequence(x)  y = SequenceAt(s, -2)", "1,A", lambda x: x[-2:-1]
    ),
    "keepdims_ignored": _part(
        "float[3,A] x", "s = SplitToSequence<keepdims=0>(x, [1, 1, 1])  y = SequenceAt(s, 1)", "1,A", lambda x: x[1:2]
    ),
    "restack": _part(
        "float[A,B] x",
        "s = SplitToSequence<keepdims=0>(x)  y = ConcatFromSequence<axis=1, new_axis=1>(s)",
        "B,?",
        lambda x: x.T,
    ),
    "length": Form(
        "(float[D,A] x) => (int64 n) { s = SplitToSequence(x, 2)  n = SequenceLength(s) }", lambda x: (len(x) + 1) // 2
    ),
}


@family("models/sequence_split", **table(SPLITS, WIDE, versions=(24,)))
def sequence_split(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, SPLITS[form], shapes, opset, style)


def _appending(output: str, node: str, statement: Callable[..., Any], trips: tuple[int, int] = (3, 2)) -> Form:
    return Form(
        f"""(float[A,3] x, int64 n) => ({output} y) {{
        e = SequenceEmpty()
        s = Loop(n, true, e) <body = step (int64 i, bool c, seq(float[A,3]) v) => (bool c1, seq(float[A,3]) v1) {{
            c1 = Identity(c)  f = Cast<to=1>(i)  t = Add(x, f)  v1 = SequenceInsert(v, t)
        }}>
        y = {node}(s) }}""",
        lambda x, n: statement([x + i for i in range(n)]),
        {"n": trips},
        since=14 if node == "Identity" else 13,
    )


BODIES = {
    "loop_appends": _appending("float[?,3]", "ConcatFromSequence<axis=0>", np.concatenate),
    "loop_stacks": _appending("float[?,A,3]", "ConcatFromSequence<axis=0, new_axis=1>", np.stack),
    "loop_output": _appending("seq(float[A,3])", "Identity", list, (2, 0)),
    "loop_length": _appending("int64", "SequenceLength", len, (0, 3)),
    "loop_reads": Form(
        """(float[B,A] x, float[A] h) => (float[A] y) {
        s = SplitToSequence<keepdims=0>(x)  n = SequenceLength(s)
        y = Loop(n, true, h) <body = step (int64 i, bool c, float[A] v) => (bool c1, float[A] v1) {
            c1 = Identity(c)  row = SequenceAt(s, i)  v1 = Sub(row, v)
        }>}""",
        lambda x, h: (np.concatenate([h[None], x])[::-1] * (-1.0) ** np.arange(len(x) + 1)[:, None]).sum(0),
    ),
    "loop_pops": Form(
        """(seq(float[A]) s) => (seq(float[A]) rest, float[?,A] y) {
        rest, y = Loop("", true, s) <body = step (int64 i, bool c, seq(float[A]) v)
            => (bool c1, seq(float[A]) v1, float[A] e) {
            e = SequenceAt(v, -1)  v1 = SequenceErase(v)  n = SequenceLength(v1)  c1 = Greater(n, 1)
        }>}""",
        lambda s: (s[:1], np.stack(s[:0:-1])),
        since=13,
    ),
    "loop_ragged": Form(
        """(float[D] x) => (float[?] y) {
        e = SequenceEmpty()
        s = Loop(3, true, e) <body = step (int64 i, bool c, seq(float[?]) v) => (bool c1, seq(float[?]) v1) {
            c1 = Identity(c)  stop = Add(i, [1])  t = Slice(x, [0], stop)  v1 = SequenceInsert(v, t, 0)
        }>
        y = ConcatFromSequence<axis=0>(s) }""",
        lambda x: np.concatenate([x[:3], x[:2], x[:1]]),
        since=13,
    ),
    "loop_filters": Form(
        """(float[B,A] x) => (float[?,A] y) {
        e = SequenceEmpty()  dims = Shape(x)  n = Gather(dims, 0)
        s = Loop(n, true, e) <body = step (int64 i, bool c, seq(float[A]) v) => (bool c1, seq(float[A]) v1) {
            c1 = Identity(c)  skip = Equal(i, 1)
            v1 = If(skip) <then_branch = t () => (seq(float[A]) p) { p = Identity(v) },
                else_branch = f () => (seq(float[A]) q) { row = Gather(x, i)  q = SequenceInsert(v, row) }>
        }>
        y = ConcatFromSequence<axis=0, new_axis=1>(s) }""",
        lambda x: np.delete(x, 1, 0),
        since=14,
    ),
    "loop_local": Form(
        """(float[4,A] x) => (float[4,A] y) {
        y = Loop(3, true, x) <body = step (int64 i, bool c, float[4,A] v) => (bool c1, float[?,A] v1) {
            c1 = Identity(c)  parts = SplitToSequence(v, [1, 3])  head = SequenceAt(parts, 0)
            tail = SequenceAt(parts, 1)  turned = SequenceConstruct(tail, head)  v1 = ConcatFromSequence<axis=0>(turned)
        }>}""",
        lambda x: np.roll(x, -3, 0),
    ),
    "if_gives": Form(
        """(bool c, float[A,3] x) => (float[?,3] y) {
        s = If(c) <then_branch = t () => (seq(float[A,3]) p) { n = Neg(x)  p = SequenceConstruct(x, n) },
                   else_branch = f () => (seq(float[A,3]) q) { e = SequenceEmpty()  q = SequenceInsert(e, x) }>
        y = ConcatFromSequence<axis=0>(s) }""",
        lambda c, x: np.concatenate([x, -x]) if c else x,
        {"c": (True, False)},
        since=13,
    ),
    "if_reads": Form(
        """(bool c, float[A,3] x, float[A,3] w) => (float[A,3] y) {
        s = SequenceConstruct(x, w)
        y = If(c) <then_branch = t () => (float[A,3] p) { p = SequenceAt(s, 1) },
                   else_branch = f () => (float[A,3] q) { rest = SequenceErase(s)  q = SequenceAt(rest, -1) }>}""",
        lambda c, x, w: w if c else x,
        {"c": (True, False)},
    ),
    "map": Form(
        """(float[A,3] p, float[B,3] q, float[3] w) => (float[?,3] y) {
        s = SequenceConstruct(p, q)
        t = SequenceMap(s, w) <body = each (float[?,3] e, float[3] k) => (float[?,3] o) { o = Sub(e, k) }>
        y = ConcatFromSequence<axis=0>(t) }""",
        lambda p, q, w: np.concatenate([p, q]) - w,
        since=17,
    ),
    "map_outer_scope": Form(
        """(seq(float[A]) s, float[A] w) => (seq(float[A]) y, seq(int64[1]) z) {
        k = Neg(w)
        y, z = SequenceMap(s, s) <body = each (float[A] p, float[A] q) => (float[A] o, int64[1] dims) {
            o = Sum(p, q, k)  dims = Shape(p)
        }>}""",
        lambda s, w: ([2 * item - w for item in s], [np.array(item.shape) for item in s]),
        since=17,
    ),
}


@family("models/sequence_body", **table(BODIES, WIDE))
def sequence_body(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, BODIES[form], shapes, opset, style)
