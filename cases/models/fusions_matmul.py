"""What runtimes fold into a matrix product, up to whole attention blocks."""

import numpy as np

from ._builder import Graph, Tensor
from ._layers import batch_norm, dense, gelu, gemm, merge_heads, split_heads
from ._patterns import alternatives, pattern

# Square matrices let a rewrite along the wrong axis pass every check of shapes.
alternatives(
    "matmul_bias",
    "M 6",
    lambda g, x: dense(x, 3),
    quick=True,
    oldest=7,
    rank3=lambda g, x: dense(g.input("N T 3"), 6) * x.slice(0, 0, 1),
    swapped=lambda g, x: g.uniform(1, 3) + x @ g.weight(6, 3),
    column=lambda g, x: x @ g.weight(6, 3) + g.uniform(3, 1),
    matrix=lambda g, x: x @ g.weight(6, 3) + g.input("M 3"),
    scalar=lambda g, x: x @ g.weight(6, 3) + 0.75,
    adds_rank=lambda g, x: x @ g.weight(6, 3) + g.uniform(1, 1, 3),
    adds_rows=lambda g, x: x.slice(0, 0, 1) @ g.weight(6, 3) + g.uniform(4, 3),
    adds_columns=lambda g, x: x @ g.weight(6, 1) + g.uniform(4),
    vector_right=lambda g, x: x @ g.weight(6) + g.uniform(3),
    vector_left=lambda g, x: g.weight(3) @ x + g.uniform(6),
    weight_left=lambda g, x: g.weight(6, 3) @ x + g.uniform(6),
    sub_from=lambda g, x: g.uniform(3) - x @ g.weight(6, 3),
    gelu=lambda g, x: gelu(dense(x, 8)),
    batchnorm=lambda g, x: batch_norm(x @ g.weight(6, 3)),
    batchnorm_rank3=lambda g, x: batch_norm(x.reshape(1, 3, 6) @ g.weight(6, 3)),
)
alternatives(
    "matmul_transpose",
    "N 4 4 4",
    lambda g, x: x @ g.input("N 4 4 4", -1, 1).transpose(0, 1, 3, 2),
    weights=False,
    symbolic=True,
    left=lambda g, x: x.transpose(0, 1, 3, 2) @ g.weight(4, 4),
    both=lambda g, x: x.transpose(0, 1, 3, 2) @ g.input("4 4", -1, 1).transpose(),
    itself=lambda g, x: x @ x.transpose(0, 1, 3, 2),
    result=lambda g, x: (x @ g.weight(4, 4)).transpose(0, 1, 3, 2),
    batch_axes=lambda g, x: x.transpose(1, 0, 2, 3) @ g.weight(4, 4),
    batch_and_matrix=lambda g, x: x.transpose(1, 0, 3, 2) @ g.weight(4, 4),
    rotated=lambda g, x: x.transpose(1, 2, 0, 3) @ g.input("4 4 4 4", -1, 1).transpose(1, 2, 3, 0),
    heads=lambda g, x: x.transpose(0, 2, 1, 3) @ g.input("N 4 4 4", -1, 1).transpose(0, 2, 3, 1),
    no_perm=lambda g, x: x @ g.input("4 4 4", -1, 1).transpose(),
    vector=lambda g, x: x @ g.input("4", -1, 1).transpose(),
)
alternatives(
    "matmul_scale",
    "N 4 4",
    lambda g, x: (x * 0.75) @ g.weight(4, 4) / 1.5,
    taps=2,
    both_operands=lambda g, x: (x / 1.5) @ (-0.5 * g.input("4 4")),
    columns=lambda g, x: x @ g.weight(4, 4) * g.factor(4),
    rows=lambda g, x: x @ g.weight(4, 4) * g.factor(4, 1),
    inner=lambda g, x: (x * g.factor(4)) @ g.weight(4, 4),
    adds_rank=lambda g, x: x @ g.weight(4, 4) * g.factor(1, 1, 1, 1),
    operand_adds_rank=lambda g, x: (x * g.factor(1, 1, 1, 1)) @ g.weight(4, 4),
    as_divisor=lambda g, x: 2 / (g.Abs(x) @ g.factor(4, 4)),
    operand_as_divisor=lambda g, x: (2 / g.input("N 4 4", 1, 3)) @ x,
    after_bias=lambda g, x: dense(x, 4) * 1.5,
    two_products=lambda g, x: x @ g.weight(4, 4) @ g.weight(4, 4),
)
alternatives(
    "gemm_neighbours",
    "4 M",
    lambda g, x: g.LeakyRelu(gemm(x.transpose(1, 0), 4, alpha=1.5, beta=0.5), alpha=0.25),
    taps=2,
    oldest=7,
    transposed_twice=lambda g, x: g.Gemm(x.transpose(), g.input("3 3", -1, 1).transpose(), transA=1, transB=1),
    kept_order=lambda g, x: gemm(x.transpose(0, 1), 4),
    result_transposed=lambda g, x: gemm(x, 4).transpose(),
    result_transposed_no_bias=lambda g, x: g.Gemm(x, g.weight(3, 4), alpha=0.5).transpose(),
    bias_transposed=lambda g, x: g.Gemm(x, g.weight(3, 4), g.input("4 4").transpose()),
    add=lambda g, x: gemm(x, 4, beta=0.5) + g.uniform(4),
    sum_unused_beta=lambda g, x: g.Sum(g.Gemm(x, g.weight(3, 4), beta=0.25), g.input("4 4")),
    mul=lambda g, x: gemm(x, 4, alpha=0.5, beta=1.5) * g.factor(4),
    batchnorm=lambda g, x: batch_norm(gemm(x, 4, alpha=0.5, beta=1.5)),
    relu=lambda g, x: g.Relu(gemm(x, 8, alpha=-1.5)),
    between_reshapes=lambda g, x: gemm(x.reshape(6, 2), 4).reshape(2, 3, 4),
)


