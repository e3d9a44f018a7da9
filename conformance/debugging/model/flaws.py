"""What is wrong with a user's model: a rule of onnx's checker that it breaks, or shapes that it declares wrongly."""

import re
from typing import NamedTuple

import onnx

from conformance.core.case import Case
from conformance.core.graph.edit import copy_of, sort_nodes
from conformance.core.graph.types import dims_of, symbol_sizes
from conformance.core.graph.walk import all_nodes, bodies_of, key_of, opset_of
from conformance.core.skeleton import rebuilt, skeleton
from conformance.core.text import count, one_line
from conformance.failures.compare import fits
from conformance.judging.inspector import Inspector

_WIDTH = 600


class Stale(NamedTuple):
    name: str
    declared: list[int | str | None]
    actual: tuple[int, ...]


def is_unsorted(case: Case) -> bool:
    return any(map(sort_nodes, bodies_of(copy_of(case.model))))


def _complaint(model: onnx.ModelProto, message: str) -> str:
    """Returns the checker's first complaint. That gives a node by its name only, which many do not have."""
    first = re.sub(r"^\w+Error: (\[\w+\] Inference error\(s\): )?", "", message)
    first = " ".join(re.split(r"\n(?=\(op_type:)", first)[0].split())
    if match := re.search(r"node name: #(\d+)#|[Nn]ame: #(\d+)#", first):
        node = all_nodes(model)[int(match[1] or match[2])]
        first = re.sub(r"\(op_type:\w+, node name: #\d+#\): |==> Context: Bad node spec.*|\[\w+Error\] ", "", first)
        name = f"named {node.name!r}" if node.name else f"that gives {key_of(node)!r}"
        return f"at the {node.op_type} node {name}: {re.sub(r'#[0-9]+#', '', first).strip()}"
    return first


def invalidity(case: Case, inspector: Inspector) -> str:
    """Returns the node and the rule, if onnx's full check refuses the model."""
    outcome, unsorted = inspector.ask(case, "checker"), is_unsorted(case)
    if outcome.status == "ran" and not unsorted:
        return ""
    if outcome.status not in ("ran", "refused", "unsupported"):
        return f"onnx's checker fails on the model: {one_line(outcome.message, _WIDTH)}"
    if case.model.ir_version > onnx.IR_VERSION or opset_of(case.model) > onnx.defs.onnx_opset_version():
        return f"the model is newer than the suite's onnx {onnx.__version__}: {one_line(outcome.message, _WIDTH)}"
    numbered = skeleton(case)
    for number, node in enumerate(all_nodes(numbered)):
        node.name = f"#{number}#"
    message = inspector.ask(rebuilt(case, numbered, ()), "checker").message or ("" if unsorted else outcome.message)
    reasons = ["its nodes are not in order"] * unsorted + [_complaint(skeleton(case), message)] * bool(message)
    return f"the model is invalid: {one_line(', and '.join(reasons), _WIDTH)}"


def stale_declarations(case: Case, inspector: Inspector) -> list[Stale]:
    """Returns the values of the main graph whose declared shape a run contradicts, in the order of the nodes."""
    graph, found = skeleton(case).graph, dict[str, Stale]()
    for index, feed in enumerate(case.inputs):
        sizes, shapes = symbol_sizes(graph, feed), inspector.shapes(case, index)
        for value in [*graph.value_info, *graph.output]:
            dims = dims_of(value.type)
            sized = dims and [sizes.get(dim, dim) if isinstance(dim, str) else dim for dim in dims]
            if value.name in shapes and not fits(shapes[value.name], sized):
                found.setdefault(value.name, Stale(value.name, dims or [], shapes[value.name]))
    order = {name: position for position, node in enumerate(graph.node) for name in node.output}
    return sorted(found.values(), key=lambda each: order.get(each.name, -1))


def dims_text(dims: list[int | str | None]) -> str:
    return f"[{', '.join('?' if dim is None else str(dim) for dim in dims)}]"


def stale_warning(stale: list[Stale]) -> str:
    name, declared, actual = stale[0]
    first = f"The first is {name!r}, declared as {dims_text(declared)} and computed as {list(actual)}"
    return f"the model has {count(len(stale), 'stale declared shape')}, as an export at one size can leave. {first}"
