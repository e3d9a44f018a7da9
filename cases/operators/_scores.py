"""What the classifiers and regressors of ai.onnx.ml share."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np

from conformance.authoring import Context, Operand, Within

from ._numeric import sigmoid

TRANSFORMS = {
    "raw": None,
    "softmax": "SOFTMAX",
    "logistic": "LOGISTIC",
    "softmax_zero": "SOFTMAX_ZERO",
    "probit": "PROBIT",
}
LABELS = {"int_labels": [7, -2, 300], "string_labels": ["cat", "Dog", "Zürich"]}


def transformed(scores: np.ndarray, name: str, dtype: Any = np.float32) -> np.ndarray:
    if name == "LOGISTIC":
        scores = sigmoid(scores)
    elif name == "PROBIT":
        scores = np.vectorize(NormalDist().inv_cdf)(scores)
    elif name in ("SOFTMAX", "SOFTMAX_ZERO"):
        shares = np.exp(scores) * (scores != 0 if name == "SOFTMAX_ZERO" else 1)
        scores = shares / shares.sum(-1, keepdims=True)
    return scores.astype(dtype)


def probit_leeway(transform: str | None, position: int) -> dict[int, Within]:
    loose = Within("the spec names PROBIT, which has no closed form, and gives no formula", 0.01, 0.001)
    return {position: loose} if transform == "PROBIT" else {}


def class_labels(labels: list[Any], for_integers: str) -> dict[str, Any]:
    return {"classlabels_strings" if isinstance(labels[0], str) else for_integers: labels}


def chosen_labels(winners: np.ndarray, attributes: dict[str, Any]) -> np.ndarray:
    return np.array(next(v for name, v in attributes.items() if name.startswith("classlabels")), object)[winners]


def lead(scores: np.ndarray) -> np.ndarray:
    """Per row, how far the best score is ahead."""
    ranked = np.sort(scores, -1)
    return ranked[:, -1] - ranked[:, -2]


def clear_rows(c: Context, candidates: np.ndarray, margin: Callable[[np.ndarray], np.ndarray]) -> Operand:
    """A batch of those candidates whose class does not hang on a tie or on rounding."""
    (count,) = c.shape("E")
    clear = candidates[margin(candidates.astype(np.float64)) > 1e-3]
    return c.data(np.resize(clear, (count, candidates.shape[1])))
