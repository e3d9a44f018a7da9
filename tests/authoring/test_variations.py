"""The covering arrays, and the cases that vary a producer, a range of integers, a size or the outputs."""

import itertools

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from conformance.authoring import Unspecified, operator
from conformance.core.case import DefinitionError
from conformance.corpus.selection import families_of
from conformance.failures.compare import compare
from conformance.judging.budget import budgets_of

AXES = {"middle": [1], "last": [2], "both": [1, 2]}
SELECTION = ["NonZero", "Gather", "Gather"]
SHAPES = {"plain": "A B C", "rank4": "A B C 2", "wide": "A B V"}


def total(x, axes, keepdims=1):
    return x.sum(tuple(axes), keepdims=bool(keepdims))


def reduce_sum(axes=AXES, **expansions):
    @operator("ReduceSum", total, axes=axes, keepdims={"keep": None, "drop": 0}, shape=SHAPES)
    def definition(c, axes, keepdims, shape):
        c.require(c.dtype in (np.float32, np.int64))
        c.require(not (axes == [1, 2] and keepdims == 0 and shape == "A B V"))
        return c.call(c.tensor(shape), axes=c.ints(axes), keepdims=keepdims)

    definition.expand(**expansions)
    return definition


def cases_of(definition):
    return {entry.id: entry.build() for entry in definition.entries("full")}


def bundled(case_id):
    (entry,) = (entry for entry in families_of(None)[case_id.split("/")[0]].entries("pr") if entry.id == case_id)
    return entry.build()


def operators(case):
    return [node.op_type for node in case.model.graph.node]


def declared(case):
    return [[d.dim_param or d.dim_value for d in v.type.tensor_type.shape.dim] for v in case.model.graph.input]


@pytest.fixture(scope="module")
def sums():
    return cases_of(reduce_sum(integers=[0], chained=[0], empty_batch=True, tuned=["wide"], long=["wide"]))


def test_every_case_is_valid_and_states_what_the_reference_computes(sums):
    for case in sums.values():
        onnx.checker.check_model(case.model, full_check=True)
        for feed, (stated,) in zip(case.inputs, case.stated, strict=True):
            (computed,) = ReferenceEvaluator(case.model).run(None, feed)
            np.testing.assert_allclose(computed, stated, atol=1e-3, err_msg=case.id, strict=True)


@pytest.mark.parametrize("version", ["11", "13"])
def test_each_common_version_has_every_pair_of_own_values_and_sources(sums, version):
    values = {"axes": ["last", "both"], "keepdims": ["drop"], "shape": ["rank4", "wide"], "source": ["allconst"]}
    rows = [case.params for case in sums.values() if case.params["version"] == version]
    for first, second in itertools.combinations(values, 2):
        met = {(row[first], row[second]) for row in rows}
        assert met >= set(itertools.product(values[first], values[second]))


def test_an_array_has_fewer_rows_than_pairs_and_none_that_the_definition_refuses(sums):
    rows = [case_id for case_id in sums if case_id.startswith("ReduceSum/11/f32-static") and "pairwise" in case_id]
    assert 0 < len(rows) < 13
    assert not any({"both", "drop", "wide"} <= set(case_id.split("-")) for case_id in sums)
    assert not any(case_id.startswith("ReduceSum/1/") and "pairwise" in case_id for case_id in sums)


def test_each_value_meets_an_empty_batch_and_each_fixed_dim_gets_a_name(sums):
    labels = {label for case_id in sums if "batch0" in case_id for label in case_id.split("-")}
    assert labels >= {"last", "both", "drop", "rank4", "wide"}
    assert declared(sums["ReduceSum/13/f32-allnamed-rank4-pairwise"]) == [["A", "B", "C", "data_dim3"]]


def test_a_later_label_gets_its_pairs_and_changes_no_existing_case():
    before, after = cases_of(reduce_sum()), cases_of(reduce_sum({**AXES, "first": [0]}, later=["first"]))
    assert {case_id: after[case_id].digest for case_id in before} == {i: case.digest for i, case in before.items()}
    assert "ReduceSum/11/f32-static-drop-first-pairwise" in after


def test_a_definition_gets_no_other_sizes_or_values_unless_it_asks():
    ids = [entry.id for entry in reduce_sum().entries("full")]
    assert not [i for i in ids if any(word in i for word in ("past", "tuned", "batch0", "chained"))]


def test_a_misspelt_label_is_named():
    with pytest.raises(DefinitionError, match="Did you mean 'wide'"):
        reduce_sum(tuned=["wyde"])


@pytest.mark.parametrize(
    ("labels", "inputs", "nodes"),
    [
        ("folded-operand0", [], ["Reshape", "ReduceSum"]),
        ("folded-operand1", ["data"], ["Reshape", "ReduceSum"]),
        ("runtimeshape-operand0", ["data_from0", "data_from1_from0_from0"], [*SELECTION, "ReduceSum"]),
        ("runtimeshape-operand1", ["data", "axes_from0", "axes_from1_from0_from0"], [*SELECTION, "ReduceSum"]),
        ("sameop-operand1", ["data"], ["ReduceSum", "ReduceSum"]),
        ("chained-operand0", ["data"], ["ReduceSum", "ReduceSum"]),
    ],
)
def test_each_operand_comes_from_each_kind_of_producer(sums, labels, inputs, nodes):
    case = sums[f"ReduceSum/13/f32-static-{labels}"]
    *_, first, last = case.model.graph.node
    assert (list(case.inputs[0]), operators(case)) == (inputs, nodes)
    assert last.input[int(labels[-1])] == first.output[0]


