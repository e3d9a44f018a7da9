"""Choosing few rows that between them have every feature, such as each value of each parameter."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any

Row = dict[str, Any]


def cover(
    candidates: Iterable[Row],
    features: Callable[[Row], Iterable[Hashable]],
    chosen: Iterable[Row],
    usable: Callable[[Row], object] = lambda row: True,
) -> list[Row]:
    """Returns the candidates to add to `chosen`, so that each feature of a usable candidate is in some row.

    It always takes the candidate with the most missing features, and the earliest of those that tie. `usable` may be
    slow, so it is asked only about the candidate that would be taken.
    """
    gained = {feature for row in chosen for feature in features(row)}
    waiting, added = [(row, set(features(row))) for row in candidates], []
    while waiting := [(row, missing) for row, offered in waiting if (missing := offered - gained)]:
        row, gained = waiting.pop(max(range(len(waiting)), key=lambda index: len(waiting[index][1])))
        if usable(row):
            added.append(row)
        else:
            gained = set()
    return added
