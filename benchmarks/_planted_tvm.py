"""The workers' half of planted_faults.py: TVM with the scratch copy of its frontend, read again when it changes."""

import os
import types
from pathlib import Path
from typing import Any

import numpy as np
import tvm
from conformance_worker.adapter import Model  # type: ignore[import-not-found]
from conformance_worker.adapters.tvm import Tvm  # type: ignore[import-not-found]
from tvm.relax.frontend.onnx import onnx_frontend


class Planted(Tvm):
    def __init__(self) -> None:
        self.settings = dict(Tvm.settings)
        self._source, self._frontend = "", onnx_frontend

    def load(self, model: Model) -> Any:
        path = Path(os.environ["PLANTED_FRONTEND"])
        if (source := path.read_text(encoding="utf-8")) != self._source:
            self._source, self._frontend = source, types.ModuleType("planted_frontend")
            self._frontend.__package__ = onnx_frontend.__package__
            exec(compile(source, path, "exec"), self._frontend.__dict__)
        return self._frontend.from_onnx(model.proto())


class Screen(Planted):
    """Says whether the fault changes what a model imports to. Where it does not, no verdict can change."""

    def __init__(self) -> None:
        super().__init__()
        self.settings = {"file": onnx_frontend.__file__}

    def load(self, model: Model) -> bool:
        modules = []
        for load in (Tvm.load, Planted.load):
            try:
                modules.append(load(self, model))
            except Exception as error:
                modules.append(self.is_unsupported(error, self.describe(error)))
        if any(isinstance(module, bool) for module in modules):
            return modules[0] is not modules[1]
        return not tvm.ir.structural_equal(*modules)

    def compile(self, differs: bool, model: Model) -> bool:
        return differs

    def run(self, differs: bool, inputs: dict[str, Any], model: Model) -> list[np.ndarray]:
        return [np.array(differs)]
