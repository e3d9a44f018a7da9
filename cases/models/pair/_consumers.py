"""The consumers are the nodes of the operators' own definitions, at the usual opset."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from conformance.authoring import Call, Operand
from conformance.core.case import NotApplicable

from .._evaluation import definitions

_SIZES = ({"A": 2, "B": 5, "C": 6}, {"A": 3, "B": 7, "C": 6})
"""These are the letters' sizes in the two data sets. They leave room for uneven pieces along most axes."""
_LETTERS_OF_ONE = ("", "C", "B", "A")
_ABOUT_VALUES = ("values", "extreme", "large", "result", "epsilon", "stash", "stash_type", "to", "scale", "types")
"""These dimensions of a definition choose special values or rare types, which a producer would not keep."""

_ON_ANY_DTYPE = """Cast Concat Expand Flatten Gather GatherElements GatherND Reshape ScatterElements ScatterND Shape
Slice Split Squeeze Tile Transpose Unsqueeze"""
_TAKE = {
    "i64": f"{_ON_ANY_DTYPE} Add Clip CumSum Div Equal Greater Max Min Mul Neg Pad Range ReduceMax ReduceSum Sub Where",
    "bool": f"{_ON_ANY_DTYPE} And Equal Not",
    "u8": f"{_ON_ANY_DTYPE} DequantizeLinear MaxPool Pad",
}
"""These operators get each dtype besides float32. No value of a producer makes them overflow or round."""
_CONTROLS = {
    **dict.fromkeys(("Gather", "GatherElements", "GatherND", "ScatterElements", "ScatterND"), (1,)),
    **dict.fromkeys(("Resize", "QuantizeLinear", "DequantizeLinear"), (1, 2)),
    "Range": (0, 1, 2),
}
"""The operands at these positions must keep their values, as all shape-like ones must."""
_DEFAULT_AXES = {
    **dict.fromkeys(("Gather", "GatherElements", "ScatterElements", "Split", "ArgMax"), 0),
    **dict.fromkeys(("Softmax", "TopK", "LayerNormalization", "MatMul", "Resize"), -1),
    **dict.fromkeys(("Flatten", "BatchNormalization"), 1),
}
_MOST_VARIADIC, _LARGEST_FLOAT = 2, 1000


@dataclass(frozen=True)
class Use:
    """A use is a node of the consumer, with the position of the operand that a producer is to make."""

    operator: str
    form: str
    """This is the label of the definition that gives the node."""
    position: int
    calls: Sequence[Call]
    """There is one for each data set."""
    operands: Sequence[Operand]
    """This is the operand in each call."""
    axes: tuple[int, ...]
    """The node works along these axes of the operand."""

    @property
    def value(self) -> np.ndarray:
        return self.operands[0].value

    @cached_property
    def dtype(self) -> str:
        return self.value.dtype.name

    @property
    def is_free(self) -> bool:
        """Says whether other values would serve as well."""
        return self.operands[0].role != "shape" and self.position not in _CONTROLS.get(self.operator, ())


def _axes(operator: str, call: Call) -> list[int]:
    """Returns the axes of the first operand along which the node works."""
    given = call.positional[1] if operator == "CumSum" else call.named.get("axis", call.named.get("axes"))
    given = given.value if isinstance(given, Operand) else _DEFAULT_AXES.get(operator) if given is None else given
    rank = len(call.positional[0].shape) if call.positional[0] else 0
    if operator == "Pad" and given is None:
        pads = (call.named.get("pads") or call.positional[1]).value  # type: ignore[union-attr]
        return np.flatnonzero(pads[:rank] | pads[rank:]).tolist()
    if given is None or not rank or operator in ("Unsqueeze", "QuantizeLinear", "DequantizeLinear"):
        return []
    return [int(axis) % rank for axis in np.ravel(given)]


def _is_tame(operator: str, call: Call, inputs: Sequence[Operand | None]) -> bool:
    """Says whether the spec fixes all results of the node, and its operands are filled with ordinary values."""
    operands = [operand for operand in inputs if operand]
    if call.leeway or (len(call.outputs) > 1 and operator not in ("Split", "TopK")):
        return False
    if not all(operand.value.size for operand in operands):
        return False
    return all((abs(each.value) < _LARGEST_FLOAT).all() for each in operands if each.value.dtype.kind == "f")


def _outline(call: Call, inputs: Sequence[Operand | None]) -> str:
    attributes = {name: value for name, value in call.named.items() if not isinstance(value, Operand)}
    return repr([attributes, len(call.outputs), [operand and len(operand.shape) for operand in inputs]])


def _uses_of_form(operator: str, labels: Mapping[str, str], dtype: str, one: str, sets: int) -> Iterator[Use]:
    try:
        nodes = [definitions()[operator].usual_node(dict(labels), dtype, sizes | {one: 1}) for sizes in _SIZES[:sets]]
    except NotApplicable:
        return
    if all(_is_tame(operator, *node) for node in nodes) and len({_outline(*node) for node in nodes}) == 1:
        calls, is_variadic = [call for call, _ in nodes], operator in ("Concat", "Max", "Min")
        columns = list(zip(*(inputs for _, inputs in nodes), strict=True))[: _MOST_VARIADIC if is_variadic else None]
        for position, column in enumerate(columns):
            if operands := [operand for operand in column if operand]:
                axes = [] if position else _axes(operator, calls[0])
                yield Use(operator, "".join(labels.values()), position, calls, operands, tuple(axes))


@cache
def uses_of(operator: str, sets: int = 1) -> dict[int, list[Use]]:
    """Returns the uses of each operand, for so many data sets. The plainest are first, and dims of 1 last."""
    forms = [labels for labels in definitions()[operator].first_labels() if labels.keys().isdisjoint(_ABOUT_VALUES)]
    found: dict[int, dict[str, Use]] = {}
    for dtype in ["f32", *(dtype for dtype, names in _TAKE.items() if operator in names.split())]:
        for one in _LETTERS_OF_ONE:
            for use in (use for labels in forms for use in _uses_of_form(operator, labels, dtype, one, sets)):
                key = f"{use.form} {use.value.dtype} {use.value.shape}"
                found.setdefault(use.position, {}).setdefault(key, use)
    return {position: list(uses.values()) for position, uses in sorted(found.items())}
