"""The dimensions of the bundled model families do what their names say."""

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import numpy_helper
from onnx.reference import ReferenceEvaluator
from onnxruntime.quantization import registry

from conformance.core.graph.walk import attributes_of, graphs_of, nodes_of, reads, results_of, subgraphs_of
from conformance.corpus.selection import families_of
from conformance.failures.compare import compare
from conformance.judging.budget import budgets_of


def built(family, *labels):
    entries = families_of(None)[f"models/{family}"].entries("full")
    cases = {
        e.id.rpartition("/")[2]: e.build() for e in entries if set(labels) <= set(e.id.rpartition("/")[2].split("-"))
    }
    assert cases
    return cases


def constants(case):
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in case.model.graph.initializer}


@pytest.mark.parametrize(
    "family",
    [
        "degenerate/integer_rescale",
        "returned_input",
        "branch_ranks",
        "dead_branch",
        "half_made",
    ],
)
def test_each_case_passes_the_full_check(family):
    for case in built(family).values():
        onnx.checker.check_model(case.model, full_check=True)


def test_each_transpose_in_turn_is_the_identity_on_equal_dims():
    cases = built("degenerate/transpose_pairs", "neutral")
    perms = {name: [attributes_of(node).get("perm") for node in case.model.graph.node] for name, case in cases.items()}
    assert perms["neutral-node0"] == [[0, 1, 2, 3], [0, 3, 1, 2]]
    assert perms["neutral-node1"] == [[0, 2, 3, 1], [0, 1, 2, 3]]
    assert cases["neutral-node0"].stated[0][0].shape == (4, 4, 4, 4)


def test_an_operand_widens_deepens_or_empties_the_result_of_its_node():
    cases = built("degenerate/conv_mul")
    shapes = {change: cases[f"{change}-node1"].stated[0][0].shape for change in ("wider", "deeper", "emptied")}
    assert shapes == {"wider": (3, 8, 4, 4), "deeper": (1, 4, 8, 4, 4), "emptied": (0, 8, 4, 4)}
    assert [outputs[0].size > 0 for outputs in cases["empty_later"].stated] == [True, False]
    assert (constants(cases["neutral-node1"])[cases["neutral-node1"].model.graph.node[1].input[1]] == 1).all()


def test_no_variant_gives_a_convolution_a_bias_of_rank_2():
    names = built("degenerate/conv_add", "into_bias")
    assert "into_bias-neutral-node0" in names
    assert "into_bias-deeper-node0" not in names


def test_no_variant_divides_by_a_variance_that_cancels():
    powers = [
        constants(case)[node.input[1]]
        for case in built("degenerate/layernorm_spelled", "neutral").values()
        for node in case.model.graph.node
        if node.op_type == "Pow"
    ]
    assert powers
    assert 1 not in powers


def test_a_sandwich_has_each_operator_that_onnxruntime_quantizes():
    wrapped = {*registry.QDQRegistry, *registry.QLinearOpsRegistry}
    cases = built("sandwich", "equal") | built("sandwich_weighted", "product", "per_tensor")
    assert {name for name in wrapped if onnx.defs.has(name)} <= {o for case in cases.values() for o in case.operators}


@pytest.mark.parametrize(("operator", "accepted"), [("reshape", [0]), ("sigmoid", [0, 1])])
def test_only_a_computed_value_may_be_one_step_off(operator, accepted):
    case = built("sandwich", "coarser", operator, "static").popitem()[1]
    right = case.stated[0][0]
    first = np.arange(right.size).reshape(right.shape) == 0
    answers = {steps: [[right + first * np.float32(steps * 3 / 32)]] for steps in range(3)}
    assert [
        steps for steps, answer in answers.items() if not compare(case.stated, answer, budgets_of(case))
    ] == accepted


@pytest.mark.parametrize("truncate", [np.floor, np.trunc])
@pytest.mark.parametrize(
    ("family", "labels"),
    [
        *(("sandwich", ("equal", name)) for name in ("mul", "matmul", "sigmoid", "averagepool", "resize_cubic")),
        *(("sandwich_weighted", ("product", "per_tensor", name)) for name in ("conv", "gemm", "layernorm")),
    ],
)
def test_a_kernel_that_truncates_fails_on_its_mean_error(family, labels, truncate):
    case = built(family, *labels, "static").popitem()[1]
    quantize, scale = case.model.graph.node[-2], constants(case)[case.model.graph.node[-2].input[1]]
    opened = onnx.ModelProto.FromString(case.data)
    opened.graph.output[0].name = quantize.input[0]
    unoptimized = onnxruntime.SessionOptions()
    unoptimized.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (computed,) = onnxruntime.InferenceSession(opened.SerializeToString(), unoptimized).run(None, case.inputs[0])
    rounded, truncated = (
        case.stated[0][0] + (to(computed / scale) - np.rint(computed / scale)) * scale for to in (np.rint, truncate)
    )
    assert not compare(case.stated, [[rounded]], budgets_of(case))
    assert "their mean error is" in compare(case.stated, [[truncated]], budgets_of(case)).message


def test_a_nested_subgraph_reads_from_the_main_graph_or_from_the_one_between():
    for name, case in built("outer_scope", "in_loop", "operand").items():
        [loop] = [node for node in case.model.graph.node if subgraphs_of(node)]
        [inner] = [node for node in subgraphs_of(loop)[0].node if subgraphs_of(node)]
        assert "w" in reads(inner)
        assert ("w" in reads(loop)) == ("enclosing" not in name)


def test_a_body_returns_an_input_under_its_own_name():
    for case in built("returned_input").values():
        _, body = graphs_of(case.model)
        assert {value.name for value in body.input} & set(results_of(body))


def test_a_dead_branch_fails_if_it_is_taken():
    for case in built("dead_branch", "then", "dead").values():
        forced = onnx.ModelProto.FromString(case.data)
        forced.graph.node[-1].input[0] = "always"
        forced.graph.initializer.append(numpy_helper.from_array(np.array(True), "always"))
        runtime = onnxruntime.InferenceSession(forced.SerializeToString())
        with pytest.raises(Exception, match="ONNXRuntimeError"):
            runtime.run(None, case.inputs[0])
        assert np.allclose(runtime.run(None, case.inputs[1])[0], case.stated[1][0])


def test_every_declared_expression_is_the_true_size():
    for case in built("declared_shapes", "expressions").values():
        for feed in case.inputs:
            values = ReferenceEvaluator(case.model).run(None, feed, intermediate=True)
            symbols = {
                "s0": len(feed["x"]),
                "s1": len(feed.get("z", ())),
                "u0": len(values["t"]),
                "Min": min,
                "Max": max,
            }
            for value in [*case.model.graph.input, *case.model.graph.value_info, *case.model.graph.output]:
                dims = [eval(dim.dim_param or str(dim.dim_value), symbols) for dim in value.type.tensor_type.shape.dim]
                assert list(values[value.name].shape) == dims


def test_fresh_symbols_are_all_different_and_cover_each_intermediate_value():
    graph = built("conv_residual", "fresh_symbols").popitem()[1].model.graph
    declared = [*graph.value_info, *graph.output]
    names = [dim.dim_param for value in declared for dim in value.type.tensor_type.shape.dim if not dim.dim_value]
    assert len(set(names)) == len(names) == 3 * len(graph.node)


def test_the_large_graph_has_2000_nodes():
    assert len(list(nodes_of(built("large_graph", "static")["static"].model.graph))) >= 2000
