"""Nights and settings that must not be green by accident, through the real commands."""

import gzip
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from made_runs import case, write
from paths import SUPPORT

from conformance.authoring.models import model
from conformance.cli import main
from conformance.core.case import Case
from conformance.corpus.folders import write_case

RUN, X = "reports/runs/local", np.float32([1, 2])
MOODY = f"--importer=mine={SUPPORT / 'night_adapters.py'}:Moody"


def add_case(folder, operator="Neg"):
    graph = model(f"g (float[2] x) => (float[2] y) {{ y = {operator}(x) }}", 13)
    write_case(Path(folder), Case("c", graph, ({"x": X},)), [[-X if operator == "Neg" else X]], {})


@pytest.fixture(autouse=True)
def project(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", cli.variables["ONNX_CONFORMANCE_CACHE"])
    add_case("mine/neg")
    add_case("mine/abs", "Abs")


class Board:
    """This is a runner for `judge`, which takes a tenth of the time of a run. It gives Neg the verdict of the night."""

    def __init__(self):
        assert main(["export", "--cases=mine", "--out=exported"]) == 0

    def __call__(self, neg, *more):
        shutil.rmtree("outputs", ignore_errors=True)
        for name, value in {"abs": X, "neg": -X if neg == "pass" else X}.items():
            Path(f"outputs/{name}/test_data_set_0").mkdir(parents=True)
            if name == "neg" and neg == "timeout":
                Path("outputs/neg/error.txt").write_text("timeout at run: no answer")
            elif name == "abs" or neg != "dies":
                np.save(f"outputs/{name}/test_data_set_0/output_0.npy", value)
        return main(["judge", "outputs", "--cases=exported", "--importer=board", "--gate=regressions", *more])

    def nights(self, *verdicts):
        statuses = []
        for verdict in verdicts:
            statuses.append(self(verdict))
            main(["report"])
        return statuses


def complete():
    return [each["complete"] for each in json.loads(Path("reports/report.json").read_bytes())["environments"]]


@pytest.mark.parametrize(
    ("nights", "statuses"),
    [
        ("pass wrong wrong wrong", [1, 1, 1]),
        ("pass wrong pass wrong wrong", [1, 0, 1, 1]),
        ("pass timeout pass wrong wrong", [1, 0, 1, 1]),
        ("pass dies wrong", [2, 1]),
        ("wrong wrong pass wrong", [0, 0, 1]),
    ],
)
def test_a_regression_stays_red_until_it_is_accepted_and_its_fix_is_then_held(nights, statuses):
    board = Board()
    assert board.nights(*nights.split()) == [2, *statuses]
    for _ in range(2):  # The second time, the baseline already has that very verdict.
        assert main(["baseline", "reports/runs/board"]) == 0
        assert board.nights("wrong", "pass", "wrong") == [0, 0, 1]


def test_a_run_that_was_not_gated_against_the_history_overrules_it_when_it_is_accepted():
    board = Board()
    board("wrong")
    main(["baseline", "reports/runs/board"])
    assert board.nights("pass", "wrong") == [0, 1]
    assert (board("wrong", "--gate=baseline"), main(["baseline", "reports/runs/board"]), board("wrong")) == (0, 0, 0)


def test_after_a_dead_runner_the_report_is_not_complete():
    assert (Board()("dies"), main(["report"]), complete()) == (2, 1, [False])


def test_a_run_dated_in_the_future_is_named_and_keeps_no_later_one_out(capsys):
    board, about = Board(), Path("reports/runs/board/run.json")
    board("wrong")
    about.write_text(json.dumps(json.loads(about.read_bytes()) | {"started": "2999-01-01T00:00:00+00:00"}))
    main(["report"])
    assert "dated in the future" in capsys.readouterr().err
    assert board.nights("pass", "wrong") == [0, 1]


def test_a_run_that_is_older_than_the_history_is_said_not_to_be_recorded(capsys):
    for day in (5, 1):
        write(Path(f"day{day}"), [(case("Abs"), "pass")], day)
        assert main(["report", f"day{day}"]) == 0
    assert "shown but not recorded" in capsys.readouterr().err


@pytest.mark.parametrize("lost", [["tvm-1"], ["tract-2"], ["tract-1", "tract-2"]])
def test_a_lost_job_shows_where_jobs_are_split_by_importer_and_by_shard(lost, capsys):
    for day, gone in ((1, []), (2, lost)):
        for name, index in (
            (name, index) for name in ("tvm", "tract") for index in (1, 2) if f"{name}-{index}" not in gone
        ):
            results = [(case(["Abs", "Neg"][index - 1]), "pass")]
            write(
                Path(f"day{day}/{name}-{index}"),
                results,
                day,
                shard=f"{index}/2",
                importers=[name],
                importers_named=True,
            )
        assert (main(["report", f"day{day}"]), complete()) == (int(bool(gone)), [not gone])
    assert lost[0].partition("-")[0] in capsys.readouterr().err


def run(cli, *more, cases="mine"):
    return cli("run", "-n1", f"--cases={cases}", MOODY, *more)


def test_a_case_that_vanishes_is_not_judged_until_someone_accepts_that(cli):
    run(cli)
    assert main(["baseline", RUN]) == main(["report"]) == 0
    shutil.rmtree("mine/neg")
    for more in (["--shard=1/1"], []):
        finished = run(cli, "--gate=regressions", *more)
        assert (finished.status, "no longer has 1 case" in finished.err, "1 not judged" in finished.out) == (
            2,
            True,
            True,
        )
    assert main(["baseline", RUN]) == 0
    assert run(cli, "--gate=regressions").status == 0


def test_the_cases_of_a_wider_tier_have_not_vanished(cli):
    Path("tiered.py").write_text(
        "from conformance.authoring import Example, family, model\n"
        "@family('t', pr=lambda row: row['size'] == '1', size=('1', '2'))\n"
        "def neg(draw, size):\n"
        "    graph = f'g (float[{size}] x) => (float[{size}] y) {{ y = Neg(x) }}'\n"
        "    return Example(model(graph, 13), [{'x': draw.array([int(size)])}], lambda x: -x)\n"
    )
    run(cli, cases="tiered.py")
    assert main(["baseline", RUN]) == 0
    before = Path("reports/baselines/local-tiered.py.toml").read_text()
    finished = run(cli, "--gate=regressions", "--tier=pr", cases="tiered.py")
    assert (finished.status, "Wider tiers than this run's have" in finished.out) == (0, True)
    assert (main(["baseline", RUN]), Path("reports/baselines/local-tiered.py.toml").read_text()) == (0, before)


def test_a_policy_that_excludes_all_that_is_expected_gates_nothing(capsys):
    board = Board()
    board("pass")
    assert main(["baseline", "reports/runs/board", "--case=neg"]) == 0
    Path("pyproject.toml").write_text('[tool.onnx-conformance]\nout-of-scope.operators = ["Neg"]')
    assert (board("wrong"), "nothing was gated for board" in capsys.readouterr().err) == (2, True)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ("--history=reports", "it has no board-mine.json.gz"),
        ("--history=nowhere", "it has no board-mine.json.gz"),
        ("--history=reports/history --gate=baseline", "only with --gate regressions"),
    ],
)
def test_a_history_that_could_not_take_effect_is_an_error(options, said, capsys):
    board = Board()
    board.nights("pass")
    assert main(["baseline", "reports/runs/board"]) == 0
    assert (board("pass", *options.split()), said in capsys.readouterr().err) == (2, True)


