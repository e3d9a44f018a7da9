"""The onnx package's checker, shape inference, inliner and version converter as an adapter.

They are native code that a malformed model can crash, so they run in a worker of the driver's interpreter.
"""

from __future__ import annotations

from typing import Any

import onnx
import onnx.inliner

from ..adapter import Adapter, Model


class OnnxTools(Adapter):
    def load(self, model: Model) -> None:
        return None

    def run(self, compiled: None, inputs: dict[str, Any], model: Model) -> list[Any]:
        if inputs["task"] == "check":
            onnx.checker.check_model(model.path() if model.external else model.data, full_check=True)
            return []
        if inputs["task"] == "infer":
            return [onnx.shape_inference.infer_shapes(model.data, data_prop=True).SerializeToString()]
        proto = onnx.load_from_string(model.data)
        if inputs["task"] == "inline":
            return [onnx.inliner.inline_local_functions(proto).SerializeToString()]
        return [onnx.version_converter.convert_version(proto, inputs["opset"]).SerializeToString()]
