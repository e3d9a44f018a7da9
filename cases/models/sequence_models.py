"""Small text and speech models with seeded weights."""

import math

import numpy as np

from conformance.authoring import Draw, Example, family, model

from ._builder import Graph, Tensor
from ._evaluation import evaluate
from ._layers import dense, gelu, layer_norm, merge_heads, rms_norm, rotate_half, split_heads, swish

SHAPES = ("static", "symbolic")
WIDTH, HEADS, WORDS = 16, 4, 11
DEPTH = WIDTH // HEADS


def _embedded(g: Graph, shape: str) -> Tensor:
    return g.Gather(g.uniform(WORDS, WIDTH), g.input(shape, 0, WORDS - 1, "i64"))


def _attend(q: Tensor, k: Tensor, v: Tensor, mask: Tensor) -> Tensor:
    shares = q.graph.Softmax(q @ k.transpose(0, 1, 3, 2) / math.sqrt(DEPTH) + mask, axis=3)
    return dense(merge_heads(shares @ v), WIDTH)


def _repeated(x: Tensor) -> Tensor:
    """Each key or value head serves two query heads."""
    return x.graph.Expand(x.graph.Unsqueeze(x, axes=[2]), [1, 1, 2, 1, 1]).reshape(0, HEADS, -1, DEPTH)


