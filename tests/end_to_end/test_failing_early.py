"""A regression is printed while the run goes on, can end it, and is looked for first the next time."""

from types import SimpleNamespace

import pytest

from conformance.core.description import RunDescription, Selection
from conformance.core.result import Result
from conformance.corpus.selection import select
from conformance.running import order
from conformance.running.batch import batches_of
from conformance.running.job import Batch

ADAPTER = """
import os
import onnx.reference

class Mine:
    def load(self, path):
        if onnx.load(path).graph.node[-1].op_type == os.environ.get("LOST"):
            raise ValueError("lost")
        return onnx.reference.ReferenceEvaluator(path)

    def run(self, loaded, inputs):
        return loaded.run(None, inputs)
"""
OPERATORS = ["Abs", "Ceil", "Cos", "Exp", "Floor", "Log", "Neg", "Relu", "Sign", "Sin", "Sqrt", "Tanh"]
RUN = ["run", "--importer=mine.py:Mine", "--gate=baseline", *(f"--case={name}/*-static" for name in OPERATORS)]


@pytest.mark.parametrize("processes", ["-n1", "-n2"])
def test_exitfirst_ends_a_red_run_early_and_leaves_a_green_one_alone(cli, processes):
    (cli.folder / "mine.py").write_text(ADAPTER)
    assert cli(*RUN, processes).status == 0
    assert cli("baseline", "reports/runs/local").status == 0
    assert (cli(*RUN, processes, "--exitfirst").status, cli.about("reports/runs/local")["complete"]) == (0, True)

    cli.variables["LOST"] = "Ceil"
    stopped = cli(*RUN, processes, "--exitfirst")
    assert (stopped.status, cli.about("reports/runs/local")["complete"]) == (1, False)
    assert "Worse than before: Ceil/13/f32-static  Mine: expected pass, got error at import" in stopped.err
    assert "Add --resume" in stopped.out
    assert cli("baseline", "reports/runs/local").status == 2
    assert (cli(*RUN, processes, "--resume").status, cli.about("reports/runs/local")["complete"]) == (1, True)


def test_what_has_regressed_comes_first_and_then_the_plainest_case_and_a_sample_of_each_operator(tmp_path, monkeypatch):
    chosen = select(Selection("pr", ["Softmax/*", "Relu/*", "models/conv_add/*"]))
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", str(tmp_path))
    batches = [
        Batch(f"{each.family.name}[{number}]", each.family.name, "pr", [entry.id for entry in entries])
        for each in chosen
        for number, entries in enumerate(batches_of(each))
    ]
    job = SimpleNamespace(about=RunDescription("e", importers=("tvm",)), batches=batches)
    planned = order.ordered(job)
    assert sorted(i for batch in planned for i in batch.ids) == sorted(e.id for each in chosen for e in each.entries)
    assert [batch.ids for batch in planned[:2]] == [["Softmax/13/f32-static"], ["Relu/14/f32-static"]]
    assert [batch.name for batch in planned[2:6]] == ["Softmax[1]", "Relu[1]", "Softmax[2]", "Relu[2]"]
    assert len({case_id.split("/")[1] for case_id in planned[2].ids}) > 1
    assert planned[-1].family == "models/conv_add"
    order.remember(job, [Result(planned[-1].ids[0], "", "tvm", "error", "run", standing="worse")], is_whole=False)
    assert order.ordered(job)[0] == planned[-1]
