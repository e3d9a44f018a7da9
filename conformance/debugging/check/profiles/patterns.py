"""The groups of nodes that an SDK turns into one layer, so that no rule applies to them.

Each pattern is given a node, and returns the group that it finds from there, or nothing.
"""

from collections.abc import Callable, Iterator, Sequence

import onnx

from conformance.debugging.check.profiles.facts import Facts
from conformance.debugging.check.profiles.static_view import StaticView, operator

Nodes = list[onnx.NodeProto]


def _chains(node: onnx.NodeProto, operators: Sequence[str], graph: StaticView) -> Iterator[Nodes]:
    """Yields the paths from this node that have these operators in turn."""
    if operator(node) == operators[0] and len(operators) == 1:
        yield [node]
    elif operator(node) == operators[0]:
        for user in graph.consumers[node.output[0]]:
            yield from ([node, *rest] for rest in _chains(user, operators[1:], graph))


def _layer_normalization(node: onnx.NodeProto, graph: StaticView) -> Nodes:
    """It must be along the width."""
    for chain in _chains(node, ["ReduceMean", "Sub", "Pow", "ReduceMean", "Add", "Sqrt", "Div"], graph):
        power = graph.value(chain[2].input[1])
        along_width = all(Facts(mean, graph).reduced_axes in (None, [-1]) for mean in (chain[0], chain[3]))
        if along_width and power is not None and (power == 2).all() and chain[-1].input[0] == chain[1].output[0]:
            return chain
    return []


def _gelu(node: onnx.NodeProto, graph: StaticView) -> Nodes:
    return next(_chains(node, ["Div", "Erf", "Add", "Mul"], graph), [])


def _channel_shuffle(node: onnx.NodeProto, graph: StaticView) -> Nodes:
    """The channels are split in two dims, which change places."""
    chains = _chains(node, ["Reshape", "Transpose", "Reshape"], graph)
    return next((chain for chain in chains if Facts(chain[1], graph)["perm"] == [0, 2, 1, 3, 4]), [])


def _slices(names: Sequence[str], graph: StaticView) -> Nodes:
    """Returns the nodes that make these values, if they are all Slices."""
    makers = [graph.makers[name] for name in names if name in graph.makers and operator(graph.makers[name]) == "Slice"]
    return makers if len(makers) == len(names) else []


def _patch_merging(node: onnx.NodeProto, graph: StaticView) -> Nodes:
    """A Concat joins, along the channels of an NHWC value, the four ways to take every other row and column."""
    if operator(node) != "Concat" or len(node.input) != 4 or Facts(node, graph).axis_from_end not in (None, -1):
        return []
    second = _slices(node.input, graph)
    first = _slices([each.input[0] for each in second], graph)
    if len({each.input[0] for each in first}) != 1:
        return []
    offsets = set()
    for pair in ([Facts(each, graph) for each in nodes] for nodes in zip(first, second, strict=True)):
        cuts = sorted((tuple(facts.sliced_axes or ()), tuple(facts.starts or ())) for facts in pair)
        if any(facts.step != 2 for facts in pair) or [axes for axes, _ in cuts] not in ([(-3,), (-2,)], [(), ()]):
            return []
        offsets.add((cuts[0][1], cuts[1][1]))
    return [*first, *second, node] if offsets <= {((a,), (b,)) for a in (0, 1) for b in (0, 1)} else []


def _window_shifting(node: onnx.NodeProto, graph: StaticView) -> Nodes:
    """A Concat joins the end of a value with its start, which rolls it along that axis."""
    parts = _slices(node.input, graph) if operator(node) == "Concat" and len(node.input) == 2 else []
    if not parts or parts[0].input[0] != parts[1].input[0]:
        return []
    end, start = (Facts(each, graph) for each in parts)
    along = end.sliced_axes == start.sliced_axes == [Facts(node, graph).axis_from_end]
    rolled = end.step == start.step == 1 and start.starts == [0] and end.starts == start.ends
    return [*parts, node] if along and rolled else []


PATTERNS: dict[str, Callable[[onnx.NodeProto, StaticView], Nodes]] = {
    "layer normalization": _layer_normalization,
    "GELU": _gelu,
    "channel shuffle": _channel_shuffle,
    "patch merging": _patch_merging,
    "window shifting": _window_shifting,
}
