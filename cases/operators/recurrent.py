"""RNN, GRU and LSTM."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, Unspecified, operator

from ._numeric import trimmed
from ._recurrence import recurrence
from ._sparing import every_dtype_if

SIZES = {"usual": "A D 3 6", "one_step": "B 1 3 6", "wide": "A B 5 19"}
"""Batch, sequence, input and hidden size."""
ACTIVATIONS = {
    "usual": None,
    "relu": ("Sigmoid", "Relu", "Tanh"),
    "soft": ("Sigmoid", "Softsign", "Softplus"),
    "leaky": ("HardSigmoid", "LeakyRelu", "Elu"),
    "scaled": ("HardSigmoid", "ScaledTanh", "Affine"),
    "thresholded": ("HardSigmoid", "ThresholdedRelu", "ThresholdedRelu"),
}
"""One for the gates, and two for the values, which change places in the second direction."""
GATELESS = {"sigmoid": ("", "Sigmoid", "Tanh"), "hard_sigmoid": ("", "HardSigmoid", "ScaledTanh")}
"""RNN has no gates, so it meets their functions as those of its values."""
PARAMETERS = {
    "HardSigmoid": (0.375, 0.625),
    "ScaledTanh": (1.25, 0.5),
    "Affine": (0.75, 0.125),
    "ThresholdedRelu": (0.0,),  # At any other threshold it jumps, and rounding would decide on which side.
}
GIVEN = {"states": "B h c", "bare": "", "no_bias": "h c"}
CLIP = 0.625


def activation_attributes(choice: tuple[str, str, str] | None, gates: int, directions: int) -> dict[str, Any]:
    if choice is None:
        return {}
    f, g, h = choice
    used = {1: slice(1, 2), 3: slice(2), 4: slice(3)}[gates]
    names = [name for row in ((f, g, h), (f, h, g))[:directions] for name in row[used]]
    # Whether a function without parameters uses up a list's entry is open, so those with fewer come last.
    if g not in PARAMETERS:
        return {"activations": names}
    alphas, betas = [PARAMETERS[name][0] for name in names], [beta for name in names for beta in PARAMETERS[name][1:]]
    return {"activations": names, "activation_alpha": alphas, "activation_beta": betas or None}


def gate(operand: Operand, index: int, size: int) -> np.ndarray:
    """A view of one gate's part of W, R or the input half of B."""
    return operand.value[:, index * size : (index + 1) * size]


