"""Passes that cut the main graph off at either end."""

from collections.abc import Sequence

from conformance.core.case import Case
from conformance.core.graph.walk import key_of, made_by, reads, results_of
from conformance.debugging.reduce.dataflow import data_nodes
from conformance.debugging.reduce.passes.stand_ins import StandIns
from conformance.debugging.reduce.reduction import Reduction


def _prefix(reduction: Reduction, base: Case, kept: Sequence[str]) -> Case:
    """Returns the given nodes with all that they need. Whatever they leave unread is an output."""
    draft, keys = reduction.draft(base), set(kept)
    nodes = [node for node in draft.graph.node if key_of(node) in keys]
    read = {name for node in nodes if node.op_type not in ("Shape", "Size") for name in reads(node)}
    outputs = set(results_of(draft.graph))
    draft.set_outputs([name for node in nodes for name in made_by(node) if name not in read or name in outputs])
    return draft.pruned()


def keep_a_prefix(reduction: Reduction) -> None:
    """Bisects to the first node at which the failure shows.

    Shape computations come second, since some importers cannot return a shape, which would hide the failure.
    """
    for with_shapes in (False, True):
        base, graph = reduction.best, reduction.best.model.graph
        keys = [key_of(n) for n in graph.node if n.op_type != "Constant"] if with_shapes else data_nodes(graph)
        passing, failing = 0, len(keys) + 1
        while failing - passing > 1:
            middle = (passing + failing) // 2
            if reduction.attempt(_prefix(reduction, base, keys[:middle])):
                failing = middle
            else:
                passing = middle


def drop_outputs(reduction: Reduction) -> None:
    def without(names: Sequence[str]) -> Case:
        draft = reduction.draft()
        draft.set_outputs([name for name in results_of(draft.graph) if name not in names])
        return draft.pruned()

    graph = reduction.best.model.graph
    order = {name: position for position, node in enumerate(graph.node) for name in node.output}
    *others, last = sorted(results_of(graph), key=lambda name: order.get(name, -1))
    reduction.in_halves(others, without)
    if others:
        reduction.attempt(without([last]))


def keep_the_end(reduction: Reduction) -> None:
    """Tries the last 1, 2, 4, ... nodes alone. These models are small, and so cheap to judge."""
    graph = reduction.best.model.graph
    keys, data = [key_of(node) for node in graph.node], data_nodes(graph)
    outputs = {key_of(node) for node in graph.node if set(node.output) & set(results_of(graph))}
    for count in (1 << power for power in range(len(keys).bit_length() - 1)):
        early, early_data = set(keys[:-count]) - outputs, set(data[:-count]) - outputs
        ways = [(early, False), (early, True), (early_data, False), (early_data, True)]
        if reduction.first(StandIns(reduction).without(*way) for way in ways):
            return


def cut_each(reduction: Reduction) -> None:
    """Tries a cut at each node, starting from the end, where a cut takes the most with it."""
    for key in reversed([key_of(node) for node in reduction.best.model.graph.node if node.op_type != "Constant"]):
        if any(key in node.output for node in reduction.best.model.graph.node):
            reduction.first(StandIns(reduction).without({key}, formulas) for formulas in (False, True))


def fold_constants(reduction: Reduction) -> None:
    stand_ins, graph = StandIns(reduction), reduction.best.model.graph
    outputs = set(results_of(graph))
    keys = [key_of(node) for node in graph.node if stand_ins.is_constant(node) and outputs.isdisjoint(node.output)]
    reduction.in_halves(keys, lambda some: StandIns(reduction).without(set(some)))
