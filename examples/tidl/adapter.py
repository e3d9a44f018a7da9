"""An adapter for TIDL's emulation on a PC. It follows TI's examples, and was never run with TI's tools.

It needs TI's build of onnxruntime, and the variable TIDL_TOOLS_PATH.
"""

import os
import tempfile
from pathlib import Path
from typing import Any

import onnx
import onnxruntime as ort

BITS = 16
"""With 32, the compiling session skips the inference and returns zeros."""


def _session(model: Path, provider: str, options: dict[str, Any]) -> ort.InferenceSession:
    settings = ort.SessionOptions()
    settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    providers = [provider, "CPUExecutionProvider"]
    session = ort.InferenceSession(str(model), settings, providers=providers, provider_options=[options, {}])
    if provider not in session.get_providers():
        raise RuntimeError(f"onnxruntime went on without {provider}")
    return session


class Tidl:
    settings = {"tensor_bits": BITS}  # noqa: RUF012

    def load(self, path: str) -> onnx.ModelProto:
        return onnx.shape_inference.infer_shapes(onnx.load(path))

    def run(self, model: onnx.ModelProto, inputs: dict[str, Any]) -> list[Any]:
        """Calibrates on the inputs. That session returns float results, so the quantized ones take a second."""
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(model, path := Path(folder, "model.onnx"))
            (artifacts := Path(folder, "artifacts")).mkdir()
            options = {"tidl_tools_path": os.environ["TIDL_TOOLS_PATH"], "artifacts_folder": str(artifacts)}
            calibration = {"tensor_bits": BITS, "advanced_options:calibration_frames": 1}
            _session(path, "TIDLCompilationProvider", options | calibration).run(None, inputs)
            if not any(artifacts.glob("*net.bin")):
                raise NotImplementedError("TIDL has declined every node")
            return list(_session(path, "TIDLExecutionProvider", options).run(None, inputs))
