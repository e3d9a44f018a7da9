"""Pairing a value with a few dtypes only, which keeps the full tier short.

How axes, layouts and shapes are handled seldom depends on the dtype. Lifting a restriction only adds ids.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from conformance.authoring import Call, Context, Operator, as_dtype, operator


def every_dtype_if(c: Context, condition: object, otherwise: Sequence[str] = ("f32", "i64")) -> None:
    c.require(condition or c.dtype in map(as_dtype, otherwise))


def common_dtype_unless(c: Context, usual_shape: bool) -> None:
    """For elementwise operators, some of which take only integers, booleans or strings."""
    every_dtype_if(c, usual_shape, ("f32", "i32", "i64", "bool", "str"))


def sparing_operator(
    name: str,
    statement: Callable[..., Any],
    /,
    *,
    dtype_of: str | None = None,
    dtypes: Sequence[str] = ("f32", "i64"),
    **dimensions: Mapping[str, Any],
) -> Callable[[Callable[..., Call]], Operator]:
    """As `operator`, but only the default values meet every dtype. The other values meet `dtypes`."""
    defaults = {dimension: next(iter(labels.values())) for dimension, labels in dimensions.items()}

    def register(function: Callable[..., Call]) -> Operator:
        @operator(name, statement, dtype_of=dtype_of, **dimensions)
        def definition(c: Context, **values: Any) -> Call:
            every_dtype_if(c, values == defaults, dtypes)
            return function(c, **values)

        return definition

    return register
