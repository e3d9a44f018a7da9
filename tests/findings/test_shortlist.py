"""The findings at the end of a run are those of the report, although they come from a part of the results."""

import pytest
from made_runs import grid, model, write

from conformance.findings import shortlist
from conformance.findings.grouping import Findings
from conformance.findings.shortlist import findings_around, findings_of, ranked_causes


@pytest.fixture
def run(tmp_path):
    def verdict(info):
        if info.params["dtype"] == "f32":
            return "pass"
        return {"Abs": "wrong-value", "Neg": ("error", "no half"), "Relu": "pass"}[info.operator]

    infos = [info for name in ("Abs", "Neg", "Relu") for info in grid(name, dtype=["f32", "f16"], version=["6", "13"])]
    verdicts = [(info, verdict(info)) for info in infos] + [(model("models/m/a", "Abs", "Neg"), "crash")]
    return write(tmp_path, verdicts + verdicts[:3], importers=("tvm", "tract"))


def test_the_order_and_each_finding_are_those_of_the_whole_run(run):
    whole, ranked = Findings(run), ranked_causes(run, lambda result: 0)
    assert [(cause.id, tally.cases) for cause, tally in ranked] == [(k, len(f.results)) for k, f in whole.by_id.items()]
    for cause, tally in ranked:
        part = findings_around(run, [(cause, tally)])
        assert part.by_id[cause.id] == whole.by_id[cause.id]
        assert part.by_id[cause.id].condition == whole.by_id[cause.id].condition
        assert len(part.run.results) <= 4


@pytest.mark.parametrize("is_long", [False, True])
def test_only_a_short_run_is_read_for_all_its_findings_at_once(run, monkeypatch, is_long):
    read = []
    monkeypatch.setattr(shortlist, "_MOST_RESULTS_AT_ONCE", len(run.results) - is_long)
    monkeypatch.setattr(shortlist, "findings_around", lambda *given: read.append(given[1]) or findings_around(*given))
    ranked = ranked_causes(run, lambda result: 0)
    assert list(findings_of(run, ranked)) == list(Findings(run).by_id.values())
    assert read == ([[each] for each in ranked] if is_long else [ranked])


def test_priority_goes_before_gravity(run):
    ranked = ranked_causes(run, lambda result: result.verdict != "error")
    assert [cause.verdict for cause, _ in ranked[:3]] == ["error", "error", "wrong-value"]
