"""Joins a producer to a consumer. It tries their forms in turn, until it has a model whose result the spec settles."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any, TypeVar

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance.authoring import Draw, Example, Operand
from conformance.authoring.operators.schemas import USUAL_OPSET, versions_of
from conformance.core.case import NotApplicable

from .._builder import Graph, Node, Tensor
from ._computers import COMPUTERS
from ._consumers import Use, uses_of
from ._movers import MOVERS
from ._producer import Producer, Recipe, Wanted, leaf

T = TypeVar("T")

PRODUCERS = dict(sorted((MOVERS | COMPUTERS).items()))
"""Each of these operators is a consumer too."""

_MOST_USES, _LARGEST_RESULT = 10, 1000
_NUDGE, _MOST_MAGNIFIED = 1e-4, 4
"""An error of this share in the value between the two may grow so many times. The float budgets allow for that."""
_DISCRETE = ("ArgMax", "Cast", "Equal", "Floor", "Greater", "QuantizeLinear", "TopK")
_MAY_BE_UNIFORM = ("ConstantOfShape", "Shape")


@dataclass(frozen=True)
class Pair:
    """A pair says what one case is about. Its fields are the parts of the id."""

    producer: str
    consumer: str
    operand: int
    axis: str = ""
    """Where both work along an axis, they meet on the "same_axis" or on an "other_axis"."""
    form: str = ""
    """If this is set, the consumer must have the form with this label."""
    cut: int = 0
    """If this is set, the producer must use the recipe at this position."""
    change: str = ""

    @property
    def id(self) -> str:
        labels = filter(
            None, [f"operand{self.operand}", self.axis, self.form, f"cut{self.cut}" * bool(self.cut), self.change]
        )
        return f"models/pair/{self.producer}-{self.consumer}/{'-'.join(labels)}"


def _mixed(items: Sequence[T], pair: Pair) -> list[T]:
    """Returns the plainest first for a plain case. A changed one also tries other forms, by the order of its id."""
    return [items[index] for index in Draw(pair.id).permutation(len(items))] if pair.change else list(items)


def _axes(pair: Pair, producer: Producer, use: Use) -> list[int]:
    """Returns the axes along which the producer may work, the longest first."""
    axes = sorted(range(use.value.ndim), key=lambda axis: -use.value.shape[axis])
    if pair.axis:
        axes = [axis for axis in axes if use.axes and (axis in use.axes) == (pair.axis == "same_axis")]
    if pair.producer == "Unsqueeze":
        return [axis for axis in axes if use.value.shape[axis] == 1][:1]
    return (_mixed(axes, pair) if pair.axis or axes else [0])[:1]


def _attempts(pair: Pair) -> Iterator[tuple[Use, int, Recipe]]:
    producer, is_symbolic = PRODUCERS[pair.producer], pair.change == "symbolic"
    uses = [
        use
        for use in uses_of(pair.consumer, 1 + is_symbolic).get(pair.operand, ())
        if use.value.ndim in producer.ranks and use.dtype in producer.dtypes and pair.form in ("", use.form)
        if use.is_free or use.dtype != "float32" or not producer.rounds
    ]
    best_rank = producer.ranks[0] if isinstance(producer.ranks, tuple) else None
    uses = sorted(_mixed(uses, pair), key=lambda use: (use.dtype != uses[0].dtype, use.value.ndim != best_rank))
    recipes, seen = [producer.recipes[pair.cut]] if pair.cut else _mixed(producer.recipes, pair), set[Any]()
    for use in uses:
        outline = use.dtype, use.value.shape, use.axes, use.is_free or use.value.tobytes()
        if outline not in seen and (axes := _axes(pair, producer, use)):
            seen.add(outline)
            yield from ((use, axes[0], recipe) for recipe in recipes)


def _serves(made: Tensor, wanted: Wanted) -> bool:
    """Says whether the consumer can take what was made. Other values must keep to the domain that its own show."""
    for value, own in zip(made.values, wanted.values, strict=True):
        if (value.shape, value.dtype) != (own.shape, own.dtype) or not (wanted.is_free or np.array_equal(value, own)):
            return False
        if (wanted.is_positive and value.min() <= 0) or (own.dtype == np.int64 and own.all() and not value.all()):
            return False
    return True


def _consume(g: Graph, use: Use, made: Tensor) -> Node:
    version = versions_of(use.operator)[onnx.defs.get_schema(use.operator, USUAL_OPSET).since_version]

    def argument(name: str, given: Sequence[Any]) -> Any:
        if not isinstance(given[0], Operand):
            return float(given[0]) if version.attributes.get(name) == onnx.AttributeProto.FLOAT else given[0]
        return made if given[0] is use.operands[0] else leaf(g, [each.value for each in given], given[0].role != "data")

    inputs = [argument("", given) for given in zip(*(call.positional for call in use.calls), strict=True)]
    named = {name: argument(name, [call.named[name] for call in use.calls]) for name in use.calls[0].named}
    g.append(node := Node(use.operator, inputs, named))
    return node


def _is_steady(g: Graph, node: Node, made: Tensor) -> bool:
    """Says whether a rounding error in the value between the two can neither decide a result nor grow much in it."""
    for index, value in enumerate(made.values):
        step = np.float32(_NUDGE * max(1, abs(value).max()))
        signs = g.draw.among([1, -1], value.shape)
        for nudged in (value + step * signs, value - step * signs):
            operands = {tensor: tensor.values[index] for tensor in node.operands} | {made: np.asarray(nudged)}
            for output, moved in zip(node.outputs, node.evaluate(g.opset, operands.__getitem__), strict=True):
                right = output.values[index]
                size = abs(right) + max(1, abs(right).max()) if right.dtype.kind == "f" else 0
                if not (abs(moved.astype(float) - right) <= _MOST_MAGNIFIED * _NUDGE * size).all():
                    return False
    return True


def _is_telling(pair: Pair, node: Node) -> bool:
    """Says whether the results are ordinary numbers, and not all alike, so that a wrong operand would show."""
    results = [value for output in node.outputs for value in output.values]
    if not all(each.size and (each.dtype.kind != "f" or (abs(each) < _LARGEST_RESULT).all()) for each in results):
        return False
    is_uniform = results[0].size > 1 and (results[0] == results[0].flat[0]).all()
    return not is_uniform or pair.producer in _MAY_BE_UNIFORM or pair.consumer in _MAY_BE_UNIFORM


def _joined(pair: Pair, use: Use, axis: int, recipe: Recipe) -> tuple[Graph, Tensor, Node]:
    """Returns the graph, the value between the two and the consumer's node, or raises if they do not go together."""
    g, role = Graph(Draw(pair.id), USUAL_OPSET, pair.change == "symbolic"), use.operands[0].role
    is_constant = pair.change == "constants" or (role != "data" and pair.change != "inputs")
    wanted = Wanted(g, [operand.value for operand in use.operands], axis, use.is_free, is_constant)
    wanted.require(_serves(made := recipe(g, wanted), wanted))
    wanted.require(_is_telling(pair, node := _consume(g, use, made)))
    if made.dtype.kind == "f" and use.is_free and (PRODUCERS[pair.producer].rounds or use.operator not in _DISCRETE):
        wanted.require(_is_steady(g, node, made))
    wanted.require(pair.change != "symbolic" or any(None in tensor.known_dims for tensor in g.inputs))
    wanted.require(pair.change not in ("constants", "inputs") or made.constant == is_constant == (role == "data"))
    if role == "shape" and not made.constant and pair.producer != "Shape":
        for output in node.outputs:
            output.dims = [None] * len(output.shape)
    return g, made, node


