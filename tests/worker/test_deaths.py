"""A crash is a crash by whichever way it reaches the suite, and a refusal is none."""

import subprocess
import sys

import pytest

from conformance.worker.deaths import death_of
from conformance.worker.logs import reply_for
from conformance.worker.plugged import UserAdapter
from conformance.worker.refusals import refusal

WARNING = "\x1b[0;93m12:00:01 [W:onnxruntime:pnnx, cpuid_info.cc:105 LogEarlyWarning] Unknown CPU vendor\x1b[m\n"


@pytest.mark.parametrize("status", [-11, -6, -9, 134, 137, 139, 0xC0000005, -1073741819, 0xC0000409, 0xE06D7363])
def test_these_statuses_are_deaths(status):
    assert death_of(status) and reply_for("", status)["status"] == "crash"


@pytest.mark.parametrize("status", [1, 2, 3, 101, 254, 255, 0xFFFFFFFF])
def test_these_statuses_are_refusals(status):
    assert not death_of(status) and reply_for("", status)["status"] == "refused"


@pytest.mark.parametrize("before", ["", WARNING, "loading model.onnx\r\n"])
@pytest.mark.parametrize(
    ("log", "state"),
    [
        ("Segmentation fault (core dumped)", "crash import"),
        ("run.sh: line 3:  4711 Segmentation fault      ./runner $1", "crash import"),
        ("run.sh: line 3:  4711 Killed                  ./runner $1", "crash import"),
        ("Aborted", "crash import"),
        ("Illegal instruction", "crash import"),
        ("terminate called after throwing an instance of 'std::bad_alloc'", "crash import"),
        ("thread 'main' panicked at src/ops.rs:3:1:\nindex out of bounds", "crash import"),
        ("==1==ERROR: AddressSanitizer: heap-buffer-overflow", "crash import"),
        ("timeout: the monitored command dumped core", "crash import"),
        ("crash: SIGSEGV", "crash import"),
        ("crash at load:", "crash import"),
        ("Crashed during inference: no more", "crash run"),
        ("error at run: the process was killed by SIGBUS", "crash run"),
        ("error at import: bad dims\ncrash at run: and then", "crash run"),
        ("timeout at compile: 60 s have passed", "timeout compile"),
        ("unsupported at compile: Det", "unsupported compile"),
        ("error at run: bad dims", "refused run"),
        ("timeout: 60\nerror: bad dims", "refused import"),
        ("installed the SIGSEGV handler\nerror: bad dims", "refused import"),
        ("Aborted the import, since the dims differ", "refused import"),
        ("warning: float64 is not supported well\nerror: bad dims", "refused import"),
        ("cannot open weights.bin: No such file or directory", "refused import"),
        ("bash: line 1: runner: command not found", "fault import"),
        ("sh: 1: runner: not found", "fault import"),
        ("bash: ./runner: No such file or directory", "fault import"),
        ("'runner' is not recognized as an internal or external command,", "fault import"),
        ("./runner: error while loading shared libraries: libnet.so", "fault import"),
        ("ssh: connect to host board port 22: No route to host", "fault import"),
    ],
)
def test_a_log_says_what_happened_wherever_the_line_stands(before, log, state):
    reply = reply_for(before + log)
    assert f"{reply['status']} {reply['at']}" == state
    assert "cpuid_info" not in reply.get("site", "") + reply["message"] and "\x1b" not in reply["message"]


def test_a_crash_has_the_site_of_its_last_words_only():
    assert (
        reply_for(f"{WARNING}net: src/conv.cpp:12: int f(): Assertion `n > 0' failed.", 134)["site"]
        == "src/conv.cpp:12"
    )
    assert "site" not in reply_for("src/load.cpp:5: reading the graph", 139)


class Spawning:
    def __init__(self, code, how):
        self.command, self.how = [sys.executable, "-c", code], how

    def load(self, path):
        if self.how == "check":
            subprocess.run(self.command, check=True, capture_output=True)
        if self.how == "says so" and subprocess.call(self.command) not in (0, 1):
            raise ChildProcessError("it died")
        done = subprocess.run(self.command, capture_output=True)
        raise RuntimeError(f"the converter failed with {done.returncode}")

    run = load


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("how", ["check", "says so", "wraps"])
@pytest.mark.parametrize(
    ("code", "status"), [("import ctypes; ctypes.string_at(0)", "crash"), ("raise SystemExit('bad dims')", "refused")]
)
def test_the_death_of_an_adapters_child_is_a_crash(how, code, status):
    own = Spawning(code, how)
    with pytest.raises(Exception) as raised:
        own.load("model.onnx")
    assert refusal(UserAdapter(own, "own"), raised.value)["status"] == status
