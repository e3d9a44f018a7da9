"""A fork of the worker as it was before its first case, which gives a fresh worker in milliseconds. Linux only."""

from __future__ import annotations

import gc
import os
from typing import IO, Any, Callable

from . import wire


def _forked(work: Callable[[], object]) -> int:
    """Does the work in a fork and returns its process id. The fork's exit status is 0 if the work ends well."""
    pid = os.fork()
    if pid == 0:
        status = 1
        try:
            work()
            status = 0
        finally:
            os._exit(status)
    return pid


class Spare:
    """The spare worker forks once more for each request, so that it stays unused."""

    def __init__(self, answer: Callable[[Any], None], rehearse: Callable[[Any], object]) -> None:
        """`answer` replies to the driver, on the worker's own pipes. `rehearse` runs a request silently."""
        self._answer, self._rehearse = answer, rehearse
        (requests, to_spare), (self._done, done) = os.pipe(), os.pipe()

        def wait() -> None:
            os.close(to_spare)
            with open(requests, "rb") as stream:
                self._serve(stream, done)

        _forked(wait)
        os.close(requests)
        os.close(done)
        self._requests = open(to_spare, "wb")  # noqa: SIM115

    def _warm_up(self, request: Any) -> None:
        """Importers set much up on first use. Threads do not survive a fork, so a fork tries whether any start."""

        def probe() -> None:
            self._rehearse(request)
            os._exit(len(os.listdir("/proc/self/task")) > 1)

        if os.waitpid(_forked(probe), 0)[1] == 0:
            self._rehearse(request)

    def _serve(self, requests: IO[bytes], done: int) -> None:
        gc.disable()  # a collection would copy every page
        cold = True
        while True:
            request = wire.read(requests, narrow=lambda bits: bits)
            if cold:
                self._warm_up(request["after"])
                cold = False
            if os.waitpid(_forked(lambda: self._answer(request)), 0)[1]:  # noqa: B023
                return
            os.write(done, b".")

    def answer(self, request: Any) -> None:
        """If the fork dies, so does the worker: a reply may be half written."""
        self._requests.write(wire.encode(request))
        self._requests.flush()
        if not os.read(self._done, 1):
            os._exit(2)
