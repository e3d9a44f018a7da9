"""The models that real tools made."""

import re
import zipfile

import numpy as np
import onnx
import onnxruntime
import pytest
from paths import ROOT

from conformance.core.description import Selection
from conformance.core.graph.walk import all_nodes
from conformance.corpus.selection import select
from conformance.failures.compare import compare
from conformance.judging.budget import budgets_of
from tools.exports import rounding
from tools.exports.plan import PLAN

FOLDER = ROOT / "cases" / "exports"
FILES = sorted([*FOLDER.rglob("*.onnx"), *FOLDER.rglob("*.npz")])
TRACES = re.compile(rb"\.py\b|site-packages|/(home|root|tmp|usr|Users)/|[A-Z]:\\\w{3}|stack_trace|pkg\.torch|File \"")


@pytest.fixture(scope="module")
def cases():
    chosen = select(Selection("full", ["exports/*", "com.microsoft/*"]))
    return {entry.id: entry.build() for each in chosen for entry in each.entries}


def test_the_files_are_those_of_the_plan_and_each_is_a_case(cases):
    planned = [
        f"{network}/{label}-{chain}".rstrip("-")
        for network, exports in PLAN.items()
        for label, chains in exports.items()
        for chain in ["", *chains.split()]
    ]
    assert sorted(case_id.partition("/")[2] for case_id in cases) == sorted(planned)
    assert len(FILES) == 2 * len(cases)


def test_the_files_are_small_and_tell_nothing_of_the_machine_that_made_them():
    assert sum(path.stat().st_size for path in FILES) <= 3_000_000
    for path in FILES:
        text = path.read_bytes() if path.suffix == ".onnx" else " ".join(zipfile.Path(path).root.namelist()).encode()
        assert not TRACES.search(text), path


def test_a_case_is_scored_apart_if_and_only_if_it_has_a_vendors_operator(cases):
    for case_id, case in cases.items():
        domains = {node.domain for node in all_nodes(case.model)} - {""}
        assert case.is_apart == case_id.startswith("com.microsoft/"), case_id
        assert domains == ({"com.microsoft"} if case.is_apart else set()), case_id


def test_each_model_is_valid_and_gives_its_stored_outputs_and_not_much_else(cases):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    for case_id, case in cases.items():
        onnx.checker.check_model(case.model, full_check=True)
        session, budgets = onnxruntime.InferenceSession(case.data, options), budgets_of(case)
        assert compare(case.stated, [session.run(None, feed) for feed in case.inputs], budgets) is None, case_id
        for position, budget in enumerate(budgets):
            expected = [[outputs[position]] for outputs in case.stated]
            assert compare(expected, [[np.zeros_like(value)] for [value] in expected], [budget]), (case_id, position)


def test_no_quantized_value_is_near_a_tie(cases):
    quantizing = [
        c for c in cases.values() if c.id.startswith("exports/") and "QuantizeLinear" in " ".join(c.operators)
    ]
    distances = [min(map(rounding.distance_from_ties(case.model), case.inputs)) for case in quantizing]
    assert len(distances) >= 8
    assert (
        rounding.MARGIN / 2 < min(distances) <= max(distances) < 0.1
    )  # Another processor rounds a little differently.


def test_the_networks_have_what_they_are_there_for(cases):
    def case(network):
        return cases[f"exports/{network}/torchscript-opset17-symbolic"]

    assert "NonMaxSuppression" in case("detector").operators
    assert len({outputs[1].size for outputs in case("detector").stated}) > 1
    assert {"Loop", "If", "SequenceEmpty", "SequenceInsert"} <= case("rnnt").operators
    assert any(1 < symbols.size <= len(scores) for symbols, scores, _ in case("rnnt").stated)
    assert all(node.input[4] for node in case("lstm").model.graph.node if node.op_type == "LSTM")
    assert [feed["past_keys"].shape[2] for feed in case("decoder").inputs] == [0, 3, 4]
    assert all(size % 2 for size in case("unet").inputs[0]["image"].shape[2:])
