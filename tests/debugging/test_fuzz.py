import hashlib
import json
import math
import re
import signal
import sys

import numpy as np
import onnx
import pytest

from conformance.authoring import Draw
from conformance.authoring.random import portable
from conformance.authoring.random.generator import generate
from conformance.authoring.random.graph import Form
from conformance.core.errors import SuiteError
from conformance.corpus.folders import read_case
from conformance.debugging.fuzz.avoidance import Avoidance
from conformance.debugging.fuzz.isolating import isolate
from conformance.debugging.fuzz.saved import SavedFailures
from conformance.failures.messages import normalised

ADAPTERS = """
from conformance_worker.adapters.onnxruntime import Unoptimized as Sound


class Faulty(Sound):
    def load(self, model):
        proto = model.proto()
        for node in proto.graph.node:
            self.spoil(node, proto.opset_import[0].version)
        model.data = proto.SerializeToString()
        return super().load(model)


class SubAdds(Faulty):
    def spoil(self, node, opset):
        if node.op_type == "Sub":
            node.op_type = "Add"


class NoTranspose(Faulty):
    def spoil(self, node, opset):
        if opset > 18:
            raise NotImplementedError("this opset")
        if node.op_type == "Transpose":
            raise NotImplementedError(f"Transpose at {node.output[0]}")


class Partial(Faulty):
    def spoil(self, node, opset):
        if node.op_type not in ("Relu", "Add", "Mul", "Sigmoid", "Transpose", "Concat"):
            raise NotImplementedError(node.op_type)


class Hangs(Faulty):
    def spoil(self, node, opset):
        if node.op_type != "Relu":
            __import__("time").sleep(10_000)


class WearsOut(Faulty):
    seen = 0

    def spoil(self, node, opset):
        self.seen += 1
        if self.seen > 150:
            raise RuntimeError("worn out")
"""


@pytest.fixture(scope="module")
def graphs():
    return [generate(Draw(f"test{seed}"), symbolic=seed % 3 != 0) for seed in range(120)]


@pytest.fixture
def fuzz(cli):
    (cli.folder / "adapters.py").write_text(ADAPTERS)
    return lambda name, *more: cli("fuzz", f"--importer=adapters.py:{name}", "--minutes=10", "--seed=1", *more)


def saved(folder):
    return {path.parent: json.loads(path.read_bytes()) for path in folder.rglob("case.json")}


def row(out, importer):
    """Graphs, the percentage that ran, distinct failures, new ones, and unconfirmed ones."""
    return [int(number) for number in re.findall(r"\d+", re.search(rf"^ *{importer} (.*)", out, re.MULTILINE)[1])]


def test_graphs_are_valid_and_have_no_dead_nodes(graphs):
    for number, graph in enumerate(graphs):
        example = graph.example()
        onnx.checker.check_model(example.model, full_check=True)
        body = example.model.graph
        used = {name for node in body.node for name in node.input} | {value.name for value in body.output}
        assert 3 <= len(body.node) <= 30
        assert {name for node in body.node for name in node.output} <= used
        assert {value.name for value in [*body.input, *body.initializer]} <= used
        assert any(dim.dim_param for v in body.input for dim in v.type.tensor_type.shape.dim) == (number % 3 != 0)
    assert len({node.operator for graph in graphs for node in graph.nodes}) >= 80


def test_nothing_discontinuous_follows_inexact_arithmetic(graphs):
    steps = {"ArgMax", "ArgMin", "Ceil", "Equal", "Floor", "Greater", "Less", "Round", "Sign", "TopK"}
    nodes = [node for graph in graphs for node in graph.nodes]
    sharp = [n for n in nodes if n.operator in steps or (n.operator == "Cast" and n.outputs[0].dtype != "float32")]
    assert len(sharp) > 20
    assert all((value == value.astype(np.float32)).all() for n in sharp for t in n.operands for value in t.values)


def test_graphs_are_the_same_on_every_host(graphs):
    digest = hashlib.sha256()
    for graph in graphs:
        case = graph.case("any")
        digest.update(case.data + b"".join(value.tobytes() for feed in case.inputs for value in feed.values()))
    assert digest.hexdigest()[:16] == "769f83d9a3fde3db"


@pytest.mark.parametrize("name", ["exp", "log", "tanh", "sin", "atan", "erf"])
def test_portable_curves_are_precise(name):
    x = np.linspace(0.01 if name == "log" else -10, 10, 201)
    np.testing.assert_allclose(getattr(portable, name)(x), [*map(getattr(math, name), x)], rtol=1e-8, atol=1e-9)


def test_avoided_operators_and_forms_are_left_out():
    form = Form("Transpose", "float32", True)
    nodes = [node for seed in range(40) for node in generate(Draw(str(seed)), seed % 2 == 0, {"Add", form}).nodes]
    assert all(node.operator != "Add" and node.form != form for node in nodes)
    assert any(node.operator == "Transpose" for node in nodes)


def test_failing_under_symbolic_dims_or_on_nothing_does_not_ban_the_operator():
    avoidance, form = Avoidance(), Form("Pad", "float32", True)
    avoidance.failed(form)
    assert avoidance.avoided(1) == set()
    for _ in range(4):
        avoidance.failed(form)
    assert avoidance.avoided(0) == {form}
    for _ in range(4):
        avoidance.failed(empty := form._replace(symbolic=False, empty=True))
    assert avoidance.avoided(0) == {form, empty}
    avoidance.failed(form._replace(symbolic=False))
    assert avoidance.avoided(0) == {"Pad"}


