"""Sequences of tensors."""

from typing import Any

import numpy as np
import onnx

from conformance.authoring import Call, Context, Operand, Operator, element_type, operator

from ._bodies import can_add, evaluate, subgraph, typed
from ._sparing import sparing_operator

ITEMS = {
    "ragged": ("A B", "C B", "A D", "1 B"),
    "alike": ("A B",) * 4,
    "scalars": ("",) * 4,
    "with_empty": ("A B", "0 B", "A 0", "0 0"),
    "single": ("A B C",),
}
POSITIONS = {"first": 0, "minus1": -1, "minus_length": -4, "last": 3}
"""In a sequence of four."""


def _sequence(c: Context, shapes: tuple[str, ...]) -> Operand:
    return c.sequence([c.tensor(shape) for shape in shapes])


def _position(c: Context, position: int | None) -> Operand | None:
    return None if position is None else c.ints(position, dtype=c.type("I", "i64"))


def _bounds(definition: Operator, highest: int, *shapes: str) -> None:
    """Positions just outside a sequence of four. `shapes` are those of the inputs before the position."""

    def form(label: str, valid: int, invalid: int) -> None:
        rule = "it is an error if the position is out of bounds"

        @definition.invalid(label, rule, shown_by="data", spec=f"{definition.name}, input position")
        def outside(c: Context, broken: bool) -> Call:
            position = c.data(invalid if broken else valid, dtype="i64")
            return c.call(_sequence(c, ITEMS["alike"]), *map(c.tensor, shapes), position)

    form("past_end", highest, highest + 1)
    form("before_start", -4, -5)


@sparing_operator(
    "SequenceAt", lambda items, position: items[int(position)], items=ITEMS, position={"second": 1, **POSITIONS}
)
def sequence_at(c: Context, items: tuple[str, ...], position: int) -> Call:
    c.require(len(items) > 1 or position in (0, -1))
    return c.call(_sequence(c, items), _position(c, position))


_bounds(sequence_at, 3)


def _erased(items: list[np.ndarray], position: Any = -1) -> list[np.ndarray]:
    return [item for index, item in enumerate(items) if index != position % len(items)]


@sparing_operator("SequenceErase", _erased, items=ITEMS, position={"back": None, "second": 1, **POSITIONS})
def sequence_erase(c: Context, items: tuple[str, ...], position: int | None) -> Call:
    c.require(len(items) > 1 or position in (None, 0, -1))
    return c.call(_sequence(c, items), position=_position(c, position))


_bounds(sequence_erase, 3)


def _inserted(items: list[np.ndarray], tensor: np.ndarray, position: Any = None) -> list[np.ndarray]:
    at = len(items) if position is None else int(position)
    return [*items[:at], tensor, *items[at:]]


@sparing_operator(
    "SequenceInsert",
    _inserted,
    items={**ITEMS, "no_items": ()},
    position={"back": None, "first": 0, "second": 1, "minus1": -1, "minus_length": -4, "at_length": 4},
)
def sequence_insert(c: Context, items: tuple[str, ...], position: int | None) -> Call:
    c.require(position is None or abs(position) <= len(items))
    return c.call(_sequence(c, items), c.tensor(items[0] if items else "A B"), position=_position(c, position))


@sequence_insert.invalid("dtypes", "the tensor must have the sequence's element type", shown_by="node")
def insert_dtypes(c: Context, broken: bool) -> Call:
    return c.call(_sequence(c, ITEMS["alike"]), c.tensor("2 3", dtype="i64" if broken else None))


_bounds(sequence_insert, 4, "2 3")


@sparing_operator("SequenceLength", len, items={**ITEMS, "no_items": (), "mixed_ranks": ("A B", "", "C")})
def sequence_length(c: Context, items: tuple[str, ...]) -> Call:
    return c.call(_sequence(c, items[c.dim("dropped", 0, 1) :] if len(items) > 1 else items))


