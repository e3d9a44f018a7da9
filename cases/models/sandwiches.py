"""DequantizeLinear, an operator and QuantizeLinear, for every operator and mode that quantizers wrap.

The scales differ by odd factors, so a value that is only moved or selected never lies halfway between two steps, and
must be exact. A computed value may be off by one step, since an integer kernel rounds at other places. But few may
be, so that a kernel fails which truncates where it should round.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from conformance.authoring import Draw, Example, Within, family

from ._builder import END, Graph, Tensor
from ._layers import clip
from ._quantization import SIGNED, Grid, layer

UNSIGNED = Grid()
IMAGE = "N 4 H W"


@dataclass(frozen=True)
class Grids:
    """The grids of an operator's first input, its other inputs and its output."""

    first: Grid = UNSIGNED
    other: Grid = UNSIGNED
    output: Grid = UNSIGNED
    opset: int = 18


GRIDS = {
    "equal": Grids(),
    "equal_signed": Grids(SIGNED, SIGNED, SIGNED),
    "coarser": Grids(other=Grid(5 / 32, 90), output=Grid(3 / 32)),
    "finer_signed": Grids(Grid(3 / 32, -5, "i8"), SIGNED, Grid(1 / 32, 10, "i8")),
    "shifted": Grids(other=Grid(zero=150), output=Grid(zero=20)),
    "to_signed": Grids(other=SIGNED, output=SIGNED),
    "to_unsigned": Grids(SIGNED, UNSIGNED, Grid(3 / 32)),
    "bits16": Grids(Grid(zero=40000, dtype="u16"), Grid(zero=300, dtype="u16"), Grid(3 / 32, 33000, "u16"), 21),
}


_NEAR_A_TIE, _LEAST_SHARE = 0.1, 0.3
"""A sound kernel may round the other way within a tenth of a step of a tie.

One that truncates has a mean error of half a step. One that does not round at all has a quarter, and is no further off.
"""


def _one_step(grid: Grid, computed: Tensor) -> Within:
    """Returns the leeway of a computed value that is then quantized."""
    near = max(np.mean(abs(value / grid.scale % 1 - 0.5) < _NEAR_A_TIE) for value in computed.values)
    reason = "an integer kernel may round a computed value to the neighbouring step"
    return Within(reason, atol=1.001 * grid.scale, mean=1.001 * grid.scale * max(float(near), _LEAST_SHARE))


@dataclass(frozen=True)
class Filling:
    """What lies between the two quantization operators."""

    build: Callable[..., Any]
    """It takes the graph and the dequantized inputs."""
    shapes: tuple[str, ...] = (IMAGE,)
    exact: bool = True


def _moved(build: Callable[..., Any], *shapes: str) -> Filling:
    return Filling(build, shapes or (IMAGE,))


def _computed(build: Callable[..., Any], *shapes: str) -> Filling:
    return Filling(build, shapes or (IMAGE,), exact=False)


def _pool(operator: str, **attributes: Any) -> Callable[[Graph, Tensor], Tensor]:
    return lambda g, x: g.node(operator, x, kernel_shape=[3, 3][: len(x.shape) - 2], **attributes)


def _resize(mode: str, transform: str | None = None, **attributes: Any) -> Callable[[Graph, Tensor], Tensor]:
    attributes |= {"mode": mode, "coordinate_transformation_mode": transform}
    return lambda g, x: g.Resize(x, scales=[1.0, 1.0, 2.0, 2.0], **attributes)


def _pad(**attributes: Any) -> Callable[[Graph, Tensor], Tensor]:
    return lambda g, x: g.Pad(x, pads=[0, 0, 1, 2, 0, 0, 2, 1], **attributes)


