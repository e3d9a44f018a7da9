from __future__ import annotations

from typing import Any

import numpy as np
import tract

from ..adapter import Adapter, BindingLimit, Model


def _result(tensor: Any) -> Any:
    try:
        return tensor.to_numpy()
    except tract.TractError as error:
        raise BindingLimit(f"return this output ({error})") from None


def _name_unknown_dims(loaded: Any) -> None:
    """tract types a model only if each input dim is a size or a symbol, and has its users set the missing ones.

    It analyses the model before each new symbol, since a symbol would contradict a dim that it infers from others.
    """
    for position in range(loaded.input_count()):
        for axis, declared in enumerate(str(loaded.input_fact(position)).split(",")[:-1]):
            if declared == "?":
                loaded.analyse()
                fact = str(loaded.input_fact(position)).split(",")
                if fact[axis] == "?":
                    fact[axis] = f"unknown_{position}_{axis}"
                    loaded.set_input_fact(position, ",".join(fact).replace("?", "_"))  # it prints ?, and reads _


class Tract(Adapter):
    settings = {"input facts": "a symbol for each dim that tract cannot infer"}  # noqa: RUF012
    refusals = r"Unknown DatumType|unknown ONNX TensorProto.DataType|provide explicit input facts"
    refusals += r"|(?i:expect(s|ed)? (\w+ ){0,4}(const|constants?|concrete)\b)|(are not|only if \w+ is a) const\b"
    refusals += r"|and value to be determined|shape input is variable|Can not compute a shape with square of symbols"

    def __init__(self) -> None:
        # Older bindings make a scalar a vector, and read every result's bytes as float32.
        tensor = tract.Tensor if hasattr(tract, "Tensor") else tract.Value
        echo = tensor.from_numpy(np.zeros((), np.int32)).to_numpy()
        self.takes_scalars, self.returns_dtypes = echo.ndim == 0, echo.dtype == np.int32

    def load(self, model: Model) -> Any:
        onnx = tract.onnx()
        return onnx.load(model.path()) if hasattr(onnx, "load") else onnx.model_for_path(model.path())

    def compile(self, loaded: Any, model: Model) -> Any:
        _name_unknown_dims(loaded)
        typed = loaded.into_model() if hasattr(loaded, "into_model") else loaded.into_optimized()
        return typed.into_runnable()

    def run(self, runnable: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        for value in inputs.values():
            if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf":
                raise BindingLimit("take anything but tensors of bool, integers, float16, float32 or float64")
            if value.ndim == 0 and not self.takes_scalars:
                raise BindingLimit("take a scalar")
        results = runnable.run(list(inputs.values()))
        if not self.returns_dtypes and any(port.dtype != "float32" for port in model.outputs):
            raise BindingLimit("return anything but float32")
        return [_result(tensor) for tensor in results]