@pytest.mark.parametrize("bits", [8, 16, 24, 32, 53])
def test_integers_lie_just_past_the_signed_and_the_unsigned_range(sums, bits):
    values = set(sums[f"ReduceSum/13/i64-static-past{bits}"].inputs[0]["data"].ravel().tolist())
    assert values >= {2 ** (bits - 1), -(2 ** (bits - 1)) - 1, 2**bits, 2**bits + 1}
    assert max(map(abs, values)) < 2**bits + 4


@pytest.mark.parametrize("bits", [8, 32])
def test_integers_lie_on_both_sides_of_each_bound(sums, bits):
    values = set(sums[f"ReduceSum/13/i64-static-around{bits}"].inputs[0]["data"].ravel().tolist())
    half = 2 ** (bits - 1)
    assert values >= {half - 1, half, -half, -half - 1, 2 * half - 1, 2 * half, 0, -1}


@pytest.mark.parametrize("name", ["MatMul/13", "Conv/11", "AveragePool/11", "ReduceSum/13", "Softmax/13", "Mul/14"])
def test_a_kernel_that_loses_small_values_fails_on_a_wide_range(name):
    case = bundled(f"{name}/f32-static-widerange")
    (right,) = case.stated[0]
    lossy = np.where(abs(right) < 1e-5 * abs(right).max(), np.float32(0), right)
    assert compare(case.stated, [[lossy]], budgets_of(case))
    assert not compare(case.stated, [[np.nextafter(right, np.float32(9))]], budgets_of(case))


def test_tuned_sizes_and_a_long_reduction(sums):
    lengths = {case.inputs[0]["data"].shape[-1] for case_id, case in sums.items() if "-tuned" in case_id}
    assert lengths == {7, 8, 9, 15, 16, 17, 63, 64, 65, 255, 256, 257, 100_003}


def test_a_rerun_grows_shrinks_and_returns_to_its_first_inputs(sums):
    first, larger, smaller, again = (feed["data"] for feed in sums["ReduceSum/13/f32-rerun"].inputs)
    assert [len(data) for data in (first, larger, smaller, again)] == [2, 3, 1, 2]
    assert np.array_equal(first, again)
    assert not np.array_equal(first[0], larger[0])  # or an overwritten output would look intact


def test_a_control_operand_of_one_element_gets_a_named_dim(sums):
    assert declared(sums["ReduceSum/13/f32-allnamed-inputs"]) == [["A", "B", "C"], ["axes_dim0"]]


def test_each_subset_of_optional_outputs_keeps_its_values_and_its_leeway():
    @operator("LayerNormalization", lambda x, scale: (x, np.zeros((len(x), 1)), np.ones((len(x), 1))))
    def definition(c):
        return c.call(c.tensor("A 3"), c.weight("3"), outputs=3, leeway={2: Unspecified("the last")})

    cases = {i.rpartition("outputs")[2]: case for i, case in cases_of(definition).items() if "outputs" in i}
    assert cases.keys() == {"1", "10", "11", "100", "101", "110"}
    assert list(cases["101"].model.graph.node[0].output) == ["out0", "", "out2"]
    assert (cases["101"].stated[0][1].tolist(), list(cases["101"].leeway)) == ([[1], [1]], [1])
    assert (cases["110"].stated[0][1].tolist(), list(cases["110"].leeway)) == ([[0], [0]], [])


def test_the_pr_tier_names_the_channels_that_a_filter_fixes():
    assert declared(bundled("Conv/11/f32-allnamed")) == [["A", "X_dim1", "H", "W"]]


@pytest.mark.parametrize(("tier", "is_there"), [("pr", False), ("full", True)])
def test_named_dims_beside_indices_are_left_to_the_full_tier(tier, is_there):
    ids = {entry.id for entry in families_of(None)["ScatterElements"].entries(tier)}
    assert ("ScatterElements/18/f32-allnamed" in ids) == is_there


def test_the_pr_tier_cuts_a_constant_table_to_a_changing_length_and_uses_the_result():
    case = bundled("Slice/13/f32-allnamed-table-to_length-operand2")
    assert (list(case.inputs[0]), operators(case)) == (["ends_donor", "addend"], ["Shape", "Slice", "Add"])
    assert [outputs[0].shape[1] for outputs in case.stated] == [3, 5]


def test_the_pr_tier_divides_constants_that_float64_cannot_hold():
    case = bundled("Div/14/i64-static-allconst-past53")
    a, b = map(onnx.numpy_helper.to_array, case.model.graph.initializer)
    assert not np.array_equal(np.trunc(a / b).astype(np.int64), case.stated[0][0])
