"""Finding the nodes, subgraphs and functions of a model, and what each node reads."""

from collections.abc import Iterable, Iterator
from typing import Any

import onnx
from onnx import helper

Body = onnx.GraphProto | onnx.FunctionProto
FunctionKey = tuple[str, str, str]
STANDARD_DOMAINS = ("", "ai.onnx")


def subgraphs_of(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [graph for a in node.attribute for graph in ([a.g] if a.HasField("g") else a.graphs)]


def nodes_of(body: Body) -> Iterator[onnx.NodeProto]:
    """Yields every node, those of subgraphs included."""
    for node in body.node:
        yield node
        for subgraph in subgraphs_of(node):
            yield from nodes_of(subgraph)


def all_nodes(model: onnx.ModelProto) -> list[onnx.NodeProto]:
    return [*nodes_of(model.graph), *(node for body in model.functions for node in nodes_of(body))]


def graphs_of(model: onnx.ModelProto) -> list[onnx.GraphProto]:
    """Returns the main graph, and then every subgraph."""
    return [model.graph, *(graph for node in all_nodes(model) for graph in subgraphs_of(node))]


def bodies_of(model: onnx.ModelProto) -> list[Body]:
    return [*graphs_of(model), *model.functions]


def runtime_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    """Returns the graph inputs that no initializer backs."""
    backed = {tensor.name for tensor in graph.initializer}
    return [value for value in graph.input if value.name not in backed]


def results_of(body: Body) -> list[str]:
    return [value if isinstance(value, str) else value.name for value in body.output]


def declarations(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    declared = [value for graph in graphs_of(model) for value in [*graph.input, *graph.output, *graph.value_info]]
    return declared + [value for function in model.functions for value in function.value_info]


def is_standard(node: onnx.NodeProto) -> bool:
    return node.domain in STANDARD_DOMAINS


def opset_of(model: onnx.ModelProto | onnx.FunctionProto) -> int:
    return max((opset.version for opset in model.opset_import if opset.domain in STANDARD_DOMAINS), default=0)


def attributes_of(node: onnx.NodeProto) -> dict[str, Any]:
    return {a.name: helper.get_attribute_value(a) for a in node.attribute if not a.ref_attr_name}


def made_by(node: onnx.NodeProto) -> list[str]:
    return [name for name in node.output if name]


def key_of(node: onnx.NodeProto) -> str:
    """Returns the node's first output, which identifies it even if it has no name."""
    return next(iter(made_by(node)), "")


def label_of(node: onnx.NodeProto) -> str:
    """Returns the words by which a user can find the node."""
    return f"{node.op_type} " + (repr(node.name) if node.name else f"that gives {key_of(node)!r}")


def reads(node: onnx.NodeProto) -> list[str]:
    """Returns the values that a node needs, those that its subgraphs capture included."""
    names = [name for name in node.input if name]
    for graph in subgraphs_of(node):
        own = {value.name for value in [*graph.input, *graph.initializer]}
        own.update(name for inner in graph.node for name in inner.output)
        used = [*(name for inner in graph.node for name in reads(inner)), *results_of(graph)]
        names += [name for name in used if name not in own]
    return list(dict.fromkeys(names))


def cone(graph: onnx.GraphProto, names: Iterable[str]) -> list[onnx.NodeProto]:
    """Returns the graph's own nodes that these values depend on, in order."""
    needed, found = set(names) - {""}, []
    for node in reversed(graph.node):
        if not needed.isdisjoint(node.output):
            needed.update(reads(node))
            found.append(node)
    return found[::-1]


def function_key(item: onnx.NodeProto | onnx.FunctionProto) -> FunctionKey:
    """Returns the domain, name and overload, which are the same for a function and for a call of it."""
    return item.domain, item.op_type if isinstance(item, onnx.NodeProto) else item.name, item.overload


def functions_of(model: onnx.ModelProto) -> dict[FunctionKey, onnx.FunctionProto]:
    return {function_key(function): function for function in model.functions}


def reached_from(model: onnx.ModelProto, nodes: Iterable[onnx.NodeProto]) -> Iterator[onnx.NodeProto]:
    """Yields these nodes, each followed by those of its subgraphs and of the function that it calls."""
    functions = functions_of(model)

    def visit(nodes: Iterable[onnx.NodeProto], calling: frozenset[FunctionKey]) -> Iterator[onnx.NodeProto]:
        for node in nodes:
            yield node
            yield from visit((inner for graph in subgraphs_of(node) for inner in graph.node), calling)
            if (key := function_key(node)) in functions and key not in calling:
                yield from visit(functions[key].node, calling | {key})

    return visit(nodes, frozenset())


def called(model: onnx.ModelProto) -> set[FunctionKey]:
    """Returns the key of each operator and function that the main graph reaches."""
    return set(map(function_key, reached_from(model, model.graph.node)))
