"""What counts as the same failure, and what a verdict's declaration decides."""

import itertools
from dataclasses import replace

import pytest
from made_runs import case

from conformance.core.result import Result
from conformance.failures.verdicts import FAILURES, STATES, Stage, State, Verdict
from conformance.findings.causes import cause_of
from conformance.findings.grouping import gravity
from conformance.worker.facts import Facts, Symptom


def result(verdict, message="", stage="import", **fields):
    return Result("a", "d", "tract", verdict, stage, message, **fields)


def abort(file, line, words="index out of bounds: the len is 2 but the index is 3", death="SIGABRT"):
    message = f"the worker died of {death}; stderr ends: thread 'x' panicked at {file}:{line}:9:\n{words}"
    return result("crash", message, site=f"{file}:{line}", anchor=file, facts=Facts(death=death))


def test_aborts_at_other_sites_or_by_other_signals_are_other_failures():
    places = [("core/src/model/fact.rs", 21), ("hir/src/ops/nn/reduce.rs", 124), ("hir/src/ops/nn/reduce.rs", 140)]
    silent = [result("crash", facts=Facts(death=name)) for name in ("SIGSEGV", "SIGFPE")]
    for a, b in itertools.permutations([*(abort(*place) for place in places), *silent], 2):
        assert a.failure != b.failure and not a.failure.shows_in(b.failure)


def test_sizes_do_not_count_and_in_another_build_nor_does_the_line():
    first = abort("a/reduce.rs", 124)
    assert first.failure == abort("a/reduce.rs", 124, "index out of bounds: the len is 1 but the index is 7").failure
    assert first.failure.in_any_build() == abort("a/reduce.rs", 130, death="status 3").failure.in_any_build()


def test_a_check_that_serves_all_operators_is_another_failure_for_each():
    anchor = "tvm/topi/utils.py:get_const_int:raise ValueError('Expect a constant')"
    pad, tile = (result("error", f"ValueError: Expect a constant [at {op}]", anchor=anchor) for op in ("Pad", "Tile"))
    assert pad.failure != tile.failure


def test_a_part_needs_one_of_the_missing_operators():
    both, loop, det = (
        result("unsupported", f"The following operators are not supported for frontend ONNX: {names}").failure
        for names in ("Loop, Scan", "Loop", "Det")
    )
    assert (both == loop, both.shows_in(loop), both.shows_in(det)) == (False, True, False)


def test_a_wrong_value_is_not_the_precision_of_float32_but_may_follow_from_a_wrong_shape():
    value, shape = (result(verdict, stage="compare").failure for verdict in ("wrong-value", "wrong-shape"))
    assert value != result("wrong-value", stage="compare", facts=Facts(Symptom.FLOAT32_PRECISION)).failure
    assert (value.shows_in(shape), value.may_follow_from(shape)) == (False, True)


@pytest.mark.parametrize(
    "failed",
    [
        result("wrong-value", facts=Facts(Symptom.FLOAT32_PRECISION)),
        result("wrong-value", facts=Facts(Symptom.OVERWRITTEN_OUTPUT)),
        result("wrong-shape", facts=Facts(Symptom.SCALAR_FOR_EMPTY)),
        result("accepts-invalid", facts=Facts(rule="the shapes must match")),
        result("crash", facts=Facts(Symptom.MEMORY_CAP)),
        result("unsupported", facts=Facts(Symptom.BINDING_LIMIT, "take a scalar")),
        result("error", facts=Facts(Symptom.REFUSED_RESULT, "Fail: a node has no input")),
        result("error", facts=Facts(Symptom.LOST_FUNCTION)),
    ],
)
def test_the_facts_decide_a_findings_id_and_our_own_words_do_not(failed):
    info = case("Abs")
    ids = [cause_of(each, info).id for each in (replace(failed, message="we say it in other words"), failed)]
    assert ids[0] == ids[1] != cause_of(replace(failed, facts=Facts()), info).id
    assert Result.from_json(failed.to_json()) == failed


def test_the_order_of_verdicts_the_gate_and_the_rank_of_findings_agree():
    for graver, milder in itertools.combinations(FAILURES, 2):
        assert graver.kind.severity >= milder.kind.severity and gravity(graver) <= gravity(milder)
    assert Verdict.CRASH.is_worse_than(Verdict.ACCEPTS_INVALID)
    assert not Verdict.ACCEPTS_INVALID.is_worse_than(Verdict.CRASH)


def test_a_state_reads_as_files_spell_it_and_knows_its_verdict():
    assert (State.of(Verdict.CRASH, Stage.RUN), State.of(Verdict.PASS, Stage.RUN)) == ("crash at run", "pass")
    assert all(State.stored_as(text).verdict == text.partition(" ")[0] for text in STATES)
    with pytest.raises(ValueError, match="found 'crash'"):
        State.stored_as("crash")
