"""Where the values of a graph flow. Every value's name is taken to be unique in the whole model."""

from collections.abc import Collection

import onnx

from conformance.core.graph.walk import Body, is_standard, key_of, made_by, runtime_inputs, subgraphs_of


def downstream(graph: Body, sources: Collection[str]) -> set[str]:
    """Returns the sources, and all that their values flow into. Taking a shape ends the flow."""
    reached = set(sources)
    for node in graph.node:
        opaque = subgraphs_of(node) or not is_standard(node)  # it may hold values of its own
        fed = node.op_type not in ("Shape", "Size") and not reached.isdisjoint(node.input)
        if opaque or fed or any(f"{key_of(node)}.{attribute.name}" in reached for attribute in node.attribute):
            reached.update(made_by(node))
    return reached


def data_nodes(graph: onnx.GraphProto) -> list[str]:
    """Returns the nodes that work on the inputs' values, and not only on constants and shapes."""
    reached = downstream(graph, {value.name for value in runtime_inputs(graph)})
    return [key_of(node) for node in graph.node if key_of(node) in reached]
