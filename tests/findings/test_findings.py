"""Grouping failures, and the conditions that separate them from passes."""

import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import case, grid, model, write
from paths import RELEASED

from conformance.failures.budgets import Budget
from conformance.failures.compare import compare
from conformance.failures.messages import core, gist
from conformance.findings.conditions import Space
from conformance.findings.grouping import ANY_OPERATOR, Findings
from conformance.results.shards import one_run
from conformance.worker.facts import Facts

POOLS = grid("MaxPool", padding=["none", "lower", "upper"], dtype=["f32", "f16", "i8"], version=["8", "11", "12"])
OPERATORS = ["Abs", "Neg", "Relu", "Sign"]


def found(tmp_path, verdicts):
    return list(Findings(write(tmp_path, verdicts)).by_id.values())


def operators_of(findings):
    return sorted(" ".join(sorted(finding.operators)) for finding in findings)


def at(anchor, message="ValueError: no", verdict="error", line=1):
    return {"verdict": verdict, "message": message, "site": f"{anchor.partition(':')[0]}:{line}", "anchor": anchor}


@pytest.mark.parametrize(
    ("fails", "text"),
    [
        (lambda p: p["padding"] == "lower", "only when padding=lower"),
        (lambda p: p["dtype"] != "f32", "only when dtype≠f32"),
        (lambda p: p["version"] != "12", "only when version≤11"),
        (lambda p: p["padding"] == "upper" and p["dtype"] == "i8", "only when dtype=i8 and padding=upper"),
        (lambda p: p["padding"] == "upper" or p["dtype"] == "i8", "only when dtype=i8, or when padding=upper"),
        (lambda p: True, ""),
    ],
)
def test_the_condition_names_the_trigger_and_nothing_else(tmp_path, fails, text):
    (finding,) = found(tmp_path, [(info, "wrong-value" if fails(info.params) else "pass") for info in POOLS])
    assert (finding.condition.text, finding.condition.passing) == (text, 0)


ROWS = {"".join(row): dict(zip("abc", row, strict=True)) for row in itertools.product("xyz", repeat=3)}


@given(st.sets(st.sampled_from(sorted(ROWS)), min_size=1), st.sets(st.sampled_from(sorted(ROWS))))
def test_a_condition_is_true_as_written(failing, unscored):
    space, passing = Space(ROWS), ROWS.keys() - failing - unscored
    condition = space.separate(space.of(failing), space.of(passing))
    if condition.text:
        strength, _, text = condition.text.partition("when ")
        code = text.replace(", or when", " or").replace("=", "==").replace("≠", "!=")
        meeting = {name for name, row in ROWS.items() if eval(code, {v: v for v in "xyz"} | row)}
        assert (len(meeting & failing), len(meeting & passing)) == (condition.failing, condition.passing)
        assert (strength != "mostly ") == (failing <= meeting)


def test_only_when_needs_a_passing_case_that_differs_in_nothing_else(tmp_path):
    fails = case("Pad", dtype="f16", mode="edge"), "crash"
    (vague,) = found(tmp_path / "a", [fails, (case("Pad", mode="wrap"), "pass")])
    (proven,) = found(tmp_path / "b", [fails, (case("Pad", mode="edge"), "pass")])
    assert (vague.condition.text.split()[0], proven.condition.text) == ("when", "only when dtype=f16")


def test_a_parameter_that_is_the_empty_string_can_be_the_trigger(tmp_path):
    cases = [case("Pad", form=form, dtype=dtype) for form in ("", "a", "b") for dtype in ("f32", "i8")]
    (finding,) = found(tmp_path, [(info, "pass" if info.params["form"] else "crash") for info in cases])
    assert finding.condition.text == "only when form=plain"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (
            "error: OpenCV(5.1.0) /io/opencv/dnn/pool.cpp:25: error: (-215:Assertion failed) a == b in function 'f'",
            r"error: OpenCV(5.0.0) D:\cv\dnn\pool.cpp:31: error: (-215:Assertion failed) a == b in function 'c::f'",
        ),
        (
            'TractError: Translating node #0 "X" Source\nCaused by:\n0: on "y"\n1: U32 is not a number',
            "TractError: running pass\nCaused by:\nU8 is not a number",
        ),
        ("ValueError: Node 'a' cannot take (2, 3). [at Div]", "ValueError: Node 'other' cannot take (7,). [at Div]"),
    ],
)
def test_one_cause_has_one_gist(a, b):
    assert gist(a) == gist(b) != ""


def test_the_reason_is_left_when_the_preamble_goes():
    message = (
        "RuntimeError: Exception from src/core.cpp:105:\nCheck 'false' failed at src/report.cpp:150:\n"
        "FrontEnd API failed with OpConversionFailure:\nModel wasn't fully converted.\nSummary:\n"
        "-- No conversion rule found for operations: Det-11"
    )
    assert core(message).strip() == "-- No conversion rule found for operations: Det-11"


