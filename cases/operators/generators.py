"""Operators that make a tensor from attributes, a shape or bounds."""

import math
from fractions import Fraction
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from conformance.authoring import (
    Call,
    Context,
    Draw,
    Example,
    as_dtype,
    element_type,
    family,
    is_float,
    is_integer,
    limits,
    model,
    operator,
)

from ._movement import extreme_values, has_common_dtype, movement, sizes


def constant_value(**attributes: Any) -> np.ndarray:
    (value,) = attributes.values()
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


# The attribute, the dtype that it gives, and its value.
LITERALS = {
    "float": ("value_float", "f32", -2.75),
    "floats": ("value_floats", "f32", [1.5, -0.25, 3.0]),
    "int": ("value_int", "i64", -7),
    "int_zero": ("value_int", "i64", 0),
    "int_large": ("value_int", "i64", 2**53 + 1),
    "ints": ("value_ints", "i64", [3, -1, 0]),
    "ints_single": ("value_ints", "i64", [3]),
    "ints_empty": ("value_ints", "i64", []),
    "string": ("value_string", "str", "Zürich"),
    "strings": ("value_strings", "str", ["a", "", "日本"]),
}


@movement(
    "Constant",
    constant_value,
    every_dtype="typed_fields extremes string strings",
    extremes=False,
    shape={"rank2": "3 5", "rank0": "", "rank1": "1", "empty": "2 0"},
    form={"tensor": "tensor"} | {label: label for label in ("typed_fields", "extremes", *LITERALS)},
)
def constant(c: Context, shape: str, form: str) -> Call:
    if form in LITERALS:
        name, dtype, literal = LITERALS[form]
        c.require(shape == "3 5" and c.dtype == as_dtype(dtype))
        return c.call(**{name: literal})  # type: ignore[arg-type]
    value = (c.among(extreme_values(c), shape) if form == "extremes" else c.tensor(shape)).value
    if form == "typed_fields":
        return c.call(value=helper.make_tensor("", element_type(c.dtype), value.shape, value.reshape(-1)))
    return c.call(value=value)


@constant.invalid("two_values", "exactly one attribute must give the value", shown_by="node")
def constant_two_values(c: Context, broken: bool) -> Call:
    return c.call(value=c.tensor("2").value, value_floats=[1.5, 2.5] if broken else None)


@family("sparse_constant", places=("flat", "coordinates"), dtype=("f32", "i64"), opset=(11, 13, 21))
def sparse_constant(draw: Draw, places: str, dtype: str, opset: int) -> Example:
    """An Add reads the constant, since a runtime may hand back a sparse graph output in a form of its own."""
    flat, values = np.sort(draw.permutation(15)[:4]), draw.array([4], dtype, 1, 9)
    dense = np.zeros((3, 5), values.dtype)
    dense.flat[flat] = values
    indices = flat if places == "flat" else np.stack(np.unravel_index(flat, dense.shape), -1).astype(np.int64)
    parts = numpy_helper.from_array(values, "values"), numpy_helper.from_array(indices, "indices")
    tensor = f"{'float' if dtype == 'f32' else 'int64'}[3,5]"
    built = model(f"sparse ({tensor} x) => ({tensor} y) {{ k = Constant()  y = Add(x, k) }}", opset)
    sparse = helper.make_sparse_tensor(*parts, dense.shape)
    built.graph.node[0].attribute.append(helper.make_attribute("sparse_value", sparse))
    return Example(built, [{"x": draw.array([3, 5], dtype)}], lambda x: x + dense)


@movement(
    "ConstantOfShape",
    lambda shape, value=(0.0,): np.full(shape, value[0]),
    every_dtype="extreme",
    extremes=False,
    dtype_of="T2",
    shape={
        "rank3": "A B 3",
        "rank0": "",
        "rank1": "B",
        "rank5": "A 2 1 B 2",
        "empty": "A 0",
    },
    value={"ordinary": "ordinary", **{label: label for label in ("omitted", "zero", "negative", "extreme", "neg_inf")}},
)
def constant_of_shape(c: Context, shape: str, value: str) -> Call:
    target = c.ints(sizes(c, shape))
    if value in ("omitted", "neg_inf"):
        c.require(c.dtype == np.float32)
        return c.call(target, value=None if value == "omitted" else c.data([-np.inf]).value)
    if value == "ordinary":
        return c.call(target, value=(c.data([True]) if c.dtype.kind == "b" else c.tensor("1", 1, 7)).value)
    fill = extreme_values(c)[0] if value == "extreme" else {"zero": 0, "negative": -3}[value]
    return c.call(target, value=c.data([fill]).value)


