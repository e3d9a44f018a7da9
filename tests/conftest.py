import ctypes
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil
import pytest
from hypothesis import settings
from paths import SUPPORT

# A shell's background job ignores Ctrl-C, and so would the commands that the tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=100, database=None)
settings.load_profile("seeded")


@pytest.fixture
def not_under_wine():
    if sys.platform == "win32" and hasattr(ctypes.windll.ntdll, "wine_get_version"):
        pytest.skip("neither uv nor a venv's launcher starts under Wine 8")


@dataclass
class Finished:
    status: int
    out: str
    err: str


class Cli:
    """Runs the command in a folder of its own, as a user would."""

    def __init__(self, folder, cache):
        self.folder = folder
        self.variables = {**os.environ, "PYTHONIOENCODING": "utf-8"}
        if cache:
            self.variables["ONNX_CONFORMANCE_CACHE"] = str(cache)

    def start(self, *arguments, module="conformance"):
        return subprocess.Popen(
            [sys.executable, "-m", module, *map(str, arguments)],
            cwd=self.folder,
            env=self.variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            encoding="utf-8",
        )

    def __call__(self, *arguments, module="conformance"):
        process = self.start(*arguments, module=module)
        out, err = process.communicate()
        assert "Traceback (most recent" not in err, err
        return Finished(process.returncode, out, err)

    def run(self, *arguments, importers=("onnxruntime",), cases=SUPPORT / "sample_cases.py", n=1):
        """A capitalised importer is a class of broken_adapters.py."""
        names = [f"{SUPPORT / 'broken_adapters.py'}:{name}" if name[0].isupper() else name for name in importers]
        return self("run", "-n", n, "--cases", cases, *(f"--importer={name}" for name in names), *arguments)

    def results(self, run="reports/runs/local"):
        lines = (self.folder / run / "results.jsonl").read_text(encoding="utf-8").splitlines()
        return {(row["case"], row["importer"]): row for row in map(json.loads, lines)}

    def about(self, run="reports/runs/local"):
        return json.loads((self.folder / run / "run.json").read_bytes())


@pytest.fixture(scope="session")
def make_cli(tmp_path_factory):
    cache = tmp_path_factory.mktemp("cache")
    return lambda pinned=False: Cli(tmp_path_factory.mktemp("a földer "), None if pinned else cache)


@pytest.fixture
def survivors():
    """Gives those of these process ids that have not ended within half a minute, and ends them."""

    def alive(process):
        with suppress(psutil.NoSuchProcess):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE

    def find(pids):
        left, deadline = [], time.monotonic() + 30
        for pid in pids:
            with suppress(psutil.NoSuchProcess):
                left.append(psutil.Process(pid))
        while (left := list(filter(alive, left))) and time.monotonic() < deadline:
            time.sleep(0.05)
        for process in left:
            process.kill()
        return left

    return find


@pytest.fixture
def cli(make_cli, request):
    return make_cli(pinned=bool(request.node.get_closest_marker("environment")))
