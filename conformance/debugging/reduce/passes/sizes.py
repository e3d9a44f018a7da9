"""Passes on sizes and ranks. Operands must go on fitting, so a size or an axis changes everywhere at once."""

from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import product

import numpy as np
import onnx

from conformance.core.case import Case
from conformance.core.graph.tensors import named_tensors
from conformance.core.graph.types import dim_protos
from conformance.core.graph.walk import all_nodes, declarations
from conformance.debugging.reduce.draft import Draft
from conformance.debugging.reduce.reduction import Reduction
from conformance.debugging.reduce.tracing import is_vector

_SIZE_ATTRIBUTES = ("group", "hidden_size", "num_groups", "kernel_shape", "output_shape", "shape", "split", "ends")
_SPATIAL_ATTRIBUTES = ("kernel_shape", "strides", "dilations", "output_padding", "output_shape")
_AXES = ("axis", "axes", "perm")


def _roles(model: onnx.ModelProto) -> dict[str, str]:
    """Returns what the operators' schemas call each value that is read, such as "pads"."""
    roles: dict[str, str] = {}
    shapes = {node.output[0] for node in all_nodes(model) if node.op_type == "Shape"}
    for node in all_nodes(model):
        if onnx.defs.has(node.op_type, node.domain):
            formal = onnx.defs.get_schema(node.op_type, node.domain).inputs
            roles |= {name: each.name for name, each in zip(node.input, formal, strict=False)}
    return roles | {n.input[1]: "axis" for n in all_nodes(model) if n.op_type == "Gather" and n.input[0] in shapes}


def _operands(draft: Draft) -> dict[str, tuple[int, ...]]:
    """Returns the shapes of the constants and inputs."""
    shapes = {name: tuple(tensor.dims) for name, tensor in named_tensors(draft.model) if "." not in name}
    for name, value in (pair for feed in reversed(draft.feeds) for pair in feed.items()):
        if isinstance(item := value[0] if isinstance(value, list) and value else value, np.ndarray):
            shapes[name] = item.shape
    return shapes


def _resized(reduction: Reduction, size: Callable[[int], int], vectors: str, names: Collection[str]) -> Case:
    """`vectors` says what happens to a short list of integers: it is "cut" like data, "left", or "mapped"."""
    draft, roles = reduction.draft(), _roles(reduction.best.model)
    spared = set()

    def rewrite(name: str, value: np.ndarray) -> np.ndarray:
        listed = is_vector(value) or roles.get(name) in ("scales", "roi")
        if listed and vectors != "cut":
            spared.add(name)
        elif any(size(n) < n for n in value.shape):
            value = np.array(value[tuple(slice(size(n)) for n in value.shape)])
        if vectors != "mapped" or value.dtype.kind != "i" or roles.get(name) in _AXES:
            return value
        if listed:
            return np.array([size(n) if n > 0 else n for n in value.ravel().tolist()], value.dtype).reshape(value.shape)
        return value % 2 if roles.get(name) == "indices" else value

    everything = len(names) == len(_operands(draft))
    draft.rewrite(rewrite, names)
    for value in declarations(draft.model):
        for dim in dim_protos(value) if value.name not in spared and (everything or value.name in names) else ():
            if dim.dim_value > 0:
                dim.dim_value = size(dim.dim_value)
    for attribute in (a for node in all_nodes(draft.model) for a in node.attribute if vectors == "mapped"):
        if attribute.name in _SIZE_ATTRIBUTES and attribute.HasField("i"):
            attribute.i = size(attribute.i)
        elif attribute.name in _SIZE_ATTRIBUTES:
            attribute.ints[:] = [size(n) for n in attribute.ints]
    return draft.case()


def _only(old: int, new: int) -> Callable[[int], int]:
    return lambda size: new if size == old else size


def _multiples(old: int, new: int) -> Callable[[int], int]:
    return lambda size: size // old * new if size % old == 0 and size < 1 << 30 else size


def _at_most(most: int) -> Callable[[int], int]:
    return lambda size: min(size, most) if size < 1 << 30 else size  # beyond that it means "to the end"


