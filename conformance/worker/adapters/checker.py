"""onnx's full check and its shape inference."""

from __future__ import annotations

import inspect
from typing import Any

import numpy as np

from ..adapter import Adapter, Model
from ..elements import ELEMENT_NAMES
from ..importer import Importer, PrintedCalls
from ..wire import Inferred


def _inferred(type_proto: Any) -> Inferred:
    kind = type_proto.WhichOneof("value")
    if kind != "tensor_type":
        return Inferred(kind and kind[: -len("_type")], None, None)
    tensor = type_proto.tensor_type
    dims = [getattr(dim, dim.WhichOneof("value") or "dim_param") for dim in tensor.shape.dim]
    known = [None if dim == "" else dim for dim in dims] if tensor.HasField("shape") else None
    return Inferred("tensor", ELEMENT_NAMES.get(tensor.elem_type), known)


class Checker(Adapter):
    """The checker's outputs are the types that it infers once the declared output shapes are taken away."""

    uses_onnx = True

    def __init__(self) -> None:
        import onnx  # noqa: F401

    def load(self, model: Model) -> Any:
        import onnx

        onnx.checker.check_model(model.path() if model.external else model.proto(), full_check=True)
        return model.proto()

    def compile(self, proto: Any, model: Model) -> Any:
        import onnx

        for tensor in proto.graph.initializer if model.external else ():
            if np.prod(tensor.dims) > 1 << 18:  # inference takes no model above 2 GB, and reads no such weight
                tensor.ClearField("raw_data")
                tensor.data_location = onnx.TensorProto.EXTERNAL
        given = {value.name for value in [*proto.graph.input, *proto.graph.initializer]}
        for output in proto.graph.output:
            if output.type.HasField("tensor_type") and output.name not in given:
                output.type.tensor_type.ClearField("shape")
        # onnx 1.8 is always strict, and data propagation came with 1.10.
        known = inspect.signature(onnx.shape_inference.infer_shapes).parameters
        options = {name: True for name in ("strict_mode", "data_prop") if name in known}
        return onnx.shape_inference.infer_shapes(proto, check_type=True, **options)

    def run(self, proto: Any, inputs: dict[str, Any], model: Model) -> list[Any]:
        return [_inferred(output.type) for output in proto.graph.output]


IMPORTER = Importer(
    name="checker",
    adapter=Checker,
    module="onnx",
    distributions=r"onnx(-weekly)?",
    tracker="https://github.com/onnx/onnx/issues",
    by_default=True,
    position=7,
    test=PrintedCalls(imports="", build="onnx.checker.check_model(model, full_check=True)"),
)
