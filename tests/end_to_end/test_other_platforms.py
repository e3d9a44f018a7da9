"""Real importers on ARM64, on an older CPU, and in onnxruntime's plug-in providers."""

import json
import platform
import re
import shutil
import subprocess
import sys
import zipfile

import pytest
from test_founding import LOOP, TRANSPOSE

from conformance import environments

is_x86_linux = sys.platform == "linux" and platform.machine() == "x86_64"
pytestmark = [pytest.mark.environment, pytest.mark.skipif(not is_x86_linux, reason="needs Linux on x86-64")]
ATTENTION = "Attention/23/f16-static"


def test_a_bug_of_arm64_alone_is_marked_and_its_reproducer_works_under_qemu(cli):
    chosen = "-n1", "--importer=onnxruntime", f"--case={ATTENTION}", "--case=Relu/14/f32-static"
    assert cli("run", "--env=linux", *chosen).status == 0
    finished = cli("run", "--env=arm64-linux", *chosen)
    assert (finished.status, "QEMU as neoverse-n1" in finished.out) == (1, True)
    assert cli("report", "reports/runs", "--out=site").status == 0
    (finding,) = json.loads((cli.folder / "site/report.json").read_bytes())["findings"]
    assert (finding["case"], finding["verdict"], finding["only_on"]) == (ATTENTION, "wrong-value", "ARM64")
    (download,) = cli.folder.glob("site/*/*.zip")
    zipfile.ZipFile(download).extractall(cli.folder)
    (script,) = cli.folder.glob("*/reproduce.py")
    report = script.with_name("report.md").read_text(encoding="utf-8")
    assert "It shows only on ARM64" in report and "qemu-execve-aarch64 -cpu neoverse-n1" in report
    commands = (environments.resolve(name, None).command for name in ("arm64-linux", "linux"))
    ended = (subprocess.run([sys.executable, script, *each], env=cli.variables) for each in commands)
    assert [each.returncode for each in ended] == [1, 0]


def test_the_heap_of_an_arm64_program_can_grow_under_qemu():
    script = "from ctypes import *; grow = CDLL(None).sbrk; grow.restype = c_long; assert grow(c_long(1 << 28)) > 0"
    assert subprocess.run([*environments.resolve("arm64-linux", None).command, "-ISc", script]).returncode == 0


@pytest.mark.parametrize(
    ("cpu", "message"), [("cortexa72", "Did you mean 'cortex-a72'"), ("Haswell", "ARM64 CPU of QEMU")]
)
def test_an_unknown_cpu_is_refused_by_name(cli, cpu, message):
    finished = cli("run", "--env=arm64-linux", f"--cpu={cpu}")
    assert (finished.status, message in finished.err) == (2, True), finished.err


@pytest.mark.skipif(not shutil.which("qemu-x86_64-static"), reason="needs the package qemu-user-static")
def test_an_older_cpu_has_a_run_of_its_own_and_shares_the_baseline(cli):
    command = "run", "-n1", "--importer=onnxruntime", "--case=Relu/14/f32-static", "--gate=baseline"
    cli(*command)
    assert cli("baseline", "reports/runs/local").status == 0
    finished = cli(*command, "--cpu=nehalem")
    assert (finished.status, "1 as expected" in finished.out, "QEMU as Nehalem" in finished.out) == (0, True, True)
    assert {cli.about(run).get("qemu", "") for run in (cli.folder / "reports/runs").iterdir()} == {"", "Nehalem"}


@pytest.mark.skipif(not shutil.which("qemu-x86_64-static"), reason="needs the package qemu-user-static")
def test_a_fault_of_qemu_is_never_charged_to_an_importer(cli):
    finished = cli("run", "-n1", "--env=linux", "--cpu=Haswell", "--importer=openvino", "--case=Tanh/13/f32-static")
    assert finished.status == (2 if "Put QEMU 9.1 or later on PATH" in finished.err else 0), finished.out
    assert not environments.resolve("linux", None, "Nehalem").unavailable


@pytest.mark.large
def test_neither_provider_falls_back_to_the_cpu(cli):
    finished = cli("run", "-n1", "--env=providers-linux", f"--case={LOOP}", "--case=Relu/14/f32-static")
    verdicts = {key: row["verdict"] for key, row in cli.results("reports/runs/providers-linux").items()}
    assert [verdicts["Relu/14/f32-static", name] for name in ("qnn", "webgpu")] == ["pass", "pass"]
    assert [verdicts[LOOP, name] for name in ("qnn", "webgpu")] == ["unsupported", "unsupported"]
    assert "QNN's simulator" in finished.out


@pytest.mark.large
def test_check_lists_what_qnn_declines_and_reduce_shrinks_it(cli):
    assert cli("export", f"--case={TRANSPOSE}symbolic", "--out=cases").status == 0
    model = f"cases/{TRANSPOSE}symbolic"
    finished = cli("check", model, "--env=providers-linux", "--importer=qnn")
    assert (finished.status, re.findall(r"Declined: (\w+)", finished.out)) == (1, ["Conv", "ConvTranspose", "Add"])
    assert cli("reduce", model, "--env=providers-linux", "--importer=qnn", "--out=small").status == 0
    assert (cli.folder / "small/reproduce.py").is_file()


@pytest.mark.large
def test_qnn_is_held_to_what_it_promises_and_to_no_less(cli):
    expected = {
        "Bernoulli/15/f32-static": "pass",
        "Sin/7/f16-static": "pass",
        "QLinearConv/10/u8-static": "unscored",
        "models/qdq_operator/reshape_other_scale-static": "unscored",
        "GroupNormalization/21/f32-static-rank3-tiny": "unscored",
        "GroupNormalization/21/f32-static-wide": "wrong-value",
        "models/qdq_pairs/coarser-static": "wrong-value",
        "models/cast_chains/static": "wrong-value",
    }
    cli("run", "-n1", "--env=providers-linux", "--importer=qnn", *(f"--case={case}" for case in expected), "--out=run")
    assert {case: row["verdict"] for (case, _), row in cli.results("run").items()} == expected


@pytest.mark.large
def test_tinygrad_is_not_charged_with_the_file_of_an_earlier_case(cli):
    cases = "--case=StringConcat/20/str-static", "--case=models/residual_cnn/basic-static", "--case=Size/13/f32-static"
    cli("run", "-n1", "--env=extra-linux", "--importer=tinygrad", *cases, "--out=run")
    rows = cli.results("run").values()
    assert ([row["verdict"] for row in rows].count("pass"), [r for r in rows if "reopen" in r["message"]]) == (2, [])