def test_two_sources_with_one_name_share_nothing(cli):
    for source, mood in (("a/cases", "wrong"), ("b/cases", "")):
        add_case(f"{source}/neg")
        Path("mood").write_text(mood)
        run(cli, f"--out=runs/{source[0]}", cases=source)
        assert main(["baseline", f"runs/{source[0]}"]) == 0
    assert (main(["report", "runs"]), complete()) == (0, [True, True])
    assert [len(list(Path("reports", kind).iterdir())) for kind in ("baselines", "history")] == [2, 2]
    Path("mood").write_text("wrong")
    for _ in ("with the baselines", "with the histories alone"):
        assert [run(cli, "--gate=regressions", cases=source).status for source in ("a/cases", "b/cases")] == [0, 1]
        shutil.rmtree("reports/baselines", ignore_errors=True)


def test_a_source_that_has_moved_keeps_its_baseline(cli):
    run(cli)
    main(["baseline", RUN])
    shutil.move("mine", "moved/mine")
    Path("mood").write_text("wrong")
    assert run(cli, "--gate=baseline", cases="moved/mine").status == 1


def test_a_folder_that_is_named_after_the_vendor_counts_like_any_other(cli):
    add_case("theirs/com.microsoft/neg")
    Path("mood").write_text("wrong")
    finished = run(cli, cases="theirs")
    assert (finished.status, "Scored apart" in finished.out, main(["report"])) == (1, False, 0)
    assert len(json.loads(Path("reports/report.json").read_bytes())["findings"]) == 1


