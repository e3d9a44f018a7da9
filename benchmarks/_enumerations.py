"""The values that the spec lists for its enumerated attributes. Flags, and codes of element types, are not here."""

_TRANSFORMS = "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT"
_SCATTERS = "none add mul max min mean"
_VALUES: dict[str, str | range] = {
    "activations": "Relu Tanh Sigmoid Affine LeakyRelu ThresholdedRelu ScaledTanh HardSigmoid Elu Softsign Softplus",
    "aggregate_function": "SUM AVERAGE MIN MAX",
    "approximate": "none tanh",
    "auto_pad": "NOTSET SAME_UPPER SAME_LOWER VALID",
    "case_change_action": "NONE LOWER UPPER",
    "cast_to": "TO_FLOAT TO_STRING TO_INT64",
    "direction": "forward reverse bidirectional",
    "keep_aspect_ratio_policy": "stretch not_larger not_smaller",
    "kernel_type": "LINEAR POLY RBF SIGMOID",
    "map_form": "DENSE SPARSE",
    "nearest_mode": "round_prefer_floor round_prefer_ceil floor ceil",
    "nodes_modes": "BRANCH_LEQ BRANCH_LT BRANCH_GTE BRANCH_GT BRANCH_EQ BRANCH_NEQ",
    "norm": "MAX L1 L2",
    "padding_mode": "zeros border reflection",
    "pixel_format": "RGB BGR Grayscale",
    "post_transform": _TRANSFORMS,
    "qk_matmul_output_mode": range(4),
    "reduction": "mean none sum",
    "round_mode": "up down nearest",
    "update_rule": "gated_delta linear gated delta",
    "BitShift.direction": "LEFT RIGHT",
    "CausalConvWithState.activation": "none silu swish",
    "DepthToSpace.mode": "DCR CRD",
    "GridSample.mode": "bilinear bicubic linear nearest cubic",
    "LpNormalization.p": range(1, 3),
    "Pad.mode": "constant reflect edge wrap",
    "Resize.coordinate_transformation_mode": "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners "
    "asymmetric tf_half_pixel_for_nn tf_crop_and_resize",
    "Resize.mode": "nearest linear cubic",
    "RoiAlign.coordinate_transformation_mode": "half_pixel output_half_pixel",
    "RoiAlign.mode": "avg max",
    "ScatterElements.reduction": _SCATTERS,
    "ScatterND.reduction": _SCATTERS,
    "SpaceToDepth.mode": "DCR CRD",
    "TensorScatter.mode": "linear circular",
    "TfIdfVectorizer.mode": "TF IDF TFIDF",
    "TreeEnsemble.aggregate_function": range(4),
    "TreeEnsemble.nodes_modes": range(7),
    "TreeEnsemble.post_transform": range(5),
    "Upsample.mode": "nearest linear",
}


def values_of(operator: str, attribute: str) -> list[str] | list[int]:
    """Returns the values of an enumerated attribute, and none for any other."""
    values = _VALUES.get(f"{operator}.{attribute}", _VALUES.get(attribute, ""))
    return values.split() if isinstance(values, str) else list(values)
