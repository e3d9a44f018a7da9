"""Finding the steps that a failure needs. Pure: the test for failing is passed in.

Every failure goes through this, to learn whether it is new. A part of a graph keeps its statement, so no oracle is
asked. Only a new failure goes on to the reducer.
"""

from collections.abc import Callable
from dataclasses import replace

from conformance.authoring.random.graph import Graph


def isolate(graph: Graph, fails: Callable[[Graph], bool]) -> Graph:
    """Returns a small part that still fails. Its last step is the first at which the failure shows."""
    steps = graph.steps
    passing, failing = 0, len(steps)
    while failing - passing > 1:
        middle = (passing + failing) // 2
        if fails(graph.part(steps[:middle])):
            failing = middle
        else:
            passing = middle
    last, graph = steps[failing - 1], graph.part(steps[:failing])
    for body in last.bodies.values():  # A node that fails outside the body too is at fault itself.
        if body.graph.steps and fails(alone := body.graph.part(body.graph.steps)):
            return isolate(alone, fails)
    for smaller in (graph.part([last]), graph.feeding(last.outputs)):
        if len(smaller.steps) < len(graph.steps) and fails(smaller):
            graph = smaller
    for step in reversed(graph.steps[:-1]):
        if fails(smaller := graph.part(other for other in graph.steps if other is not step)):
            graph = smaller
    plain = replace(graph, exposed=(), value_info=False)
    differs = plain.outputs != graph.outputs or (graph.value_info and len(graph.nodes) > 1)
    return plain if differs and fails(plain) else graph
