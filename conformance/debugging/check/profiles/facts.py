"""The facts of a node that a rule can test. None means unknown, and breaks no rule."""

import math
from typing import Any

import onnx
from onnx import helper

from conformance.debugging.check.profiles.static_view import Shape, StaticView, operator


def _wide(shape: Shape) -> list[int]:
    """Returns the axes, counted from the end, that are known to be longer than 1."""
    return [axis - len(shape) for axis, dim in enumerate(shape) if isinstance(dim, int) and dim > 1]


class Facts:
    """A fact is a public property here, or else the node's attribute of that name, with the schema's default."""

    def __init__(self, node: onnx.NodeProto, graph: StaticView) -> None:
        self._node, self._graph = node, graph
        self._variables = [name for name in node.input if name and name not in graph.constants]
        self._shapes = [shape for name in self._variables if (shape := graph.shape(name)) is not None]
        self._first = graph.shape(self._input(0))

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name) if hasattr(Facts, name) else self._attribute(name)

    def _input(self, position: int) -> str:
        return self._node.input[position] if position < len(self._node.input) else ""

    def _attribute(self, name: str) -> Any:
        found = next((each for each in self._node.attribute if each.name == name), None)
        if found is None and onnx.defs.has(operator(self._node), self._graph.opset):
            declared = onnx.defs.get_schema(self._node.op_type, self._graph.opset).attributes.get(name)
            found = declared.default_value if declared else None
        value = helper.get_attribute_value(found) if found is not None and found.type else None
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def _given(self, name: str, position: int) -> Any:
        """Returns a setting that is an attribute in old opsets and an input in new ones."""
        value = self._graph.value(self._input(position))
        return value.tolist() if value is not None and value.size else self._attribute(name)

    def _from_end(self, axis: int | None) -> int | None:
        if axis is None or axis < 0:
            return axis
        return None if self._first is None else axis - len(self._first)

    @property
    def rank(self) -> int | None:
        """Returns the rank of the variable input that is furthest from 4-D."""
        return max(map(len, self._shapes), key=lambda rank: abs(rank - 4), default=None)

    @property
    def dims_above_1(self) -> int | None:
        return max((len(_wide(shape)) for shape in self._shapes), default=None)

    @property
    def outermost_dim_above_1(self) -> int | None:
        """Returns that axis counted from the end, which is -1 for a flat input."""
        return min((axis for shape in self._shapes for axis in _wide(shape)), default=None)

    @property
    def variable_inputs(self) -> int:
        return len(self._variables)

    @property
    def constant_inputs(self) -> int:
        return len(list(filter(None, self._node.input))) - len(self._variables)

    @property
    def first_input(self) -> str:
        return "variable" if self._input(0) in self._variables else "constant"

    @property
    def second_input(self) -> str | None:
        return ("variable" if self._input(1) in self._variables else "constant") if self._input(1) else None

    @property
    def second_rank(self) -> int | None:
        shape = self._graph.shape(self._input(1))
        return None if shape is None else len(shape)

    @property
    def input_shape(self) -> str:
        return "in the model" if all(name in self._graph.declared for name in self._variables) else "not in the model"

    @property
    def operands(self) -> str | None:
        """Returns "equal" for equal shapes, "per-channel" for such a constant or a scalar, or else the two shapes."""
        a, b = (self._graph.shape(name) for name in self._node.input)
        if a is None or b is None:
            return None
        rank = max(len(a), len(b))
        for name, shape in zip(self._node.input, (a, b), strict=True):
            if name not in self._variables and set(_wide(shape)) <= {min(1 - rank, -1)}:
                return "per-channel"
        ones: Shape = [1] * rank
        unequal = [pair for pair in zip((ones + a)[-rank:], (ones + b)[-rank:], strict=True) if pair[0] != pair[1]]
        if any(1 in pair for pair in unequal):
            return f"{a} and {b}"
        return None if unequal else "equal"

    @property
    def constant_dims_above_1(self) -> int | None:
        constants = [self._graph.constants[name] for name in self._node.input if name in self._graph.constants]
        return max((len(_wide(list(tensor.dims))) for tensor in constants), default=None)

    @property
    def axis_from_end(self) -> int | None:
        return self._from_end(self._attribute("axis"))

    @property
    def axis_from_start(self) -> int | None:
        axis = self.axis_from_end
        return None if axis is None or self._first is None else axis + len(self._first)

    @property
    def reduced_axes(self) -> list[int | None] | None:
        """Returns them counted from the end. A node that names none reduces all."""
        axes = self._given("axes", 1)
        if self._first is None or (axes is None and self._input(1) in self._variables):
            return None
        if not axes:
            return [] if self._attribute("noop_with_empty_axes") else [*range(-len(self._first), 0)]
        return [self._from_end(axis) for axis in axes]

    @property
    def starts(self) -> list[int] | None:
        return self._given("starts", 1)

    @property
    def ends(self) -> list[int] | None:
        return self._given("ends", 2)

    @property
    def sliced_axes(self) -> list[int] | None:
        """Returns the axes that a Slice shortens, or may shorten, counted from the end."""
        named = self._input(3) or self._attribute("axes")
        axes = self._given("axes", 3) if named else self.starts and range(len(self.starts))
        if axes is None or self._first is None:
            return None
        rank, after = len(self._first), self._graph.shape(self._node.output[0])
        return sorted(axis % rank - rank for axis in axes if not after or after[axis] != self._first[axis])

    @property
    def batch(self) -> int | None:
        """Returns the first dim of a 4-D input, if it is fixed."""
        return self._first[0] if self._first and len(self._first) == 4 and isinstance(self._first[0], int) else None

    @property
    def kernel(self) -> Shape | None:
        weights = self._graph.shape(self._input(1))
        sizes = self._attribute("kernel_shape") or (weights and weights[2:])
        return sizes if sizes and all(isinstance(size, int) for size in sizes) else None

    @property
    def longest_kernel_side(self) -> int | None:
        return max(map(int, self.kernel)) if self.kernel else None

    @property
    def square_kernel(self) -> int | None:
        return self.longest_kernel_side if len(set(self.kernel or ())) == 1 else None

    @property
    def stride(self) -> int | list[int]:
        """Returns one number where all directions have the same stride."""
        strides = self._attribute("strides") or [1]
        return strides[0] if len(set(strides)) == 1 else strides

    @property
    def distinct_strides(self) -> int:
        return len(set(self._attribute("strides") or [1]))

    @property
    def dilation(self) -> int:
        return max(self._attribute("dilations") or [1])

    @property
    def convolution(self) -> str:
        weights = self._graph.shape(self._input(1))
        if weights and weights[1:2] == [1] and self._attribute("group") > 1:
            return "depthwise"
        return "patch embedding" if self.square_kernel == self.stride != 1 else "plain"

    @property
    def step(self) -> int | None:
        """Returns a step of a Slice that is not 1, if there is one."""
        steps = self._given("steps", 4) if self._input(4) else [1]
        return None if steps is None else next((step for step in steps if step != 1), 1)

    @property
    def scales(self) -> list[float] | None:
        """Returns the factor by which a Resize or Upsample scales each axis."""
        before, after = self._first, self._graph.shape(self._node.output[0])
        if before is None or after is None or len(before) != len(after):
            return None
        pairs = [(1, 1) if old == new else (old, new) for old, new in zip(before, after, strict=True)]
        known = [new / old for old, new in pairs if isinstance(old, int) and isinstance(new, int) and old]
        return known if len(known) == len(pairs) else None

    @property
    def scaling(self) -> str | None:
        """Returns "power of 2" where one such factor enlarges height and width alone."""
        if not (scales := self.scales):
            return None
        even = set(scales[:-2]) <= {1} and len(set(scales[-2:])) == 1
        return "power of 2" if even and scales[-1] >= 1 and math.log2(scales[-1]).is_integer() else f"by {scales}"

    @property
    def outermost_padded_axis(self) -> int | None:
        pads = None if self._input(3) else self._given("pads", 1)
        rank = len(pads or ()) // 2
        return min((position % rank - rank for position, pad in enumerate(pads or ()) if pad), default=None)

    @property
    def lower_bound(self) -> float | None:
        return self._given("min", 1)

    @property
    def upper_bound(self) -> float | None:
        return self._given("max", 2)

    @property
    def place(self) -> str:
        graph = self._graph.proto
        ends = {value.name for value in [*graph.input, *graph.output]}
        return "inside" if ends.isdisjoint([*self._node.input, *self._node.output]) else "at an end"
