"""From a user's failing model to one that is small, and safe to share."""

import time
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace

import onnx.inliner

from conformance.authoring.case import Case, all_nodes
from conformance.checking.graphs import size_of
from conformance.reducing.bench import Bench, Observer
from conformance.reducing.names import anonymous
from conformance.reducing.passes import shrink
from conformance.reducing.reduction import OutOfTime, Reduction
from conformance.reducing.values import Scrubbed, private_names, scrub

_MOST_BYTES_HELD = 1 << 28
_FINISHING_SECONDS = 180
_HURRIED_SECONDS = 15


class NotShareable(Exception):
    """The failure is real, but no safe model shows it."""


def _renamed(bench: Bench, case: Case, names: Collection[str], own_files: bool) -> tuple[Case, set[str]] | None:
    """The case under our names, and what became of `names`, unless the failure is gone."""
    renamed, origins = anonymous(case, own_files)
    return (renamed, {new for new, old in origins.items() if old in names}) if bench.adopt(renamed) else None


class Session:
    def __init__(self, bench: Bench, observer: Observer, case: Case, invented: Collection[str]) -> None:
        """Names go first, so that no later message can quote one."""
        self._bench, self._observer = bench, observer
        small = size_of(case) <= _MOST_BYTES_HELD
        if (start := _renamed(bench, case, invented, small)) is None:
            raise NotShareable("the failure goes away once names, doc strings and metadata are replaced")
        if case.model.functions:
            with suppress(RuntimeError, onnx.checker.ValidationError):
                flat = replace(start[0], model=onnx.inliner.inline_local_functions(start[0].model))
                start = (bench.fails(flat) and _renamed(bench, flat, start[1], small)) or start
        observer.calibrate(start[0])
        self._reduction = Reduction(start[0], bench.fails, observer, bool, private_names(*start))

    @property
    def nodes(self) -> int:
        return len(all_nodes(self._reduction.best.model))

    def shrink(self, over: Callable[[], bool], title: str) -> str:
        """Gives the reason if it stopped early. `title` is printed once Ctrl-C can be taken."""
        self._reduction.over = over
        try:
            print(title, flush=True)
            shrink(self._reduction)
        except OutOfTime:
            self._reduction.loosen()  # what is left may be large, and the rule costs several runs a candidate
            return "The time is up"
        except KeyboardInterrupt:  # any worker may be in the middle of a case
            self._reduction.loosen()
            self._bench.stop()
            self._bench.oracle.rest()
            self._observer.stop()
            return "Interrupted"
        return ""

    def finish(self, deadline: float) -> Scrubbed:
        """The best case with our values, confirmed. That cannot be skipped, so it may take longer than `deadline`."""
        now, reduction = time.monotonic(), self._reduction
        hurry, end = max(deadline, now + _HURRIED_SECONDS), max(deadline, now + _FINISHING_SECONDS)
        if (last := _renamed(self._bench, reduction.best, reduction.private, True)) is None:
            raise NotShareable("the failure comes and goes: the smallest model does not show it again")
        case, private = last
        private |= {f"{name}.keys" for name in private} | private_names(case, case.inputs[0])
        final = Reduction(case, self._bench.fails, self._observer, bool, private)
        final.faithful = reduction.faithful
        try:
            scrubbed = scrub(final, lambda: time.monotonic() > end, lambda: time.monotonic() > hurry)
        except OutOfTime:
            raise NotShareable("the time ran out before every value was replaced. Give more --minutes") from None
        if not self._bench.confirm(scrubbed.case):
            raise NotShareable("the failure comes and goes: a fresh worker does not show it on the smallest model")
        return scrubbed
