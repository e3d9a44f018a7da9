"""The commands, options, names and plug-in forms that version 0.1.0 promised. Later versions may add to them."""

import inspect
import json
import re
import shutil
import sys

import pytest
from paths import RELEASED, SUPPORT

from conformance import authoring
from conformance.cli import main

SELECTION = "--tier=quick --tier=full --case=a --case=b --op=A --op=B --cases=official"
TARGET = "--importer=tvm --env=linux --python=venv --case-timeout=5 --case-memory=512"
RUN = f"{SELECTION} {TARGET} --shuffle=3 --shard=1/2 --out=d --resume --baseline=b --gate=baseline --gate=failures"
MODEL = f"model.onnx {TARGET} --shape=x=1,3 --dim=N=2 --input=x=x.npy --out=d"
COMMANDS = {
    "run": f"{RUN} -n=2 --tx=popen",
    "list": SELECTION,
    "export": f"{SELECTION} --out=d",
    "coverage": SELECTION,
    "check": f"{MODEL} --fix=cured.onnx --profile=tidl-9.1",
    "reduce": f"{MODEL} --minutes=0.5 --keep-weights",
    "fuzz": f"{TARGET} --minutes=0.5 --seed=1 --graphs=3 --out=d",
    "diff": "a b",
    "report": "a b --out=d",
    "baseline": "run --baseline=b --unstable=why",
}
SIGNATURES = {
    "Broken": "rule, visible, twin, spec=''",
    "Call": "positional, named, outputs, leeway",
    "Context.among": "self, values, shape, *, dtype=None",
    "Context.call": "self, *inputs, outputs=1, leeway=None, **named",
    "Context.data": "self, values, *, dtype=None",
    "Context.dim": "self, name, first, second",
    "Context.distinct": "self, shape, *, dtype=None",
    "Context.has": "self, name",
    "Context.ints": "self, values, *, dtype='i64'",
    "Context.map": "self, items, *, keys, dtype=None",
    "Context.optional": "self, content, *, empty=False",
    "Context.parameter": "self, values, *, dtype=None",
    "Context.require": "self, condition",
    "Context.sequence": "self, items, *, dtype=None",
    "Context.shape": "self, shape",
    "Context.tensor": "self, shape, low=None, high=None, *, dtype=None",
    "Context.type": "self, variable, default=None",
    "Context.weight": "self, shape, low=None, high=None, *, dtype=None",
    "Draw": "seed",
    "Draw.among": "self, values, shape, dtype='f32'",
    "Draw.array": "self, shape, dtype='f32', low=None, high=None",
    "Draw.choice": "self, options",
    "Draw.distinct": "self, shape, dtype='f32'",
    "Draw.integer": "self, low, high",
    "Draw.permutation": "self, size",
    "Example": "model, inputs, statement=None, broken=None, leeway=..., external=...",
    "Operand": "value, role, type=None",
    "Operator.invalid": "self, label, rule, *, shown_by, spec=''",
    "Unspecified": "reason, low=None, high=None",
    "Within": "reason, rtol=0, atol=0",
    "as_dtype": "dtype",
    "element_type": "dtype",
    "family": "name, /, *, quick=False, where=None, **params",
    "is_float": "dtype",
    "is_integer": "dtype",
    "limits": "dtype",
    "model": "graph, opset, constants=None, *, functions=(), value_info=False",
    "operator": "name, statement=None, /, *, dtype_of=None, **dimensions",
    "random_graph": "draw, symbolic",
}


def flags_in(text):
    return set(re.findall(r"(?<![\w-])--?[a-z][\w-]*", text))


@pytest.mark.parametrize("command", COMMANDS)
def test_a_command_takes_its_options(command, capsys):
    with pytest.raises(SystemExit) as stop:  # a bad value would stop it before --help, with status 2
        main([command, *COMMANDS[command].split(), "--help"])
    assert stop.value.code == 0
    assert flags_in(COMMANDS[command]) <= flags_in(capsys.readouterr().out)


def test_the_pytest_plugin_takes_its_options(cli):
    shown = cli("-p", "conformance.plugin", "--conformance", *RUN.split(), "--help", module="pytest")
    assert shown.status == 0, shown.err
    assert "conformance_cases" in shown.out


@pytest.mark.parametrize("name", SIGNATURES)
def test_a_name_for_writing_cases_takes_the_released_arguments(name):
    first, _, method = name.partition(".")
    assert first in authoring.__all__
    found = getattr(authoring, first)
    today = dict(inspect.signature(getattr(found, method) if method else found).parameters)
    places = list(today)
    for place, released in enumerate(inspect.signature(eval(f"lambda {SIGNATURES[name]}: 0")).parameters.values()):
        now = today.pop(released.name)
        assert now.kind == released.kind
        assert released.kind >= released.KEYWORD_ONLY or places[place] == released.name
        assert released.default in (released.empty, now.default) or (
            released.default is ... and now.default != now.empty
        )
    assert [added for added in today.values() if added.default is added.empty] == []


