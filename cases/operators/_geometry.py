"""Dimensions that convolutions and pools share.

Values are given for three spatial axes, and a lower rank takes the last ones. With the default sizes and
`KERNEL`, `SAME` needs an odd padding and `ceil_mode` adds a window.
"""

from collections.abc import Callable, Mapping
from typing import Any

from conformance.authoring import Call, Context, Operator

Attributes = Mapping[str, Any]

KERNEL = (3, 2, 3)
RANKS = {"2d": 2, "1d": 1, "3d": 3}
PADDINGS: dict[str, Attributes] = {
    "unpadded": {},
    "pads": {"pads": (1, 1, 1, 1, 1, 1)},
    "unevenpads": {"pads": (1, 0, 2, 0, 1, 0), "auto_pad": "NOTSET"},
    "same_upper": {"auto_pad": "SAME_UPPER"},
    "same_lower": {"auto_pad": "SAME_LOWER"},
    "valid": {"auto_pad": "VALID"},
}
STRIDES: Attributes = {"strides": (1, 2, 3)}
DILATIONS: Attributes = {"dilations": (1, 3, 2)}


def pick(labels: Mapping[str, Any], names: str) -> dict[str, Any]:
    return {name: labels[name] for name in names.split()}


def spatial(c: Context, rank: int) -> tuple[int, ...]:
    """The batch's letter is named first, so that it is the one that can become 1."""
    return c.shape(" ".join("A" + "DHW"[-rank:]))[1:]


def for_rank(rank: int, *parts: Attributes) -> dict[str, Any]:
    """The merged attributes, cut to the rank. A later part wins, and None removes an attribute."""

    def cut(value: Any) -> Any:
        return [*value[3 - rank : 3], *value[6 - rank :]] if isinstance(value, tuple) else value

    merged = {name: value for part in parts for name, value in part.items()}
    return {name: cut(value) for name, value in merged.items() if value is not None}


def is_same(attributes: Attributes) -> bool:
    return str(attributes.get("auto_pad")).startswith("SAME")


_FAULTS: dict[str, tuple[str, Attributes, Attributes]] = {
    "strides": ("strides needs one value per spatial axis", {"strides": [2, 2]}, {"strides": [2, 2, 2]}),
    "pads": ("pads cannot be negative", {"pads": [0, 1, 0, 0]}, {"pads": [0, -1, 0, 0]}),
    "auto_pad": (
        "auto_pad must be NOTSET, SAME_UPPER, SAME_LOWER or VALID",
        {"auto_pad": "VALID"},
        {"auto_pad": "FULL"},
    ),
    "zero_stride": ("strides must be positive", {"strides": [1, 1]}, {"strides": [1, 0]}),
    "pads_length": ("pads must have two values per axis", {"pads": [1, 1, 1, 1]}, {"pads": [1, 1]}),
    "dilations_length": ("dilations needs one value per spatial axis", {"dilations": [1, 1]}, {"dilations": [1, 1, 1]}),
    "zero_dilation": ("dilations must be positive", {"dilations": [1, 1]}, {"dilations": [1, 0]}),
    "kernel_length": (
        "kernel_shape needs one value per spatial axis",
        {"kernel_shape": [2, 3]},
        {"kernel_shape": [2, 3, 1]},
    ),
    "zero_kernel": ("kernel_shape must be positive", {"kernel_shape": [2, 1]}, {"kernel_shape": [2, 0]}),
    "pads_with_auto_pad": (
        "pads cannot be used together with auto_pad",
        {"pads": [1, 0, 1, 0]},
        {"pads": [1, 0, 1, 0], "auto_pad": "VALID"},
    ),
    "zero_group": ("group must be positive", {"group": 1}, {"group": 0}),
    "output_shape_length": (
        "output_shape needs one value per spatial axis",
        {"output_shape": [6, 8]},
        {"output_shape": [6]},
    ),
    "negative_output_shape": ("output_shape cannot be negative", {"output_shape": [6, 8]}, {"output_shape": [6, -8]}),
    "output_padding_length": (
        "output_padding needs one value per spatial axis",
        {"output_padding": [1, 1], "strides": [2, 2]},
        {"output_padding": [1], "strides": [2, 2]},
    ),
    "negative_output_padding": (
        "output_padding cannot be negative",
        {"output_padding": [0, 1], "strides": [2, 2]},
        {"output_padding": [0, -1], "strides": [2, 2]},
    ),
}
"""Each label has a rule, valid attributes and invalid ones. The first attribute is the one that the rule is about."""
# These labels serve an operator whose released ids have "strides" or "pads" already.
_FAULTS |= {"strides_length": _FAULTS["strides"], "negative_pads": _FAULTS["pads"]}
WINDOW_FAULTS = "zero_stride pads_length dilations_length zero_dilation"
"""Every convolution and every pool has these invalid forms."""


def window_faults(definition: Operator, build: Callable[..., Call], labels: str) -> None:
    """Invalid attributes for `build`, which takes a context and the attributes of a 2-D window."""

    def add(label: str, rule: str, good: Attributes, bad: Attributes) -> None:
        @definition.invalid(label, rule, shown_by="node", spec=f"{definition.name}, attribute {next(iter(bad))}")
        def fault(c: Context, broken: bool) -> Call:
            return build(c, **(bad if broken else good))

    for label in labels.split():
        add(label, *_FAULTS[label])
