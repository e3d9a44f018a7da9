"""Scaled dot-product attention, and rotary position embedding."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, Unspecified, element_type, operator

from ._numeric import log_softmax, padded, trimmed
from ._sparing import every_dtype_if


def split_heads(x: np.ndarray, heads: int) -> np.ndarray:
    return x if x.ndim == 4 else x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def join_heads(x: np.ndarray) -> np.ndarray:
    batch, heads, length, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, length, heads * size)


def visible(queries: int, keys: int, offset: Any, attributes: dict[str, Any]) -> np.ndarray:
    """Which keys the causal frontier and the window leave to each query."""
    ahead = np.arange(keys) - np.arange(queries)[:, None] - offset
    left, right = attributes.get("left_window_size", -1), attributes.get("right_window_size", -1)
    right = 0 if attributes.get("is_causal") else right
    return ((left < 0) | (ahead >= -left)) & ((right < 0) | (ahead <= right))


def attended(query: np.ndarray, k: np.ndarray, v: np.ndarray, *optional: Any, **attributes: Any) -> tuple[Any, ...]:
    mask, past_key, past_value, lengths = padded(optional, 4)
    q = split_heads(query, attributes.get("q_num_heads", 0))
    k, v = (split_heads(x, attributes.get("kv_num_heads", 0)) for x in (k, v))
    offset = 0
    if past_key is not None:
        k, v, offset = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2), past_key.shape[2]
    queries, keys, sharing = q.shape[2], k.shape[2], q.shape[1] // k.shape[1]

    bias = np.zeros(keys)
    if lengths is not None:
        lengths = lengths.reshape(-1, 1, 1, 1)
        bias, offset = np.where(np.arange(keys) < lengths, 0, -np.inf), lengths - queries
    bias = np.where(visible(queries, keys, offset, attributes), bias, -np.inf)
    if mask is not None:
        mask = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
        bias = bias + np.concatenate([mask, np.full((*mask.shape[:-1], keys - mask.shape[-1]), -np.inf)], -1)

    raw = q @ k.repeat(sharing, 1).swapaxes(2, 3) * attributes.get("scale", q.shape[3] ** -0.5)
    capped = cap * np.tanh(raw / cap) if (cap := attributes.get("softcap")) else raw
    shares = np.where(np.isinf(bias).all(-1, keepdims=True), 0, np.exp(log_softmax(capped + bias, -1)))
    y = shares @ v.repeat(sharing, 1)
    stage = (raw, capped, capped + bias, shares)[attributes.get("qk_matmul_output_mode", 0)]
    return join_heads(y) if query.ndim == 3 else y, k, v, stage


def attention_mask(c: Context, kind: str | None, full: tuple[int, int, int, int]) -> Operand | None:
    batch, heads, queries, keys = full
    if kind is None:
        return None
    if kind in ("added", "short"):
        c.require(kind != "short" or c.version >= 24)
        return c.tensor(full if kind == "added" else (heads, queries, keys - 1), -2, 2)
    allowed = c.draw.among((True, True, False), (batch, 1, 1, keys) if kind == "padding" else (queries, keys), bool)
    allowed[..., 0] = True
    if kind == "closed":
        allowed[-1] = False
    return c.data(np.where(allowed, 0, -np.inf)) if kind == "infinite" else c.data(allowed, dtype=bool)


def _causal_with_biased_scores(c: Context) -> Call:
    operands = (c.tensor(shape, -1.5, 1.5) for shape in ("A 2 B 8", "A 2 E 8", "A 2 E 4"))
    leeway = {1: Unspecified("the biased score of a key that only the causal frontier excludes")}
    return c.call(*operands, is_causal=1, qk_matmul_output_mode=2, outputs=[True, False, False, True], leeway=leeway)


@operator(
    "Attention",
    attended,
    form={
        "cross": ("A B E 2 2", False),
        "self": ("A D D 2 2", False),
        "grouped": ("A B E 6 2", False),
        "decode": ("A 1 E 3 1", False),
        "packed_grouped": ("A B E 6 2", True),
    },
    mask={
        "unmasked": None,
        "bool_mask": "bool",
        "float_mask": "added",
        "padding_mask": "padding",
        "infinite_mask": "infinite",
        "closed_row": "closed",
        "short_mask": "short",
    },
    reach={
        "everywhere": {},
        "causal": {"is_causal": 1},
        "window": {"left_window_size": 2, "right_window_size": 1},
        "causal_window": {"is_causal": 1, "left_window_size": 1},
    },
    cache={"no_cache": None, "past": "C", "empty_past": "0", "nonpad": "outside"},
    scores={
        "plain": {},
        "scale": {"scale": 0.25},
        "softcap": {"softcap": 1.5},
        "softmax_f64": {"softmax_precision": element_type("f64")},
        "scale_softcap": {"scale": 0.25, "softcap": 1.5},
        "softcap_f64": {"softcap": 1.5, "softmax_precision": element_type("f64")},
    },
    stage={"no_qk": None, "qk_raw": 0, "qk_capped": 1, "qk_biased": 2, "qk_shares": 3, "qk_causal": -1},
)
def attention(
    c: Context,
    form: tuple[str, bool],
    mask: str | None,
    reach: dict[str, Any],
    cache: str | None,
    scores: dict[str, Any],
    stage: int | None,
) -> Call:
    every_dtype_if(c, form == ("A B E 2 2", False) and not cache and stage in (None, 3))
    if stage == -1:
        c.require(form == ("A B E 2 2", False) and not (mask or reach or cache or scores))
        return _causal_with_biased_scores(c)
    (batch, queries, keys, q_heads, kv_heads), packed = c.shape(form[0]), form[1]

    def heads(count: int, length: int, size: int, flat: bool = False) -> Operand:
        return c.tensor([batch, length, count * size] if flat else [batch, count, length, size], -1.5, 1.5)

    q, k, v = heads(q_heads, queries, 8, packed), heads(kv_heads, keys, 8, packed), heads(kv_heads, keys, 4, packed)
    past_key = past_value = lengths = None
    if cache == "outside":
        c.require(c.has("nonpad_kv_seqlen"))
        lengths = c.data([(keys - 1, 2, keys - 2)[n % 3] for n in range(batch)], dtype="i64")
    elif cache:
        (past,) = c.shape(cache)
        past_key, past_value, keys = heads(kv_heads, past, 8), heads(kv_heads, past, 4), keys + past
    # The biased scores are said to hold the mask. What stands there for any other excluded key is not said.
    c.require(stage != 2 or not (reach or lengths))
    operands = trimmed(q, k, v, attention_mask(c, mask, (batch, q_heads, queries, keys)), past_key, past_value, lengths)
    present = [past_key is not None] * 2
    outputs = [True, *present, True] if stage is not None else [True] * (3 if past_key else 1)
    counts: dict[str, Any] = {"q_num_heads": q_heads, "kv_num_heads": kv_heads} if packed else {}
    return c.call(*operands, **counts, **reach, **scores, qk_matmul_output_mode=stage or None, outputs=outputs)


@attention.invalid("head_size", "Q and K must have the same head size", shown_by="shape")
def attention_head_size(c: Context, broken: bool) -> Call:
    return c.call(*(c.tensor(s, -1, 1) for s in ("1 2 3 8", "1 2 5 4" if broken else "1 2 5 8", "1 2 5 8")))


@attention.invalid("heads", "the key heads must divide the query heads", shown_by="shape")
def attention_heads(c: Context, broken: bool) -> Call:
    return c.call(*(c.tensor(s, -1, 1) for s in ("1 3 3 8" if broken else "1 4 3 8", "1 2 5 8", "1 2 5 8")))


@attention.invalid("no_heads", "3-D inputs need the numbers of heads", shown_by="node")
def attention_counts(c: Context, broken: bool) -> Call:
    heads = None if broken else 2
    return c.call(*(c.tensor("1 3 8", -1, 1) for _ in range(3)), q_num_heads=heads, kv_num_heads=heads)


def _cached_attention(c: Context, *past: str, **named: Any) -> Call:
    """`past` has the shapes of the past inputs."""
    q, k, v, *cache = (c.tensor(shape, -1, 1) for shape in ("1 2 3 8", "1 2 5 8", "1 2 5 8", *past))
    return c.call(q, k, v, None, *cache, outputs=3, **named)


@attention.invalid("key_rank", "Q, K and V must have rank 3 or 4", shown_by="node")
def attention_key_rank(c: Context, broken: bool) -> Call:
    return c.call(*(c.tensor(s, -1, 1) for s in ("1 2 3 8", "1 1 2 5 8" if broken else "1 2 5 8", "1 2 5 8")))


@attention.invalid("lone_past_key", "past_key and past_value must be given together", shown_by="node")
def attention_lone_past_key(c: Context, broken: bool) -> Call:
    return _cached_attention(c, "1 2 4 8", *([] if broken else ["1 2 4 8"]))


@attention.invalid("past_rank", "past_key must have rank 4", shown_by="node")
def attention_past_rank(c: Context, broken: bool) -> Call:
    return _cached_attention(c, "1 4 16" if broken else "1 2 4 8", "1 2 4 8")


@attention.invalid("nonpad_with_past", "nonpad_kv_seqlen cannot be used together with a past", shown_by="node")
def attention_nonpad_with_past(c: Context, broken: bool) -> Call:
    c.require(c.has("nonpad_kv_seqlen"))
    return _cached_attention(c, "1 2 4 8", "1 2 4 8", nonpad_kv_seqlen=c.ints([5] if broken else None))


@attention.invalid("window_size", "a window size cannot be below -1", shown_by="node")
def attention_window_size(c: Context, broken: bool) -> Call:
    return c.call(*(c.tensor("1 2 3 8", -1, 1) for _ in range(3)), left_window_size=-2 if broken else -1)


def rotated(x: np.ndarray, cos: np.ndarray, sin: np.ndarray, positions: Any = None, **attributes: int) -> np.ndarray:
    heads = split_heads(x, attributes.get("num_heads", 0))
    cos, sin = ((table if positions is None else table[positions])[:, None] for table in (cos, sin))
    half = cos.shape[-1]
    pairs = np.arange(2 * half)
    first, second = (pairs[::2], pairs[1::2]) if attributes.get("interleaved") else (pairs[:half], pairs[half:])
    y = heads.copy()
    y[..., first] = cos * heads[..., first] - sin * heads[..., second]
    y[..., second] = sin * heads[..., first] + cos * heads[..., second]
    return join_heads(y) if x.ndim == 3 else y


@operator(
    "RotaryEmbedding",
    rotated,
    form={
        "rank4": ("A 4 B 8", None),
        "packed": ("A B 32", 4),
        "equal_dims": ("B B B 8", None),
        "one_token": ("A 4 1 8", None),
        "wide": ("A 1 B 38", None),
    },
    interleaved={"halves": None, "interleaved": 1},
    part={"whole": None, "partial": 4, "stated_whole": 8},
    positions={"positions": "given", "no_positions": "omitted", "unnamed_positions": "unnamed"},
)
def rotary(c: Context, form: tuple[str, int | None], interleaved: int | None, part: int | None, positions: str) -> Call:
    every_dtype_if(c, form[0] == "A 4 B 8" and not part and positions == "given")
    x, heads = c.tensor(form[0]), form[1]
    tokens, half = [x.shape[0], x.shape[-2]], (part or x.shape[-1] // (heads or 1)) // 2
    if positions == "given":
        tables = c.weight([11, half], -1, 1), c.weight([11, half], -1, 1)
        rest: list[Operand | None] = [c.tensor(tokens, 0, 10, dtype="i64")]
    else:
        tables = c.tensor([*tokens, half], -1, 1), c.tensor([*tokens, half], -1, 1)
        rest = [None] if positions == "unnamed" else []
    return c.call(x, *tables, *rest, num_heads=heads, interleaved=interleaved, rotary_embedding_dim=part)


@rotary.invalid("cache", "the caches must be half as wide as the rotated part", shown_by="shape")
def rotary_cache(c: Context, broken: bool) -> Call:
    tables = (c.weight("11 3" if broken else "11 4", -1, 1) for _ in range(2))
    return c.call(c.tensor("2 4 3 8"), *tables, c.tensor("2 3", 0, 10, dtype="i64"))


@rotary.invalid("no_heads", "a 3-D input needs num_heads", shown_by="node")
def rotary_heads(c: Context, broken: bool) -> Call:
    tables = (c.weight("11 4", -1, 1) for _ in range(2))
    return c.call(c.tensor("2 3 16"), *tables, c.tensor("2 3", 0, 10, dtype="i64"), num_heads=None if broken else 2)


@rotary.invalid("input_rank", "the input must have rank 3 or 4", shown_by="node")
def rotary_input_rank(c: Context, broken: bool) -> Call:
    tables = (c.weight("11 4", -1, 1) for _ in range(2))
    return c.call(c.tensor("2 4 3 8 1" if broken else "2 4 3 8"), *tables, c.tensor("2 3", 0, 10, dtype="i64"))


# The spec ties both present outputs to the past inputs, so they have no other subsets.
attention.expand(output_subsets=False, empty_batch=True, later=["scale_softcap", "qk_causal", "softcap_f64"])
rotary.expand(chained=[0])
