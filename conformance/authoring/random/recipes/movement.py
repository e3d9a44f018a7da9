"""Operators that move values, with constant parameters."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from conformance.authoring.random.builder import FLOAT, NUMBER, Builder, fixed, require
from conformance.authoring.random.graph import ONE, Tensor, varies

END = 2**63 - 1


def keeps_symbols(x: Tensor, y: Tensor, start: int = 0) -> None:
    """Rejects a symbolic size that comes out the same in both data sets, since it would pass for a fixed one."""
    require([varies(dim) for dim in x.dims[start:]] == [varies(dim) for dim in y.dims[start:]])


def along(x: np.ndarray, axes: Sequence[int], parts: Sequence[slice]) -> np.ndarray:
    index = [slice(None)] * x.ndim
    for axis, part in zip(axes, parts, strict=True):
        index[axis] = part
    return x[tuple(index)]


def transpose(b: Builder) -> None:
    x = b.pick(rank=2)
    perm = None if b.chance(10) else b.draw.permutation(x.rank).tolist()
    b.node("Transpose", [x], lambda x: np.transpose(x, perm), perm=perm)


def reshape(b: Builder) -> None:
    x = b.pick(rank=1)
    kept = b.draw.integer(0, x.rank - 1)
    target = [0 if varies(dim) or b.chance(30) else dim[0] for dim in x.dims[:kept]]
    size = math.prod(dim[0] for dim in x.dims[kept:] if not varies(dim))
    factors = []
    for _ in range(b.draw.integer(0, 2)):
        factors.append(b.draw.choice([n for n in range(1, size + 1) if size % n == 0]))
        size //= factors[-1]
    free = any(map(varies, x.dims[kept:])) or b.chance(40)
    factors.insert(b.draw.integer(0, len(factors)), -1 if free else size)
    b.node("Reshape", [x], lambda x: x.reshape(*x.shape[:kept], *factors), shape=target + factors)


def flatten(b: Builder) -> None:
    x = b.pick(rank=1)
    axis = b.maybe(b.axis(x), b.axis(x), x.rank)
    b.node("Flatten", [x], lambda x: x.reshape(math.prod(x.shape[: 1 if axis is None else axis]), -1), axis=axis)


def squeeze(b: Builder) -> None:
    x = b.pick(where=lambda t: ONE in t.dims)
    axes = [b.axis(x, lambda dim: dim == ONE)] if x.symbolic or b.chance(80) else None
    b.node("Squeeze", [x], lambda x: np.squeeze(x, axes and axes[0]), axes=axes)


def unsqueeze(b: Builder) -> None:
    x, count = b.pick(), b.draw.choice([1, 1, 2])
    axes = [b.spelled(axis, x.rank + count) for axis in sorted(b.draw.permutation(x.rank + count)[:count].tolist())]
    b.node("Unsqueeze", [x], lambda x: np.expand_dims(x, axes), axes=axes)


def slice_(b: Builder) -> None:
    x = b.pick(rank=1)
    axes, parts = b.axes(x.rank), []
    for axis in axes:
        options = [(1, END, 1), (0, -1, 1), (0, END, 1), (0, END, 2), (1, END, 2), (-1, -END, -1)]
        if not varies(x.dims[axis]):
            size = x.dims[axis][0]
            start = b.draw.integer(0, size - 1)
            options += [(start, b.draw.integer(start + 1, size), 1), (start - size, size + 3, 1)] * 3
        parts.append(slice(*b.draw.choice(options)))
    steps = [part.step for part in parts]
    y = b.node(
        "Slice",
        [x],
        lambda x: along(x, axes, parts),
        starts=[part.start for part in parts],
        ends=[part.stop for part in parts],
        axes=axes,
        steps=None if set(steps) == {1} and b.chance(60) else steps,
    )
    keeps_symbols(x, y)


def gather(b: Builder) -> None:
    x = b.pick(rank=1)
    axis = b.axis(x)
    size = min(x.dims[axis])
    dims = fixed(*b.draw.choice([(), (), (1,), (3,), (2, 2)]))
    indices = b.fresh(dims, b.draw.choice(["int64", "int64", "int32"]), b.spelled(0, size), size - 1)
    b.node("Gather", [x, indices], lambda x, i: np.take(x, i, axis), axis=axis)


def gather_elements(b: Builder) -> None:
    x = b.pick(rank=1)
    axis, dims = b.axis(x), list(x.dims)
    size, dims[axis] = min(dims[axis]), (2, 2)
    indices = b.fresh(dims, "int64", 0, size - 1)
    b.node("GatherElements", [x, indices], lambda x, i: np.take_along_axis(x, i, axis), axis=axis)


def gather_nd(b: Builder) -> None:
    x = b.pick(rank=2)
    columns = [b.draw.array([3], "int64", 0, min(dim) - 1) for dim in x.dims[: b.draw.integer(1, 2)]]
    b.node("GatherND", [x], lambda x: x[tuple(columns)], indices=np.stack(columns, -1))


def scatter_nd(b: Builder) -> None:
    x = b.pick(NUMBER, 1)
    rows = b.draw.permutation(min(x.dims[0]))[:2]

    def statement(x: np.ndarray, _: np.ndarray, updates: np.ndarray) -> np.ndarray:
        result = x.copy()
        result[rows] = updates
        return result

    b.node("ScatterND", [x, b.constant(rows[:, None]), b.fresh([*fixed(len(rows)), *x.dims[1:]], x.dtype)], statement)


def concat(b: Builder) -> None:
    x = b.pick(rank=1)
    axis = b.axis(x)
    before, after = x.dims[: axis % x.rank], x.dims[axis % x.rank + 1 :]

    def fits(other: Tensor) -> bool:
        return other.rank == x.rank and other.dims == [*before, other.dims[axis], *after]

    operands = [x]
    for _ in range(b.draw.choice([1, 1, 2])):
        dims = [*before, *fixed(b.draw.integer(1, 3)), *after]
        other = b.pick([x.dtype], where=fits) if b.chance(65) else b.fresh(dims, x.dtype)
        operands.insert(b.draw.integer(0, len(operands)), other)
    y = b.node("Concat", operands, lambda *xs: np.concatenate(xs, axis), axis=axis)
    require(varies(y.dims[axis]) == any(varies(tensor.dims[axis]) for tensor in operands))


def split(b: Builder) -> None:
    x = b.pick(rank=1)
    axis = b.axis(x, lambda dim: not varies(dim) and dim[0] > 1)
    size = x.dims[axis][0]
    if size % 2 == 0 and b.chance(50):
        count = 2 if b.opset >= 18 else None
        b.node("Split", [x], lambda x: tuple(np.split(x, 2, axis)), axis=axis, num_outputs=count)
    else:
        cuts = sorted({b.draw.integer(1, size - 1) for _ in range(2)})
        sizes = [end - start for start, end in pairwise([0, *cuts, size])]
        b.node("Split", [x], lambda x: tuple(np.split(x, cuts, axis)), axis=axis, split=sizes)


def padded(b: Builder, x: Tensor, axes: Sequence[int]) -> Tensor:
    mode = b.maybe("constant", "reflect", "edge")
    widths = [[0, 0] for _ in x.dims]
    for axis in axes:
        most = min(2, min(x.dims[axis]) - 1) if mode == "reflect" else 2
        widths[axis] = [b.draw.integer(0, most), b.draw.integer(0, most)]
    value = b.maybe(0.0, 1.5) if mode == "constant" else None
    fill: dict[str, Any] = {"mode": mode} if mode in ("reflect", "edge") else {"constant_values": value or 0}
    return b.node(
        "Pad",
        [x],
        lambda x: np.pad(x, widths, **fill),
        mode=mode,
        pads=[width[side] for side in range(2) for width in widths],
        constant_value=value if b.opset >= 11 else None,
        value=None if b.opset >= 11 else value,
    )


def pad(b: Builder) -> None:
    x = b.pick(FLOAT, 1)
    padded(b, x, b.axes(x.rank))


def tile(b: Builder) -> None:
    x = b.pick(rank=1)
    repeats = [b.draw.choice([1, 1, 2, 3]) for _ in x.dims]
    b.node("Tile", [x], lambda x: np.tile(x, repeats), repeats=repeats)


def expand(b: Builder) -> None:
    x = b.pick()
    shape = [b.draw.integer(1, 3) if dim == ONE else 1 if varies(dim) or b.chance(50) else dim[0] for dim in x.dims]
    shape = [2, *shape] if not shape or b.chance(30) else shape[b.draw.integer(0, x.rank - 1) :]
    b.node("Expand", [x], lambda x: np.broadcast_to(x, np.broadcast_shapes(x.shape, shape)), shape=shape)


def trilu(b: Builder) -> None:
    upper, k = b.maybe(0, 1), b.maybe(-1, 1)
    b.node("Trilu", [b.pick(NUMBER, 2)], lambda x: (np.tril if upper == 0 else np.triu)(x, k or 0), upper=upper, k=k)


def depth_to_space(b: Builder) -> None:
    x = b.pick(FLOAT, where=lambda t: t.rank == 4 and t.dims[1] in fixed(4, 8))
    mode = b.maybe("DCR", "CRD")

    def statement(x: np.ndarray) -> np.ndarray:
        n, _, h, w = x.shape
        blocks = x.reshape(n, -1, 2, 2, h, w) if mode == "CRD" else np.moveaxis(x.reshape(n, 2, 2, -1, h, w), 3, 1)
        return blocks.transpose(0, 1, 4, 2, 5, 3).reshape(n, -1, 2 * h, 2 * w)

    b.node("DepthToSpace", [x], statement, blocksize=2, mode=mode)


def upsample(b: Builder) -> None:
    require(b.opset >= 13)
    x, (rows, columns) = b.pick(FLOAT, where=lambda t: t.rank == 4), b.draw.choice([(2, 2), (1, 2), (2, 1)])
    exported = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    modes: dict[str, Any] = exported if b.chance(60) else {}
    scales = [1.0, 1.0, rows, columns]
    b.node("Resize", [x], lambda x: x.repeat(rows, 2).repeat(columns, 3), scales=scales, **modes)


WEIGHTS: dict[Callable[[Builder], object], int] = {
    transpose: 8,
    reshape: 6,
    flatten: 2,
    squeeze: 5,
    unsqueeze: 4,
    slice_: 7,
    gather: 4,
    gather_elements: 1,
    gather_nd: 1,
    scatter_nd: 1,
    concat: 6,
    split: 4,
    pad: 3,
    tile: 2,
    expand: 2,
    trilu: 1,
    depth_to_space: 2,
    upsample: 2,
}
