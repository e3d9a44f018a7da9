"""The linear models and support vector machines of ai.onnx.ml."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, Unspecified

from ._scores import LABELS, TRANSFORMS, chosen_labels, class_labels, clear_rows, lead, probit_leeway, transformed
from ._sparing import sparing_operator

FEATURES = 4
KERNELS = {
    "linear": {},
    "poly": {"kernel_type": "POLY", "kernel_params": [0.25, 0.5, 3]},
    "rbf": {"kernel_type": "RBF", "kernel_params": [0.125, 0, 0]},
    "sigmoid": {"kernel_type": "SIGMOID", "kernel_params": [0.25, -0.5, 0]},
}


def _floats(c: Context, count: int, low: float = -1, high: float = 1) -> list[float]:
    return c.draw.array([count], "f32", low, high).tolist()


def _linear(x: np.ndarray, coefficients: Any, intercepts: Any = None, post_transform: str = "NONE", **_: Any) -> Any:
    scores = x @ np.reshape(coefficients, (-1, x.shape[-1])).T + (intercepts or 0)
    return transformed(scores, post_transform)


def _linear_model(c: Context, count: int, transform: str | None, intercepts: bool) -> dict[str, Any]:
    """For features from -2 to 2. PROBIT needs scores between 0 and 1."""
    c.require(intercepts or transform != "PROBIT")
    reach, offsets = (1 / 32, (0.375, 0.625)) if transform == "PROBIT" else (1, (-1, 1))
    coefficients = _floats(c, count * FEATURES, -reach, reach)
    return {"coefficients": coefficients, "intercepts": _floats(c, count, *offsets) if intercepts else None}


@sparing_operator(
    "LinearRegressor",
    _linear,
    targets={"targets3": 3, "targets_unset": None},
    transform=TRANSFORMS,
    intercepts={"intercepts": True, "no_intercepts": False},
)
def linear_regressor(c: Context, targets: int | None, transform: str | None, intercepts: bool) -> Call:
    c.require(targets or transform in (None, "PROBIT"))  # the spec does not say how one score is normalised
    model = _linear_model(c, targets or 1, transform, intercepts)
    x = c.tensor(f"E {FEATURES}", -2, 2)
    return c.call(x, targets=targets, post_transform=transform, leeway=probit_leeway(transform, 0), **model)


@linear_regressor.invalid("transform", "post_transform must be one of the five names", shown_by="node")
def regressor_transform(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4"), post_transform="RELU" if broken else "NONE", **_linear_model(c, 1, None, True))


def _linear_classes(x: np.ndarray, **attributes: Any) -> tuple[np.ndarray, np.ndarray]:
    scores = _linear(x, **attributes)
    return chosen_labels(scores.argmax(-1), attributes), scores


@sparing_operator(
    "LinearClassifier",
    _linear_classes,
    labels={**LABELS, "two_classes": [5, 3]},
    transform=TRANSFORMS,
    multi_class={"one_vs_rest": None, "multinomial": 1},
)
def linear_classifier(c: Context, labels: list[Any], transform: str | None, multi_class: int | None) -> Call:
    model = _linear_model(c, len(labels), transform, True)
    x = clear_rows(c, c.draw.array([24, FEATURES], c.dtype, -2, 2), lambda rows: lead(_linear(rows, **model)))
    model |= class_labels(labels, "classlabels_ints")
    return c.call(
        x, multi_class=multi_class, post_transform=transform, outputs=2, leeway=probit_leeway(transform, 1), **model
    )


@linear_classifier.invalid("rank", "the input must have rank 1 or 2", shown_by="node")
def classifier_rank(c: Context, broken: bool) -> Call:
    x = c.tensor("2 2 4" if broken else "2 4")
    return c.call(x, classlabels_ints=[0, 1, 2], outputs=2, **_linear_model(c, 3, None, True))


def _kernel(
    x: np.ndarray,
    support_vectors: Any,
    kernel_type: str = "LINEAR",
    kernel_params: Sequence[float] = (0, 0, 0),
    **_: Any,
) -> np.ndarray:
    """The kernels and the layout of the coefficients are those of LIBSVM, whose names the attributes carry."""
    vectors, (gamma, coef0, degree) = np.reshape(support_vectors, (-1, x.shape[-1])), kernel_params
    if kernel_type == "RBF":
        return np.exp(-gamma * ((x[:, None] - vectors) ** 2).sum(-1))
    dots = x @ vectors.T
    return {"LINEAR": dots, "POLY": (gamma * dots + coef0) ** degree, "SIGMOID": np.tanh(gamma * dots + coef0)}[
        kernel_type
    ]


def _svm_values(
    x: np.ndarray, coefficients: Any, rho: Any, one_class: int = 0, post_transform: str = "NONE", **kernel: Any
) -> np.ndarray:
    scores = _kernel(x, **kernel) @ np.array(coefficients)[:, None] + rho
    return transformed(np.sign(scores) if one_class else scores, post_transform)


@sparing_operator(
    "SVMRegressor",
    _svm_values,
    kernel=KERNELS,
    form={"regression": {}, "one_class": {"one_class": 1, "post_transform": "NONE"}},
)
def svm_regressor(c: Context, kernel: dict[str, Any], form: dict[str, Any]) -> Call:
    model: dict[str, Any] = {"kernel_params": [0, 0, 0], **kernel}
    model |= {"support_vectors": _floats(c, 5 * FEATURES), "coefficients": _floats(c, 5), "rho": [0.375]}
    x = clear_rows(c, c.draw.array([24, FEATURES], c.dtype, -2, 2), lambda rows: abs(_svm_values(rows, **model)[:, 0]))
    return c.call(x, n_supports=5, **model, **form)


def _duels(x: np.ndarray, coefficients: Any, rho: Any, vectors_per_class: list[int], **kernel: Any) -> np.ndarray:
    """One score per pair of classes, positive where the first wins."""
    owner = np.repeat(range(len(vectors_per_class)), vectors_per_class)
    table = np.reshape(coefficients, (-1, len(owner)))
    weights = [table[j - 1] * (owner == i) + table[i] * (owner == j) for i, j in combinations(range(3), 2)]
    return _kernel(x, **kernel) @ np.transpose(weights) + rho


def _votes(duels: np.ndarray) -> np.ndarray:
    winners = np.where(duels > 0, *np.transpose(list(combinations(range(3), 2))))
    return (winners[..., None] == np.arange(3)).sum(1)


def _svm_classes(x: np.ndarray, post_transform: str = "NONE", **attributes: Any) -> tuple[np.ndarray, np.ndarray]:
    duels = _duels(x, **attributes)
    transform = "SOFTMAX" if "prob_a" in attributes else post_transform  # stands in for any estimate
    return chosen_labels(_votes(duels).argmax(-1), attributes), transformed(duels, transform)


# Only with three classes is one score per pair also the spec's one score per class.
@sparing_operator(
    "SVMClassifier",
    _svm_classes,
    kernel=KERNELS,
    labels=LABELS,
    scores={
        "raw": {},
        "softmax": {"post_transform": "SOFTMAX"},
        "logistic": {"post_transform": "LOGISTIC"},
        "softmax_zero": {"post_transform": "SOFTMAX_ZERO"},
        "probit": {"post_transform": "PROBIT"},
        "probabilities": {"prob_a": [-1.5, -2, -1], "prob_b": [0.125, 0, -0.25]},
    },
)
def svm_classifier(c: Context, kernel: dict[str, Any], labels: list[Any], scores: dict[str, Any]) -> Call:
    model: dict[str, Any] = {"vectors_per_class": [2, 1, 3], "kernel_params": [0, 0, 0], **kernel}
    model |= {"support_vectors": _floats(c, 6 * FEATURES), "coefficients": _floats(c, 12)}
    model["rho"] = _floats(c, 3, 0.0625, 0.25)
    if (transform := scores.get("post_transform")) == "PROBIT":  # It needs scores between 0 and 1.
        c.require(kernel != KERNELS["poly"])
        model |= {"coefficients": [each / 128 for each in model["coefficients"]], "rho": [0.375] * 3}

    def margin(rows: np.ndarray) -> np.ndarray:
        duels = _duels(rows, **model)
        return np.minimum(abs(duels).min(-1), lead(_votes(duels)))

    x = clear_rows(c, c.draw.array([48, FEATURES], c.dtype, -2, 2), margin)
    why = "the spec does not say how the probabilities are estimated"
    estimated = {0: Unspecified(why), 1: Unspecified(why, 0, 1)}
    leeway = estimated if "prob_a" in scores else probit_leeway(transform, 1)
    return c.call(x, outputs=2, leeway=leeway, **model, **scores, **class_labels(labels, "classlabels_ints"))
