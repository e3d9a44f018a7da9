"""The rules that keep an importer from being blamed wrongly."""

from dataclasses import replace

import numpy as np
import pytest

from conformance.authoring import model
from conformance.core.case import Case, Invalid
from conformance.failures.budgets import Budget
from conformance.judging import evidence, verdict
from conformance.judging.evidence import Evidence
from conformance.supervision.outcome import Outcome
from conformance.worker.adapter import Adapter, BindingLimit
from conformance.worker.facts import Facts, Symptom
from conformance.worker.wire import Inferred

VALID = Case("c", model("g (float[N] x) => (float[N] y) { y = Neg(x) }", 21), ({"x": np.float32([1])},))
REFUSED, UNSUPPORTED = Outcome("refused", "import", "bad"), Outcome("unsupported", "import", "not here")


def gives(value, dtype=np.float32):
    return REFUSED if value is None else Outcome("ran", "run", outputs=([np.array([value], dtype)],))


def weigh(statement, onnxruntime, reference):
    case = replace(VALID, stated=gives(statement).outputs or None)
    return evidence.of_valid(
        case, [Budget()], gives(0), {"onnxruntime": gives(onnxruntime), "reference": gives(reference)}
    )


def invalid(**fields):
    return replace(VALID, invalid=Invalid(**{"rule": "a rule", "visible": "import", **fields}))


@pytest.mark.parametrize(
    ("answers", "sources"),
    [
        ((1, 1, 1), ["statement", "onnxruntime", "reference"]),
        ((1, 2, 1), ["statement", "reference"]),
        ((1, 1, None), ["statement", "onnxruntime"]),
        ((None, 1, 1), ["onnxruntime", "reference"]),
        ((None, None, 1), ["reference"]),
        ((1, None, None), ["statement"]),
    ],
)
def test_agreeing_sources_give_the_expected_value(answers, sources):
    found = weigh(*answers)
    assert (found.sources, found.expected[0][0].tolist()) == (sources, [1])


@pytest.mark.parametrize("answers", [(None, 1, 2), (1, 2, None), (1, 2, 3), (1, 2, 2), (None, None, None)])
def test_a_dispute_or_silence_is_unscored(answers):
    assert verdict.without_running(VALID, weigh(*answers), "tvm", None).verdict == "unscored"


def test_an_oracle_that_contradicts_the_declared_type_is_no_source():
    oracles = {"onnxruntime": gives(1), "reference": gives(1, np.float64)}
    assert evidence.of_valid(VALID, [Budget()], gives(0), oracles).sources == ["onnxruntime"]


@pytest.mark.parametrize(("stored", "wanted"), [(False, "harness-error"), (True, "unscored")])
def test_a_valid_case_must_pass_the_full_check(stored, wanted):
    found = evidence.of_valid(replace(VALID, stored=stored), [Budget()], REFUSED, {"reference": gives(1)})
    assert verdict.without_running(VALID, found, "tvm", None).verdict == wanted


def test_reference_is_not_scored_against_itself():
    found = weigh(None, None, 1)
    assert verdict.judge(VALID, found, "reference", gives(1)).verdict == "unscored"
    assert "one source only" in verdict.judge(VALID, found, "tvm", gives(2)).message


def test_an_invalid_case_needs_a_witness_or_the_spec():
    def sources(case, oracle, twin=None):
        return list(evidence.of_invalid(case, gives(0), {"reference": oracle}, twin).sources)

    assert sources(invalid(), REFUSED) == ["reference"]
    assert sources(invalid(), gives(1)) == []
    assert sources(invalid(), UNSUPPORTED) == []
    assert sources(invalid(spec="Neg: ..."), gives(1)) == ["spec"]
    assert sources(invalid(), REFUSED, twin=Evidence(["statement"])) == []


@pytest.mark.parametrize(
    ("outcome", "twin", "wanted"),
    [
        (REFUSED, gives(1), "pass"),
        (UNSUPPORTED, gives(1), "pass"),
        (REFUSED, REFUSED, "unscored"),
        (gives(1), REFUSED, "accepts-invalid"),
        (Outcome("crash", "run"), gives(1), "crash"),
        (REFUSED, None, "pass"),
        (UNSUPPORTED, None, "unscored"),
    ],
)
def test_refusing_counts_only_beside_a_twin_that_runs(outcome, twin, wanted):
    assert verdict.judge(invalid(), Evidence(["spec"]), "tvm", outcome, twin).verdict == wanted


@pytest.mark.parametrize(("visible", "wanted"), [(True, "accepts-invalid"), (False, "unscored")])
def test_the_checker_is_not_blamed_for_run_time_data(visible, wanted):
    found = Evidence(["spec"], visible_at_import=visible)
    assert verdict.judge(invalid(), found, "checker", gives(0), None).verdict == wanted


@pytest.mark.parametrize(("size", "wanted"), [(1, "pass"), (2, "wrong-shape")])
def test_the_checker_is_held_to_the_symbols_that_it_infers(size, wanted):
    inferred = Outcome("ran", "run", outputs=([Inferred("tensor", "float32", ["N"])],))
    found = Evidence(["statement"], ([np.zeros(size, np.float32)],), budgets=[Budget()])
    assert verdict.judge(VALID, found, "checker", inferred).verdict == wanted


def test_an_old_onnx_limits_only_the_importers_that_use_it():
    found = weigh(1, 1, 1)
    old = verdict.without_running(VALID, found, "tvm", {"version": "1.14.1", "ir": 9, "opsets": {"": 19}})
    assert (old.verdict, old.message) == ("unscored", "onnx 1.14.1 predates IR version 10 and ai.onnx opset 21")
    assert verdict.without_running(VALID, found, "tvm", {"version": "1.16", "ir": 10, "opsets": {"": 21}}) is None
    assert verdict.without_running(VALID, found, "tvm", None) is None


@pytest.mark.parametrize(
    ("error", "plain"),
    [
        (ValueError("Only constant axes currently supported"), True),
        (ValueError("mode 'wrap' is not yet implemented"), True),
        (ValueError("Unsupported pooling size"), True),
        (BindingLimit("take strings"), True),
        (TypeError("'<' not supported between instances of 'NoneType' and 'int'"), False),
        (TypeError("unsupported operand type(s) for +: 'int' and 'Var'"), False),
        (TypeError("'Var' object does not support item assignment"), False),
        (KeyError("num_heads"), False),
    ],
)
def test_only_a_plain_statement_is_unsupported(error, plain):
    assert Adapter().is_unsupported(error, Adapter().describe(error)) == plain


def test_a_limit_of_the_binding_is_no_refusal_of_an_invalid_case():
    stopped = Outcome("unsupported", "run", "in any words", facts=Facts(Symptom.BINDING_LIMIT))
    assert verdict.judge(invalid(), Evidence(["spec"]), "opencv", stopped, gives(0)).verdict == "unscored"


def test_only_a_failure_keeps_its_site():
    refused = replace(REFUSED, site="a.py:3", anchor="a.py:f:raise")
    failed, passed = (verdict.judge(case, Evidence(["spec"]), "tvm", refused, gives(0)) for case in (VALID, invalid()))
    assert (failed.verdict, failed.site, failed.anchor) == ("error", "a.py:3", "a.py:f:raise")
    assert (passed.verdict, passed.site, passed.anchor) == ("pass", "", "")
