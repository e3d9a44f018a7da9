"""Cutting a failing graph down. Pure: the test for failing is passed in."""

from collections.abc import Callable
from dataclasses import replace

from conformance.fuzzing.graph import Graph


def shrink(graph: Graph, fails: Callable[[Graph], bool]) -> Graph:
    """A small part that still fails. Its last step is the first at which the failure shows."""
    steps = graph.steps
    passing, failing = 0, len(steps)
    while failing - passing > 1:
        middle = (passing + failing) // 2
        if fails(graph.part(steps[:middle])):
            failing = middle
        else:
            passing = middle
    last, graph = steps[failing - 1], graph.part(steps[:failing])
    for smaller in (graph.part([last]), graph.feeding(last)):
        if len(smaller.steps) < len(graph.steps) and fails(smaller):
            graph = smaller
    for step in reversed(graph.steps[:-1]):
        if fails(smaller := graph.part(other for other in graph.steps if other is not step)):
            graph = smaller
    plain = replace(graph, exposed=(), value_info=False)
    differs = plain.outputs != graph.outputs or (graph.value_info and len(graph.nodes) > 1)
    return plain if differs and fails(plain) else graph
