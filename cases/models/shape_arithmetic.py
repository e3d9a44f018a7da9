"""Sizes that are computed from Shape: each kind of arithmetic, and each operator that takes the result."""

from collections.abc import Callable

from conformance.authoring import Draw, Example, family

from ._consumers import CONSUMERS, feeding
from ._forms import NARROW, Form, example, table

Size = Callable[[int, int, int], int]

# The dims a, b and c are 2, 3 and 4, and then 3, 5 and 2.
_ARITHMETIC: dict[str, tuple[str, Size]] = {
    "dim": ("m = Identity(b)", lambda a, b, c: b),
    "sum": ("m = Add(a, b)", lambda a, b, c: a + b),
    "product": ("m = Mul(a, b)", lambda a, b, c: a * b),
    "square": ("m = Mul(a, a)", lambda a, b, c: a * a),
    "difference": ("m = Sub(b, a)", lambda a, b, c: b - a),
    "from_constant": ("m = Sub(9, b)", lambda a, b, c: 9 - b),
    "affine": ("t = Mul(2, b)  m = Sub(t, 1)", lambda a, b, c: 2 * b - 1),
    "half": ("m = Div(b, 2)", lambda a, b, c: b // 2),
    "quotient": ("t = Mul(b, c)  m = Div(t, a)", lambda a, b, c: b * c // a),
    "round_up": ("t = Add(b, 3)  u = Div(t, 4)  m = Mul(u, 4)", lambda a, b, c: (b + 3) // 4 * 4),
    "truncates": ("t = Sub(0, b)  u = Div(t, 2)  m = Add(u, 5)", lambda a, b, c: 5 - b // 2),
    "mod": ("m = Mod(b, a)", lambda a, b, c: b % a),
    "mod_negative": ("t = Neg(b)  m = Mod(t, 4)", lambda a, b, c: -b % 4),
    "pow": ("m = Pow(a, 2)", lambda a, b, c: a**2),
    "abs": ("t = Sub(a, c)  m = Abs(t)", lambda a, b, c: abs(a - c)),
    "min": ("m = Min(b, c)", lambda a, b, c: min(b, c)),
    "max": ("m = Max(b, 4)", lambda a, b, c: max(b, 4)),
    "clip": ("m = Clip(b, 1, 4)", lambda a, b, c: min(b, 4)),
    "where_less": ("t = Less(a, c)  m = Where(t, b, c)", lambda a, b, c: b if a < c else c),
    "where_equal": ("t = Equal(a, 3)  m = Where(t, b, c)", lambda a, b, c: b if a == 3 else c),
    "where_logic": (
        "t = GreaterOrEqual(b, 5)  u = Not(t)  v = Greater(c, a)  z = And(u, v)  m = Where(z, 7, a)",
        lambda a, b, c: 7 if b < 5 and c > a else a,
    ),
    "via_bool": ("t = Mod(a, 2)  u = Cast<to=9>(t)  v = Cast<to=7>(u)  m = Add(b, v)", lambda a, b, c: b + a % 2),
    "via_int32": ("t = Cast<to=6>(b)  u = Add(t, t)  m = Cast<to=7>(u)", lambda a, b, c: 2 * b),
    "via_float": ("t = Cast<to=1>(b)  u = Mul(t, 1.5)  m = Cast<to=7>(u)", lambda a, b, c: b * 3 // 2),
    "floor": ("t = Cast<to=1>(b)  u = Div(t, 2.0)  v = Floor(u)  m = Cast<to=7>(v)", lambda a, b, c: b // 2),
    "ceil": ("t = Cast<to=1>(b)  u = Div(t, 2.0)  v = Ceil(u)  m = CastLike(v, a)", lambda a, b, c: (b + 1) // 2),
    "sqrt": ("t = Cast<to=1>(b)  u = Sqrt(t)  m = Cast<to=7>(u)", lambda a, b, c: int(b**0.5)),
    "past_int32": ("t = Mul(b, 3000000000)  m = Div(t, 1500000000)", lambda a, b, c: 2 * b),
}
_ON_THE_VECTOR: dict[str, tuple[str, Size]] = {
    "last": ("m = Gather(s, -1)  n = Unsqueeze(m, [0])", lambda a, b, c: c),
    "gather": ("n = Gather(s, [1])", lambda a, b, c: b),
    "slice_negative": ("n = Slice(s, [-2], [-1])", lambda a, b, c: b),
    "slice_to_end": ("n = Slice(s, [-1], [9223372036854775807], [0])", lambda a, b, c: c),
    "reversed": ("t = Slice(s, [-1], [-9], [0], [-1])  n = Slice(t, [0], [1])", lambda a, b, c: c),
    "split": ("t, n, u = Split(s, [1, 1, 1])", lambda a, b, c: b),
    "start_end": ("n = Shape<start=-2, end=2>(x)", lambda a, b, c: b),
    "squeezed": ("t = Slice(s, [1], [2])  m = Squeeze(t)  n = Reshape(m, [1])", lambda a, b, c: b),
    "reshaped": ("t = Reshape(s, [-1])  u = Reshape(t, [3, 1])  n = Gather(u, 1)", lambda a, b, c: b),
    "reduce_prod": ("t = Slice(s, [0], [2])  n = ReduceProd(t)", lambda a, b, c: a * b),
    "reduce_max": ("n = ReduceMax(s)", max),
    "reduce_sum": ("n = ReduceSum(s, [0])", lambda a, b, c: a + b + c),
    "size": ("m = Size(x)  t = Div(m, 6)  n = Reshape(t, [-1])", lambda a, b, c: a * b * c // 6),
    "rank": ("n = Shape(s)", lambda a, b, c: 3),
    "elementwise": ("t = Mul(s, [1, 2, 3])  u = Sub(t, s)  n = Gather(u, [2])", lambda a, b, c: 2 * c),
    "int32": ("t = Cast<to=6>(s)  u = Slice(t, [1], [2])  n = CastLike(u, s)", lambda a, b, c: b),
    "computed_index": ("r = Shape(s)  k = Sub(r, [2])  n = Gather(s, k)", lambda a, b, c: b),
    "dim_as_index": ("k = Slice(s, [0], [1])  n = Gather([9, 8, 7, 6], k)", lambda a, b, c: 9 - a),
    "scattered": ("t = ScatterND(s, [[0]], [1])  n = ReduceProd(t)", lambda a, b, c: b * c),
}
_NAMES = {"a": 0, "b": 1, "c": 2}


def _size(nodes: str, size: Size) -> Form:
    return Form(f"(float[A,B,C] x) s = Shape(x)  {nodes}", lambda x: size(*x.shape))


def _arithmetic(label: str, rank: int) -> Form:
    """One exporter gathers scalars and unsqueezes the result. Another slices, and works on vectors of one element."""
    nodes, size = _ARITHMETIC[label]
    used = {name: axis for name, axis in _NAMES.items() if any(f"{c}{name}{d}" in nodes for c in "( " for d in ",)")}
    if rank == 0:
        dims = "  ".join(f"{name} = Gather(s, {axis})" for name, axis in used.items())
        return _size(f"{dims}  {nodes}  n = Unsqueeze(m, [0])", size)
    dims = "  ".join(f"{name} = Slice(s, [{axis}], [{axis + 1}])" for name, axis in used.items())
    return _size(f"{dims}  {nodes.replace('m = ', 'n = ')}", size)


_SIZES = {f"{label}-rank{rank}": _arithmetic(label, rank) for label in _ARITHMETIC for rank in (0, 1)}
_SIZES |= {label: _size(*definition) for label, definition in _ON_THE_VECTOR.items()}
SIZES = {label: feeding(size, CONSUMERS["expand"]) for label, size in _SIZES.items()}


@family("models/shape_arithmetic", **table(SIZES, NARROW, versions=(11, 13, 25), quick="symbolic"))
def arithmetic(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, SIZES[form], shapes, opset, style)


_FED = {"dim": _size("n = Slice(s, [1], [2])", lambda a, b, c: b)}
_FED |= {label: _arithmetic(label, 0) for label in ("sum", "product", "half")}
USES = {
    f"{name}-{label}": feeding(size, consumer)
    for name, consumer in CONSUMERS.items()
    if name != "expand"
    for label, size in _FED.items()
}


@family("models/shape_consumer", **table(USES, NARROW, quick="symbolic"))
def consumer(draw: Draw, form: str, shapes: str, opset: int, style: str) -> Example:
    return example(draw, USES[form], shapes, opset, style)
