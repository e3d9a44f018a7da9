"""Producers that only move elements. Most can make any value exactly, so they also feed indices and shapes."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from conformance.authoring import element_type

from .._builder import END, Graph, Tensor
from ._producer import Array, Producer, Recipe, Wanted

ANY = ("float32", "int64", "bool", "uint8", "int8")
WITH_AXES = range(1, 7)


def other(t: Array) -> Array:
    """Returns values that differ from the wanted ones, for the places that must not be read."""
    return np.asarray(~t if t.dtype == bool else t + np.ones((), t.dtype))


def thirds(t: Array) -> Array:
    """Returns a mask that is true at every third element."""
    return np.arange(t.size).reshape(t.shape) % 3 == 0


def _part(t: Array, axis: int, start: int | None, end: int | None, step: int | None = None) -> Array:
    return t[(slice(None),) * axis + (slice(start, end, step),)]


def _surrounded(w: Wanted, before: int, after: int) -> Tensor:
    """Returns data that has the wanted value along the axis, with so many other entries on each side."""

    def make(t: Array) -> Array:
        filler = other(_part(t, w.axis, 0, 1))
        return np.concatenate([*[filler] * before, t, *[filler] * after], w.axis)

    return w.data(make)


def _transposed(order: Callable[[list[int], int], Sequence[int]], g: Graph, w: Wanted) -> Tensor:
    perm = list(order(list(range(w.rank)), w.axis))
    return g.Transpose(w.data(lambda t: t.transpose(np.argsort(perm))), perm=perm)


def _swapped(axes: list[int], axis: int) -> list[int]:
    neighbour = axis + 1 if axis + 1 < len(axes) else axis - 1
    axes[axis], axes[neighbour] = axes[neighbour], axes[axis]
    return axes


def _concatenated(cuts: Sequence[int], g: Graph, w: Wanted) -> Tensor:
    w.require(w.values[0].shape[w.axis] > cuts[-1])
    bounds = zip([0, *cuts], [*cuts, None], strict=True)
    return g.Concat(*(w.data(partial(_part, axis=w.axis, start=a, end=b)) for a, b in bounds), axis=w.axis)


def _split(before: int, after: int, g: Graph, w: Wanted) -> Tensor:
    sizes = w.ints(lambda t: [size for size in (before, t.shape[w.axis], after) if size])
    return g.Split(_surrounded(w, before, after), split=sizes, axis=w.axis)[bool(before)]


def _strided(g: Graph, w: Wanted) -> Tensor:
    def interleaved(t: Array) -> Array:
        doubled = other(t).repeat(2, w.axis)
        _part(doubled, w.axis, 1, None, 2)[...] = t
        return doubled

    return w.data(interleaved).slice(w.axis, 1, END, 2)


def _backwards(t: Array, axis: int) -> Array:
    return np.arange(t.shape[axis])[::-1]


def _gathered_elements(g: Graph, w: Wanted) -> Tensor:
    indices = w.ints(lambda t: np.flip(np.indices(t.shape)[w.axis], w.axis))
    return g.GatherElements(w.data(lambda t: np.flip(t, w.axis)), indices, axis=w.axis)


def _without_last(t: Array, axis: int) -> Array:
    return np.concatenate([_part(t, axis, 0, -1), other(_part(t, axis, -1, None))], axis)


def _scattered_elements(g: Graph, w: Wanted) -> Tensor:
    data, updates = w.data(lambda t: _without_last(t, w.axis)), w.data(lambda t: _part(t, w.axis, -1, None))
    indices = w.ints(lambda t: np.full(_part(t, w.axis, 0, 1).shape, t.shape[w.axis] - 1))
    return g.ScatterElements(data, indices, updates, axis=w.axis)


def _scattered_rows(g: Graph, w: Wanted) -> Tensor:
    data, updates = w.data(lambda t: _without_last(t, 0)), w.data(lambda t: t[-1:])
    return g.ScatterND(data, w.ints(lambda t: [[len(t) - 1]]), updates)


def _padded(before: int, after: int, g: Graph, w: Wanted, mode: str | None = None, fills: bool = False) -> Tensor:
    w.require(w.values[0].shape[w.axis] > before + after + (mode == "reflect") * max(before, after))
    pads = [amount * (axis == w.axis) for amount in (before, after) for axis in range(w.rank)]
    data = w.data(lambda t: _part(t, w.axis, before, -after or None))
    return g.Pad(data, pads, w.parameter(lambda t: t.flat[0]) if fills else None, mode=mode)


def _tiled(g: Graph, w: Wanted) -> Tensor:
    times = 2 if w.size() % 2 == 0 else w.size()
    repeats = [times if axis == w.axis else 1 for axis in range(w.rank)]
    return g.Tile(w.data(lambda t: _part(t, w.axis, 0, w.size() // times)), repeats)


def _selected(g: Graph, w: Wanted) -> Tensor:
    first, second = (
        w.data(lambda t: np.where(thirds(t), t, other(t))),
        w.data(lambda t: np.where(thirds(t), other(t), t)),
    )
    return g.Where(w.data(thirds, bool), first, second)


def _cast(source: type, g: Graph, w: Wanted) -> Tensor:
    w.require(w.dtype != source)
    is_rounded = w.is_free and w.dtype.kind == "f" and source is not np.float64
    return g.Cast(w.data(np.ceil if is_rounded else np.asarray, source), to=element_type(w.dtype))


def _shape(g: Graph, w: Wanted) -> Tensor:
    def donor(t: Array) -> Array:
        sizes = abs(t) % 3 + 1 if w.is_free else t
        w.require(len(sizes) < 7 and sizes.min() > 0 and sizes.astype(float).prod() <= 4096)
        return np.zeros(sizes)

    return g.Shape(replace(w, is_constant=False).data(donor, np.float32))  # Nobody takes the shape of a constant.


def _flattened(g: Graph, w: Wanted) -> Tensor:
    inner = next(size for size in (2, 3, 1) if w.size(1) % size == 0)
    return g.Flatten(w.data(lambda t: t.reshape(len(t), -1, inner)), axis=1)


def _mover(*recipes: Recipe, ranks: Sequence[int] = WITH_AXES, has_axis: bool = True) -> Producer:
    return Producer(recipes, ANY, ranks, has_axis)


MOVERS = {
    "Cast": _mover(
        *(partial(_cast, source) for source in (np.int32, np.float32, np.float64)), ranks=range(7), has_axis=False
    ),
    "Concat": _mover(
        partial(_concatenated, [2]),
        partial(_concatenated, [1, 4]),
        partial(_concatenated, [1]),
        lambda g, w: g.Concat(w.data(np.asarray), axis=w.axis),
    ),
    "ConstantOfShape": _mover(
        lambda g, w: g.ConstantOfShape(w.ints(np.shape), value=w.values[0].reshape(-1)[:1]), has_axis=False
    ),
    "Expand": _mover(
        lambda g, w: g.Expand(w.data(lambda t: _part(t, w.axis, 0, 1)), w.ints(np.shape)),
        lambda g, w: g.Expand(w.data(lambda t: t[0]), w.ints(lambda t: [len(t), *[1] * (t.ndim - 1)])),
        lambda g, w: g.Expand(w.data(np.asarray), [1]),
    ),
    "Flatten": _mover(
        _flattened, lambda g, w: g.Flatten(w.data(lambda t: t[None]), axis=-1), ranks=range(2, 3), has_axis=False
    ),
    "Gather": _mover(
        lambda g, w: g.Gather(
            w.data(lambda t: np.flip(t, w.axis)), w.ints(lambda t: _backwards(t, w.axis)), axis=w.axis
        ),
        lambda g, w: g.Gather(w.data(lambda t: np.stack([other(t), t, other(t)], w.axis)), np.int64(1), axis=w.axis),
        lambda g, w: g.Gather(_surrounded(w, 2, 0), w.ints(lambda t: -1 - _backwards(t, w.axis)), axis=w.axis),
        ranks=range(7),
    ),
    "GatherElements": _mover(_gathered_elements),
    "GatherND": _mover(
        lambda g, w: g.GatherND(w.data(lambda t: t[::-1]), w.ints(lambda t: _backwards(t, 0)[:, None])),
        lambda g, w: g.GatherND(w.data(lambda t: np.stack([other(t), t])), [1]),
        ranks=range(7),
        has_axis=False,
    ),
    "Pad": Producer(
        [
            partial(_padded, 1, 2),
            partial(_padded, 1, 0, fills=True),
            partial(_padded, 0, 1),
            partial(_padded, 1, 1, mode="reflect"),
            partial(_padded, 0, 1, mode="edge"),
        ],
        ("float32", "int64", "uint8"),
        WITH_AXES,
        has_axis=True,
    ),
    "Reshape": _mover(
        lambda g, w: g.Reshape(w.data(lambda t: t.reshape(t.shape[0], 1, -1)), w.ints(lambda t: [0, *t.shape[1:]])),
        lambda g, w: g.Reshape(w.data(lambda t: t.reshape(-1, 1)), w.ints(lambda t: [*t.shape[:-1], -1][: t.ndim])),
        lambda g, w: g.Reshape(w.data(lambda t: t.reshape(t.shape[::-1] or 1)), w.ints(np.shape)),
        ranks=range(7),
        has_axis=False,
    ),
    "ScatterElements": _mover(_scattered_elements),
    "ScatterND": _mover(_scattered_rows, has_axis=False),
    "Shape": Producer([_shape], ("int64",), range(1, 2)),
    "Slice": _mover(
        lambda g, w: _surrounded(w, 1, 2).slice(w.axis, 1, -2),
        lambda g, w: _surrounded(w, 2, 0).slice(w.axis, 2),
        lambda g, w: _surrounded(w, 0, 3).slice(w.axis, 0, w.size()),
        _strided,
        lambda g, w: w.data(lambda t: np.flip(t, w.axis)).slice(w.axis, -1, -END, -1),
    ),
    "Split": _mover(partial(_split, 3, 0), partial(_split, 0, 1), partial(_split, 1, 2)),
    "Squeeze": _mover(
        lambda g, w: g.Squeeze(w.data(lambda t: np.expand_dims(t, w.axis)), axes=[w.axis]),
        lambda g, w: g.Squeeze(w.data(lambda t: t[None, ..., None]), axes=[-1, 0]),
        ranks=range(7),
    ),
    "Tile": _mover(_tiled, lambda g, w: g.Tile(w.data(np.asarray), [1] * w.rank)),
    "Transpose": _mover(
        partial(_transposed, _swapped),
        partial(_transposed, lambda axes, _: axes[1:] + axes[:1]),
        lambda g, w: w.data(np.transpose).transpose(),
    ),
    "Unsqueeze": _mover(
        lambda g, w: g.Unsqueeze(w.data(lambda t: t.squeeze(w.axis)), axes=[w.axis]),
        lambda g, w: g.Unsqueeze(w.data(lambda t: t.squeeze(w.axis)), axes=[w.axis - w.rank]),
    ),
    "Where": Producer([_selected], ("float32", "int64", "uint8")),
}
