"""Products of quantized matrices."""

from typing import Any

import numpy as np

from conformance.authoring import Call, Context, is_integer, limits, operator

from ._quantized import (
    ZERO_POINT_TYPE,
    centred,
    middle,
    mistyped_zero_point,
    product_scales,
    saturated,
    weights,
    zero_points,
)

SHAPES = {
    "rank2": ("A 5", "5 3"),
    "batched": ("A B 4 5", "A B 5 3"),
    "broadcast": ("A B 5", "5 3"),
    "vector": ("5", "5 3"),
    "wide": ("A 67", "67 35"),
}


def _parameter_shapes(c: Context, shapes: tuple[str, str], per: str) -> tuple[list[int], list[int]]:
    """The shapes of the two scales or zero points, per tensor, per row or per column."""
    a, b = map(c.shape, shapes)
    c.require(per != "row" or len(a) > 1)
    rows = [*a[:-1], 1] if len(a) > 2 else [a[0]]
    columns = [*b[:-2], 1, b[-1]] if len(b) > 2 else [b[-1]]
    return rows if per == "row" else [], columns if per == "column" else []


def _by_row(values: Any) -> Any:
    return values[:, None] if np.ndim(values) == 1 else values


def _integer_product(a: np.ndarray, b: np.ndarray, a_zero_point: Any = None, b_zero_point: Any = None) -> np.ndarray:
    return np.asarray(centred(a, _by_row(a_zero_point)) @ centred(b, b_zero_point))


@operator(
    "MatMulInteger",
    _integer_product,
    operands={**SHAPES, "emptyrows": ("0 5", "5 3")},
    zeros={
        "zeros": ("ab", "tensor"),
        "nozeros": ("", "tensor"),
        "azero": ("a", "tensor"),
        "bzero": ("b", "tensor"),
        "perrow": ("ab", "row"),
        "percolumn": ("ab", "column"),
    },
)
def mat_mul_integer(c: Context, operands: tuple[str, str], zeros: tuple[str, str]) -> Call:
    (given, per), kind = zeros, c.type("T2", c.dtype)
    left, right = _parameter_shapes(c, operands, per)
    return c.call(
        c.tensor(operands[0], *limits(c.dtype)),
        weights(c, operands[1], kind),
        a_zero_point=zero_points(c, left, c.dtype) if "a" in given else None,
        b_zero_point=zero_points(c, right, kind) if "b" in given else None,
    )


