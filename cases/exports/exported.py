"""A case for each exported file.

The archive beside a model holds the inputs and outputs, under keys such as "0/y". For some quantized
models, "slack/y" says how far that output may be off.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import onnx

from conformance.authoring import registry
from conformance.core.case import VENDOR, Case, Entry, Family, Tier, check_id
from conformance.core.graph.walk import runtime_inputs
from conformance.failures.budgets import Within

HERE = Path(__file__).parent
IN_PR = {
    "exports/cnn/torchscript-opset17-static-qdq_int8",
    "exports/detector/torchscript-opset17-symbolic",
    "exports/unet/dynamo-opset18-symbolic",
    "exports/lstm/torchscript-opset17-symbolic",
    "exports/rnnt/torchscript-opset17-symbolic",
    "exports/encoder/dynamo-opset18-symbolic-float16",
    "exports/decoder/dynamo-opset18-symbolic",
}
_ONE_STEP = "an integer kernel may leave each computed value one step off"
_HALF_ERROR = 16 * 2.0**-10
"""This is in units of an output's largest value, or of 1 if that is larger."""


def _params(path: Path) -> Mapping[str, str]:
    exporter, opset, shapes, *tools = path.stem.split("-")
    found = {"network": path.parent.name, "exporter": exporter, "opset": opset.removeprefix("opset")}
    return found | {"shapes": shapes, "tools": "-".join(tools)}


def _half_precision(outputs: Sequence[list[np.ndarray]]) -> dict[int, Within]:
    """The usual budget grows with a graph's depth, and would let these networks be wrong by up to 40%."""
    floats = [position for position, value in enumerate(outputs[0]) if value.dtype.kind == "f"]
    peaks = {position: max(float(np.abs(each[position]).max(initial=1)) for each in outputs) for position in floats}
    return {position: Within("a tiny network in float16", atol=_HALF_ERROR * peak) for position, peak in peaks.items()}


def _case(case_id: str, path: Path) -> Case:
    model = onnx.load_from_string(path.read_bytes())
    with np.load(path.with_suffix(".npz")) as arrays:
        sets = range(len({key.partition("/")[0] for key in arrays} - {"slack"}))
        inputs = tuple({v.name: arrays[f"{index}/{v.name}"] for v in runtime_inputs(model.graph)} for index in sets)
        outputs = tuple([arrays[f"{index}/{v.name}"] for v in model.graph.output] for index in sets)
        slack = [arrays.get(f"slack/{value.name}") for value in model.graph.output]
    leeway = {position: Within(_ONE_STEP, atol=float(most)) for position, most in enumerate(slack) if most is not None}
    leeway |= _half_precision(outputs) if "float16" in path.stem else {}
    return Case(case_id, model, inputs, outputs, leeway=leeway, params=_params(path), stored=True)


class Exported(Family):
    def __init__(self, name: str, folder: Path) -> None:
        self.name, self.prefix, self._folder = name, f"{name}/", folder

    def entries(self, tier: Tier) -> list[Entry]:
        stems = {path.relative_to(self._folder).with_suffix(""): path for path in self._folder.rglob("[!.]*.onnx")}
        paths = {check_id(self.prefix + stem.as_posix()): path for stem, path in stems.items()}
        chosen = [each for each in sorted(paths) if tier == "full" or (tier == "pr" and each in IN_PR)]
        return [Entry(case_id, partial(_case, case_id, paths[case_id])) for case_id in chosen]


for network in ("cnn", "detector", "unet", "lstm", "rnnt", "encoder", "decoder"):
    registry.add(Exported(f"exports/{network}", HERE / "standard" / network))
registry.add(Exported(VENDOR, HERE / VENDOR))