def test_isolating_keeps_just_the_steps_that_fail_together(graphs):
    graph = max(graphs, key=lambda graph: len(graph.steps))
    needed = [graph.steps[2], graph.steps[-3]]
    smallest = isolate(graph, lambda part: set(needed) <= set(part.steps))
    assert smallest.steps == needed
    onnx.checker.check_model(smallest.example().model, full_check=True)


def test_a_node_that_fails_in_a_body_is_isolated_from_it():
    graph = generate(Draw("in a body"), True, kinds=["control_flow"])
    culprit = next(step for node in graph.steps for body in node.bodies.values() for step in body.graph.steps)

    def holds(part):
        return any(step is culprit or any(holds(body.graph) for body in step.bodies.values()) for step in part.steps)

    smallest = isolate(graph, holds)
    assert smallest.steps == [culprit]
    onnx.checker.check_model(smallest.example().model, full_check=True)


def test_messages_lose_their_particulars_only():
    assert normalised('node #3 "t12": (2, S0) vs [4] at 0x7f3a') == normalised('node #11 "x1": (7,) vs [] at 0x10')
    assert normalised("bad shape [at Pad]") != normalised("bad shape [at Tile]")


def test_a_sound_importer_has_no_failures(cli, fuzz):
    done = fuzz("Sound", "--graphs=100")
    assert done.status == 0
    assert row(done.out, "Sound") == [100, 100, 0, 0, 0]
    assert not saved(cli.folder)


def test_a_wrong_answer_is_saved_small_reproduced_and_then_known(cli, fuzz):
    assert fuzz("SubAdds", "--graphs=12").status == 1
    found = saved(cli.folder / "reports/fuzz/local")
    [folder] = [path for path in found if path.name.startswith("wrong-value-Sub-")]
    assert found[folder]["operators"] == ["Sub"]
    [feed] = read_case(folder, "any").inputs
    assert max(value.size for value in feed.values()) <= 2

    assert cli.run("--importer=adapters.py:SubAdds", cases=folder).status == 1
    verdicts = {importer: result["verdict"] for (_, importer), result in cli.results().items()}
    assert verdicts == {"SubAdds": "wrong-value", "onnxruntime": "pass"}

    again = fuzz("SubAdds", "--graphs=12")
    assert again.status == 0
    assert row(again.out, "SubAdds")[2:4] == [len(found), 0]
    assert fuzz("SubAdds", "--graphs=12", "--out=other").status == 1
    assert {path.name: notes for path, notes in saved(cli.folder / "other").items()} == {
        path.name: notes for path, notes in found.items()
    }


def test_what_is_unsupported_is_avoided(cli, fuzz):
    done = fuzz("NoTranspose", "--graphs=150")
    assert not saved(cli.folder)
    assert "opset 19, opset 20, opset 21, opset 22, Transpose" in done.out
    assert row(done.out, "NoTranspose")[1] >= 95


def test_the_graphs_of_a_partial_importer_have_only_operators_that_it_runs(fuzz):
    assert row(fuzz("Partial", "--graphs=10").out, "Partial") == [10, 100, 0, 0, 0]


def test_the_end_of_the_time_cuts_a_case_short_and_is_no_timeout(cli, fuzz):
    done = cli("fuzz", "--importer=adapters.py:Hangs", "--minutes=0.03", "--case-timeout=10000")
    assert done.status == 2 and "no graph was tried" in done.err
    assert not saved(cli.folder)


def test_a_failure_that_a_fresh_worker_does_not_repeat_is_not_saved(cli, fuzz):
    done = fuzz("WearsOut", "--graphs=25")
    assert done.status == 0
    assert row(done.out, "WearsOut")[4] > 0
    assert not saved(cli.folder)


def test_it_stops_when_its_time_is_up(cli):
    done = cli("fuzz", "--importer=checker", "--minutes=0.005")
    assert done.status == 0
    assert row(done.out, "checker")[0] > 0


@pytest.mark.skipif(sys.platform == "win32", reason="Ctrl-C cannot be sent to one process")
def test_an_interrupt_keeps_what_was_found(cli, fuzz):
    process = cli.start("fuzz", "--importer=adapters.py:SubAdds", "--minutes=5")
    assert process.stdout.readline().startswith("new: ")
    process.send_signal(signal.SIGINT)
    out, _ = process.communicate()
    assert process.returncode == 1
    assert row(out, "SubAdds")[3] == len(saved(cli.folder)) > 0


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--minutes=0", "above 0"),
        ("--minutes=nan", "above 0"),
        ("--minutes=soon", "above 0"),
        ("--importer=tvn", "Did you mean 'tvm'"),
        ("--out=case.json", "not a folder"),
        ("--out=.", "is damaged"),
    ],
)
def test_bad_usage(cli, argument, message):
    (cli.folder / "case.json").write_text("{")
    done = cli("fuzz", argument)
    assert done.status == 2
    assert message in done.err


def test_a_folder_of_the_users_with_a_failures_name_is_left_alone(tmp_path):
    (notes := tmp_path / "tvm/wrong-value-Sub-0123abcd/notes.txt").parent.mkdir(parents=True)
    notes.write_text("mine")
    with pytest.raises(SuiteError, match="in the way"):
        SavedFailures(tmp_path)
    assert notes.read_text() == "mine"
