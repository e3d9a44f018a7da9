"""How a definition expands into cases."""

import itertools
import re

import numpy as np
import onnx
import pytest

from conformance.authoring import Draw, limits, model, operator
from conformance.core.case import DefinitionError, check_id
from conformance.core.dtypes import DTYPES

AXES = {"middle": [1], "all": None, "negative": [-1]}
VARIED = re.compile(r"pairwise|joint|allnamed|rerun|operand\d")
KEEP = {"keep": None, "drop": 0}


def total(x, axes=None, keepdims=1, **_):
    return x.sum(None if axes is None else tuple(axes), keepdims=bool(keepdims))


def reduce_sum(**dimensions):
    @operator("ReduceSum", total, **{"axes": AXES, "keepdims": KEEP, **dimensions})
    def definition(c, axes, keepdims, shape="A B C"):
        return c.call(c.tensor(shape), axes=c.ints(axes), keepdims=keepdims)

    return definition


def cases_of(definition):
    """Returns the cases of the plan. `test_variations.py` is about those that start from them."""
    return {entry.id: entry.build() for entry in definition.entries("full") if not VARIED.search(entry.id)}


def text(case):
    return " ".join(onnx.printer.to_text(case.model.graph).split())


@pytest.fixture(scope="module")
def sums():
    return cases_of(reduce_sum())


@pytest.fixture(scope="module")
def mins():
    @operator("Min", np.minimum)
    def definition(c):
        return c.call(c.tensor("A B"), c.tensor("a B"))

    return cases_of(definition)


def test_every_pair_of_values_that_can_meet_has_a_case(sums):
    names = ("version", "dtype", "source", "shapes", "axes", "keepdims")
    values = {(name, case.params[name]) for case in sums.values() for name in names}
    met = {frozenset(pair) for case in sums.values() for pair in itertools.combinations(case.params.items(), 2)}
    missing = {
        f"{a[1]} {b[1]}" for a, b in itertools.combinations(sorted(values), 2) if a[0] != b[0] and {a, b} not in met
    }
    assert {value for name, value in values if name == "version"} == {"1", "11", "13"}
    assert {value for name, value in values if name == "dtype"} == {
        "f16",
        "f32",
        "f64",
        "bf16",
        "i32",
        "i64",
        "u32",
        "u64",
    }
    impossible = {"negative 1", "bf16 1", "bf16 11", "inputs 1", "inputs 11", "fromshape 1", "fromshape 11"}
    impossible |= {"all inputs", "all fromshape"}  # no second operand
    impossible |= {f"{shapes} allconst" for shapes in ("symbolic", "one", "rankonly")}
    assert missing == impossible


def test_adding_a_value_or_a_dimension_changes_no_existing_case(sums):
    grown = cases_of(reduce_sum(axes={"middle": [1], "first": [0], **AXES}, shape={"rank3": "A B C", "rank2": "A B"}))
    assert {case_id: grown[case_id].digest for case_id in sums} == {case_id: c.digest for case_id, c in sums.items()}
    assert len(grown) > len(sums)


def test_an_operand_is_an_attribute_or_an_input_as_the_version_has_it(sums):
    assert "ReduceSum <axes: ints = [1]> (data)" in text(sums["ReduceSum/11/f32-static"])
    assert "ReduceSum (data, axes)" in text(sums["ReduceSum/13/f32-static"])


@pytest.mark.parametrize(
    ("source", "inputs", "operators"),
    [
        ("inputs", ["data", "axes"], ["ReduceSum"]),
        ("allconst", [], ["ReduceSum"]),
        ("constnode", ["data"], ["Constant", "ReduceSum"]),
        ("fromshape-negative", ["data", "axes_donor"], ["Shape", "Add", "ReduceSum"]),
    ],
)
def test_sources(sums, source, inputs, operators):
    labels = set(source.split("-"))
    case = next(c for c in sums.values() if labels <= set(c.params.values()) and c.params["version"] == "13")
    assert (list(case.inputs[0]), [node.op_type for node in case.model.graph.node]) == (inputs, operators)


@pytest.mark.parametrize(
    ("shapes", "declared", "sizes"),
    [
        ("static", "float[2,3] data_0_0, float[1,3] data_0_1", [(1, 3)]),
        ("symbolic", "float[A,B] data_0_0, float[1,B] data_0_1", [(1, 3), (1, 5)]),
        ("distinct", "float[A1,B1] data_0_0, float[1,B2] data_0_1", [(1, 3), (1, 5)]),
        ("one", "float[2,3] data_0_0, float[a,3] data_0_1", [(1, 3), (2, 3)]),
        ("rankonly", "float[?,?] data_0_0, float[?,?] data_0_1", [(1, 3), (1, 5)]),
    ],
)
def test_shape_knowledge(mins, shapes, declared, sizes):
    case = mins[f"Min/13/f32-{shapes}"]
    assert f"({declared})" in text(case)
    assert [feed["data_0_1"].shape for feed in case.inputs] == sizes


def test_every_model_passes_the_full_check_at_the_lowest_ir_version(sums, mins):
    for case in [*sums.values(), *mins.values()]:
        onnx.checker.check_model(case.model, full_check=True)
    assert [mins[f"Min/{version}/f32-static"].model.ir_version for version in (6, 8, 12)] == [3, 4, 7]
    assert model("g () => (float y) { y = Neg(k) }", 7, {"k": np.float32(1)}).ir_version == 4


def test_an_invalid_form_has_a_twin_and_a_view_that_only_the_run_can_see():
    definition = reduce_sum()

    @definition.invalid("axis", "an axis must be below the rank", shown_by="value")
    def axis(c, broken):
        return c.call(c.tensor("2 3"), axes=c.ints([2 if broken else 1]))

    invalid = {case_id: case.invalid for case_id, case in cases_of(definition).items() if case.invalid}
    assert {case_id: found.visible for case_id, found in invalid.items()} == {
        "ReduceSum/1/f32-static-invalid-axis": "import",
        "ReduceSum/11/f32-static-invalid-axis": "import",
        "ReduceSum/13/f32-static-invalid-axis": "import",
        "ReduceSum/13/f32-static-inputs-invalid-axis": "run",
    }
    assert all(found.twin.id == case_id.replace("invalid", "twin") for case_id, found in invalid.items())


@pytest.mark.parametrize("case_id", ["a/con/b", "a/b.", "a:b", "a//b", "a b", "../a"])
def test_an_id_must_be_a_legal_path_on_windows(case_id):
    with pytest.raises(DefinitionError):
        check_id(case_id)


def test_a_misspelt_operator_or_a_doubled_label_is_named():
    with pytest.raises(DefinitionError, match="Did you mean 'ReduceSum'"):
        operator("ReduceSun")(None)
    with pytest.raises(DefinitionError, match="drop"):
        reduce_sum(shape={"rank3": "A B C", "drop": "A B"})


def test_draws_are_pinned():
    """Every digest depends on these."""
    draw = Draw("seed")
    assert draw.array([2]).tolist() == [0.84326171875, -0.59423828125]
    assert draw.array([3], "i64").tolist() == [-7, -5, 1]


@pytest.mark.parametrize("short", ["i8", "i64", "u64", "i4", "f16", "f8e4m3fn"])
def test_draws_reach_both_ends_of_a_dtype_and_stay_inside(short):
    low, high = limits(short)
    values = Draw(short).array([200], short, low, high)
    assert values.dtype == DTYPES[short]
    assert low <= min(values.tolist()) < low + (high - low) / 8
    assert high - (high - low) / 8 < max(values.tolist()) <= high