def _sizes_in(draft: Draft) -> list[int]:
    """Returns the sizes above 2, largest first, with those that only a shape operand names."""
    shapes = _operands(draft)
    sizes = {size for shape in shapes.values() for size in shape}

    def note(name: str, value: np.ndarray) -> np.ndarray:
        sizes.update(value.ravel().tolist() if is_vector(value) else ())
        return value

    draft.rewrite(note, [name for name, role in _roles(draft.model).items() if role == "shape" and name in shapes])
    return sorted((size for size in sizes if size > 2), reverse=True)


def shrink_sizes(reduction: Reduction) -> None:
    """Shrinks sizes down to 2, because a size of 1 broadcasts, which is another thing to test."""

    def attempt(sizes: Sequence[Callable[[int], int]], names: Collection[str] = ()) -> bool:
        chosen, ways = names or _operands(reduction.draft()), ("cut",) if names else ("mapped", "left", "cut")
        return reduction.first(_resized(reduction, size, way, chosen) for size, way in product(sizes, ways))

    attempt([_at_most(2), _at_most(3)])
    for old in _sizes_in(reduction.draft()):
        smaller = [new for new in dict.fromkeys([2, 3, 4, old // 4, (old + 1) // 2]) if 2 <= new < old]
        attempt([change(old, new) for new in smaller for change in (_only, _multiples)])
    for name, shape in _operands(reduction.draft()).items():
        for old in sorted({size for size in shape if size > 2}):
            attempt([_only(old, 2)], [name])


def _renumbered(axes: Sequence[int], axis: int, rank: int) -> list[int]:
    return [n - (n > axis) if n >= 0 else n + (n + rank < axis) for n in axes if n not in (axis, axis - rank)]


def _without(items: Sequence[int], position: int, paired: bool = False) -> list[int]:
    """`paired` is for pads, which list all beginnings and then all ends."""
    gone = (position, position + len(items) // 2) if paired else (position,)
    return [item for index, item in enumerate(items) if index not in gone or position < 0]


def _flattened(reduction: Reduction, axis: int, rank: int, renumber: bool) -> Case:
    """Returns the case without this axis in every value that has at least this rank."""
    draft, roles = reduction.draft(), _roles(reduction.best.model)
    shapes = {}

    def rewrite(name: str, value: np.ndarray) -> np.ndarray:
        role, items = roles.get(name), value.ravel().tolist() if value.ndim == 1 else []
        if role in _AXES and value.ndim == 0:
            new = np.array([*(_renumbered([int(value)], axis, rank) if renumber else ()), value][0], value.dtype)
        elif role in _AXES:
            new = np.array(_renumbered(items, axis, rank), value.dtype) if renumber and items else value
        elif (is_vector(value) or role == "scales") and len(items) >= max(rank, 2):
            new = np.array(_without(items, axis, role == "pads"), value.dtype)
        else:
            return np.array(np.take(value, 0, axis)) if value.ndim >= rank and value.size else value
        shapes[name] = new.shape
        return new

    draft.rewrite(rewrite, _operands(draft))
    for value in declarations(draft.model):
        dims = dim_protos(value)
        if value.name in shapes and len(dims) == 1:
            dims[0].dim_value = shapes[value.name][0]
        elif len(dims) >= rank:
            del dims[axis]
    for attribute in (each for node in all_nodes(draft.model) for each in node.attribute):
        if attribute.name == "axis" and renumber:
            attribute.i = next(iter(_renumbered([attribute.i], axis, rank)), attribute.i)
        elif attribute.name in _AXES and renumber:
            attribute.ints[:] = _renumbered(attribute.ints, axis, rank)
        elif attribute.name in (*_SPATIAL_ATTRIBUTES, "pads"):
            attribute.ints[:] = _without(attribute.ints, axis - 2, attribute.name == "pads")
    return draft.case()


def _lowered(reduction: Reduction) -> Iterator[Case]:
    for rank in sorted({len(shape) for shape in _operands(reduction.draft()).values()}, reverse=True):
        for axis, renumber in product(range(rank), (True, False)):
            if rank > 1:  # a scalar is no simpler than a vector
                yield _flattened(reduction, axis, rank, renumber)


def lower_ranks(reduction: Reduction) -> None:
    while reduction.first(_lowered(reduction)):
        pass
