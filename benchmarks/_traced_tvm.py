"""The worker's half of tvm_frontend_coverage.py: an adapter whose outputs are the arcs that an import took."""

from contextlib import suppress
from typing import Any

import coverage
import numpy as np
from conformance_worker.adapter import Adapter, Model  # type: ignore[import-not-found]


class TracedImport(Adapter):
    def __init__(self) -> None:
        self._tracer = coverage.Coverage(data_file=None, branch=True, config_file=False, include="*/onnx_frontend.py")
        self._tracer.start()
        from tvm.relax.frontend.onnx import onnx_frontend

        self._frontend = onnx_frontend
        self._reported: set[tuple[int, int]] = set()
        self.settings = {"file": onnx_frontend.__file__}

    def load(self, model: Model) -> bool:
        with suppress(Exception):  # a refusal executes lines too
            self._frontend.from_onnx(model.proto())
            return True
        return False

    def run(self, imported: bool, inputs: dict[str, Any], model: Model) -> list[np.ndarray]:
        """Reports after every case, so that a crash loses the arcs of one case at most."""
        data = self._tracer.get_data()
        new = {arc for file in data.measured_files() for arc in data.arcs(file) or ()} - self._reported
        self._reported |= new
        return [np.array(imported), np.array(sorted(new), np.int64).reshape(-1, 2)]
