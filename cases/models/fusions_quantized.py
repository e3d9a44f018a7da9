"""Quantized graphs that runtimes complete or shorten before they choose integer kernels."""

from collections.abc import Callable

import numpy as np

from ._builder import Graph, Tensor
from ._patterns import pattern
from ._quantization import SIGNED, Grid

_UNSIGNED = Grid()


@pattern(
    "qdq_where",
    taps=2,
    degenerate="none",
    fill_first={"fill_first": True, "fill": -0.75},
    saturating_fill={"fill": -10000},
    signed={"data": SIGNED, "output": SIGNED},
    other_grid={"output": Grid(3 / 32, 130)},
)
def qdq_where(
    g: Graph, fill: float = 0.75, fill_first: bool = False, data: Grid = _UNSIGNED, output: Grid = _UNSIGNED
) -> Tensor:
    """One branch is a float constant, for which a runtime must make up a grid."""
    x, flags = data(data.input(g, "N T 4")), g.input("N T 4", dtype="bool")
    return output(g.Where(flags, fill, x) if fill_first else g.Where(flags, x, fill))


def _stored(g: Graph, dtype: str = "u8") -> Tensor:
    return g.input("N 4 4 4", -128, 255, dtype)


def _requantized(g: Graph, grid: Grid) -> Tensor:
    return grid.quantize(_UNSIGNED.dequantize(_stored(g)))


@pattern(
    "qdq_one_side",
    degenerate="none",
    signed_no_zero={"form": lambda g: g.Neg(g.DequantizeLinear(_stored(g, "i8"), np.float32(1 / 32)).reshape(0, -1))},
    per_axis={"form": lambda g: Grid(np.array([1, 3, 5, 7]) / 32, axis=1).dequantize(_stored(g)).slice(1, 1, 3)},
    quantized_after={"form": lambda g: _UNSIGNED.quantize(_UNSIGNED.input(g, "N 4 4 4").reshape(0, -1))},
    same_grid={"form": lambda g: _requantized(g, _UNSIGNED)},
    other_zero={"form": lambda g: _requantized(g, Grid(zero=100))},
    other_type={"form": lambda g: _requantized(g, Grid(dtype="i8"))},
)
def qdq_one_side(g: Graph, form: Callable[[Graph], Tensor] | None = None) -> Tensor:
    """A grid is known on one side of a node only. Runtimes copy it across, and drop a pair that then does nothing."""
    return form(g) if form else g.Neg(g.MaxPool(_UNSIGNED.dequantize(_stored(g)), kernel_shape=[2, 2]))


def _quantized_at_run_time(g: Graph) -> list[Tensor]:
    """Returns integers, their scale and their zero point. The input's extremes fix a grid that has no ties."""

    def placed(drawn: np.ndarray) -> np.ndarray:
        steps = drawn + 0.25
        steps.flat[:2] = -100, 155
        return (steps / 64).astype(np.float32)

    return g.DynamicQuantizeLinear(g.input("N 8 8", -100, 154, "i32", placed))


@pattern(
    "dynamic_matmul",
    taps=3,
    oldest=11,
    degenerate="none",
    per_column={"scale": (8,)},
    per_row={"scale": (8, 1)},
    scale_adds_rank={"scale": (1, 1, 1, 1)},
    weight_scale_first={"scale": (8,), "swapped": True},
    bias_adds_rank={"bias": (1, 1, 1, 8)},
    zero_ignored={"centred": False},
)
def dynamic_matmul(
    g: Graph, scale: tuple[int, ...] = (), bias: tuple[int, ...] = (8,), swapped: bool = False, centred: bool = True
) -> Tensor:
    """An integer product is multiplied by the product of two scales, of which the input's is found at run time."""
    x, step, zero = _quantized_at_run_time(g)
    product = g.MatMulInteger(x, g.draw.array([8, 8], "i8", -7, 7), *([zero, np.int8(1)] if centred else []))
    weight_step = g.uniform(*scale, low=1 / 32, high=1 / 8)
    return product.cast("f32") * (weight_step * step if swapped else step * weight_step) + g.uniform(*bias)


_BLOCK, _ROWS = 16, 32


def _on_a_grid(drawn: np.ndarray) -> np.ndarray:
    """Returns values that a runtime can round to 8 bits without loss, since each block reaches 127 steps."""
    drawn[..., ::_BLOCK] = 127
    return (drawn / 64).astype(np.float32)


@pattern(
    "blocked_matmul",
    taps=2,
    opset=21,
    usual="symbolic",
    degenerate="none",
    unsigned_with_zero={"dtype": "u4", "has_zero": True},
    unsigned_no_zero={"dtype": "u4"},
    blocks_along_rows={"axis": 1},
    single_bias={"bias": (1,)},
)
def blocked_matmul(
    g: Graph, dtype: str = "i4", has_zero: bool = False, axis: int = 0, bias: tuple[int, ...] = (_ROWS,)
) -> Tensor:
    """The weights have 4 bits, and a scale for each block of 16."""

    def whole(*shape: int) -> Tensor:
        return g.constant(g.draw.array(shape, dtype, -8, 15))

    blocks = [_ROWS // _BLOCK if i == axis else _ROWS for i in range(2)]
    scales = g.uniform(*blocks, low=1 / 128, high=1 / 32)
    zeros = whole(*blocks) if has_zero else None
    w = g.DequantizeLinear(whole(_ROWS, _ROWS), scales, zeros, axis=axis, block_size=_BLOCK)
    return g.input(f"N T {_ROWS}", -127, 127, "i32", _on_a_grid) @ w + g.uniform(*bias)
