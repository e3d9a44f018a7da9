"""onnxruntime in adapters that a test can hold at a case, or that an earlier case damages."""

import os
import subprocess
import sys
import time
from pathlib import Path

from plugged_adapters import Mine


class Held(Mine):
    """It is wrong on b1. While a file `hold-<case>` exists, it waits there, with its process id in `held`."""

    def __init__(self):
        with open("starts", "a") as file:
            file.write(".")

    def run(self, session, inputs):
        (name,) = inputs
        with open("order", "a") as file:
            file.write(f"{name} ")
        if Path(f"hold-{name}").exists():
            helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
            Path("holding").write_text(str(os.getpid()))
            Path("holding").replace("held")
            while Path(f"hold-{name}").exists():
                time.sleep(0.02)
            helper.kill()
        if Path(f"full-{name}").exists():
            raise OSError(28, "No space left on device")
        (y,) = super().run(session, inputs)
        return [y + 1 if name == "b1" else y]


class RefusesAfterA2(Mine):
    damaged = False

    def run(self, session, inputs):
        if self.damaged:
            raise RuntimeError("the builder is still open")
        self.damaged = "a2" in inputs
        return super().run(session, inputs)


class CrashesOnC2AfterA2(RefusesAfterA2):
    def run(self, session, inputs):
        if self.damaged and "c2" in inputs:
            os.abort()
        return super().run(session, inputs)


class WrongOnC1AfterA2(Mine):
    damaged = False

    def run(self, session, inputs):
        self.damaged |= "a2" in inputs
        (y,) = super().run(session, inputs)
        return [y + 1 if self.damaged and "c1" in inputs else y]


class DiesInAFork(Held):
    def __init__(self):
        self.pid = os.getpid()

    def run(self, session, inputs):
        if os.getpid() != self.pid:
            os.abort()
        return super().run(session, inputs)


class Moody(Mine):
    """It gets Neg wrong if the file `mood` says "wrong". If that says "flaky", only its first process does."""

    def __init__(self):
        self.mood = Path("mood").read_text() if Path("mood").exists() else ""
        if self.mood == "flaky":
            Path("mood").write_text("")

    def run(self, session, inputs):
        (y,) = super().run(session, inputs)
        return [y + 1 if self.mood and (y < 0).all() else y]
