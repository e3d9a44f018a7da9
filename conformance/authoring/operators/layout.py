"""A layout says where each operand of a call comes from, and what is known of its shape."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
from onnx.defs import OpSchema

from conformance.authoring.operators import producers
from conformance.authoring.operators.context import Call, Operand
from conformance.authoring.operators.schemas import Version, versions_of
from conformance.core.case import DefinitionError, NotApplicable, Value
from conformance.core.dtypes import DTYPES

SOURCES = ("usual", "inputs", "init", "firstinit", "constnode", "allconst", "fromshape")
SHAPES = ("static", "symbolic", "distinct", "one", "rankonly")
OPERAND_SOURCES = ("oneinput", "folded", "runtimeshape", "sameop", "table")
"""These sources concern one operand. The others keep their usual origin."""
_LARGEST_DONOR_DIM = 12
_CHECKED_DIMS = {"Resize": "sizes", "StringNormalizer": "X"}
"""onnx's shape inference refuses a model that hides a fixed dim of these inputs."""

Origin = Literal["input", "initializer", "constant", "shape", "items"]


class WrongVersion(NotApplicable):
    """Another version may serve, but no other dtype will."""


class TableChanges(WrongVersion):
    """The operand that should be a constant table differs between the data sets."""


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
    """The node `producer` makes the value from these inputs."""
    producer: str = "SequenceConstruct"
    attributes: Mapping[str, Any] = field(default_factory=dict)

    @property
    def changes(self) -> bool:
        """Says whether the value differs between data sets. A container is taken to."""
        return self.operand.type is not None or not all(_same(self.values[0], other) for other in self.values[1:])


@dataclass(frozen=True)
class Layout:
    slots: tuple[Slot | None, ...]
    attributes: Mapping[str, Any]
    calls: Sequence[Call]
    chained: int | None = None
    """The node stands twice, and the second has the first one's result at this position."""


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.shape == b.shape and (a.tolist() == b.tolist() if a.dtype.kind == "O" else a.tobytes() == b.tobytes())
    return bool(a == b)


def bind(version: Version, call: Call) -> tuple[list[Operand | None], dict[str, Any]]:
    """Returns the inputs of the node by position, and its attributes."""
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
        steady = not slot.changes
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


def _made_by(slot: Slot, producer: producers.Producer, origin: Origin) -> Slot:
    """Returns the slot as the producer's result. `origin` is that of the data of each producer."""
    items = []
    for index, value in enumerate([producer.data, *producer.controls]):
        item = Slot(f"{slot.name}_from{index}", Operand(value, "data"), (value,), "initializer" if index else origin)
        items.append(_made_by(item, value, origin) if isinstance(value, producers.Producer) else item)
    return replace(slot, origin="items", items=tuple(items), producer=producer.operator, attributes=producer.attributes)


def _produced(slot: Slot, producer: producers.Producer | None, origin: Origin, version: Version) -> Slot:
    if producer is None or not _allows(producer.operator, slot.values[0].dtype, version):
        raise WrongVersion("this producer cannot make the operand")
    return _made_by(slot, producer, origin)


def _from_source(slot: Slot, source: str, version: Version) -> Slot:
    """Returns a slot that has its usual origin with one of `OPERAND_SOURCES` instead."""
    value, is_checked = slot.values[0], slot.name == _CHECKED_DIMS.get(version.operator)
    if slot.operand.type is not None or not value.size:
        raise WrongVersion("only a tensor with elements gets another source")
    if source == "oneinput" and slot.origin != "input":
        return replace(slot, origin="input")
    if source == "table" and slot.operand.role == "shape" and version.opset >= 9 and donor_shapes(slot.values):
        return replace(slot, origin="shape")
    if source == "folded":
        return _produced(slot, producers.reshaping(value), "initializer", version)
    if source == "runtimeshape" and value.ndim and version.opsets[""] >= 9 and not is_checked:
        return _produced(slot, producers.selecting(value), "input", version)
    if source == "sameop" and version.operator in producers.OWN_KIND:
        return _produced(slot, producers.OWN_KIND[version.operator](value), slot.origin, version)
    raise WrongVersion("this source cannot make the operand")


def _placed_singly(slots: Sequence[Slot], name: str, source: str, version: Version) -> list[Slot]:
    """Returns the slots with their usual origins, except for the named one. A table is also a constant."""
    placed = _placed(slots, "usual", version)
    if source == "table":
        if slots[0].name == name or slots[0].operand.type or slots[0].operand.role != "data":
            raise WrongVersion("the first operand is no table")
        if slots[0].changes:
            raise TableChanges
        placed[0] = replace(placed[0], origin="initializer")
    return [_from_source(slot, source, version) if slot.name == name else slot for slot in placed]


def _declared(
    slots: Sequence[Slot], shapes: str, symbols: Mapping[str, tuple[int, ...]], version: Version
) -> list[Slot]:
    names = {sizes: name for name, sizes in reversed(list(symbols.items()))}
    uses: Counter[str] = Counter()

    def dim(slot: Slot, axis: int, sizes: tuple[int, ...]) -> int | str | None:
        is_checked = slot.origin == "input" and slot.name == _CHECKED_DIMS.get(version.operator)
        if shapes == "allnamed" and len(set(sizes)) == 1 and not is_checked:
            uses["fixed"] += 1
            return f"{slot.name}_dim{axis}"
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
        return replace(slot, dims=tuple(dim(slot, *each) for each in enumerate(zip(*actual, strict=True))))

    declared = [declare(slot) for slot in slots]
    if shapes != "static" and max(uses.values(), default=0) < (2 if shapes == "distinct" else 1):
        raise WrongVersion("no dim to leave open")
    if shapes == "allnamed" and not uses["fixed"] and all(slot.origin != "shape" for slot in slots):
        raise WrongVersion("that is symbolic")
    return declared


def _outline(value: Value) -> Any:
    return tuple(map(_outline, value)) if isinstance(value, list) else getattr(value, "shape", None)


def _slot_name(version: Version, position: int) -> str:
    last = len(version.inputs) - 1
    if position < last or (position == last and version.inputs[last].option != OpSchema.FormalParameterOption.Variadic):
        return version.input_names[position]
    return f"{version.input_names[last] if version.inputs else 'extra'}_{position - last}"


def lay_out(
    version: Version,
    calls: Sequence[Call],
    source: str,
    shapes: str,
    symbols: Mapping[str, tuple[int, ...]],
    operand: int = 0,
) -> Layout:
    """Returns the layout of a node, given its call for each data set. `operand` is the one that a source concerns."""
    bound = [bind(version, call) for call in calls]
    inputs, attributes = bound[0]
    for call, (other_inputs, other_attributes) in zip(calls[1:], bound[1:], strict=True):
        if (
            [each is None for each in inputs] != [each is None for each in other_inputs]
            or list(calls[0].outputs) != list(call.outputs)
            or attributes.keys() != other_attributes.keys()
            or not all(_same(attributes[name], other_attributes[name]) for name in attributes)
        ):
            raise WrongVersion("the node changes between data sets")
    slots = [
        Slot(_slot_name(version, position), given, tuple(each[position].value for each, _ in bound))  # type: ignore[union-attr]
        for position, given in enumerate(inputs)
        if given is not None
    ]
    if source in OPERAND_SOURCES:
        placed = _placed_singly(slots, _slot_name(version, operand), source, version)
    else:
        placed = _placed(slots, "usual" if source == "chained" else source, version)
    finished = iter(_declared(placed, shapes, symbols, version))
    chained = operand if source == "chained" else None
    return Layout(tuple(next(finished) if given else None for given in inputs), attributes, calls, chained)
