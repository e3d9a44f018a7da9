"""Runs that are killed, interrupted or damaged by their own cases, and the order of a run."""

import os
import signal
from contextlib import closing, suppress
from types import SimpleNamespace

import psutil
import pytest
from night import RUN, UNBROKEN, arguments, held, linux, posix, verdicts, wait_for
from paths import SUPPORT

from conformance import environments
from conformance.authoring import model
from conformance.core.case import Case, Invalid
from conformance.core.description import Limits, RunDescription
from conformance.core.result import Result
from conformance.corpus.definitions import load
from conformance.judging.evidence import Evidence, stated_only
from conformance.judging.session import ImporterSession
from conformance.results import run as runs
from conformance.results.expectations import PASS, fingerprint
from conformance.running import order
from conformance.running.batch import Prepared
from conformance.running.importer_runner import ImporterRunner
from conformance.running.job import Batch


def release(folder):
    for path in folder.glob("hold-*"):
        path.unlink()


@pytest.fixture
def temp(cli):
    (cli.folder / "temp").mkdir()
    cli.variables["TMPDIR"] = str(cli.folder / "temp")
    return cli.folder / "temp"


@pytest.mark.parametrize("how", ["kill", pytest.param("interrupt", marks=posix)])
def test_a_stopped_run_loses_nothing_leaves_nothing_and_resumes(cli, temp, survivors, how):
    cli(*arguments("-n1"))
    complete = (cli.folder / RUN / "results.jsonl").read_bytes()
    driver, _ = held(cli, "d2", "-n2")
    wait_for((cli.folder / RUN / "results.jsonl").read_bytes, driver)
    family = psutil.Process(driver.pid).children(recursive=True)
    if how == "kill":
        driver.kill()
    else:  # as a terminal does it
        group = os.getpgid(driver.pid)
        driver.send_signal(signal.SIGINT)
        for process in family:
            with suppress(ProcessLookupError, psutil.NoSuchProcess):  # One may have ended by itself.
                if os.getpgid(process.pid) == group:
                    process.send_signal(signal.SIGINT)
    assert not survivors([process.pid for process in family])
    _, err = driver.communicate()
    assert how == "kill" or (driver.returncode, "--resume" in err, "Traceback" in err) == (2, True, False), err
    assert not list(temp.iterdir())

    stopped = runs.read(cli.folder / RUN)
    assert (stopped.about.complete, stopped.about.settings) == (False, {"Held": {"threads": "1"}})
    assert 0 < len(stopped.results) < 8
    assert (cli.folder / RUN / "previous/results.jsonl").read_bytes() == complete
    release(cli.folder)
    if how == "kill":
        assert "its limits changed" in cli(*arguments("-n1", "--resume", "--case-timeout=9")).err
    assert cli(*arguments("-n1", "--resume")).status == 1
    assert (verdicts(cli), cli.about()["complete"]) == (UNBROKEN, True)
    assert (cli.folder / RUN / "previous/results.jsonl").read_bytes() == complete


def test_the_next_run_removes_the_scratch_folder_of_one_that_was_killed_whole(cli, temp, survivors):
    driver, _ = held(cli, "a1", "-n1")
    (temp / "onnx-conformance-1.0").mkdir()
    before = set(temp.iterdir())
    beside = cli(*arguments("-n1", "--case=b/2", "--out=beside"))
    assert (beside.status, set(temp.iterdir())) == (0, before)
    family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
    for only_the_reaper in (True, False):  # It goes first, or it would clear up.
        for process in family:
            with suppress(psutil.NoSuchProcess):  # One may have ended by itself.
                if not only_the_reaper or "reaper" in " ".join(process.cmdline()):
                    process.kill()
    driver.communicate()
    assert (survivors([process.pid for process in family]), set(temp.iterdir())) == ([], before)
    cli(*arguments("-n1", "--case=b/2"))
    assert [path.name for path in temp.iterdir()] == ["onnx-conformance-1.0"]


@pytest.mark.parametrize(("victim", "case", "n"), [("worker", "a1", "-n1"), ("xdist", "c2", "-n2")])
def test_killing_a_worker_or_an_xdist_process_loses_no_case(cli, survivors, victim, case, n):
    driver, worker = held(cli, case, n)
    helpers = [process.pid for process in worker.children(recursive=True)]
    if victim == "xdist":
        worker = next(p for p in worker.parents() if "start.py" not in " ".join(p.cmdline()))
    worker.kill()
    assert not survivors(helpers)
    release(cli.folder)
    driver.communicate()
    assert (driver.returncode, verdicts(cli), cli.about()["complete"]) == (1, UNBROKEN, True)


def test_an_importer_is_not_charged_with_a_full_disk(cli):
    (cli.folder / "full-c1").touch()
    assert (cli(*arguments("-n1")).status, verdicts(cli)["c/1"]) == (2, "harness-error")
    (cli.folder / "full-c1").unlink()
    assert (cli(*arguments("-n1", "--resume")).status, verdicts(cli)) == (1, UNBROKEN)


