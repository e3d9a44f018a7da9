"""Algebraic rewrites, and chains of operators that runtimes shorten."""

import numpy as np

from conformance.authoring import Within

from ._builder import END, Graph, Tensor
from ._layers import clip, conv, mean
from ._patterns import alternatives, pattern

# Equal sizes let a rewrite along the wrong axis pass every check of shapes.
CUBE = "N 4 4 4"

alternatives(
    "reciprocal_constant",
    "N 3",
    lambda g, x: x * (1 / g.factor()),
    quick=True,
    of_one=lambda g, x: x * (1 / g.constant(1.0)),
    vector=lambda g, x: (1 / g.factor(3)) * x,
)
alternatives(
    "reciprocal_mul",
    "N 3",
    lambda g, x: (1 / g.input("N 3", 0.5, 2)) * x,
    swapped=lambda g, x: x * (1 / g.input("3", 0.5, 2)),
    other_numerator=lambda g, x: (2 / g.input("N 3", 0.5, 2)) * x,
    partly_ones=lambda g, x: (g.constant([1.0, 2.0, 1.0]) / g.input("N 3", 0.5, 2)) * x,
    one_adds_rank=lambda g, x: (g.constant([[[1.0]]]) / g.input("N 3", 0.5, 2)) * x,
    squared=lambda g, x: (r := 1 / g.input("N 3", 0.5, 2)) * r + x,
    integers=lambda g, x: (1 / g.input("5 N 3", 1, 2, "i32")) * (x * 4).cast("i32"),
)
alternatives(
    "inverse_pairs",
    "N T",
    lambda g, x: g.Neg(g.Neg(x)),
    weights=False,
    three_negations=lambda g, x: g.Neg(g.Neg(g.Neg(x))),
    not_not=lambda g, x: g.Not(g.Not(g.Less(x, 0))),
    reciprocals=lambda g, x: g.Reciprocal(g.Reciprocal(g.Abs(x) + 0.5)),
    log_exp=lambda g, x: g.Log(g.Exp(x)),
    root_of_square=lambda g, x: g.Sqrt(x * x),
    powers=lambda g, x: (x**2) ** 0.5,
    abs_neg=lambda g, x: g.Abs(g.Neg(x)),
    relu_between=lambda g, x: g.Neg(g.Relu(g.Neg(x))),
    max_between=lambda g, x: g.Neg(g.ReduceMax(g.Neg(x), axes=[1])),
    integer_div_mul=lambda g, x: (x * 8).cast("i32") / 3 * 3,
)
alternatives(
    "constant_chains",
    "N 4 4",
    lambda g, x: (x + g.uniform(4)) * g.factor(4, 1) + g.uniform(4),
    symbolic=True,
    sub_sub=lambda g, x: g.uniform(4) - (g.uniform(4, 1) - x),
    div_div=lambda g, x: g.factor(4) / ((g.Abs(x) + 1) / g.factor(4, 1)),
    common_factor=lambda g, x: x * g.factor(4) - x * g.factor(4, 1),
    zero_minus=lambda g, x: g.Relu(0 - x),
    zeros_broadcast=lambda g, x: g.Relu(x + np.zeros((3, 1, 1, 1), np.float32)),
    one_adds_rank=lambda g, x: g.Relu(x * np.ones((1, 1, 1, 1), np.float32)),
    partly_ones=lambda g, x: g.Relu(x * g.constant([1.0, 1.0, 1.0, 2.0])),
    nearly_one=lambda g, x: g.Relu(x * (1 + 2**-14)),
    times_zero=lambda g, x: x * 0 + g.uniform(4),
    power_adds_rank=lambda g, x: x ** g.constant([[[[2.0]]]]),
)


def _flags(g: Graph, shape: str = "N T") -> Tensor:
    return g.input(shape, dtype="bool")


def _whole(g: Graph) -> Tensor:
    """From 0 to 2, so that many equal 1."""
    return g.input("N T", 0, 2, "i32")


