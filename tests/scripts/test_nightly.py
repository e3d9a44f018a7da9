import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from made_runs import case, write
from paths import ROOT

from conformance.cli import _parser
from conformance.core.errors import SuiteError
from conformance.environments import names
from tools import history_branch, night_length, nightly

WORKFLOWS = sorted(ROOT.glob(".github/workflows/*.yml"))
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def test_the_plan_has_every_shard_of_every_environment_on_its_own_os(tmp_path):
    assert nightly.main(["--step", "plan", "--shards", "2", "--out", str(tmp_path)]) == 0
    jobs = json.loads((tmp_path / "plan.json").read_bytes())
    assert [(job["env"], job["shard"]) for job in jobs] == [(env, part) for env in names() for part in ("1/2", "2/2")]
    assert len({job["name"] for job in jobs}) == len(jobs)
    assert all(job["env"].endswith(job["runner"].partition("-")[0].replace("ubuntu", "linux")) for job in jobs)
    assert {job["env"] for job in jobs if job["unpinned"]} == {"upstream-linux"}


def test_no_job_is_planned_for_two_hours_and_more_cases_get_more_shards(tmp_path, monkeypatch, capsys):
    def estimates():
        assert nightly.main(["--step", "plan", "--out", str(tmp_path)]) == 0
        found = re.findall(r"(?m)^(\S+)-\d+of\d+: about (\d+) min", capsys.readouterr().out)
        assert {env for env, _ in found} == set(names())
        assert all(int(minutes) <= 80 for _, minutes in found)
        return [env for env, _ in found]

    today = estimates()
    assert today.count("linux") > today.count("onnx1.8-linux") == 1
    real = night_length._cases_in
    monkeypatch.setattr(night_length, "_cases_in", lambda tier: 3 * real(tier))
    assert estimates().count("linux") > 2 * today.count("linux")


def test_every_environment_is_gated_against_its_history_once_it_has_one(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(nightly, "suite", lambda *arguments: calls.append(" ".join(map(str, arguments))) or 0)
    envs = ["--env=linux", "--env=macos", "--env=previous-linux", "--env=onnx1.8-windows", "--env=extra-linux"]
    (tmp_path / "site/history").mkdir(parents=True)
    for name in ("linux", "previous-linux", "onnx1.8-windows", "onnx1.8-windows-wine"):
        (tmp_path / f"site/history/{name}.json.gz").touch()
    assert nightly.main(["--step", "run", *envs, "--shards=2", "--out", str(tmp_path)]) == 0
    gate = f"--gate regressions --history {tmp_path / 'site/history'}"
    assert [call.partition(" --out")[0] for call in calls] == [
        *(f"run --env linux --tier full --shard {index}/2 {gate}" for index in (1, 2)),
        *(f"run --env macos --tier full --shard {index}/2 --gate baseline" for index in (1, 2)),
        *(f"run --env previous-linux --tier pr --shard {index}/2 {gate}" for index in (1, 2)),
        *(f"run --env onnx1.8-windows --tier pr --shard {index}/2 {gate}" for index in (1, 2)),
        *(f"run --env extra-linux --tier pr --shard {index}/2 --gate baseline" for index in (1, 2)),
    ]


def test_the_report_step_takes_no_shard_of_an_earlier_night(tmp_path, monkeypatch):
    def shard(name, started="2020-01-02T01:00:00+00:00"):
        write(tmp_path / "runs" / name, [(case("Abs"), "pass")], started=started)

    def only_the_first_shard_runs(*arguments):
        if "1/2" in arguments:
            shard("linux-1of2", "2020-01-02T02:00:00+00:00")
        return 0 if "1/2" in arguments else 2

    for name in ("linux-1of2", "linux-2of2", "linux-3of4", "windows-1of1"):
        shard(name)
    shard("macos-1of1", "2020-01-01T01:00:00+00:00")
    monkeypatch.setattr(nightly, "suite", only_the_first_shard_runs)
    assert nightly.main(["--step", "run", "--env=linux", "--shards=2", "--out", str(tmp_path)]) == 2
    assert [folder.name for folder in nightly.of_tonight(tmp_path / "runs")] == ["linux-1of2", "windows-1of1"]


def test_the_workflow_calls_each_step_with_options_that_exist():
    workflow = (ROOT / ".github/workflows/nightly.yml").read_text(encoding="utf-8")
    calls = re.findall(r"bootstrap\.py -e nightly -- (.*)", workflow)
    assert [nightly._parser().parse_args(shlex.split(call)).step for call in calls] == ["plan", "run", "report"]
    assert set(re.findall(r"matrix\.(\w+)", workflow)) == set(nightly.plan(["linux"])[0].as_job())


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_the_workflows_pass_actionlint():
    result = subprocess.run(["actionlint", *WORKFLOWS], capture_output=True, text=True)
    assert (len(WORKFLOWS), result.returncode) == (2, 0), result.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--env linus", "Did you mean 'linux'"),
        ("--step plan --tier quick", "does not take --tier quick"),
        ("--env linux --shards 1 --no-such-option", "no shard ran"),
    ],
)
def test_bad_usage(tmp_path, capfd, arguments, message):
    assert nightly.main([*arguments.split(), "--out", str(tmp_path)]) == 2
    assert message in capfd.readouterr().err


