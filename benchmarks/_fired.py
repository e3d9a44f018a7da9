"""The workers' half of rewrites.py: adapters that list the passes that saw a model, and those that changed it."""

import os
import re
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
from conformance_worker.adapter import Adapter, Model  # type: ignore[import-not-found]


def _printed(action: Callable[[], object]) -> str:
    """Returns what native code prints on both streams. A model that is refused may still have been rewritten."""
    with tempfile.TemporaryFile() as log:
        kept = {stream: os.dup(stream) for stream in (1, 2)}
        try:
            for stream in kept:
                os.dup2(log.fileno(), stream)
            action()
        except Exception:
            pass
        finally:
            for stream, copy in kept.items():
                os.dup2(copy, stream)
                os.close(copy)
        log.seek(0)
        return log.read().decode(errors="replace")


class _Passes(Adapter):
    line: str
    """This matches a pass in the log. The group `changed` takes part only if the pass changed the model."""

    def load(self, model: Model) -> list[np.ndarray]:
        found = list(re.finditer(self.line, _printed(lambda: self.optimize(model.path()))))
        listed, fired = {each["name"] for each in found}, {each["name"] for each in found if each["changed"]}
        return [np.array(sorted(names), object) for names in (listed, fired)]

    def optimize(self, path: str) -> None:
        raise NotImplementedError

    def run(self, passes: list[np.ndarray], inputs: dict[str, Any], model: Model) -> list[np.ndarray]:
        return passes


class onnxruntime(_Passes):
    line = r"GraphTransformer (?P<name>\S+) modified: (?:(?P<changed>1)|0)"

    def optimize(self, path: str) -> None:
        import onnxruntime as ort

        options = ort.SessionOptions()
        options.intra_op_num_threads = options.log_severity_level = 1
        ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])


class openvino(_Passes):
    """The log has what each pass returns, which is not always what it did.

    Twelve passes report a change for any model: SymbolicPropagation, OptimizeSymbolsUsedAsValues and the five that run
    the former (SymbolicOptimizations, SDPASubgraphFusion, GatedDeltaNetFusion, RoPEFusion and
    CausalMaskPreprocessFusion), MarkShapeOfSubgraphs, MarkDividesInShapeSubgraphs, StridesOptimization,
    SnippetsMarkSkipped and EnumerateNodes. Matchers that run as a group, such as CommonFusions, share one line.
    """

    line = r"(?m)^ +(?P<name>\S+) +\d+ms (?:(?P<changed>\+)|-)"

    def __init__(self) -> None:
        os.environ["OV_ENABLE_PROFILE_PASS"] = "true"
        import openvino as ov

        self._core = ov.Core()

    def optimize(self, path: str) -> None:
        self._core.compile_model(path, "CPU", {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": "1"})