@family(
    "models/transformer_decoder",
    form=("learned", "rotary"),
    shapes=("static", "symbolic", "from_empty_cache"),
    quick=lambda p: (p["form"], p["shapes"]) == ("learned", "symbolic"),
)
def transformer_decoder(draw: Draw, form: str, shapes: str) -> Example:
    """Two layers with a KV cache. The rotary form has RMS norms, grouped queries and a gated feed-forward layer."""
    tokens, past = ((4, 1), (0, 4)) if shapes == "from_empty_cache" else ((3, 2), (2, 6))
    rotary = form == "rotary"
    g = Graph(draw, 18 if rotary else 14, shapes != "static", T=tokens, P=past)
    norm, heads = (rms_norm, HEADS // 2) if rotary else (layer_norm, HEADS)
    x = _embedded(g, "N T")
    caches = [[g.input(f"N {heads} P {DEPTH}") for _ in "kv"] for _ in range(2)]
    start = caches[0][0].size(2)
    end = start + x.size(1)
    positions = g.Range(start, end, 1)
    mask = g.Where(g.Greater(g.Range(0, end, 1), g.Unsqueeze(positions, axes=[1])), np.float32(-1e4), np.float32(0))
    if rotary:
        # A rational point on the unit circle has the same bits on every host.
        t = np.tile(draw.array([8, DEPTH // 2], "f32", -2, 2), 2)
        cos, sin = (g.Gather(table / (1 + t * t), positions) for table in (1 - t * t, 2 * t))
    else:
        x = x + g.Gather(g.uniform(8, WIDTH), positions)
    presents = []
    for cache in caches:
        widths = [WIDTH, heads * DEPTH, heads * DEPTH]
        parts = g.Split(dense(norm(x), sum(widths)), split=widths, axis=2)
        q, k, v = (split_heads(part, part.shape[2] // DEPTH) for part in parts)
        if rotary:
            q, k = (part * cos + rotate_half(part) * sin for part in (q, k))
        k, v = g.Concat(cache[0], k, axis=2), g.Concat(cache[1], v, axis=2)
        presents += [k, v]
        x = x + (_attend(q, _repeated(k), _repeated(v), mask) if rotary else _attend(q, k, v, mask))
        y = norm(x)
        x = x + dense(swish(dense(y, 24)) * dense(y, 24) * 0.5 if rotary else gelu(dense(y, 24)), WIDTH)
    for present in presents if shapes != "static" else ():
        present.dims = ["N", heads, "total", DEPTH]
    return g.example(dense(norm(x), WORDS), *presents)


@family("models/transformer_encoder", opset=(12, 20), shapes=SHAPES)
def transformer_encoder(draw: Draw, opset: int, shapes: str) -> Example:
    g = Graph(draw, opset, shapes == "symbolic")
    x = _embedded(g, "N T")
    x = layer_norm(x + g.Gather(g.uniform(8, WIDTH), g.Range(0, x.size(1), 1)))
    keep = g.input("N T", 2, 5, "i64", lambda drawn: (np.arange(drawn.shape[1]) < drawn[:, :1]).astype(np.int64))
    mask = (1 - g.Unsqueeze(keep, axes=[1, 2]).cast("f32")) * -10000
    for _ in range(2):
        q, k, v = (split_heads(dense(x, WIDTH), HEADS) for _ in range(3))
        x = layer_norm(_attend(q, k, v, mask) + x)
        x = layer_norm(dense((g.Gelu if opset >= 20 else gelu)(dense(x, 24)), WIDTH) + x)
    return g.example(x, g.Tanh(dense(g.Gather(x, np.int64(0), axis=1), 3)))


@family(
    "models/recurrent_tagger",
    form=("lstm", "bilstm", "gru"),
    shapes=SHAPES,
    quick=lambda p: (p["form"], p["shapes"]) == ("lstm", "static"),
)
def recurrent_tagger(draw: Draw, form: str, shapes: str) -> Example:
    """Two layers, whose states come in and go out stacked."""
    g, hidden, ways = Graph(draw, 14, shapes == "symbolic"), 6, 2 if form == "bilstm" else 1
    operator, rows = ("GRU", 3 * hidden) if form == "gru" else ("LSTM", 4 * hidden)
    attributes = {"linear_before_reset": 1} if form == "gru" else {"direction": "bidirectional" if ways == 2 else None}
    x = _embedded(g, "N T").transpose(1, 0, 2)
    states = [g.input(f"{2 * ways} N {hidden}", -1, 1) for _ in ("h" if form == "gru" else "hc")]
    finals = []
    for first in (0, ways):
        w, r = (g.weight(ways, rows, size, terms=size // 2) for size in (x.shape[2], hidden))
        initial = [state.slice(0, first, first + ways) for state in states]
        b = g.uniform(ways, 2 * rows, low=-0.5, high=0.5)
        y, *final = g.node(operator, x, w, r, b, None, *initial, hidden_size=hidden, **attributes)
        x = g.Squeeze(y, axes=[1]) if ways == 1 else y.transpose(0, 2, 1, 3).reshape(0, 0, -1)
        finals.append(final)
    tags = g.LogSoftmax(dense(x.transpose(1, 0, 2), 4), axis=2)
    return g.example(tags, *(g.Concat(*layers, axis=0) for layers in zip(*finals, strict=True)))


_TRANSDUCER = """
transducer (float[{frames},6] audio) => ({result} tokens, float[1,1,6] state) {{
    encoded = MatMul(audio, encoder)
    shape = Shape(audio)
    frames = Gather(shape, zero)
    none = SequenceEmpty<dtype = 7>()
    emitted, end, last, state, cell = Loop(limit, yes, none, zero, blank, rest, rest) <
        body = step (int64 i, bool going, seq(int64[1]) so_far, int64 t, int64[1] label, float[1,1,6] h, float[1,1,6] c)
            => (bool more, seq(int64[1]) so_far_next, int64 t_next, int64[1] label_next,
                float[1,1,6] h_next, float[1,1,6] c_next) {{
            word = Gather(embedding, label)
            y, h_new, c_new = LSTM<hidden_size = 6>(word, w, r, b, , h, c)
            frame = Gather(encoded, t)
            both = Add(h_new, frame)
            joint = Tanh(both)
            projected = MatMul(joint, joiner)
            logits = Reshape(projected, flat)
            token = ArgMax<axis = 0>(logits)
            silent = Equal(token, blank)
            so_far_next = If(silent) <
                then_branch = keep () => (seq(int64[1]) kept) {{ kept = Identity(so_far) }},
                else_branch = emit () => (seq(int64[1]) longer) {{ longer = SequenceInsert(so_far, token) }}
            >
            label_next = Where(silent, label, token)
            h_next = Where(silent, h, h_new)
            c_next = Where(silent, c, c_new)
            advance = Cast<to = 7>(silent)
            stride = Squeeze(advance)
            t_next = Add(t, stride)
            more = Less(t_next, frames)
        }}
    >
    tokens = {finish}(emitted)
}}
"""


@family("models/rnnt_decoder", result=("sequence", "tensor"), shapes=SHAPES)
def rnnt_decoder(draw: Draw, result: str, shapes: str) -> Example:
    """Greedy search: a blank moves on to the next frame, and any other token is appended and fed back."""
    limit, blank = 12, 0
    identity = np.eye(6)

    def noisy(planted: np.ndarray) -> np.ndarray:
        return (planted + draw.array(planted.shape, "f32", -0.03, 0.03)).astype(np.float32)

    def speech(frames: int) -> np.ndarray:
        """Each frame favours one token over the blank, but for the second, which is silent."""
        spoken = draw.permutation(5)[:frames] + 1
        spoken[1] = blank
        return noisy(0.6 * identity[spoken] + 0.3 * identity[blank])

    # The predictor holds down the token that it has just read, so that the blank wins next by a clear margin.
    embedding = noisy(np.diag([0, 1, 1, 1, 1, 1])[:, None])
    encoder, joiner, r = noisy(identity), noisy(identity), noisy(np.zeros((1, 24, 6))) * 4
    w = noisy(np.concatenate([np.zeros((18, 6)), -2 * identity])[None])
    b = noisy(np.repeat([1.5, 1.5, -0.5, 0, 0.5, 0.5, 0.25, 0], 6)[None])
    rest = np.zeros((1, 1, 6), np.float32)

    def statement(audio: np.ndarray) -> tuple[object, np.ndarray]:
        tokens: list[np.ndarray] = []
        t, label, h, c = 0, np.array([blank]), rest.astype(float), rest.astype(float)
        for _ in range(limit):
            _, h_new, c_new = evaluate("LSTM", 16, embedding[label].astype(float), w, r, b, None, h, c)
            [token] = evaluate("ArgMax", 16, np.tanh(h_new + audio[t] @ encoder).ravel() @ joiner)
            if token != blank:
                tokens.append(token)
                label, h, c = token, h_new, c_new
            elif (t := t + 1) == len(audio):
                break
        return tokens if result == "sequence" else np.concatenate(tokens), h

    graph = _TRANSDUCER.format(
        frames=3 if shapes == "static" else "T",
        result="seq(int64[1])" if result == "sequence" else "int64[count]",
        finish="Identity" if result == "sequence" else "ConcatFromSequence<axis = 0>",
    )
    constants = {"embedding": embedding, "encoder": encoder, "joiner": joiner, "w": w, "r": r, "b": b, "rest": rest}
    constants |= {"limit": np.array(limit, np.int64), "zero": np.array(0, np.int64), "yes": np.array(True)}
    constants |= {"blank": np.array([blank], np.int64), "flat": np.array([-1], np.int64)}
    inputs = [{"audio": speech(n)} for n in ([3] if shapes == "static" else [3, 5])]
    return Example(model(graph, 16, constants), inputs, statement)
