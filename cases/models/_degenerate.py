"""Optimizer patterns in which one node in turn does nothing, broadcasts to a larger shape, or meets an empty tensor.

The dims are equal where the pattern allows it, so that a wrong rewrite still runs and shows in the values.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from conformance.authoring import Draw, Example, element_type, family, is_float, limits
from conformance.core.case import NotApplicable

from ._builder import END, SIZES, Graph, Node, Tensor

Edit = Callable[[Graph, Node], None]
"""An edit changes a node before it is computed, or raises `NotApplicable`."""

_MOST_NODES = 32
_LARGEST_EQUAL_SIZE, _USUAL_EQUAL_SIZE = 8, 4
_LARGEST_GROWTH = 16
"""An edit that lets a result grow by more has divided by a sum that cancels, where rounding decides the value."""


def _first(node: Node) -> Tensor:
    return node.operands[0]


def _fill(g: Graph, node: Node, values: Mapping[int, Any]) -> None:
    """Gives the initializers at these positions other values. At least one of them must change."""
    changed = False
    for position, old in enumerate(node.inputs):
        if position in values and old in g.constants:
            new = np.broadcast_to(values[position], old.shape).astype(old.dtype)
            changed |= not np.array_equal(new, old.values[0])
            node.inputs[position] = g.constant(new)
    if not changed:
        raise NotApplicable


def _constants(*values: Any) -> Edit:
    return partial(_fill, values={position: value for position, value in enumerate(values) if value is not None})


def _named(values: Callable[[Tensor], Mapping[str, Any]]) -> Edit:
    """Sets attributes, which may depend on the node's first input."""

    def edit(g: Graph, node: Node) -> None:
        new = values(_first(node))
        if all(node.named.get(name) == value for name, value in new.items()):
            raise NotApplicable
        node.named |= new

    return edit


def _parameters(values: Callable[[Tensor], Mapping[str, Any]]) -> Edit:
    """Replaces all but the first input with the named ones."""

    def edit(g: Graph, node: Node) -> None:
        node.inputs = node.inputs[:1]
        node.named = {name: value for name, value in node.named.items() if not isinstance(value, Tensor)}
        node.named |= {name: g.constant(value) for name, value in values(_first(node)).items()}

    return edit


def _unit_matrix(g: Graph, node: Node) -> None:
    shape = node.operands[1].shape
    if len(shape) != 2 or shape[0] != shape[1]:
        raise NotApplicable
    _fill(g, node, {1: np.eye(shape[0])})


def _unit_window(g: Graph, node: Node) -> None:
    node.named = {"kernel_shape": [1] * (len(_first(node).shape) - 2)}


def _single_input(g: Graph, node: Node) -> None:
    node.inputs = node.inputs[:1]


def _unit_factors(g: Graph, node: Node) -> None:
    node.named |= {"alpha": 1.0, "beta": 1.0}
    _fill(g, node, {2: 0})


def _sliced_to(end: int, g: Graph, node: Node) -> None:
    node.inputs[1:] = g.constant([0]), g.constant([end]), node.inputs[3]


_NEUTRAL: dict[str, Edit] = {
    **dict.fromkeys(("Add", "Sub"), _constants(0, 0)),
    **dict.fromkeys(("Mul", "Div"), _constants(1, 1)),
    **dict.fromkeys(("Pow", "PRelu"), _constants(None, 1)),
    **dict.fromkeys(("Conv", "ConvTranspose"), _constants(None, None, 0)),
    **dict.fromkeys(("BatchNormalization", "LayerNormalization"), _constants(None, 1, 0, 0, 1)),
    **dict.fromkeys(("MaxPool", "AveragePool"), _unit_window),
    **dict.fromkeys(("Concat", "Sum"), _single_input),
    "Max": _constants(None, -np.inf),
    "Min": _constants(None, np.inf),
    "MatMul": _unit_matrix,
    "Gemm": _unit_factors,
    "Slice": partial(_sliced_to, END),
    "Transpose": _named(lambda x: {"perm": list(range(len(x.shape)))}),
    "Cast": _named(lambda x: {"to": element_type(x.dtype)}),
    "LeakyRelu": _named(lambda x: {"alpha": 1.0}),
    "Reshape": _parameters(lambda x: {"shape": x.shape}),
    "Expand": _parameters(lambda x: {"shape": x.shape}),
    "Pad": _parameters(lambda x: {"pads": [0, 0] * len(x.shape)}),
    "Resize": _parameters(lambda x: {"scales": [1.0] * len(x.shape)}),
    "Clip": _parameters(lambda x: dict(zip(("min", "max"), np.array(limits(x.dtype), x.dtype), strict=True))),
}


