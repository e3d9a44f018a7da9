"""Classification losses."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Operand, Operator, operator

from ._numeric import log_softmax, overflowing_logit, trimmed
from ._sparing import every_dtype_if

DIMENSIONS: dict[str, Any] = {
    "shape": {"rank2": "E 5", "rank3": "A 5 B", "rank4": "A 5 B C", "equal_dims": "B B B", "wide": "D V"},
    "reduction": {"mean": None, "sum": "sum", "none": "none"},
    "weighted": {"unweighted": False, "weights": True},
    "ignored": {"counted": None, "ignore_class": 1, "ignore_negative": -100},
}


def likelihood_loss(
    x: np.ndarray, target: np.ndarray, weight: Any = None, reduction: str = "mean", ignore_index: int | None = None
) -> Any:
    counted = target != ignore_index
    classes = np.where(counted, target, 0)
    weights = counted * (1.0 if weight is None else weight[classes])
    loss = -np.take_along_axis(x, classes[:, None], 1)[:, 0] * weights
    return loss if reduction == "none" else loss.sum() / (weights.sum() if reduction == "mean" else 1)


def entropy_loss(scores: np.ndarray, *operands: Any, **attributes: Any) -> tuple[Any, np.ndarray]:
    log_probabilities = log_softmax(scores, 1)
    return likelihood_loss(log_probabilities, *operands, **attributes), log_probabilities


def labelled(c: Context, x: Operand, weighted: bool, ignored: int | None) -> list[Operand | None]:
    batch, classes, *rest = x.shape
    target = c.draw.array([batch, *rest], c.type("Tind", "i64"), 0, classes - 1)
    if ignored is not None:
        target.flat[1::3] = ignored
        target.flat[0] = 2  # the mean needs one target that counts
    return trimmed(x, c.data(target, dtype=target.dtype), c.weight([classes], 0.25, 3) if weighted else None)


@operator("NegativeLogLikelihoodLoss", likelihood_loss, **DIMENSIONS)
def likelihood(c: Context, shape: str, reduction: str | None, weighted: bool, ignored: int | None) -> Call:
    every_dtype_if(c, shape == "E 5" and reduction is ignored is None)
    operands = labelled(c, c.tensor(shape, -5, -0.25), weighted, ignored)
    return c.call(*operands, reduction=reduction, ignore_index=ignored)


@operator(
    "SoftmaxCrossEntropyLoss",
    entropy_loss,
    **DIMENSIONS,
    outputs={"loss": 1, "log_prob": 2},
    large={"ordinary": False, "large": True},
)
def entropy(
    c: Context, shape: str, reduction: str | None, weighted: bool, ignored: int | None, outputs: int, large: bool
) -> Call:
    every_dtype_if(c, shape == "E 5" and reduction is ignored is None)
    reach = overflowing_logit(c) if large else 4
    operands = labelled(c, c.tensor(shape, -reach, reach), weighted, ignored)
    return c.call(*operands, reduction=reduction, ignore_index=ignored, outputs=outputs)


def faults(definition: Operator) -> None:
    @definition.invalid("batch", "there must be one target per sample", shown_by="shape")
    def batch(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("3 5"), c.tensor("4" if broken else "3", 0, 4, dtype="i64"))

    @definition.invalid("class", "a target must be in [0, C)", shown_by="data", spec=f"{definition.name}, input 1")
    def unknown_class(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("3 5"), c.data([0, 5 if broken else 4, 2], dtype="i64"))

    @definition.invalid(
        "reduction", "reduction must be none, sum or mean", shown_by="node", spec=f"{definition.name}, reduction"
    )
    def unknown_reduction(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("3 5"), c.tensor("3", 0, 4, dtype="i64"), reduction="max" if broken else "sum")

    @definition.invalid("target_rank", "the target must have one dim less than the input", shown_by="node")
    def target_rank(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("3 5"), c.tensor("3 2" if broken else "3", 0, 4, dtype="i64"))

    @definition.invalid(
        "weight_count", "there must be one weight per class", shown_by="node", spec=f"{definition.name}, input 2"
    )
    def weight_count(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("3 5"), c.tensor("3", 0, 4, dtype="i64"), c.weight("6" if broken else "5", 1, 2))


faults(likelihood)
faults(entropy)
