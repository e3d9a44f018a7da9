"""An importer that is a program of its own, and is started once for each case."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from .adapter import Adapter, Model, emptied
from .logs import ProgramFailed, reply_for

INPUTS, OUTPUTS = "inputs", "outputs"
"""The folders for `{inputs}` and `{outputs}` have these names in the worker's scratch folder."""
_OUTPUT_KEPT = 16000


def gives_values(words: list[str]) -> bool:
    return any("{outputs}" in word for word in words)


class Command(Adapter):
    """Its `load` runs the program. The driver writes the inputs before that, and reads the outputs afterwards."""

    def __init__(self, words: list[str], scratch: str) -> None:
        beside = os.path.dirname(sys.executable)
        folders = [beside, os.path.join(beside, "Scripts"), os.environ.get("PATH", os.defpath)]
        program = shutil.which(words[0], path=os.pathsep.join(folders))
        if program is None:
            raise FileNotFoundError(f"{words[0]} is no executable file, and is not on PATH")
        self._words, self.scratch = [program, *words[1:]], scratch
        self.uses_files = gives_values(words)
        self.import_only = not self.uses_files
        self.settings = {**({"judged": "import only"} if self.import_only else {}), "command": words}
        junk = os.path.join(scratch, "model.onnx")
        Path(junk).write_bytes(b"This is no ONNX model.\n")
        if self.import_only and self._call(junk)[0] == 0:
            raise RuntimeError("it exits with status 0 for a file that is no model, so its status says nothing")

    def _call(self, path: str) -> tuple[int, str]:
        places = {"model": path, "scratch": emptied(self.scratch)}
        places.update({name: os.path.join(self.scratch, name) for name in (INPUTS, OUTPUTS)})
        words = [re.sub(r"\{(\w+)\}", lambda m: places.get(m[1], m[0]), word) for word in self._words]
        # The output goes to a file, because a pipe stays open as long as any process that the program left behind.
        with tempfile.TemporaryFile(dir=self.scratch) as output:
            status = subprocess.call(words, stdin=subprocess.DEVNULL, stdout=output, stderr=subprocess.STDOUT)
            output.seek(max(output.seek(0, os.SEEK_END) - _OUTPUT_KEPT, 0))
            return status, output.read().decode(errors="replace")

    def load(self, model: Model) -> None:
        status, output = self._call(model.path())
        os.write(2, output.encode())  # `debug` shows this.
        reply = reply_for(output.replace(self.scratch, "<folder>"), status)
        if status or reply["status"] == "crash":  # A script may hide the status of a program that has died.
            raise ProgramFailed(reply)