def _broadcast(size: int, g: Graph, node: Node) -> None:
    """Gives an initializer, or else a graph input, a leading dim of this size that the other operands lack.

    That is the first axis if all have a 1 there and the size is not 1, and else a new axis.
    """
    operands = node.operands
    old = next((x for leaves in (g.constants, g.inputs) for x in reversed(operands) if x in leaves), None)
    core = 2 if node.operator == "MatMul" else 0
    if old is None or min(len(x.shape) for x in operands) < core:
        raise NotApplicable
    rank = max(len(x.shape) for x in operands)
    if size == 1 or rank == core or any(len(x.shape) == rank and x.shape[0] != 1 for x in operands):
        rank += 1
    value = old.values[0].reshape((1,) * (rank - len(old.shape)) + old.shape).repeat(size, 0)
    position = len(operands) - 1 - operands[::-1].index(old)
    node.inputs[position] = g.constant(value) if old.constant else g.feed([value])


def _empty_part(g: Graph, node: Node) -> None:
    empty = _first(node).values[0].take([], node.named["axis"])
    node.inputs.insert(1, g.constant(empty))


_BROADCASTING = ("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max", "Sum", "Where", "MatMul")
_EDITS: dict[str, Mapping[str, Edit]] = {
    "neutral": _NEUTRAL,
    "wider": dict.fromkeys(_BROADCASTING, partial(_broadcast, 3)),
    "deeper": dict.fromkeys(_BROADCASTING, partial(_broadcast, 1)),
    "emptied": {
        **dict.fromkeys(_BROADCASTING, partial(_broadcast, 0)),
        "Slice": partial(_sliced_to, 0),
        "Concat": _empty_part,
    },
}
_SINGLE_ITEM = {"N": (1, 1), "M": (1, 1)}
_EMPTY_INPUTS = {
    "empty_batch": {"N": (0, 0), "M": (0, 0)},
    "empty_length": {"T": (0, 0)},
    "empty_later": {"N": (2, 0), "M": (3, 0)},
}
"""These change no node. The last has symbolic dims, and is empty in its second data set."""


def _still_fits(node: Node, usual: Node) -> bool:
    """Says whether an earlier edit has left the node valid. NumPy also takes mixed types, and a bias of any rank."""
    if [x.dtype for x in node.operands] != [x.dtype for x in usual.operands]:
        return node.operator == "Cast"
    ranks, usual_ranks = ([len(x.shape) for x in each.operands[1:]] for each in (node, usual))
    return node.operator in _BROADCASTING or ranks == usual_ranks


class _EditedGraph(Graph):
    position: int | str = ""
    edits: Mapping[str, Edit]
    usual: Sequence[Node]
    """These are the nodes without the edit."""

    def append(self, node: Node) -> None:
        if len(self.nodes) == self.position:
            self.edits[node.operator](self, node)
        elif not _still_fits(node, self.usual[len(self.nodes)]):
            raise NotApplicable
        super().append(node)


def _results(build: Callable[[Graph], Any], g: Graph) -> list[Tensor]:
    """Builds the pattern, and removes from the graph what its results do not need."""
    made = build(g)
    results = made if isinstance(made, list) else [made]
    needed = set(results)
    for node in reversed(g.nodes):
        needed.update(node.operands if needed.intersection(node.outputs) else ())
    g.nodes = [node for node in g.nodes if needed.intersection(node.outputs)]
    g.inputs, g.constants = ([x for x in leaves if x in needed] for leaves in (g.inputs, g.constants))
    return results


