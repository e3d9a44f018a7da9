"""If: where its condition comes from, and what its branches hold."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Draw, Example, family

from ._forms import WIDE, Form, example, invalid, table

_C = {"c": (True, False)}


def _on(inputs: str, nodes: str, holds: Callable[..., Any], **options: Any) -> Form:
    """`nodes` compute the condition c."""
    return Form(
        f"""(float[A,B] x {inputs}) => (float[A,B] y) {{
        {nodes}
        y = If(c) <then_branch = t () => (float[A,B] p) {{ p = Add(x, 1.5) }},
                   else_branch = e () => (float[A,B] q) {{ q = Mul(x, -2.0) }}>
        }}""",
        lambda x, *rest: x + 1.5 if holds(x, *rest) else x * -2,
        **options,
    )


def _flag(x: np.ndarray, c: np.ndarray) -> Any:
    return c.item()


CONDITIONS = {
    "input": _on(", bool c", "", _flag, given=_C, since=9),
    "rank1": _on(", bool[1] c", "", _flag, given={"c": ([False], [True])}),
    "rank2": _on(", bool[1,1] c", "", _flag, given={"c": ([[True]], [[False]])}),
    "true": _on(", bool c", "", _flag, given=_C, fixed=["c"]),
    "false": _on(", bool c", "", _flag, given={"c": (False, False)}, fixed=["c"]),
    "folded": _on("", "c = Less(3, 2)", lambda x: False),
    "cast": _on(", int64 k", "c = Cast<to=9>(k)", lambda x, k: k != 0, given={"k": (256, 0)}),
    "data": _on(
        ", float k", "m = ReduceMax<keepdims=0>(x)  c = Greater(m, k)", lambda x, k: x.max() > k, given={"k": (-5, 5)}
    ),
    "dim": _on("", "s = Shape(x)  n = Gather(s, 0)  c = Equal(n, 2)", lambda x: len(x) == 2),
    "dim_slice": _on("", "s = Shape(x)  n = Slice(s, [1], [2])  c = Equal(n, [5])", lambda x: x.shape[1] == 5),
    "dim_greater": _on("", "s = Shape(x)  n = Gather(s, 1)  c = Greater(n, 4)", lambda x: x.shape[1] > 4),
    "rank": _on("", "s = Shape(x)  r = Size(s)  c = Equal(r, 2)", lambda x: True),
    "two_elements": _on(
        ", bool[2] c",
        "",
        _flag,
        given={"c": ([True, False], [False, True])},
        broken=invalid("the condition must have one element", "run", "rank1"),
    ),
}


@family("models/if", **table(CONDITIONS, versions=(11, 13, 16, 19, 21, 23, 24, 25)))
def condition(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, CONDITIONS[form], shapes, opset, style)


def _either(output: str, then: str, otherwise: str, statement: Callable[..., Any] | None, **options: Any) -> Form:
    graph = f"""(bool c, float[A,B] x, float[B] w) => ({output} y) {{
        y = If(c) <then_branch = t () => {then}, else_branch = e () => {otherwise}>
    }}"""
    return Form(graph, statement, _C, **options)


_SUM = "(float[A,B] p) { p = Add(x, w) }"
BODIES = {
    "outer_inputs": _either(
        "float[A,B]", _SUM, "(float[A,B] q) { q = Sub(w, x) }", lambda c, x, w: x + w if c else w - x
    ),
    "same_names": _either(
        "float[A,B]",
        "(float[A,B] r) <float k = {2}> { h = Mul(x, k)  r = Add(h, w) }",
        "(float[A,B] r) <float k = {-3}> { h = Add(x, k)  r = Mul(h, w) }",
        lambda c, x, w: x * 2 + w if c else (x - 3) * w,
    ),
    "identity": _either("float[A,B]", "(float[A,B] p) { p = Identity(x) }", _SUM, lambda c, x, w: x if c else x + w),
    "constant_nodes": _either(
        "float[2]",
        "(float[2] p) { p = Constant<value = float[2] {1, 2}>() }",
        "(float[2] q) { q = Constant<value = float[2] {-3, 4}>() }",
        lambda c, x, w: np.array([1, 2] if c else [-3, 4]),
    ),
    "initializers": _either(
        "float[2]",
        "(float[2] p) <float[2] p = {1, 2}> {}",
        "(float[2] q) <float[2] q = {-3, 4}> {}",
        lambda c, x, w: np.array([1, 2] if c else [-3, 4]),
    ),
    "sizes_differ": _either(
        "float[?,B]",
        _SUM,
        "(float[?,B] q) { h = Neg(x)  q = Concat<axis=0>(x, h) }",
        lambda c, x, w: x + w if c else np.concatenate([x, -x]),
    ),
    "transposes": _either(
        "float[?,?]", _SUM, "(float[B,A] q) { q = Transpose(x) }", lambda c, x, w: x + w if c else x.T
    ),
    "one_empty": _either(
        "float[?,B]", _SUM, "(float[0,B] q) { q = Slice(x, [0], [0]) }", lambda c, x, w: x + w if c else x[:0]
    ),
    "shapes": _either(
        "int64[?]",
        "(int64[2] p) { p = Shape(x) }",
        "(int64[1] q) { q = Shape(w) }",
        lambda c, x, w: np.array((x if c else w).shape),
    ),
    "splits": _either(
        "float[A,B]",
        "(float[A,B] p) { m = Mul(x, w)  both = Concat<axis=0>(x, m)  l, r = Split(both)  p = Sub(l, r) }",
        "(float[A,B] q) { q = Neg(x) }",
        lambda c, x, w: x - x * w if c else -x,
        until=17,
    ),
    "omitted_input": _either(
        "float[A,B]",
        '(float[A,B] p) { p = Clip(x, "", 0.5) }',
        "(float[A,B] q) { q = Clip(x, -0.5) }",
        lambda c, x, w: np.minimum(x, 0.5) if c else np.maximum(x, -0.5),
    ),
    "dtypes_differ": _either(
        "float[A,B]",
        _SUM,
        "(int32[A,B] q) { q = Cast<to=6>(x) }",
        None,
        broken=invalid("both branches must give the same dtype", "import", "outer_inputs"),
    ),
    "counts_differ": _either(
        "float[A,B]",
        _SUM,
        "(float[A,B] q, float[A,B] r) { q = Neg(x)  r = Abs(x) }",
        None,
        broken=invalid("both branches must give the same number of outputs", "import", "outer_inputs"),
    ),
    "ranks_differ": Form(
        """(bool c, float[A,B] x) => (float[?] y) {
        r = If(c) <then_branch = t () => (float[A,B] p) { p = Neg(x) },
                   else_branch = e () => (float[A] q) { q = ReduceMax<keepdims=0>(x, [1]) }>
        y = Reshape(r, [-1]) }""",
        lambda c, x: -x.ravel() if c else x.max(1),
        _C,
    ),
    "squeezes_if_one": Form(
        """(float[A,U] x) => (float[?] y, int64 rank) {
        s = Shape(x)  n = Gather(s, [1])  c = Equal(n, [1])
        r = If(c) <then_branch = t () => (float[A] p) { p = Squeeze(x, [1]) },
                   else_branch = e () => (float[A,U] q) { q = Identity(x) }>
        y = Reshape(r, [-1])  dims = Shape(r)  rank = Size(dims) }""",
        lambda x: (x.ravel(), 1 if x.shape[1] == 1 else 2),
    ),
    "guards_index": Form(
        """(float[B,3] x, int64 k) => (float[3] y) {
        c = Less(k, 3)
        y = If(c) <then_branch = t () => (float[3] p) { p = Gather(x, k) },
                   else_branch = e () => (float[3] q) { q = ReduceMax<keepdims=0>(x, [0]) }>}""",
        lambda x, k: x[k] if k < 3 else x.max(0),
        {"k": (1, 7)},
    ),
    "guards_reshape": Form(
        """(float[B,3] x, int64[2] target) => (float[?,?] y) {
        size = Size(x)  wanted = ReduceProd<keepdims=0>(target)  c = Equal(size, wanted)
        y = If(c) <then_branch = t () => (float[?,?] p) { p = Reshape(x, target) },
                   else_branch = e () => (float[B,3] q) { q = Neg(x) }>}""",
        lambda x, target: x.reshape(target) if x.size == target.prod() else -x,
        {"target": ([1, 9], [2, 2])},
    ),
    "two_outputs": Form(
        """(bool c, float[A,B] x, int32[B] k) => (int32[B] z, float[A,B] y) {
        y, z = If(c) <then_branch = t () => (float[A,B] p, int32[B] i) { p = Relu(x)  i = Neg(k) },
                      else_branch = e () => (float[A,B] q, int32[B] j) { j = Add(k, k)  q = Neg(x) }>}""",
        lambda c, x, k: (-k, np.maximum(x, 0)) if c else (2 * k, -x),
        _C,
    ),
    "outer_node_and_initializer": Form(
        """(bool c, float[A,3] x, float[3,4] w) => (float[A,4] y) {
        r = Relu(x)  n = Neg(x)
        m = If(c) <then_branch = t () => (float[A,4] p) { p = MatMul(r, w) },
                   else_branch = e () => (float[A,4] q) { q = MatMul(n, w) }>
        y = Add(m, 1.0) }""",
        lambda c, x, w: (np.maximum(x, 0) if c else -x) @ w + 1,
        _C,
        fixed=["w"],
    ),
    "gives_target": Form(
        """(bool c, float[A,6] x) => (float[?,?] y) {
        target = If(c) <then_branch = t () => (int64[2] p) { p = Identity([-1, 2]) },
                        else_branch = e () => (int64[2] q) { q = Identity([3, -1]) }>
        y = Reshape(x, target) }""",
        lambda c, x: x.reshape((-1, 2) if c else (3, -1)),
        _C,
    ),
    "name_reused_later": Form(
        """(float[A,B] x) => (float[A,B] y) {
        r = If(true) <then_branch = t () => (float[A,B] p) { h = Relu(x)  p = Add(h, x) },
                      else_branch = e () => (float[A,B] q) { q = Abs(x) }>
        y = If(false) <then_branch = t () => (float[A,B] p) { p = Abs(r) },
                       else_branch = e () => (float[A,B] q) { h = Neg(x)  q = Mul(h, r) }>}""",
        lambda x: -x * (np.maximum(x, 0) + x),
    ),
    "nested": Form(
        """(bool c, bool d, float[A,B] x) => (float[A,B] y) {
        y = If(c) <then_branch = t () => (float[A,B] p) {
            h = Add(x, 1.0)
            p = If(d) <then_branch = tt () => (float[A,B] u) { u = Mul(h, x) },
                       else_branch = te () => (float[A,B] v) { v = Sub(h, 3.0) }>
        }, else_branch = e () => (float[A,B] q) { q = Neg(x) }>}""",
        lambda c, d, x: ((x + 1) * x if d else x - 2) if c else -x,
        {"c": (True, True), "d": (True, False)},
    ),
    "nested_two_outputs": Form(
        """(bool c, bool d, float[A,B] x) => (float[A,B] y) {
        y = If(c) <then_branch = t () => (float[A,B] p) { p = Neg(x) }, else_branch = e () => (float[A,B] q) {
            l, r = If(d) <then_branch = et () => (float[A,B] u, float[A,B] v) { u = Relu(x)  v = Neg(x) },
                          else_branch = ee () => (float[A,B] u, float[A,B] v) { u = Neg(x)  v = Abs(x) }>
            q = Sub(l, r)
        }>}""",
        lambda c, d, x: -x if c else np.maximum(x, 0) + x if d else -x - np.abs(x),
        {"c": (False, False), "d": (False, True)},
    ),
    "with_loop": Form(
        """(bool c, float[A,B] x) => (float[A,B] y) {
        y = If(c) <then_branch = t () => (float[A,B] p) {
            p = Loop(3, c, x) <body = step (int64 i, bool d, float[A,B] v) => (bool d1, float[A,B] v1) {
                d1 = Identity(d)  v1 = Add(v, x)
            }>
        }, else_branch = e () => (float[A,B] q) { q = Neg(x) }>}""",
        lambda c, x: 4 * x if c else -x,
        _C,
    ),
}


@family("models/if_body", **table(BODIES, WIDE))
def branch_body(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, BODIES[form], shapes, opset, style)
