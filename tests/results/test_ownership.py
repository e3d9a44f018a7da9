"""No command that stores results takes a file of the user's, or loses one of its own."""

import threading
from argparse import Namespace
from pathlib import Path

import pytest
from made_runs import case, grid, write

from conformance.cli import baseline_command, main
from conformance.core.errors import SuiteError
from conformance.results import baseline_file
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
    options = [Namespace(run=f"shards/{index}", baseline="all.toml", unstable=None, forget=None) for index in shards]
    threads = [threading.Thread(target=baseline_command.main, args=[each]) for each in options]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    accepted = baseline_file.read(Path("all.toml"))
    assert {accepted.standing(result) for result in one_run(Path("shards")).results.values()} == {"expected"}
    assert main(["baseline", "shards", "--baseline", "together.toml"]) == 0
    assert baseline_file.read(Path("together.toml")) == accepted


@pytest.mark.parametrize("tonight", ["2030-01-02T00:00:00+00:00", "2030-01-01T00:05:00+00:00"])
def test_a_shard_that_did_not_run_again_does_not_stand_in(tonight):
    for index, operator in enumerate(["Abs", "Neg"], start=1):
        write(Path(f"shards/{index}"), [(case(operator), "pass")], shard=f"{index}/2")
    assert not one_run(Path("shards")).gaps
    write(Path("shards/1"), PASSING, shard="1/2", started=tonight)
    merged = one_run(Path("shards"))
    assert (list(merged.cases), merged.gaps[0]) == ([case("Abs").case], "shard 2/2 is missing")
    assert "left over from the run of 2030-01-01" in merged.gaps[1]
    write(Path("shards/2"), [(case("Neg"), "pass")], shard="2/2", started=tonight)
    assert not one_run(Path("shards")).gaps
