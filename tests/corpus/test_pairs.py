"""The cases in which one operator feeds another hold what their ids say."""

import os
import subprocess
import sys
from functools import cache

import onnx
import onnxruntime
import pytest
from numpy._core._multiarray_umath import __cpu_dispatch__
from onnx.reference import ReferenceEvaluator

from conformance.core.graph.walk import all_nodes, attributes_of, subgraphs_of
from conformance.corpus.selection import families_of
from conformance.failures.compare import compare
from conformance.judging.budget import budgets_of

PRODUCERS = [name.removeprefix("models/pair/") for name in families_of(None) if name.startswith("models/pair/")]


@cache
def entries(producer, tier="full"):
    return {entry.id[12:]: entry for entry in families_of(None)[f"models/pair/{producer}"].entries(tier)}


def built(name):
    return entries(name.partition("-")[0])[name].build()


def test_a_mover_feeds_every_consumer_and_every_producer_has_cases_in_pr():
    assert len(PRODUCERS) >= 60
    assert {name.split("/")[0] for name in entries("Gather")} == {f"Gather-{consumer}" for consumer in PRODUCERS}
    assert [producer for producer in PRODUCERS if not entries(producer, "pr")] == []


@pytest.mark.parametrize("producer", ["Slice", "Conv", "Greater", "ArgMax"])
def test_the_producer_feeds_the_named_operand_and_the_statements_agree_with_onnxruntime(producer):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, 4
    options.intra_op_num_threads = 1
    for case in (entry.build() for entry in entries(producer).values()):
        onnx.checker.check_model(case.model, full_check=True)
        first, second = case.model.graph.node[:2]
        if case.params["change"] == "subgraph":
            (second,) = attributes_of(second)["then_branch"].node
        assert (first.op_type, second.op_type) == (producer, case.params["consumer"])
        assert second.input[int(case.params["operand"])] in first.output
        session = onnxruntime.InferenceSession(case.data, options)
        assert not compare(case.stated, [session.run(None, feed) for feed in case.inputs], budgets_of(case)), case.id


@pytest.mark.parametrize("producer", ["Transpose", "Slice"])
def test_indices_masks_updates_and_weights_come_from_a_mover(producer):
    for operand in ("GatherElements/operand1", "Where/operand0", "ScatterND/operand2", "Conv/operand1"):
        assert f"{producer}-{operand}" in entries(producer)


@pytest.mark.parametrize(("label", "is_same"), [("same_axis", True), ("other_axis", False)])
def test_two_operators_meet_on_one_axis_and_on_two(label, is_same):
    first, second = built(f"Concat-Softmax/operand0-{label}").model.graph.node
    assert (attributes_of(first)["axis"] == attributes_of(second)["axis"]) == is_same


def test_pieces_are_uneven_and_one_may_be_a_single_entry():
    cuts = [built(f"Concat-ReduceMax/operand0-same_axis{label}") for label in ("", "-cut1", "-cut2")]
    assert [[part.shape[1] for part in case.inputs[0].values()] for case in cuts] == [[2, 3], [1, 3, 1], [1, 4]]


def test_the_value_between_has_a_second_reader_is_an_output_or_is_read_only_in_a_branch():
    graphs = {
        c: built(f"Transpose-Relu/operand0-{c}").model.graph for c in ("shared", "output", "subgraph", "constants")
    }
    readers = {c: [n.op_type for n in g.node if g.node[0].output[0] in n.input] for c, g in graphs.items()}
    assert readers == {"shared": ["Relu", "Neg"], "output": ["Relu"], "subgraph": [], "constants": ["Relu"]}
    assert graphs["output"].output[1].name == graphs["output"].node[0].output[0]
    assert subgraphs_of(graphs["subgraph"].node[1])
    assert graphs["constants"].node[0].input[0] in [tensor.name for tensor in graphs["constants"].initializer]


def test_symmetric_weights_have_no_zero_point():
    case = built("DequantizeLinear-MatMul/operand1")
    assert len(case.model.graph.node[0].input) == 2


def test_no_normalization_gets_rows_without_variance():
    for name in (name for name in entries("Expand") if name.startswith("Expand-LayerNormalization/operand0")):
        case = built(name)
        last = len(case.stated[0][0].shape) - 1
        axis = attributes_of(next(n for n in all_nodes(case.model) if n.op_type == "LayerNormalization")).get(
            "axis", last
        )
        opened = onnx.ModelProto.FromString(case.data)
        rows = ReferenceEvaluator(opened).run([opened.graph.node[0].output[0]], case.inputs[0])[0]
        assert rows.std(tuple(range(axis % rows.ndim, rows.ndim))).min() > 0.05, name


def test_the_digests_depend_on_neither_the_hash_seed_nor_the_cpu():
    script = """from conformance.corpus.selection import families_of
for name in "Softmax", "Conv":
    print(*(e.build().digest for e in families_of(None)["models/pair/" + name].entries("pr")))"""
    variables = {**os.environ, "PYTHONHASHSEED": "4711", "NPY_DISABLE_CPU_FEATURES": " ".join(__cpu_dispatch__)}
    printed = subprocess.check_output([sys.executable, "-c", script], env=variables, text=True)
    assert printed.split() == [e.build().digest for name in ("Softmax", "Conv") for e in entries(name, "pr").values()]
