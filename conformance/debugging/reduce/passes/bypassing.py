"""Taking nodes out of the middle of a graph, a subgraph or a function."""

from collections.abc import Iterator, Mapping, Sequence

import onnx
from onnx import helper

from conformance.core.case import Case
from conformance.core.graph.edit import redirect
from conformance.core.graph.walk import Body, all_nodes, bodies_of, key_of, made_by, reads, results_of, runtime_inputs
from conformance.debugging.reduce.dataflow import data_nodes
from conformance.debugging.reduce.reduction import Reduction


def _bypassed(reduction: Reduction, sources: Mapping[str, str]) -> Case | None:
    """Returns the case in which each source is read instead of its value."""
    made = {name for node in all_nodes(reduction.best.model) for name in node.output}
    final = {name: source for name, source in sources.items() if name in made}
    if not final:
        return None
    draft = reduction.draft()
    for name in final:
        while final[name] in final:
            final[name] = final[final[name]]
    for body in bodies_of(draft.model):
        redirect(body, final)
        local = {name: node for node in body.node for name in made_by(node)}
        if body is draft.graph:
            outputs = [final.get(name, name) for name in results_of(body)]
            draft.set_outputs([name for name in outputs if name in local])
            continue
        for position, name in enumerate(results_of(body)):
            if name in final and name in local:
                _return_instead(body, position, final[name], local)
    return draft.pruned()


def _return_instead(body: Body, position: int, source: str, local: Mapping[str, onnx.NodeProto]) -> None:
    results = results_of(body)
    if source not in local or source in results:
        local[results[position]].CopyFrom(helper.make_node("Identity", [source], [results[position]]))
    elif isinstance(body, onnx.FunctionProto):
        body.output[position] = source
    else:
        body.output[position].name = source


def _twins(reduction: Reduction) -> tuple[dict[str, str], dict[str, str]]:
    """Maps values to an operand that looks like them, and to the first value that does.

    Data looks alike in dtype and shape, and a shape computation in content too.
    """
    graph, trace = reduction.best.model.graph, reduction.trace
    data = set(data_nodes(graph))
    looks: dict[str, object] = {}
    for node in [None, *graph.node]:
        for name in made_by(node) if node else [value.name for value in runtime_inputs(graph)]:
            content = () if node is None or key_of(node) in data else trace.content(name)
            if (shape := trace.shape(name)) is not None and content is not None:
                looks[name] = trace.values[name][0].dtype, tuple(shape), tuple(content)
    firsts = {look: name for name, look in reversed(looks.items())}
    operands = {
        name: operand
        for node in graph.node
        for name in node.output
        for operand in reversed(node.input)
        if name in looks and looks.get(operand) == looks[name]
    }
    return operands, {name: firsts[look] for name, look in looks.items() if firsts[look] != name}


def _single_steps(reduction: Reduction, key: str, twin: str | None) -> Iterator[Case | None]:
    """An operand will do even if its shape differs, and so will that of an operand: a Cast and its way back."""
    nodes = {name: node for node in all_nodes(reduction.best.model) for name in made_by(node)}
    if key in nodes:
        operands = [name for name in nodes[key].input if name]
        further = [name for operand in operands if operand in nodes for name in nodes[operand].input[:1]]
        for source in dict.fromkeys([*([twin] if twin else []), *operands, *further]):
            yield _bypassed(reduction, {key: source})


def bypass(reduction: Reduction) -> None:
    def in_halves(sources: Mapping[str, str]) -> None:
        def edit(names: Sequence[str]) -> Case | None:
            return _bypassed(reduction, {name: sources[name] for name in names})

        reduction.in_halves(list(sources), edit)

    in_halves(_twins(reduction)[0])
    for body in bodies_of(reduction.best.model)[1:]:  # nothing is known of the values in there
        read = {name for node in body.node for name in reads(node)} | set(results_of(body))
        in_halves({key_of(n): n.input[0] for n in body.node if any(n.input[:1]) and key_of(n) in read})
    twins = _twins(reduction)[1]
    for key in reversed([name for node in all_nodes(reduction.best.model) for name in made_by(node)]):
        reduction.first(_single_steps(reduction, key, twins.get(key)))