_WINDOW = {"pads": [1] * 4, "strides": [2, 2]}
FILLINGS = {
    "reshape": _moved(lambda g, x: x.reshape(0, 2, -1)),
    "flatten": _moved(lambda g, x: g.Flatten(x, axis=2)),
    "transpose": _moved(lambda g, x: x.transpose(0, 2, 3, 1)),
    "squeeze": _moved(lambda g, x: g.Squeeze(x, axes=[1]), "N 1 H W"),
    "unsqueeze": _moved(lambda g, x: g.Unsqueeze(x, axes=[1])),
    "slice": _moved(lambda g, x: x.slice(3, 1, END, 2)),
    "split": _moved(lambda g, x: g.Split(x, split=[1, 3], axis=1)),
    "concat": _moved(lambda g, x, y: g.Concat(x, y, axis=1), IMAGE, "N 2 H W"),
    "gather": _moved(lambda g, x: g.Gather(x, [3, 0, -2], axis=1)),
    "gather_elements": _moved(lambda g, x: g.GatherElements(x, g.input("N 3", 0, 7, "i64"), axis=1), "N 8"),
    "where": _moved(lambda g, x, y: g.Where(g.input(IMAGE, dtype="bool"), x, y), IMAGE, IMAGE),
    "where_broadcasts": _moved(lambda g, x, y: g.Where(g.input("H W", dtype="bool"), x, y), IMAGE, "4 1 1"),
    "expand": _moved(lambda g, x: g.Expand(x, [1, 3, 1, 1]), "N 1 H W"),
    "tile": _moved(lambda g, x: g.Tile(x, [1, 2, 1, 1])),
    "depth_to_space": _moved(lambda g, x: g.DepthToSpace(x, blocksize=2, mode="CRD")),
    "pad": _moved(_pad()),
    "pad_value": _moved(_pad(constant_value=0.9375)),
    "pad_reflect": _moved(_pad(mode="reflect")),
    "pad_edge": _moved(_pad(mode="edge")),
    "resize_nearest": _moved(_resize("nearest", "asymmetric", nearest_mode="floor")),
    "maxpool": _moved(_pool("MaxPool", **_WINDOW)),
    "maxpool_dilated": _moved(_pool("MaxPool", dilations=[2, 1])),
    "maxpool_rank3": _moved(_pool("MaxPool", strides=[2]), "N 4 W"),
    "reduce_max": _moved(lambda g, x: g.ReduceMax(x, axes=[1])),
    "reduce_min": _moved(lambda g, x: g.ReduceMin(x, axes=[1])),
    "argmax": _moved(lambda g, x: g.ArgMax(x, axis=1), "N 8"),
    "topk": _moved(lambda g, x: g.TopK(x, K=[3]), "N 8"),
    "relu": _moved(lambda g, x: g.Relu(x)),
    "clip": _moved(lambda g, x: clip(x, -0.46875, 0.9375)),
    "relu6": _moved(lambda g, x: clip(x, 0, 6)),
    "add": _computed(lambda g, x, y: x + y, IMAGE, IMAGE),
    "add_broadcasts": _computed(lambda g, x, y: y + x, IMAGE, "4 1 1"),
    "mul": _computed(lambda g, x, y: x * y, IMAGE, IMAGE),
    "mul_scalar": _computed(lambda g, x, y: x * y, IMAGE, ""),
    "matmul": _computed(lambda g, x, y: x @ y, "N T 4", "N 4 S"),
    "cumsum": _computed(lambda g, x: g.CumSum(x, np.int64(1))),
    "leaky_relu": _computed(lambda g, x: g.LeakyRelu(x, alpha=0.2)),
    "sigmoid": _computed(lambda g, x: g.Sigmoid(x)),
    "softmax": _computed(lambda g, x: g.Softmax(x, axis=-1), "N T 4"),
    "softmax_middle": _computed(lambda g, x: g.Softmax(x, axis=1)),
    "averagepool": _computed(_pool("AveragePool", **_WINDOW)),
    "averagepool_counted": _computed(_pool("AveragePool", count_include_pad=1, **_WINDOW)),
    "averagepool_ceil": _computed(_pool("AveragePool", ceil_mode=1, strides=[2, 2])),
    "averagepool_same": _computed(_pool("AveragePool", auto_pad="SAME_UPPER", strides=[2, 2])),
    "averagepool_rank3": _computed(_pool("AveragePool"), "N 4 W"),
    "global_averagepool": _computed(lambda g, x: g.GlobalAveragePool(x), "N 8 2 M"),
    "resize_linear": _computed(_resize("linear")),
    "resize_corners": _computed(_resize("linear", "align_corners")),
    "resize_cubic": _computed(_resize("cubic")),
}
_SHARES = ("sigmoid", "softmax", "softmax_middle")
_SHARE_GRIDS = {"unit": Grids(output=Grid(1 / 256, 0)), "unit_signed": Grids(SIGNED, output=Grid(1 / 256, -128, "i8"))}
"""Quantizers give these to the operators whose results lie between 0 and 1."""


def _is_sandwich(row: Mapping[str, Any]) -> bool:
    if row["grids"] in _SHARE_GRIDS and row["operator"] not in _SHARES:
        return False
    return row["shapes"] == "static" or row["grids"] == "coarser"


@family(
    "models/sandwich",
    grids=[*GRIDS, *_SHARE_GRIDS],
    operator=list(FILLINGS),
    shapes=("static", "symbolic"),
    where=_is_sandwich,
    pr=lambda row: row["shapes"] == "static" and row["grids"] in ("equal", "finer_signed", "to_signed"),
)
def sandwich(draw: Draw, grids: str, operator: str, shapes: str) -> Example:
    chosen, filling = (GRIDS | _SHARE_GRIDS)[grids], FILLINGS[operator]
    g = Graph(draw, chosen.opset, shapes == "symbolic")
    first, *others = filling.shapes
    inputs = [chosen.first(chosen.first.input(g, first, distinct=operator in ("argmax", "topk")))]
    # The other inputs are small, so that two products cannot saturate the 16-bit sum of an integer kernel.
    inputs += [chosen.other(chosen.other.input(g, shape, 24)) for shape in others]
    made = filling.build(g, *inputs)
    results = made if isinstance(made, list) else [made]
    g.leeway = None if filling.exact else _one_step(chosen.output, made)
    return g.example(*(chosen.output(y) if y.dtype == np.float32 else y for y in results))


