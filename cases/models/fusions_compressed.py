"""Integer weights that a runtime keeps compressed, and expands inside the lookup or the product that reads them."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ._builder import Graph, Tensor
from ._patterns import pattern


def _expanded(g: Graph, shape: tuple[int, ...], scale: tuple[int, ...], zero: tuple[int, ...] | None) -> Tensor:
    """Returns weights below 1 in size. They are unsigned if `zero` gives the shape of their zero points."""
    if zero is None:
        values = g.constant(g.draw.array(shape, "i8", -7, 7)).cast("f32")
    else:
        stored, middle = (g.draw.array(each, "u8", 120, 127) for each in (shape, zero))
        values = g.constant(stored).cast("f32") - g.constant(middle).cast("f32")
    return values * g.uniform(*scale, low=1 / 32, high=1 / 8)


@pattern(
    "compressed_gather",
    signed={"zero": None},
    scale_per_column={"scale": (1, 8), "zero": (1, 8)},
    scale_vector={"scale": (8,), "zero": None},
    zero_per_column={"zero": (1, 8)},
    columns={"axis": 1},
    groups={"shape": (8, 2, 4), "scale": (8, 2, 1), "zero": (8, 2, 1)},
    groups_shared={"shape": (8, 2, 4), "scale": (1, 2, 1), "zero": None},
)
def compressed_gather(
    g: Graph, shape: tuple[int, ...] = (8, 8), scale: tuple[int, ...] = (8, 1), zero: Any = (8, 1), axis: int = 0
) -> Tensor:
    """The table is square, so a scale along the wrong axis passes every check of shapes."""
    table = _expanded(g, shape, scale, zero)
    return g.Gather(table.reshape(8, 8) if len(shape) > 2 else table, g.input("N T", -8, 7, "i64"), axis=axis)


def _pointwise(g: Graph, perm: tuple[int, ...] = (0, 3, 1, 2), **attributes: Any) -> Tensor:
    """Returns a 1x1 convolution between a transposition and its inverse."""
    x = g.input("N 4 4 4").transpose(*perm)
    y = g.Conv(x, _expanded(g, (4, 4, 1, 1), (4, 1, 1, 1), None), **attributes)
    return y.transpose(*np.argsort(perm).tolist())


def _product(g: Graph, scale: tuple[int, ...] = (1, 16), zero: Any = (1, 16), transposed: bool = False) -> Tensor:
    x, weight = g.input("M 16", -1, 1), _expanded(g, (16, 16), scale, zero)
    return x @ (weight.transpose(1, 0) if transposed else weight)


def _grouped(g: Graph, shape: tuple[int, ...] = (16, 2, 8)) -> Tensor:
    weight = _expanded(g, shape, (*shape[:2], 1), (*shape[:2], 1)).reshape(16, 16)
    return g.Gemm(g.input("M 16", -1, 1), weight, transB=1)


@pattern(
    "compressed_matmul",
    signed={"scale": (16,), "zero": None},
    scale_per_row={"scale": (16, 1), "zero": (16, 1)},
    zero_per_row={"zero": (16, 1)},
    transposed={"scale": (16, 1), "zero": (16, 1), "transposed": True},
    groups={"form": _grouped},
    leading_axis={"form": _grouped, "shape": (1, 16, 16)},
    pointwise={"form": _pointwise},
    pointwise_other_order={"form": _pointwise, "perm": (0, 2, 1, 3)},
    pointwise_strided={"form": _pointwise, "strides": [2, 2]},
    pointwise_padded={"form": _pointwise, "pads": [1, 0, 0, 1]},
)
def compressed_matmul(g: Graph, form: Callable[..., Tensor] = _product, **given: Any) -> Tensor:
    return form(g, **given)
