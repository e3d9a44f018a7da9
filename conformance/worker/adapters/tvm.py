from __future__ import annotations

import traceback
from typing import Any

import numpy as np
import tvm
from tvm import relax
from tvm.relax.frontend.onnx import from_onnx

from ..adapter import Adapter, BindingLimit, Model, Port
from ..wire import NARROW_BITS, Bits
from .elements import with_ml_dtypes


def _argument(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_argument(item) for item in value)
    if isinstance(value, Bits) and NARROW_BITS[value.dtype] >= 8:
        value = with_ml_dtypes(value)
    if isinstance(value, Bits) or (isinstance(value, np.ndarray) and value.dtype.kind in "Oc"):
        raise BindingLimit(f"take tensors of {'string' if value.dtype == object else value.dtype}")
    return tvm.runtime.tensor(value) if isinstance(value, np.ndarray) else value


def _result(value: Any, port: Port) -> Any:
    if isinstance(value, tvm.runtime.Tensor):
        if NARROW_BITS.get(str(value.dtype), 8) < 8:
            raise BindingLimit(f"return tensors of {value.dtype}")
        return value.numpy()
    if isinstance(value, tvm.runtime.ShapeTuple):
        return np.array(list(value), np.int64)
    if isinstance(value, (bool, int, float)):  # a Python number has a kind, but no width to get wrong
        plain = np.array(value)
        fits = port.dtype.lstrip("u").startswith({"b": "bool", "i": "int", "f": "float"}[plain.dtype.kind])
        return plain.astype(port.dtype) if fits and port.dtype not in NARROW_BITS else plain
    return value if value is None or isinstance(value, str) else [_result(item, port) for item in value]


class Tvm(Adapter):
    settings = {"target": "llvm"}  # noqa: RUF012
    uses_onnx = True
    refusals = r"OpNotImplemented|OpAttributeUnImplemented|unknown dtype `"

    def load(self, model: Model) -> Any:
        return from_onnx(model.proto())

    def compile(self, module: Any, model: Model) -> Any:
        executable = tvm.compile(relax.transform.DecomposeOpsForInference()(module), **self.settings)
        # TVM pools freed buffers across models, so an output that is never written would show an earlier case's.
        tvm.get_global_func("vm.builtin.memory_manager.clear")()
        # Passing the executable itself would need a C compiler for a graph without kernels.
        return relax.VirtualMachine(executable.mod, tvm.cpu())

    def run(self, machine: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        result = machine["main"](*[_argument(value) for value in inputs.values()])
        results = [result] if len(model.outputs) == 1 else list(result)
        ports = model.outputs + model.outputs[-1:] * len(results)  # a surplus output must show
        return [_result(value, port) for value, port in zip(results, ports)]

    def describe(self, error: BaseException) -> str:
        """TVM's errors omit the node, but the frontend's frames hold it."""
        nodes = [frame.f_locals.get("node") for frame, _ in traceback.walk_tb(error.__traceback__)]
        operators = [node.op_type for node in nodes if hasattr(node, "op_type")]  # type: ignore[union-attr]
        blamed = operators and "not supported for frontend" not in str(error)
        return super().describe(error) + (f" [at {operators[-1]}]" if blamed else "")
