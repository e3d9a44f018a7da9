"""Softmax and its kin. Before version 13 they work on all dims from the axis on, and then on the axis alone."""

import math
from collections.abc import Callable

import numpy as np

from conformance.authoring import Call, Context, Operand, operator

from ._numeric import bad_axis, log_softmax, overflowing_logit
from ._sparing import every_dtype_if
from ._ties import far_ties

FORMS = {
    "middle": ("A B C", 1),
    "no_axis": ("A B C D", None),
    "first": ("A B C", 0),
    "matrix": ("A B", 1),
    "last": ("A B V", -1),
    "negative": ("A B C D", -2),
    "rank1": ("D", 0),
    "rank5": ("A B 1 C 2", 3),
    "unit_axis": ("A 1 C", 1),
    "empty": ("0 B C", 1),
}


def axis_of(axis: int | None, version: int) -> int:
    return (1 if version < 13 else -1) if axis is None else axis


def logits(c: Context, shape: tuple[int, ...], axis: int, values: str) -> Operand:
    if values == "untied":
        return c.data(c.draw.permutation(math.prod(shape)).reshape(shape) % 251 / 8 - 16)
    if values == "ties":
        return c.among((-3, -1, -1), shape)
    if values == "spread":  # the shares underflow, and their logarithms do not
        c.require(c.version >= 13)  # from there the function body never forms the shares
        return c.tensor(shape, -overflowing_logit(c), overflowing_logit(c))
    x = c.draw.array(shape, c.dtype).astype(np.float64)
    if values == "large":  # each row needs its own maximum taken off
        rows = shape[:axis] + (1,) * len(shape[axis:])
        x += c.draw.among((1, -1), rows) * overflowing_logit(c)
    if values == "masked":
        masked = c.draw.among((True, False), shape, bool)
        np.moveaxis(masked, axis, 0)[-1] = False
        x[masked] = -np.inf
    return c.data(x)


def along_axis(name: str, function: Callable[[np.ndarray, int], np.ndarray], *kinds: str) -> None:
    def statement(x: np.ndarray, axis: int | None = None, *, version: int) -> np.ndarray:
        axis = axis_of(axis, version)
        if version >= 13:
            return function(x, axis)
        return function(x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])), 1).reshape(x.shape)

    @operator(name, statement, form=FORMS, values={kind: kind for kind in kinds})
    def definition(c: Context, form: tuple[str, int | None], values: str) -> Call:
        every_dtype_if(c, form in (FORMS["middle"], FORMS["last"]))
        if values == "far_ties":
            c.require(form == FORMS["middle"])
            return c.call(far_ties(c), axis=1)
        shape, axis = c.shape(form[0]), form[1]
        c.require(values == kinds[0] or 0 not in shape)
        c.require(shape[axis_of(axis, c.version)])  # the spec gives no maximum of nothing
        return c.call(logits(c, shape, axis_of(axis, c.version), values), axis=axis)

    bad_axis(definition)
    if name == "Hardmax":  # in the further cases its values would tie
        definition.expand(later=["far_ties"])
    else:
        definition.expand(chained=[0], empty_batch=True, tuned=["last"], long=["last"])
        definition.expand(wide_range="exponential" if name == "Softmax" else "")


def hardmax(x: np.ndarray, axis: int) -> np.ndarray:
    y = np.zeros_like(x)
    np.put_along_axis(y, x.argmax(axis, keepdims=True), 1, axis)
    return y


along_axis("Softmax", lambda x, axis: np.exp(log_softmax(x, axis)), "ordinary", "large", "masked")
along_axis("LogSoftmax", log_softmax, "ordinary", "large", "masked", "spread")
along_axis("Hardmax", hardmax, "untied", "ties", "far_ties")
