"""A copy of a case that can be edited."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from conformance.authoring.case import Case, Value, all_nodes, nodes_of, runtime_inputs, subgraphs_of
from conformance.authoring.dtypes import element_type
from conformance.authoring.models import tensor_of
from conformance.checking.graphs import array_of, copy_of, is_external, reads
from conformance.reducing.graphs import Body, called, declarations, key_of, made_by, named_tensors, results_of

Rewrite = Callable[[str, np.ndarray], np.ndarray]
"""From a name and its value to the new value. Giving the same array back leaves it alone."""


def keep_only(field: Any, wanted: Callable[[Any], object]) -> None:
    for position in reversed([position for position, item in enumerate(field) if not wanted(item)]):
        del field[position]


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
        """With one value per data set."""
        name = name or self.fresh("x")
        self.graph.input.append(helper.make_tensor_value_info(name, element_type(values[0].dtype), dims))
        for feed, value in zip(self.feeds, values, strict=True):
            feed[name] = value
        return name

    def add_constant(self, value: np.ndarray, name: str = "") -> str:
        tensor = tensor_of(value, name or self.fresh("c"))
        self.graph.initializer.append(tensor)
        if self.model.ir_version < 4:
            self.graph.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
        return tensor.name

    def splice(self, replacements: Mapping[str, Sequence[onnx.NodeProto]]) -> None:
        """Put other nodes, or none, in the place of nodes of the main graph."""
        for position, node in reversed(list(enumerate(self.graph.node))):
            if (others := replacements.get(key_of(node))) is not None:
                del self.graph.node[position]
                for other in reversed(others):
                    self.graph.node.insert(position, other)

    def redirect(self, body: Body, sources: Mapping[str, str]) -> None:
        """Make the nodes read other values."""
        for node in nodes_of(body):
            if not sources.keys().isdisjoint(node.input):
                node.input[:] = [sources.get(name, name) for name in node.input]

    def set_outputs(self, names: Sequence[str]) -> None:
        """Those that are new get their types once the case has been run."""
        known = {value.name: value for value in self.base.model.graph.output}
        del self.graph.output[:]
        self.graph.output.extend(known.get(name, onnx.ValueInfoProto(name=name)) for name in dict.fromkeys(names))

    def store(self, tensor: TensorProto, value: np.ndarray, internal: bool = False) -> None:
        """Replace a tensor's content, and keep the way in which it is stored. External data gets a file of its own."""
        made, external = tensor_of(value, tensor.name), is_external(tensor)
        if external and not internal and not self.base.on_disk:
            location = f"{self.fresh('c')}.bin"
            self.external[location], made.data_location = made.raw_data, TensorProto.EXTERNAL
            made.external_data.add(key="location", value=location)
            made.ClearField("raw_data")
        elif not (external or tensor.HasField("raw_data")) and value.dtype.kind in "biuf":
            made = helper.make_tensor(tensor.name, made.data_type, value.shape, value.reshape(-1))
        tensor.CopyFrom(made)

    def rewrite(self, rewrite: Rewrite, only: Collection[str] | None = None) -> None:
        """Of stored tensors and of inputs."""
        for name, tensor in list(named_tensors(self.model)):
            if (only is None or name in only) and (new := rewrite(name, old := array_of(self.base, tensor))) is not old:
                self.store(tensor, new)
        for feed in self.feeds:
            feed.update({n: _rewritten(n, value, rewrite) for n, value in feed.items() if only is None or n in only})

    def _prune(self, body: Body, spared: Collection[str]) -> None:
        needed = set(results_of(body))
        for position, node in reversed(list(enumerate(body.node))):
            if needed.isdisjoint(made_by(node)):
                del body.node[position]
                continue
            for graph in subgraphs_of(node):
                self._prune(graph, spared)
            needed.update(reads(node))
        made = {name for node in body.node for name in node.output}
        keep_only(body.value_info, lambda value: value.name in made and value.name not in results_of(body))
        if isinstance(body, onnx.GraphProto):
            backed = {tensor.name for tensor in body.initializer}
            keep_only(body.initializer, lambda tensor: tensor.name in needed)
            keep_only(body.sparse_initializer, lambda tensor: tensor.values.name in needed)
            fixed = set() if body is self.graph else {value.name for value in body.input} - backed
            keep_only(body.input, lambda value: value.name in needed or value.name in spared or value.name in fixed)

    def pruned(self, spare_unused_inputs: bool = True) -> Case:
        """Without what no output needs. An input that was never read may be the very cause, so it stays."""
        graph = self.base.model.graph
        read = {name for node in graph.node for name in reads(node)}
        self._prune(self.graph, {v.name for v in runtime_inputs(graph) if spare_unused_inputs} - read)
        used = called(self.model)
        keep_only(self.model.functions, lambda function: (function.domain, function.name) in used)
        for function in self.model.functions:
            self._prune(function, ())
        return self.case()

    def case(self) -> Case:
        names = [value.name for value in runtime_inputs(self.graph)]
        files = {item.value for _, tensor in named_tensors(self.model) for item in tensor.external_data}
        return replace(
            self.base,
            model=self.model,
            inputs=tuple({name: feed[name] for name in names} for feed in self.feeds),
            stated=None,
            leeway={},
            external={name: content for name, content in self.external.items() if name in files},
            on_disk=self.base.on_disk if files else None,
            stored=True,
        )
