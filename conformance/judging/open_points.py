"""Finds the nodes whose values the spec leaves open.

A definition keeps its values away from these points, or declares its leeway. A ready-made case cannot.
"""

import numpy as np
import onnx
from onnx import numpy_helper

from conformance.core.case import Case
from conformance.core.dtypes import is_float, is_integer, limits
from conformance.core.graph.types import port_of

_RANDOM = ("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
_EXTREMES = ("Min", "Max", "ReduceMin", "ReduceMax", "ArgMin", "ArgMax", "MaxPool", "GlobalMaxPool", "TopK")


def _known_values(case: Case, name: str) -> list[np.ndarray]:
    """Returns a tensor's values over the data sets, if it is a constant or a graph input."""
    graph = case.model.graph
    tensors = [tensor for tensor in graph.initializer if tensor.name == name]
    tensors += [a.t for n in graph.node if n.op_type == "Constant" and name in n.output for a in n.attribute]
    values = [numpy_helper.to_array(t) for t in tensors if t.data_type and not t.external_data]
    return values or [feed[name] for feed in case.inputs if isinstance(feed.get(name), np.ndarray)]


def _casts_out_of_range(case: Case, node: onnx.NodeProto) -> bool:
    outputs = [port_of(value).dtype for value in case.model.graph.output if value.name in node.output]
    targets: list[object] = [onnx.helper.tensor_dtype_to_np_dtype(a.i) for a in node.attribute if a.name == "to"]
    target = next(iter([*targets, *(name for name in outputs if name not in ("", "string"))]), None)
    if target is None or not is_integer(target):
        return False
    low, high = limits(target)
    floats = [
        np.trunc(value.astype(np.float64)) for value in _known_values(case, node.input[0]) if is_float(value.dtype)
    ]
    return any(not ((value >= low) & (value <= high)).all() for value in floats)


def open_point(case: Case, node: onnx.NodeProto) -> str | None:
    """Returns the reason why the node's values cannot be judged, if there is one."""
    if node.op_type in _RANDOM:
        return "random draws"
    if node.op_type == "Dropout" and len(node.input) > 2 and node.input[2]:
        switches = [_known_values(case, name) for name in node.input[1:] if name]
        return None if any(values and not np.any(values) for values in switches) else "random draws"
    if not case.stored:
        return None
    flags = {attribute.name for attribute in node.attribute if attribute.i}
    if node.op_type == "AveragePool" and flags >= {"ceil_mode", "count_include_pad"}:
        return "AveragePool's divisor under ceil_mode"
    if node.op_type in ("Cast", "CastLike") and _casts_out_of_range(case, node):
        return "a float cast to an integer type that cannot hold it"
    if node.op_type in _EXTREMES:
        values = [value for name in node.input for value in _known_values(case, name) if is_float(value.dtype)]
        return f"NaN in {node.op_type}" if any(np.isnan(value).any() for value in values) else None
    if node.op_type in ("Div", "Mod"):
        divisors = [value for name in node.input[1:] for value in _known_values(case, name) if is_integer(value.dtype)]
        return "integer division by zero" if any(not value.all() for value in divisors) else None
    return None
