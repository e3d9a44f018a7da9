"""The part of an optimizer's `reproduce.py` that checks and runs the result, as `supervision/optimized.py` does."""

from __future__ import annotations

from typing import Any

import onnx

from conformance.worker.adapter import Model
from conformance.worker.adapters.onnxruntime import Unoptimized
from conformance.worker.rewrites import damage


class OptimizeAndRun(Unoptimized):
    def __init__(self, tool: Any) -> None:
        self.tool = tool

    def load(self, model: Model) -> Any:
        return self.tool.load(model)

    def compile(self, result: Any, model: Model) -> Any:
        print(onnx.printer.to_text(result)[:4000])
        if broken := damage(model.proto(), result):
            raise ValueError(broken)
        self.step = "the result fails onnx's full check"
        onnx.checker.check_model(result, full_check=True)
        self.step = "onnxruntime refuses the result"
        return self.session(result.SerializeToString())

    def run(self, session: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        kept = {value.name for value in session.get_inputs()}
        model.inputs = [port for port in model.inputs if port.name in kept]
        return super().run(session, {name: value for name, value in inputs.items() if name in kept}, model)

    def describe(self, error: BaseException) -> str:
        return f"{self.step}: {super().describe(error)}" if hasattr(self, "step") else self.tool.describe(error)