def _peak(tensors: Sequence[Tensor]) -> float:
    floats = [value for tensor in tensors for value in tensor.values if is_float(value.dtype)]
    return float(np.max([np.abs(value).max(initial=1) for value in floats], initial=1))


def _makes_values_from_nothing(node: Node) -> bool:
    """Says whether the node reduces over an empty axis, for which the spec often gives no result."""
    if node.operator in ("Concat", "MatMul", "Gemm", "Shape"):
        return False
    return not _first(node).values[-1].size and bool(node.outputs[0].values[-1].size)


class _Variants:
    """The variants of one pattern. Whether one exists is found by building it."""

    def __init__(
        self, name: str, build: Callable[..., Any], forms: Mapping[str, Mapping[str, Any]], opset: int
    ) -> None:
        self._name, self._opset = name, opset
        self._builds = {form: partial(build, **given) for form, given in {"": {}, **forms}.items()}
        self._usual = cache(self._build_usual)

    def _build_usual(self, form: str) -> tuple[Graph, list[Tensor]]:
        g = Graph(Draw(f"{self._name}/{form}"), self._opset, symbolic=not form)
        made = self._builds[form](g)
        return g, made if isinstance(made, list) else [made]

    def _operators(self, form: str) -> list[str]:
        return [node.operator for node in self._usual(form)[0].nodes]

    def _sizes(self, change: str) -> list[dict[str, tuple[int, int]]]:
        """Returns the sizes to try: each symbol as large as the input's fixed dims, then 2, then as usual."""
        fixed = [dim for dim in self._usual("")[0].inputs[0].dims or () if isinstance(dim, int)]
        equal = max((dim for dim in fixed if dim <= _LARGEST_EQUAL_SIZE), default=_USUAL_EQUAL_SIZE)
        own = _EMPTY_INPUTS.get(change) or (_SINGLE_ITEM if change in ("wider", "emptied") else {})
        return [*(dict.fromkeys(SIZES, (size, size)) | own for size in (equal, 2)), own]

    def build(self, form: str, change: str, node: int | str) -> tuple[Graph, list[Tensor]] | None:
        for sizes in self._sizes(change):
            draw = Draw(f"{self._name}/{form}/{change}/{node}")
            g = _EditedGraph(draw, self._opset, change == "empty_later", **sizes)
            g.position, g.edits, g.usual = node, _EDITS.get(change, {}), self._usual(form)[0].nodes
            try:
                results = _results(self._builds[form], g)
            except NotApplicable:
                return None
            except (ValueError, IndexError):  # The shapes no longer fit.
                continue
            tame = _peak(results) <= _LARGEST_GROWTH * _peak(self._usual(form)[1])
            is_empty = any(not x.values[-1].size for x in g.inputs) or change not in _EMPTY_INPUTS
            if tame and is_empty and g.inputs and not any(map(_makes_values_from_nothing, g.nodes)):
                return g, results
        return None

    def exists(self, row: Mapping[str, Any]) -> bool:
        """Another form than the plain one has variants only at the nodes whose operator differs from that one's.

        An empty operand of a broadcasting operator is left to the plain form, to keep the cases few.
        """
        form, change, node = row.values()
        if (change in _EMPTY_INPUTS) != (node == ""):
            return False
        if node == "":
            return not form and self.build(form, change, node) is not None
        operators = self._operators(form)
        if node >= len(operators) or operators[node] not in _EDITS[change]:
            return False
        as_in_plain = self._operators("")[node : node + 1] == [operators[node]]
        if form and (as_in_plain or (change == "emptied" and operators[node] in _BROADCASTING)):
            return False
        return self.build(form, change, node) is not None


def degenerate_family(name: str, build: Callable[..., Any], forms: Mapping[str, Mapping[str, Any]], opset: int) -> None:
    variants = _Variants(name, build, forms, opset)

    @family(
        f"models/degenerate/{name}",
        form=("", *forms),
        change=(*_EDITS, *_EMPTY_INPUTS),
        node=("", *range(_MOST_NODES)),
        where=variants.exists,
        pr=False,
    )
    def example(draw: Draw, form: str, change: str, node: int | str) -> Example:
        built = variants.build(form, change, node)
        assert built
        return built[0].example(*built[1])
