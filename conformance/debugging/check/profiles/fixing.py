"""Rewriting a model so that it breaks fewer of a profile's rules, and computes the same."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
import onnx
from onnx import helper

from conformance.core.graph.edit import add_initializer, copy_of, prune, refill
from conformance.core.graph.walk import all_nodes
from conformance.debugging.check.profiles.facts import Facts
from conformance.debugging.check.profiles.rules import Flag, Profile, breaches, flags
from conformance.debugging.check.profiles.static_view import Shape, StaticView, inferred, label
from conformance.debugging.check.profiles.targets import constant_target, shape_values

_Nodes = list[onnx.NodeProto]
_Origin = tuple[str, str]
"""This pairs a rewrite with the first output of the node that it was applied to."""


@dataclass(frozen=True)
class Fixed:
    model: onnx.ModelProto
    changes: list[str]
    """The list is empty if the model is unchanged."""
    left: list[Flag]
    """These flags could not be cured."""


class _Editor:
    """Each rewrite gives the nodes that replace one, or None where it cannot."""

    def __init__(self, model: onnx.ModelProto, profile: Profile, barred: set[_Origin]) -> None:
        self.model: onnx.ModelProto = copy_of(model)
        self.done: Counter[str] = Counter()
        self.added: dict[str, _Origin] = {}
        """This maps the name of each new node to the rewrite that made it."""
        self._profile, self._barred, self._origin = profile, barred, ("", "")
        self._graph = StaticView(self.model)
        self._sizes: dict[str, np.ndarray] = {}
        self._lifted: dict[tuple[str, int], str] = {}
        graph = model.graph
        self._taken = {name for node in all_nodes(model) for name in (node.name, *node.input, *node.output)}
        self._taken |= {v.name for values in (graph.input, graph.initializer, graph.value_info) for v in values}

    def _name(self, stem: str) -> str:
        name = next(name for n in count(1) if (name := stem if n == 1 else f"{stem}{n}") not in self._taken)
        self._taken.add(name)
        return name

    def _constant(self, stem: str, value: np.ndarray) -> str:
        return add_initializer(self.model, value, self._name(stem))

    def _node(self, op_type: str, inputs: Sequence[str], output: str) -> onnx.NodeProto:
        name = self._name(f"{output}_{op_type}")
        self.added[name] = self._origin
        return helper.make_node(op_type, inputs, [output], name)

    def _reshape(self, name: str, sizes: Sequence[int], output: str) -> onnx.NodeProto:
        return self._node("Reshape", [name, self._constant(f"{output}_shape", np.array(sizes, np.int64))], output)

    def fold_target(self, node: onnx.NodeProto) -> _Nodes | None:
        if node.input[1] not in self._sizes:
            return None
        target = self._sizes[node.input[1]].tolist()
        sizes = constant_target(target, self._graph.shape(node.input[0]) or [])
        if sizes is None or (0 in target and any(a.name == "allowzero" and a.i for a in node.attribute)):
            return None
        constant = self._constant(f"{node.output[0]}_shape", np.array(sizes, np.int64))
        return [helper.make_node("Reshape", [node.input[0], constant], node.output, node.name)]

    def drop_allowzero(self, node: onnx.NodeProto) -> _Nodes | None:
        """The attribute only says what a 0 in the target means."""
        target = self._graph.value(node.input[1])
        return (
            None if target is None or 0 in target else [helper.make_node("Reshape", node.input, node.output, node.name)]
        )

    def pool(self, node: onnx.NodeProto) -> _Nodes | None:
        """Rewrites a mean over height and width as a GlobalAveragePool."""
        facts, x, output = Facts(node, self._graph), node.input[0], node.output[0]
        if (
            facts.rank != 4
            or set(facts.reduced_axes or ()) != {-2, -1}
            or getattr(self._graph.dtype(x), "kind", "") != "f"
        ):
            return None
        if facts["keepdims"]:
            return [self._node("GlobalAveragePool", [x], output)]
        pooled = self._name(f"{output}_pooled")
        return [self._node("GlobalAveragePool", [x], pooled), self._node("Flatten", [pooled], output)]

    def add_negated(self, node: onnx.NodeProto) -> _Nodes | None:
        """Rewrites a - b as a + -1 * b, which is the same to the bit."""
        (a, b), (output,) = node.input, node.output
        dtype, shape = self._graph.dtype(b), self._graph.shape(b)
        if dtype is None or dtype.kind != "f":
            return None
        if (value := self._graph.value(b)) is not None:
            return [self._node("Add", [a, self._constant(f"{b}_negated", np.asarray(-value))], output)]
        channels = shape[1] if shape and len(shape) > 1 else None
        dims = [1, channels, *[1] * (len(shape or ()) - 2)] if isinstance(channels, int) else []
        factor, negated = self._constant("minus_one", np.full(dims, -1, dtype)), self._name(f"{b}_negated")
        return [self._node("Mul", [b, factor], negated), self._node("Add", [a, negated], output)]

    def lift(self, node: onnx.NodeProto) -> _Nodes | None:
        """[N, C] becomes [N, C, 1, 1], so that a constant along the second axis is one per channel."""
        shapes = [shape for name in node.input if (shape := self._graph.shape(name)) is not None and 0 not in shape]
        rank = max(map(len, shapes), default=5)
        if len(shapes) < len(node.input) or rank > 4:
            return None
        ones: Shape = [1] * 4
        targets = [(ones[: max(rank, 2) - len(shape)] + shape + ones)[:4] for shape in shapes]
        sizes = [found for pair in zip(targets, shapes, strict=True) if (found := constant_target(*pair)) is not None]
        if len(sizes) < len(shapes):
            return None
        before = []
        for name, shape, dims in zip(node.input, shapes, sizes, strict=True):
            if len(shape) == 4 or (name, rank) in self._lifted:
                continue
            if (value := self._graph.value(name)) is not None:
                self._lifted[name, rank] = self._constant(f"{name}_4d", value.reshape(dims))
            else:
                self._lifted[name, rank] = self._name(f"{name}_4d")
                before.append(self._reshape(name, dims, self._lifted[name, rank]))
        inputs, output = [self._lifted.get((name, rank), name) for name in node.input], node.output[0]
        if rank == 4:
            return [*before, helper.make_node(node.op_type, inputs, [output], node.name)]
        wide = self._lifted[output, rank] = self._name(f"{output}_4d")
        back = self._reshape(wide, [-1] if rank == 1 else [0] * rank, output)
        return [*before, helper.make_node(node.op_type, inputs, [wide], label(node)), back]

    def _wanting(self, fix: str) -> set[str]:
        self._graph = StaticView(self.model)
        return {node.output[0] for node, rule, _ in breaches(self._graph, self._profile) if rule.fix == fix}

    def apply(self, fix: str, rewrite: Callable[[onnx.NodeProto], _Nodes | None]) -> bool:
        """Rewrites each node that breaks a rule with this fix. Before opset 7, broadcasting was another thing."""
        wanting, before = self._wanting(fix), self.done[fix]
        if not wanting or self._graph.opset < 7:
            return False
        self._sizes, nodes = shape_values(self._graph), []
        for node in self.model.graph.node:
            self._origin = fix, next(iter(node.output), "")
            new = rewrite(node) if self._origin[1] in wanting and self._origin not in self._barred else None
            self.done[fix] += new is not None
            nodes += new or [node]
        if self.done[fix] > before:
            refill(self.model.graph.node, nodes)
            prune(self.model.graph, self.model.graph.input)
        return self.done[fix] > before

    def store_shapes(self) -> None:
        if wanting := self._wanting("shapes"):
            refill(self.model.graph.value_info, inferred(self.model).value_info)
            self.done["shapes"] = len(wanting - self._wanting("shapes"))


_CHANGES = {
    "target": "made the target of {} Reshape constant",
    "allowzero": "dropped allowzero from {} Reshape",
    "pool": "rewrote {} ReduceMean as GlobalAveragePool",
    "negate": "rewrote {} Sub as Add of the negated operand",
    "lift": "lifted {} Add or Mul to 4-D",
    "shapes": "stored the inferred shapes, which {} of the nodes needed",
}


def fix(model: onnx.ModelProto, profile: Profile) -> Fixed:
    """Applies the profile's rewrites, except those that would add a node that it refuses."""
    barred: set[_Origin] = set()
    while True:
        editor = _Editor(model, profile, barred)
        while editor.apply("target", editor.fold_target):
            pass  # each constant target lets inference see further
        editor.apply("allowzero", editor.drop_allowzero)
        editor.apply("pool", editor.pool)
        editor.apply("negate", editor.add_negated)
        editor.apply("lift", editor.lift)
        editor.store_shapes()
        left = flags(editor.model, profile)
        if not (harmful := {editor.added[flag.node] for flag in left if flag.node in editor.added}):
            changes = [text.format(editor.done[name]) for name, text in _CHANGES.items() if editor.done[name]]
            return Fixed(editor.model if changes else model, changes, left)
        barred |= harmful