def _mask(g: Graph, scores: Tensor, kind: str) -> Tensor:
    """No row is masked entirely."""
    if kind == "bias":
        return scores + g.input("1 2 T T")
    if kind in ("causal", "anticausal"):
        lower = np.tri(scores.shape[-1], dtype=bool)
        return g.Where(lower if kind == "causal" else lower.T, scores, float(np.finfo(np.float32).min))
    keep = g.input("N T", 0, 1, "i64", lambda drawn: np.where(np.arange(drawn.shape[1]) == 1, 1, drawn))
    keep = g.Unsqueeze(g.Unsqueeze(keep, axes=[1]), axes=[2])
    if kind == "filled":
        return g.Where(g.Equal(keep, 0), -np.inf, scores)
    return scores + (1 - keep.cast("f32")) * (-1.5 if kind == "mild" else -10000)


@pattern(
    "attention",
    taps=3,
    oldest=11,
    quick=True,
    unmasked={"mask": ""},
    bias={"mask": "bias"},
    causal={"mask": "causal"},
    anticausal={"mask": "anticausal"},
    filled={"mask": "filled"},
    mild_mask={"mask": "mild"},
    other_scale={"divisor": 1.25},
    scaled_operands={"scaled": "operands"},
    scaled_after_mask={"scaled": "last", "mask": "bias"},
    over_queries={"axis": 2, "mask": ""},
    cross={"memory": "N S 8", "mask": ""},
    one_key_head={"key_heads": 1},
)
def attention(
    g: Graph,
    mask: str = "padding",
    divisor: float = 2,
    scaled: str = "scores",
    axis: int = 3,
    memory: str = "",
    key_heads: int = 2,
) -> Tensor:
    x = g.input("N T 8")
    source = g.input(memory) if memory else x
    q = split_heads(dense(x, 8), 2)
    k = split_heads(dense(source, 4 * key_heads), key_heads, (0, 2, 3, 1))
    v = split_heads(dense(source, 4 * key_heads), key_heads)
    scores = (q * 0.75) @ (k * 0.75) if scaled == "operands" else q @ k
    scores = scores / divisor if scaled == "scores" else scores
    scores = _mask(g, scores, mask) if mask else scores
    return merge_heads(g.Softmax(scores / divisor if scaled == "last" else scores, axis=axis) @ v)