@dataclass(frozen=True)
class Weighted:
    """An operator whose second input is a weight, and whose third is a bias."""

    operator: str
    shape: str
    weight: tuple[int, ...]
    axis: int = 0
    """This axis of the weight has the output channels."""
    attributes: Mapping[str, Any] | None = None


LAYERS = {
    "conv": Weighted("Conv", IMAGE, (4, 4, 3, 3), attributes={"pads": [1] * 4}),
    "conv_pointwise": Weighted("Conv", IMAGE, (4, 4, 1, 1)),
    "conv_depthwise": Weighted("Conv", "N 16 H W", (16, 1, 3, 3), attributes={"group": 16, **_WINDOW}),
    "conv_grouped": Weighted("Conv", IMAGE, (4, 2, 3, 3), attributes={"group": 2, "dilations": [2, 1]}),
    "conv_rank3": Weighted("Conv", "N 4 W", (4, 4, 3), attributes={"auto_pad": "SAME_UPPER"}),
    "convtranspose": Weighted("ConvTranspose", IMAGE, (4, 4, 3, 3), 1, _WINDOW),
    "gemm": Weighted("Gemm", "M 8", (8, 8), 1),
    "gemm_transposed": Weighted("Gemm", "M 8", (8, 8), 0, {"transB": 1}),
    "matmul": Weighted("MatMul", "N T 8", (8, 8), 1),
    "layernorm": Weighted("LayerNormalization", "N T 8", (8,)),
    "instancenorm": Weighted("InstanceNormalization", IMAGE, (4,)),
    "batchnorm": Weighted("BatchNormalization", IMAGE, (4,)),
}
WEIGHTS: dict[str, dict[str, Any]] = {
    "per_tensor": {},
    "per_channel": {"per_channel": True},
    "unsigned_weights": {"dtype": "u8", "zero": 128},
    "offset_weights": {"per_channel": True, "zero": 3},
}
BIASES = {"product": 1, "coarse_bias": 3, "fine_bias": 0.3, "float_bias": 1}
"""Each is the bias's scale, as a multiple of the product of the input's scale and the weight's."""
SIGNS = {"u8": ("u8", "u8"), "i8": ("i8", "i8"), "u8_to_i8": ("u8", "i8"), "i8_to_u8": ("i8", "u8")}
_BY_DTYPE = {"u8": UNSIGNED, "i8": SIGNED}


def _is_pairwise(row: Mapping[str, Any]) -> bool:
    """Each kind of weight meets each bias and each pair of signs, and the signs take turns among the biases."""
    bias, weights, signs = (
        list(values).index(row[name]) for name, values in (("bias", BIASES), ("weights", WEIGHTS), ("signs", SIGNS))
    )
    return (bias + weights) % len(SIGNS) == signs and (row["shapes"] == "static" or (bias, weights) == (0, 1))


@family(
    "models/sandwich_weighted",
    bias=list(BIASES),
    operator=list(LAYERS),
    weights=list(WEIGHTS),
    signs=list(SIGNS),
    shapes=("static", "symbolic"),
    where=_is_pairwise,
    pr=lambda row: (row["operator"], row["signs"], row["shapes"]) == ("conv", "u8", "static"),
)
def sandwich_weighted(draw: Draw, bias: str, operator: str, weights: str, signs: str, shapes: str) -> Example:
    g, form = Graph(draw, 18, shapes == "symbolic"), LAYERS[operator]
    data, result = (_BY_DTYPE[dtype] for dtype in SIGNS[signs])
    made = layer(g, data, form.weight, form.axis, **WEIGHTS[weights])
    output = replace(result, scale=made.output.scale)
    x, w = data(data.input(g, form.shape)), made.weight_grid.dequantize(made.weight)
    scale = made.bias_grid.scale * BIASES[bias]
    if bias == "float_bias":
        b = g.constant(made.bias * scale, "f32")
    else:
        b = replace(made.bias_grid, scale=scale).dequantize(g.constant(made.bias))
    statistics = [g.uniform(4), g.factor(4)] if form.operator == "BatchNormalization" else []
    y = x @ w + b if form.operator == "MatMul" else g.node(form.operator, x, w, b, *statistics, **form.attributes or {})
    g.leeway = _one_step(output, y)
    return g.example(output(y))
