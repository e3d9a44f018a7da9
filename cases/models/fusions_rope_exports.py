"""Rotary position embeddings with the slices and lookups around them, as traces of particular decoders have them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from conformance.authoring import Draw, Example, family

from ._builder import END, Graph, Tensor
from ._layers import equal_parts, rotate_half

_TWICE = np.arange(4, dtype=np.int64).repeat(2)


def _rotated(g: Graph, cos: Tensor, sin: Tensor) -> Tensor:
    x = g.input(f"N 2 T {cos.shape[-1]}")
    return x * cos + rotate_half(x) * sin


def _head(table: Tensor, length: Tensor) -> Tensor:
    return table.graph.Slice(table, [0], length, [0], [1])


def _llama(g: Graph, lowest: int = 0, shared: bool = True) -> list[Tensor]:
    """Cuts stored tables to a length that is given at run time, and reads them at each token's position."""
    length, positions = g.input("1", 9, 9, "i64"), g.input("N T", lowest, 8, "i64")
    others = positions if shared else g.input("N T", lowest, 8, "i64")
    rows = [g.Gather(_head(g.uniform(12, 8), length), at) for at in (positions, others)]
    return [_rotated(g, *(g.Unsqueeze(each, axes=[1]) for each in rows))]


def _neox(g: Graph, alike: bool = True, tables: int = 1) -> list[Tensor]:
    """Each column has an index of its own. In a real model, those of a token are alike. One table is kept."""
    columns = [0] * 8 if alike else list(range(8))
    at = g.input("1 1 T 8", 0, 8, "i64", lambda drawn: drawn.take(columns, -1))
    length = g.input("1", 1, 1, "i64")
    return [_rotated(g, *(g.GatherElements(_head(g.uniform(tables, 1, 12, 8), length), at, axis=2) for _ in range(2)))]


def _two_layers(g: Graph) -> list[Tensor]:
    """Each layer computes its tables from the positions, with its own copy of the rates."""
    positions, rates = g.input("N 1 T", 0, 4), g.draw.array([1, 12, 1], "f32", 0.125, 0.5)
    shape = g.Concat(g.Gather(g.Shape(positions), [0]), [1], [1], axis=0)
    results = []
    for _ in range(2):
        angles = (g.Expand(rates, shape) @ positions).transpose(0, 2, 1)
        angles = g.Concat(angles, angles, axis=-1)
        results.append(_rotated(g, *(g.Unsqueeze(g.node(name, angles), axes=[1]) for name in ("Cos", "Sin"))))
    return results


def _by_steps(x: Tensor, cos: Tensor, sin: Tensor, deepened: Callable[[Tensor], Tensor]) -> list[Tensor]:
    """Rotates the first 8 columns, whose pairs are found by slices with a step of 2."""
    g, head = x.graph, x.slice(3, 0, 8)
    turned = g.Concat(deepened(g.Neg(head.slice(3, 1, END, 2))), deepened(head.slice(3, 0, END, 2)), axis=-1)
    return [g.Concat(head * cos + turned.reshape(0, 0, 0, 8) * sin, x.slice(3, 8), axis=-1)]


def _gptj(g: Graph) -> list[Tensor]:
    """A row of the table holds four sines and then four cosines."""
    halves = g.Split(g.input("N T 8", -1, 1), split=[4, 4], axis=-1)
    sin, cos = (g.Gather(g.Unsqueeze(half, axes=[2]), _TWICE, axis=3) for half in halves)
    return _by_steps(g.input("N T 2 12"), cos, sin, lambda part: g.Unsqueeze(part, axes=[-1]))


def _glm_one_token(g: Graph) -> list[Tensor]:
    x = g.Reshape(g.input("N 1 32"), [-1, 2, 1, 16], allowzero=1)
    cos, sin = (g.Gather(g.input("N 1 1 4", -1, 1), _TWICE, axis=-1) for _ in range(2))
    return _by_steps(x, cos, sin, lambda part: g.Reshape(part, [-1, 2, 1, 4, 1], allowzero=1))


def _glm(g: Graph, part: int = 0) -> list[Tensor]:
    """Tokens come first, and the table holds a cosine and a sine for each pair. `part` is query, key or value."""
    qkv = g.input("T N 96")
    x = g.Split(qkv, split=[32, 32, 32], axis=-1)[part].reshape(0, 0, 2, 16)
    length = g.Gather(g.Shape(qkv), [0])
    table = g.Reshape(_head(g.input("9 N 4 2", -1, 1), length), g.Concat(length, [-1], [1], [4], [2], axis=0))
    pairs = x.slice(3, 0, 8).reshape(0, 0, 2, 4, 2)
    even, odd, cos, sin = (g.Gather(each, np.int64(i), axis=-1) for each in (pairs, table) for i in (0, 1))
    turned = (g.Unsqueeze(each, axes=[-1]) for each in (even * cos - odd * sin, odd * cos + even * sin))
    return [g.Concat(g.Concat(*turned, axis=-1).reshape(0, 0, 2, 8), x.slice(3, 8), axis=-1)]


def _qwen(g: Graph) -> list[Tensor]:
    """The tokens take the last rows of the tables."""
    qkv = g.input("N T 48")
    x = g.Split(qkv, split=[16, 16, 16], axis=2)[0].reshape(0, 0, 2, 8).slice(3, 0, 8, 1)
    start = g.Gather(g.Shape(qkv), [1]) * [-1]
    cos, sin = (g.Slice(g.input("1 W 1 8", -1, 1), start, [END], [1], [1]) for _ in range(2))
    first, second = equal_parts(x.reshape(0, 0, 0, 2, 4), 2, -2)
    turned = g.Concat(g.Neg(g.Squeeze(second, axes=[-2])), g.Squeeze(first, axes=[-2]), axis=-1)
    return [x * cos + turned * sin]


_FORMS: dict[str, Callable[[Graph], list[Tensor]]] = {
    "llama": _llama,
    "llama_positions_from_end": partial(_llama, lowest=-9),
    "llama_positions_differ": partial(_llama, shared=False),
    "llama_two_layers": _two_layers,
    "neox": _neox,
    "neox_index_per_column": partial(_neox, alike=False),
    "neox_first_of_two_tables": partial(_neox, tables=2),
    "gptj": _gptj,
    "glm": _glm,
    "glm_value": partial(_glm, part=2),
    "glm_one_token": _glm_one_token,
    "qwen": _qwen,
}


@family("models/rope_exports", form=tuple(_FORMS), shapes=("symbolic", "static"), pr=lambda p: p["shapes"] != "static")
def rope_exports(draw: Draw, form: str, shapes: str) -> Example:
    g = Graph(draw, symbolic=shapes == "symbolic")
    return g.example(*_FORMS[form](g))
