"""A case that rests on its statement alone demands no more than the spec does."""

import pytest

from conformance.core.description import Selection
from conformance.corpus.selection import select
from conformance.failures.compare import compare
from conformance.judging import evidence
from conformance.judging.budget import budgets_of
from conformance.supervision.outcome import Outcome


def built(glob):
    return [entry.build() for chosen in select(Selection("full", [glob])) for entry in chosen.entries]


@pytest.mark.parametrize("case_id", ["DictVectorizer/1/f64-static-int_keys", "CastMap/1/str-static"])
def test_a_vector_is_as_right_as_a_row_where_the_spec_says_1d(case_id):
    (case,) = built(case_id)
    row = case.stated[0][0]
    vector = Outcome("ran", "run", outputs=([row[0]],))
    found = evidence.of_valid(case, budgets_of(case), vector, {"reference": vector})
    assert found.sources == ["statement", "reference"]
    answers = row, row[0], row[0] + 1, row[0, 1:]
    verdicts = [(mismatch := compare(found.expected, [[y]], found.budgets)) and mismatch.verdict for y in answers]
    assert verdicts == [None, None, "wrong-value", "wrong-shape"]


def test_no_sequence_of_a_scan_is_longer_than_its_input():
    (case,) = built("Scan/8/f32-one-sequence_lens")
    for lengths, *_, scanned in (feed.values() for feed in case.inputs):
        assert lengths.max() == scanned.shape[1]


def test_a_float8_product_is_the_same_whether_or_not_it_is_rounded_to_a_whole_number():
    for case in built("QLinearMatMul/21/f8*ties"):
        assert not (case.stated[0][0].astype(float) % 1).any()
