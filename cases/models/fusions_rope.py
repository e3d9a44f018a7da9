"""Rotary position embeddings, as the well-known language and diffusion models spell them.

The tables hold arbitrary numbers, so a fused kernel cannot make up for a wrong column with a true sine.
"""

from collections.abc import Callable
from typing import Any

from ._builder import Graph, Tensor
from ._layers import equal_parts, rotate_half
from ._patterns import pattern

_HEADS = "N 2 T 8"


def _tables(g: Graph, shape: str) -> list[Tensor]:
    return [g.input(shape, -1, 1) for _ in range(2)]


def _by_halves(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return x * cos + rotate_half(x) * sin


def _partly(g: Graph, rest: int = 8) -> Tensor:
    """Rotates the first 8 columns of each head, and appends those from `rest` on."""
    x = g.input("N 2 T 12")
    return g.Concat(_by_halves(x.slice(3, 0, 8), *_tables(g, "1 1 T 8")), x.slice(3, rest), axis=-1)


def _from_projection(g: Graph) -> Tensor:
    x = g.input("N T 2 24").slice(3, 8, 16)
    return _by_halves(x.transpose(0, 2, 1, 3), *_tables(g, "1 1 T 8"))


def _half_tables(g: Graph, operator: str = "Sub") -> Tensor:
    first, second = g.Split(g.input(_HEADS), split=[4, 4], axis=-1)
    cos, sin = _tables(g, "1 1 T 4")
    return g.Concat(g.node(operator, first * cos, second * sin), second * cos + first * sin, axis=-1)


@pattern(
    "rope_halves",
    weights=False,
    rest_overlaps={"rest": 6},
    projection={"form": _from_projection},
    table_per_token={"form": lambda g: _by_halves(g.input(_HEADS), *_tables(g, "1 1 T 1"))},
    table_adds_heads={"form": lambda g: _by_halves(g.input("N 1 T 8"), *_tables(g, "1 2 T 8"))},
    rank3={"form": lambda g: _by_halves(g.input("N T 8"), *_tables(g, "N T 8"))},
    half_tables={"form": _half_tables},
    half_tables_added={"form": _half_tables, "operator": "Add"},
)
def rope_halves(g: Graph, form: Callable[..., Tensor] = _partly, **given: Any) -> Tensor:
    """Column i of a head is paired with column i + 4."""
    return form(g, **given)


@pattern(
    "rope_pairs",
    weights=False,
    tokens_first={"shape": "N T 2 8", "table": "1 T 1 8"},
    table_per_item={"table": "N 2 T 8"},
    table_per_token={"table": "1 1 T 1"},
    not_swapped={"swapped": False},
    rank3={"shape": "N T 8", "table": "N T 8"},
    rank3_one_row={"shape": "N T 8", "table": "1 1 8"},
)
def rope_pairs(g: Graph, shape: str = _HEADS, table: str = "1 1 T 8", swapped: bool = True) -> Tensor:
    """Each even column of a head is paired with the next one."""
    x = g.input(shape)
    cos, sin = _tables(g, table)
    kept = [0] * (len(x.shape) - 1)
    even, odd = equal_parts(x.reshape(*kept, 4, 2), 2)
    turned = g.Concat(g.Neg(odd), even, axis=-1) if swapped else g.Concat(g.Neg(even), odd, axis=-1)
    return x * cos + turned.reshape(*kept, 8) * sin
