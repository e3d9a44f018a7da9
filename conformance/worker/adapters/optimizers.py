"""Tools that turn a model into a model, each with its defaults. The driver checks and runs the result."""

from __future__ import annotations

from typing import Any, Callable

import onnx

from ..adapter import Adapter, Model


class Optimizer(Adapter):
    settings: dict[str, Any] = {"judged": "optimized model"}  # noqa: RUF012
    uses_onnx = True
    optimizes = True
    optimize: Callable[[onnx.ModelProto], Any]

    def load(self, model: Model) -> onnx.ModelProto:
        result = self.optimize(model.proto())
        if not isinstance(result, onnx.ModelProto):
            raise TypeError(f"the optimizer returned a {type(result).__name__}, and no ModelProto")
        return result


class OnnxSlim(Optimizer):
    def __init__(self) -> None:
        import onnxslim

        self.optimize = onnxslim.slim


class OnnxSim(Optimizer):
    def __init__(self) -> None:
        import onnxsim

        self.optimize = lambda model: onnxsim.simplify(model)[0]


class OnnxOptimizer(Optimizer):
    def __init__(self) -> None:
        import onnxoptimizer

        self.optimize = onnxoptimizer.optimize


class OnnxScript(Optimizer):
    def __init__(self) -> None:
        import onnxscript.optimizer

        self.optimize = onnxscript.optimizer.optimize

    def describe(self, error: BaseException) -> str:
        """Each pass wraps an error in one that names only the pass."""
        return self.describe(error.__cause__) if error.__cause__ else super().describe(error)


class VersionConverter(Optimizer):
    refusals = r"No Adapter|No Previous Version"

    def __init__(self) -> None:
        from onnx.version_converter import convert_version

        opset = min(28, onnx.defs.onnx_opset_version())  # onnxruntime runs no newer one
        self.settings = {**self.settings, "target opset": opset}
        self.optimize = lambda model: convert_version(model, opset)
