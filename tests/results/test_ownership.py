"""No command that stores results takes a file of the user's, or loses one of its own."""

import threading
from pathlib import Path

import pytest
from made_runs import case, grid, write

from conformance.cli import _parser, baseline_command, main
from conformance.core.errors import SuiteError
from conformance.findings import lookup
from conformance.findings.grouping import Findings
from conformance.results import baseline_file
from conformance.results.gate import Gate
from conformance.results.run import RunWriter
from conformance.results.shards import one_run

PASSING = [(case("Abs"), "pass")]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plant(name):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text('{"mine": true}')


def everything():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.mark.parametrize(
    "name",
    ["previous/thesis.txt", "previous", "results.jsonl", "run.json", "cases.jsonl", "outputs.jsonl", ".previous-old/a"],
)
def test_a_file_of_the_user_stops_a_run_before_anything_changes(name):
    plant(f"out/{name}")
    before = everything()
    with pytest.raises(SuiteError, match="did not write it"):
        write(Path("out"), PASSING)
    assert everything() == before


def test_a_file_that_the_user_put_into_our_previous_is_kept_and_one_beside_the_run_is_not_in_the_way():
    plant("out/notes.txt")
    for day in (1, 2, 3):
        write(Path("out"), PASSING, day)
    plant("out/previous/notes.txt")
    before = everything()
    with pytest.raises(SuiteError, match=r"previous.notes\.txt is in the way"):
        write(Path("out"), PASSING, 4)
    assert everything() == before


@pytest.mark.parametrize("name", ["index.html", "summary.md", "report.json", "junit/linux.xml", "pages/style.css"])
def test_a_file_of_the_user_stops_a_report_before_anything_changes(name, capsys):
    write(Path("run"), PASSING)
    plant(f"site/{name}")
    before = everything()
    assert main(["report", "run", "--out", "site"]) == 2
    assert ("did not write it" in capsys.readouterr().err, everything()) == (True, before)


def test_a_report_replaces_its_own_files_among_those_of_the_user():
    write(Path("run"), PASSING)
    for name in ("site/about.html", "site/junit/unit.xml"):
        plant(name)
    assert [main(["report", "run", "--out", "site"]) for _ in range(2)] == [0, 0]
    assert Path("site/junit/unit.xml").read_text() == Path("site/about.html").read_text() == '{"mine": true}'


def test_shards_that_are_accepted_at_once_all_reach_the_baseline():
    cases, shards = grid("Abs", version=map(str, range(2000))), range(4)
    for index in shards:
        write(Path(f"shards/{index}"), [(info, "pass") for info in cases[index::4]], shard=f"{index + 1}/4")
    options = [_parser().parse_args(["baseline", f"shards/{index}", "--baseline=all.toml"]) for index in shards]
    threads = [threading.Thread(target=baseline_command.main, args=[each]) for each in options]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    accepted = baseline_file.read(Path("all.toml"))
    assert {
        Gate("baseline", accepted.expected).standing(result) for result in one_run(Path("shards")).results.values()
    } == {"as expected"}
    assert main(["baseline", "shards", "--baseline", "together.toml"]) == 0
    assert baseline_file.read(Path("together.toml")) == accepted


@pytest.mark.parametrize("tonight", ["2020-01-02T00:00:00+00:00", "2020-01-01T00:05:00+00:00"])
def test_a_shard_that_did_not_run_again_does_not_stand_in(tonight):
    for index, operator in enumerate(["Abs", "Neg"], start=1):
        write(Path(f"shards/{index}"), [(case(operator), "pass")], shard=f"{index}/2")
    assert not one_run(Path("shards")).gaps
    write(Path("shards/1"), PASSING, shard="1/2", started=tonight)
    merged = one_run(Path("shards"))
    assert (list(merged.cases), merged.gaps[0]) == ([case("Abs").case], "shard 2/2 is missing")
    assert "left over from the run of 2020-01-01" in merged.gaps[1]
    write(Path("shards/2"), [(case("Neg"), "pass")], shard="2/2", started=tonight)
    assert not one_run(Path("shards")).gaps


def results_kept(folder):
    return sorted(len(path.read_text().splitlines()) for path in Path(folder).rglob("results.jsonl"))


LONG = [(info, "crash") for info in grid("Neg", form=map(str, range(40)))]


def one_case(number):
    write(Path("out"), [(case("Abs"), "pass")], day=2, selection={"case": [f"Abs/{number}"]})


def test_short_runs_never_cost_a_long_one_and_its_findings_are_still_found():
    (key,) = Findings(write(Path("out"), LONG)).by_id
    for number in range(12):
        one_case(number)
    assert results_kept("out") == [1] * 6 + [40]
    assert len(lookup.find(key, [Path("out")]).finding.results) == 40
    assert len(one_run(Path("out")).results) == 1


def test_a_run_that_was_repeated_whole_is_not_hoarded():
    for day in range(1, 6):
        write(Path("out"), LONG, day)
        one_case(0)
        one_case(0)
    assert results_kept("out") == [1, 1, 40]


def test_a_stopped_run_that_is_repeated_can_still_be_resumed():
    write(Path("out"), LONG[:30], complete=False)
    write(Path("out"), LONG[:2], complete=False)
    assert results_kept("out") == [2, 30]
    resumed = RunWriter(Path("out/earlier/1"), one_run(Path("out")).about, resume=True)
    assert len(resumed.run.results) == 30
    resumed.finish(False)
    plant("out/earlier/1/notes.txt")
    write(Path("out"), LONG)
    assert results_kept("out") == [30, 40]
