"""The body of every `reproduce.py`. `standalone.py` fills in the marked lines, and pastes in what is imported here.

It runs on Python 3.8, with only numpy, onnx and the importer.
"""

from __future__ import annotations

import copy
import json
import os
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CLAIM: dict[str, Any] = {}  # filled in
MARK = "\n>> "
VARIABLES = {
    "ORT_DISABLE_TELEMETRY": "1",
    "CI": "true",  # switches OpenVINO's telemetry off
    "PYTHONHASHSEED": "0",
    "PYTHONIOENCODING": "utf-8:backslashreplace",
    "RUST_BACKTRACE": "0",
    "OMP_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "TVM_NUM_THREADS": "1",
    "MALLOC_PERTURB_": "165",  # with glibc, memory that was never written is then wrong on every run
    "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0",
}


def supervise() -> int:
    """Makes the attempt in a child process, so that a crash or a hang can be reported too."""
    command, variables = [sys.executable, __file__, "--attempt"], {**os.environ, **VARIABLES}
    child = subprocess.Popen(
        command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, start_new_session=True
    )
    try:
        raw, end = child.communicate(timeout=CLAIM["seconds"])[0], "crash"
    except (subprocess.TimeoutExpired, KeyboardInterrupt) as stop:
        if sys.platform != "win32":
            os.killpg(child.pid, 9)  # an importer may have started a compiler
        child.kill()
        if isinstance(stop, KeyboardInterrupt):
            raise
        raw, end = child.communicate()[0], "timeout"
    printed = raw.decode("ascii", "backslashreplace").replace("\r\n", "\n")
    steps = [json.loads(step) for step in re.findall(MARK + "(.*)", printed)]
    printed = re.sub(MARK + ".*\n", "", printed)
    print(printed, end="")
    if not steps:
        print("The importer does not start here, so nothing was tried.")
        return 2
    stage, verdict, message = steps[-1]
    verdict, message = verdict or end, message if verdict else f"exit status {child.returncode}"
    print(f"Described: {CLAIM['verdict']} at {CLAIM['stage']}\nObserved:  {verdict} at {stage}: {message}")
    if verdict == "pass":
        print("It does not fail here.")
        return 0
    described, seen = (set(re.findall("[A-Za-z]{3,}", text)) for text in (CLAIM["message"], message + printed))
    alike = verdict != "refused" or len(described & seen) >= 0.75 * len(described)
    same = verdict == CLAIM["verdict"] and alike and (stage == CLAIM["stage"] or verdict == "accepts-invalid")
    print("It fails as described." if same else "It fails, but not as described.")
    return 1 if same else 2


if __name__ == "__main__" and "--attempt" not in sys.argv:
    sys.exit(supervise())

import numpy as np
import onnx
from onnx import numpy_helper

from conformance.worker.adapter import Port
from conformance.worker.adapters.elements import ELEMENT_NAMES
from conformance.worker.wire import NARROW_BITS, Bits, Inferred


class Model:
    def __init__(self) -> None:
        self.data, self.external = (HERE / "model.onnx").read_bytes(), CLAIM["external"]
        self.inputs, self.outputs = ([Port(*port) for port in CLAIM[side]] for side in ("inputs", "outputs"))

    def path(self) -> str:
        return str(HERE / "model.onnx")

    def proto(self) -> Any:
        return onnx.load(self.path())


class Adapter:
    def compile(self, loaded: Any, model: Model) -> Any:
        return loaded

    def describe(self, error: BaseException) -> str:
        return f"{type(error).__name__}: {error}"


Importer: Any = None  # filled in


def value_of(proto: Any) -> Any:
    if isinstance(proto, onnx.TensorProto):
        dtype = ELEMENT_NAMES[proto.data_type]
        if dtype in NARROW_BITS:
            return Bits.unpack(dtype, list(proto.dims), proto.raw_data)
        return numpy_helper.to_array(proto).copy()
    if isinstance(proto, onnx.SequenceProto):
        return [value_of(item) for item in [*proto.tensor_values, *proto.sequence_values, *proto.map_values]]
    if isinstance(proto, onnx.MapProto):
        keys = [key.decode() for key in proto.string_keys] or list(proto.keys)
        return {key: item.item() for key, item in zip(keys, value_of(proto.values))}
    filled = [name for name in ("tensor_value", "sequence_value", "map_value") if proto.HasField(name)]
    return value_of(getattr(proto, filled[0])) if filled else None


def read(data_set: int, prefix: str, ports: list[Port]) -> list[Any]:
    paths = [HERE / f"test_data_set_{data_set}" / f"{prefix}_{position}.pb" for position in range(len(ports))]
    protos = [getattr(onnx, port.kind.split()[0].capitalize() + "Proto") for port in ports]
    return [value_of(proto.FromString(path.read_bytes())) for proto, path in zip(protos, paths)]


def plain(value: Any) -> Any:
    """Returns the value as arrays, lists and dicts, whichever way a binding spells it."""
    if isinstance(value, Bits):
        return value.array()
    if isinstance(value, (np.ndarray, np.generic)):
        array = np.asarray(value)
        texts = [
            s.decode(errors="replace") if isinstance(s, bytes) else s for s in array.flat if array.dtype.kind in "OUS"
        ]
        return np.array(texts, object).reshape(array.shape) if array.dtype.kind in "OUS" else array
    return list(value) if type(value) is tuple else value


