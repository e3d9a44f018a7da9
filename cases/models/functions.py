"""Model-local functions: their attributes, their scopes, and calls from and into control flow."""

from collections.abc import Callable
from typing import Any

import numpy as np

from conformance.authoring import Draw, Example, family

from ._forms import NARROW, Form, example, table

_AFFINE = "Affine (p, q) => (r) { t = Mul(p, 2.0)  r = Sub(t, q) }"
_LEAKY = "Leaky <slope> (p) => (r) { r = LeakyRelu<alpha: float = @slope>(p) }"


def _leaky(x: np.ndarray, slope: float) -> np.ndarray:
    return np.where(x < 0, x * slope, x)


def _calls(nodes: str, statement: Callable[..., Any], *functions: str, output: str = "float[A,3]") -> Form:
    return Form(f"(float[A,3] x, float[3] w) => ({output} y) {{ {nodes} }}", statement, functions=functions, since=15)


FORMS = {
    "plain": _calls("y = local.Affine(x, w)", lambda x, w: 2 * x - w, _AFFINE),
    "twice": _calls("h = local.Affine(w, w)  y = local.Affine(x, h)", lambda x, w: 2 * x - w, _AFFINE),
    "same_names": _calls(
        "t = Neg(x)  h = local.Swapped(t, w)  y = Sub(h, t)",
        lambda x, w: 2 * (w + x),
        "Swapped (w, x) => (y) { t = Add(x, x)  y = Sub(t, w) }",
    ),
    "operator_name": _calls(
        "h = local.Relu(x)  y = Relu(h)", lambda x, w: np.maximum(-x, 0), "Relu (p) => (r) { r = Neg(p) }"
    ),
    "attribute": _calls(
        "p = local.Leaky<slope=0.5>(x)  q = local.Leaky<slope=3.0>(x)  y = Add(p, q)",
        lambda x, w: _leaky(x, 0.5) + _leaky(x, 3),
        _LEAKY,
    ),
    "attribute_omitted": _calls("y = local.Leaky(x)", lambda x, w: _leaky(x, 0.01), _LEAKY),
    "attribute_default": _calls(
        "p = local.Leaky(x)  q = local.Leaky<slope=3.0>(x)  y = Add(p, q)",
        lambda x, w: _leaky(x, 0.25) + _leaky(x, 3),
        _LEAKY.replace("<slope>", "<slope: float = 0.25>"),
    ),
    "attribute_forwarded": _calls(
        "y = local.Outer<k=0.5>(x)",
        lambda x, w: -_leaky(x, 0.5),
        _LEAKY,
        "Outer <k> (p) => (r) { t = local.Leaky<slope: float = @k>(p)  r = Neg(t) }",
    ),
    "attribute_tensor": _calls(
        "y = local.Shift<by = float[3] {1, -2, 3}>(x)",
        lambda x, w: x + np.array([1, -2, 3]),
        "Shift <by> (p) => (r) { k = Constant<value: tensor = @by>()  r = Add(p, k) }",
    ),
    "attribute_ints": _calls(
        "y = local.Turn<order=[1, 0], to=11>(x)",
        lambda x, w: x.T,
        "Turn <order, to> (p) => (r) { t = Transpose<perm: ints = @order>(p)  r = Cast<to: int = @to>(t) }",
        output="double[3,A]",
    ),
    "attribute_in_branch": _calls(
        "first = Gather(w, 0)  c = Less(first, 9.0)  y = local.Choose<slope=0.5>(c, x)",
        lambda x, w: _leaky(x, 0.5),
        """Choose <slope> (c, p) => (r) {
        r = If(c) <then_branch = t () => (float[?,3] u) { u = LeakyRelu<alpha: float = @slope>(p) },
                   else_branch = e () => (float[?,3] v) { v = Neg(p) }> }""",
    ),
    "two_outputs": _calls(
        "p, q = local.Both(x, w)  y = Mul(p, q)",
        lambda x, w: (x + w) * -x,
        "Both (p, q) => (r, s) { s = Neg(p)  r = Add(p, q) }",
    ),
    "omitted_input": _calls(
        'p = local.Bound(x, "", 0.5)  q = local.Bound(x, -1.0)  y = Add(p, q)',
        lambda x, w: np.minimum(x, 0.5) + np.maximum(x, -1),
        "Bound (p, low, high) => (r) { r = Clip(p, low, high) }",
    ),
    "two_dtypes": _calls(
        "k = Cast<to=6>(x)  i = local.Twice(k)  f = Cast<to=1>(i)  h = local.Twice(w)  y = Add(f, h)",
        lambda x, w: 2 * np.trunc(x) + 2 * w,
        "Twice (p) => (r) { r = Add(p, p) }",
    ),
    "reshapes": _calls(
        "y = local.Flat(x)",
        lambda x, w: x.reshape(1, -1),
        "Flat (p) => (r) { s = Shape(p)  n = ReduceProd(s)  target = Concat<axis=0>([1], n)  r = Reshape(p, target) }",
        output="float[1,?]",
    ),
    "uncalled": _calls("y = Sub(x, w)", np.subtract, _AFFINE),
    "overloads": _calls(
        "p = local.Step:up(x)  y = local.Step:down(p)",
        lambda x, w: (x + 1) * -2,
        '<overload: "up"> Step (p) => (r) { r = Add(p, 1.0) }',
        '<overload: "down"> Step (p) => (r) { r = Mul(p, -2.0) }',
    ),
    "in_loop": _calls(
        """y = Loop(2, true, x) <body = step (int64 i, bool c, float[A,3] v) => (bool c1, float[A,3] v1) {
            c1 = Identity(c)  v1 = local.Affine(v, w)
        }>""",
        lambda x, w: 4 * x - 3 * w,
        _AFFINE,
    ),
    "with_loop": _calls(
        "h = local.Repeat(x, w, 2)  y = local.Repeat(h, x, 3)",
        lambda x, w: 4 * x + 2 * w,
        """Repeat (p, q, n) => (r) {
        r = Loop(n, true, p) <body = step (int64 i, bool c, float[?,3] v) => (bool c1, float[?,3] v1) {
            c1 = Identity(c)  v1 = Add(v, q)
        }> }""",
    ),
    "sequence": _calls(
        "s = local.Pair(x)  y = SequenceAt(s, 1)",
        lambda x, w: -x,
        "Pair (p) => (r) { n = Neg(p)  r = SequenceConstruct(p, n) }",
    ),
}


@family("models/function", **table(FORMS, NARROW, versions=(13, 21, 25)))
def function(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, FORMS[form], shapes, opset, style)
