from __future__ import annotations

import re
from typing import Any

import cv2
import numpy as np

from ..adapter import Adapter, BindingLimit, ExplainedOnStderr, Model
from ..wire import NARROW_BITS
from .elements import with_ml_dtypes

_NO_ARRAY = {"string", "complex64", "complex128", *NARROW_BITS}


class OpenCv(Adapter):
    refusals = r"Can't create layer|\(-213:"

    def __init__(self) -> None:
        try:  # without this, bfloat16 and float8 results come back as float32
            import ml_dtypes  # noqa: F401

            cv2.setUseExactNumpyDtypes(True)
            self.no_array = _NO_ARRAY - {"bfloat16", "float8_e4m3fn", "float8_e4m3fnuz"}
        except (ImportError, AttributeError):
            self.no_array = _NO_ARRAY

    def load(self, model: Model) -> Any:
        source = model.path() if model.external else np.frombuffer(model.data, np.uint8)
        net = cv2.dnn.readNetFromONNX(source)
        if net.empty():
            raise ExplainedOnStderr("readNetFromONNX returned an empty net")
        return net

    def describe(self, error: BaseException) -> str:
        return re.sub(r"\[ ?(WARN|ERROR):.*?\] global ", "", super().describe(error))

    def run(self, net: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        for port in model.inputs + model.outputs:
            if port.kind.endswith(("sequence", "map")) or port.dtype in self.no_array:
                raise BindingLimit(f"pass a {port.kind} of {port.dtype}")
        for name, value in inputs.items():
            if value is None:
                raise BindingLimit("take an empty optional")
            net.setInput(with_ml_dtypes(value), name)
        return list(net.forward([port.name for port in model.outputs]))
