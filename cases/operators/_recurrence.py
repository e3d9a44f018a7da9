"""The statement of RNN, GRU and LSTM."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ._numeric import padded, sigmoid

Activation = Callable[[np.ndarray], np.ndarray]
USUAL = {1: ["Tanh"], 3: ["Sigmoid", "Tanh"], 4: ["Sigmoid", "Tanh", "Tanh"]}
"""The default activations, by the number of gates."""
_FUNCTIONS: dict[str, tuple[Callable[..., np.ndarray], tuple[float, ...]]] = {
    "Relu": (lambda x: np.maximum(x, 0), ()),
    "Tanh": (np.tanh, ()),
    "Sigmoid": (sigmoid, ()),
    "Softsign": (lambda x: x / (1 + np.abs(x)), ()),
    "Softplus": (lambda x: np.logaddexp(x, 0), ()),
    "LeakyRelu": (lambda x, alpha: np.where(x >= 0, x, alpha * x), (0.01,)),
    "ThresholdedRelu": (lambda x, alpha: np.where(x > alpha, x, 0), (1.0,)),
    "Elu": (lambda x, alpha: np.where(x >= 0, x, alpha * np.expm1(x)), (1.0,)),
    "Affine": (lambda x, alpha, beta: alpha * x + beta, (1.0, 0.0)),
    "ScaledTanh": (lambda x, alpha, beta: alpha * np.tanh(beta * x), (1.0, 1.0)),
    "HardSigmoid": (lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1), (0.2, 0.5)),
}


def _activation(name: str, supplies: Sequence[Iterator[float]], clip: float) -> Activation:
    function, defaults = _FUNCTIONS[name]
    parameters = [next(supply, default) for supply, default in zip(supplies, defaults, strict=False)]
    return lambda x: function(np.clip(x, -clip, clip), *parameters)


def _step(
    fed: np.ndarray,
    r: np.ndarray,
    r_bias: np.ndarray,
    peepholes: np.ndarray,
    state: tuple[np.ndarray, np.ndarray],
    functions: Sequence[Activation],
    attributes: dict[str, Any],
) -> tuple[np.ndarray, np.ndarray]:
    """The next hidden and cell state. `fed` is what the input and its bias add to the gates."""
    hidden, cell = state
    size, recurrent = hidden.shape[1], hidden @ r.T + r_bias
    gates = np.split(fed + recurrent, len(r) // size, 1)
    if len(gates) == 1:
        return functions[0](gates[0]), cell
    if len(gates) == 3:
        f, g = functions
        update, reset = f(gates[0]), f(gates[1])
        if attributes.get("linear_before_reset"):
            carried = reset * recurrent[:, -size:]
        else:
            carried = (reset * hidden) @ r[-size:].T + r_bias[-size:]
        return (1 - update) * g(fed[:, -size:] + carried) + update * hidden, cell
    f, g, h = functions
    to_input, to_output, to_forget = np.split(peepholes, 3)
    admit = f(gates[0] + to_input * cell)
    keep = 1 - admit if attributes.get("input_forget") else f(gates[2] + to_forget * cell)
    cell = keep * cell + admit * g(gates[3])
    return f(gates[1] + to_output * cell) * h(cell), cell


def recurrence(x: np.ndarray, w: np.ndarray, r: np.ndarray, *optional: Any, **attributes: Any) -> tuple[Any, ...]:
    bias, lengths, first_hidden, first_cell, peepholes = padded(optional, 5)
    batch_first = attributes.get("layout")

    def swapped(values: np.ndarray) -> np.ndarray:
        return values.swapaxes(0, 1) if batch_first else values

    x = swapped(x)
    (steps, batch, _), (directions, rows, size) = x.shape, r.shape
    bias = np.zeros((directions, 2 * rows)) if bias is None else bias
    peepholes = np.zeros((directions, 3 * size)) if peepholes is None else peepholes
    lengths = np.full(batch, steps) if lengths is None else lengths
    hidden, cell = (
        np.zeros((directions, batch, size)) if first is None else swapped(first).copy()
        for first in (first_hidden, first_cell)
    )
    supplies = [iter(attributes.get(f"activation_{name}", ())) for name in ("alpha", "beta")]
    names = attributes.get("activations", USUAL[rows // size] * directions)
    functions = [_activation(name, supplies, attributes.get("clip", np.inf)) for name in names]
    each = len(functions) // directions

    y = np.zeros((steps, directions, batch, size))
    for d in range(directions):
        backward, own = d == 1 or attributes.get("direction") == "reverse", functions[d * each :][:each]
        for t in range(steps)[:: -1 if backward else 1]:
            fed, live = x[t] @ w[d].T + bias[d, :rows], t < lengths
            state = _step(fed, r[d], bias[d, rows:], peepholes[d], (hidden[d], cell[d]), own, attributes)
            hidden[d, live], cell[d, live] = state[0][live], state[1][live]
            y[t, d, live] = hidden[d, live]
    return y.transpose(2, 0, 1, 3) if batch_first else y, swapped(hidden), swapped(cell)
