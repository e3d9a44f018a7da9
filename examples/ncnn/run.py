"""Converts one ONNX model with pnnx, and runs it on ncnn: python run.py MODEL INPUTS OUTPUTS

ncnn's tensors have no batch dim. pnnx chooses which axis of each input and output is the batch, if any, and writes that
into the Python script that it generates. This script passes the same `batch_index` to ncnn, which then splits or joins
the samples along that axis. Each data set gets its own conversion, for the shapes of its inputs.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NoReturn

import ncnn
import numpy as np
import onnx

PNNX = Path(importlib.util.find_spec("pnnx").origin).with_name("pnnx")  # Importing the package would need torch.
GAVE_UP = re.compile(r"(?im)^.*(unsupported|not supported|^todo ).*")
"""pnnx prints such a line, and still exits with 0."""
MOST_DIMS, NO_BATCH = 4, 233
MODEL, INPUTS, OUTPUTS = map(Path, sys.argv[1:])


def fail(message: str) -> NoReturn:
    (OUTPUTS / "error.txt").write_text(message, encoding="utf-8")
    sys.exit(1)


def convert(folder: Path, graph: onnx.GraphProto, inputs: list[np.ndarray]) -> str:
    """Has pnnx write `model.ncnn.*` into the folder, and returns the script that it has generated."""
    shutil.copyfile(MODEL, folder / "model.onnx")
    for name in {e.value for tensor in graph.initializer for e in tensor.external_data if e.key == "location"}:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(MODEL.parent / name, folder / name)
    shapes = ",".join(f"[{','.join(map(str, x.shape))}]f32" for x in inputs)
    variables = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}  # pnnx has onnxruntime in it.
    command = [PNNX, "model.onnx", "fp16=0", *[f"inputshape={shapes}"] * bool(inputs)]  # fp16=1 is its default.
    done = subprocess.run(command, cwd=folder, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    print(log := done.stdout.decode(errors="replace"), flush=True)
    if done.returncode or not (folder / "model_ncnn.py").exists():
        sys.exit(128 - done.returncode if done.returncode < 0 else done.returncode or 1)  # A shell reports a signal so.
    if gave_up := GAVE_UP.search(log):
        fail(f"unsupported at import: {gave_up[0]}")
    return (folder / "model_ncnn.py").read_text(encoding="utf-8")


def run(folder: Path, script: str, inputs: list[np.ndarray]) -> list[np.ndarray]:
    """Feeds and extracts the blobs that pnnx's script does, each with its batch axis."""
    fed = re.findall(r'ex\.input\("(\w+)".*batch_index=(\d+)', script)
    extracted = re.findall(r'ex\.extract\("(\w+)"\)\n.*batch_index=(\d+)', script)
    net = ncnn.Net()
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = net.opt.use_bf16_storage = False
    param = folder / "model.ncnn.param"
    layers = {line.split()[0] for line in param.read_text(encoding="utf-8").splitlines()[2:]}
    if missing := sorted(layer for layer in layers if ncnn.layer_to_index(layer) < 0):
        fail(f"unsupported at compile: ncnn has no layer {missing[0]}")
    if net.load_param(str(param)) or net.load_model(str(folder / "model.ncnn.bin")):
        fail("error at compile: ncnn does not load what pnnx has written")
    if len(fed) != len(inputs):
        fail("unsupported at run: BindingLimit: pnnx has dropped an input, and numbers the others anew")
    extractor, results = net.create_extractor(), []
    for (name, axis), x in zip(fed, inputs, strict=True):
        if x.ndim > MOST_DIMS + (int(axis) != NO_BATCH):
            fail(f"unsupported at run: BindingLimit: a Mat has up to {MOST_DIMS} dims beside the batch")
        extractor.input(name, ncnn.Mat(x, batch_index=int(axis)).clone())
    for name, axis in extracted:
        status, y = extractor.extract(name)
        if status or y.empty():
            fail(f"error at run: ncnn gives no output, with the status {status}")
        results.append(np.array(y.numpy(batch_index=int(axis))))
    return results


def main() -> None:
    graph = onnx.load(MODEL, load_external_data=False).graph
    stored = {tensor.name for tensor in graph.initializer}
    declared = [value for value in graph.input if value.name not in stored]
    if any(value.type.tensor_type.elem_type != onnx.TensorProto.FLOAT for value in [*declared, *graph.output]):
        fail("unsupported at run: BindingLimit: a Mat holds only float32 values")
    for data_set in sorted(INPUTS.glob("test_data_set_*")):
        files = [data_set / f"input_{n}.pb" for n in range(len(declared))]
        inputs = [onnx.numpy_helper.to_array(onnx.load_tensor(file)).copy() for file in files]
        if any(not x.size or not x.ndim for x in inputs):
            fail("unsupported at run: BindingLimit: a Mat holds no scalar and no empty tensor")
        with tempfile.TemporaryDirectory() as folder:
            outputs = run(Path(folder), convert(Path(folder), graph, inputs), inputs)
        (OUTPUTS / data_set.name).mkdir()
        for n, (y, value) in enumerate(zip(outputs, graph.output, strict=True)):
            is_scalar = value.type.tensor_type.HasField("shape") and not value.type.tensor_type.shape.dim
            np.save(OUTPUTS / data_set.name / f"output_{n}.npy", y.reshape(()) if is_scalar and y.size == 1 else y)


main()
