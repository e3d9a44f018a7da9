"""Progress in a terminal or a log."""

import sys
import threading
import time
from contextlib import suppress
from typing import Self

_SECONDS_BETWEEN_LINES = 10.0


class Progress:
    """Progress goes to stderr, as a bar on a terminal and as a line every ten seconds in a log.

    Without a total, only the time that has passed is shown.
    """

    def __init__(self, title: str, total: int | None = None, enabled: bool = True) -> None:
        self._stopped, self._bar, self._ticker = threading.Event(), None, None
        if enabled and sys.stderr.isatty():
            import rich.console  # Importing these takes a tenth of a second, which a log can save.
            import rich.progress

            console = rich.console.Console(stderr=True)
            columns = (
                rich.progress.TextColumn("{task.description}", markup=False),
                rich.progress.BarColumn(),
                rich.progress.TimeElapsedColumn(),
                rich.progress.TimeRemainingColumn(),
            )
            self._bar = rich.progress.Progress(*columns, console=console, transient=True, refresh_per_second=2)
        self.begin(title, total)
        if self._bar:
            self._bar.start()
        elif enabled:
            self._ticker = threading.Thread(target=self._tick, daemon=True)
            self._ticker.start()

    def begin(self, title: str, total: int | None = None) -> None:
        """Goes on to another step of the work."""
        self._title, self._total, self._start = title, total, time.monotonic()
        if self._bar:
            for task in self._bar.task_ids:
                self._bar.remove_task(task)
            self._task = self._bar.add_task(title, total=total)
        self.update(0)

    def update(self, done: int) -> None:
        self._state = self._title if self._total is None else f"{self._title}: {done:,} of {self._total:,}"
        if self._bar:
            self._bar.update(self._task, completed=done, description=self._state)

    def say(self, line: str) -> None:
        """Prints a line that stays, above the bar if there is one."""
        with suppress(OSError):
            print(line, file=sys.stderr, flush=True)

    def _tick(self) -> None:
        with suppress(OSError):  # The reader of the log has gone.
            while not self._stopped.wait(_SECONDS_BETWEEN_LINES):
                print(f"{self._state} after {time.monotonic() - self._start:.0f} s", file=sys.stderr, flush=True)

    def stop(self) -> None:
        self._stopped.set()
        if self._bar:
            self._bar.stop()
        if self._ticker:
            self._ticker.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()
