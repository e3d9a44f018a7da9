"""Recurrent cells spelled out with matrix products, which runtimes turn into their own LSTM and GRU kernels."""

from conformance.authoring import Draw, Example, family

from ._builder import Graph, Tensor
from ._layers import equal_parts
from ._patterns import pattern


def _weights(g: Graph, count: int) -> tuple[Tensor, Tensor]:
    """Returns the matrix and the bias of `count` gates of width 4, side by side."""
    return g.weight(4 * count, 8, terms=8), g.uniform(1, 4 * count)


def _gates(x: Tensor, state: Tensor, matrix: Tensor, bias: Tensor) -> Tensor:
    return x.graph.Concat(x, state, axis=1) @ matrix.transpose(1, 0) + bias


def _lstm_step(
    state: Tensor, memory: Tensor, weights: tuple[Tensor, Tensor], order: str = "icfo", squash: str = "Tanh"
) -> list[Tensor]:
    """Returns the next state and memory. `order` is that of the input, candidate, forget and output gates."""
    g = state.graph
    sums = dict(zip(order, equal_parts(_gates(g.input("N 4"), state, *weights), 4, 1), strict=True))
    cell = g.Sigmoid(sums["i"]) * g.node(squash, sums["c"]) + g.Sigmoid(sums["f"] + 1) * memory
    return [g.node(squash, cell) * g.Sigmoid(sums["o"]), cell]


@pattern(
    "lstm_spelled",
    other_order={"order": "cifo"},
    candidate_last={"order": "iofc"},
    relu={"squash": "Relu"},
    shared_memory={"memory": "1 4"},
)
def lstm_spelled(g: Graph, order: str = "icfo", squash: str = "Tanh", memory: str = "N 4") -> list[Tensor]:
    return _lstm_step(g.input("N 4"), g.input(memory), _weights(g, 4), order, squash)


@pattern(
    "gru_spelled",
    update_first={"update_first": True},
    other_total={"total": 1.5},
    other_kept_state={"own_state": False},
    relu={"squash": "Relu"},
    attention={"attention": 1.0},
    attention_other_total={"attention": 1.5},
)
def gru_spelled(
    g: Graph,
    update_first: bool = False,
    total: float = 1,
    own_state: bool = True,
    attention: float = 0,
    squash: str = "Tanh",
) -> Tensor:
    """With `attention`, the update gate is scaled by that number less a score, as recommenders do."""
    x, state = g.input("N 4"), g.input("N 4")
    reset, update = equal_parts(g.Sigmoid(_gates(x, state, *_weights(g, 2))), 2, 1)[:: -1 if update_first else 1]
    candidate = g.node(squash, _gates(x, reset * state, *_weights(g, 1)))
    if attention:
        update = (attention - g.input("N 1", 0, 1)) * update
    return update * (state if own_state else g.input("N 4")) + (total - update) * candidate


@family("models/lstm_unrolled", form=("two_steps", "weights_differ", "first_state_read"), shapes=("static", "symbolic"))
def lstm_unrolled(draw: Draw, form: str, shapes: str) -> Example:
    """Two steps with the same weights may become one kernel for a whole sequence."""
    g = Graph(draw, symbolic=shapes == "symbolic")
    weights = _weights(g, 4)
    first = _lstm_step(g.input("N 4"), g.input("N 4"), weights)
    second = _lstm_step(first[0], first[1], _weights(g, 4) if form == "weights_differ" else weights)
    return g.example(*second, *first[: int(form == "first_state_read")])
