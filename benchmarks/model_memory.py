"""Measures the driver's peak memory in `check` and `reduce`, on models with their weights inside the file.

    python benchmarks/model_memory.py --megabytes 20 200

The target is three times the weights plus 300 MB. Workers are not counted. It runs on Linux, where the kernel keeps the
peak of each process.
"""

import argparse
import math
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx

from conformance.authoring import model

ADAPTER = """
from conformance_worker.adapters.onnxruntime import Unoptimized


class NoErfAfterMatMul(Unoptimized):
    def load(self, model):
        nodes = model.proto().graph.node
        products = {node.output[0] for node in nodes if node.op_type == "MatMul"}
        if any(node.op_type == "Erf" and node.input[0] in products for node in nodes):
            raise RuntimeError("cannot fuse these")
        return super().load(model)
"""
DRIVER = """
import re, sys
from conformance.cli import main
status = main(sys.argv[1:])
print(status, re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
"""


def layers(megabytes: int, number: int) -> onnx.ModelProto:
    """Returns a chain of MatMuls, with an Erf after the last."""
    width, generator = math.isqrt(megabytes * 10**6 // 4 // number), np.random.default_rng(0)
    weights = {f"w{n}": generator.standard_normal((width, width), np.float32) / width**0.5 for n in range(number)}
    nodes = " ".join(
        f"m{n} = MatMul(h{n}, w{n})  h{n + 1} = {'Tanh' if n + 1 < number else 'Erf'}(m{n})" for n in range(number)
    )
    return model(f"g (float[N,{width}] h0) => (float[N,{width}] h{number}) {{ {nodes} }}", 17, weights)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, nargs="+", default=[20, 200], help="of weights")
    parser.add_argument("--layers", type=int, default=8, help="the weights are split into so many (default: 8)")
    options, missed = parser.parse_args(), False
    print("| Weights | Command | Peak | Target |\n| ---: | --- | ---: | ---: |")
    for megabytes in options.megabytes:
        with tempfile.TemporaryDirectory() as folder:
            onnx.save(layers(megabytes, options.layers), Path(folder, "m.onnx"))
            Path(folder, "faulty.py").write_text(ADAPTER)
            for command, last, expected in [("check", "--fix=cured.onnx", "1"), ("reduce", "--out=small", "0")]:
                arguments = [
                    sys.executable,
                    "-c",
                    DRIVER,
                    command,
                    "m.onnx",
                    "--importer=faulty.py:NoErfAfterMatMul",
                    last,
                ]
                done = subprocess.run(arguments, cwd=folder, capture_output=True, text=True, check=True)
                status, kibibytes = done.stdout.split()[-2:]
                if status != expected:
                    sys.exit(f"{command} exited with {status}:\n{done.stdout}{done.stderr}")
                peak, target = int(kibibytes) * 1024 / 10**6, 3 * megabytes + 300
                missed |= peak > target
                print(f"| {megabytes} MB | `{command}` | {peak:.0f} MB | {target} MB |", flush=True)
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
