"""Which cases of a definition are in the pr tier."""

import itertools
import re

import numpy as np
import pytest

from conformance.authoring import Example, Unspecified, Within, family, model, operator
from conformance.authoring.cover import cover
from conformance.authoring.family import ModelFamily
from conformance.authoring.operators.effects import differs
from conformance.authoring.registry import defined_in


def total(x, axes=None, keepdims=1, noop_with_empty_axes=0):
    if axes is None and noop_with_empty_axes:
        return x
    return x.sum(None if axes is None else tuple(axes), keepdims=bool(keepdims))


@operator(
    "ReduceSum",
    total,
    form={"middle": ("A B C", [1]), "last": ("A B", [-1]), "all": ("A B C", None)},
    keepdims={"kept": None, "dropped": 0},
    noop={"reducing": None, "noop": 1},
)
def sums(c, form, keepdims, noop):
    return c.call(c.tensor(form[0]), axes=c.ints(form[1]), keepdims=keepdims, noop_with_empty_axes=noop)


@sums.invalid("high", "an axis must be less than the rank", shown_by="value")
def high_axis(c, broken):
    return c.call(c.tensor("2 3"), axes=c.ints([2 if broken else 1]))


@sums.invalid("low", "an axis must be at least minus the rank", shown_by="value")
def low_axis(c, broken):
    return c.call(c.tensor("2 3"), axes=c.ints([-3 if broken else -2]))


@family("mine/relu", form=list("abcde"), size=range(1, 13), quick=lambda row: (row["form"], row["size"]) == ("c", 12))
def relu(draw, form, size):
    graph = f"g (float[{size}] x) => (float[{size}] y) {{ y = Relu(x) }}"
    return Example(model(graph, 18), [{"x": draw.array([size])}])


@family("mine/seeded", seed=range(500), quick=lambda row: row["seed"] == 0)
def seeded(draw, seed):
    return relu(draw, "a", 2)


@family("mine/narrowed", form=list("abc"), size=range(1, 13), pr=lambda row: row["form"] != "b" and row["size"] == 3)
def narrowed(draw, form, size):
    return relu(draw, form, size)


def ids(definition, tier):
    return {entry.id for entry in definition.entries(tier)}


@pytest.mark.parametrize("definition", defined_in(__name__), ids=lambda definition: definition.name)
def test_each_tier_is_part_of_the_next(definition):
    assert ids(definition, "quick") < ids(definition, "pr") < ids(definition, "full")


def test_a_flag_that_is_idle_alone_gets_the_plain_case_in_which_it_matters():
    assert "ReduceSum/13/f32-static-all-noop" in ids(sums, "pr")
    assert "ReduceSum/13/f32-static-dropped" in ids(sums, "pr")


def summed(x, axis, exclusive=0, reverse=0):
    x = np.flip(x, axis) if reverse else x
    y = x.cumsum(axis) - exclusive * x
    return np.flip(y, axis) if reverse else y


def running_sum(**shapes):
    @operator(
        "CumSum",
        summed,
        shape=shapes,
        exclusive={"inclusive": None, "exclusive": 1},
        reverse={"forward": None, "reverse": 1},
        values={"ordinary": False, "ones": True},
    )
    def definition(c, shape, exclusive, reverse, values):
        x = c.among([1], shape) if values else c.tensor(shape)
        return c.call(x, c.ints(1), exclusive=exclusive, reverse=reverse)

    return definition


def test_two_settings_meet_in_a_case_in_which_both_matter():
    assert "CumSum/14/f32-static-exclusive-reverse" in ids(running_sum(matrix="A B"), "pr")
    along_one = running_sum(column="A 1", matrix="A B")
    assert "CumSum/14/f32-static-exclusive-matrix-reverse-joint" in ids(along_one, "pr") & ids(along_one, "full")


def test_a_version_that_only_has_other_dtypes_gets_each_setting_and_rank():
    older = [set(each.split("-")) for each in ids(running_sum(cube="A B C", matrix="A B"), "pr") if "/11/" in each]
    assert set.union(*older) >= {"exclusive", "reverse", "matrix"}


def test_special_values_stand_alone_and_nothing_is_spent_on_an_empty_tensor():
    chosen = ids(running_sum(matrix="A B", empty="0 B"), "pr")
    assert {each for each in chosen if "empty" in each} == {"CumSum/14/f32-static-empty"}
    assert "CumSum/14/f32-static-ones" in chosen


