"""`reduce` and `polygraphy debug reduce` on one model that an importer refuses.

Polygraphy is given what it cannot make itself: the model with fixed draws for its random operators, inputs that
run, and a check command. It gets two tries: on the model as it is, and after the constant folding that its help
advises for models with shape computations. The current interpreter needs the importer.

    uv venv scratch && uv pip install --python scratch polygraphy onnx onnxruntime onnx_graphsurgeon sympy
    python benchmarks/reduce_vs_polygraphy.py MODEL --polygraphy scratch/bin/polygraphy \\
        --importer tract --message "Reshape volume mismatch"
"""

import argparse
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import onnx
import psutil

from conformance import NO_TELEMETRY
from conformance.cli.options import MODEL
from conformance.core.graph.walk import all_nodes
from conformance.debugging.model.subject import open_subject

IMPORTS = {
    "tract": "import sys, tract; tract.onnx().load(sys.argv[1]).into_model()",
    "tvm": "import sys, onnx; from tvm.relax.frontend.onnx import from_onnx; from_onnx(onnx.load(sys.argv[1]))",
}
LOADER = "import numpy\n\ndef load_data():\n    yield dict(numpy.load('inputs.npz'))\n"


def run(command: list[str], folder: Path, seconds: float) -> tuple[int | None, str]:
    """The exit status, which is None if the time ran out, and what it printed."""
    variables = {**os.environ, **NO_TELEMETRY, "RUST_BACKTRACE": "0"}
    with tempfile.TemporaryFile() as log:
        process = subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log)
        try:
            status: int | None = process.wait(seconds)
        except subprocess.TimeoutExpired:
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                member.kill()
            status, _ = None, process.wait()
        log.seek(0)
        return status, log.read().decode(errors="replace")


def cpu_seconds() -> float:
    return os.times().children_user + os.times().children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for flag, settings in MODEL.items():
        parser.add_argument(flag, **settings)
    parser.add_argument("--polygraphy", required=True, metavar="PATH", type=os.path.abspath)
    parser.add_argument("--importer", required=True, choices=IMPORTS)
    parser.add_argument("--message", required=True, metavar="REGEX", help="marks the failure")
    parser.add_argument("--minutes", type=float, default=10, help="for each try (default: 10)")
    options = parser.parse_args()
    seconds, check = options.minutes * 60, [sys.executable, "-c", IMPORTS[options.importer]]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        with open_subject(options) as subject:
            (folder / "given.onnx").write_bytes(subject.case.data)
            feed = subject.case.inputs[0]
        np.savez(folder / "inputs.npz", **feed)
        (folder / "loader.py").write_text(LOADER)

        def measure(title: str, command: list[str], result: str) -> bool:
            """Prints a row, and says whether the result has the failure."""
            start, cpu = time.monotonic(), cpu_seconds()
            status, printed = run(command, folder, seconds)
            spent = f"{time.monotonic() - start:.0f} s, {cpu_seconds() - cpu:.0f} s of CPU"
            if not (folder / result).exists():
                why = "the time ran out" if status is None else printed.strip().splitlines()[-1][:200]
                print(f"{title}: no result after {spent}: {why}", flush=True)
                return False
            fails = bool(re.search(options.message, run([*check, result], folder, seconds)[1]))
            nodes, size = len(all_nodes(onnx.load(folder / result))), (folder / result).stat().st_size
            print(f"{title}: {nodes:,} nodes, {size:,} bytes, {spent}, same failure: {fails}", flush=True)
            return fails

        def polygraphy(title: str, model: str) -> None:
            command = [options.polygraphy, "debug", "reduce", model, "-o", f"small-{model}"]
            command += ["--data-loader-script", "loader.py", "--fail-regex", options.message]
            measure(title, [*command, "--check", *check, "polygraphy_debug.onnx"], f"small-{model}")

        ours = ["reduce", str(Path(options.model).resolve()), "--importer", options.importer, "--out", "ours"]
        measure(
            "reduce", [sys.executable, "-m", "conformance", *ours, f"--minutes={options.minutes}"], "ours/model.onnx"
        )
        polygraphy("Polygraphy", "given.onnx")
        shapes = [f"{name}:{list(value.shape)}".replace(" ", "") for name, value in feed.items()]
        fold = [options.polygraphy, "surgeon", "sanitize", "given.onnx", "-o", "folded.onnx", "--fold-constants"]
        if measure("Polygraphy's folding", [*fold, "--override-input-shapes", *shapes], "folded.onnx"):
            polygraphy("Polygraphy after folding", "folded.onnx")


if __name__ == "__main__":
    main()
