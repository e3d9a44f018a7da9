"""A layout says where each operand of a call comes from, and what is known of its shape."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from onnx.defs import OpSchema

from conformance.authoring.operators.context import Call, Operand
from conformance.authoring.operators.schemas import Version, versions_of
from conformance.core.case import DefinitionError, NotApplicable, Value
from conformance.core.dtypes import DTYPES

SOURCES = ("usual", "inputs", "init", "firstinit", "constnode", "allconst", "fromshape")
SHAPES = ("static", "symbolic", "distinct", "one", "rankonly")
_LARGEST_DONOR_DIM = 12

Origin = Literal["input", "initializer", "constant", "shape", "items"]


class WrongVersion(NotApplicable):
    """Another version may serve, but no other dtype will."""


@dataclass(frozen=True)
class Slot:
    """A slot is one input of the node, with its value in each data set."""

    name: str
    operand: Operand
    values: tuple[Value, ...]
    origin: Origin = "input"
    dims: tuple[int | str | None, ...] = ()
    """These are the declared dims of the input, or of the donor input whose shape gives the value."""
    items: tuple["Slot", ...] = ()
    """SequenceConstruct makes the value from these inputs."""


@dataclass(frozen=True)
class Layout:
    slots: tuple[Slot | None, ...]
    attributes: Mapping[str, Any]
    calls: Sequence[Call]


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.shape == b.shape and (a.tolist() == b.tolist() if a.dtype.kind == "O" else a.tobytes() == b.tobytes())
    return bool(a == b)


def _bind(version: Version, call: Call) -> tuple[list[Operand | None], dict[str, Any]]:
    inputs, attributes = list(call.positional), {}
    for name, value in call.named.items():
        if name in version.input_names and (isinstance(value, Operand) or name not in version.attributes):
            if not isinstance(value, Operand):
                raise DefinitionError(f"'{name}' is an input of version {version.number}, so pass an operand")
            position = version.input_names.index(name)
            inputs += [None] * (position + 1 - len(inputs))
            inputs[position] = value
        elif name in version.attributes:
            attributes[name] = value.value.tolist() if isinstance(value, Operand) else value
            early = version.domain == "" and version.number < 11
            if early and name in ("axis", "axes") and np.any(np.less(attributes[name], 0)):
                raise WrongVersion("negative axes came with opset 11")
        else:
            raise WrongVersion(f"no input or attribute '{name}'")
    return inputs, attributes


def donor_shapes(values: Sequence[np.ndarray]) -> list[tuple[int, ...]] | None:
    """Returns a small shape per data set that gives the values after adding one constant, or None."""
    if values[0].ndim > 1 or not 0 < values[0].size <= 8 or len({value.shape for value in values}) > 1:
        return None
    columns = zip(*([int(n) for n in value.reshape(-1).tolist()] for value in values), strict=True)
    dims = [c if 1 <= min(c) <= max(c) <= _LARGEST_DONOR_DIM else tuple(n - min(c) + 1 for n in c) for c in columns]
    shapes = list(zip(*dims, strict=True))
    far = any(abs(n) > 1 << 62 for value in values for n in value.reshape(-1).tolist())
    return None if far or any(np.prod(shape, dtype=float) > 4096 for shape in shapes) else shapes


def _origins(slots: Sequence[Slot], source: str, version: Version) -> list[Origin]:
    def origin(position: int, slot: Slot) -> Origin:
        steady = slot.operand.type is None and all(_same(slot.values[0], other) for other in slot.values[1:])
        usual: Origin = "initializer" if steady and slot.operand.role != "data" else "input"
        if source != "inputs" and _items(slot, version):
            return "items"
        if slot.operand.type is not None or source == "usual":
            return usual
        if source == "inputs" or (source == "firstinit" and position > 0):
            return "input" if source == "inputs" else usual
        if source == "fromshape":
            derivable = slot.operand.role == "shape" and version.opset >= 9 and donor_shapes(slot.values)
            return "shape" if derivable else usual
        if source in ("init", "constnode") and position == 0 and len(slots) > 1:
            return usual
        if not steady:
            raise WrongVersion("a constant cannot change between data sets")
        if source == "constnode" and not _allows("Constant", slot.values[0].dtype, version):
            raise WrongVersion("Constant does not have this dtype at this opset")
        return "constant" if source == "constnode" else "initializer"

    return [origin(position, slot) for position, slot in enumerate(slots)]


def _allows(operator: str, dtype: np.dtype, beside: Version) -> bool:
    versions = [version for number, version in sorted(versions_of(operator).items()) if number <= beside.opsets[""]]
    return bool(versions) and any(DTYPES[short] == dtype for short in versions[-1].dtypes(versions[-1].first_type))


def _items(slot: Slot, version: Version) -> tuple[Slot, ...]:
    """Returns one input per item of a sequence, where that is possible. Most bindings cannot take a sequence."""
    if slot.operand.type is None or not slot.operand.type.sequence_type.elem_type.HasField("tensor_type"):
        return ()
    ranks = {tuple(item.ndim for item in value) for value in slot.values}
    if len(ranks) > 1 or not slot.values[0] or not _allows("SequenceConstruct", slot.values[0][0].dtype, version):
        return ()
    columns = enumerate(zip(*slot.values, strict=True))
    return tuple(Slot(f"{slot.name}_item{index}", Operand(values[0], "data"), values) for index, values in columns)


def _placed(slots: Sequence[Slot], source: str, version: Version) -> list[Slot]:
    origins = _origins(slots, source, version)
    if source in ("init", "firstinit") and {"input", "items"}.isdisjoint(origins):
        raise WrongVersion("that is allconst")
    if source != "usual" and origins == _origins(slots, "usual", version):
        raise WrongVersion("that is the usual source")
    return [
        replace(slot, origin=origin, items=_items(slot, version) if origin == "items" else ())
        for slot, origin in zip(slots, origins, strict=True)
    ]


def _declared(slots: Sequence[Slot], shapes: str, symbols: Mapping[str, tuple[int, ...]]) -> list[Slot]:
    names = {sizes: name for name, sizes in reversed(list(symbols.items()))}
    uses: Counter[str] = Counter()

    def dim(slot: Slot, sizes: tuple[int, ...]) -> int | str | None:
        if shapes == "rankonly" and (slot.operand.role == "data" or slot.origin == "shape"):
            uses["?"] += 1
            return None
        if len(set(sizes)) == 1:
            return sizes[0]
        name = names.get(sizes) or "d" + "_".join(map(str, sizes))
        uses[name] += 1
        return None if shapes == "rankonly" else f"{name}{uses[name]}" if shapes == "distinct" else name

    def declare(slot: Slot) -> Slot:
        if slot.items:
            return replace(slot, items=tuple(map(declare, slot.items)))
        if slot.operand.type is not None:
            uses["?"] += shapes == "symbolic" and len({_outline(value) for value in slot.values}) > 1
            return slot
        if slot.origin not in ("input", "shape"):
            return slot
        actual = donor_shapes(slot.values) if slot.origin == "shape" else [v.shape for v in slot.values]
        if actual is None or len(set(map(len, actual))) > 1:
            raise WrongVersion("the rank changes between data sets")
        return replace(slot, dims=tuple(dim(slot, sizes) for sizes in zip(*actual, strict=True)))

    declared = [declare(slot) for slot in slots]
    if shapes != "static" and max(uses.values(), default=0) < (2 if shapes == "distinct" else 1):
        raise WrongVersion("no dim to leave open")
    return declared


def _outline(value: Value) -> Any:
    return tuple(map(_outline, value)) if isinstance(value, list) else getattr(value, "shape", None)


def _slot_name(version: Version, position: int) -> str:
    last = len(version.inputs) - 1
    if position < last or (position == last and version.inputs[last].option != OpSchema.FormalParameterOption.Variadic):
        return version.input_names[position]
    return f"{version.input_names[last] if version.inputs else 'extra'}_{position - last}"


def lay_out(
    version: Version, calls: Sequence[Call], source: str, shapes: str, symbols: Mapping[str, tuple[int, ...]]
) -> Layout:
    """Returns the layout of a node, given its call for each data set."""
    bound = [_bind(version, call) for call in calls]
    (inputs, attributes), (last_inputs, last_attributes) = bound[0], bound[-1]
    if (
        [operand is None for operand in inputs] != [operand is None for operand in last_inputs]
        or list(calls[0].outputs) != list(calls[-1].outputs)
        or attributes.keys() != last_attributes.keys()
        or (len(calls) > 1 and not all(_same(attributes[name], last_attributes[name]) for name in attributes))
    ):
        raise WrongVersion("the node changes between data sets")
    slots = [
        Slot(_slot_name(version, position), operand, tuple(each[position].value for each, _ in bound))  # type: ignore[union-attr]
        for position, operand in enumerate(inputs)
        if operand is not None
    ]
    finished = iter(_declared(_placed(slots, source, version), shapes, symbols))
    return Layout(tuple(next(finished) if operand else None for operand in inputs), attributes, calls)
