"""Sequence layers that hand their state to the next call."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, operator

from ._numeric import padded, sigmoid, trimmed
from ._sparing import every_dtype_if


def linearly_attended(q: np.ndarray, k: np.ndarray, v: np.ndarray, *optional: Any, **attributes: Any) -> Any:
    past, decay, beta = padded(optional, 3)
    batch, steps, _ = q.shape
    heads = attributes.get("v_num_heads") or attributes["kv_num_heads"]
    readers = max(heads, attributes["q_num_heads"])

    def unpacked(x: np.ndarray, count: int, wanted: int) -> np.ndarray:
        return x.reshape(batch, steps, count, x.shape[2] // count).repeat(wanted // count, 2)

    q, k = unpacked(q, attributes["q_num_heads"], readers), unpacked(k, attributes["kv_num_heads"], heads)
    v = unpacked(v, heads, heads)
    state = np.zeros((batch, heads, k.shape[3], v.shape[3])) if past is None else past
    states = np.zeros((batch, steps, *state.shape[1:]))
    for t in range(steps):
        if decay is not None:
            state = state * np.exp(unpacked(decay, heads, heads)[:, t, :, :, None])
        update = v[:, t]
        if beta is not None:
            update = beta[:, t, :, None] * (update - np.einsum("bhkv,bhk->bhv", state, k[:, t]))
        state = states[:, t] = state + k[:, t, :, :, None] * update[:, :, None]
    output = np.einsum("bthk,bthkv->bthv", q, states.repeat(readers // heads, 2))
    scale = attributes.get("scale") or q.shape[3] ** -0.5
    return scale * output.reshape(batch, steps, readers * v.shape[3]), state, states


@operator(
    "LinearAttention",
    linearly_attended,
    rule={"gated_delta": None, "linear": "linear", "gated": "gated", "delta": "delta"},
    heads={"equal": (2, 2, None), "grouped": (6, 2, None), "value_heads": (2, 2, 6)},
    steps={"prefill": "D", "no_tokens": "0"},
    past={"past": True, "no_past": False},
    gates={"per_head": None, "decay_per_key": "decay", "shared_beta": "beta"},
    extra={"plain": {}, "scale": {"scale": 0.75}, "chunk2": {"chunk_size": 2}, "states": {"outputs": 3}},
)
def linear_attention(
    c: Context, rule: str | None, heads: tuple[int, int, Any], steps: str, past: bool, gates: str | None, extra: Any
) -> Call:
    plain = heads == (2, 2, None) and steps == "D" and not (rule or gates or extra)
    every_dtype_if(c, plain)
    (batch, length), (q_heads, k_heads, v_heads) = c.shape(f"A {steps}"), heads
    c.require(length or c.version >= 29)
    count, gated, delta = v_heads or k_heads, rule in (None, "gated"), rule in (None, "delta")
    c.require({"decay": gated, "beta": delta, None: True}[gates])
    q, v = c.tensor([batch, length, q_heads * 4], -1, 1), c.tensor([batch, length, count * 3], -2, 2)
    # The delta rules ask for keys of length 1. These have it exactly.
    k = c.among((0.5, -0.5), [batch, length, k_heads * 4])
    state_type = c.type("S", c.dtype) if past and plain else c.dtype
    state = c.tensor([batch, count, 4, 3], -1, 1, dtype=state_type) if past else None
    decay = c.tensor([batch, length, count * (4 if gates == "decay" else 1)], -1, -0.05) if gated else None
    beta = c.tensor([batch, length, 1 if gates == "beta" else count], 0.1, 0.9) if delta else None
    attributes = {"q_num_heads": q_heads, "kv_num_heads": k_heads, "v_num_heads": v_heads, "outputs": 2} | extra
    return c.call(*trimmed(q, k, v, state, decay, beta), update_rule=rule, **attributes)


def small_attention(c: Context, q_heads: int, rule: str) -> Call:
    operands = (c.tensor([2, 3, heads * 4], -1, 1) for heads in (q_heads, 2, 2))
    return c.call(*operands, q_num_heads=q_heads, kv_num_heads=2, update_rule=rule, outputs=2)


@linear_attention.invalid("heads", "q_num_heads must be a multiple of kv_num_heads", shown_by="node")
def linear_heads(c: Context, broken: bool) -> Call:
    return small_attention(c, 3 if broken else 4, "linear")


@linear_attention.invalid("no_decay", "the gated rule needs decay", shown_by="node")
def linear_decay(c: Context, broken: bool) -> Call:
    return small_attention(c, 2, "gated" if broken else "linear")


def gated_attention(
    c: Context, value: str = "2 3 6", state: str = "2 2 4 3", decay: str = "2 3 2", beta: str = "2 3 2"
) -> Call:
    """Returns a node with every input. The arguments are their shapes."""
    q, k = c.tensor("2 3 8", -1, 1), c.among((0.5, -0.5), "2 3 8")
    gates = c.tensor(decay, -1, -0.05), c.tensor(beta, 0.1, 0.9)
    return c.call(
        q, k, c.tensor(value, -2, 2), c.tensor(state, -1, 1), *gates, q_num_heads=2, kv_num_heads=2, outputs=2
    )


@linear_attention.invalid("rule_name", "update_rule must be one of the listed ones", shown_by="node")
def linear_rule_name(c: Context, broken: bool) -> Call:
    return small_attention(c, 2, "additive" if broken else "linear")


@linear_attention.invalid("no_beta", "the delta rule needs beta", shown_by="node")
def linear_no_beta(c: Context, broken: bool) -> Call:
    return small_attention(c, 2, "delta" if broken else "linear")


@linear_attention.invalid("value_width", "the heads must divide a packed dim", shown_by="shape")
def linear_value_width(c: Context, broken: bool) -> Call:
    return gated_attention(c, value="2 3 7" if broken else "2 3 6")


@linear_attention.invalid("token_count", "query, key and value must have the same length", shown_by="shape")
def linear_token_count(c: Context, broken: bool) -> Call:
    return gated_attention(c, value="2 4 6" if broken else "2 3 6")


@linear_attention.invalid("state_shape", "past_state must be [B, H, d_k, d_v]", shown_by="shape")
def linear_state_shape(c: Context, broken: bool) -> Call:
    return gated_attention(c, state="2 2 3 4" if broken else "2 2 4 3")


@linear_attention.invalid("decay_width", "decay must have one value per head or per key dim", shown_by="shape")
def linear_decay_width(c: Context, broken: bool) -> Call:
    return gated_attention(c, decay="2 3 4" if broken else "2 3 2")


@linear_attention.invalid("beta_width", "beta must have one value, or one per head", shown_by="shape")
def linear_beta_width(c: Context, broken: bool) -> Call:
    return gated_attention(c, beta="2 3 3" if broken else "2 3 2")


def causally_convolved(
    x: np.ndarray, weight: np.ndarray, bias: Any = None, past: Any = None, activation: str = "none", dilation: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    length, taps = x.shape[2], weight.shape[2]
    joined = np.concatenate([np.zeros((*x.shape[:2], (taps - 1) * dilation)) if past is None else past, x], 2)
    z: Any = sum(weight[:, :, tap] * joined[:, :, tap * dilation :][:, :, :length] for tap in range(taps))
    z = z + (0 if bias is None else bias[:, None])
    return z if activation == "none" else z * sigmoid(z), joined[:, :, length:]


@operator(
    "CausalConvWithState",
    causally_convolved,
    shape={"prefill": "A 5 E", "decode": "A 5 1", "no_tokens": "A 5 0"},
    taps={"kernel4": 4, "kernel1": 1},
    given={"both": (True, True), "no_bias": (False, True), "no_past": (True, False), "bare": (False, False)},
    activation={"linear": None, "silu": "silu", "swish": "swish"},
    dilation={"dense": None, "dilation2": 2},
)
def causal_conv(
    c: Context, shape: str, taps: int, given: tuple[bool, bool], activation: str | None, dilation: int | None
) -> Call:
    every_dtype_if(c, shape == "A 5 E" and taps == 4 and all(given))
    x = c.tensor(shape, -2, 2)
    batch, channels, length = x.shape
    c.require(length or c.version >= 29)
    weight, bias = c.weight([channels, 1, taps], -1, 1), c.weight([channels], -1, 1) if given[0] else None
    past = c.tensor([batch, channels, (taps - 1) * (dilation or 1)], -2, 2) if given[1] else None
    return c.call(*trimmed(x, weight, bias, past), activation=activation, dilation=dilation, outputs=2)


@causal_conv.invalid(
    "channels", "weight must have one kernel per channel", shown_by="shape", spec="CausalConvWithState, input weight"
)
def causal_channels(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4 6" if broken else "2 5 6"), c.weight("5 1 3", -1, 1), outputs=2)


@causal_conv.invalid(
    "activation", "activation must be silu, swish or none", shown_by="node", spec="CausalConvWithState, activation"
)
def causal_activation(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5 6"), c.weight("5 1 3", -1, 1), activation="relu" if broken else "none", outputs=2)


@causal_conv.invalid(
    "weight_depth", "the middle dim of weight must be 1", shown_by="node", spec="CausalConvWithState, input weight"
)
def causal_weight_depth(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5 6"), c.weight("5 2 3" if broken else "5 1 3", -1, 1), outputs=2)


@causal_conv.invalid("bias_length", "bias must have one value per channel", shown_by="node")
def causal_bias_length(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5 6"), c.weight("5 1 3", -1, 1), c.weight("4" if broken else "5"), outputs=2)


@causal_conv.invalid(
    "past_length",
    "past_state must be as long as the kernel reaches back",
    shown_by="shape",
    spec="CausalConvWithState, input past_state",
)
def causal_past_length(c: Context, broken: bool) -> Call:
    return c.call(
        c.tensor("2 5 6"), c.weight("5 1 3", -1, 1), None, c.tensor("2 5 3" if broken else "2 5 2"), outputs=2
    )


@causal_conv.invalid("zero_dilation", "dilations must be positive", shown_by="node")
def causal_zero_dilation(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 5 6"), c.weight("5 1 3", -1, 1), dilation=0 if broken else 1, outputs=2)
