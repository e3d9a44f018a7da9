"""This part of an optimizer's `reproduce.py` checks and runs the result, as `supervision/optimized.py` does."""

from __future__ import annotations

from typing import Any

import onnx

from conformance.reproducers.script import BrokenResult
from conformance.worker.adapter import Model
from conformance.worker.adapters.onnxruntime import Unoptimized
from conformance.worker.refusals import tidy
from conformance.worker.rewrites import damage, invalid_result, newest_opsets, refused_result


class OptimizeAndRun(Unoptimized):
    def __init__(self, tool: Any) -> None:
        self.tool = tool

    def load(self, model: Model) -> Any:
        return self.tool.load(model)

    def _complaint(self, of: Any, error: Exception) -> BrokenResult:
        return BrokenResult(of(tidy(super().describe(error))))

    def compile(self, result: Any, model: Model) -> Any:
        print(onnx.printer.to_text(result)[:4000])
        if broken := damage(model.proto(), result, newest_opsets()):
            raise BrokenResult(broken)
        try:
            onnx.checker.check_model(result, full_check=True)
        except Exception as error:
            raise self._complaint(invalid_result, error) from None
        try:
            return self.session(result.SerializeToString())
        except Exception as error:
            raise self._complaint(refused_result, error) from None

    def run(self, session: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        kept = {value.name for value in session.get_inputs()}
        model.inputs = [port for port in model.inputs if port.name in kept]
        try:
            return super().run(session, {name: value for name, value in inputs.items() if name in kept}, model)
        except Exception as error:
            raise self._complaint(refused_result, error) from None

    def describe(self, error: BaseException) -> str:
        return self.tool.describe(error)

    def is_unsupported(self, error: BaseException, message: str) -> bool:
        return self.tool.is_unsupported(error, message)
