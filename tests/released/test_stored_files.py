"""What each release stored opens whole. Its folder here has `make.sh`, the commands with which it wrote that.

Most of these tests go through the commands alone, so they hold whatever becomes of the code behind them.
"""

import gzip
import json
import os
import re
import shutil
import sys
from collections import Counter
from pathlib import Path

import pytest
from paths import RELEASED

from conformance.cli import main
from conformance.findings.grouping import Findings
from conformance.results.shards import one_run

TONIGHT = "--importer=mine=adapters.py:Tonight"


@pytest.fixture(scope="module", params=["1d96498", "2fcec8e"])
def stored(request):
    return RELEASED / request.param


@pytest.fixture(scope="module")
def report(stored):
    return read_json(stored / "reports/report.json")


def read_json(path):
    return json.loads(Path(path).read_bytes())


def edit_json(path, **fields):
    Path(path).write_text(json.dumps(read_json(path) | fields))


def holds(today, released):
    """Says whether today's JSON value has all of the released one. An object may have gained fields."""
    if isinstance(released, dict):
        return all(key in today and holds(today[key], value) for key, value in released.items())
    if isinstance(released, list):
        return len(today) == len(released) and all(map(holds, today, released))
    return today == (pytest.approx(released) if isinstance(released, float) else released)


def enter_a_copy(cli, patch, stored):
    shutil.copytree(stored, cli.folder, dirs_exist_ok=True)
    (cli.folder / "reports/pages").mkdir()  # The pages are too large to keep, but their list marks the report as ours.
    (cli.folder / "reports/pages/.written").write_text((stored / "pages.txt").read_text() + "report.json\n")
    patch.chdir(cli.folder)
    patch.setenv("ONNX_CONFORMANCE_CACHE", cli.variables["ONNX_CONFORMANCE_CACHE"])


@pytest.fixture
def project(cli, monkeypatch, stored):
    """A user's folder as a release left it. It is the current folder."""
    enter_a_copy(cli, monkeypatch, stored)
    return cli


@pytest.fixture(scope="module")
def site(make_cli, stored):
    """Today's report of the released runs, written over the released history and `report.json`."""
    cli = make_cli()
    with pytest.MonkeyPatch.context() as patch:
        enter_a_copy(cli, patch, stored)
        assert main(["report"]) == 0
    return cli.folder / "reports"


def test_report_json_keeps_its_environments_scores_and_changes(site, report):
    today = read_json(site / "report.json")
    assert (today["format"], today["missing"]) == (1, [])
    environments = {each["name"]: each for each in today["environments"]}
    for released in report["environments"]:
        # Findings may be regrouped, so a change is held to its kind and size, and its id to a page.
        changes = [{key: change[key] for key in ("kind", "cases")} for change in released["changes"]]
        assert holds(environments[released["name"]], released | {"changes": changes}), released["name"]
    new, fixed = environments["local"]["changes"]
    assert (new["finding"].startswith("mine-"), fixed["finding"].startswith("mine-")) == (True, True)
    assert (site / f"pages/{new['finding']}.html").is_file()


def failures_in(content):
    counts = Counter()
    for finding in content["findings"]:
        for env, number in finding["cases"].items():
            counts[env, finding["importer"], finding["verdict"], finding["stage"], finding["first_seen"]] += number
    return counts


def test_report_json_keeps_every_failure_and_every_field_of_a_finding(site, report):
    today = read_json(site / "report.json")
    assert failures_in(today) == failures_in(report)
    example = report["findings"][0]
    for finding in today["findings"]:
        assert {key: type(finding[key]) for key in example} == {key: type(value) for key, value in example.items()}
    by_case = {(each["importer"], each["case"]): each for each in today["findings"]}
    for released in report["findings"]:
        if released["verdict"].startswith("wrong-"):
            facts = {key: released[key] for key in ("subject", "verdict", "stage", "message", "cases")}
            assert holds(by_case[released["importer"], released["case"]], facts)


def test_a_finding_that_only_has_another_id_is_neither_new_nor_fixed(site, report):
    today = read_json(site / "report.json")
    assert [len(each["changes"]) for each in today["environments"]] == [0, 2]  # Those two are the plug-in's own.
    assert {each["first_seen"] for each in today["findings"]} == {each["first_seen"] for each in report["findings"]}


def test_a_run_without_facts_gives_the_findings_that_the_last_release_gave():
    stored = RELEASED / "2fcec8e/reports"
    findings = read_json(stored / "report.json")["findings"]
    released = {each["id"]: each["cases"]["linux"] for each in findings if "linux" in each["cases"]}
    assert len(released) > 20
    assert {key: len(each.results) for key, each in Findings(one_run(stored / "runs/linux")).by_id.items()} == released


@pytest.mark.environment
@pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")
def test_the_same_cases_give_the_same_facts_and_findings_today(cli):
    old = one_run(RELEASED / "2fcec8e/reports/runs/linux")
    choices = [*(f"--case={case}" for case in old.cases), *(f"--importer={name}" for name in old.importers)]
    assert cli("run", "--env=linux", "--gate=baseline", *choices).status == 0
    new = one_run(cli.folder / "reports/runs/linux")
    assert {key: r.facts for key, r in new.results.items()} == {key: r.facts for key, r in old.results.items()}
    assert Findings(new).by_id.keys() == Findings(old).by_id.keys()


