"""This part of a plug-in's `reproduce.py` finds the plug-in, and passes a command its values through files."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from conformance.reproducers.script import CLAIM, HERE, stored_value
from conformance.worker.adapter import Model
from conformance.worker.command import INPUTS, OUTPUTS, Command
from conformance.worker.logs import ERROR_FILE, ProgramFailed, reply_for
from conformance.worker.wire import Inferred


def plugin_words() -> list[str]:
    """Returns the words of the plug-in's form, and changes to the run's folder if this machine has it."""
    with suppress(OSError):
        os.chdir(os.path.expanduser(CLAIM["folder"]))
    return [os.path.expanduser(word) for word in CLAIM["plugin"]]


def new_scratch() -> str:
    return tempfile.mkdtemp(dir=os.environ.get("REPRODUCER_SCRATCH"))


class CommandWithFiles(Command):
    def load(self, model: Model) -> Any:
        inputs, outputs = Path(self.scratch, INPUTS), Path(self.scratch, OUTPUTS)
        outputs.mkdir()
        for folder in HERE.glob("test_data_set_*"):
            shutil.copytree(folder, inputs / folder.name, ignore=shutil.ignore_patterns("output_*"))
        try:
            super().load(model)
        except ProgramFailed as failed:
            self._raise_what_it_wrote(failed.reply["status"])
            raise
        self._raise_what_it_wrote("")
        return iter(outputs / f"test_data_set_{number}" for number in range(len(CLAIM["sizes"])))

    def _raise_what_it_wrote(self, ended: str) -> None:
        path = Path(self.scratch, OUTPUTS, ERROR_FILE)
        data = path.read_bytes() if path.exists() else b""
        if log := data.decode(json.detect_encoding(data), "replace").replace(self.scratch, "<folder>").strip():
            reply = reply_for(log)
            if ended in ("", "refused", "unsupported", "fault", reply["status"]):
                raise ProgramFailed(reply)

    def run(self, folders: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        if self.import_only:
            return [Inferred(None, None, None)] * len(model.outputs)
        folder = next(folders)
        paths = [folder / f"output_{position}.npy" for position in range(len(model.outputs))]
        return [
            np.load(p) if p.exists() else stored_value(p.with_suffix(".pb"), port)
            for p, port in zip(paths, model.outputs)
        ]
