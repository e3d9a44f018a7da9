"""Grouping failures, and the conditions that separate them from passes."""

import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_runs import case, grid, model, write

from conformance.core.messages import core, gist
from conformance.report.findings import changes
from conformance.report.findings.conditions import Space
from conformance.report.findings.grouping import ANY_OPERATOR, Findings
from conformance.results.diff import diff

POOLS = grid("MaxPool", padding=["none", "lower", "upper"], dtype=["f32", "f16", "i8"], version=["8", "11", "12"])
OPERATORS = ["Abs", "Neg", "Relu", "Sign"]


def found(tmp_path, verdicts, **options):
    return list(Findings(write(tmp_path, verdicts), **options).by_id.values())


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
        strength, _, text = condition.text.partition(" when ")
        code = text.replace(", or when", " or").replace("=", "==").replace("≠", "!=")
        meeting = {name for name, row in ROWS.items() if eval(code, {v: v for v in "xyz"} | row)}
        assert (len(meeting & failing), len(meeting & passing)) == (condition.failing, condition.passing)
        assert (strength == "only") == (failing <= meeting)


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
    assert gist(a, {"Div"}) == gist(b, {"Div"}) != ""


def test_the_reason_is_left_when_the_preamble_goes():
    message = (
        "RuntimeError: Exception from src/core.cpp:105:\nCheck 'false' failed at src/report.cpp:150:\n"
        "FrontEnd API failed with OpConversionFailure:\nModel wasn't fully converted.\nSummary:\n"
        "-- No conversion rule found for operations: Det-11"
    )
    assert core(message).strip() == "-- No conversion rule found for operations: Det-11"


def test_other_causes_have_other_gists():
    assert gist("KeyError: 'num_heads'", ()) != gist("KeyError: 'scale'", ())
    assert gist("/io/pool.cpp:2: bad type", ()) != gist("/io/conv.cpp:2: bad type", ())


def test_a_missing_dtype_is_one_finding_with_one_id_in_any_run(tmp_path):
    cases = [info for operator in OPERATORS for info in grid(operator, dtype=["f32", "f16", "bf16"])]
    verdicts = [(i, ("unsupported", "no type bf16") if i.params["dtype"] == "bf16" else "pass") for i in cases]
    (finding,) = found(tmp_path / "all", verdicts)
    assert (finding.cause.subject, finding.condition.text) == (ANY_OPERATOR, "only when dtype=bf16")
    assert [each.id for each in found(tmp_path / "one", verdicts[:3], known={finding.id})] == [finding.id]


@pytest.mark.parametrize("message", ["it cannot be loaded", "No conversion rule found for operations: {}"])
def test_operators_that_fail_at_their_plainest_stay_apart(tmp_path, message):
    verdicts = [(case(operator), ("error", message.format(operator))) for operator in OPERATORS]
    assert sorted(finding.cause.subject for finding in found(tmp_path, verdicts)) == OPERATORS


def test_the_id_depends_on_the_cause_alone(tmp_path):
    (finding,) = found(tmp_path, [(case("Div"), "wrong-value")])
    assert finding.id == "tvm-div-cd96b060"  # links in other people's trackers hold it


def test_a_model_is_counted_under_the_operator_that_explains_it(tmp_path):
    lacks = "unsupported", "The following operators are not supported for frontend ONNX: Loop"
    verdicts = [(case("Loop"), lacks), (model("m/loop", "Add", "Loop"), lacks)]
    verdicts += [(case("Softmax", version="11"), "wrong-value"), (case("Softmax"), "pass")]
    verdicts += [(model("m/old", "Softmax", opset=12), "wrong-value"), (model("m/new", "Softmax"), "wrong-value")]
    groups = {f.cause.subject: [result.case for result in f.results] for f in found(tmp_path, verdicts)}
    assert groups == {
        "Loop": ["Loop/13/f32-static", "m/loop"],
        "Softmax": ["Softmax/11/f32-static", "m/old"],
        "m": ["m/new"],
    }


def test_silent_failures_rank_first_and_unsupported_last(tmp_path):
    verdicts = [(info, "unsupported") for info in POOLS] + [(case("Abs"), "error"), (case("Neg"), "crash")]
    assert [finding.cause.verdict for finding in found(tmp_path, verdicts)] == ["crash", "error", "unsupported"]


def test_a_diff_tells_the_fixed_cause_of_a_finding_from_the_one_that_stays(tmp_path):
    def run(name, fails):
        return Findings(write(tmp_path / name, [(i, "wrong-value" if fails(i.params) else "pass") for i in cases]))

    cases = [info for info in POOLS if info.params["padding"] == "none" or info.params["dtype"] == "f32"]
    a = run("a", lambda p: p["padding"] == "lower" or p["dtype"] == "i8")
    b = run("b", lambda p: p["dtype"] == "i8")
    (shift,) = changes.between(a, b, diff(a.run, b.run).verdicts, ())
    assert (shift.kind, shift.condition) == ("fixed", "only when padding=lower")
