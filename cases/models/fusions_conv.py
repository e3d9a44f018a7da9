"""What runtimes fold into a convolution or a pool."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._builder import Graph, Tensor
from ._layers import batch_norm, clip, conv, mean, swish, upconv
from ._patterns import alternatives, pattern

# A static image is as wide as `conv` has channels, so a vector along the width looks like one per channel.
IMAGE = "N 4 H W"

alternatives(
    "conv_batchnorm",
    IMAGE,
    lambda g, x: batch_norm(conv(x)),
    quick=True,
    oldest=7,
    no_bias=lambda g, x: batch_norm(conv(x, bias=False)),
    grouped=lambda g, x: batch_norm(conv(x, 6, group=2, strides=[2, 1])),
    depthwise=lambda g, x: batch_norm(conv(x, 4, group=4, bias=False)),
    rank3=lambda g, x: batch_norm(conv(x.reshape(0, 0, -1))),
    rank5=lambda g, x: batch_norm(conv(x.reshape(0, 0, 0, 2, 4))),
    epsilon=lambda g, x: batch_norm(conv(x), epsilon=0.5),
    small_variance=lambda g, x: batch_norm(conv(x), spread=2**-8),
    two_norms=lambda g, x: batch_norm(batch_norm(conv(x))),
    two_branches=lambda g, x: [batch_norm(y := conv(x)), batch_norm(y)],
    relu_between=lambda g, x: batch_norm(g.Relu(conv(x)), signed=True),
    pool_between=lambda g, x: batch_norm(g.MaxPool(conv(x), kernel_shape=[2, 2]), signed=True),
    norm_before_padding=lambda g, x: conv(batch_norm(x)),
    then_affine=lambda g, x: batch_norm(conv(x)) * g.factor(8, 1, 1) + g.uniform(8, 1, 1),
)
alternatives(
    "convtranspose_affine",
    IMAGE,
    lambda g, x: batch_norm(upconv(x)),
    square_weight=lambda g, x: batch_norm(upconv(x, 4, bias=False)),
    grouped=lambda g, x: batch_norm(upconv(x, 6, group=2)),
    output_padding=lambda g, x: batch_norm(upconv(x, 3, 3, pads=[1] * 4, output_padding=[1, 1])),
    add=lambda g, x: upconv(x) + g.uniform(8, 1, 1),
    mul=lambda g, x: upconv(x, 4) * g.factor(4, 1, 1),
    grouped_mul=lambda g, x: upconv(x, 4, group=2) * g.factor(1, 4, 1, 1),
    relu=lambda g, x: g.Relu(upconv(x)),
)
alternatives(
    "conv_add",
    IMAGE,
    lambda g, x: conv(x) + g.uniform(8, 1, 1),
    no_bias=lambda g, x: conv(x, bias=False) + g.uniform(1, 8, 1, 1),
    scalar=lambda g, x: conv(x) + 0.75,
    swapped=lambda g, x: g.uniform(8, 1, 1) + conv(x),
    along_width=lambda g, x: conv(x, bias=False) + g.uniform(8),
    along_height=lambda g, x: conv(x, 7) + g.uniform(7, 1),
    along_batch=lambda g, x: conv(x, 2) + g.uniform(2, 1, 1, 1),
    adds_rank=lambda g, x: conv(x) + g.uniform(1, 1, 8, 1, 1),
    adds_channels=lambda g, x: conv(x, 1) + g.uniform(8, 1, 1),
    sub=lambda g, x: conv(x) - g.uniform(8, 1, 1),
    sub_from=lambda g, x: g.uniform(8, 1, 1) - conv(x),
    before_padding=lambda g, x: conv(x + g.uniform(4, 1, 1)),
    into_bias=lambda g, x: g.Conv(x, g.weight(8, 4, 1, 1, terms=4), g.input("8") + g.uniform(8)),
)
alternatives(
    "conv_mul",
    IMAGE,
    lambda g, x: conv(x) * g.factor(8, 1, 1),
    scalar=lambda g, x: -1.5 * conv(x),
    along_width=lambda g, x: conv(x) * g.factor(8),
    adds_rank=lambda g, x: conv(x) * g.factor(1, 1, 1, 1, 1),
    adds_channels=lambda g, x: conv(x, 1) * g.factor(8, 1, 1),
    div=lambda g, x: conv(x) / g.factor(8, 1, 1),
    relu_between=lambda g, x: g.Relu(conv(x)) * g.uniform(8, 1, 1),
    before=lambda g, x: conv(x * g.factor(4, 1, 1), 4),
    before_grouped=lambda g, x: conv(x * g.factor(1, 4, 1, 1), 4, group=2),
    before_along_width=lambda g, x: conv(x * g.factor(8)),
)
alternatives(
    "conv_activation",
    IMAGE,
    lambda g, x: clip(conv(x), -0.5, 1.25),
    oldest=10,
    relu=lambda g, x: g.Relu(conv(x)),
    clip_min=lambda g, x: clip(conv(x), low=-0.5),
    clip_max=lambda g, x: clip(conv(x), high=0.5),
    as_clip_bound=lambda g, x: g.Clip(x, mean(conv(x), 0, 1, 2, 3, keepdims=0)),
    leaky=lambda g, x: g.LeakyRelu(conv(x), alpha=1.5),
    leaky_default=lambda g, x: g.LeakyRelu(conv(x)),
    prelu=lambda g, x: g.PRelu(conv(x), g.uniform(8, 1, 1)),
    prelu_along_width=lambda g, x: g.PRelu(conv(x), g.uniform(8)),
    sigmoid=lambda g, x: g.Sigmoid(conv(x)),
    elu=lambda g, x: g.Elu(conv(x), alpha=0.5),
    hardsigmoid=lambda g, x: g.HardSigmoid(conv(x), alpha=0.4, beta=0.3),
    hardswish=lambda g, x: g.HardSwish(conv(x)),
    swish=lambda g, x: swish(conv(x)),
    two=lambda g, x: g.Tanh(g.Relu(conv(x))),
)
alternatives(
    "conv_residual",
    "N 16 H W",
    lambda g, x: g.Relu(conv(x, 16) + x),
    taps=2,
    quick=True,
    symbolic=True,
    two_convs=lambda g, x: g.Relu(conv(x, 16) + conv(x, 16, 1)),
    skip_read_later=lambda g, x: g.Relu(conv(skip := conv(x, 16, 1), 16) + skip) - skip,
    relu_first=lambda g, x: g.Relu(conv(x, 16)) + conv(x, 16, 1),
    with_itself=lambda g, x: g.Relu((y := conv(x, 16)) + y),
    skip_broadcasts=lambda g, x: g.Relu(conv(x, 16) + g.input("N 16 1 1")),
    conv_broadcasts=lambda g, x: g.Relu(conv(g.GlobalAveragePool(x), 16, 1) + conv(x, 16)),
    sub=lambda g, x: g.Relu(x - conv(x, 16)),
    sum3=lambda g, x: g.Relu(g.Sum(conv(x, 16), x, conv(x, 16, 1))),
    concat=lambda g, x: batch_norm(g.Concat(conv(x, 16), g.Relu(conv(x, 5)), x, axis=1)),
    concat_height=lambda g, x: g.Relu(g.Concat(conv(x, 16), conv(x, 16), axis=2)),
)
alternatives(
    "conv_layout",
    "N H W 4",
    lambda g, x: conv(x.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1),
    taps=2,
    swaps_after=lambda g, x: conv(x.transpose(0, 3, 1, 2)).transpose(0, 3, 2, 1),
    swaps_before=lambda g, x: conv(x.transpose(0, 3, 2, 1), strides=[2, 1]).transpose(0, 2, 3, 1),
    bias_after=lambda g, x: conv(x.transpose(0, 3, 1, 2)).transpose(0, 2, 3, 1) + g.uniform(8),
    pool=lambda g, x: g.MaxPool(x.transpose(0, 3, 1, 2), kernel_shape=[3, 2]).transpose(0, 2, 3, 1),
    resize=lambda g, x: g.Resize(x.transpose(0, 3, 1, 2), scales=[1.0, 1.0, 2.0, 3.0], mode="nearest").transpose(
        0, 2, 3, 1
    ),
)


def _padding(
    name: str, window: Callable[..., Tensor], weights: bool = False, quick: bool = False, **options: Any
) -> None:
    """A Pad before an operator that has pads of its own."""

    @pattern(
        name,
        weights=weights,
        symbolic=True,
        oldest=10,
        quick=quick,
        uneven={"pads": [0, 0, 1, 0, 0, 0, 2, 1], "strides": [2, 2]},
        own_pads={"own": [1, 0, 0, 1]},
        same_upper={"auto_pad": "SAME_UPPER"},
        valid={"auto_pad": "VALID"},
        nonzero={"constant_value": 1.5},
        reflect={"mode": "reflect"},
        crops={"pads": [0, 0, -1, 1, 0, 0, 1, -2]},
        channels={"pads": [0, 1, 1, 1, 0, 1, 1, 1]},
        axes={"pads": [1, 0, 2, 1], "axes": [3, 2]},
        **options,
    )
    def padded(g: Graph, pads: Any = (0, 0, 1, 1, 0, 0, 1, 1), own: Any = None, **given: Any) -> Tensor:
        fill = {key: given.pop(key, None) for key in ("constant_value", "mode", "axes")}
        # Mostly negative, so that a padded zero wins a maximum.
        return window(g.Pad(g.input(IMAGE, -2, 0.5), pads=pads, **fill), pads=own, **given)


_padding(
    "pad_conv", conv, weights=True, batch={"pads": [1, 0, 1, 1, 0, 0, 1, 1]}, dilated={"dilations": [2, 1], "group": 2}
)
_padding(
    "pad_averagepool",
    lambda x, count=0, **given: x.graph.AveragePool(x, kernel_shape=[3, 3], count_include_pad=count, **given),
    quick=True,
    counted={"count": 1, "own": [1, 0, 0, 1]},
    count_absent={"count": None},
)
_padding(
    "pad_maxpool",
    lambda x, **given: x.graph.MaxPool(x, kernel_shape=[3, 3], **given),
    minus_infinity={"constant_value": -np.inf},
    as_wide_as_kernel={"pads": [0, 0, 3, 0, 0, 0, 0, 4]},
)

alternatives(
    "pixel_shuffle",
    "N 12 3 5",
    lambda g, x: x.reshape(-1, 3, 2, 2, 3, 5).transpose(0, 1, 4, 2, 5, 3).reshape(-1, 3, 6, 10),
    weights=False,
    symbolic=True,
    blocks_first=lambda g, x: x.reshape(-1, 2, 2, 3, 3, 5).transpose(0, 3, 4, 1, 5, 2).reshape(-1, 3, 6, 10),
    blocks_swapped=lambda g, x: x.reshape(-1, 3, 2, 2, 3, 5).transpose(0, 1, 4, 3, 5, 2).reshape(-1, 3, 6, 10),
    oblong=lambda g, x: x.reshape(-1, 2, 2, 3, 3, 5).transpose(0, 1, 4, 2, 5, 3).reshape(-1, 2, 6, 15),
    other_result=lambda g, x: x.reshape(-1, 3, 2, 2, 3, 5).transpose(0, 1, 4, 2, 5, 3).reshape(-1, 3, 10, 6),
    channel_shuffle=lambda g, x: x.reshape(-1, 3, 4, 3, 5).transpose(0, 2, 1, 3, 4).reshape(-1, 12, 3, 5),
    unshuffle=lambda g, x: x.reshape(-1, 3, 3, 2, 5, 2).transpose(0, 1, 3, 5, 2, 4).reshape(-1, 12, 3, 5),
)