def layer(name: str, gates: int, **dimensions: Any) -> None:
    states = 2 if gates == 4 else 1
    outputs = {"all": [True] * (1 + states), "y_only": [True], "h_only": [False, True]}

    @operator(
        name,
        recurrence,
        sizes=SIZES,
        direction={"forward": None, "reverse": "reverse", "bidirectional": "bidirectional"},
        given=GIVEN | ({"no_cell": "B h", "cell_only": "c"} if gates == 4 else {}),
        lengths={"no_lens": False, "short_lens": True},
        layout={"sequence_first": None, "batch_first": 1},
        activations=ACTIVATIONS | (GATELESS if gates == 1 else {}),
        extra={"plain": {}, "clip": {"clip": CLIP}, "no_hidden_size": {"hidden_size": None}}
        | dimensions.pop("extra", {}),
        outputs=outputs | ({"c_only": [False, False, True]} if gates == 4 else {}),
        **dimensions,
    )
    def definition(
        c: Context,
        sizes: str,
        direction: str | None,
        given: str,
        lengths: bool,
        layout: int | None,
        activations: tuple[str, str, str] | None,
        extra: dict[str, Any],
        outputs: list[bool],
        peepholes: bool = False,
        linear: int | None = None,
    ) -> Call:
        options = direction, lengths, layout, activations, extra
        every_dtype_if(
            c,
            sizes == SIZES["usual"]
            and given == GIVEN["states"]
            and len(outputs) > 1
            and all(outputs)
            and not any(options),
        )
        c.require("hidden_size" not in extra or not (lengths or activations))  # no oracle could confirm these
        c.require(activations != ACTIVATIONS["thresholded"] or not (layout or direction == "bidirectional"))
        batch, steps, width, size = c.shape(sizes)
        size = c.tuned(size)
        c.require(size < 100)  # R grows with its square
        directions, rows = 2 if direction == "bidirectional" else 1, gates * size
        order, reach = -1 if layout else 1, 1 / np.sqrt(size)
        x = c.tensor([*(steps, batch)[::order], width], -1.5, 1.5)
        w, r = c.weight([directions, rows, width], -0.6, 0.6), c.weight([directions, rows, size], -reach, reach)
        bias = c.weight([directions, 2 * rows], -0.5, 0.5) if "B" in given else None
        state = [*(directions, batch)[::order], size]
        hidden = c.tensor(state, -1, 1) if "h" in given else None
        cell = c.tensor(state, -CLIP, CLIP) if "c" in given and gates == 4 else None
        p = c.weight([directions, 3 * size], -1, 1) if peepholes else None

        lens, leeway = None, {}
        if lengths:
            c.require(steps > 1 and len(outputs) > 1)
            lens = c.data([(steps - 1, steps, 1)[n % 3] for n in range(batch)], dtype="i32")
            leeway = {0: Unspecified("Y past the end of a sequence")} if outputs[0] else {}

        if gates == 4 and ("clip" in extra or "input_forget" in extra):
            c.require(bias and not activations)
            assert bias
            if "clip" in extra:
                # Whether the cell is clipped before h is open. A forget gate at its floor keeps it within the bound.
                gate(bias, 2, size)[...] = -6
            else:
                # Which gate follows the other is open. Either way a cell that equals its candidate stays as it is.
                c.require(cell)
                signs = c.draw.among((1, -1), [directions, size])
                gate(w, 3, size)[...] = gate(r, 3, size)[...] = 0
                gate(bias, 3, size)[...] = 10 * signs
                cell = c.data(np.broadcast_to(signs if layout else signs[:, None], state))

        attributes = {"hidden_size": size} | activation_attributes(activations, gates, directions) | extra
        attributes |= {"direction": direction, "layout": layout, "linear_before_reset": linear}
        return c.call(*trimmed(x, w, r, bias, lens, hidden, cell, p), **attributes, outputs=outputs, leeway=leeway)

    def small(c: Context, *optional: Operand | None, x: str = "4 2 3", **attributes: Any) -> Call:
        weights = c.weight([1, gates * 5, 3], -0.5, 0.5), c.weight([1, gates * 5, 5], -0.5, 0.5)
        return c.call(c.tensor(x, -1, 1), *weights, *optional, hidden_size=5, outputs=2, **attributes)

    @definition.invalid("input_size", "X and W must have the same input size", shown_by="shape")
    def input_size(c: Context, broken: bool) -> Call:
        return small(c, x="4 2 4" if broken else "4 2 3")

    @definition.invalid("direction", "direction must be forward, reverse or bidirectional", shown_by="node")
    def unknown_direction(c: Context, broken: bool) -> Call:
        return small(c, direction="backward" if broken else "forward")

    @definition.invalid("state", "initial_h must have the batch size of X", shown_by="shape")
    def state_batch(c: Context, broken: bool) -> Call:
        return small(c, None, None, c.tensor("1 3 5" if broken else "1 2 5", -1, 1))

    @definition.invalid("input_rank", "the input must have rank 3", shown_by="node")
    def input_rank(c: Context, broken: bool) -> Call:
        return small(c, x="4 3" if broken else "4 2 3")

    definition.expand(empty_batch=True, tuned=["wide"])


layer("RNN", 1)
layer("GRU", 3, linear={"reset_first": None, "linear_before_reset": 1})
layer("LSTM", 4, peepholes={"blind": False, "peepholes": True}, extra={"input_forget": {"input_forget": 1}})
