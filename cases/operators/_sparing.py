"""Operators that take many dtypes and treat them all alike."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from conformance.authoring import Call, Context, Operator, as_dtype, operator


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
    chosen = [as_dtype(dtype) for dtype in dtypes]

    def register(function: Callable[..., Call]) -> Operator:
        @operator(name, statement, dtype_of=dtype_of, **dimensions)
        def definition(c: Context, **values: Any) -> Call:
            c.require(values == defaults or c.dtype in chosen)
            return function(c, **values)

        return definition

    return register