alternatives(
    "not_where",
    "N T",
    lambda g, x: g.Where(g.Not(_flags(g)), x, g.input("N T")),
    weights=False,
    quick=True,
    symbolic=True,
    broadcast=lambda g, x: g.Where(g.Not(_flags(g, "3 1 T")), x, 0.5),
    two_wheres=lambda g, x: [g.Where(flags := g.Not(_flags(g)), x, 0.5), g.Where(flags, -1.5, x)],
    not_not=lambda g, x: g.Where(g.Not(g.Not(_flags(g))), x, 0.5),
    not_less=lambda g, x: g.Where(g.Not(g.Less(_whole(g), 1)), x, 0.5),
    not_equal=lambda g, x: g.Where(g.Not(g.Equal(_whole(g), 1)), x, 0.5),
    not_and=lambda g, x: g.Where(g.And(g.Not(_flags(g)), g.Not(_flags(g))), x, 0.5),
    condition_broadcasts=lambda g, x: g.Where(np.ones((3, 1, 1), bool), x, 0.5),
    same_branches=lambda g, x: g.Where(_flags(g, "3 1 1"), x, x),
)
alternatives(
    "clip_pairs",
    "N T 4",
    lambda g, x: clip(g.Relu(x), -0.5, 1.25),
    oldest=10,
    positive_min=lambda g, x: clip(g.Relu(x), 0.5, 1.25),
    no_min=lambda g, x: clip(g.Relu(x), high=1.25),
    negative_max=lambda g, x: clip(g.Relu(x), -1.5, -0.5),
    relu_last=lambda g, x: g.Relu(clip(x, -1.5, -0.5)) + x,
    overlapping=lambda g, x: clip(clip(x, -1, 0.5), -0.5, 1),
    disjoint=lambda g, x: clip(clip(x, -1.5, -0.5), 0.5, 1),
    leaky_twice=lambda g, x: g.LeakyRelu(g.LeakyRelu(x, alpha=0.5), alpha=0.5),
    min_max=lambda g, x: g.Min(g.Max(x, -0.5), 1.25),
    min_max_crossed=lambda g, x: g.Max(g.Min(x, -0.5), 1.25),
    relu_as_bound=lambda g, x: g.Clip(x, g.Relu(g.input("", -1.5, -0.5)), 1.25),
    integers=lambda g, x: g.Clip(g.Relu((x * 4).cast("i32")), -2, 5),
)
alternatives(
    "transpose_pairs",
    CUBE,
    lambda g, x: x.transpose(0, 2, 3, 1).transpose(0, 3, 1, 2),
    weights=False,
    quick=True,
    same_perm=lambda g, x: x.transpose(0, 2, 3, 1).transpose(0, 2, 3, 1),
    order_matters=lambda g, x: x.transpose(0, 2, 1, 3).transpose(0, 1, 3, 2),
    no_perm=lambda g, x: x.transpose().transpose(0, 2, 3, 1),
    one_branch_cancels=lambda g, x: [(y := x.transpose(0, 2, 3, 1)).transpose(0, 3, 1, 2), y.transpose(0, 2, 1, 3)],
    moves_ones=lambda g, x: x.reshape(1, 8, 1, 16).transpose(2, 1, 0, 3),
    moves_ones_and_data=lambda g, x: x.reshape(1, 8, 1, 16).transpose(0, 3, 2, 1),
)


def _last(x: Tensor) -> Tensor:
    return x.transpose(0, 2, 3, 1)


def _first(x: Tensor) -> Tensor:
    return x.transpose(0, 3, 1, 2)


