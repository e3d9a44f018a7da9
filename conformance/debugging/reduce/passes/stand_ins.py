"""What can take the place of a value and all that computes it: a constant, an input, or a short formula."""

import math
from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np
import onnx
from onnx import helper

from conformance.core.case import Case
from conformance.core.graph.walk import key_of, made_by, reads, results_of
from conformance.debugging.reduce.dataflow import data_nodes
from conformance.debugging.reduce.reduction import Reduction
from conformance.debugging.reduce.tracing import UNNAMED, SizeSeries

_LARGEST_CARRIER = 1 << 20


class _Term(NamedTuple):
    """A term is `square * s * s + linear * s + constant`, for the symbol s."""

    symbol: SizeSeries | None
    square: int
    linear: int
    constant: int


class StandIns:
    def __init__(self, reduction: Reduction) -> None:
        self._draft, self._trace, self._private = reduction.draft(), reduction.trace, reduction.private
        self._data = set(data_nodes(self._draft.graph))
        self._symbols = dict(self._trace.symbols)

    def _dim(self, series: SizeSeries) -> int | str | None:
        """A size that follows the symbols without being one of them becomes a symbol itself."""
        if series.fixed:
            return series.given[0]
        if series not in self._symbols:
            self._symbols[series] = self._draft.fresh("S")
        return None if self._symbols[series].startswith(UNNAMED) else self._symbols[series]

    def _term(self, series: SizeSeries) -> _Term | None:
        if series.fixed:
            return _Term(None, 0, 0, series.given[0])
        moved = [index for index, pair in enumerate(series.probed) if set(pair) != {series.given[0]}]
        symbols = [s for s in self._trace.symbols if len(moved) == 1 and s.probed[moved[0]][0] != s.given[0]]
        if len(symbols) != 1:
            return None
        (x0, x1, x2), (y0, y1, y2) = ((each.given[0], *each.probed[moved[0]]) for each in (symbols[0], series))
        slope = Fraction(y1 - y0, x1 - x0)
        square = (Fraction(y2 - y1, x2 - x1) - slope) / (x2 - x0)
        linear = slope - square * (x0 + x1)
        factors = square, linear, y0 - square * x0 * x0 - linear * x0
        fits = all(factor.denominator == 1 and abs(factor) < 1 << 62 for factor in factors)
        return _Term(symbols[0], *map(int, factors)) if fits else None

    def _formula(self, all_series: Sequence[SizeSeries] | None) -> list[onnx.NodeProto]:
        """Returns nodes that compute a vector from a new input's shape, if each item is a polynomial in a symbol."""
        terms = [term for series in all_series or () if (term := self._term(series))]
        if not all_series or len(terms) < len(all_series):
            return []
        plain = all(t[1:] == (0, 1, 0) if t.symbol else 0 < t.constant <= _LARGEST_CARRIER for t in terms)
        sizes = [
            t.symbol.given if t.symbol else (t.constant if plain else 1,) * len(all_series[0].given) for t in terms
        ]
        shapes = list(zip(*sizes, strict=True))
        if max(map(math.prod, shapes)) > _LARGEST_CARRIER:
            return []
        dims = [self._dim(term.symbol) if term.symbol else size[0] for term, size in zip(terms, sizes, strict=True)]
        carrier = self._draft.add_input([np.ones(shape, np.float32) for shape in shapes], dims)
        nodes = [helper.make_node("Shape", [carrier], [self._draft.fresh()])]

        def then(operator: str, operand: str | list[int]) -> None:
            operand = operand if isinstance(operand, str) else self._draft.add_constant(np.array(operand, np.int64))
            nodes.append(helper.make_node(operator, [nodes[-1].output[0], operand], [self._draft.fresh()]))

        if any(term.square for term in terms):
            then("Mul", [term.square for term in terms])
            then("Add", [term.linear for term in terms])
            then("Mul", nodes[0].output[0])
        elif not plain and any(term.symbol and term.linear != 1 for term in terms):
            then("Mul", [term.linear for term in terms])
        elif not plain:  # the carrier's own 1 stands in the fixed places
            terms = [term if term.symbol else term._replace(constant=term.constant - 1) for term in terms]
        if not plain:
            then("Add", [term.constant for term in terms])
        return nodes

    def _computed(self, name: str, is_data: bool) -> list[onnx.NodeProto]:
        """Returns nodes that keep how a vector's items, or a tensor's dims, follow from the symbols."""
        value, shape = self._trace.values[name][0], self._trace.shape(name) or []
        if not is_data and name not in self._private and value.dtype == np.int64:
            nodes = self._formula(self._trace.content(name))
            if nodes and value.ndim == 0:
                first = self._draft.add_constant(np.array(0, np.int64))
                nodes.append(helper.make_node("Gather", [nodes[-1].output[0], first], [name]))
            if nodes:
                nodes[-1].output[0] = name
                return nodes
        derived = any(not series.fixed and series not in self._trace.symbols for series in shape)
        if derived and (nodes := self._formula(shape)):
            seed = self._draft.add_input([np.ones(1, value.dtype)] * len(self._draft.feeds), [1])
            return [*nodes, helper.make_node("Expand", [seed, nodes[-1].output[0]], [name])]
        return []

    def is_constant(self, node: onnx.NodeProto) -> bool:
        all_series = [self._trace.content(name) or self._trace.shape(name) for name in made_by(node)]
        steady = all(each is not None and all(series.fixed for series in each) for each in all_series)
        return steady and key_of(node) not in self._data

    def _stand_in(self, node: onnx.NodeProto, name: str, formulas: bool) -> list[onnx.NodeProto]:
        values = self._trace.values[name]
        if self.is_constant(node):
            self._draft.add_constant(values[0], name)
        elif formulas and (nodes := self._computed(name, key_of(node) in self._data)):
            return nodes
        else:
            shape, inferred = self._trace.shape(name) or [], self._trace.inferred
            dims = [inferred.get((name, axis)) or self._dim(series) for axis, series in enumerate(shape)]
            self._draft.add_input(values, dims, name)
        return []

    def without(self, keys: Collection[str], formulas: bool = False) -> Case | None:
        """Returns the case without these nodes. One whose value was not seen, such as a sequence, stays."""
        graph, replacements = self._draft.graph, {}
        nodes = [node for node in graph.node if key_of(node) in keys]
        gone = [node for node in nodes if all(self._trace.shape(name) is not None for name in made_by(node))]
        lost = {name for node in gone for name in made_by(node)}
        outputs = [name for name in results_of(graph) if name not in lost]
        if not gone or not outputs:
            return None
        needed = set(outputs)
        for node in reversed(graph.node):
            if key_of(node) in lost:
                used = [name for name in made_by(node) if name in needed]
                replacements[key_of(node)] = [new for name in used for new in self._stand_in(node, name, formulas)]
            elif not needed.isdisjoint(node.output):
                needed.update(reads(node))
        self._draft.set_outputs(outputs)
        self._draft.splice(replacements)
        return self._draft.pruned()
