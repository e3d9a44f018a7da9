"""What the adapters of all optimizers share. An optimizer turns a model into a model, with its default options."""

from __future__ import annotations

from typing import Any, Callable

from .adapter import Adapter, Model
from .importer import PrintedCalls

_CHECK_AND_LOAD = """onnx.checker.check_model(optimized, full_check=True)
assert [value.name for value in optimized.graph.output] == names
options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
session = onnxruntime.InferenceSession(optimized.SerializeToString(), options)"""


class Optimizer(Adapter):
    """Its `load` returns the optimized model, which the driver then checks and runs."""

    settings: dict[str, Any] = {"judged": "optimized model"}  # noqa: RUF012
    uses_onnx = True
    optimizes = True
    optimize: Callable[[Any], Any]

    def load(self, model: Model) -> Any:
        original = model.proto()
        result = self.optimize(original)
        if not isinstance(result, type(original)):
            raise TypeError(f"the optimizer returned a {type(result).__name__}, and no ModelProto")
        return result


def checking_calls(imports: str, call: str, before: str = "") -> PrintedCalls:
    """Returns the lines of a test that optimizes `model` by this call, and runs the result."""
    return PrintedCalls(
        f"import onnxruntime\n{imports}",
        f"{before}names = [value.name for value in model.graph.output]\noptimized = {call}\n{_CHECK_AND_LOAD}",
        "outputs = session.run(None, {value.name: inputs[value.name] for value in session.get_inputs()})",
    )


def printed_calls(module: str, call: str) -> PrintedCalls:
    return checking_calls(f"import {module}", f"{module}.{call}")
