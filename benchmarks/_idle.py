"""The attributes, optional inputs and enumerated values that are not shown to matter, with the reasons."""

from fnmatch import fnmatchcase

_CANNOT_MATTER = {
    "*Conv*.kernel_shape": "it must repeat the shape of the weights",
    "Split.num_outputs": "it must repeat the number of outputs",
    "*.auto_pad=VALID": "it means no padding, as the default does without pads, and pads may not stand beside it",
    "TensorScatter.mode=linear": "it forbids the writes that would wrap around",
    "*.seed": "the spec names no generator",
    "Dropout.training_mode": "a draw is judged on its range, and that range holds the unchanged input",
    "*.stash_type Attention.softmax_precision": "it sets a precision of intermediate values, and more is never wrong",
    "*.nodes_hitrates* LinearAttention.chunk_size": "it is a hint for speed",
    "TopK.sorted": "without it any order is right, the sorted one included",
    "OneHotEncoder.zeros": "it only turns an unknown category into an error, which an invalid case checks",
    "Optional.type SequenceEmpty.dtype": "an empty value shows no type when it is returned",
    "LinearClassifier.multi_class": "the spec gives it no meaning at inference",
    "SVMRegressor.post_transform=SOFTMAX* SVMRegressor.post_transform=LOGISTIC": "the spec does not say how a single "
    "score is normalised",
    "Upsample.mode*": "the spec does not say where an output pixel lies",
}
_UNPROVEN = {
    "CastLike.round_mode* SVMRegressor.post_transform*": "no oracle honours it, so a case of it is disputed",
    "Constant.sparse_value": "it is in the family sparse_constant, and this script reads only the operators' families",
}


def excuse_for(operator: str, item: str) -> tuple[str, str] | None:
    """Returns "cannot matter" or "unproven" with the reason, or None if the item has to matter."""
    for fate, reasons in {"cannot matter": _CANNOT_MATTER, "unproven": _UNPROVEN}.items():
        for globs, reason in reasons.items():
            if any(fnmatchcase(f"{operator}.{item}", glob) for glob in globs.split()):
                return fate, reason
    return None
