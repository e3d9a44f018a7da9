"""What a worker does beyond a plain run: the foreground, and an allocation that fails."""

import io
import sys
import time
from contextlib import closing

import pytest

from conformance.core.description import Limits
from conformance.environments import resolve
from conformance.judging.session import trivial_case
from conformance.supervision.foreground import ForegroundWorker
from conformance.supervision.supervisor import Supervisor

ADAPTERS = """
import mmap

import numpy as np


def convert(axis):
    print("my own print")
    np.broadcast_shapes((axis,), (3,))


class Refuses:
    def load(self, path):
        convert(41)

    def run(self, loaded, inputs):
        return [inputs["x"]]


class Breaks(Refuses):
    def load(self, path):
        secret = 6
        breakpoint()


class AsksForTooMuch(Refuses):
    def load(self, path):
        np.empty(1 << 60, np.uint8)


class Reserves(Refuses):
    def load(self, path):
        try:
            return mmap.mmap(-1, 2100 << 20, flags=mmap.MAP_PRIVATE)
        except OSError:
            raise MemoryError from None
"""
TARGETS = [
    None,
    pytest.param(
        "windows",
        marks=[pytest.mark.wine, pytest.mark.environment, pytest.mark.skipif(sys.platform != "linux", reason="Wine")],
    ),
]


@pytest.fixture
def file(tmp_path):
    (tmp_path / "mine.py").write_text(ADAPTERS)
    return tmp_path / "mine.py"


def test_the_importers_prints_and_whole_traceback_are_shown(file, capfd):
    outcome = ForegroundWorker(resolve(None, None), f"{file}:Refuses", Limits(), pdb=False).show(trivial_case())
    assert (outcome.status, outcome.stage, outcome.site) == ("refused", "import", "mine.py:9")
    shown = capfd.readouterr().err
    assert shown.startswith("my own print") and f'File "{file}", line 9, in convert' in shown
    assert "ValueError: shape mismatch" in shown and "(Pdb)" not in shown


@pytest.mark.parametrize("env", TARGETS)
def test_pdb_stops_at_the_importers_line(file, capfd, monkeypatch, env):
    monkeypatch.setattr(sys, "stdin", io.StringIO("p axis + 1\n"))
    outcome = ForegroundWorker(resolve(env, None), f"{file}:Refuses", Limits(), pdb=True).show(trivial_case())
    assert outcome.status == "refused"
    assert "(Pdb) 42" in capfd.readouterr().err


def test_a_breakpoint_works_and_lifts_the_deadline(file, capfd, monkeypatch):
    class SlowTypist(io.StringIO):
        def readline(self):
            later = time.monotonic() + 3600
            monkeypatch.setattr(time, "monotonic", lambda: later)
            return super().readline()

    monkeypatch.setattr(sys, "stdin", SlowTypist("!__import__('time').sleep(0.2)\np secret * 7\ncontinue\n"))
    outcome = ForegroundWorker(resolve(None, None), f"{file}:Breaks", Limits(), pdb=False).show(trivial_case())
    assert outcome.status == "ran"
    assert "(Pdb) 42" in capfd.readouterr().err


def test_an_allocation_that_fails_without_the_cap_too_is_a_refusal(file):
    with closing(Supervisor(resolve(None, None), f"{file}:AsksForTooMuch", Limits())) as worker:
        outcome = worker.execute(trivial_case())
    assert outcome.status == "refused" and "Unable to allocate" in outcome.message and "cap" not in outcome.message


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has the kernel's cap")
def test_an_allocation_that_only_the_kernels_cap_refused_is_not_blamed_on_the_importer(file):
    with closing(Supervisor(resolve(None, None), f"{file}:Reserves", Limits())) as worker:
        assert worker.execute(trivial_case()).status == "ran"
