"""What saves time at a worker's start changes nothing else."""

import os
import sys
from contextlib import closing

import pytest

from conformance import cli
from conformance.core.description import Limits
from conformance.environments import Target, resolve
from conformance.judging.session import trivial_case
from conformance.supervision import describing
from conformance.supervision.foreground import ForegroundWorker
from conformance.supervision.supervisor import Supervisor

ADAPTER = """
import os, sys
print("loading", file=sys.stderr, flush=True)
open(os.path.join(os.path.dirname(__file__), "loaded"), "w").close()

class Mine:
    def load(self, path):
        pass

    def run(self, loaded, inputs):
        return [each.clip(0) for each in inputs.values()]
"""


@pytest.fixture
def form(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", str(tmp_path / "cache"))
    (tmp_path / "mine.py").write_text(ADAPTER)
    return f"{tmp_path / 'mine.py'}:Mine"


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux remembers descriptions")
@pytest.mark.parametrize("change", ["nothing", "a package", "the CPU", "NumPy's features", "the user's own"])
def test_a_description_is_remembered_until_what_it_tells_of_changes(form, tmp_path, monkeypatch, change):
    (site := tmp_path / "site").mkdir()
    (cpu := tmp_path / "cpuinfo").write_text("flags : avx2\ncpu MHz : 1\n")
    monkeypatch.setattr(describing, "_CPU_INFO", cpu)
    target = Target("pinned", (sys.executable,), importers=(), packages=None if "own" in change else site)
    first = describing.describe(target)
    cpu.write_text(f"flags : {'avx' if change == 'the CPU' else 'avx2'}\ncpu MHz : 2\n")
    if change == "a package":
        (site / "new-1.dist-info").mkdir()
    if change == "NumPy's features":
        monkeypatch.setenv("NPY_DISABLE_CPU_FEATURES", "")
    started, real = [], describing.greeted
    monkeypatch.setattr(describing, "greeted", lambda *arguments: started.append(1) or real(*arguments))
    assert describing.describe(target) == first
    assert bool(started) == (change != "nothing")


def test_only_the_workers_own_code_gets_bytecode_and_that_lies_in_the_cache(form, tmp_path):
    with closing(Supervisor(resolve(None, None), form, Limits())) as worker:
        assert worker.execute(trivial_case()).status == "ran"
    written = list(tmp_path.rglob("*.pyc"))
    assert {path.parent.name for path in written} == {"worker", "adapters"}
    assert all(path.is_relative_to(tmp_path / "cache" / "bytecode") for path in written)


def test_a_worker_that_was_started_ahead_does_the_work(form):
    with closing(Supervisor(resolve(None, None), form, Limits())) as worker:
        worker.start_ahead()
        launched = worker._launched
        assert worker.execute(trivial_case()).status == "ran"
        assert worker._process is launched


def test_a_foreground_worker_that_is_never_used_prints_nothing_and_ends(form, tmp_path, capfd):
    with closing(ForegroundWorker(resolve(None, None), form, Limits(), pdb=False)) as worker:
        worker.start_ahead()
        process = worker._launched._popen
        while not (tmp_path / "loaded").exists():
            assert process.poll() is None
    assert process.poll() is not None
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("given", [None, "3"])
def test_the_drivers_limit_on_blas_threads_reaches_no_worker(monkeypatch, given):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    if given:
        monkeypatch.setenv("OPENBLAS_NUM_THREADS", given)
    cli._command("list")
    assert os.environ.get("OPENBLAS_NUM_THREADS") == given
