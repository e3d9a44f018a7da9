"""The dimensions that are not safe for every operator, so that a definition has to ask for them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from conformance.authoring.operators.context import Call, Operand
from conformance.core.case import NotApplicable

OPERAND, RANGE, SIZE, BATCH, OUTPUTS = "which operand", "integer range", "tuned size", "batch size", "named outputs"
BOUND = "integer bound"
PREFIXES = {OPERAND: "operand", RANGE: "past", BOUND: "around", SIZE: "tuned", BATCH: "batch", OUTPUTS: "outputs"}
"""These are keys of a row, with the word that stands before the key's value in an id."""
PAIRWISE, JOINT, WIDE = "covering array", "joint settings", "range of values"
MARKS = {PAIRWISE: "pairwise", JOINT: "joint", WIDE: "widerange"}
"""A row with one of these keys has the word in its id."""

TUNED_SIZES = tuple(size + step for size in (8, 16, 64, 256) for step in (-1, 0, 1))
LONG_SIZE = 100_003
NARROWER_BITS = {
    "i16": (8,),
    "u16": (8,),
    "i32": (8, 16, 24),
    "u32": (8, 16, 24),
    "i64": (8, 16, 24, 32, 53),
    "u64": (8, 16, 24, 32, 53),
}
"""A value of each dtype can be cut to these widths. 24 and 53 are what float32 and float64 hold exactly."""


@dataclass(frozen=True)
class Expansions:
    """Holds what a definition passes to `Operator.expand`."""

    integers: Sequence[int] = ()
    """The operands at these positions may hold any integers of half their width, or a little more."""
    integer_dtypes: Sequence[str] = tuple(NARROWER_BITS)
    wide_range: Literal["", "elementwise", "additive", "exponential"] = ""
    """The data may have magnitudes that lie far apart. `values.py` says what each kind of operator then gets."""
    chained: Sequence[int] = ()
    """In the default case, the operator's own result may stand for the operand at each of these positions."""
    empty_batch: bool = False
    """The letter `A` may be 0, and so may the length of a vector."""
    tuned: Sequence[str] = ()
    """The cases of these labels get each of `TUNED_SIZES` for `V` and for `Context.tuned`."""
    long: Sequence[str] = ()
    """The cases of these labels get `LONG_SIZE` for `V`."""
    output_subsets: bool = True
    """Each optional output may be left out whatever becomes of the others."""
    later: Sequence[str] = ()
    """These labels came after a release. They stay out of the covering arrays, whose ids must not move."""


def with_operands(call: Call, changes: Sequence[tuple[Operand, Operand]]) -> Call:
    """Returns the call with the first operand of each pair replaced by the second."""
    by_identity: Mapping[int, Operand] = {id(old): new for old, new in changes}
    positional = tuple(by_identity.get(id(operand), operand) for operand in call.positional)
    return replace(call, positional=positional, named={n: by_identity.get(id(v), v) for n, v in call.named.items()})


def with_outputs(call: Call, named: str) -> Call:
    """Returns the call with only the outputs that have a 1 in a text such as "101"."""
    present = [position for position, is_named in enumerate(call.outputs) if is_named]
    kept = [position for position, digit in enumerate(named) if digit == "1"]
    if not set(kept) <= set(present):
        raise NotApplicable("the definition's case lacks one of these outputs")
    leeway = {kept.index(present[index]): each for index, each in call.leeway.items() if present[index] in kept}
    return replace(call, outputs=[digit == "1" for digit in named], leeway=leeway)
