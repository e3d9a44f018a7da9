"""Finds the fewest nodes that a failure needs: one node alone, or a group that an importer fuses or reasons about."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import onnx

from conformance.core.case import Case
from conformance.core.graph.types import Types
from conformance.core.graph.walk import key_of, made_by, reads, results_of
from conformance.core.skeleton import extract, rebuilt, skeleton
from conformance.judging.inspector import Inspector

_SIZES = (2, 3, 5, 8, 16)


def _is_data(declared: onnx.TypeProto) -> bool:
    """Says whether a value of this type is a tensor that cannot be a shape or an index."""
    declared = declared.optional_type.elem_type if declared.HasField("optional_type") else declared
    return declared.tensor_type.elem_type not in (0, onnx.TensorProto.INT32, onnx.TensorProto.INT64)


class Group(NamedTuple):
    nodes: list[onnx.NodeProto]
    """They are in the graph's order, and leave out the Constant nodes."""
    case: Case
    """This model has only these nodes, and their operands' values as its inputs."""
    needs_open_dims: bool = False
    """A lone node does not fail this way once its operands have fixed shapes."""


class Groups:
    """A group ends in the last node of a failing part. Nodes are known here by their first output."""

    def __init__(self, inspector: Inspector, part: Case, types: Types, fails: Callable[[Case], object]) -> None:
        self._inspector, self._part, self._types, self._fails = inspector, part, types, fails
        self._nodes = {key_of(node): node for node in part.model.graph.node if node.op_type != "Constant"}
        self._makers = {name: key for key, node in self._nodes.items() for name in made_by(node)}

    def operands(self, keys: Sequence[str]) -> list[str]:
        """Returns the values that these nodes read and that other nodes compute."""
        names = (name for key in keys for name in reads(self._nodes[key]))
        return [name for name in dict.fromkeys(names) if name in self._makers and self._makers[name] not in keys]

    def _nearest(self, among: Sequence[str]) -> list[str]:
        """Returns those of the nodes that lead to the last one through each other, the nearest first."""
        found = [*self._nodes][-1:]
        for key in found:
            makers = dict.fromkeys(self._makers[name] for name in self.operands([key]))
            found += [maker for maker in makers if maker in among and maker not in found]
            if len(found) >= _SIZES[-1]:
                break
        return found[: _SIZES[-1]]

    def _failing(self, keys: Sequence[str], static: bool = False, given: set[str] | None = None) -> Group | None:
        """Returns the group of these nodes, if it fails where their operands, or the `given` ones, are inputs.

        Those have the shapes that the whole model infers for them, or with `static` the shapes of their values.
        """
        nodes, operands = [node for key, node in self._nodes.items() if key in keys], self.operands(keys)
        operands = [name for name in operands if given is None or name in given]
        if not operands:
            return Group(nodes, self._part)
        if not (cuts := self._inspector.values(self._part, operands)):
            return None
        case = extract(self._part, results_of(self._part.model.graph), self._types, cuts)
        if not static:
            model = skeleton(case)
            for value in (value for value in model.graph.input if value.name in operands):
                value.type.CopyFrom(self._types.get(value.name, value.type))
            case = rebuilt(case, model)
        return Group(nodes, case) if self._fails(case) else None

    def alone(self) -> Group | None:
        last = [*self._nodes][-1:]
        if group := self._failing(last, static=True):
            return group
        return group._replace(needs_open_dims=True) if (group := self._failing(last)) else None

    def alone_on_its_data(self) -> Group | None:
        """Returns the last node with its data given, if it fails so. Its shapes and indices are still computed."""
        *_, last = self._nodes
        data = {name for name in self.operands([last]) if _is_data(self._types.get(name, onnx.TypeProto()))}
        return self._failing([last], given=data)

    def smallest(self) -> Group | None:
        """Returns a group of which no node can be left out, or None if that takes too many."""
        nearest = self._nearest([*self._nodes])
        sizes = sorted({min(size, len(nearest)) for size in _SIZES})
        group = next(filter(None, (self._failing(nearest[:size]) for size in sizes)), None)
        for key in reversed(nearest[1:]):
            if group and key in (keys := [key_of(node) for node in group.nodes]):
                fewer = self._nearest([other for other in keys if other != key])
                group = (len(fewer) > 1 and self._failing(fewer)) or group
        return group
