"""Turning a graph into a model with a pinned opset and the lowest IR version that serves."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import helper

from conformance.core.case import DefinitionError
from conformance.core.graph.edit import lowest_ir_version
from conformance.core.graph.tensors import tensor_of


def model(
    graph: str | onnx.GraphProto,
    opset: int | Mapping[str, int],
    constants: Mapping[str, Any] | None = None,
    *,
    functions: Sequence[str | onnx.FunctionProto] = (),
    value_info: bool = False,
) -> onnx.ModelProto:
    """Returns a model of a graph, which is a proto or is written in ONNX's text syntax.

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
