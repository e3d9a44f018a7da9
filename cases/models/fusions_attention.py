"""Whole attention blocks of well-known networks, and the embeddings before them, node for node as they are exported.

A runtime replaces such a block only if it finds the layers on both sides too, so the graphs are long. Some matchers
know only the opset and the symbolic dims of the exports that they were written for.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ._builder import Graph, Tensor
from ._layers import dense, layer_norm, merge_heads, split_heads
from ._patterns import pattern

_WIDTH, _HEADS, _DEPTH = 8, 2, 4


def _flags(g: Graph, shape: str = "N T", most: int = 1, step: float | None = None) -> Tensor:
    """Returns a padding mask that keeps the first token of each item and hides the second.

    It holds integers up to `most`, or as many floats that lie `step` apart.
    """

    def placed(drawn: np.ndarray) -> np.ndarray:
        drawn[:, :2] = most, 0
        return (drawn * step).astype(np.float32) if step else drawn

    return g.input(shape, 0, most, "i64", placed)


def _projections(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the queries, the transposed keys and the values."""
    q, k, v = (dense(x, _WIDTH) for _ in range(3))
    return split_heads(q, _HEADS), split_heads(k, _HEADS, (0, 2, 3, 1)), split_heads(v, _HEADS)


def _encoder_layer(
    x: Tensor, keep: Tensor, penalty: float = -10000, divisor: float = 2, axis: int = 3, mask_axis: int = 2
) -> Tensor:
    """Returns self-attention with an additive mask, its projection and the skip connection, as BERT has them."""
    g = x.graph
    keep = g.Unsqueeze(g.Unsqueeze(keep, axes=[1]), axes=[mask_axis])
    mask = (1 - (keep if keep.dtype == np.float32 else keep.cast("f32"))) * penalty
    q, k, v = _projections(x)
    return dense(merge_heads(g.Softmax(q @ k / divisor + mask, axis=axis) @ v), _WIDTH) + x


@pattern(
    "encoder_attention",
    taps=3,
    opset=12,
    usual="symbolic",
    degenerate="none",
    mild_penalty={"penalty": -1.5},
    fractional_mask={"keep": lambda g: g.input("N T", 0, 1), "penalty": -1.5},
    mask_above_one={"keep": partial(_flags, most=3), "penalty": -0.5},
    mask_for_all_items={"keep": partial(_flags, shape="1 T")},
    mask_on_queries={"mask_axis": 3, "penalty": -1.5},
    other_scale={"divisor": 2.125},
    over_two_axes={"axis": 2},
)
def encoder_attention(g: Graph, keep: Callable[[Graph], Tensor] = _flags, **options: Any) -> Tensor:
    """A fused kernel takes the mask as flags, while the graph does arithmetic with its values."""
    return _encoder_layer(layer_norm(g.input("N T 8")), keep(g), **options)


@pattern(
    "filled_attention",
    taps=3,
    opset=12,
    usual="symbolic",
    degenerate="none",
    mild_fill={"fill": -1.5},
    fractional_mask={"most": 2, "step": 0.5},
    hides_ones={"hidden": 1, "most": 2},
)
def filled_attention(g: Graph, fill: float = -np.inf, hidden: int = 0, most: int = 1, step: float = 1) -> Tensor:
    """The mask replaces scores, as in DistilBERT. That differs from adding to them unless the fill is very low."""
    # With the tokens' own symbols, a runtime would make the mask's Reshape constant before it looks for the block.
    g.sizes |= {"B": g.sizes["N"], "L": g.sizes["T"]}
    x, keep = layer_norm(g.input("N T 8")), _flags(g, "B L", most, step)
    batch, length = (g.Unsqueeze(x.size(axis), axes=[0]) for axis in (0, 1))
    q, k, v = _projections(x)
    scores = q / 2 @ k
    mask = g.Reshape(g.Equal(keep, hidden), g.Concat(batch, [1], [1], length, axis=0))
    shares = g.Softmax(g.Where(g.Expand(mask, g.Shape(scores)), fill, scores), axis=3)
    merged = g.Reshape((shares @ v).transpose(0, 2, 1, 3), g.Concat(batch, [-1], [_WIDTH], axis=0))
    return dense(merged, _WIDTH) + x


