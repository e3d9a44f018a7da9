"""Loop: the ways in which it ends, and what its body carries, emits and reads."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Draw, Example, family

from ._forms import MEDIUM, NARROW, Form, example, invalid, table

_KEEP_GOING = "c1 = Identity(c)"
_BELOW_N = "k = Add(i, 1)  c1 = Less(k, n)"
# label: (the Loop's first two inputs, the body's condition, n in each data set, the trips for an n)
_ENDINGS: dict[str, tuple[str, str, tuple[int, int], Callable[[int], int]]] = {
    "for": ("3, true", _KEEP_GOING, (0, 0), lambda n: 3),
    "for_nocond": ('3, ""', _KEEP_GOING, (0, 0), lambda n: 3),
    "for_input": ("n, true", _KEEP_GOING, (2, 4), lambda n: n),
    "for_input_nocond": ('n, ""', _KEEP_GOING, (4, 1), lambda n: n),
    "while": ('"", go', _BELOW_N, (2, 4), lambda n: n),
    "while_int64max": ("9223372036854775807, go", _BELOW_N, (4, 2), lambda n: n),
    "dowhile": ('"", true', _BELOW_N, (3, 0), lambda n: max(n, 1)),
    "break": ("4, true", _BELOW_N, (2, 6), lambda n: min(n, 4)),
    "once": ("1, true", _KEEP_GOING, (0, 0), lambda n: 1),
    "zero": ("0, true", _KEEP_GOING, (0, 0), lambda n: 0),
    "zero_input": ("n, true", _KEEP_GOING, (0, 2), lambda n: n),
    "zero_false": ("3, false", _KEEP_GOING, (0, 0), lambda n: 0),
    "zero_while": ('"", go', _BELOW_N, (2, 0), lambda n: n),
}
# label: (the dims of one emitted value, its node, its statement)
_EMITTED: dict[str, tuple[list[str], str, Callable[[np.ndarray], Any]]] = {
    "rank0": ([], "e = ReduceMax<keepdims=0>(v1)", np.max),
    "rank1": (["3"], "e = ReduceMax<keepdims=0>(v1, [0])", lambda v: v.max(0)),
    "rank2": (["A", "3"], "e = Neg(v1)", np.negative),
}


def _counted(ending: str, emitted: str) -> Form:
    head, condition, values, trips = _ENDINGS[ending]
    dims, node, emit = _EMITTED.get(emitted, ([], "", np.max))
    # Without a trip, only a static shape says what the other dims of a scan output are.
    rows = "2" if ending.startswith("zero") and emitted == "rank2" else "A"
    element = f"float[{','.join(dims)}]" if dims else "float"
    has_n = any(values)
    graph = f"""(float[A,3] x {", int64 n" * has_n})
        => (float[A,3] y {f", float[{','.join(['?', *dims])}] all" if emitted else ""}) {{
        {"go = Greater(n, 0)" if "go" in head else ""}
        y {", all" if emitted else ""} = Loop({head}, x) <body = step (int64 i, bool c, float[A,3] v)
            => (bool c1, float[A,3] v1 {f", {element} e" if emitted else ""}) {{
            f = Cast<to=1>(i)  h = Mul(v, -1.5)  v1 = Add(h, f)  {condition}  {node}
        }}>
    }}"""

    def statement(x: np.ndarray, n: Any = 0) -> Any:
        states = [x]
        for i in range(trips(int(n))):
            states.append(states[-1] * -1.5 + i)
        return (states[-1], np.stack([emit(v) for v in states])[1:]) if emitted else states[-1]

    return Form(graph.replace("[A,", f"[{rows},").replace(",A,", f",{rows},"), statement, {"n": values})


_RARE = ("for_input_nocond", "while_int64max", "once", "zero_false", "zero_while")
ENDINGS = {
    f"{ending}-{emitted}".rstrip("-"): _counted(ending, emitted)
    for ending in _ENDINGS
    for emitted in (("", "rank1") if ending in _RARE else ("", *_EMITTED))
}


@family("models/loop", **table(ENDINGS, NARROW, versions=(9, 11, 13, 16, 19, 21, 23, 24, 25)))
def loop(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, ENDINGS[form], shapes, opset, style)


def _repeat(step: Callable[[Any, int], Any], state: Any, trips: Any) -> Any:
    for i in range(int(trips)):
        state = step(state, i)
    return state


def _doubled_past(x: np.ndarray, limit: np.ndarray) -> tuple[np.ndarray, int]:
    trips = 0
    while np.abs(x).max() < limit:
        x, trips = x * 2, trips + 1
    return x, trips


def _typed(dtype: str, node: str, statement: Callable[..., Any]) -> Form:
    return Form(
        f"""({dtype}[A,3] x, {dtype}[A,3] w) => ({dtype}[A,3] y, {dtype}[?,A,3] all) {{
        y, all = Loop(3, true, x) <body = step (int64 i, bool c, {dtype}[A,3] v)
            => (bool c1, {dtype}[A,3] v1, {dtype}[A,3] e) {{ c1 = Identity(c)  v1 = {node}(v, w)  e = Identity(v) }}>
        }}""",
        lambda x, w: (
            _repeat(lambda v, i: statement(v, w), x, 3),
            np.stack([_repeat(lambda v, i: statement(v, w), x, trips) for trips in range(3)]),
        ),
        since=13,
    )


def _windows(start: str) -> str:
    return f"""(float[D] x) => (float[?,?] all) {{
        all = Loop(3, true) <body = step (int64 i, bool c) => (bool c1, float[?] e) {{
            c1 = Identity(c)  k = Unsqueeze(i, [0])  stop = Add(k, [2])  e = Slice(x, {start}, stop)
        }}>
    }}"""


_N = {"n": (2, 4)}
BODIES = {
    "outer_input": Form(
        """(float[A,3] x, float[3] w, int64 n) => (float[A,3] y) {
        y = Loop(n, true, x) <body = step (int64 i, bool c, float[A,3] v) => (bool c1, float[A,3] v1) {
            c1 = Identity(c)  v1 = Sub(v, w)
        }>}""",
        lambda x, w, n: x - n * w,
        _N,
    ),
    "outer_initializer": Form(
        """(float[A,3] x, float[3,3] w) => (float[A,3] y) {
        y = Loop(2, true, x) <body = step (int64 i, bool c, float[A,3] v) => (bool c1, float[A,3] v1) {
            c1 = Identity(c)  v1 = MatMul(v, w)
        }>}""",
        lambda x, w: x @ w @ w,
        fixed=["w"],
    ),
    "outer_node": Form(
        """(float[A,3] x, int64 n) => (float[A,3] y) {
        r = Relu(x)
        y = Loop(n, true, x) <body = step (int64 i, bool c, float[A,3] v) => (bool c1, float[A,3] v1) {
            c1 = Identity(c)  t = Add(v, r)  v1 = Sub(t, x)
        }>}""",
        lambda x, n: x + n * (np.maximum(x, 0) - x),
        _N,
    ),
    "over_rows": Form(
        """(float[B,3] x, float[3] h) => (float[3] y, float[?,3] all) {
        s = Shape(x)  n = Gather(s, 0)
        y, all = Loop(n, true, h) <body = step (int64 i, bool c, float[3] v) => (bool c1, float[3] v1, float[3] e) {
            c1 = Identity(c)  row = Gather(x, i)  v1 = Add(v, row)  e = Relu(v1)
        }>}""",
        lambda x, h: (h + x.sum(0), np.maximum(h + x.cumsum(0), 0)),
    ),
    "writes_rows": Form(
        """(float[B,3] x) => (float[B,3] y) {
        y = Loop(2, true, x) <body = step (int64 i, bool c, float[B,3] v) => (bool c1, float[B,3] v1) {
            c1 = Identity(c)  at = Reshape(i, [1, 1])  k = Add(i, [1])  row = Gather(x, k)  v1 = ScatterND(v, at, row)
        }>}""",
        lambda x: np.concatenate([x[1:3], x[2:]]),
    ),
    "grows": Form(
        """(float[A,3] x, int64 n) => (float[?,3] y) {
        y = Loop(n, true, x) <body = step (int64 i, bool c, float[?,3] v) => (bool c1, float[?,3] v1) {
            c1 = Identity(c)  f = Cast<to=1>(i)  t = Mul(x, f)  v1 = Concat<axis=0>(v, t)
        }>}""",
        lambda x, n: np.concatenate([x, *(x * i for i in range(n))]),
        _N,
    ),
    "grows_from_empty": Form(
        """(float[A,3] x, float[0,3] none) => (float[?,3] y) {
        y = Loop(3, true, none) <body = step (int64 i, bool c, float[?,3] v) => (bool c1, float[?,3] v1) {
            c1 = Identity(c)  f = Cast<to=1>(i)  t = Add(x, f)  v1 = Concat<axis=0>(v, t)
        }>}""",
        lambda x, none: np.concatenate([x, x + 1, x + 2]),
        fixed=["none"],
    ),
    "grows_by_broadcast": Form(
        """(float[1,3] x, float[B,3] w) => (float[?,3] y) {
        y = Loop(2, true, x) <body = step (int64 i, bool c, float[?,3] v) => (bool c1, float[?,3] v1) {
            c1 = Identity(c)  v1 = Add(v, w)
        }>}""",
        lambda x, w: x + 2 * w,
    ),
    "shrinks": Form(
        """(float[D,3] x) => (float[?,3] y) {
        y = Loop("", true, x) <body = step (int64 i, bool c, float[?,3] v) => (bool c1, float[?,3] v1) {
            v1 = Slice(v, [1], [99])  s = Shape(v1)  rows = Gather(s, 0)  c1 = Greater(rows, 2)
        }>}""",
        lambda x: x[-2:],
    ),
    "until_value": Form(
        """(float[A,3] x, float limit) => (float[A,3] y, int64 trips) {
        y, trips = Loop("", true, x, 0) <body = step (int64 i, bool c, float[A,3] v, int64 k)
            => (bool c1, float[A,3] v1, int64 k1) {
            v1 = Add(v, v)  k1 = Add(k, 1)  size = Abs(v1)  peak = ReduceMax<keepdims=0>(size)  c1 = Less(peak, limit)
        }>}""",
        _doubled_past,
        {"limit": (20, 300)},
    ),
    "swaps": Form(
        """(float[A,3] x, float[A,3] w, int64 n) => (float[A,3] y, float[A,3] z) {
        y, z = Loop(n, true, x, w) <body = step (int64 i, bool c, float[A,3] p, float[A,3] q)
            => (bool c1, float[A,3] p1, float[A,3] q1) { c1 = Identity(c)  p1 = Identity(q)  q1 = Identity(p) }>}""",
        lambda x, w, n: (w, x) if n % 2 else (x, w),
        {"n": (3, 2)},
    ),
    "fibonacci": Form(
        """(float[A,3] x) => (float[A,3] z) {
        y, z = Loop(4, true, x, x) <body = step (int64 i, bool c, float[A,3] p, float[A,3] q)
            => (bool c1, float[A,3] p1, float[A,3] q1) { c1 = Identity(c)  p1 = Identity(q)  q1 = Add(p, q) }>}""",
        lambda x: 8 * x,
    ),
    "passes_through": Form(
        """(float[A,3] x, float[3] w) => (float[A,3] y, float[3] z) {
        y, z = Loop(3, true, x, w) <body = step (int64 i, bool c, float[A,3] v, float[3] k)
            => (bool c, float[A,3] v1, float[3] k) { v1 = Add(v, k) }>}""",
        lambda x, w: (x + 3 * w, w),
    ),
    "ignores_state": Form(
        """(float[A,3] x, float[A,3] w, int64 n) => (float[A,3] y) {
        y = Loop(n, true, x) <body = step (int64 i, bool c, float[A,3] v) => (bool c1, float[A,3] v1) {
            c1 = Identity(true)  v1 = Neg(w)
        }>}""",
        lambda x, w, n: -w if n else x,
        {"n": (2, 0)},
    ),
    "stops_at_once": Form(
        """(float[A,3] x) => (float[A,3] y) {
        y = Loop(5, true, x) <body = step (int64 i, bool c, float[A,3] v) => (bool c1, float[A,3] v1) {
            c1 = Identity(false)  v1 = Add(v, x)
        }>}""",
        lambda x: 2 * x,
    ),
    "emits_counter": Form(
        """(int64 n) => (int64[?] all, bool[?] flags) {
        all, flags = Loop(n, true) <body = step (int64 i, bool c) => (bool c1, int64 e, bool late) {
            c1 = Identity(c)  e = Identity(i)  late = Greater(i, 0)
        }>}""",
        lambda n: (np.arange(n), np.arange(n) > 0),
        _N,
    ),
    "emits_windows": Form(_windows("k"), lambda x: np.stack([x[i : i + 2] for i in range(3)])),
    "emits_ragged": Form(_windows("[0]"), broken=invalid("a scan output must keep its shape", "run", "emits_windows")),
    "emits_then_reshapes": Form(
        """(float[A,3] x, int64 n) => (float[?,?] y) {
        all = Loop(n, true) <body = step (int64 i, bool c) => (bool c1, float[A,3] e) {
            c1 = Identity(c)  f = Cast<to=1>(i)  e = Add(x, f)
        }>
        s = Shape(all)  trips = Slice(s, [0], [1])  target = Concat<axis=0>(trips, [-1])  y = Reshape(all, target)
        }""",
        lambda x, n: x.ravel() + np.arange(n)[:, None],
        _N,
    ),
    "constant_state": Form(
        """(float[A,3] x) => (float[A,3] y) {
        k = Loop(3, true, [1.0, 2.0, -3.0]) <body = step (int64 i, bool c, float[3] v) => (bool c1, float[3] v1) {
            c1 = Identity(c)  v1 = Add(v, v)
        }>
        y = Mul(x, k) }""",
        lambda x: x * [8, 16, -24],
    ),
    "many_trips": Form(
        """(int64[A] x) => (int64[A] y) {
        y = Loop(300, true, x) <body = step (int64 i, bool c, int64[A] v) => (bool c1, int64[A] v1) {
            c1 = Identity(c)  v1 = Add(v, i)
        }>}""",
        lambda x: x + sum(range(300)),
    ),
    "two_in_a_row": Form(
        """(float[A,3] x, int64 n) => (float[A,3] y) {
        t = Loop(n, true, x) <body = step (int64 i, bool c, float[A,3] v) => (bool c1, float[A,3] v1) {
            c1 = Identity(c)  v1 = Add(v, 1.0)
        }>
        y = Loop(n, true, t) <body = step (int64 i, bool c, float[A,3] v) => (bool c1, float[A,3] v1) {
            c1 = Identity(c)  v1 = Add(v, t)
        }>}""",
        lambda x, n: (x + n) * (n + 1),
        _N,
    ),
    "nested": Form(
        """(float[A,3] x, int64 n) => (float[A,3] y) {
        y = Loop(n, true, x) <body = outer (int64 i, bool c, float[A,3] v) => (bool c1, float[A,3] v1) {
            c1 = Identity(c)  f = Cast<to=1>(i)
            v1 = Loop(i, true, v) <body = inner (int64 j, bool d, float[A,3] u) => (bool d1, float[A,3] u1) {
                d1 = Identity(d)  t = Mul(x, f)  u1 = Add(u, t)
            }>
        }>}""",
        lambda x, n: x * (1 + sum(i * i for i in range(n))),
        _N,
    ),
    "nested_emits": Form(
        """(float[A] x) => (float[?,?,A] y) {
        y = Loop(2, true) <body = outer (int64 i, bool c) => (bool c1, float[?,A] rows) {
            c1 = Identity(c)  ten = Mul(i, 10)
            rows = Loop(3, true) <body = inner (int64 j, bool d) => (bool d1, float[A] e) {
                d1 = Identity(d)  k = Add(ten, j)  f = Cast<to=1>(k)  e = Add(x, f)
            }>
        }>}""",
        lambda x: x + np.array([[0, 1, 2], [10, 11, 12]])[..., None],
    ),
    "with_if": Form(
        """(float[A,3] x, int64 n) => (float[A,3] y) {
        y = Loop(n, true, x) <body = step (int64 i, bool c, float[A,3] v) => (bool c1, float[A,3] v1) {
            c1 = Identity(c)  odd = Mod(i, 2)  even = Equal(odd, 0)
            v1 = If(even) <then_branch = t () => (float[A,3] p) { p = Add(v, x) },
                           else_branch = e () => (float[A,3] q) { q = Mul(v, -2.0) }>
        }>}""",
        lambda x, n: _repeat(lambda v, i: v * -2 if i % 2 else v + x, x, n),
        {"n": (3, 4)},
    ),
    "with_scan": Form(
        """(float[B,3] x) => (float[B,3] y) {
        y = Loop(2, true, x) <body = outer (int64 i, bool c, float[B,3] v) => (bool c1, float[B,3] v1) {
            c1 = Identity(c)
            last, v1 = Scan([0.0, 0.0, 0.0], v) <num_scan_inputs = 1,
                body = inner (float[3] s, float[3] e) => (float[3] s1, float[3] o) { s1 = Add(s, e)  o = Neg(s1) }>
        }>}""",
        lambda x: x.cumsum(0).cumsum(0),
    ),
    "f16": _typed("float16", "Max", np.maximum),
    "i32": _typed("int32", "Sub", np.subtract),
    "bool": _typed("bool", "Xor", np.logical_xor),
}


@family("models/loop_body", **table(BODIES, (*MEDIUM, ("symbolic", "usual", "inner"))))
def loop_body(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, BODIES[form], shapes, opset, style)