def wrong_values(want: np.ndarray, got: np.ndarray, limit: dict[str, Any]) -> np.ndarray:
    if "low" in limit:  # the spec leaves the values open
        if want.dtype.kind in "Ob" or (limit["low"] is None and limit["high"] is None):
            return np.zeros(want.shape, bool)
        low, high = (sign * np.inf if limit[end] is None else limit[end] for sign, end in ((-1, "low"), (1, "high")))
        return ~((got.astype(float) >= low) & (got.astype(float) <= high))
    if want.dtype.kind in "Ob" or (want.dtype.kind in "iu" and not (limit["rtol"] or limit["atol"])):
        return np.asarray(want != got)
    want, got = (array.astype(complex if array.dtype.kind == "c" else float) for array in (want, got))
    close = np.isfinite(want) & (abs(want - got) <= limit["atol"] + limit["rtol"] * abs(want))
    return ~(close | (want == got) | (np.isnan(want) & np.isnan(got)))


def differences(want: Any, got: Any, limit: Any, sizes: dict[str, int]) -> list[tuple[str, str]]:
    want, got = plain(want), plain(got)
    if isinstance(got, Inferred):
        if got.kind != "tensor":
            return []
        dims = [sizes.get(dim, dim) for dim in got.dims or []]
        if not isinstance(want, np.ndarray) or (
            got.dims is not None
            and (len(dims) != want.ndim or any(isinstance(d, int) and d != n for d, n in zip(dims, want.shape)))
        ):
            return [("wrong-shape", f"expected {getattr(want, 'shape', 'no tensor')}, inferred {got.dims}")]
        dtype = "string" if want.dtype == object else want.dtype.name
        return [] if got.dtype in (None, dtype) else [("wrong-dtype", f"expected {dtype}, inferred {got.dtype}")]
    if type(want) is not type(got):
        return [("wrong-shape", f"expected a {type(want).__name__}, got a {type(got).__name__}")]
    if isinstance(want, dict):
        if want.keys() != got.keys() or any(np.size(item) != 1 for item in got.values()):
            return [("wrong-shape", f"expected {want}, got {got}")]
        want, got = (np.array([np.asarray(items[key]).item() for key in want]) for items in (want, got))
        want, got = (array.astype(np.float32) if array.dtype.kind == "f" else array for array in (want, got))
        return differences(want, got, limit, sizes)
    if isinstance(want, list):
        if len(want) != len(got):
            return [("wrong-shape", f"expected {len(want)} items, got {len(got)}")]
        return [found for a, b, own in zip(want, got, limit) for found in differences(a, b, own, sizes)]
    if want is None:
        return []
    if limit.get("squeeze") and want.squeeze().shape == got.squeeze().shape:
        got = got.reshape(want.shape)
    if want.shape != got.shape:
        return [("wrong-shape", f"expected shape {want.shape}, got {got.shape}")]
    if want.dtype != got.dtype:
        return [("wrong-dtype", f"expected {want.dtype}, got {got.dtype}")]
    with np.errstate(all="ignore"):
        wrong = wrong_values(want, got, limit)
    return [("wrong-value", f"expected {want[wrong][:8]}, got {got[wrong][:8]}")] if wrong.any() else []


def tell(stage: str, verdict: str = "", message: str = "") -> None:
    print(MARK + json.dumps([stage, verdict, message]), flush=True)


def attempt() -> None:
    importer, model = Importer(), Model()
    sets = range(len(CLAIM["sizes"]))
    feeds = [{port.name: value for port, value in zip(model.inputs, read(n, "input", model.inputs))} for n in sets]
    expected = [read(n, "output", model.outputs) for n in range(len(CLAIM["limits"]))]
    if sys.platform == "linux":
        import resource

        if resource.getrlimit(resource.RLIMIT_DATA)[1] == resource.RLIM_INFINITY:
            resource.setrlimit(resource.RLIMIT_DATA, (CLAIM["memory"], resource.RLIM_INFINITY))
    try:
        tell(stage := "import")
        loaded = importer.load(model)
        tell(stage := "compile")
        compiled = importer.compile(loaded, model)
        tell(stage := "run")
        outputs = [copy.deepcopy(list(importer.run(compiled, feed, model))) for feed in feeds]
    except Exception as error:
        message = importer.describe(error)
        exhausted = re.search("(?i)MemoryError|bad.alloc|to allocate|(insufficient|out of) memory", message)
        if type(error).__name__ == "Died":  # a program that the importer started
            return tell(stage, "crash", message)
        if exhausted and CLAIM["verdict"] == "crash":  # the run found that it was the memory cap
            return tell(stage, "crash", message)
        return tell(stage, "refused" if CLAIM["valid"] else "pass", message)
    if not CLAIM["valid"]:
        return tell(stage, "accepts-invalid", "it raised no error")
    found = []
    for wanted, given, limits, sizes in zip(expected, outputs, CLAIM["limits"], CLAIM["sizes"]):
        if len(wanted) != len(given):
            found.append(("wrong-shape", f"expected {len(wanted)} outputs, got {len(given)}"))
        found += [
            each for want, got, limit in zip(wanted, given, limits) for each in differences(want, got, limit, sizes)
        ]
    order = ["wrong-shape", "wrong-dtype", "wrong-value"]
    gravest = min(found, key=lambda each: order.index(each[0]), default=("pass", "it ran"))
    return tell("compare", *gravest)


if __name__ == "__main__":
    attempt()
    os._exit(0)  # some importers hang or crash while the interpreter shuts down
