"""Optionals that pass from node to node, and through the bodies of If and Loop."""

import numpy as np

from conformance.authoring import Draw, Example, family

from ._forms import Form, example, table

_OR_DEFAULT = """c = OptionalHasElement(o)
    y = If(c) <then_branch = t () => (float[A,3] p) { w = OptionalGetElement(o)  p = Sub(x, w) },
               else_branch = e () => (float[A,3] q) { q = Neg(x) }>"""

FORMS = {
    "wrap": Form(
        """(float[A,3] x) => (float[A,3] y, bool c) {
        o = Optional(x)  c = OptionalHasElement(o)  t = OptionalGetElement(o)  y = Neg(t) }""",
        lambda x: (-x, True),
        since=15,
    ),
    "wrap_sequence": Form(
        """(float[A,3] x, float[A,3] w) => (float[A,3] y) {
        s = SequenceConstruct(x, w)  o = Optional(s)  t = OptionalGetElement(o)  y = SequenceAt(t, 1) }""",
        lambda x, w: w,
        since=15,
    ),
    "empty": Form(
        """(float[A,3] x) => (float[A,3] y) {
        o = Optional<type = float[3]>()  c = OptionalHasElement(o)  n = Neg(x)  y = Where(c, x, n) }""",
        lambda x: -x,
        since=15,
    ),
    "plain_tensor": Form(
        """(float[A,3] x) => (float[A,3] y) {
        c = OptionalHasElement(x)  t = OptionalGetElement(x)  n = Neg(x)  y = Where(c, n, t) }""",
        lambda x: -x,
        since=18,
    ),
    "identity": Form(
        "(float[A,3] x) => (float[A,3] y) { n = Neg(x)  o = Optional(n)  t = Identity(o)  y = OptionalGetElement(t) }",
        lambda x: -x,
        since=16,
    ),
    "default_input": Form(
        f"(float[A,3] x, optional(float[3]) o) => (float[A,3] y) {{ {_OR_DEFAULT} }}",
        lambda x, o: -x if o is None else x - o,
        since=15,
    ),
    "default_full": Form(
        f"(float[A,3] x, float[3] k) => (float[A,3] y) {{ o = Optional(k)  {_OR_DEFAULT} }}", np.subtract, since=15
    ),
    "default_empty": Form(
        f"(float[A,3] x) => (float[A,3] y) {{ o = Optional<type = float[3]>()  {_OR_DEFAULT} }}", np.negative, since=15
    ),
    "if_gives": Form(
        f"""(bool d, float[A,3] x, float[3] k) => (float[A,3] y) {{
        o = If(d) <then_branch = full () => (optional(float[3]) u) {{ u = Optional(k) }},
                   else_branch = none () => (optional(float[3]) v) {{ v = Optional<type = float[3]>() }}>
        {_OR_DEFAULT} }}""",
        lambda d, x, k: x - k if d else -x,
        {"d": (True, False)},
        since=16,
    ),
    "if_output": Form(
        """(bool d, float[A,3] x) => (optional(float[A,3]) o) {
        o = If(d) <then_branch = full () => (optional(float[A,3]) u) { n = Neg(x)  u = Optional(n) },
                   else_branch = none () => (optional(float[A,3]) v) { v = Optional<type = float[A,3]>() }>}""",
        lambda d, x: -x if d else None,
        {"d": (True, False)},
        since=16,
    ),
    "loop_fills": Form(
        """(float[A,3] x, int64 n) => (float[A,3] y) {
        none = Optional<type = float[A,3]>()
        o = Loop(n, true, none) <body = step (int64 i, bool c, optional(float[A,3]) v)
            => (bool c1, optional(float[A,3]) v1) {
            c1 = Identity(c)  has = OptionalHasElement(v)
            sum = If(has) <then_branch = t () => (float[A,3] p) { w = OptionalGetElement(v)  p = Add(w, x) },
                           else_branch = e () => (float[A,3] q) { q = Neg(x) }>
            v1 = Optional(sum)
        }>
        y = OptionalGetElement(o) }""",
        lambda x, n: x * (n - 2),
        {"n": (4, 1)},
        since=16,
    ),
}


@family("models/optional", **table(FORMS, versions=(28,)))
def optional(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, FORMS[form], shapes, opset, style)
