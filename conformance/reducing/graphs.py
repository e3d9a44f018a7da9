"""Reading a model's structure. Every value's name is taken to be unique in the whole model."""

from collections.abc import Collection, Iterator

import onnx
from onnx import TensorProto

from conformance.authoring.case import all_nodes, nodes_of, runtime_inputs, subgraphs_of
from conformance.checking.graphs import graphs_of, is_standard

Body = onnx.GraphProto | onnx.FunctionProto


def bodies_of(model: onnx.ModelProto) -> list[Body]:
    return [*graphs_of(model), *model.functions]


def called(model: onnx.ModelProto) -> set[tuple[str, str]]:
    """The domain and name of each operator and function that the main graph reaches."""
    found = {(node.domain, node.op_type) for node in nodes_of(model.graph)}
    for _ in model.functions:
        used = [function for function in model.functions if (function.domain, function.name) in found]
        found |= {(node.domain, node.op_type) for function in used for node in nodes_of(function)}
    return found


def results_of(body: Body) -> list[str]:
    return [value if isinstance(value, str) else value.name for value in body.output]


def made_by(node: onnx.NodeProto) -> list[str]:
    return [name for name in node.output if name]


def key_of(node: onnx.NodeProto) -> str:
    """A node goes by its first output."""
    return next(iter(made_by(node)), "")


def declarations(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    declared = [value for graph in graphs_of(model) for value in [*graph.input, *graph.output, *graph.value_info]]
    return declared + [value for function in model.functions for value in function.value_info]


def dims_of(value: onnx.ValueInfoProto) -> list[onnx.TensorShapeProto.Dimension]:
    """Of a tensor, or of the tensors in a sequence or an optional."""
    inner = value.type
    while (kind := inner.WhichOneof("value")) in ("sequence_type", "optional_type"):
        inner = getattr(inner, kind).elem_type
    return inner.tensor_type.shape.dim


def symbol_of(dim: onnx.TensorShapeProto.Dimension) -> str | None:
    """None for a fixed size, and empty for an unknown one without a name."""
    return None if dim.HasField("dim_value") and dim.dim_value >= 0 else dim.dim_param


def attributes_of(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.NodeProto, onnx.AttributeProto]]:
    """Each attribute that holds a value, with a name for it. A Constant's has the name of its output."""
    for node in all_nodes(model):
        for attribute in (each for each in node.attribute if not each.ref_attr_name):
            yield key_of(node) + ("" if node.op_type == "Constant" else f".{attribute.name}"), node, attribute
    for function in model.functions:
        for attribute in function.attribute_proto:
            yield f"{function.name}.{attribute.name}", onnx.NodeProto(op_type=function.name), attribute


def named_tensors(model: onnx.ModelProto) -> Iterator[tuple[str, TensorProto]]:
    """Every stored tensor, by name."""
    sparse = []
    for graph in graphs_of(model):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        sparse += [(tensor.values.name, tensor) for tensor in graph.sparse_initializer]
    for name, _, attribute in attributes_of(model):
        yield from ((name, tensor) for tensor in ([attribute.t] if attribute.HasField("t") else attribute.tensors))
        single = attribute.HasField("sparse_tensor")
        sparse += [(name, tensor) for tensor in ([attribute.sparse_tensor] if single else attribute.sparse_tensors)]
    for name, pair in sparse:
        yield name, pair.values
        yield f"{name}.indices", pair.indices


def downstream(graph: Body, sources: Collection[str]) -> set[str]:
    """The sources, and all that their values flow into. Taking a shape ends the flow."""
    reached = set(sources)
    for node in graph.node:
        opaque = subgraphs_of(node) or not is_standard(node)  # it may hold values of its own
        fed = node.op_type not in ("Shape", "Size") and not reached.isdisjoint(node.input)
        if opaque or fed or any(f"{key_of(node)}.{attribute.name}" in reached for attribute in node.attribute):
            reached.update(made_by(node))
    return reached


def data_nodes(graph: onnx.GraphProto) -> list[str]:
    """The nodes that work on the inputs' values, and not only on constants and shapes."""
    reached = downstream(graph, {value.name for value in runtime_inputs(graph)})
    return [key_of(node) for node in graph.node if key_of(node) in reached]
