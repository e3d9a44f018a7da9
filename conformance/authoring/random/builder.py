"""Growing a graph node by node. A node is rejected unless it is valid at the opset and numerically tame.

Tame means that every tensor, were it an output, would keep well within its float budget on a sound importer.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import Any

import numpy as np
import onnx

from conformance.authoring.draw import Draw
from conformance.authoring.random.graph import ONE, Dim, Form, Node, Tensor, varies
from conformance.authoring.statement import as_outputs, widened
from conformance.core.graph.tensors import tensor_of

FLOAT = ("float32",)
INTEGER = ("int32", "int64")
NUMBER = FLOAT + INTEGER
ANY = (*NUMBER, "bool")

CURVE_ERROR = 8.0
"""This error is in epsilons. Importers approximate `exp`, `tanh` and `erf` with polynomials."""
_EPSILON = 2.0**-23
_ERROR_LIMIT = 96
"""This limit is in epsilons of a tensor's scale. The budget for two inexact operators is twice that."""
_PEAKS = (1 / 32, 100)
_MOST_ELEMENTS = 900
_HIGHEST_RANK = 5


class Rejected(Exception):
    """The recipe does not fit here."""


def require(condition: object) -> None:
    if not condition:
        raise Rejected


def fixed(*sizes: int) -> list[Dim]:
    return [(size, size) for size in sizes]


def broadcastable(first: Sequence[Dim], second: Sequence[Dim]) -> bool:
    return all(a == b or ONE in (a, b) for a, b in zip(reversed(first), reversed(second), strict=False))


@cache
def _schema(operator: str, opset: int) -> tuple[list[str], list[set[str]], set[str]] | None:
    """Returns the names of the inputs, the dtypes of each, and the names of the attributes."""
    if not onnx.defs.has(operator, opset):
        return None
    schema = onnx.defs.get_schema(operator, opset)
    types = [{name[7:-1].replace("float", "float32") for name in each.types} for each in schema.inputs]
    return [each.name for each in schema.inputs], types, set(schema.attributes)


def _apply(statement: Callable[..., Any], operands: Sequence[Tensor]) -> list[list[np.ndarray]]:
    """Returns the outputs for each data set."""
    arguments = [[tensor.values[index] for tensor in operands] for index in range(2)]
    with np.errstate(all="ignore"):
        return [[np.asarray(each) for each in as_outputs(statement(*arrays))] for arrays in arguments]


def _largest(statement: Callable[..., Any], operands: Sequence[Tensor]) -> float:
    return float(np.max([np.abs(outputs[0]).max() for outputs in _apply(statement, operands)]))


def _check_tame(tensor: Tensor, operands: Sequence[Tensor]) -> None:
    require(tensor.rank <= _HIGHEST_RANK and all(0 < value.size <= _MOST_ELEMENTS for value in tensor.values))
    if tensor.auxiliary:
        return
    peaks = [float(np.abs(value).max()) for value in tensor.values]
    require(all(peak <= _PEAKS[1] for peak in peaks) and tensor.error <= _ERROR_LIMIT * max(1, min(peaks)))
    # A tensor of zeros or of one value would hide whatever went wrong before it.
    require(max(peaks) >= _PEAKS[0])
    if any(each.values[0].size > 2 and not each.auxiliary for each in operands) and tensor.values[0].size > 2:
        require(any(float(value.max()) - float(value.min()) >= _PEAKS[0] for value in tensor.values))