@sequence_length.invalid("tensor", "the input must be a sequence", shown_by="node")
def length_of_tensor(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3") if broken else _sequence(c, ITEMS["alike"]))


@sparing_operator(
    "SequenceConstruct",
    lambda *items: list(items),
    items={**ITEMS, "pair": ("B", "B"), "mixed_ranks": ("A B", "", "C")},
)
def sequence_construct(c: Context, items: tuple[str, ...]) -> Call:
    return c.call(*map(c.tensor, items))


@sequence_construct.invalid("dtypes", "all inputs must have the same type", shown_by="node")
def construct_dtypes(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), c.tensor("2 3", dtype="i64" if broken else None))


@operator("SequenceEmpty", lambda **_: [], explicit={"implicit": False, "explicit_float": True})
def sequence_empty(c: Context, explicit: bool) -> Call:
    usual = c.dtype == np.float32
    c.require(usual or not explicit)
    return c.call(dtype=None if usual and not explicit else element_type(c.dtype))


def _pieces(x: np.ndarray, split: Any = None, axis: int = 0, keepdims: int = 1) -> list[np.ndarray]:
    size = x.shape[axis]
    if split is None:
        return [np.take(x, [index] if keepdims else index, axis) for index in range(size)]
    return np.split(x, np.cumsum(split)[:-1] if split.ndim else list(range(split, size, split)), axis)


SPLITS = {
    "ones": lambda size: None,
    "sizes": lambda size: [1, size - 3, 2],
    "one_size": lambda size: [size],
    "unit_sizes": lambda size: [1] * size,
    "chunk1": lambda size: 1,
    "chunk2": lambda size: 2,
    "chunk4": lambda size: 4,
    "oversized_chunk": lambda size: 11,
}
"""There is no size of 0, which the operator's text forbids and its input's text allows."""


@sparing_operator(
    "SplitToSequence",
    _pieces,
    dtypes=("f32", "i64", "str"),
    split=SPLITS,
    axis={"axis_unset": None, "axis1": 1, "axis_minus1": -1, "axis_minus3": -3},
    keepdims={"keepdims_unset": None, "keepdims0": 0},
    shape={"rank3": "E D H", "rank1": "E", "unit_dims": "E 1 1", "empty": "E 0 H"},
)
def split_to_sequence(c: Context, split: Any, axis: int | None, keepdims: int | None, shape: str) -> Call:
    x = c.tensor(shape)
    c.require(-len(x.shape) <= (axis or 0) < len(x.shape) and x.shape[axis or 0] > 0)
    return c.call(x, split=_position(c, split(x.shape[axis or 0])), axis=axis, keepdims=keepdims)


@split_to_sequence.invalid("sum", "the sizes must add up to the dim", shown_by="value")
def split_sum(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("6 3"), c.ints([2, 3 if broken else 4]))


@split_to_sequence.invalid("axis", "the axis must be within the rank", shown_by="node")
def split_axis(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), axis=2 if broken else 1)


@split_to_sequence.invalid("negative_size", "no size may be negative", shown_by="value")
def split_negative(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("6 3"), c.ints([7, -1] if broken else [5, 1]))


@split_to_sequence.invalid("zero_chunk", "a scalar split must be positive", shown_by="value")
def split_zero_chunk(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("6 3"), c.ints(0 if broken else 2))


@split_to_sequence.invalid("axis_below", "a negative axis must not be before the first one", shown_by="node")
def split_axis_below(c: Context, broken: bool) -> Call:
    return c.call(c.tensor("2 3"), axis=-3 if broken else -2)


@sparing_operator(
    "ConcatFromSequence",
    lambda items, axis, new_axis=0: (np.stack if new_axis else np.concatenate)(items, axis),
    dtypes=("f32", "i64", "str"),
    axis={"axis0": 0, "axis1": 1, "axis2": 2, "axis_minus1": -1, "axis_minus3": -3},
    new_axis={"joined": None, "stacked": 1},
    items={"three": ("A B", 3), "single": ("A B", 1), "rank3": ("A B C", 2), "scalars": ("", 3), "empty": ("A 0", 3)},
)
def concat_from_sequence(c: Context, axis: int, new_axis: int | None, items: tuple[str, int]) -> Call:
    shape, count = c.shape(items[0]), items[1]
    rank = len(shape) + bool(new_axis)
    c.require(-rank <= axis < rank)
    steps = [0 if new_axis else index for index in range(count)]
    shapes = [[n + step * (i == axis % rank) for i, n in enumerate(shape)] for step in steps]
    return c.call(c.sequence([c.tensor(each) for each in shapes]), axis=axis, new_axis=new_axis)


