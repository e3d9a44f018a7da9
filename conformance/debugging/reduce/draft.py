"""A copy of a case that can be edited."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count

import numpy as np
import onnx
from onnx import TensorProto, helper

from conformance.core.case import Case, Value
from conformance.core.dtypes import element_type
from conformance.core.graph.edit import add_initializer, copy_of, keep_only, prune
from conformance.core.graph.tensors import is_external, named_tensors, tensor_of
from conformance.core.graph.walk import (
    all_nodes,
    called,
    declarations,
    function_key,
    key_of,
    reads,
    runtime_inputs,
)
from conformance.core.skeleton import array_of
from conformance.core.weights import is_in_a_file, lightened

Rewrite = Callable[[str, np.ndarray], np.ndarray]
"""A rewrite maps a name and its value to the new value. Returning the same array leaves the value alone."""


def _rewritten(name: str, value: Value, rewrite: Rewrite) -> Value:
    if isinstance(value, list):
        return [_rewritten(name, item, rewrite) for item in value]
    if isinstance(value, dict) and value:
        keys, items = (
            np.array(part, object if isinstance(part[0], str) else None) for part in ([*value], [*value.values()])
        )
        return dict(zip(rewrite(f"{name}.keys", keys).tolist(), rewrite(name, items).tolist(), strict=True))
    return rewrite(name, value) if isinstance(value, np.ndarray) else value


class Draft:
    def __init__(self, case: Case, taken: Collection[str] = ()) -> None:
        """`taken` holds names that new values must not get."""
        self.base, self._taken = case, taken
        self.model: onnx.ModelProto = copy_of(case.model)
        self.graph = self.model.graph
        self.feeds = [dict(feed) for feed in case.inputs]
        self.external = dict(case.external)

    @cached_property
    def _numbers(self) -> Iterator[int]:
        model = self.base.model
        names = [*self._taken, *(name for node in all_nodes(model) for name in node.output)]
        names += [name for name, _ in named_tensors(model)] + [name for f in model.functions for name in f.input]
        for value in declarations(model):
            names += [value.name, *(dim.dim_param for dim in value.type.tensor_type.shape.dim)]
        return count(max(map(int, re.findall(r"\d+", " ".join(names))), default=0) + 1)

    def fresh(self, prefix: str = "t") -> str:
        return f"{prefix}{next(self._numbers)}"

    def add_input(self, values: Sequence[np.ndarray], dims: Sequence[int | str | None], name: str = "") -> str:
        """Adds a graph input with one value per data set, and returns its name."""
        name = name or self.fresh("x")
        self.graph.input.append(helper.make_tensor_value_info(name, element_type(values[0].dtype), dims))
        for feed, value in zip(self.feeds, values, strict=True):
            feed[name] = value
        return name

    def add_constant(self, value: np.ndarray, name: str = "") -> str:
        return add_initializer(self.model, value, name or self.fresh("c"))

    def splice(self, replacements: Mapping[str, Sequence[onnx.NodeProto]]) -> None:
        """Puts other nodes, or none, in the place of nodes of the main graph."""
        for position, node in reversed(list(enumerate(self.graph.node))):
            if (others := replacements.get(key_of(node))) is not None:
                del self.graph.node[position]
                for other in reversed(others):
                    self.graph.node.insert(position, other)

    def set_outputs(self, names: Sequence[str]) -> None:
        """Sets the graph's outputs. New ones get their types once the case has been run."""
        known = {value.name: value for value in self.base.model.graph.output}
        del self.graph.output[:]
        self.graph.output.extend(known.get(name, onnx.ValueInfoProto(name=name)) for name in dict.fromkeys(names))

    def store(self, tensor: TensorProto, value: np.ndarray, internal: bool = False) -> None:
        """Replaces a tensor's content, and keeps the way in which it is stored. External data gets its own file."""
        made, external = tensor_of(value, tensor.name), is_external(tensor)
        if is_in_a_file(tensor) and not internal and not self.base.on_disk:
            location = f"{self.fresh('c')}.bin"
            self.external[location], made.data_location = made.raw_data, TensorProto.EXTERNAL
            made.external_data.add(key="location", value=location)
            made.ClearField("raw_data")
        elif not (external or tensor.HasField("raw_data")) and value.dtype.kind in "biuf":
            made = helper.make_tensor(tensor.name, made.data_type, value.shape, value.reshape(-1))
        tensor.CopyFrom(made)

    def rewrite(self, rewrite: Rewrite, only: Collection[str] | None = None) -> None:
        """Rewrites the stored tensors and the inputs."""
        for name, tensor in list(named_tensors(self.model)):
            if (only is None or name in only) and (new := rewrite(name, old := array_of(self.base, tensor))) is not old:
                self.store(tensor, new)
        for feed in self.feeds:
            feed.update({n: _rewritten(n, value, rewrite) for n, value in feed.items() if only is None or n in only})

    def pruned(self, spare_unused_inputs: bool = True) -> Case:
        """Returns the case without what no output needs. An input that was never read may be the cause, so it stays."""
        graph = self.base.model.graph
        read = {name for node in graph.node for name in reads(node)}
        prune(self.graph, [v for v in runtime_inputs(graph) if spare_unused_inputs and v.name not in read], deep=True)
        used = called(self.model)
        keep_only(self.model.functions, lambda function: function_key(function) in used)
        for function in self.model.functions:
            prune(function, deep=True)
        return self.case()

    def case(self) -> Case:
        names = [value.name for value in runtime_inputs(self.graph)]
        files = {
            item.value
            for _, tensor in named_tensors(self.model)
            if is_in_a_file(tensor)
            for item in tensor.external_data
        }
        made = replace(
            self.base,
            model=self.model,
            inputs=tuple({name: feed[name] for name in names} for feed in self.feeds),
            stated=None,
            leeway={},
            external={name: content for name, content in self.external.items() if name in files},
            on_disk=self.base.on_disk if files else None,
            stored=True,
        )
        return lightened(made)
