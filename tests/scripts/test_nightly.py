import json
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from paths import ROOT

from conformance.core.errors import SuiteError
from conformance.execution.environments import names
from tools import history_branch, nightly

WORKFLOWS = sorted(ROOT.glob(".github/workflows/*.yml"))
needs_git = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


def test_the_plan_has_every_shard_of_every_environment_on_its_own_os(tmp_path):
    assert nightly.main(["--step", "plan", "--shards", "2", "--out", str(tmp_path)]) == 0
    jobs = json.loads((tmp_path / "plan.json").read_bytes())
    assert [(job["env"], job["shard"]) for job in jobs] == [(env, part) for env in names() for part in ("1/2", "2/2")]
    assert len({job["name"] for job in jobs}) == len(jobs)
    assert all(job["env"].endswith(job["runner"].partition("-")[0].replace("ubuntu", "linux")) for job in jobs)
    assert {job["env"] for job in jobs if job["unpinned"]} == {"upstream-linux"}


def test_the_workflow_calls_each_step_with_options_that_exist():
    workflow = (ROOT / ".github/workflows/nightly.yml").read_text(encoding="utf-8")
    calls = re.findall(r"bootstrap\.py -e nightly -- (.*)", workflow)
    assert [nightly._parser().parse_args(shlex.split(call)).step for call in calls] == ["plan", "run", "report"]
    assert set(re.findall(r"matrix\.(\w+)", workflow)) == set(nightly.plan(["linux"], ["1/1"])[0].as_job())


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