@pattern(
    "embedding_norm",
    taps=3,
    opset=12,
    usual="symbolic",
    degenerate="none",
    no_segments={"segments": ""},
    negative_ids={"lowest": -8},
    segments_for_all_items={"segments": "1 T"},
    later_positions={"first": 1},
    table_by_column={"axis": 1},
)
def embedding_norm(g: Graph, segments: str = "N T", lowest: int = 0, first: int = 0, axis: int | None = None) -> Tensor:
    """The sum of word, position and segment embeddings is normalized, and goes into the first attention layer."""
    if axis:  # Only equal sizes let the sum go through.
        g.sizes |= dict.fromkeys("NT", (_WIDTH, _WIDTH))
    ids = g.input("N T", lowest, 7, "i64")
    positions = g.Range(first, ids.size(1) + first if first else ids.size(1), 1)
    x = g.Gather(g.uniform(8, _WIDTH), ids, axis=axis)
    x += g.Gather(g.uniform(9, _WIDTH), g.Expand(g.Unsqueeze(positions, axes=[0]), g.Shape(ids)))
    if segments:
        x += g.Gather(g.uniform(2, _WIDTH), g.input(segments, 0, 1, "i64"))
    return _encoder_layer(layer_norm(x), _flags(g))


@pattern(
    "packed_attention",
    taps=3,
    degenerate="none",
    zero_scale={"scale": 0},
    negative_scale={"scale": -0.75},
    over_queries={"axis": -2},
    tokens_regrouped={"tokens": (-1, 3), "merged": (-1, 6)},
)
def packed_attention(
    g: Graph, scale: float = 0.5, axis: int = -1, tokens: tuple[int, int] = (-1, 6), merged: tuple[int, int] = (-1, 6)
) -> Tensor:
    """The pixels of an image attend to each other, and one product makes queries, keys and values, as in MobileCLIP."""
    image = g.input("N 8 2 3")
    packed = image.reshape(0, _WIDTH, 6).transpose(0, 2, 1) @ g.weight(_WIDTH, 3 * _WIDTH)
    q, k, v = g.Split(packed.reshape(*tokens, 3, _HEADS, _DEPTH), split=[1, 1, 1], axis=2)
    q, v = (g.Squeeze(part.transpose(2, 0, 3, 1, 4), axes=[0]) for part in (q, v))
    shares = g.Softmax(q * scale @ g.Squeeze(k, axes=[2]).transpose(0, 2, 3, 1), axis=axis)
    result = dense((shares @ v).transpose(0, 2, 1, 3).reshape(*merged, _WIDTH), _WIDTH)
    return result.transpose(0, 2, 1).reshape(0, _WIDTH, 2, 3) + image


@pattern(
    "grouped_queries",
    taps=2,
    weights=False,
    degenerate="none",
    heads_in_turn={"axes": (1, 1)},
    values_in_turn={"axes": (2, 1)},
)
def grouped_queries(g: Graph, axes: tuple[int, int] = (2, 2)) -> list[Tensor]:
    """Two cached heads serve four heads of queries. Neighbours share one along axis 2, and take turns along 1."""
    q = g.input("N 4 T 4")
    caches = [g.Concat(g.input("N 2 S 4"), g.input("N 2 T 4"), axis=2) for _ in "kv"]
    k, v = (
        g.Expand(g.Unsqueeze(cache, axes=[axis]), [1, 2, 2, 1, 1]).reshape(0, 4, -1, _DEPTH)
        for cache, axis in zip(caches, axes, strict=True)
    )
    return [merge_heads(g.Softmax(q @ k.transpose(0, 1, 3, 2) * 0.5, axis=-1) @ v), *caches]