def _read(g: Graph, x: Tensor) -> Tensor:
    return g.Not(x) if x.dtype == bool else g.Neg(x) if x.dtype.itemsize > 1 else x.cast("f32")


def _beside_an_input(g: Graph, x: Tensor) -> Tensor:
    """Returns a constant's sum with an input, since a model without inputs is refused for another reason."""
    x = x if x.dtype.itemsize > 1 else x.cast("f32")
    return x + leaf(g, [g.draw.array(x.shape, x.dtype, -2, 2)], False)


def _in_a_branch(g: Graph, node: Node) -> Example:
    """Returns the model with the consumer inside an If, so that no node of the main graph reads its operand."""
    condition = g.feed([np.array(True)])
    example = g.example(*node.outputs)
    graph, names = example.model.graph, [output.name for output in node.outputs]
    zeros = [numpy_helper.from_array(np.zeros_like(output.values[0])) for output in node.outputs]
    consumer, branches = graph.node.pop(), {}
    for branch in ("then_branch", "else_branch"):
        outputs = [replace(output, name=f"{output.name}_{branch}").declaration() for output in node.outputs]
        nodes = [helper.make_node("Constant", [], [each.name], value=z) for each, z in zip(outputs, zeros, strict=True)]
        consumer.output[:] = [output.name for output in outputs]
        branches[branch] = helper.make_graph([consumer] if branch == "then_branch" else nodes, branch, [], outputs)
    graph.node.append(helper.make_node("If", [condition.name], names, **branches))
    return example


def _example(pair: Pair, g: Graph, made: Tensor, node: Node) -> Example:
    if pair.change == "subgraph":
        return _in_a_branch(g, node)
    results = node.outputs if g.inputs else [_beside_an_input(g, output) for output in node.outputs]
    further = [made] if pair.change == "output" else [_read(g, made)] if pair.change == "shared" else []
    return g.example(*results, *further)


def find(pair: Pair) -> Callable[[], Example] | None:
    """Returns the function that finishes the pair's model, or None if the two operators make none."""
    tries = _MOST_USES * len(PRODUCERS[pair.producer].recipes)
    for attempt in itertools.islice(_attempts(pair), tries):
        # NumPy raises these where a recipe meets a shape that it does not fit, as does a result that rounding decides.
        with suppress(NotApplicable, ValueError, IndexError), np.errstate(all="ignore"):
            return cache(partial(_example, pair, *_joined(pair, *attempt)))
    return None