@concat_from_sequence.invalid("dims", "all dims but the axis must be equal", shown_by="data")
def concat_dims(c: Context, broken: bool) -> Call:
    return c.call(_sequence(c, ("2 3", "2 4" if broken else "2 3")), axis=0)


@concat_from_sequence.invalid("stacked_dims", "stacked tensors must have one shape", shown_by="data")
def stack_dims(c: Context, broken: bool) -> Call:
    return c.call(_sequence(c, ("2 3", "4 3" if broken else "2 3")), axis=0, new_axis=1)


@concat_from_sequence.invalid("axis", "the axis must be within the rank", shown_by="node")
def concat_axis(c: Context, broken: bool) -> Call:
    return c.call(_sequence(c, ITEMS["alike"]), axis=2 if broken else 1)


@concat_from_sequence.invalid("new_axis", "new_axis must be 0 or 1", shown_by="node")
def concat_new_axis(c: Context, broken: bool) -> Call:
    return c.call(_sequence(c, ITEMS["alike"]), axis=0, new_axis=2 if broken else 1)


@concat_from_sequence.invalid("axis_below", "a negative axis must not be before the first one", shown_by="node")
def concat_axis_below(c: Context, broken: bool) -> Call:
    return c.call(_sequence(c, ITEMS["alike"]), axis=-3 if broken else -2)


def _mapped(*inputs: Any, body: onnx.GraphProto) -> tuple[list[Any], ...]:
    samples = [[each[i] if isinstance(each, list) else each for each in inputs] for i in range(len(inputs[0]))]
    results = [evaluate(body, sample) for sample in samples]
    return tuple([result[position] for result in results] for position in range(len(body.output)))


def _difference(c: Context, rank: int, other_rank: int) -> onnx.GraphProto:
    tensor = typed(c.dtype, rank)
    return subgraph([f"{tensor} x", f"{typed(c.dtype, other_rank)} z"], [f"{tensor} y"], ["y = Sub(x, z)"])


@sparing_operator(
    "SequenceMap",
    _mapped,
    items={**ITEMS, "no_items": ()},
    form={name: name for name in ("one_input", "two_sequences", "with_tensor", "two_outputs")},
)
def sequence_map(c: Context, items: tuple[str, ...], form: str) -> Call:
    rank = len(items[0].split()) if items else 2
    first, tensor = _sequence(c, items), typed(c.dtype, rank)
    if form == "two_sequences":
        return c.call(first, _sequence(c, items), body=_difference(c, rank, rank))
    if form == "with_tensor":
        return c.call(first, c.tensor("", 1, 4), body=_difference(c, rank, 0))
    outputs, nodes = [f"{tensor} y"], ["y = Add(x, x)" if can_add(c) else "y = Identity(x)"]
    if form == "two_outputs":
        outputs, nodes = [*outputs, f"int64[{rank}] dims"], [*nodes, "dims = Shape(x)"]
    return c.call(first, body=subgraph([f"{tensor} x"], outputs, nodes), outputs=len(outputs))


@sequence_map.invalid("lengths", "all sequences must have the same length", shown_by="data")
def map_lengths(c: Context, broken: bool) -> Call:
    second = _sequence(c, ("3",) * (2 if broken else 3))
    return c.call(_sequence(c, ("3",) * 3), second, body=_difference(c, 1, 1))


@sequence_map.invalid("node_outputs", "the body must have an output for each of the node's", shown_by="node")
def map_node_outputs(c: Context, broken: bool) -> Call:
    return c.call(_sequence(c, ("3",) * 3), c.tensor("3"), body=_difference(c, 1, 1), outputs=2 if broken else 1)