@pytest.mark.environment
@pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")
def test_two_nights_merge_their_shards_and_never_pass_off_an_old_one(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    narrow = ["--env", "linux", "--shards", "2", "--importer", "onnxruntime", "-n", "1", "--tier", "quick"]
    summary = tmp_path / "reports/nightly/site/summary.md"
    assert nightly.main([*narrow, "--case", "Relu/*"]) == 0
    assert "no earlier run" in summary.read_text("utf-8") and "missing" not in summary.read_text("utf-8")
    # One case leaves the second shard empty, which stops it before it writes anything.
    assert nightly.main([*narrow, "--case", "Relu/14/f32-static"]) == 2
    assert "shard 2/2 is missing" in capfd.readouterr().err
    assert "No finding changed since the last run" in summary.read_text("utf-8")
    assert nightly.main(["--step", "report"]) == 1
    assert "shard 2/2 is missing" in summary.read_text("utf-8")


def git(*arguments):
    return subprocess.run(["git", *map(str, arguments)], check=True, capture_output=True, text=True).stdout.strip()


@pytest.fixture
def origin(tmp_path, monkeypatch):
    """A bare repository, with a clone as the current folder."""
    git("init", "--bare", tmp_path / "origin")
    git("clone", tmp_path / "origin", tmp_path / "clone")
    monkeypatch.chdir(tmp_path / "clone")
    Path(".gitignore").write_text("/reports/\n")
    return tmp_path / "origin"


def a_night(number, *, then=lambda: None):
    """Adds to the history in an empty folder, and returns what was there."""
    file = Path(f"reports/{number}/history/linux.json.gz")
    with history_branch.kept(file.parent):
        before = file.read_bytes() if file.exists() else b""
        file.write_bytes(before + bytes([number]))
        then()
    return list(before)


@needs_git
def test_history_outlives_the_disk_in_one_commit_and_leaves_the_checkout_alone(origin):
    assert [a_night(number) for number in range(3)] == [[], [0], [0, 1]]
    assert git("-C", origin, "rev-list", "--all", "--count") == "1"
    assert git("-C", origin, "ls-tree", "-r", "--name-only", history_branch.NAME) == "linux.json.gz"
    assert git("status", "--short") == "?? .gitignore"


@needs_git
def test_the_plan_fetches_the_history_for_the_shards_and_a_night_with_a_gap_still_pushes_it(origin):
    write(Path("first/runs/linux-1of2"), [(case("Abs"), "pass")], shard="1/2")
    assert nightly.main(["--step", "report", "--keep-history", "--out", "first"]) == 1
    assert nightly.main(["--step", "plan", "--keep-history", "--out", "second"]) == 0
    assert (
        Path("second/site/history/linux.json.gz").read_bytes() == Path("first/site/history/linux.json.gz").read_bytes()
    )


@needs_git
def test_the_native_jobs_of_a_pull_request_are_gated_by_the_nightlys_history(origin, monkeypatch):
    write(Path("night/runs/macos-1of1"), [(case("Abs"), "pass")], env="macos")
    assert nightly.main(["--step", "report", "--keep-history", "--out", "night"]) == 0
    (call,) = re.findall(r"-e nightly -- (.*)", (ROOT / ".github/workflows/checks.yml").read_text(encoding="utf-8"))
    calls = []
    monkeypatch.setattr(nightly, "suite", lambda *arguments: calls.append(list(map(str, arguments))) or 0)
    assert nightly.main(call.replace("${{ matrix.env }}", "macos").split()) == 0
    options = _parser().parse_args(*calls)
    assert (options.gate, options.tier, Path(options.history, "macos.json.gz").is_file()) == (
        "regressions",
        "quick",
        True,
    )


@needs_git
def test_history_is_never_overwritten_by_a_night_that_failed_or_did_not_see_it(origin):
    a_night(0)
    with pytest.raises(ZeroDivisionError):
        a_night(1, then=lambda: 1 / 0)
    with pytest.raises(SuiteError, match="stale info"):
        a_night(2, then=lambda: a_night(3))
    assert a_night(4) == [0, 3]
    origin.rename(origin.with_name("gone"))
    with pytest.raises(SuiteError, match="cannot keep the history"):
        a_night(5, then=lambda: pytest.fail("the report started without its history"))


@pytest.mark.parametrize(("simulator", "name"), [("", "providers-linux-gpu"), ("SwiftShader", "providers-linux")])
def test_a_host_with_a_gpu_is_gated_by_the_history_of_that_gpu(tmp_path, monkeypatch, simulator, name):
    monkeypatch.setitem(nightly.BUILT_IN, "webgpu", SimpleNamespace(simulator=lambda: simulator))
    (tmp_path / f"{name}.json.gz").touch()
    assert nightly._gate(nightly.definition.load("providers-linux"), tmp_path)[1] == "regressions"
