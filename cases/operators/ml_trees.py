"""Tree ensembles: TreeEnsemble, and the classifier and regressor that it replaces."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from conformance.authoring import Call, Context, is_float

from ._scores import LABELS, TRANSFORMS, chosen_labels, class_labels, clear_rows, lead, probit_leeway, transformed
from ._sparing import sparing_operator

LEQ, LT, GTE, GT, EQ, NEQ, MEMBER = range(7)
MODE_NAMES = [f"BRANCH_{name}" for name in ("LEQ", "LT", "GTE", "GT", "EQ", "NEQ")]
COMPARISONS: Sequence[Any] = (np.less_equal, np.less, np.greater_equal, np.greater, np.equal, np.not_equal, np.isin)
AGGREGATES: dict[str, Any] = {"AVERAGE": np.mean, "SUM": np.sum, "MIN": np.min, "MAX": np.max}
TRANSFORM_CODES = ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT")

TREES, FEATURES = 4, 3
CHILDREN = ((1, 3), (4, 2), (5, 6))
"""Each tree has the branches 0 to 2, with these true and false children, and the leaves 3 to 6."""
BRANCHES = {
    "leq": [LEQ],
    "lt": [LT],
    "greater": [GTE, GT],
    "mixed_modes": [NEQ, LT, EQ, GTE, GT, LEQ, EQ],
}
FORMS = {name: name for name in ("plain", "missing", "missing_untracked", "hitrates")}
AGGREGATE_LABELS = {"sum_unset": None, "average": "AVERAGE", "min": "MIN", "max": "MAX"}


def _holds(mode: int, value: float, threshold: Any, tracks_true: int) -> bool:
    return bool(tracks_true if np.isnan(value) else COMPARISONS[mode](value, threshold))


def _rows(c: Context, count: int, modes: Sequence[int], form: str) -> np.ndarray:
    """Features that often equal a threshold, so that LEQ differs from LT."""
    missing = form.startswith("missing")
    c.require(not missing or (is_float(c.dtype) and NEQ not in modes))  # NaN is missing, and also unequal
    return c.draw.among([-2, -1, 0, 1, 2, *[np.nan] * 2 * missing], [count, FEATURES], c.dtype)


def _splits(c: Context, modes: Sequence[int], form: str) -> dict[str, Any]:
    """One entry per branch."""
    count = TREES * len(CHILDREN)
    return {
        "modes": np.resize(modes, count),
        "featureids": np.concatenate([c.draw.permutation(FEATURES) for _ in range(TREES)]),
        "values": c.draw.among([-1, 0, 1], [count], "f64"),
        "missing_value_tracks_true": c.draw.among([0, 1], [count], "i64") if form == "missing" else None,
        "hitrates": c.draw.array([count], "f64", 0, 1) if form == "hitrates" else None,
    }


def _weights(c: Context, count: int, transform: str | None) -> np.ndarray:
    """Their sums are exact and never 0. For PROBIT they stay between 0 and 1."""
    steps = c.draw.array([count], "i64", *((1, 6) if transform == "PROBIT" else (-16, 16)))
    return steps / 32 + 1 / 256


def _ensemble(x: np.ndarray, aggregate_function: int = 1, post_transform: int = 0, **a: Any) -> np.ndarray:
    members = np.asarray(a.get("membership_values", []), np.float64)
    sets = iter(np.split(members, np.flatnonzero(np.isnan(members))))
    thresholds = [
        next(sets) if mode == MEMBER else at for mode, at in zip(a["nodes_modes"], a["nodes_splits"], strict=True)
    ]
    tracks = a.get("nodes_missing_value_tracks_true", [0] * len(thresholds))
    aggregate, scores = list(AGGREGATES.values())[aggregate_function], []
    for row in x:
        votes: list[list[float]] = [[] for _ in range(a["n_targets"])]
        for at in a["tree_roots"]:
            leaf = False
            while not leaf:
                holds = _holds(a["nodes_modes"][at], row[a["nodes_featureids"][at]], thresholds[at], tracks[at])
                side = "true" if holds else "false"
                leaf, at = a[f"nodes_{side}leafs"][at], a[f"nodes_{side}nodeids"][at]
            votes[a["leaf_targetids"][at]].append(float(a["leaf_weights"][at]))
        scores.append([aggregate(each) for each in votes])
    return transformed(np.array(scores), TRANSFORM_CODES[post_transform], np.float64)


def _forest(c: Context, modes: Sequence[int], form: str, targets: int, transform: str | None) -> dict[str, Any]:
    splits = _splits(c, modes, form)
    named = {
        "n_targets": targets,
        "tree_roots": [3 * tree for tree in range(TREES)],
        "nodes_modes": splits["modes"].astype(np.uint8),
        "nodes_featureids": splits["featureids"],
        "nodes_splits": splits["values"].astype(c.dtype),
        "nodes_missing_value_tracks_true": splits["missing_value_tracks_true"],
        "nodes_hitrates": splits["hitrates"].astype(c.dtype) if form == "hitrates" else None,
        "leaf_targetids": np.repeat(np.arange(TREES) % targets, 4),
        "leaf_weights": _weights(c, 4 * TREES, transform).astype(c.dtype),
    }
    for side, children in zip(("true", "false"), zip(*CHILDREN, strict=True), strict=True):
        named[f"nodes_{side}leafs"] = [int(child >= 3) for child in children] * TREES
        ids = [4 * tree + child - 3 if child >= 3 else 3 * tree + child for tree in range(TREES) for child in children]
        named[f"nodes_{side}nodeids"] = ids
    if MEMBER in modes:
        sets = [[*c.draw.permutation(5)[: 2 + n % 2] - 2, np.nan] for n in range((splits["modes"] == MEMBER).sum())]
        named["membership_values"] = np.concatenate(sets).astype(c.dtype)
    return named


@sparing_operator(
    "TreeEnsemble",
    _ensemble,
    modes={**BRANCHES, "member": [MEMBER, LEQ]},
    form=FORMS,
    aggregate=AGGREGATE_LABELS,
    transform=TRANSFORMS,
)
def tree_ensemble(c: Context, modes: list[int], form: str, aggregate: str | None, transform: str | None) -> Call:
    # With several targets, the spec does not say whether AVERAGE counts all trees or those that vote.
    targets = 1 if aggregate == "AVERAGE" else 2
    c.require(not transform or (modes, form, aggregate) == ([LEQ], "plain", None))  # it only follows the trees
    named = _forest(c, modes, form, targets, transform)
    return c.call(
        c.data(_rows(c, c.dim("rows", 12, 17), modes, form)),
        aggregate_function=aggregate and list(AGGREGATES).index(aggregate),
        post_transform=transform and TRANSFORM_CODES.index(transform),
        leeway=probit_leeway(transform, 0),
        **named,
    )


@tree_ensemble.invalid("lengths", "all nodes_* attributes must have the same length", shown_by="node")
def ensemble_lengths(c: Context, broken: bool) -> Call:
    named = _forest(c, [LEQ], "plain", 2, None)
    named["nodes_featureids"] = named["nodes_featureids"][: -1 if broken else None]
    return c.call(c.tensor("4 3"), **named)


@tree_ensemble.invalid("rank", "the input must have rank 2", shown_by="node")
def ensemble_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4 3" if broken else "4 3"), **_forest(c, [LEQ], "plain", 2, None))


@tree_ensemble.invalid("splits_type", "the thresholds must have the input's type", shown_by="node")
def ensemble_splits_type(c: Context, broken: bool) -> Call:
    named = _forest(c, [LEQ], "plain", 2, None)
    named["nodes_splits"] = named["nodes_splits"].astype(np.float64 if broken else c.dtype)
    return c.call(c.tensor("4 3"), **named)


@tree_ensemble.invalid("leaf_lengths", "all leaf_* attributes must have the same length", shown_by="node")
def ensemble_leaf_lengths(c: Context, broken: bool) -> Call:
    named = _forest(c, [LEQ], "plain", 2, None)
    named["leaf_targetids"] = named["leaf_targetids"][: -1 if broken else None]
    return c.call(c.tensor("4 3"), **named)


def _voted(x: np.ndarray, aggregate_function: str = "SUM", post_transform: str = "NONE", **attributes: Any) -> Any:
    """The scores of the classifier and the regressor, whose votes differ in their prefix only."""
    a = {
        name.removesuffix("_as_tensor").replace("class_", "target_"): value
        for name, value in attributes.items()
        if value is not None
    }
    index = {key: at for at, key in enumerate(zip(a["nodes_treeids"], a["nodes_nodeids"], strict=True))}
    voters = np.array([index[key] for key in zip(a["target_treeids"], a["target_nodeids"], strict=True)])
    tracks = a.get("nodes_missing_value_tracks_true", [0] * len(index))
    targets, scores = a["target_ids"] == np.unique(a["target_ids"])[:, None], []
    for row in x:
        reached = np.zeros(len(index), bool)
        for tree in set(a["nodes_treeids"]):
            at = index[tree, 0]
            while (mode := a["nodes_modes"][at]) != "LEAF":
                holds = _holds(
                    MODE_NAMES.index(mode), row[a["nodes_featureids"][at]], a["nodes_values"][at], tracks[at]
                )
                at = index[tree, a["nodes_truenodeids" if holds else "nodes_falsenodeids"][at]]
            reached[at] = True
        scores.append([AGGREGATES[aggregate_function](a["target_weights"][reached[voters] & own]) for own in targets])
    return transformed(np.array(scores) + a.get("base_values", 0), post_transform)


def _voting_forest(
    c: Context, prefix: str, modes: Sequence[int], form: str, targets: int, transform: str | None
) -> dict[str, Any]:
    """Every leaf votes for every target."""

    def per_node(values: Any, at_leaves: Any = 0) -> Any:
        return np.hstack([np.reshape(values, (TREES, 3)), np.full((TREES, 4), at_leaves)]).ravel()

    splits = _splits(c, modes, form)
    names = [MODE_NAMES[mode] for mode in splits.pop("modes")]
    named = {f"nodes_{name}": per_node(values) for name, values in splits.items() if values is not None}
    named["nodes_modes"] = per_node(names, "LEAF").tolist()
    named["nodes_treeids"], named["nodes_nodeids"] = np.indices((TREES, 7)).reshape(2, -1)
    named["nodes_truenodeids"], named["nodes_falsenodeids"] = map(per_node, np.tile(np.transpose(CHILDREN), TREES))
    trees, leaves, ids = np.indices((TREES, 4, targets)).reshape(3, -1)
    named |= {f"{prefix}_treeids": trees, f"{prefix}_nodeids": leaves + 3, f"{prefix}_ids": ids}
    named[f"{prefix}_weights"] = _weights(c, len(ids), transform)
    if form in ("base_values", "as_tensor"):
        named["base_values"] = np.arange(1, targets + 1) / 16
    if form == "as_tensor":
        c.require(c.version >= 3 and c.dtype == np.float64)
        named["nodes_values"] -= 2.0**-30  # a threshold that is read as a float takes the other branch
        named["nodes_hitrates"] = np.ones(7 * TREES)
        for name in ("nodes_values", "nodes_hitrates", f"{prefix}_weights", "base_values"):
            named[f"{name}_as_tensor"] = named.pop(name)
    return named


VOTING_FORMS = {**FORMS, "base_values": "base_values", "as_tensor": "as_tensor"}


@sparing_operator(
    "TreeEnsembleRegressor",
    _voted,
    dtypes=("f32", "f64"),
    modes=BRANCHES,
    form={**VOTING_FORMS, "one_target": "one_target"},
    aggregate=AGGREGATE_LABELS,
    transform=TRANSFORMS,
)
def regressor(c: Context, modes: list[int], form: str, aggregate: str | None, transform: str | None) -> Call:
    targets = 1 if form == "one_target" else 2
    c.require(not transform or (modes == [LEQ] and form in ("plain", "base_values") and not aggregate))
    named = _voting_forest(c, "target", modes, form, targets, transform)
    x, leeway = c.data(_rows(c, c.dim("rows", 12, 17), modes, form)), probit_leeway(transform, 0)
    return c.call(x, n_targets=targets, aggregate_function=aggregate, post_transform=transform, leeway=leeway, **named)


@regressor.invalid("lengths", "all nodes_* attributes must have the same length", shown_by="node")
def regressor_lengths(c: Context, broken: bool) -> Call:
    named = _voting_forest(c, "target", [LEQ], "plain", 2, None)
    named["nodes_featureids"] = named["nodes_featureids"][: -1 if broken else None]
    return c.call(c.tensor("4 3"), n_targets=2, **named)


def _classified(x: np.ndarray, **attributes: Any) -> tuple[np.ndarray, np.ndarray]:
    scores = _voted(x, **attributes)
    return chosen_labels(scores.argmax(-1), attributes), scores


# Two classes get no case: exporters and runtimes follow conventions for them that the spec does not have.
@sparing_operator(
    "TreeEnsembleClassifier",
    _classified,
    dtypes=("f32", "f64"),
    modes={"leq": BRANCHES["leq"], "mixed_modes": BRANCHES["mixed_modes"]},
    form={name: name for name in VOTING_FORMS if name != "missing_untracked"},
    labels=LABELS,
    transform=TRANSFORMS,
)
def classifier(c: Context, modes: list[int], form: str, labels: list[Any], transform: str | None) -> Call:
    named = _voting_forest(c, "class", modes, form, len(labels), transform)
    x = clear_rows(c, _rows(c, 10, modes, form), lambda rows: lead(_voted(rows, **named)))
    named |= class_labels(labels, "classlabels_int64s")
    return c.call(x, post_transform=transform, outputs=2, leeway=probit_leeway(transform, 1), **named)


@classifier.invalid(
    "labels", "only one list of class labels may be set", shown_by="node", spec="TreeEnsembleClassifier"
)
def classifier_labels(c: Context, broken: bool) -> Call:
    named = _voting_forest(c, "class", [LEQ], "plain", 3, None)
    numbers = LABELS["int_labels"] if broken else None
    return c.call(
        c.tensor("4 3"), classlabels_strings=LABELS["string_labels"], classlabels_int64s=numbers, outputs=2, **named
    )
