"""Running sums and products along an axis."""

from collections.abc import Callable

import numpy as np

from conformance.authoring import Call, Context, is_float, is_integer, limits, operator

from ._numeric import bad_axis, overflowing_logit
from ._sparing import every_dtype_if

FORMS = {
    "middle": ("A B C", 1),
    "rank1": ("D", 0),
    "last": ("A V", -1),
    "first": ("B A 1 C 2", -5),
    "unit_axis": ("A 1 C", 1),
    "empty": ("A 0 C", 1),
}


def running(name: str, step: np.ufunc, draw: Callable[[Context, tuple[int, ...]], np.ndarray]) -> None:
    def statement(x: np.ndarray, axis: np.ndarray, exclusive: int = 0, reverse: int = 0) -> np.ndarray:
        rows = np.moveaxis(x, int(axis), 0)[:: -1 if reverse else 1]
        totals = step.accumulate(np.insert(rows, 0, step.identity, 0))
        return np.moveaxis((totals[:-1] if exclusive else totals[1:])[:: -1 if reverse else 1], 0, int(axis))

    @operator(
        name,
        statement,
        form=FORMS,
        mode={"inclusive": (None, None), "exclusive": (1, None), "reverse": (None, 1), "exclusive_reverse": (1, 1)},
        values={"ordinary": "ordinary", "large": "large", "absorbing": "absorbing"},
    )
    def definition(c: Context, form: tuple[str, int], mode: tuple[int | None, int | None], values: str) -> Call:
        every_dtype_if(c, form == FORMS["middle"] and not any(mode))
        shape, axis = c.shape(form[0]), form[1]
        x = draw(c, shape)
        if values != "ordinary":
            c.require(x.size)
            middle = np.moveaxis(x, axis, 0)[shape[axis] // 2 :][:1]
            if values == "large":
                c.require(is_integer(c.dtype))
                top = int(limits(c.dtype)[1]) // 2
                x[...] = np.sign(x)
                middle[...] = c.draw.array(middle.shape, c.dtype, top // 2, top)
            else:  # shows an exclusive result that is derived from the inclusive one by undoing a step
                c.require(step is np.multiply or is_float(c.dtype))
                middle[...] = 0 if step is np.multiply else np.inf
        return c.call(c.data(x), c.ints(axis, dtype=c.type("T2", "i64")), exclusive=mode[0], reverse=mode[1])

    @definition.invalid("axis", "axis must be in [-r, r-1]", shown_by="value", spec=f"{name}, input axis")
    def above(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("2 3"), c.ints(2 if broken else 1))

    @definition.invalid("negative_axis", "axis must be in [-r, r-1]", shown_by="value", spec=f"{name}, input axis")
    def below(c: Context, broken: bool) -> Call:
        return c.call(c.tensor("2 3"), c.ints(-3 if broken else -2))

    definition.expand(integers=[0] if step is np.add else [], chained=[0], empty_batch=True)
    definition.expand(wide_range="additive" if step is np.add else "")


def factors(c: Context, shape: tuple[int, ...]) -> np.ndarray:
    signs = c.draw.among((1, -1, 1) if limits(c.dtype)[0] < 0 else (1,), shape, c.dtype)
    if is_float(c.dtype):
        return signs * c.draw.array(shape, c.dtype, 0.6, 1.5)
    # So few factors differ from 1 that the product of all stays below 2^24.
    return signs * c.draw.among(([2, 3, 5] * 4 + [1] * signs.size)[: max(signs.size, 1)], shape, c.dtype)


running("CumSum", np.add, lambda c, shape: c.draw.array(shape, c.dtype, -2, 4))
running("CumProd", np.multiply, factors)


@operator(
    "LogCumSumExp",
    lambda x, axis=0: np.logaddexp.accumulate(x, axis),
    form=FORMS | {"no_axis": ("B C", None)},
    values={"ordinary": "ordinary", "large": "large", "specials": "specials"},
)
def log_cum_sum_exp(c: Context, form: tuple[str, int | None], values: str) -> Call:
    every_dtype_if(c, form in (FORMS["middle"], FORMS["last"]))
    shape, axis = form
    if values == "specials":
        return c.call(c.among((-np.inf, -np.inf, -np.inf, 1.5, -2, 0.25, 3, np.inf, np.nan), shape), axis=axis)
    reach = 2 * overflowing_logit(c) if values == "large" else 4
    return c.call(c.tensor(shape, -reach, reach), axis=axis)


bad_axis(log_cum_sum_exp)
