"""Exit status 0 means that what was asked for was judged, and was as expected."""

import shutil
import sys

import numpy as np
import pytest
from made_runs import grid, write
from onnx import numpy_helper
from paths import SUPPORT

RUN = "reports/runs/local"
SUM = "sample/a-sum/plain"
BROKEN = f"mine={SUPPORT / 'broken_adapters.py'}:WrongShape"
SOUND = "mine=onnxruntime:CPUExecutionProvider"


def test_only_a_regression_fails_the_gate_on_regressions(cli):
    def gated(importer, *more):
        return cli.run("--gate=regressions", *more, importers=[importer])

    first = gated(BROKEN)
    assert (first.status, "nothing to compare with" in first.err) == (2, True)
    cli("baseline", RUN)
    fixed = gated(SOUND)
    assert (fixed.status, "Fixed" in fixed.out, "expected wrong-shape at compare, got pass" in fixed.out) == (
        0,
        True,
        True,
    )
    cli("baseline", RUN)
    broken = gated(BROKEN)
    assert (broken.status, "[NEW] mine" in broken.out) == (1, True)

    (cli.folder / "pyproject.toml").write_text('[tool.onnx-conformance]\nout-of-scope.operators = ["Sub"]')
    excused = gated(BROKEN)
    assert (excused.status, "operator Sub: 1 result, 1 failing" in excused.out) == (0, True)
    assert cli.results()[SUM, "mine"]["verdict"] == "wrong-shape"


def test_the_history_gates_what_no_baseline_covers(cli):
    cli.run(importers=[SOUND])
    cli("report", "--out=site")
    finished = cli.run("--gate=regressions", "--history=site/history", importers=[BROKEN])
    assert (finished.status, f"{SUM}  mine: expected pass, got wrong-shape" in finished.out) == (1, True)


def test_a_baseline_that_covers_nothing_lets_nothing_pass(cli):
    cli.run("--case=sample/b-*", importers=[SOUND])
    cli("baseline", RUN)
    assert cli.run(f"--case={SUM}", importers=[BROKEN]).status == 1
    gated = cli.run(f"--case={SUM}", "--gate=baseline", importers=[BROKEN])
    assert (gated.status, "nothing was gated for mine" in gated.err) == (2, True)


def test_an_importer_of_the_baseline_that_is_no_longer_installed_is_not_green(cli):
    cli.run(f"--case={SUM}", importers=[])
    cli("baseline", RUN)
    (path,) = (cli.folder / "reports/baselines").iterdir()
    path.write_text(path.read_text().replace('importers = ["', 'importers = ["tract", "'))
    finished = cli.run(f"--case={SUM}", importers=[])
    assert (finished.status, "tract is no longer installed" in finished.err) == (2, True)
    assert cli("diff", RUN, RUN).status == 1
    cli("baseline", RUN, "--forget=tract")
    assert "tract" not in path.read_text()


def test_resume_judges_a_case_again_once_its_expected_output_was_corrected(cli):
    cli("export", "--cases", SUPPORT / "sample_cases.py", f"--case={SUM}", "--out=cases")
    assert cli.run(cases="cases").status == 0
    stored = cli.folder / "cases" / SUM / "test_data_set_0" / "output_0.pb"
    stored.write_bytes(numpy_helper.from_array(np.zeros((2, 3), np.float32), "s").SerializeToString())
    assert cli.run("--resume", cases="cases").status == 2
    assert cli.results()[SUM, "onnxruntime"]["verdict"] == "unscored"


def test_a_reader_that_goes_away_does_not_change_the_exit_status(cli):
    cases = grid("Abs", version=map(str, range(3000)))
    for name, verdict in [("a", "pass"), ("b", "crash")]:
        write(cli.folder / name, [(info, verdict) for info in cases])
    with cli.start("diff", "a", "b") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


@pytest.mark.skipif(sys.platform == "win32", reason="Windows allows no control character in a file's name")
def test_escape_codes_in_a_name_do_not_reach_the_terminal(cli):
    cli("export", "--cases", SUPPORT / "sample_cases.py", f"--case={SUM}", "--out=exported")
    shutil.copytree(cli.folder / "exported" / SUM, cli.folder / "cases" / "\x1b[2Jred")
    finished = [
        cli("list", "--cases=cases"),
        cli.run(cases="cases", importers=[BROKEN]),
        cli("list", "--cases=\x1b[2J"),
    ]
    assert [("\x1b" in each.out + each.err, "\\x1b[2J" in each.out + each.err) for each in finished] == [
        (False, True)
    ] * 3


def test_the_plugin_leaves_a_repository_its_own_options(cli):
    (cli.folder / "conftest.py").write_text("def pytest_addoption(parser):\n    parser.addoption('--env')\n")
    (cli.folder / "test_own.py").write_text("def test_own(pytestconfig):\n    assert pytestconfig.option.env == 'qa'\n")
    ours = [f"--cases={SUPPORT / 'sample_cases.py'}", "--conformance-importer=onnxruntime"]
    finished = cli("-p", "conformance.plugin", "--env=qa", *ours, "test_own.py", module="pytest")
    assert (finished.status, "4 passed" in finished.out) == (0, True)