@constant_of_shape.invalid("negative", "all sizes must be at least 0", shown_by="value", spec="ConstantOfShape, input")
def constant_of_shape_negative(c: Context, broken: bool) -> Call:
    return c.call(c.ints([2, -1 if broken else 1]), value=c.data([3]).value)


@constant_of_shape.invalid("value", "the value must have one element", shown_by="node")
def constant_of_shape_value(c: Context, broken: bool) -> Call:
    return c.call(c.ints([3, 2]), value=c.data([3, 4] if broken else [3]).value)


def eye(x: np.ndarray, k: int = 0, dtype: int | None = None) -> np.ndarray:
    row, column = np.indices(x.shape)
    return (column - row == k).astype(np.int64)


@movement(
    "EyeLike",
    eye,
    every_dtype="to_float",
    extremes=False,
    shape={"broad": "B E", "square": "C C", "tall": "H B", "empty": "0 B"},
    k={"unset": None, "k1": 1, "k_neg2": -2, "k_above": 9},
    to_float={"unset": False, "to_float": True},
)
def eye_like(c: Context, shape: str, k: int | None, to_float: bool) -> Call:
    result = c.type("T2", "f32")
    if result == np.float32:
        return c.call(c.tensor(shape), k=k, dtype=TensorProto.FLOAT if to_float else None)
    c.require(has_common_dtype(c) and shape == "B E" and k in (None, 1) and not to_float)
    return c.call(c.tensor(shape), k=k, dtype=element_type(result))


@eye_like.invalid("rank", "the input must have rank 2", shown_by="node")
def eye_like_rank(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3 3" if broken else "3 3"))


def progression(start: np.ndarray, limit: np.ndarray, delta: np.ndarray, stash_type: int = 1) -> np.ndarray:
    count = math.ceil((Fraction(limit.item()) - Fraction(start.item())) / Fraction(delta.item()))
    return np.array([start.item() + i * delta.item() for i in range(count)], start.dtype)


@operator(
    "Range",
    progression,
    # The start, the limit, and the step. Every quotient is exact, or far from a whole number.
    bounds={
        "uneven": (1, "W", 3),
        "from_zero": (0, "D", 1),
        "even": (2, 10, 2),
        "from_size": ("B", 9, 1),
        "step_size": (0, 11, "A"),
        "across_zero": (-5, "C", 2),
        "downward": ("W", 0, -1),
        "downward_uneven": ("H", -4, -3),
        "single": (3, 4, 5),
        "start_is_limit": (3, 3, 1),
        "start_after_limit": ("D", 2, 1),
        "downward_empty": (2, "D", -2),
        "fractions": (-0.5, 1.875, 0.25),
        "fractions_downward": (1.5, -1, -0.75),
        "tenths": (0, 1.05, 0.1),
        "long": (0, 2304, 1),
        "past_2_24": (2**24 + 1, 2**24 + 8, 2),
        "past_2_31": (2**31 - 2, 2**31 + 3, 1),
        "past_2_53": (2**53 + 1, 2**53 + 8, 2),
        "large_step": (-(2**29), 2**30 - 5, 2**28 + 1),
    },
    stash_type={"unset": None, "stash_float": 1},
)
def range_of(c: Context, bounds: tuple[Any, Any, Any], stash_type: int | None) -> Call:
    numbers = [c.shape(bound)[0] if isinstance(bound, str) else bound for bound in bounds]
    if any(isinstance(number, float) for number in numbers):
        c.require(is_float(c.dtype))
        return c.call(*map(c.data, numbers), stash_type=stash_type)
    peak = max(map(abs, numbers))
    c.require(peak < 2**15 or (is_integer(c.dtype) and peak <= limits(c.dtype)[1]))
    return c.call(*(c.ints(number, dtype=c.dtype) for number in numbers), stash_type=stash_type)


@range_of.invalid("vector", "the bounds must be scalars", shown_by="node")
def range_vector(c: Context, broken: bool) -> Call:
    return c.call(c.data(1), c.data([6, 8] if broken else 6), c.data(2))


@range_of.invalid("dtypes", "all inputs must have the same type", shown_by="node")
def range_dtypes(c: Context, broken: bool) -> Call:
    return c.call(c.data(1), c.data(6, dtype="i64" if broken else c.dtype), c.data(2))


@range_of.invalid("zero_delta", "a step cannot be 0", shown_by="value")
def range_zero_delta(c: Context, broken: bool) -> Call:
    return c.call(c.parameter(1), c.parameter(6), c.parameter(0 if broken else 2))