class Builder:
    def __init__(self, draw: Draw, opset: int, avoided: Collection[str | Form]) -> None:
        self.draw, self.opset, self.avoided = draw, opset, avoided
        self.nodes: list[Node] = []
        self.pool: list[Tensor] = []
        """Later nodes may read the tensors in the pool."""
        self._constant_nodes = self.chance(20) and "Constant" not in avoided
        self._count = 0
        self._symbols: set[Dim] = set()

    def chance(self, percent: int) -> bool:
        return self.draw.integer(0, 99) < percent

    def maybe(self, *options: Any) -> Any:
        """Returns one of the options, or None, which leaves an attribute out."""
        return self.draw.choice([None, *options])

    def spelled(self, axis: int, rank: int) -> int:
        """Returns the axis, counted from either end where the opset allows it."""
        return axis - rank if self.opset >= 11 and self.chance(40) else axis

    def axis(self, x: Tensor, where: Callable[[Dim], bool] = lambda dim: True) -> int:
        options = [axis for axis, dim in enumerate(x.dims) if where(dim)]
        require(options)
        return self.spelled(self.draw.choice(options), x.rank)

    def axes(self, rank: int, most: int = 2) -> list[int]:
        chosen = sorted(self.draw.permutation(rank)[: self.draw.integer(1, most)].tolist())
        return [self.spelled(axis, rank) for axis in chosen]

    def pick(
        self, dtypes: Sequence[str] = ANY, rank: int = 0, where: Callable[[Tensor], object] = lambda tensor: True
    ) -> Tensor:
        """Returns a tensor of at least this rank, mostly one that nothing reads yet, so that graphs get deep."""
        options = [t for t in self.pool if t.dtype in dtypes and t.rank >= rank and where(t)]
        require(options)
        read = {tensor for node in self.nodes for tensor in node.inputs}
        unread = [tensor for tensor in options if tensor not in read]
        if unread and self.chance(85):
            return self.draw.choice(unread)
        return self.draw.choice(options[-3:] if self.chance(50) else options)

    def exact(self, dtypes: Sequence[str] = NUMBER, rank: int = 0) -> Tensor:
        """Returns a tensor without rounding error, as a discontinuous operator needs."""
        return self.pick(dtypes, rank, lambda tensor: not tensor.error)

    def _name(self, prefix: str) -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def constant(self, values: Any, dtype: str = "int64") -> Tensor:
        array = np.array(values, dtype)
        tensor = Tensor(self._name("c"), (widened(array),) * 2, constant=True, auxiliary=True)
        if self._constant_nodes:
            self.nodes.append(Node("Constant", (), [tensor], {"value": tensor_of(array)}, (), lambda: widened(array)))
        return tensor

    def weight(self, shape: Sequence[int], low: float, high: float) -> Tensor:
        return self.constant(self.draw.array(shape, "f32", low, high), "float32")

    def input(self, dims: Sequence[Dim], dtype: str, low: float | None = None, high: float | None = None) -> Tensor:
        reach = 2 if dtype in FLOAT else 5
        bounds = (-reach if low is None else low, reach if high is None else high)
        shapes = [[dim[index] for dim in dims] for index in range(2)]
        require(all(math.prod(shape) <= _MOST_ELEMENTS for shape in shapes))
        tensor = Tensor(self._name("x"), tuple(widened(self.draw.array(shape, dtype, *bounds)) for shape in shapes))
        self._symbols = self._symbols if self.pool else set(dims)
        self.pool.insert(0, tensor)
        return tensor

    def fresh(self, dims: Sequence[Dim], dtype: str, low: float = -2, high: float = 2) -> Tensor:
        """Returns new values: a constant where the dims allow it, or a run-time input."""
        if any(map(varies, dims)) or self.chance(25):
            # A derived size needs a symbol of its own, which few importers can match with the size.
            require(all(dim in self._symbols for dim in dims if varies(dim)) or self.chance(10))
            return self.input(dims, dtype, low, high)
        return self.constant(self.draw.array([dim[0] for dim in dims], dtype, low, high), dtype)

    def narrower(self, dims: Sequence[Dim]) -> list[Dim]:
        """Returns dims that broadcast to these: all, none, one channel, or a random part."""
        style = self.draw.integer(0, 4)
        if style < 2 or not dims:
            return list(dims) if style else []
        if style == 2:
            channel = self.draw.choice([min(1, len(dims) - 1), len(dims) - 1])
            return [dims[channel], *[ONE] * (len(dims) - channel - 1)]
        return [dim if self.chance(50) else ONE for dim in dims[self.draw.integer(0, len(dims) - 1) :]]

    def partner(self, x: Tensor, dtype: str | None = None, exact: bool = False) -> Tensor:
        """Returns a tensor that broadcasts with `x`: an earlier one, or a new one."""
        dtype = dtype or x.dtype

        def fits(other: Tensor) -> bool:
            usable = other.dtype == dtype and not (exact and other.error)
            return usable and broadcastable(x.dims, other.dims) and (other is not x or twice)

        twice = self.chance(10)
        if self.chance(60) and any(map(fits, self.pool)):
            return self.pick(where=fits)
        dims = self.narrower(x.dims)
        if self.chance(15):  # Both sides broadcast.
            dims = [*fixed(2), *((3, 3) if dim == ONE else ONE for dim in x.dims)][self.draw.integer(0, 1) :]
        return self.fresh(dims, dtype)

    def node(
        self,
        operator: str,
        operands: Sequence[Tensor],
        statement: Callable[..., Any],
        error: float | None = None,
        auxiliary: bool = False,
        **named: Any,
    ) -> Tensor:
        """Adds a node and returns its first output. Without an `error` it only moves or selects values.

        A named argument becomes an attribute or a constant input, whichever the version has. None leaves it out.
        """
        schema = _schema(operator, self.opset)
        if schema is None or operator in self.avoided:
            raise Rejected
        names, types, known = schema
        inputs: list[Tensor | None] = list(operands)
        attributes = {}
        for name, value in named.items():
            if value is not None and name in known:
                attributes[name] = value
            elif value is not None:
                require(name in names)
                inputs += [None] * (names.index(name) + 1 - len(inputs))
                floats = np.asarray(value).dtype.kind == "f"
                inputs[names.index(name)] = self.constant(value, "float32" if floats else "int64")
        require(all(t is None or t.dtype in types[min(i, len(types) - 1)] for i, t in enumerate(inputs)))

        if error is None:
            error = max(tensor.error for tensor in operands)
        outputs = []
        for values in zip(*_apply(statement, operands), strict=True):
            require(values[0].ndim == values[1].ndim and (values[0].dtype.kind == "f" or not error))
            outputs.append(Tensor(self._name("t"), values, error, auxiliary=auxiliary))
            _check_tame(outputs[-1], operands)
        node = Node(operator, inputs, outputs, attributes, operands, statement)
        require(node.form not in self.avoided)
        self.nodes.append(node)
        self.pool += [] if auxiliary else outputs
        return outputs[0]

    def smooth(
        self, operator: str, operands: Sequence[Tensor], statement: Callable[..., Any], own: float = 1, **named: Any
    ) -> Tensor:
        """Adds an elementwise node. Its slope passes the operands' errors on, and it adds its `own`."""
        if operands[0].dtype not in FLOAT:
            return self.node(operator, operands, statement, **named)

        def bound(*arrays: np.ndarray) -> np.ndarray:
            result = statement(*arrays)
            error = own * np.maximum(np.abs(result), 1)
            for position, tensor in enumerate(operands):
                if tensor.error:
                    moved = [*arrays[:position], arrays[position] + tensor.error * _EPSILON, *arrays[position + 1 :]]
                    error = error + np.abs(statement(*moved) - result) / _EPSILON
            return error

        return self.node(operator, operands, statement, _largest(bound, operands), **named)

    def summing(
        self, operator: str, operands: Sequence[Tensor], statement: Callable[..., Any], own: float = 2, **named: Any
    ) -> Tensor:
        """Adds a node that sums terms. Its error follows their magnitudes, however much they cancel."""
        if operands[0].dtype not in FLOAT:
            return self.node(operator, operands, statement, **named)

        def bound(*arrays: np.ndarray) -> np.ndarray:
            sizes = [np.abs(array) for array in arrays]
            result = statement(*sizes)
            moved = statement(*(size + t.error * _EPSILON for size, t in zip(sizes, operands, strict=True)))
            return own * np.maximum(result, 1) + (moved - result) / _EPSILON

        return self.node(operator, operands, statement, _largest(bound, operands), **named)
