"""What a producer is asked to make, and the record that says how it can."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from conformance.core.case import NotApplicable

from .._builder import Graph, Tensor

Array = np.ndarray


def leaf(g: Graph, values: Sequence[Array], is_constant: bool) -> Tensor:
    """Returns an initializer if that is asked for and the data sets agree, and else an input with named dims."""
    if is_constant and all(np.array_equal(values[0], value) for value in values[1:]):
        return g.constant(values[0])
    sizes = zip(*(value.shape for value in values), strict=True)
    return g.feed(list(values), [size[0] if len(set(size)) == 1 else f"d{size[0]}_{size[1]}" for size in sizes])


@dataclass(frozen=True)
class Wanted:
    """This is the operand that the consumer's definition asks for. A producer's operands are worked out from it."""

    g: Graph
    values: Sequence[Array]
    """There is one for each data set."""
    axis: int
    """The producer is to work along this axis."""
    is_free: bool
    """Other values will do, if they have this shape and dtype."""
    is_constant: bool
    """The producer's data is to be constant."""

    @property
    def rank(self) -> int:
        return self.values[0].ndim

    @property
    def dtype(self) -> np.dtype:
        return self.values[0].dtype

    @property
    def is_positive(self) -> bool:
        """Says whether the consumer may need positive values, as a root or a variance does."""
        return self.dtype.kind == "f" and all((value > 0).all() for value in self.values)

    def size(self, axis: int | None = None) -> int:
        """Returns the size of an axis that all data sets share, by default of the producer's own."""
        sizes = {value.shape[self.axis if axis is None else axis] for value in self.values}
        self.require(len(sizes) == 1)
        return sizes.pop()

    def require(self, condition: object) -> None:
        if not condition:
            raise NotApplicable

    def data(self, make: Callable[[Array], Any], dtype: Any = None) -> Tensor:
        """Returns the operand that `make` works out from the wanted value, by default in that value's dtype."""
        return leaf(self.g, [np.array(make(t)).astype(dtype or t.dtype) for t in self.values], self.is_constant)

    def parameter(self, make: Callable[[Array], Any], dtype: Any = None) -> Tensor:
        """Returns the same as a constant, unless it changes between the data sets."""
        return leaf(self.g, [np.array(make(t)).astype(dtype or t.dtype) for t in self.values], True)

    def ints(self, make: Callable[[Array], Any]) -> Tensor:
        return self.parameter(make, np.int64)

    def drawn(self, shape: Callable[[tuple[int, ...]], Sequence[int]] = tuple, low: float = -2) -> Tensor:
        """Returns random float32 data, whose shape is worked out from the wanted one."""
        low = max(low, 0.5) if self.is_positive else low
        return self.data(lambda t: self.g.draw.array(shape(t.shape), "f32", low, 2), np.float32)

    def weight(self, *shape: int) -> Tensor:
        return self.g.uniform(*shape, low=0.125 if self.is_positive else -0.5, high=0.5)


Recipe = Callable[[Graph, Wanted], Tensor]
"""A recipe adds one node, and returns its result. It may raise, or miss what is wanted, and the next is then tried."""


@dataclass(frozen=True)
class Producer:
    recipes: Sequence[Recipe]
    """The form that exporters write most comes first."""
    dtypes: Container[str] = ("float32",)
    ranks: Sequence[int] = range(7)
    """These ranks can be made. If they are a tuple, the first is preferred."""
    has_axis: bool = False
    rounds: bool = False
    """Sound implementations may differ in the last bits of a float result."""
