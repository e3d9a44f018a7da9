"""The one search for the node at fault. It knows nodes by their positions, and is told whether a part fails."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import reduce
from operator import or_

from conformance.core.case import Value
from conformance.judging.tolerance import clearly_differ

_PROBES = 60


def _bits(positions: Iterable[int]) -> int:
    """Returns a set of nodes as an integer with one bit for each, since a model may have thousands."""
    return reduce(or_, (1 << position for position in positions), 0)


def _members(nodes: int) -> list[int]:
    return [position for position, bit in enumerate(reversed(bin(nodes))) if bit == "1"]


def first_diverging(
    results: Mapping[int, Sequence[str]], wanted: Sequence[Mapping[str, Value]], got: Sequence[Mapping[str, Value]]
) -> int | None:
    """Returns the first node with a result that clearly differs between two runs, in any of their data sets."""
    pairs = list(zip(wanted, got, strict=True))
    differing = (
        at for at, names in results.items() if any(clearly_differ(a[n], b[n]) for a, b in pairs for n in names)
    )
    return next(differing, None)


def first_failing(
    needs: Sequence[Collection[int]],
    fails: Callable[[list[int]], bool | None],
    suspects: Iterable[int],
    likely: Iterable[int] = (),
    is_easy_to_see: Callable[[int], bool] = lambda position: True,
) -> int | None:
    """Returns the first of the suspects whose part, which is it and all that leads up to it, fails.

    `needs` has, for each node, the earlier ones that it reads from. `fails` is asked about the part that ends in some
    nodes. It answers None if that shows neither the failure nor its absence, often since a binding cannot return a
    value: then one node is tried, and one that `is_easy_to_see` if possible. `likely` only says where to look first.
    """
    cones: list[int] = []
    for position, earlier in enumerate(needs):
        cones.append(reduce(or_, (cones[each] for each in earlier), 1 << position))
    left, hinted, found, group = _bits(suspects), _bits(likely), None, list[int]()
    for _ in range(_PROBES):
        if not left:
            return found
        pool = _members(left & hinted or left)
        chosen, group = group or pool[: (len(pool) + 1) // 2], []
        behind = reduce(or_, (cones[position] ^ 1 << position for position in chosen))
        tips = [position for position in chosen if not behind >> position & 1]
        answer, covered = fails(tips), reduce(or_, (cones[tip] for tip in tips))
        if answer and len(tips) == 1:
            found, left = tips[0], left & (covered ^ 1 << tips[0])
            if hinted >> found & 1 and not left & hinted:  # One run should clear all the others.
                group = _members(left)
        elif answer is not None:
            left &= covered if answer else ~covered
        elif len(tips) > 1:
            group = [max(tips, key=lambda tip: (is_easy_to_see(tip), (cones[tip] & left).bit_count()))]
        else:
            left ^= 1 << tips[0]
    return None
