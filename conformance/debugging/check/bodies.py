"""Opening a node that has a body: a function call, an If, a Loop or a Scan."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from conformance.core.case import Case, Value
from conformance.core.graph.edit import add_initializer, refill
from conformance.core.graph.types import type_of
from conformance.core.graph.walk import (
    function_key,
    functions_of,
    is_standard,
    made_by,
    opset_of,
    results_of,
    subgraphs_of,
)
from conformance.core.skeleton import extract, rebuilt, skeleton
from conformance.judging.inspector import Inspector

_DATA_SETS = 2


def _in_place(inspector: Inspector, part: Case, body: onnx.GraphProto, given: Mapping[str, Value]) -> Case:
    """Returns the part with the body in its last node's place. The body's inputs get the `given` values."""
    model, known = skeleton(part), inspector.inferred(skeleton(part))
    graph, made = model.graph, {name for node in body.node for name in made_by(node)}
    del graph.node[-1]
    graph.node.extend(body.node)
    graph.initializer.extend(body.initializer)
    graph.value_info.extend(body.value_info)
    for name, value in given.items():
        declared = type_of(value)
        graph.input.add(name=name, type=declared if declared.WhichOneof("value") else known.get(name))
    outputs = [name for name in dict.fromkeys(results_of(body)) if name in made]
    refill(graph.output, (onnx.ValueInfoProto(name=name) for name in outputs))
    model.ir_version = max(model.ir_version, 4)
    untyped = rebuilt(part, model, [{**feed, **given} for feed in part.inputs])
    return extract(untyped, outputs, inspector.types(untyped))


def _stacked(inspector: Inspector, part: Case, names: list[str]) -> list[Value]:
    """Returns the values that these inputs of the last node's body have over all its turns, stacked."""
    model = skeleton(part)
    node = model.graph.node[-1]
    body, stacked = subgraphs_of(node)[0], [f"{name}/turns" for name in names]
    for name in names:
        body.node.append(helper.make_node("Identity", [name], [f"{name}/turn"]))
        body.output.add(name=f"{name}/turn")
    for attribute in (each for each in node.attribute if each.name.startswith("scan_output_")):
        attribute.ints.extend([0] * len(names))
    node.output.extend(stacked)
    values = inspector.values(rebuilt(part, model), stacked)
    return list(values[0].values()) if values else []


def _carried(inspector: Inspector, part: Case, turns: int) -> list[Value]:
    """Returns what the last node, a Loop, carries after so many turns. These values may change in shape or length."""
    model = skeleton(part)
    node = model.graph.node[-1]
    node.input[0] = add_initializer(model, np.array(turns, np.int64), "turns/so_far")
    node.output[:] = [name or f"unused/{position}" for position, name in enumerate(node.output)]
    del model.graph.output[:], model.graph.value_info[:]
    values = inspector.values(rebuilt(part, model), node.output[: len(node.input) - 2])
    return list(values[0].values()) if values else []


def _turns(inspector: Inspector, part: Case, node: onnx.NodeProto) -> Iterator[dict[str, Value]]:
    """Yields the values of the body's inputs in the first turn, the second and the last."""
    names = [value.name for value in subgraphs_of(node)[0].input]
    stacked = _stacked(inspector, part, names if node.op_type == "Scan" else names[:1])
    turns = len(stacked[0]) if stacked else 0
    for turn in sorted({0, 1, turns - 1} & set(range(turns))):
        values = [np.array(each[turn]) for each in stacked]
        if node.op_type == "Loop":
            values += [np.array(True), *_carried(inspector, part, turn)]
        if len(values) == len(names):
            yield dict(zip(names, values, strict=True))


def opened(inspector: Inspector, part: Case) -> Iterator[Case]:
    """Yields the part with a body of its last node in that node's place: each branch, or some turns of a loop."""
    node = skeleton(part).graph.node[-1]
    if function_key(node) in functions_of(part.model):
        if model := inspector.transformed(skeleton(part), "inline"):
            yield rebuilt(part, model)
    elif is_standard(node) and node.op_type == "If":
        yield from (_in_place(inspector, part, branch, {}) for branch in subgraphs_of(node))
    elif is_standard(node) and (node.op_type == "Loop" or (node.op_type == "Scan" and opset_of(part.model) > 8)):
        for one in (replace(part, inputs=(feed,)) for feed in part.inputs[:_DATA_SETS]):
            yield from (
                _in_place(inspector, one, subgraphs_of(node)[0], given) for given in _turns(inspector, one, node)
            )
