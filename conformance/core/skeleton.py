"""Making other cases from parts of one. Edits are made on a `skeleton`, and `rebuilt` turns that into a case."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from conformance.core.case import Case, Value
from conformance.core.graph.edit import copy_of, prune, refill, sort_nodes
from conformance.core.graph.tensors import bytes_of, is_external, tensors_of
from conformance.core.graph.types import Types, type_of
from conformance.core.graph.walk import bodies_of, runtime_inputs
from conformance.core.weights import SMALL, held_bytes, is_held, is_in_a_file, read_external

_SKELETONS: WeakKeyDictionary[Case, onnx.ModelProto] = WeakKeyDictionary()


def inlined(case: Case, tensor: onnx.TensorProto) -> onnx.TensorProto:
    """Returns a tensor of the case with its data inside, wherever that was stored."""
    if not is_external(tensor):
        return tensor
    if is_held(tensor):
        data = held_bytes(case, tensor)
    elif case.on_disk:
        data = read_external(case.on_disk.folder, tensor)
    else:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        start = int(entries.get("offset", 0))
        data = case.external[entries["location"]][start : start + int(entries.get("length", bytes_of(tensor)))]
    return TensorProto(name=tensor.name, dims=tensor.dims, data_type=tensor.data_type, raw_data=data)


def array_of(case: Case, tensor: onnx.TensorProto) -> np.ndarray:
    if is_held(tensor) and tensor.data_type == TensorProto.FLOAT:  # the usual weight needs no copies
        return np.frombuffer(held_bytes(case, tensor), "<f4").reshape(tensor.dims)
    return numpy_helper.to_array(inlined(case, tensor))


def skeleton(case: Case) -> onnx.ModelProto:
    """Returns a copy of the model whose nodes are in order, and whose small tensors all have their data."""
    if case not in _SKELETONS:
        model = copy_of(case.model)
        for body in reversed(bodies_of(model)):
            sort_nodes(body)
        for tensor in tensors_of(model):
            if is_external(tensor) and math.prod(tensor.dims) <= SMALL:
                tensor.CopyFrom(inlined(case, tensor))
        _SKELETONS[case] = model
    return copy_of(_SKELETONS[case])


def rebuilt(case: Case, model: onnx.ModelProto, inputs: Sequence[Mapping[str, Value]] | None = None) -> Case:
    """Returns a case from a changed skeleton of `case`, which it takes over. It states no outputs."""
    names = [value.name for value in runtime_inputs(model.graph)]
    feeds = tuple({name: feed[name] for name in names} for feed in (case.inputs if inputs is None else inputs))
    made = replace(case, model=model, inputs=feeds, stated=None, leeway={})
    if (case.on_disk or case.external) and not any(map(is_in_a_file, tensors_of(model))):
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
    known = {**types, **{value.name: value.type for value in case.model.graph.output if value.HasField("type")}}
    refill(graph.output, (onnx.ValueInfoProto(name=name, type=known.get(name)) for name in dict.fromkeys(outputs)))
    refill(graph.input, (value for value in graph.input if value.name not in cut))
    for name, value in cut.items():
        same = all(np.shape(each[name]) == value.shape for each in cuts or ()) if hasattr(value, "shape") else False
        declared = type_of(value, same)
        graph.input.add(name=name, type=declared if declared.WhichOneof("value") else known.get(name))
    for node in graph.node if cut else ():
        node.output[:] = [f"{name}/cut" if name in cut else name for name in node.output]
    feeds = [{**feed, **values} for feed, values in zip(case.inputs, cuts, strict=True)] if cuts else None
    # Some importers heed a declaration in `value_info`, and ignore that of an output.
    declared_outputs = [copy_of(value) for value in graph.value_info if value.name in outputs and value.name not in cut]
    prune(graph)
    graph.value_info.extend(declared_outputs if types else ())
    return rebuilt(case, model, feeds)


def size_of(case: Case) -> int:
    """Returns the size of the model with its external data, in bytes."""
    return case.model.ByteSize() + sum(bytes_of(tensor) for tensor in tensors_of(case.model) if is_external(tensor))