@mat_mul_integer.invalid("inner", "the inner dims must be equal", shown_by="shape")
def mat_mul_integer_inner(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 4" if broken else "2 5"), c.weight("5 3"))


@mat_mul_integer.invalid("batch_dims", "the batch dims must broadcast", shown_by="shape")
def mat_mul_integer_batch_dims(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("4 2 5" if broken else "2 2 5"), c.weight("2 5 3"))


def _qlinear_product(*inputs: np.ndarray) -> np.ndarray:
    a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero = inputs
    scaled = _integer_product(a, b, a_zero, b_zero) * _by_row(a_scale) * b_scale / y_scale
    return saturated(scaled, y_zero, y_zero.dtype)


def _tied_product(c: Context, even: bool) -> Call:
    """Returns a product whose results all lie halfway: each is half a sum of five odd terms."""
    c.require(is_integer(c.dtype))
    scale_type = c.type("TS", "f32") if c.version >= 21 else np.dtype(np.float32)
    zero = middle(c.dtype) + (6 if even else 5)
    a, b = (c.draw.among([-3, -1, 1, 3], c.shape(shape), "i32") + zero for shape in ("A 5", "5 35"))
    a_scale, b_scale, y_scale = (c.parameter(scale, dtype=scale_type) for scale in (0.5, 0.25, 0.25))
    point = c.parameter(zero)
    return c.call(c.data(a), a_scale, point, c.parameter(b), b_scale, point, y_scale, point)


@operator(
    "QLinearMatMul",
    _qlinear_product,
    operands=SHAPES,
    per={"pertensor": "tensor", "perrow": "row", "percolumn": "column"},
    ties={"ordinary": None, "ties": "some", "odd_ties": "odd", "even_ties": "even"},
)
def qlinear_mat_mul(c: Context, operands: tuple[str, str], per: str, ties: str | None) -> Call:
    if ties in ("odd", "even"):  # This is the parity of the zero points.
        c.require(operands == SHAPES["rank2"] and per == "tensor")
        return _tied_product(c, ties == "even")
    kinds = [c.dtype, c.type("T2", c.dtype), c.type("T3", c.dtype)]
    c.require(all(map(is_integer, kinds)) or len(set(kinds)) == 1)
    scale_type = c.type("TS", "f32") if c.version >= 21 else np.dtype(np.float32)
    shapes = [*_parameter_shapes(c, operands, per), []]
    if is_integer(c.dtype):
        zeros = [zero_points(c, shape, kind) for shape, kind in zip(shapes, kinds, strict=True)]
    else:
        zeros = [c.parameter(np.zeros(shape)) for shape in shapes]
    if is_integer(c.dtype) and scale_type == np.float32 and not ties:
        a, b = c.tensor(operands[0], *limits(c.dtype)), weights(c, operands[1], kinds[1])
        scales = product_scales(c, a.shape[-1], *shapes[:2])
    else:  # small factors and powers of two, which are exact at any precision
        c.require(per == "tensor" and operands != SHAPES["wide"])
        a_steps, b_steps = (c.draw.array(c.shape(shape), "i32", -3, 3) for shape in operands)
        a = c.data(a_steps + zeros[0].value.astype(np.int32))
        b = c.parameter(b_steps + zeros[1].value.astype(np.int32), dtype=kinds[1])
        # The spec does not say whether a float8 result is first rounded to a whole number, so its ties are whole.
        step = (0.25 if is_integer(c.dtype) else 0.125) if ties else 0.0625
        scales = [c.parameter(scale, dtype=scale_type) for scale in (0.5, 0.25, step)]
    return c.call(a, scales[0], zeros[0], b, scales[1], zeros[1], scales[2], zeros[2])


def _small_product(c: Context, left: str = "2 5", right: str = "5 3", mistyped: int | None = None) -> Call:
    """The zero point at the position `mistyped` has the other 8-bit type."""
    scale, zero = c.parameter(1, dtype="f32"), c.parameter(middle(c.dtype))
    inputs = [c.tensor(left, 125, 131), scale, zero, c.weight(right, 125, 131), scale, zero, scale, zero]
    if mistyped:
        inputs[mistyped] = mistyped_zero_point(c)
    return c.call(*inputs)


@qlinear_mat_mul.invalid("inner", "the inner dims must be equal", shown_by="shape")
def qlinear_mat_mul_inner(c: Context, broken: bool) -> Call:
    return _small_product(c, "2 4" if broken else "2 5")


@qlinear_mat_mul.invalid("batch_dims", "the batch dims must broadcast", shown_by="shape")
def qlinear_mat_mul_batch_dims(c: Context, broken: bool) -> Call:
    return _small_product(c, "4 2 5" if broken else "2 2 5", "2 5 3")


@qlinear_mat_mul.invalid("a_zero_type", ZERO_POINT_TYPE, shown_by="node")
def qlinear_mat_mul_a_zero_type(c: Context, broken: bool) -> Call:
    return _small_product(c, mistyped=2 if broken else None)


@qlinear_mat_mul.invalid("b_zero_type", ZERO_POINT_TYPE, shown_by="node")
def qlinear_mat_mul_b_zero_type(c: Context, broken: bool) -> Call:
    return _small_product(c, mistyped=5 if broken else None)


mat_mul_integer.expand(empty_batch=True)
qlinear_mat_mul.expand(empty_batch=True, later=["odd_ties", "even_ties"])
