"""Random graphs with control flow, sequences, empty tensors and shapes that depend on data."""

import onnx
import onnxruntime
import pytest

from conformance.authoring import Draw
from conformance.authoring.random.generator import generate
from conformance.authoring.random.graph import TensorSequence
from conformance.authoring.random.kinds import KINDS
from conformance.core.graph.walk import graphs_of
from conformance.failures.compare import compare
from conformance.judging.budget import budgets_of

SEQUENCES = "ConcatFromSequence SequenceAt SequenceConstruct SequenceEmpty SequenceErase SequenceInsert SplitToSequence"
SIGNS = {
    "control_flow": lambda node: node.bodies,
    "sequences": lambda node: isinstance(node.outputs[0], TensorSequence),
    "empty": lambda node: node.form.empty,
    "data_shapes": lambda node: node.outputs[0].symbolic,
}


@pytest.fixture(scope="module")
def graphs():
    return {kind: [generate(Draw(f"test{seed}"), seed % 3 != 0, kinds=[kind]) for seed in range(15)] for kind in KINDS}


def nodes_in(graph):
    return [
        each for node in graph.nodes for body in node.bodies.values() for each in nodes_in(body.graph)
    ] + graph.nodes


def assert_computes_what_it_states(graph):
    options, case = onnxruntime.SessionOptions(), graph.case("any")
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    onnx.checker.check_model(case.model, full_check=True)
    session = onnxruntime.InferenceSession(case.data, options)
    assert compare(case.stated, [session.run(None, feed) for feed in case.inputs], budgets_of(case)) is None


@pytest.mark.parametrize("kind", KINDS)
def test_each_graph_has_its_kind_and_computes_what_it_states(graphs, kind):
    for number, graph in enumerate(graphs[kind]):
        assert any(map(SIGNS[kind], graph.nodes))
        assert number % 3 or not any(tensor.symbolic for tensor in graph.inputs)
        assert_computes_what_it_states(graph)


def test_the_kinds_reach_what_they_are_for(graphs):
    nodes = [node for each in graphs.values() for graph in each for node in nodes_in(graph)]
    assert {node.operator for node in nodes} >= {"If", "Loop", "Scan", "NonZero", "Compress", *SEQUENCES.split()}
    loops = [node for node in nodes if node.operator == "Loop"]
    assert any(isinstance(tensor, TensorSequence) for node in loops for tensor in node.inputs)
    assert any(node.bodies["body"].captured for node in loops)
    assert any(sorted(value.size > 0 for value in t.values) == [False, True] for n in nodes for t in n.reads if t.empty)


@pytest.mark.parametrize("kind", KINDS)
def test_a_part_is_a_sound_graph_again(graphs, kind):
    for graph in graphs[kind][:6]:
        assert_computes_what_it_states(graph.part(graph.steps[1::2] or graph.steps))


def test_nothing_discontinuous_in_a_body_reads_a_value_that_was_rounded_in_an_earlier_round(graphs):
    bodies = [b for graph in graphs["control_flow"] for node in nodes_in(graph) for b in node.bodies.values()]
    floats = [tensor for body in bodies for tensor in body.parameters if tensor.dtype == "float32"]
    assert floats and all(tensor.error for tensor in floats)


def test_no_body_uses_an_outer_name_again(graphs):
    for graph in graphs["control_flow"] + graphs["sequences"]:
        bodies = graphs_of(graph.example().model)
        names = [value.name for body in bodies for value in [*body.input, *body.initializer]]
        names += [name for body in bodies for node in body.node for name in node.output]
        assert len(names) == len(set(names))


def test_an_importer_without_a_kind_still_gets_graphs():
    graph = generate(Draw("any"), True, {"If", "Loop", "Scan"}, kinds=["control_flow"])
    assert len(graph.nodes) >= 3 and not any(node.bodies for node in graph.nodes)
    old = generate(Draw("any"), True, opsets=[9], kinds=list(KINDS)).example().model
    onnx.checker.check_model(old, full_check=True)