def test_other_causes_have_other_gists():
    assert gist("KeyError: 'num_heads'") != gist("KeyError: 'scale'")
    assert gist("/io/pool.cpp:2: bad type") != gist("/io/conv.cpp:2: bad type")


def test_a_missing_dtype_is_one_finding_with_one_id_in_any_run(tmp_path):
    cases = [info for operator in OPERATORS for info in grid(operator, dtype=["f32", "f16", "bf16"])]
    verdicts = [(i, ("unsupported", "no type bf16") if i.params["dtype"] == "bf16" else "pass") for i in cases]
    (finding,) = found(tmp_path / "all", verdicts)
    assert (finding.cause.subject, finding.condition.text) == (ANY_OPERATOR, "only when dtype=bf16")
    assert [each.id for each in found(tmp_path / "one", verdicts[:3])] == [finding.id]


@pytest.mark.parametrize("message", ["it cannot be loaded", "No conversion rule found for operations: {}"])
def test_operators_that_fail_at_their_plainest_stay_apart(tmp_path, message):
    verdicts = [(case(operator), ("error", message.format(operator))) for operator in OPERATORS]
    assert sorted(finding.cause.subject for finding in found(tmp_path, verdicts)) == OPERATORS


def test_the_id_depends_on_the_cause_alone(tmp_path):
    (finding,) = found(tmp_path, [(case("Div"), "wrong-value")])
    assert finding.id == "tvm-div-cd96b060"  # links in other people's trackers hold it


def test_a_model_is_counted_under_the_operator_that_its_message_or_a_test_of_its_nodes_blames(tmp_path):
    lacks = "unsupported", "The following operators are not supported for frontend ONNX: Loop"
    verdicts = [(case("Loop"), lacks), (model("m/loop", "Add", "Loop"), lacks), (case("Expand"), "pass")]
    verdicts += [(model("m/a", "Add", "Expand"), {"verdict": "wrong-shape", "blamed": "Expand"})]
    verdicts += [(model("m/b", "Add", "Expand"), "wrong-shape")]
    groups = {f.cause.subject: [result.case for result in f.results] for f in found(tmp_path, verdicts)}
    assert groups == {"Loop": ["Loop/13/f32-static", "m/loop"], "Expand": ["m/a"], "m": ["m/b"]}


def test_an_importer_that_lacks_local_functions_has_one_finding_whatever_their_names(tmp_path):
    lacks = "No conversion rule found for operations: local.{}".format
    blamed = {"Affine": "Affine", "Turn": "", "Inner": "Loop"}
    verdicts = [
        (model(f"m/{name}", name, "Loop"), {"verdict": "unsupported", "message": lacks(name), "blamed": culprit})
        for name, culprit in blamed.items()
    ]
    assert [finding.cause.subject for finding in found(tmp_path, verdicts)] == ["some models"]


def test_one_site_is_one_finding_whatever_the_operator_the_stage_or_the_line(tmp_path):
    panic = (
        "the worker died of SIGABRT; stderr ends:\nthread 'a' panicked at hir/src/ops/nn/reduce.rs:{}:6:\nno such axis"
    )
    first = [(case(name), ("crash", panic.format(124))) for name in ("ArgMax", "ReduceSum", "Gather")]
    moved = at("hir/src/ops/nn/reduce.rs", panic.format(130), "crash", 130) | {"stage": "run"}
    (without_sites,), (with_sites,) = found(tmp_path / "a", first), found(tmp_path / "b", [(case("Abs"), moved)])
    assert (without_sites.id, with_sites.site) == (with_sites.id, "hir/src/ops/nn/reduce.rs:130")
    assert (without_sites.cause.subject, operators_of([without_sites])) == (ANY_OPERATOR, ["ArgMax Gather ReduceSum"])


def test_a_python_statement_is_one_cause_whatever_its_message_and_two_are_two(tmp_path):
    line = "front.py:OneHot._impl_v{}:depth = int(inputs[{}])".format
    cases = grid("OneHot", form="abc")
    causes = at(line(9, 1), "TypeError: not a Var"), at(line(11, 1), "TypeError: only scalars"), at(line(9, 2))
    assert [len(f.results) for f in found(tmp_path, list(zip(cases, causes, strict=True)))] == [2, 1]


@pytest.mark.parametrize(
    "cause",
    [
        at("modules/core/src/matrix.cpp:reshape", "modules/core/src/matrix.cpp:1: sizes do not match"),
        at("tvm/topi/utils.py:get_const_int:raise ValueError('Expect a constant')", "ValueError: Expect a constant"),
        at("mine.py:load:raise Failed(process)", "Failed: the compiler says that it dislikes this model"),
        at("front.py:check:raise Lacks(names)", "The following operators are not supported for frontend ONNX"),
    ],
)
def test_a_check_that_serves_every_operator_is_a_finding_for_each(tmp_path, cause):
    assert operators_of(found(tmp_path, [(case(name), cause) for name in OPERATORS])) == OPERATORS


