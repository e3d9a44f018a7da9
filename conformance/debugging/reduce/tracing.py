"""What flows through a model, and how it follows the symbolic dims. An oracle's runs tell, as inference cannot."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import onnx
from onnx import helper

from conformance.core.case import Case, Value
from conformance.core.graph.edit import copy_of
from conformance.core.graph.types import dim_protos, symbol_of, type_of
from conformance.core.graph.walk import made_by, runtime_inputs

Feed = dict[str, Value]
Run = Callable[[Case], Sequence[list[Value]] | None]
"""A run returns an oracle's outputs per data set, or None if the oracle does not run the case."""
Places = list[tuple[str, int]]
UNNAMED = "?"
_LONGEST_VECTOR = 16


def is_vector(value: Value) -> bool:
    """Says whether the value could be a shape, a size, or a list of axes or pads."""
    is_integers = isinstance(value, np.ndarray) and value.dtype.kind == "i"
    return is_integers and value.ndim <= 1 and value.size <= _LONGEST_VECTOR


def symbols_of(case: Case) -> dict[str, Places]:
    """Returns where each symbol stands in the inputs. Dims without a name and of one size count as one symbol."""
    found: dict[str, Places] = {}
    for value in runtime_inputs(case.model.graph):
        shape = getattr(case.inputs[0][value.name], "shape", ())
        for axis, (dim, size) in enumerate(zip(dim_protos(value), shape, strict=False)):
            if (symbol := symbol_of(dim)) is not None:
                found.setdefault(symbol or f"{UNNAMED}{size}", []).append((value.name, axis))
    return found


def size_at(feed: Feed, places: Places) -> int:
    return feed[places[0][0]].shape[places[0][1]]


def _grown(feed: Feed, places: Places, size: int) -> Feed:
    feed = dict(feed)
    for name, axis in places:
        feed[name] = np.take(feed[name], np.arange(size), axis, mode="wrap")
    return feed


def free_sizes(case: Case, run: Run) -> dict[str, tuple[int, int]]:
    """Returns two more sizes for each symbol that can change on its own. The others are bound to their size."""
    feed = case.inputs[0]
    places = {symbol: where for symbol, where in symbols_of(case).items() if size_at(feed, where)}

    def runs(sizes: Mapping[str, tuple[int, int]]) -> bool:
        feeds = tuple(_grown(feed, places[symbol], size) for symbol, pair in sizes.items() for size in pair)
        return run(replace(case, inputs=feeds)) is not None

    free = {symbol: (size_at(feed, where) + 1, size_at(feed, where) + 2) for symbol, where in places.items()}
    if not free or runs(free):
        return free
    for symbol, near in list(free.items()):
        size = size_at(feed, places[symbol])
        if not runs({symbol: near}):
            free[symbol] = (2 * size, 3 * size)
            if not runs({symbol: free[symbol]}):
                del free[symbol]
    return free


def _copy(case: Case) -> Case:
    return replace(case, model=copy_of(case.model))


def declared(case: Case, run: Run) -> Case | None:
    """Returns the case if it runs. Outputs that promise no size get the dtype and rank that they turn out to have."""
    case = _copy(case)
    outputs = case.model.graph.output
    for value in outputs:
        if value.type.HasField("tensor_type") and all(symbol_of(dim) == "" for dim in dim_protos(value)):
            value.ClearField("type")
    if not outputs or (results := run(case)) is None or len(results[0]) != len(outputs):
        return None
    for value, result in zip(outputs, results[0], strict=True):
        if not value.HasField("type"):
            value.type.CopyFrom(type_of(result, sized=False))
    return replace(case)  # without what the run has cached


def _observe(case: Case, run: Run, feeds: Sequence[Feed], whole: list[str], shapes: list[str]) -> list[Feed]:
    """Returns, per data set, the values of `whole`, and the shapes of `shapes` as "<name>.shape"."""
    case = _copy(replace(case, inputs=tuple(feeds)))
    graph, names = case.model.graph, [*whole, *(f"{name}.shape" for name in shapes)]
    graph.node.extend(helper.make_node("Shape", [name], [f"{name}.shape"]) for name in shapes)
    del graph.output[:]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in names)
    results = run(case) if feeds and names else None
    return [dict(zip(names, values, strict=True)) for values in results or () if len(values) == len(names)]


@dataclass(frozen=True)
class SizeSeries:
    """A series holds the values that one size takes over several runs."""

    given: tuple[int, ...]
    """The size has these values in the data sets."""
    probed: tuple[tuple[int, int], ...]
    """The size has these values when each free symbol takes its two other sizes."""

    @property
    def fixed(self) -> bool:
        return len({*self.given, *(size for pair in self.probed for size in pair)}) == 1


class Trace:
    """A trace holds the values of the main graph. It is empty if no oracle shows them."""

    def __init__(self, case: Case, run: Run, free: Mapping[str, tuple[int, int]]) -> None:
        self._case, self.places = case, symbols_of(case)
        made = [name for node in case.model.graph.node for name in made_by(node)]
        seen = _observe(case, run, case.inputs, made, [])
        sets = [{**feed, **values} for feed, values in zip(case.inputs, seen or [{}] * len(case.inputs), strict=True)]
        self.values: dict[str, list[np.ndarray]] = {
            name: [values[name] for values in sets]
            for name, first in sets[0].items()
            if all(isinstance(values[name], np.ndarray) and values[name].ndim == first.ndim for values in sets)
        }
        feeds = [_grown(case.inputs[0], self.places[symbol], size) for symbol, pair in free.items() for size in pair]
        vectors = [name for name in made if name in self.values and is_vector(self.values[name][0])]
        self._probes = _observe(case, run, feeds, vectors, list(self.values))
        self.free = dict(free) if self._probes else {}

    def _all_series(self, given: Sequence[Sequence[int]], key: str) -> list[SizeSeries] | None:
        rows = [*given, *(np.ravel(probe.get(key, ())).tolist() for probe in self._probes)]
        if len({len(row) for row in rows}) > 1:
            return None
        first = len(given)
        columns = zip(*rows, strict=True)
        return [SizeSeries(c[:first], tuple(zip(c[first::2], c[first + 1 :: 2], strict=True))) for c in columns]

    def shape(self, name: str) -> list[SizeSeries] | None:
        values = self.values.get(name)
        return self._all_series([value.shape for value in values], f"{name}.shape") if values else None

    def content(self, name: str) -> list[SizeSeries] | None:
        """Returns a series for each item of a vector."""
        if name not in self.values or not is_vector(self.values[name][0]):
            return None
        return self._all_series([value.ravel().tolist() for value in self.values[name]], name)

    @cached_property
    def symbols(self) -> dict[SizeSeries, str]:
        """Returns the symbols whose size was seen to vary, by their series."""
        shapes = {symbol: (self.shape(where[0][0]), where[0][1]) for symbol, where in self.places.items()}
        return {shape[axis]: symbol for symbol, (shape, axis) in shapes.items() if shape and not shape[axis].fixed}

    @cached_property
    def inferred(self) -> dict[tuple[str, int], str]:
        """Returns, by value and axis, the symbols that only shape inference can follow, as their size is bound."""
        bound = self.places.keys() - self.symbols.values()
        if not bound:
            return {}
        graph = onnx.shape_inference.infer_shapes(self._case.model).graph
        values = [*graph.value_info, *graph.output]
        dims = {(value.name, axis): dim for value in values for axis, dim in enumerate(dim_protos(value))}
        return {place: dim.dim_param for place, dim in dims.items() if dim.dim_param in bound}
