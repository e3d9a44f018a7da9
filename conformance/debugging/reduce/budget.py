"""Dividing `--minutes` between shrinking a model and replacing its values, which cannot be skipped."""

import time
from collections.abc import Callable
from typing import NamedTuple

_LEAST_SHARE, _MOST_SHARE = 0.15, 0.6
_RESTART_SHARE = 0.2
_FINISHING_TRIES = 10
GRACE_SECONDS = 60
"""The private values may take this much longer, rather than that the whole reduction is lost."""


class Costs(NamedTuple):
    """These are the seconds that the importer was seen to take."""

    start: float
    candidate: float


class TimeBudget:
    def __init__(self, seconds: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._seconds, self._clock, self._start = seconds, clock, clock()

    @property
    def spent(self) -> float:
        return self._clock() - self._start

    def _confirming(self, costs: Costs) -> float:
        """Returns the time to keep for confirming. None is kept for a start that takes minutes, as under Wine."""
        return 2 * (costs.candidate + (costs.start if costs.start <= _RESTART_SHARE * self._seconds else 0))

    def affords_restart(self, costs: Costs) -> bool:
        """Says whether there is time to confirm the result in a fresh worker."""
        return costs.start <= max(_RESTART_SHARE * self._seconds, self._seconds - self.spent)

    def must_stop_shrinking(self, costs: Costs) -> bool:
        """Finishing takes a dozen candidates and a fresh worker, so a slow importer leaves less time for shrinking."""
        finishing = _FINISHING_TRIES * costs.candidate + self._confirming(costs)
        return self._seconds - self.spent < min(
            max(finishing, _LEAST_SHARE * self._seconds), _MOST_SHARE * self._seconds
        )

    def must_hurry(self, costs: Costs) -> bool:
        """Says whether the time that is left is needed to confirm the result."""
        return self._seconds - self.spent < self._confirming(costs)

    def grace(self) -> Callable[[], bool]:
        """Returns a test for whether even the time that the private values may take is up."""
        end = max(self._seconds, self.spent) + GRACE_SECONDS
        return lambda: self.spent > end
