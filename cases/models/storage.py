"""Where a model keeps a constant's bytes: raw, in the field of its type, or in a file beside the model."""

from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from conformance.authoring import Draw, Example, as_dtype, element_type, family, model

_EXTREMES: dict[str, list[Any]] = {
    "f32": [1.5, -0.1, 3e38],
    "f16": [1.5, -0.1, 65504],
    "bf16": [1.5, -0.1, 3e38],
    "f64": [1.5, -0.1, 1e300],
    "i8": [5, -128, 127],
    "u8": [5, 128, 255],
    "i16": [5, -32768, 32767],
    "u16": [5, 32768, 65535],
    "i32": [5, -(2**31), 2**31 - 1],
    "u32": [5, 2**31, 2**32 - 1],
    "i64": [5, -(2**31) - 1, 2**53 + 1],
    "u64": [5, 2**32, 2**63 + 1],
    "bool": [True, False, True],
}


@family(
    "models/storage",
    dtype=list(_EXTREMES),
    field=("raw", "typed"),
    holder=("init", "constnode"),
    where=lambda row: (row["field"], row["holder"]) != ("raw", "constnode"),
    quick=lambda row: tuple(row.values()) == ("f32", "typed", "init"),
)
def storage(draw: Draw, dtype: str, field: str, holder: str) -> Example:
    values = np.array(_EXTREMES[dtype], as_dtype(dtype))
    code = element_type(values.dtype)
    tensor = numpy_helper.from_array(values, "k") if field == "raw" else helper.make_tensor("k", code, [3], values)
    name = onnx.TensorProto.DataType.Name(code).lower()
    built = model(f"main ({name}[2] x) => ({name}[5] y) {{ y = Concat<axis=0>(x, k) }}", 18)
    if holder == "init":
        built.graph.initializer.append(tensor)
    else:
        built.graph.node.insert(0, helper.make_node("Constant", [], ["k"], value=tensor))
    return Example(built, [{"x": draw.array([2], dtype)}], lambda x: np.concatenate([x, values.astype(x.dtype)]))


_LAYERS = "m = MatMul(x, w)  t = Add(m, b)"
_FILES = {
    "one_file": ("model.data", "model.data"),
    "file_each": ("w.bin", "b.bin"),
    "whole_files": ("w.bin", "b.bin"),
    "aligned": ("model.data", "model.data"),
    "reversed": ("model.data", "model.data"),
    "subfolder": ("weights/all.bin", "weights/all.bin"),
    "spaces": ("my weights.bin", "my weights.bin"),
    "non_ascii": ("größe.bin", "权重.bin"),
}


@family(
    "models/external_data",
    layout=list(_FILES),
    holder=("init", "constnode", "branch"),
    where=lambda row: row["holder"] == "init" or row["layout"] == "one_file",
    quick=lambda row: tuple(row.values()) == ("one_file", "init"),
)
def external_data(draw: Draw, layout: str, holder: str) -> Example:
    w, b = draw.array([3, 4]), draw.array([4])
    files: dict[str, bytes] = {}
    tensors = [numpy_helper.from_array(w, "w"), numpy_helper.from_array(b, "b")]
    for tensor, path in list(zip(tensors, _FILES[layout], strict=True))[:: -1 if layout == "reversed" else 1]:
        before = files.get(path, b"")
        if layout == "aligned" and before:
            before = before.ljust(4096, b"\xff")
        files[path] = before + tensor.raw_data
        span = {} if layout == "whole_files" else {"offset": len(before), "length": len(tensor.raw_data)}
        for key, value in {"location": path, **span}.items():
            tensor.external_data.add(key=key, value=str(value))
        tensor.data_location = onnx.TensorProto.EXTERNAL
        tensor.ClearField("raw_data")

    nodes = f"{_LAYERS}  y = Neg(t)"
    if holder == "branch":
        nodes = f"""c = Constant<value = bool {{1}}>()
        y = If(c) <then_branch = yes () => (float[2,4] p) {{ {_LAYERS}  p = Neg(t) }},
            else_branch = no () => (float[2,4] q) {{ f = Slice(x, zero, one, one)  q = Concat<axis=1>(x, f) }}>"""
    constants = {"zero": np.array([0], np.int64), "one": np.array([1], np.int64)} if holder == "branch" else {}
    built = model(f"main (float[2,3] x) => (float[2,4] y) {{ {nodes} }}", 18, constants)
    if holder == "constnode":
        for tensor in tensors:
            built.graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
    else:
        (built.graph.node[1].attribute[0].g if holder == "branch" else built.graph).initializer.extend(tensors)
    return Example(built, [{"x": draw.array([2, 3])}], lambda x: -(x @ w + b), external=files)
