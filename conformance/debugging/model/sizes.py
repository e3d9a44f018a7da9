"""Finding out which symbolic dims are sums of others, such as a decoder's `total = past + seq`. Pure."""

import re
from collections.abc import Mapping
from itertools import combinations

import onnx

from conformance.core.case import Value
from conformance.core.graph.types import dims_of
from conformance.core.graph.walk import attributes_of, nodes_of, runtime_inputs

Sums = dict[str, list[str]]
"""This maps a symbol to the symbols and numerals that add up to it."""
_MOST_SYMBOLS = 8


def _inputs(graph: onnx.GraphProto) -> dict[str, list[int | str | None]]:
    return {value.name: dims_of(value.type) or [] for value in runtime_inputs(graph)}


def input_symbols(graph: onnx.GraphProto) -> list[str]:
    return list(dict.fromkeys(dim for dims in _inputs(graph).values() for dim in dims if isinstance(dim, str)))


def batch_symbol(graph: onnx.GraphProto) -> str | None:
    named = [symbol for symbol in input_symbols(graph) if "batch" in symbol.lower()]
    leading = [dims[0] for dims in _inputs(graph).values() if len(dims) > 1 and isinstance(dims[0], str)]
    return next(iter(named + leading), None)


def open_sizes(graph: onnx.GraphProto, feed: Mapping[str, Value]) -> dict[str, int]:
    """Returns the size of each dim that the inputs leave open, by its symbol, or else by its input and axis."""
    return {
        dim or f"{name}[{axis}]": size
        for name, dims in _inputs(graph).items()
        for axis, (dim, size) in enumerate(zip(dims, getattr(feed[name], "shape", ()), strict=False))
        if not isinstance(dim, int)
    }


def sizes_text(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())


def _named_sums(symbols: list[str]) -> Sums:
    """Returns the sums that the names spell out. A decoder's mask covers the cached tokens and the new ones."""
    sums = {symbol: [part.strip() for part in symbol.split("+")] for symbol in symbols if "+" in symbol}
    past = next((symbol for symbol in symbols if re.fullmatch(r"past_\w+", symbol) and symbol[5:] in symbols), None)
    for symbol in symbols:
        if past and (symbol == f"total_{past[5:]}" or past in sums.get(symbol, ())):
            sums[symbol] = [past, past[5:]]
    return sums


def _grown(graph: onnx.GraphProto) -> dict[object, object]:
    """Maps each input dim along which a Concat appends, as to a cache, to the dim declared for the result."""
    inputs, found = _inputs(graph), {}
    declared = {value.name: dims_of(value.type) or [] for value in [*graph.value_info, *graph.output]}
    for node in (node for node in nodes_of(graph) if node.op_type == "Concat"):
        axis, result = attributes_of(node).get("axis", 0), declared.get(node.output[0], [])
        for dims in (
            inputs[name] for name in node.input if -len(inputs.get(name, ())) <= axis < len(inputs.get(name, ()))
        ):
            found[dims[axis]] = result[axis] if len(result) == len(dims) else None
    return found


def possible_sums(graph: onnx.GraphProto) -> list[Sums]:
    """Returns ways in which the symbols may depend on each other, the likeliest first. One of them is no way at all."""
    inputs, symbols, grown = _inputs(graph), input_symbols(graph), _grown(graph)
    if named := _named_sums(symbols):
        return [named]
    free = [symbol for symbol in symbols if symbol != batch_symbol(graph)][:_MOST_SYMBOLS]
    masked = {dims[-1] for name, dims in inputs.items() if dims and "mask" in name.lower()}
    steps = [str(dims[1]) for dims in inputs.values() if grown and len(dims) == 2 and isinstance(dims[1], int)][:1]

    def likelihood(total: str, parts: tuple[str, ...]) -> int:
        if total in grown or grown.keys().isdisjoint(parts):
            return 0
        return 2 * any(grown.get(part) == total for part in parts) + (total in masked) + ("total" in total.lower())

    sums = [(total, parts) for total in free for parts in combinations([s for s in free + steps if s != total], 2)]
    sums.sort(key=lambda each: -likelihood(*each))
    ways = [{total: list(parts)} for total, parts in sums]
    ways.insert(int(bool(sums) and likelihood(*sums[0]) > 0), {})
    return ways


def solve(sums: Sums, sizes: dict[object, int]) -> None:
    """Adds to `sizes` the parts that follow from a total that is already there."""
    for total, parts in sums.items():
        unknown = [part for part in parts if part not in sizes and not part.isdecimal()]
        left = sizes.get(total, 0) - sum(sizes[p] if p in sizes else int(p) for p in parts if p not in unknown)
        if unknown and left >= len(unknown):
            share = max(left // (len(unknown) + 1), 1)
            sizes.update({**dict.fromkeys(unknown, share), unknown[-1]: left - share * (len(unknown) - 1)})
