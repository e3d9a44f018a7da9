"""Turning a graph into a model with a pinned opset and the lowest IR version that serves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance.authoring.case import DefinitionError, nodes_of, subgraphs_of

ML = "ai.onnx.ml"
# (first opset or element type code, the IR version that it came with)
_IR_BY_OPSET = {
    "": (
        (9, 4),
        (10, 5),
        (11, 6),
        (12, 7),
        (15, 8),
        (19, 9),
        (21, 10),
        (23, 11),
        (24, 12),
        (25, 13),
        (28, 14),
    ),
    ML: ((2, 6), (3, 8), (4, 9), (5, 10)),
}
_IR_BY_ELEMENT = ((16, 4), (17, 9), (21, 10), (23, 11), (24, 12), (25, 13), (27, 14))


def _graphs(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    yield graph
    for node in nodes_of(graph):
        yield from subgraphs_of(node)


def _element(type_proto: onnx.TypeProto) -> int:
    kind = type_proto.WhichOneof("value")
    if kind in ("sequence_type", "optional_type"):
        return _element(getattr(type_proto, kind).elem_type)
    return type_proto.tensor_type.elem_type


def lowest_ir_version(model: onnx.ModelProto) -> int:
    needs = [3]
    for opset in model.opset_import:
        needs += [ir for first, ir in _IR_BY_OPSET.get(opset.domain, ()) if opset.version >= first]
    for graph in _graphs(model.graph):
        elements = [_element(value.type) for value in [*graph.input, *graph.output, *graph.value_info]]
        elements += [tensor.data_type for tensor in graph.initializer]
        needs += [ir for first, ir in _IR_BY_ELEMENT if max(elements, default=0) >= first]
        if {tensor.name for tensor in graph.initializer} - {value.name for value in graph.input}:
            needs.append(4)
    for function in model.functions:
        needs.append(10 if function.overload else 9 if function.attribute_proto else 8)
    return max(needs)


def tensor_of(value: Any, name: str = "") -> onnx.TensorProto:
    array = np.asarray(value)
    return numpy_helper.from_array(array.astype(object) if array.dtype.kind == "U" else array, name or None)


def model(
    graph: str | onnx.GraphProto,
    opset: int | Mapping[str, int],
    constants: Mapping[str, Any] | None = None,
    *,
    functions: Sequence[str | onnx.FunctionProto] = (),
    value_info: bool = False,
) -> onnx.ModelProto:
    """A model from a graph in ONNX's text syntax, or from a proto.

    `constants` become initializers. `opset` is that of `ai.onnx`, or one per domain. With `value_info`, the
    model carries the inferred type of every intermediate value.
    """
    try:
        body = onnx.parser.parse_graph(graph) if isinstance(graph, str) else graph
        local = [onnx.parser.parse_function(f) if isinstance(f, str) else f for f in functions]
    except onnx.parser.ParseError as error:
        detail = error.args[0].decode() if isinstance(error.args[0], bytes) else str(error)
        raise DefinitionError(" ".join(detail.split())) from None
    opsets = {"": opset} if isinstance(opset, int) else dict(opset)
    opsets |= {function.domain: 1 for function in local if function.domain not in opsets}
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    result = onnx.ModelProto(graph=body, opset_import=imports, functions=local)
    result.graph.initializer.extend(tensor_of(value, name) for name, value in (constants or {}).items())
    result.ir_version = lowest_ir_version(result)
    return onnx.shape_inference.infer_shapes(result, data_prop=True) if value_info else result
