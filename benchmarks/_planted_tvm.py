"""The workers' half of planted_faults.py: TVM with the scratch copy of its frontend, read again when it changes."""

import os
import signal
import types
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import tvm_ffi
from conformance_worker.adapter import Model  # type: ignore[import-not-found]
from conformance_worker.adapters.tvm import Tvm, _trains  # type: ignore[import-not-found]
from tvm import relax
from tvm.relax.frontend.onnx import onnx_frontend


class Planted(Tvm):
    def __init__(self) -> None:
        self.settings = dict(Tvm.settings)
        self._source, self._frontend = "", onnx_frontend

    def frontend(self) -> Any:
        path = Path(os.environ["PLANTED_FRONTEND"])
        if (source := path.read_text(encoding="utf-8")) != self._source:
            self._source, self._frontend = source, types.ModuleType("planted_frontend")
            self._frontend.__package__ = onnx_frontend.__package__
            exec(compile(source, path, "exec"), self._frontend.__dict__)
        return self._frontend

    def load(self, model: Model) -> Any:
        self.from_onnx = self.frontend().from_onnx
        return super().load(model)


def _give_up(*_: object) -> None:
    raise TimeoutError


class Screen(Planted):
    """Says whether the fault changes what a model imports to. Where it does not, no verdict can change."""

    def __init__(self) -> None:
        super().__init__()
        self.settings = {"file": onnx_frontend.__file__}
        signal.signal(signal.SIGVTALRM, _give_up)

    def load(self, model: Model) -> bool:
        original, planted = (self._imported(frontend, model) for frontend in (onnx_frontend, self.frontend()))
        if isinstance(original, str) or isinstance(planted, str):
            return original != planted
        if not (tvm_ffi.structural_equal(original, planted) or _trains(model.proto().graph.node)):
            with suppress(Exception):  # This is the first step of compiling. It undoes a fault in a training mode.
                original, planted = map(relax.transform.DecomposeOpsForInference(), (original, planted))
        return not tvm_ffi.structural_equal(original, planted)

    def _imported(self, frontend: Any, model: Model) -> Any:
        """Returns the module, or a word for how it failed. The frontend loops for ever on some models, in Python."""
        signal.setitimer(signal.ITIMER_VIRTUAL, 1)
        try:
            return frontend.from_onnx(model.proto())
        except TimeoutError:
            return "hangs"
        except Exception as error:
            return "unsupported" if self.is_unsupported(error, self.describe(error)) else "refused"
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    def compile(self, differs: bool, model: Model) -> bool:
        return differs

    def run(self, differs: bool, inputs: dict[str, Any], model: Model) -> list[np.ndarray]:
        return [np.array(differs)]
