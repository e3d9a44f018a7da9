"""Every pair of the operators that exports use most: a family for each producer, and a case for each operand."""

from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from functools import partial

from conformance.authoring import Example, registry
from conformance.authoring.statement import stated_outputs
from conformance.core.case import Case, Entry, Family, Tier

from ._consumers import uses_of
from ._joining import PRODUCERS, Pair, find

_COMMON = """Add Cast Concat Conv Div Expand Gather MatMul Mul Pad ReduceMean Relu Reshape Shape Slice Softmax Split
Squeeze Transpose Unsqueeze Where""".split()  # noqa: SIM905
"""Nearly every export has most of these. Their pairs are in the pr tier."""
_OF_NARROW_TYPES = ("And", "Equal", "Greater", "Not", "QuantizeLinear")
"""These make the masks and the quantized values that the common operators move."""
_OF_WEIGHTS = ("Cast", "DequantizeLinear", "Transpose")
"""Stored weights reach their consumer through these."""
_CUTTING = ("Concat", "Slice", "Split")
"""The second and third recipes of these cut an axis in other ways: with a piece of 1, or without a start or an end."""
_CHANGES = ("shared", "output", "subgraph", "constants", "symbolic")
"""The value between the two has a second reader, is an output, is read in a branch, or has another source or shape."""
_PLACES = {name: place for place, name in enumerate(PRODUCERS)}


def _plain_pairs(producer: str) -> Iterator[Pair]:
    for consumer in PRODUCERS:
        for operand, uses in uses_of(consumer).items():
            meet = PRODUCERS[producer].has_axis and any(use.axes for use in uses)
            yield from (
                Pair(producer, consumer, operand, axis) for axis in (("same_axis", "other_axis") if meet else [""])
            )


def _changed(pair: Pair, change: str) -> Pair:
    """A parameter comes from constants anyway, so its other source is inputs."""
    is_data = uses_of(pair.consumer)[pair.operand][0].operands[0].role == "data"
    return replace(pair, change="inputs" if change == "constants" and not is_data else change)


def _cases_of(pair: Pair) -> Iterator[tuple[Pair, bool]]:
    """Yields a plain pair and its variants, and says of each whether the pr tier has it.

    The changes take turns, so that each producer and each operand of a consumer meets them all.
    """
    distance = _PLACES[pair.producer] - _PLACES[pair.consumer]
    is_common = {pair.producer, pair.consumer}.issubset([*_COMMON, "DequantizeLinear"]) and pair.axis != "other_axis"
    is_usual_use = pair.producer in _OF_NARROW_TYPES and pair.consumer in _COMMON
    yield pair, is_common or is_usual_use or pair.axis == "same_axis"
    turn = _CHANGES[(distance + pair.operand + (pair.axis == "other_axis")) % len(_CHANGES)]
    for change in _CHANGES if is_common and not pair.operand else [turn]:
        is_weight = change == "constants" and pair.producer in _OF_WEIGHTS and is_common
        yield _changed(pair, change), is_weight or (change == turn and abs(distance) == 1)
    if pair.axis == "same_axis" and pair.producer in _CUTTING:
        yield from ((replace(pair, cut=cut), pair.producer != "Split") for cut in (1, 2))
    if pair.producer == "Shape":  # Importers work out such a size while they import, with other code for each form.
        uses = uses_of(pair.consumer)[pair.operand]
        forms = dict.fromkeys(use.form for use in uses if use.form and use.operands[0].role == "shape")
        yield from ((replace(pair, form=form), pair.consumer in _COMMON) for form in forms)


def _case(pair: Pair, finish: Callable[[], Example]) -> Case:
    example = finish()
    assert example.statement
    stated = stated_outputs(example.statement, example.inputs, example.model.graph)
    params = {name: str(value or "") for name, value in asdict(pair).items()} | {"operand": str(pair.operand)}
    return Case(pair.id, example.model, tuple(map(dict, example.inputs)), stated, params=params)


class Pairs(Family):
    """These are the pairs of one producer. Whether one exists is found by building it."""

    def __init__(self, producer: str) -> None:
        self._producer, self.name, self.prefix = producer, f"models/pair/{producer}", f"models/pair/{producer}-"

    def entries(self, tier: Tier) -> list[Entry]:
        if tier == "quick":
            return []
        offered = (each for pair in _plain_pairs(self._producer) for each in _cases_of(pair))
        found = ((pair, find(pair)) for pair, is_in_pr in offered if is_in_pr or tier == "full")
        return [Entry(pair.id, partial(_case, pair, finish)) for pair, finish in found if finish]

    def may_contain(self, operator: str) -> bool:
        return operator in PRODUCERS or operator in ("Constant", "If")


for name in PRODUCERS:
    registry.add(Pairs(name))
