"""A worker that the user watches, and can debug."""

import math

from conformance.core.case import Case
from conformance.core.description import Limits
from conformance.environments import Target
from conformance.supervision.optimized import ImporterWorker
from conformance.supervision.outcome import Outcome
from conformance.worker.variables import USUAL_START, Start


class ForegroundWorker(ImporterWorker):
    """This worker's output and traceback appear on this process's stderr as they come.

    It reads this process's stdin, so `breakpoint()` works, and with `pdb` it stops where a refusal was raised.
    """

    def __init__(self, target: Target, adapter: str, limits: Limits, pdb: bool, start: Start = USUAL_START) -> None:
        super().__init__(target, adapter, limits, foreground="pdb" if pdb else "print", start=start)

    def show(self, case: Case) -> Outcome:
        """Runs the case and ends the worker. There is no deadline with `pdb`, or once it has asked for input."""
        try:
            return self.execute(case, math.inf if self._foreground == "pdb" else None)
        finally:
            self.stop()