def test_unstable_marks_what_is_named_and_lists_it(capsys):
    cases = [case("Abs"), case("Neg")]
    for verdict in ("pass", "crash"):
        write(Path(verdict), [(each, verdict) for each in cases])
    main(["baseline", "pass"])
    assert main(["baseline", "crash", "--unstable=a race"]) == 2
    assert re.findall(r"(\w+)/13/.* pass -> crash", capsys.readouterr().err) == ["Abs", "Neg"]
    assert main(["baseline", "crash", "--unstable=a race", "--case=Abs/*"]) == 0
    assert re.findall(r"(\w+)/13/.* pass -> crash", capsys.readouterr().out) == ["Abs"]
    assert "Neg" not in Path("reports/baselines/linux.toml").read_text()
    assert main(["baseline", "pass", "--unstable=a race"]) == 2


def test_reruns_that_disagree_excuse_a_result_for_that_run_alone(cli):
    run(cli)
    main(["baseline", RUN])
    Path("mood").write_text("flaky")
    finished = run(cli, "--gate=regressions", "--case=neg")
    assert (finished.status, "1 allowed to vary" in finished.out, main(["report"])) == (0, True, 0)
    assert cli.results()["neg", "mine"]["varies"] == ["pass", "wrong-value at compare"]
    Path("mood").write_text("wrong")
    assert run(cli, "--gate=regressions").status == 1


@pytest.mark.parametrize("is_old", [False, True])
def test_the_baseline_of_the_bundled_cases_is_not_wiped_for_another_source(cli, is_old):
    write(Path("bundled"), [(case("Abs"), "crash")], env="local")
    main(["baseline", "bundled", "--baseline=b.toml"])
    text = Path("b.toml").read_text()
    Path("b.toml").write_text(
        text := text.replace("format = 3", "format = 2").replace('source = ""', "") if is_old else text
    )
    run(cli)
    assert run(cli, "--baseline=b.toml", "--out=other").status == main(["baseline", RUN, "--baseline=b.toml"]) == 2
    assert Path("b.toml").read_text() == text


def test_the_printed_commands_keep_the_history_and_do_what_they_say(cli):
    run(cli)
    main(["report", "--out=site"])
    Path("mood").write_text("wrong")
    printed = run(cli, "--gate=regressions", "--history=site/history").out
    again, accept = (shlex.split(line) for line in re.findall(r"onnx-conformance ((?:run|baseline) .*)", printed))
    assert [cli(*words).status for words in (again, accept, again)] == [1, 0, 0]


def test_a_history_of_format_1_holds_a_case_to_the_best_that_it_gave():
    board, path = Board(), Path("reports/history/board-mine.json.gz")
    board.nights("pass")
    content = json.loads(gzip.decompress(path.read_bytes()))
    digest = json.loads(Path("exported/neg/case.json").read_bytes())["digest"]
    cases = {"neg": [digest, {"board": "0|pass|;1|wrong-value at compare|;2|harness-error|"}]}
    path.write_bytes(
        gzip.compress(json.dumps({"format": 1, "points": content["points"], "findings": {}, "cases": cases}).encode())
    )
    assert board.nights("wrong", "wrong") == [1, 1]
