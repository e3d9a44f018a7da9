"""Settles a dispute between the two runtimes about a user's model.

The first node at which they part is given to the suite's own NumPy statement of that operator. The runtime that agrees
with the statement wins, provided that the two agree on all the rest once those nodes' results are put in.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from conformance.authoring.operators.definition import Operator
from conformance.authoring.statement import widened
from conformance.core.case import Case, Value
from conformance.core.graph.walk import attributes_of, cone, is_standard, made_by, opset_of, results_of
from conformance.core.skeleton import array_of, extract, skeleton
from conformance.corpus import definitions
from conformance.judging.open_points import open_point
from conformance.judging.oracles import RUNTIMES
from conformance.judging.search import first_diverging
from conformance.judging.tolerance import arrays_in, clearly_differ
from conformance.supervision.outcome import Outcome

Values = list[dict[str, Value]]
"""There is one mapping of names to values per data set."""
_OPERATORS = 4
_BATCH_ELEMENTS, _BATCHES = 1 << 23, 8


@dataclass(frozen=True)
class Ruling:
    node: onnx.NodeProto
    """The runtimes part at this node."""
    winner: str = ""
    """This runtime agrees with the statement. It is empty if the dispute stands."""


@cache
def _definitions() -> dict[str, Operator]:
    families = definitions.load(definitions.bundled_folder())
    return {family.name: family for family in families if isinstance(family, Operator)}


def _stated(node: onnx.NodeProto, model: onnx.ModelProto, operands: list[Value], like: list[Value]) -> list[Value]:
    """Returns the node's results by the suite's statement of its operator. `like` shows their dtypes."""
    opset = (
        opset_of(model) if is_standard(node) else next(o.version for o in model.opset_import if o.domain == node.domain)
    )
    schema = onnx.defs.get_schema(node.op_type, opset, "" if is_standard(node) else node.domain)
    dtypes = [next(arrays_in(value), np.zeros(0)).dtype for value in [*operands[:1], *like]]
    facts: dict[str, Any] = {"version": schema.since_version, "dtype": dtypes[0], "outputs": len(node.output)}
    facts["output_types"] = dtypes[-len(like) :]
    attributes = {name: _plain(value) for name, value in attributes_of(node).items()}
    # A statement takes its leading operands by position, and any others by their names in the schema.
    for split in reversed(range(len(operands) + 1)):
        later = zip((formal.name for formal in schema.inputs[split:]), widened(operands[split:]), strict=False)
        named = attributes | {name: value for name, value in later if value is not None}
        with suppress(TypeError, KeyError, ValueError):
            results = _definitions()[node.op_type].evaluate(widened(operands[:split]), named, facts)
            wanted = [result for result, name in zip(results, node.output, strict=False) if name]
            return [np.asarray(a) if isinstance(b, np.ndarray) else a for a, b in zip(wanted, like, strict=True)]
    raise LookupError(node.op_type)


def _plain(attribute: Any) -> Any:
    if isinstance(attribute, list):
        return [_plain(item) for item in attribute]
    if isinstance(attribute, onnx.TensorProto):
        return numpy_helper.to_array(attribute)
    return attribute.decode() if isinstance(attribute, bytes) else attribute


def _specified(node: onnx.NodeProto, operands: Sequence[Value], results: Sequence[Value]) -> list[Value]:
    """Returns the results with zeros where the spec is silent: in a recurrent layer's Y, past a sequence's end."""
    if node.op_type not in ("RNN", "GRU", "LSTM") or not node.output[0] or len(operands) < 5 or operands[4] is None:
        return list(results)
    batch_first = any(attribute.name == "layout" and attribute.i for attribute in node.attribute)
    live = np.arange(results[0].shape[batch_first])[:, None] < operands[4]
    return [np.where(live.T[:, :, None, None] if batch_first else live[:, None, :, None], results[0], 0), *results[1:]]


class _Dispute:
    def __init__(self, case: Case, ask: Callable[[Case, str], Outcome], shapes: Mapping[str, Sequence[int]]) -> None:
        self._case, self._ask, self._shapes = case, ask, shapes
        self._model = skeleton(case)
        self._nodes = cone(self._model.graph, results_of(self._model.graph))
        self._stored = {tensor.name: tensor for tensor in self._model.graph.initializer}
        self._settled: Values = [{} for _ in case.inputs]
        """Both runtimes are given these values, which the statement has confirmed."""

    def _values(self, runtime: str, names: Sequence[str]) -> Values:
        """Raises LookupError if the runtime does not show them."""
        known = [{**feed, **settled} for feed, settled in zip(self._case.inputs, self._settled, strict=True)]
        stored = {name: array_of(self._case, self._stored[name]) for name in names if name in self._stored}
        asked = [name for name in dict.fromkeys(names) if name and name not in stored and name not in known[0]]
        outcome = self._ask(extract(self._case, asked, {}, self._settled), runtime)
        if outcome.status != "ran":
            raise LookupError(outcome.message)
        pairs = zip(known, outcome.outputs, strict=True)
        return [{**given, **stored, **dict(zip(asked, values, strict=True))} for given, values in pairs]

    def _batches(self) -> Iterator[list[onnx.NodeProto]]:
        """Yields the nodes in order, as many at a time as have results that fit in memory."""
        batch, elements = list[onnx.NodeProto](), 0
        for node in self._nodes:
            if node.op_type != "Constant" and self._settled[0].keys().isdisjoint(node.output):
                batch.append(node)
                elements += sum(math.prod(self._shapes.get(name, ())) for name in node.output)
            if batch and (elements > _BATCH_ELEMENTS or node is self._nodes[-1]):
                yield batch
                batch, elements = [], 0

    def parting_node(self) -> onnx.NodeProto | None:
        """Returns the first node whose results differ between the runtimes, or None if they agree on all."""
        for number, batch in enumerate(self._batches()):
            if number == _BATCHES:
                raise LookupError("the model has too many values to compare")
            first, second = (self._values(name, [n for node in batch for n in made_by(node)]) for name in RUNTIMES)
            if (found := first_diverging(dict(enumerate(map(made_by, batch))), first, second)) is not None:
                return batch[found]
        return None

    def _follows_statement(self, node: onnx.NodeProto, values: Mapping[str, Value]) -> bool:
        """Raises LookupError if the suite has no statement for this node."""
        operands, results = [values.get(name) for name in node.input], [values[name] for name in made_by(node)]
        try:
            stated = _stated(node, self._model, operands, results)
            pairs = zip(_specified(node, operands, stated), _specified(node, operands, results), strict=True)
            return not any(clearly_differ(given, wanted) for wanted, given in pairs)
        except Exception as error:  # a statement is written for the suite's cases, and may not cover this node
            raise LookupError(node.op_type) from error

    def winner_at(self, node: onnx.NodeProto) -> str:
        """Returns the one runtime that computes every node of this operator as stated, and settles their results."""
        alike = [each for each in self._nodes if (each.domain, each.op_type) == (node.domain, node.op_type)]
        seen = {
            name: self._values(name, [n for each in alike for n in (*each.input, *each.output)]) for name in RUNTIMES
        }
        right = [r for r in RUNTIMES if all(self._follows_statement(each, v) for each in alike for v in seen[r])]
        if len(right) != 1 or any(open_point(self._case, each) for each in alike):
            raise LookupError("the statement does not decide")
        for settled, values in zip(self._settled, seen[right[0]], strict=True):
            settled.update({name: values[name] for each in alike for name in made_by(each)})
        return right[0]


def settle(case: Case, ask: Callable[[Case, str], Outcome], shapes: Mapping[str, Sequence[int]]) -> Ruling | None:
    """Returns where the runtimes part and which one is right, or None if no node shows their difference."""
    dispute, nodes, winners = _Dispute(case, ask, shapes), list[onnx.NodeProto](), set[str]()
    with suppress(LookupError):
        while len(nodes) <= _OPERATORS and len(winners) < 2:
            if (node := dispute.parting_node()) is None:
                return Ruling(nodes[0], winners.pop()) if nodes else None
            nodes.append(node)
            winners.add(dispute.winner_at(node))
    return Ruling(nodes[-1]) if nodes else None