def test_each_pair_of_a_covering_array_is_also_on_a_tensor_with_elements():
    rows = [set(each.split("-")) for each in ids(running_sum(matrix="A B", empty="0 B"), "full") if "/11/" in each]
    for pair in itertools.combinations(["exclusive", "reverse", "ones"], 2):
        assert any(row.issuperset(pair) and "empty" not in row for row in rows), pair


def test_an_attribute_is_set_at_each_version_that_has_other_inputs_or_attributes():
    assert any(each.startswith("ReduceSum/11/") and "dropped" in each for each in ids(sums, "pr"))


def test_each_value_version_source_shape_and_class_of_dtypes_appears():
    def values(tier, name):
        planned = [e for e in sums.entries(tier) if not re.search("operand|allnamed|rerun", e.id)]
        return {entry.build().params.get(name) for entry in planned if "f32" in entry.id}

    for name in ("form", "version", "source", "shapes", "fault"):
        assert values("pr", name) == values("full", name)
    assert {each.split("/")[2].split("-")[0] for each in ids(sums, "pr")} == {"f32", "f16", "i32", "u32"}


def test_an_attribute_that_only_another_dtype_has_gets_a_case():
    def imputed(x, replaced_value_float=0, replaced_value_int64=0, **_):
        return np.where(x == replaced_value_float + replaced_value_int64, 9, x)

    @operator("Imputer", imputed, replaced={"zero": None, "ones": 1})
    def definition(c, replaced):
        kind = "float" if c.dtype.kind == "f" else "int64"
        return c.call(c.among([0, 1], "A B"), **{f"replaced_value_{kind}": replaced, f"imputed_value_{kind}s": [9]})

    assert {"Imputer/1/f32-static-ones", "Imputer/1/i32-static-ones"} <= ids(definition, "pr")


def test_a_definition_without_a_statement_has_each_value_alone():
    @operator("LeakyRelu", alpha={"usual": None, "steep": 2.0}, shape={"rank2": "A B", "rank0": ""})
    def definition(c, alpha, shape):
        return c.call(c.tensor(shape), alpha=alpha)

    assert {"LeakyRelu/16/f32-static-steep", "LeakyRelu/16/f32-static-rank0"} <= ids(definition, "pr")


def test_a_family_has_each_value_of_its_first_parameter_and_a_few_more_rows():
    rows = [each.removeprefix("mine/relu/").split("-") for each in ids(defined_in(__name__)[1], "pr")]
    assert {form for form, _ in rows} == set("abcde")
    assert len(rows) == 8
    assert ["a", "size1"] in rows
    assert len({size for _, size in rows}) > 3


def test_a_parameter_with_very_many_values_is_sampled():
    assert len(ids(defined_in(__name__)[2], "pr")) == 1 + 16


def test_the_pr_tier_chooses_only_among_the_rows_that_a_family_offers():
    assert ids(defined_in(__name__)[3], "pr") == {"mine/narrowed/a-size3", "mine/narrowed/c-size3"}


def test_a_family_outside_the_pr_tier_keeps_its_quick_rows_and_is_asked_about_no_others():
    asked = []
    params = {"form": "ab", "size": [1]}
    kept_out = ModelFamily("mine/out", relu, params, lambda r: r["form"] == "a", False, lambda r: not asked.append(r))
    assert ids(kept_out, "pr") == {"mine/out/a-size1"}
    assert asked == [{"form": "a", "size": 1}]


def test_a_cover_passes_over_what_is_held_or_unusable():
    rows = [{"a": 1}, {"b": 1}, {"c": 1}, {"b": 1, "c": 1}, {"b": 1, "c": 1, "d": 1}]
    assert cover(rows, dict.items, [{"a": 1}], usable=lambda row: "d" not in row) == [{"b": 1, "c": 1}]


@pytest.mark.parametrize(
    ("expected", "other", "leeway", "changed"),
    [
        (np.float32([1, np.nan]), np.float32([1 + 1e-6, np.nan]), None, False),
        (np.float32([1]), np.float32([1.01]), None, True),
        (np.float16([1]), np.float16([1.01]), None, False),
        (np.float32([1]), np.float32([1.01]), Within("loose", rtol=0.1), False),
        (np.float32([1]), np.float32([5]), Unspecified("random"), False),
        (np.float32([1]), np.float32([1, 1]), Unspecified("random"), True),
        (np.int64([2**60]), np.int64([2**60 + 1]), None, True),
        (np.int64([1]), np.int32([1]), None, True),
    ],
)
def test_only_a_change_beyond_the_budget_counts(expected, other, leeway, changed):
    assert differs(expected, other, leeway) == differs([expected], [other], leeway) == changed