@pytest.mark.parametrize(
    ("a", "b"),
    [
        (
            "/src/cpu/lrn.cc:7 Status ort::LRN<T>::Compute(ort::Context*) const [with T = float] x is odd",
            r"Fail: D:\a\src\cpu\lrn.cc:9 ort::LRN<float>::Compute x is odd",
        ),
        ("TractError: Unknown DatumType Bfloat16", "TractError: unknown ONNX TensorProto.DataType (24)"),
        (
            'TractError: Translating node #1 "y" SumPool\nCaused by:\nUndetermined symbol in expression: B',
            'TractError: Translating node #2 "z" MaxPool\nCaused by:\nUndetermined symbol in expression: unknown_0_1',
        ),
    ],
)
def test_these_messages_have_one_cause(tmp_path, a, b):
    assert len(found(tmp_path, [(case("Abs"), ("error", a)), (case("Neg"), ("error", b))])) == 1


def test_a_wrong_dtype_is_one_finding_for_all_pairs(tmp_path):
    pairs = {"f32": "float32", "i8": "int8", "bool": "bool"}
    verdicts = [(case("OneHot", dtype=d), ("wrong-dtype", f"expected {n}, got float64")) for d, n in pairs.items()]
    assert [len(finding.results) for finding in found(tmp_path, verdicts)] == [3]


def test_an_unchecked_rule_is_one_finding(tmp_path):
    rules = {"Add": "the shapes must broadcast", "Mul": "the shapes must broadcast", "Clip": "min must be a scalar"}
    verdicts = [(case(name), {"verdict": "accepts-invalid", "facts": Facts(rule=rule)}) for name, rule in rules.items()]
    assert operators_of(found(tmp_path, verdicts)) == ["Add Mul", "Clip"]


def wrong(expected, actual, **fields):
    """Returns the fields of a result with this wrong output. It has no message, which must not matter."""
    mismatch = compare([[np.array(expected)]], [[np.array(actual)]], [Budget()])
    return {"verdict": mismatch.verdict, "facts": mismatch.facts, **fields}


@pytest.mark.parametrize(
    ("subject", "fields"),
    [
        ("float64", wrong(0.1, 0.10000000149)),
        ("float64", wrong(True, False, blamed="float64")),
        ("float64", wrong([-0.1, 1], [-0.10000000149011612, 2])),
        ("int64", wrong(2147483648, 2147483647, blamed="Concat")),
        ("int64", wrong(1351438412690418956, 2084236556)),
        ("int64", wrong(True, False, blamed="uint64")),
        ("large integers", wrong(-116064044, -116064040)),
        ("infinity", wrong(np.float32("-inf"), np.finfo(np.float32).min)),
        ("output types", wrong(np.int64(1), np.int32(1))),
    ],
)
def test_a_limit_by_design_is_one_finding_below_the_real_wrong_answers(tmp_path, subject, fields):
    verdicts = [(case(name), fields) for name in OPERATORS]
    real, limit = found(tmp_path, [*verdicts, (case("Div"), wrong(3, 4))])
    assert (real.cause.is_limit, limit.cause.is_limit, limit.cause.subject, len(limit.results)) == (
        False,
        True,
        subject,
        4,
    )


def test_one_operator_that_narrows_int64_is_a_bug_where_a_lone_add_does_not(tmp_path):
    narrowed = wrong(1351438412690418956, 2084236556, blamed="ReduceSum")
    (finding,) = found(tmp_path, [(case("ReduceSum", dtype="i64"), narrowed)])
    assert (finding.cause.is_limit, finding.cause.subject) == (False, "ReduceSum")


def test_silent_failures_rank_first_and_unsupported_last(tmp_path):
    invalid = dataclasses.replace(case("Relu"), valid=False)
    verdicts = [(info, "unsupported") for info in POOLS] + [(case("Abs"), "error"), (invalid, "crash")]
    verdicts += [(case("Sign"), "crash"), (case("Add"), "accepts-invalid")]
    assert [finding.cause.subject for finding in found(tmp_path, verdicts)] == ["Sign", "Relu", "Add", "Abs", "MaxPool"]


def test_each_finding_of_a_real_run_has_the_same_id_in_a_run_of_one_of_its_cases():
    run = one_run(RELEASED / "1d96498/reports/runs/linux")
    findings = Findings(run)
    assert len(findings.of) > 30
    for key, finding in findings.of.items():
        assert list(Findings(dataclasses.replace(run, results={key: run.results[key]})).by_id) == [finding.id]
