from __future__ import annotations

from typing import Any

import numpy as np
from onnx.reference import ReferenceEvaluator

from ..adapter import Adapter, Model, Port
from .elements import with_ml_dtypes


def _content(value: Any, port: Port) -> Any:
    """The evaluator's Optional operator spells an optional as a list of one item."""
    wrapped = port.kind.startswith("optional") and isinstance(value, list) and len(value) == 1
    return value[0] if wrapped and (port.kind.endswith("tensor") or not isinstance(value[0], np.ndarray)) else value


class Reference(Adapter):
    uses_onnx = True
    refusals = r"No (registered )?implementation for operator|RuntimeImplementationError"

    def load(self, model: Model) -> Any:
        return ReferenceEvaluator(model.proto())

    def run(self, evaluator: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        with np.errstate(all="ignore"):
            results = evaluator.run(None, {name: with_ml_dtypes(value) for name, value in inputs.items()})
        return [_content(value, port) for value, port in zip(results, model.outputs)]

    def is_unsupported(self, error: BaseException, message: str) -> bool:
        # An operator that needs an optional package, such as Pillow, says so with an ImportError.
        return isinstance(error, ImportError) or super().is_unsupported(error, message)
