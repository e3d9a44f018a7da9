"""Runs over xdist's socket gateways, which share no folder with the controller but that of the cases."""

import os
import subprocess
import sys

import pytest
from night import RUN, UNBROKEN, arguments, held, verdicts

SERVER = """
import sys
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("thread")
listener = socketserver.bind_and_listen("127.0.0.1:0", socketserver.execmodel)
print(listener.getsockname()[1], flush=True)
socketserver.startserver(listener, loop=True)
"""


@pytest.fixture
def gateways(cli, tmp_path):
    """Two servers on the loopback address, each with a folder and a cache of its own: (process, folder, option)."""
    started = []
    for name in ("one", "two"):
        folder = tmp_path / name
        folder.mkdir()
        variables = cli.variables | {"ONNX_CONFORMANCE_CACHE": str(folder / "cache")}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        server = subprocess.Popen([sys.executable, "-c", SERVER], cwd=folder, env=variables, **pipes)
        started.append((server, folder, f"--tx=socket=127.0.0.1:{int(server.stdout.readline())}//chdir=."))
    yield started
    for server, _, _ in started:
        server.kill()
        server.wait()
        server.stdout.close()


def test_remote_gateways_send_their_results_back_and_get_the_baseline(cli, gateways):
    options = [option for _, _, option in gateways]
    assert cli(*arguments(*options)).status == 1
    assert (verdicts(cli), cli.about()["complete"], cli.about()["remote_cpus"]) == (
        UNBROKEN,
        True,
        [cli.about()["cpu"]],
    )
    assert len((cli.folder / RUN / "cases.jsonl").read_text().splitlines()) == 8
    for _, folder, _ in gateways:
        assert sorted(path.name for path in folder.iterdir()) == ["cache", "order", "starts"]
    assert not (cli.folder / "order").exists()

    cli("baseline", RUN)
    plain = cli("-p", "conformance.plugin", "-q", "--dist=load", *options, *arguments()[1:], module="pytest")
    assert (plain.status, "3 passed, 1 xfailed" in plain.out) == (0, True)


def test_a_gateway_that_dies_loses_no_case(cli, gateways):
    (server, folder, first), (_, _, second) = gateways
    for name in UNBROKEN:
        (folder / f"hold-{name.replace('/', '')}").touch()
    driver, _ = held(cli, "a1", first, second, place=folder)
    server.kill()
    driver.communicate()
    assert (driver.returncode, verdicts(cli), cli.about()["complete"]) == (1, UNBROKEN, True)
    gone = cli(*arguments(second, first))
    assert (gone.status, gone.err.strip().count("\n")) == (2, 0)
    assert f"{first[5:]} cannot be reached" in gone.err


def test_a_gateway_with_other_packages_is_refused(cli, gateways):
    (cli.folder / "more/extra-1.dist-info").mkdir(parents=True)
    (cli.folder / "more/extra-1.dist-info/METADATA").write_text("Name: extra\nVersion: 1\n")
    cli.variables["PYTHONPATH"] = os.pathsep.join([str(cli.folder / "more"), cli.variables.get("PYTHONPATH", "")])
    finished = cli(*arguments(gateways[0][2]))
    assert (finished.status, verdicts(cli)) == (2, {})
    assert "differs from this machine in 'local': packages" in finished.err
