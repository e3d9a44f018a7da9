"""Finding the releases in which a verdict changed, with as few installations as it takes. Pure."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise


def changes(releases: Sequence[str], verdict_of: Callable[[str], str | None]) -> list[tuple[str, str]]:
    """Returns each pair of neighbouring releases whose verdicts differ, oldest first. None skips a release.

    Between two releases that agree, it does not look, unless those are the two ends: then it tries them all.
    """
    verdict = cache(verdict_of)

    def first_working(positions: Sequence[int]) -> int | None:
        return next((position for position in positions if verdict(releases[position])), None)

    def between(low: int, high: int) -> Iterator[tuple[str, str]]:
        if verdict(releases[low]) == verdict(releases[high]):
            return
        middle = first_working(sorted(range(low + 1, high), key=lambda position: abs(2 * position - low - high)))
        yield from (
            [(releases[low], releases[high])] if middle is None else [*between(low, middle), *between(middle, high)]
        )

    everything = range(len(releases))
    high, low = first_working(everything[::-1]), first_working(everything)
    if low is None or high is None:
        return []
    if found := list(between(low, high)):
        return found
    working = [release for release in releases[low : high + 1] if verdict(release)]
    return [(old, new) for old, new in pairwise(working) if verdict(old) != verdict(new)]
