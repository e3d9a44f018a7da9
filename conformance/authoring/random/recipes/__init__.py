"""The ways to extend a graph. A recipe adds one node, or a few that belong together, or raises `Rejected`."""

from collections.abc import Callable

from conformance.authoring.random.builder import Builder
from conformance.authoring.random.recipes import elementwise, layers, movement, shapes

RECIPES: list[Callable[[Builder], object]] = [
    recipe
    for module in (elementwise, movement, shapes, layers)
    for recipe, weight in module.WEIGHTS.items()
    for _ in range(weight)
]
"""Each recipe appears as often as its weight says."""
