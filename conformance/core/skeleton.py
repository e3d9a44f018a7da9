"""Making other cases from parts of one, without copying its large weights at each step.

Edits are made on a `skeleton`, which has no large weights and is cheap to copy. `rebuilt` puts them back.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from conformance.core.case import Case, Value
from conformance.core.graph.edit import copy_of, prune, refill
from conformance.core.graph.tensors import bytes_of, is_external, tensors_of
from conformance.core.graph.types import Types, type_of
from conformance.core.graph.walk import runtime_inputs

SMALL = 4096
"""A skeleton has the values of initializers of up to this many elements."""
_SKELETONS: WeakKeyDictionary[Case, onnx.ModelProto] = WeakKeyDictionary()


def inlined(case: Case, tensor: onnx.TensorProto) -> onnx.TensorProto:
    """Returns a tensor of the case with its data inside, wherever that was stored."""
    if not is_external(tensor):
        return tensor
    entries = {entry.key: entry.value for entry in tensor.external_data}
    if not entries:  # a skeleton's stand-in
        return next(each for each in case.model.graph.initializer if each.name == tensor.name)
    start, length = int(entries.get("offset", 0)), int(entries.get("length", -1))
    if case.on_disk:
        with (case.on_disk.folder / entries["location"]).open("rb") as file:
            file.seek(start)
            data = file.read(length if length >= 0 else bytes_of(tensor))
    else:
        data = case.external[entries["location"]][start : start + (length if length >= 0 else bytes_of(tensor))]
    return TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=data)


def array_of(case: Case, tensor: onnx.TensorProto) -> np.ndarray:
    return numpy_helper.to_array(inlined(case, tensor))


def _without(message: Any, *left_out: str) -> Any:
    return type(message)(**{field.name: value for field, value in message.ListFields() if field.name not in left_out})


def skeleton(case: Case) -> onnx.ModelProto:
    """Returns a copy of the model in which large initializers have no data, and small tensors all have theirs."""
    if case not in _SKELETONS:
        model = _without(case.model, "graph")
        model.graph.CopyFrom(_without(case.model.graph, "initializer"))
        for tensor in case.model.graph.initializer:
            if math.prod(tensor.dims) <= SMALL or is_external(tensor):
                model.graph.initializer.append(tensor)
            else:
                stand_in = model.graph.initializer.add(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type)
                stand_in.data_location = TensorProto.EXTERNAL
        for tensor in tensors_of(model) if case.on_disk or case.external else ():
            if is_external(tensor) and math.prod(tensor.dims) <= SMALL:
                tensor.CopyFrom(inlined(case, tensor))
        _SKELETONS[case] = model
    return copy_of(_SKELETONS[case])


def rebuilt(case: Case, model: onnx.ModelProto, inputs: Sequence[Mapping[str, Value]] | None = None) -> Case:
    """Returns a case from a changed skeleton of `case`, which it takes over. It states no outputs."""
    weights = {tensor.name: tensor for tensor in case.model.graph.initializer}
    for tensor in model.graph.initializer:
        if is_external(tensor) and not tensor.external_data:
            tensor.CopyFrom(weights[tensor.name])
    names = [value.name for value in runtime_inputs(model.graph)]
    feeds = tuple({name: feed[name] for name in names} for feed in (case.inputs if inputs is None else inputs))
    made = replace(case, model=model, inputs=feeds, stated=None, leeway={})
    if (case.on_disk or case.external) and not any(map(is_external, tensors_of(model))):
        return replace(made, on_disk=None, external={})
    return made


def extract(
    case: Case, outputs: Sequence[str], types: Types, cuts: Sequence[Mapping[str, Value]] | None = None
) -> Case:
    """Returns the part of the case that computes `outputs`. One with no entry in `types` is left untyped.

    `cuts` has values by name for each data set. They become inputs, and the nodes that made them go.
    """
    model = skeleton(case)
    graph, cut = model.graph, cuts[0] if cuts else {}
    known = {**types, **{value.name: value.type for value in case.model.graph.output}}
    refill(graph.output, (onnx.ValueInfoProto(name=name, type=known.get(name)) for name in dict.fromkeys(outputs)))
    refill(graph.input, (value for value in graph.input if value.name not in cut))
    for name, value in cut.items():
        same = all(np.shape(each[name]) == value.shape for each in cuts or ()) if hasattr(value, "shape") else False
        declared = type_of(value, same)
        graph.input.add(name=name, type=declared if declared.WhichOneof("value") else known.get(name))
    for node in graph.node if cut else ():
        node.output[:] = [f"{name}/cut" if name in cut else name for name in node.output]
    feeds = [{**feed, **values} for feed, values in zip(case.inputs, cuts, strict=True)] if cuts else None
    prune(graph)
    return rebuilt(case, model, feeds)


def size_of(case: Case) -> int:
    """Returns the size of the model with its external data, in bytes."""
    external = case.on_disk or case.external
    return len(case.data) + sum(bytes_of(t) for t in (tensors_of(case.model) if external else ()) if is_external(t))