def test_the_profiles_keep_their_names(cli, monkeypatch, capsys):
    monkeypatch.chdir(cli.folder)
    assert main(["check", str(RELEASED / "1d96498/model.onnxtxt"), "--profile=nonesuch"]) == 2
    assert {"tidl-8.0", "tidl-9.1", "tidl-11.0"} <= set(re.findall(r"tidl-\d+\.\d+", capsys.readouterr().err))


DEFINITIONS = """
import numpy as np

from conformance.authoring import Call, Context, Within, operator


@operator("Sin", np.sin, shape={"rank2": "A B"})
def sin(c: Context, shape: str) -> Call:
    c.require(c.opset >= c.version and c.dtype == np.float32 and c.shapes == "static")
    operand = c.data(c.draw.array(c.tensor(shape).shape))
    return c.call(operand, leeway={0: Within("to show that it can be given", rtol=1e-3)})
"""
PLUGGED = """
import onnxruntime.backend
from mine import Mine


class Staged(Mine):
    uses_onnx = True

    def compile(self, loaded):
        if len(loaded.get_inputs()[0].shape) == 2:
            raise NotImplementedError
        return loaded


class Backend:
    prepare = staticmethod(onnxruntime.backend.prepare)
    supports_device = staticmethod(onnxruntime.backend.supports_device)


instance = Mine()
"""
PROGRAM = "import os, sys; assert not os.listdir(sys.argv[2]); sys.exit(open(sys.argv[1], 'rb').read(1) != b'\\x08')"
FORMS = {
    "Staged": ("plugged.py:Staged", "unsupported compile"),
    "instance": ("plugged:instance", "pass compare"),
    "pointed": ("pointed", "pass compare"),
    "onnxruntime.backend": ("backend:onnxruntime.backend", "pass compare"),
    "named": ("named=backend:plugged.py:Backend", "pass compare"),
    "onnxruntime-cpu": ("onnxruntime:session.disable_prepacking=1 CPUExecutionProvider", "pass compare"),
    "tool": (f"tool=command:'{sys.executable}' program.py {{model}} {{scratch}}", "pass import"),
}


def test_every_plug_in_form_runs_a_released_definition_under_the_pytest_plugin(cli):
    shutil.copy(SUPPORT / "plugged_adapters.py", cli.folder / "mine.py")
    files = {"definitions.py": DEFINITIONS, "plugged.py": PLUGGED, "program.py": PROGRAM}
    files["mine-1.dist-info/METADATA"] = "Metadata-Version: 2.1\nName: mine\nVersion: 1\n"
    files["mine-1.dist-info/entry_points.txt"] = "[onnx_conformance.importers]\npointed = mine:Mine\n"
    (cli.folder / "mine-1.dist-info").mkdir()
    for name, text in files.items():
        (cli.folder / name).write_text(text)
    arguments = ["--cases=definitions.py", "--case=Sin/7/f32-static", "--out=run", "--gate=baseline"]
    arguments += [f"--importer={form}" for form, _ in FORMS.values()]
    finished = cli("-p", "conformance.plugin", *arguments, module="pytest")
    assert finished.status == 0, finished
    states = {importer: f"{row['verdict']} {row['stage']}" for (_, importer), row in cli.results("run").items()}
    assert states == {name: state for name, (_, state) in FORMS.items()}
    settings = cli.about("run")["settings"]
    assert (settings["instance"]["threads"], settings["tool"]["judged"]) == ("1", "import only")


def test_list_and_export_keep_their_output(cli, monkeypatch, capsys):
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", cli.variables["ONNX_CONFORMANCE_CACHE"])
    ids = ["Sub/14/f32-static", "Sub/14/f32-static-invalid-dims"]
    selection = [f"--case={case}" for case in ids]
    assert main(["list", *selection]) == 0
    assert sorted(capsys.readouterr().out.splitlines()) == ids
    assert main(["export", *selection, f"--out={cli.folder}"]) == 0
    valid, invalid = (cli.folder / case for case in ids)
    files = ["case.json", "model.onnx", *(f"test_data_set_0/{name}.pb" for name in ("input_0", "input_1", "output_0"))]
    assert all((valid / name).is_file() for name in files)
    notes = json.loads((invalid / "case.json").read_bytes())
    assert (notes["id"], notes["valid"], notes["visible"]) == (ids[1], False, "import")
