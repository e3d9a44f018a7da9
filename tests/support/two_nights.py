"""Real runs of two nights, in which an importer called Flawed goes from release 1.9 to 1.10."""

import json
import shutil

MARKUP = "</script><img src=x onerror=alert(1)>"
CASES = f"""
import numpy as np

from conformance.authoring import Example, family, model, operator


def unary(name, statement, version=13, **dimensions):
    @operator(name, statement, **dimensions)
    def definition(c, size="A"):
        c.require(c.dtype in (np.float32, np.float64) and c.version == version)
        return c.call(c.tensor(size))


def binary(name, statement):
    @operator(name, statement)
    def definition(c):
        c.require(c.dtype == np.float32 and c.version == 14)
        return c.call(c.tensor("2"), c.tensor("2"))

    @definition.invalid("dims", "the shapes must broadcast", shown_by="node")
    def dims(c, broken):
        c.require(c.version == 14)
        return c.call(c.tensor("2"), c.tensor("3" if broken else "2"))


unary("Neg", np.negative, size={{"small": "A", "wide": "A B"}})
unary("Sign", np.sign)
unary("Sin", np.sin, 7)
unary("Sinh", np.sinh, 9)
for name, statement in {{"Add": np.add, "Sub": np.subtract, "Mul": np.multiply}}.items():
    binary(name, statement)


@family("odd/names")
def names(draw):
    made = model("g (float[2] x) => (float[2] y) {{ y = Abs(x) }}", 13)
    made.graph.output[0].name = made.graph.node[0].output[0] = {MARKUP!r}
    return Example(made, [{{"x": draw.array([2])}}], np.abs)
"""
CASES_ADDED = """
unary("Floor", np.floor)
unary("Ceil", np.ceil)
unary("Round", np.rint, 11)
"""
ADAPTER = f"""
import os

import numpy as np
import onnxruntime

from conformance_worker.adapter import Adapter


class Flawed(Adapter):
    def load(self, model):
        operator = model.proto().graph.node[-1].op_type
        if operator == "Add" and NIGHT == 1:
            raise NotImplementedError("there is no Add")
        if operator in ("Floor", "Ceil", "Round"):
            raise NotImplementedError("rounding is not implemented")
        try:
            return operator, onnxruntime.InferenceSession(model.data)
        except Exception:
            if operator == "Sub":
                os.abort()
            if NIGHT == 1 or operator not in ("Add", "Mul"):
                raise
            return operator, None

    def run(self, loaded, inputs, model):
        operator, session = loaded
        if session is None:
            return [np.zeros(2, np.float32)]
        (y,) = session.run(None, inputs)
        if operator == "Neg" and y.dtype == "float64":
            raise ValueError({MARKUP!r})
        if operator == "Sin" and NIGHT == 2 and y.dtype == "float64" and not inputs:
            os.abort()
        is_wrong = {{"Neg": y.ndim == 2, "Abs": True, "Sinh": True, "Sign": NIGHT == 1 or y.dtype == "float64"}}
        y.flat[0] += is_wrong.get(operator, False)
        return [y]
"""


def _relabel(folder, release, **fields):
    about = json.loads((folder / "run.json").read_bytes())
    about["packages"]["flawed"] = release
    (folder / "run.json").write_text(json.dumps(about | fields))


def make(cli):
    """Returns a folder with both nights of `linux`, the first as `previous-linux`, and the second as `windows`.

    In `windows`, one result is changed and one case has an id with markup.
    """
    runs = cli.folder / "runs"
    (cli.folder / "pyproject.toml").write_text('[tool.onnx-conformance.out-of-scope]\noperators = ["Sinh"]\n')
    for night, cases in enumerate([CASES, CASES + CASES_ADDED], start=1):
        (cli.folder / "odd.py").write_text(cases)
        (cli.folder / "flawed.py").write_text(f"NIGHT = {night}\n{ADAPTER}")
        importers = ["--importer=flawed.py:Flawed", "--importer=onnxruntime"]
        ran = cli("run", "-n1", "--cases=odd.py", *importers, "--out=runs/linux")
        assert ran.status == 1, ran.err
    _relabel(runs / "linux/previous", "1.9", env="linux", started="2020-01-01T01:00:00+00:00")
    _relabel(runs / "linux", "1.10", env="linux", started="2020-01-02T01:00:00+00:00")
    shutil.copytree(runs / "linux/previous", runs / "previous-linux")
    _relabel(runs / "previous-linux", "1.9", env="previous-linux", started="2020-01-02T02:00:00+00:00")
    shutil.copytree(runs / "linux", runs / "windows", ignore=shutil.ignore_patterns("previous"))
    _relabel(runs / "windows", "1.10", env="windows", os="win32")
    rows = cli.results("runs/windows")
    rows["Neg/13/f32-static", "onnxruntime"].update(verdict="crash", message=MARKUP)
    rows["Neg/13/f64-static", "Flawed"].update(verdict="pass", message="")
    rows["odd", ""] = rows["odd/names/plain", "Flawed"] | {"case": f"{MARKUP}/{MARKUP}", "verdict": "timeout"}
    (runs / "windows/results.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows.values()))
    return runs