def test_the_files_for_ci_keep_their_names(site):
    for name in ("junit/linux.xml", "junit/local.xml", "summary.md", "badge.svg"):
        assert (site / name).stat().st_size, name


def test_a_history_keeps_its_points_and_sees_no_change_in_a_night_with_the_same_results(site, project, stored, report):
    shutil.copytree(site / "pages", "reports/pages", dirs_exist_ok=True)  # which spares building the cases again
    shutil.rmtree("reports/runs/local/previous")
    for env in ("linux", "local"):
        edit_json(f"reports/runs/{env}/run.json", started="2040-01-01T00:00:00+00:00")
    assert main(["report"]) == 0
    today = read_json("reports/report.json")
    assert [each["changes"] for each in today["environments"]] == [[], []]
    assert failures_in(today) == failures_in(report)
    for name in ("reports/history/linux.json.gz", "reports/history/local.json.gz"):
        before, after = (json.loads(gzip.decompress((root / name).read_bytes())) for root in (stored, Path()))
        assert holds(after["points"][:-1], before["points"])


def test_two_released_runs_can_be_compared(project, capsys):
    assert main(["diff", "reports/runs/local/previous", "reports/runs/local"]) == 1
    printed = capsys.readouterr().out
    assert re.search(r"Neg/13/f32-static .*unsupported at import -> pass", printed)
    assert re.search(r"Sub/14/f32-symbolic .*pass -> wrong-value at compare", printed)
    for run in filter(os.path.isdir, ("reports/runs/linux", "reports/checks/model/local", "wine_run")):
        assert main(["diff", run, run]) == 0


def accept(capsys, *arguments):
    """Returns how many results `baseline` found new, and how many changed."""
    assert main(["baseline", *arguments]) == 0
    return tuple(map(int, re.search(r"(\d+) new and (\d+) changed", capsys.readouterr().out).groups()))


def test_a_released_baseline_knows_every_result_of_its_run_also_once_it_is_rewritten(project, capsys):
    under_wine = [["wine_run", "--baseline=wine_run/baseline.toml"]] * os.path.isdir("wine_run")
    for arguments in [["reports/runs/linux"], ["reports/runs/local"], *under_wine]:
        assert [accept(capsys, *arguments) for _ in range(2)] == [(0, 0), (0, 0)]


def test_a_released_baseline_tells_the_changed_results(project, capsys):
    assert accept(capsys, "reports/runs/local/previous") == (0, 3)


def test_a_released_baseline_gates_a_run_into_the_released_folder(project):
    released = project.results()
    cases = [f"--case={case}" for case in project.about()["selection"]["case"]]
    finished = project("run", "-n1", *cases, "--importer=onnxruntime", TONIGHT)
    assert finished.status == 0, finished
    fields = ("digest", "verdict", "stage", "evidence")
    assert holds(project.results(), {key: {f: row[f] for f in fields} for key, row in released.items()})
    assert project.results("reports/runs/local/previous") == released
    assert project.about().keys() >= project.about("reports/runs/local/previous").keys()


def test_check_writes_over_its_released_run_and_keeps_its_fields(project):
    folder = "reports/checks/model/local"
    released, about = project.results(folder), project.about(folder)
    assert main(["check", "model.onnxtxt", "--importer=onnxruntime", TONIGHT]) == 1
    assert holds(project.results(folder), {key: {"verdict": row["verdict"]} for key, row in released.items()})
    assert project.about(folder).keys() >= about.keys()
    assert holds(project.about(folder)["check"], about["check"])


@pytest.mark.parametrize("stored", [RELEASED / "1d96498"], ids=["1d96498"])
def test_a_saved_fuzz_failure_is_still_known_and_still_a_case(project, capsys):
    """The release met it in four graphs, which are now every second one. One of those between has a new failure."""
    (saved,) = Path("reports/fuzz/local/mine").iterdir()
    assert main(["fuzz", TONIGHT, "--seed=1", "--graphs=7", "--minutes=10"]) == 1
    printed = capsys.readouterr().out
    assert re.search(r"mine +7 +100% +2 +1 ", printed)  # It met two failures, and only one was new.
    (new,) = set(saved.parent.iterdir()) - {saved}
    assert re.findall(r"new: \S+[/\\](\S+)", printed) == [new.name]
    assert main(["export", f"--cases={saved.parent}", "--out=again"]) == 0
    assert read_json(f"again/{saved.name}/case.json")["digest"] == read_json(saved / "case.json")["digest"]


@pytest.mark.parametrize("stored", [RELEASED / "2fcec8e"], ids=["2fcec8e"])
def test_the_search_that_saved_some_fuzz_failures_finds_nothing_new(project):
    assert any(Path("reports/fuzz/local/mine").iterdir())
    assert main(["fuzz", TONIGHT, "--seed=1", "--graphs=8", "--minutes=10"]) == 0
