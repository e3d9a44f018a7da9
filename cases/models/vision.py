"""Small image models with seeded weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from conformance.authoring import Draw, Example, family

from ._builder import Graph, Tensor
from ._layers import batch_norm, clip, conv, gemm, mean, swish, upconv
from ._quantization import SIGNED, Grid, layer

SHAPES = ("static", "symbolic")


def _quick(form: str) -> Any:
    def chosen(p: Mapping[str, Any]) -> bool:
        return (p["form"], p["shapes"]) == (form, "static")

    return chosen


def _basic_block(x: Tensor, channels: int, stride: int) -> Tensor:
    g = x.graph
    y = g.Relu(batch_norm(conv(x, channels, bias=False, strides=[stride] * 2)))
    y = batch_norm(conv(y, channels, bias=False))
    return g.Relu(y + (x if stride == 1 else batch_norm(conv(x, channels, 1, bias=False, strides=[stride] * 2))))


def _inverted_block(x: Tensor, channels: int, stride: int) -> Tensor:
    """With a depthwise convolution, and squeeze and excitation."""
    g = x.graph
    y = clip(batch_norm(conv(x, 16, 1)), 0, 6)
    y = g.HardSwish(batch_norm(conv(y, 16, group=16, strides=[stride] * 2)))
    y = y * g.HardSigmoid(conv(g.Relu(conv(mean(y, 2, 3), 4, 1)), 16, 1), alpha=1 / 6)
    y = batch_norm(conv(y, channels, 1))
    return y + x if stride == 1 else y


@family("models/residual_cnn", form=("basic", "inverted"), shapes=SHAPES, quick=_quick("basic"))
def residual_cnn(draw: Draw, form: str, shapes: str) -> Example:
    g = Graph(draw, 11 if form == "basic" else 18, shapes == "symbolic", H=(14, 19), W=(16, 27))
    block = _basic_block if form == "basic" else _inverted_block
    x = g.Relu(batch_norm(conv(g.input("N 3 H W", -1, 1), 8, 5, strides=[2, 2])))
    x = g.MaxPool(x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    logits = gemm(g.Flatten(g.GlobalAveragePool(block(block(x, 8, 1), 16, 2))), 5)
    return g.example(logits, g.Softmax(logits, axis=1))


@family("models/unet", form=("convtranspose", "output_padding", "resize"), shapes=SHAPES, quick=_quick("convtranspose"))
def unet(draw: Draw, form: str, shapes: str) -> Example:
    g = Graph(draw, 13 if form == "convtranspose" else 18, shapes == "symbolic", H=(8, 12), W=(12, 20))
    x, skips = g.input("N 3 H W"), []
    for channels in (4, 8):
        skips.append(g.Relu(batch_norm(conv(x, channels))))
        x = g.MaxPool(skips[-1], kernel_shape=[2, 2], strides=[2, 2])
    x = g.Relu(conv(x, 16))
    for skip in reversed(skips):
        channels = skip.shape[1]
        if form == "resize":
            x = conv(g.Resize(x, scales=[1.0, 1.0, 2.0, 2.0], mode="linear"), channels, 1)
        elif form == "output_padding":
            x = upconv(x, channels, 3, pads=[1] * 4, output_padding=[1, 1])
        else:
            x = upconv(x, channels)
        x = g.LeakyRelu(conv(g.Concat(skip, x, axis=1), channels), alpha=0.2)
    return g.example(conv(x, 2, 1))


@family("models/detector", form=("decoded", "nms"), shapes=SHAPES)
def detector(draw: Draw, form: str, shapes: str) -> Example:
    """A head on two scales. Suppression takes one image and ignores classes, so that scores alone give the order."""
    g = Graph(draw, 17, shapes == "symbolic", H=(8, 12), W=(8, 12), K=(20, 45))
    fine = swish(conv(g.input("1 3 H W" if form == "nms" else "N 3 H W"), 8, strides=[2, 2]))
    coarse = swish(conv(fine, 8, strides=[2, 2]))
    fine = fine + g.Resize(coarse, scales=[1.0, 1.0, 2.0, 2.0], mode="nearest")
    cells = g.Concat(*(conv(level, 7, 1).reshape(0, 7, -1) for level in (fine, coarse)), axis=2).transpose(0, 2, 1)
    offsets, sizes, logits = g.Split(cells, split=[2, 2, 3], axis=2)
    centres, halves = g.input("1 K 2", 0, 1) + g.Sigmoid(offsets) * 0.5, g.Exp(sizes * 0.25) * 0.3
    boxes, scores = g.Concat(centres - halves, centres + halves, axis=2), g.Sigmoid(logits)
    if form == "decoded":
        return g.example(boxes, scores)
    best = g.ReduceMax(scores, axes=[2]).transpose(0, 2, 1)
    kept = g.Gather(g.NonMaxSuppression(boxes, best, [20], [0.35], [0.55]), np.int64(2), axis=1)
    found, confidence = g.Gather(boxes, kept, axis=1), g.Gather(scores, kept, axis=1)
    outputs = found, confidence, g.ArgMax(confidence, axis=2)
    for output in outputs:
        output.dims = [1, "detections", output.shape[2]]
    return g.example(*outputs)


@family("models/quantized_cnn", form=("qdq", "qdq_per_channel", "qlinear"), shapes=SHAPES)
def quantized_cnn(draw: Draw, form: str, shapes: str) -> Example:
    g, per_channel = Graph(draw, 13, shapes == "symbolic"), form == "qdq_per_channel"
    grid = SIGNED if per_channel else Grid()
    x = grid.quantize(grid.input(g, "N 3 6 6", 48))
    for channels, kernel, group in ((8, 3, 1), (8, 3, 8), (4, 1, 1)):
        made = layer(g, grid, (channels, x.shape[1] // group, kernel, kernel), 0, per_channel)
        window = {"pads": [kernel // 2] * 4, "group": group}
        if form == "qlinear":
            weights = made.weight, *made.weight_grid.parameters
            x = g.QLinearConv(x, *grid.parameters, *weights, *made.output.parameters, made.bias, **window)
        else:
            x = made.output.quantize(g.Relu(g.Conv(grid.dequantize(x), *made.floats(), **window)))
        grid = made.output
    pool = {"kernel_shape": [2, 2], "strides": [2, 2]}
    if form == "qlinear":
        flat = grid.dequantize(g.Flatten(g.MaxPool(x, **pool)))
    else:
        flat = grid(g.Flatten(grid(g.MaxPool(grid.dequantize(x), **pool))))
    made = layer(g, grid, (5, flat.shape[1]), 0, per_channel)
    return g.example(made.output(g.Gemm(flat, *made.floats(), transB=1)))