@linux
def test_damage_from_an_earlier_case_is_not_charged_and_a_real_failure_costs_no_restart(cli):
    cli(*arguments("-n1", adapters=["RefusesAfterA2", "WrongOnC1AfterA2", "DiesInAFork", "Held"]))
    for importer in ("RefusesAfterA2", "WrongOnC1AfterA2"):
        assert verdicts(cli, importer=importer) == dict.fromkeys(UNBROKEN, "pass")
    assert verdicts(cli, importer="DiesInAFork") == verdicts(cli) == UNBROKEN
    assert (cli.folder / "starts").read_text() == "."


@pytest.mark.parametrize("adapter", ["RefusesAfterA2", "CrashesOnC2AfterA2", "Held"])
def test_without_forks_damage_shows_in_a_case_that_should_pass(tmp_path, monkeypatch, adapter):
    monkeypatch.chdir(tmp_path)
    cases = [entry.build() for family in load(SUPPORT / "night_cases.py") for entry in family.entries("full")]
    batch = [Prepared(case.id, case, stated_only(case)) for case in cases]
    target, form = environments.resolve(None, None), f"{SUPPORT / 'night_adapters.py'}:{adapter}"
    runner = ImporterRunner(ImporterSession(target, adapter, form, Limits(), spare=False), {})
    with closing(runner.session.worker):
        found = {result.case: result.verdict for result in runner.run(batch, {}, {})}
    assert found == (UNBROKEN if adapter == "Held" else dict.fromkeys(UNBROKEN, "pass"))
    assert (runner.session.worker.starts == 1) == (adapter == "Held")


@pytest.mark.parametrize(("adapter", "expected"), [("CrashesOnC2AfterA2", None), ("RefusesAfterA2", "pass")])
def test_damage_to_its_twin_does_not_leave_an_invalid_case_unscored(adapter, expected):
    cases = {entry.id: entry.build() for family in load(SUPPORT / "night_cases.py") for entry in family.entries("full")}
    graph = "g (float[3] c2) => (float[3] y) { y = Concat<axis=5>(c2, c2) }"
    broken = Case("bad", model(graph, 14), cases["c/2"].inputs, invalid=Invalid("axis", "import", twin=cases["c/2"]))
    batch = [
        Prepared("a/2", cases["a/2"], stated_only(cases["a/2"])),
        Prepared("bad", broken, Evidence(["checker"])),
    ]
    known = {adapter: {fingerprint("bad", broken.digest): PASS}} if expected else {}
    form = f"{SUPPORT / 'night_adapters.py'}:{adapter}"
    runner = ImporterRunner(ImporterSession(environments.resolve(None, None), adapter, form, Limits(), True), known)
    with closing(runner.session.worker):
        assert [result.verdict for result in runner.run(batch, {}, {})] == ["pass", "pass"]


def test_a_shuffled_run_has_another_order_and_the_same_verdicts(cli):
    cli(*arguments("-n1", "--shuffle=3"))
    assert (verdicts(cli), cli.about()["shuffle"]) == (UNBROKEN, 3)
    ran = [name for name in dict.fromkeys((cli.folder / "order").read_text().split()) if name != "x"]
    batches = [Batch(f"{letter}[0]", letter, "full", []) for letter in "abcd"]
    assert [name[0] for name in ran[::2]] == [batch.family for batch in order.shuffled(batches, 3)] != list("abcd")
    assert order.shuffled(batches, 3) != order.shuffled(batches, 2)
    assert "2" in [name[1] for name in ran[::2]]


def test_long_batches_start_first(tmp_path, monkeypatch):
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", str(tmp_path))
    sizes = {"few[0]": 2, "many[0]": 48, "many[1]": 1, "slow[0]": 3, "unseen[0]": 4}
    batches = [Batch(name, name[:-3], "full", [f"{name}{n}" for n in range(size)]) for name, size in sizes.items()]
    job = SimpleNamespace(about=RunDescription("e", importers=("tvm",)), batches=batches)

    def planned():
        return [batch.name for batch in order.ordered(job)]

    assert planned() == ["many[0]", "many[1]", "unseen[0]", "slow[0]", "few[0]"]
    seconds = {"few": 0.1, "many": 0.1, "slow": 9}
    results = [Result(i, "", "tvm", "pass", "run", "", seconds[b.family]) for b in batches[:-1] for i in b.ids]
    order.remember(job, results, is_whole=True)
    assert planned() == ["slow[0]", "unseen[0]", "many[0]", "many[1]", "few[0]"]


def test_running_one_case_builds_only_that_case(cli):
    source = (SUPPORT / "night_cases.py").read_text()
    noted = source.replace("        graph =", "        print(name, file=open('built', 'a'))\n        graph =")
    (cli.folder / "noted.py").write_text(noted)
    assert cli("list", "--cases=noted.py", "--case=c/2").out.split() == ["c/2"]
    assert not (cli.folder / "built").exists()
    assert cli.run("--case=c/2", cases="noted.py").status == 0
    assert (cli.folder / "built").read_text().split() == ["c2"]
