"""Passes on If, Loop and Scan."""

from collections.abc import Iterator
from itertools import product

import numpy as np
import onnx
from onnx import helper

from conformance.core.case import Case
from conformance.core.graph.edit import redirect
from conformance.core.graph.walk import all_nodes, key_of, results_of, subgraphs_of
from conformance.debugging.reduce.draft import Draft
from conformance.debugging.reduce.reduction import Reduction


def _carried(node: onnx.NodeProto) -> tuple[int, int, int]:
    """Returns how many values go round, and the first one's position among the inputs and the body's results."""
    if node.op_type == "Loop":
        return len(node.input) - 2, 2, 1
    scanned = next((a.i for a in node.attribute if a.name == "num_scan_inputs"), len(node.input))
    return len(node.input) - scanned, 0, 0


def _first_turn(draft: Draft, node: onnx.NodeProto, body: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Returns nodes that give the body's inputs their first values, and then the body's own."""
    names, (count, start, _) = [value.name for value in body.input], _carried(node)
    for name, value in zip(names[:start], [np.array(0, np.int64), np.array(True)], strict=False):
        draft.add_constant(value, name)
    pairs = list(zip(names, node.input, strict=False))[start:]
    redirect(body, dict(pairs[:count]))
    first = draft.add_constant(np.array(0, np.int64))
    draft.graph.initializer.extend(body.initializer)
    return [*(helper.make_node("Gather", [whole, first], [item]) for item, whole in pairs[count:]), *body.node]


def _hoisted(reduction: Reduction, key: str) -> Iterator[Case]:
    nodes = {key_of(node): node for node in reduction.best.model.graph.node}
    for index, all_results in product(range(len(subgraphs_of(nodes[key])) if key in nodes else 0), (False, True)):
        draft = reduction.draft()
        node = next(node for node in draft.graph.node if key_of(node) == key)
        body = subgraphs_of(node)[index]
        nodes_inside = _first_turn(draft, node, body)
        results = dict(zip(node.output, results_of(body)[_carried(node)[2] :], strict=False))
        draft.splice({key: nodes_inside})
        redirect(draft.graph, results)
        outputs = [results.get(name, name) for name in results_of(draft.graph)]
        draft.set_outputs([*outputs, *(results.values() if all_results else ())])
        yield draft.pruned()


def hoist(reduction: Reduction) -> None:
    """Puts a branch, or one turn of a loop, in the place of its node."""
    for key in [key_of(node) for node in reduction.best.model.graph.node if subgraphs_of(node)]:
        reduction.first(_hoisted(reduction, key))


def _without_result(reduction: Reduction, name: str) -> Case | None:
    draft = reduction.draft()
    node = next((node for node in all_nodes(draft.model) if name in node.output), None)
    if node is None or len(node.output) < 2:
        return None
    position, (count, start, first_result) = list(node.output).index(name), _carried(node)
    for body in subgraphs_of(node):
        del body.output[first_result + position]
        if position < count:  # it keeps its first value
            redirect(body, {body.input[start + position].name: node.input[start + position]})
            del body.input[start + position], node.input[start + position]
    del node.output[position]
    draft.set_outputs([output for output in results_of(draft.graph) if output != name])
    return draft.pruned()


def drop_results(reduction: Reduction) -> None:
    nodes = [node for node in all_nodes(reduction.best.model) if node.op_type in ("If", "Loop", "Scan")]
    for name in [name for node in nodes if not node.domain for name in node.output if name]:
        reduction.attempt(_without_result(reduction, name))
