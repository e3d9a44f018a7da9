"""Finds the steps of a random graph that a failure needs. The test for failing is passed in.

Every failure goes through this, to learn whether it is new. A part of a graph keeps its statement, so no oracle is
asked. Only a new failure goes on to the reducer.
"""

from collections.abc import Callable
from dataclasses import replace

from conformance.authoring.random.graph import Graph
from conformance.judging.search import first_failing


def isolate(graph: Graph, fails: Callable[[Graph], bool]) -> Graph:
    """Returns a small part that still fails. Its last step is the first at which the failure shows."""
    steps = graph.steps
    in_a_row = [range(position)[-1:] for position in range(len(steps))]  # A part is all the steps up to one.
    first = first_failing(in_a_row, lambda tips: fails(graph.part(steps[: tips[0] + 1])), range(len(steps) - 1))
    steps = steps if first is None else steps[: first + 1]
    last, graph = steps[-1], graph.part(steps)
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