alternatives(
    "transpose_through",
    CUBE,
    lambda g, x: _first(_last(x) + g.uniform(4)),
    taps=2,
    symbolic=True,
    perms_differ=lambda g, x: _first(_last(x) - _first(g.input(CUBE))),
    lower_rank=lambda g, x: _first(_last(x) * g.input("4 4")),
    prelu=lambda g, x: _first(g.PRelu(_last(x), g.uniform(4))),
    mean=lambda g, x: _first(mean(_last(x), 1, -2)),
    mean_drops_dim=lambda g, x: mean(_last(x), 1, keepdims=0).transpose(0, 2, 1),
    softmax=lambda g, x: _first(g.Softmax(_last(x), axis=-1)),
    concat=lambda g, x: _first(g.Concat(_last(x), _last(g.input(CUBE)), axis=-1)),
    split=lambda g, x: [_first(part) for part in g.Split(_last(x), split=[1, 3], axis=1)],
    pad=lambda g, x: _first(g.Pad(_last(x), [0, 1, 0, 2, 0, 0, 3, 1])),
    slice=lambda g, x: _first(_last(x).slice(-1, 1, 3)),
    gather=lambda g, x: g.Gather(_last(x), np.int64(2), axis=1).transpose(0, 2, 1),
    unsqueeze=lambda g, x: g.Unsqueeze(_last(x), axes=[2]).transpose(0, 4, 2, 1, 3),
    reshape=lambda g, x: _last(x).reshape(0, 16, 4).transpose(0, 2, 1),
)
alternatives(
    "reshape_chains",
    "N 4 6",
    lambda g, x: x.reshape(-1, 3, 8).reshape(0, 0, 2, 4),
    weights=False,
    symbolic=True,
    round_trip=lambda g, x: g.Reshape(g.Relu(x.reshape(-1, 8)), g.Shape(x)),
    zero_after_flatten=lambda g, x: g.Flatten(x, axis=2).reshape(0, 2, -1),
    bias_between=lambda g, x: (x.reshape(0, 6, 4) + g.uniform(4)).reshape(0, 4, 6),
    squeeze_other_axis=lambda g, x: g.Squeeze(g.Unsqueeze(x, axes=[0, 3]), axes=[0]),
    unsqueeze_twice=lambda g, x: g.Unsqueeze(g.Unsqueeze(x, axes=[2]), axes=[0, -2]),
    expand_adds_rank=lambda g, x: g.Relu(g.Expand(x, [1, 1, 1, 1])),
)
alternatives(
    "slice_chains",
    "N 6 6",
    lambda g, x: g.Concat(x.slice(1, 0, 2), x.slice(1, 2), axis=1),
    weights=False,
    symbolic=True,
    swapped=lambda g, x: g.Concat(x.slice(1, 2), x.slice(1, 0, 2), axis=1),
    other_axis=lambda g, x: g.Concat(*g.Split(x, split=[3, 3], axis=1), axis=2),
    split_reordered=lambda g, x: g.Concat(*g.Split(x, split=[1, 2, 3], axis=1)[::-1], axis=1),
    overlapping=lambda g, x: [x.slice(2, 0, 4), x.slice(2, 2, 4)],
    steps=lambda g, x: x.slice(2, 1, END, 2).slice(2, 1, END, 2),
    whole_reversed=lambda g, x: g.Relu(x.slice(2, -1, -END, -1)),
    whole_with_step=lambda g, x: g.Relu(x.slice(2, 0, END, 2)),
    across_concat=lambda g, x: g.Concat(x, g.Neg(x), axis=1).slice(1, 4, 10),
    nested_concat=lambda g, x: g.Concat(g.Concat(x, g.Neg(x), axis=1), g.input("N 12 2"), axis=2),
    gathers=lambda g, x: [g.Gather(x, np.int64(i), axis=1) for i in (2, 0, -2, 1, 5, 3)],
    pad_undone=lambda g, x: g.Pad(g.Pad(x, [0, -1, 0, 0, 0, -2]), [0, 1, 0, 0, 0, 2]),
    pad_values_differ=lambda g, x: g.Pad(g.Pad(x, [0, 1, 0, 0, 0, 1], 1.5), [0, 1, 1, 0, 0, 0]),
)


