"""A maintainer's way from a red run to the line, and back to green."""

import re
import shlex
import subprocess
import sys

import pytest
from paths import SUPPORT

IMPORTER = """import onnxruntime


class Mine:
    def load(self, path):
        session = onnxruntime.InferenceSession(path)
        if session.get_inputs()[0].name == "items":
            clue = 6 * 7
            print("my own print")
            raise KeyError("forgotten")
        return session

    def run(self, session, inputs):
        return session.run(None, inputs)
"""
MINE = "--importer=mine.py:Mine"


@pytest.fixture(scope="module")
def red(make_cli):
    cli = make_cli()
    (cli.folder / "mine.py").write_text(IMPORTER)
    finished = cli.run("--out=pr", importers=["mine.py:Mine"])
    assert (finished.status, "at mine.py:10\n" in finished.out) == (1, True)
    command = shlex.split(re.search(r"onnx-conformance (run --finding .*)", finished.out)[1])
    return cli, command, command[2]


def test_debug_shows_the_importers_prints_and_stops_at_its_raise(red):
    cli, _, finding = red
    command = [sys.executable, "-m", "conformance", "debug", finding, MINE, "--out=pr", "--pdb"]
    finished = subprocess.run(
        command, cwd=cli.folder, env=cli.variables, input="p clue\nq\n", capture_output=True, text=True
    )
    assert finished.returncode == 1
    assert all(each in finished.stdout + finished.stderr for each in ("my own print", "line 10, in load", "(Pdb) 42"))


def test_debug_takes_the_id_of_a_case(red):
    finished = red[0]("debug", "sample/a-sum/plain", MINE, "--cases", SUPPORT / "sample_cases.py")
    assert (finished.status, "Mine: pass" in finished.out) == (0, True)


def test_the_printed_command_reruns_the_finding_until_and_after_it_is_fixed(red):
    cli, command, _ = red
    assert cli(*command, "-n1").status == 1
    assert list(cli.results("pr")) == [("sample/b-sequence/plain", "Mine")]
    (cli.folder / "mine.py").write_text(IMPORTER.replace('"items"', '"nothing"'))
    assert [cli(*command, "-n1").status for _ in range(2)] == [0, 0]
    assert len(cli.results("pr/previous")) == 4


@pytest.mark.environment
@pytest.mark.skipif(sys.platform != "linux", reason="the releases are those of Linux")
def test_bisect_finds_the_release_that_fixed_a_case(cli):
    """onnxruntime took up opset 22 in its release 1.21."""
    finished = cli("bisect", "Sin/22/f32-static", "--importer=onnxruntime", "--oldest=1.20.1", "--newest=1.21.0")
    assert finished.status == 0
    assert "first changed in onnxruntime 1.21.0: unsupported in 1.20.1 -> pass in 1.21.0" in finished.out
