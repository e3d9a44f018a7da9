"""A program as `command:` takes it, built on onnxruntime: program.py MODEL INPUTS OUTPUTS FAULT

Its fault shows on any model with a Sub.
"""

import os
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

path, inputs, outputs, fault = *map(Path, sys.argv[1:4]), sys.argv[4]
print("\x1b[0;93m12:00 [W:onnxruntime:, cpuid_info.cc:105 LogEarlyWarning] Unknown CPU vendor\x1b[m", flush=True)
model = onnx.load(path)
subs = [node for node in model.graph.node if node.op_type == "Sub"]
if subs and fault == "refuses":
    sys.exit(f"\x1b[31merror\x1b[0m: src/ops/binary.cc:41: {path} has a node that cannot be read")
if subs and fault == "dies":
    os.abort()
if subs and fault == "silent":
    sys.exit(0)
for node in subs if fault == "wrong" else ():
    node.op_type = "Add"
try:
    session = onnxruntime.InferenceSession(model.SerializeToString())
    for data_set in sorted(inputs.glob("test_data_set_*")):
        tensors = map(onnx.load_tensor, data_set.glob("input_*.pb"))
        values = session.run(None, {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in tensors})
        if any(isinstance(value, list) for value in values):
            raise TypeError("sequences are not supported")
        (outputs / data_set.name).mkdir()
        for position, value in enumerate(values):
            np.save(outputs / data_set.name / f"output_{position}.npy", value)
except Exception as error:
    (outputs / "error.txt").write_text(f"error at run: {error}", encoding="utf-8")