@pattern(
    "cast_chains",
    weights=False,
    quick=True,
    lossless={"through": ("f64", "f32")},
    through_bool={"through": ("bool", "f32")},
    truncated_to_bool={"through": ("i32", "bool"), "size": 2},
    through_f16={"through": ("f16", "f32"), "bits": 11},
    through_bf16={"through": ("bf16", "f32"), "bits": 8},
    f64_through_f32={"dtype": "f64", "through": ("f32", "f64"), "bits": 24},
    i32_through_f16={"dtype": "i32", "through": ("f16", "i32"), "bits": 11},
    i32_through_f32={"dtype": "i32", "through": ("f32", "i32"), "bits": 24},
    i32_through_i8={"dtype": "i32", "through": ("i8", "i32"), "size": 1000},
    i32_through_bool={"dtype": "i32", "through": ("bool", "i32"), "size": 2},
    i8_through_u8={"dtype": "i8", "through": ("u8", "i32")},
)
def cast_chains(
    g: Graph, dtype: str = "f32", through: tuple[str, ...] = ("i32", "f32"), size: int = 9, bits: int = 0
) -> Tensor:
    """All but one lose information. `bits` is the precision of the float type in between."""
    if not bits:
        return g.input("N T", -size, size, dtype).cast(*through)

    def beyond_precision(drawn: np.ndarray) -> np.ndarray:
        """A quarter of a step above a value of the narrow type, so that truncation gives the nearest too."""
        values = drawn * 4 + 1
        return values if dtype == "i32" else (values / 2 ** (bits + 1)).astype(f"float{dtype[1:]}")

    g.leeway = Within("Cast to a narrower float gives a value of that type, and Cast to a wider one keeps it")
    return g.input("N T", 2 ** (bits - 1), 2**bits - 1, "i32", beyond_precision).cast(*through)


def _pools(x: Tensor, *counts: int) -> list[Tensor]:
    return [x.graph.AveragePool(x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=count) for count in counts]


def _nearly_equal_constants(g: Graph, x: Tensor) -> Tensor:
    first = g.draw.array([4, 4, 4], "f32", -1, 1)
    second = first.copy()
    second[-1, -1, -1] += 1
    return (x + first) * (x + second)


def _convs(g: Graph, x: Tensor) -> Tensor:
    w = g.weight(4, 4, 2, 2, terms=16)
    return g.Conv(x, w, pads=[1, 1, 0, 0]) - g.Conv(x, w, pads=[0, 0, 1, 1])


alternatives(
    "common_subexpressions",
    CUBE,
    lambda g, x: g.LeakyRelu(x, alpha=0.25) * g.LeakyRelu(x, alpha=0.25) + g.LeakyRelu(x, alpha=0.75),
    weights=False,
    equal_outputs=lambda g, x: [g.Tanh(x), g.Tanh(x)],
    attribute_absent=lambda g, x: g.Elu(x) + g.Elu(x, alpha=0.5),
    integer_attribute=lambda g, x: g.Softmax(x, axis=1) - g.Softmax(x, axis=2),
    list_attribute=_convs,
    text_attribute=lambda g, x: g.Pad(x, p := g.constant([0, 0, 1, 2] * 2), mode="edge") - g.Pad(x, p, mode="reflect"),
    counted_pads=lambda g, x: g.Add(*_pools(x, 0, 1)),
    operand_order=lambda g, x: (x - (y := g.input(CUBE))) - g.Relu(y - x),
    optional_position=lambda g, x: g.Clip(x, bound := g.constant(0.5)) - g.Clip(x, None, bound),
    constant_shape=lambda g, x: (x + (k := g.draw.array([4], "f32", -1, 1))) * (x + k.reshape(4, 1)),
    constant_last_value=_nearly_equal_constants,
    weights_differ=lambda g, x: conv(x, 4) - conv(x, 4),
)
