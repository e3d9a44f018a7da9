"""The programs in `examples/`, on the real onnxruntime-web and ncnn."""

import shutil
import subprocess
import sys

import pytest
from paths import ROOT
from uv import find_uv_bin

WEB = ROOT / "examples" / "onnxruntime-web"
VERDICTS = {
    "Add/14/f32-symbolic": "pass",
    "Add/14/f32-static-invalid-dims": "pass",
    "StringConcat/20/str-static": "pass",
    "Optional/15/f32-static": "pass",
    "OptionalGetElement/18/f32-static": "pass",
    "models/external_data/subfolder-init": "pass",
    "SequenceConstruct/11/f32-static": "unsupported",
    "Constant/13/f32-static-invalid-two_values": "accepts-invalid",
}


@pytest.fixture
def web(tmp_path):
    """This is a copy of the example with its npm package. `.ci/run` sees to it that npm is there."""
    if not (npm := shutil.which("npm")):
        pytest.skip("needs Node.js and npm")
    folder = shutil.copytree(WEB, tmp_path / "web", ignore=shutil.ignore_patterns("node_modules"))
    subprocess.run([npm, "install", "--ignore-scripts", "--no-audit", "--no-fund"], cwd=folder, check=True)
    return folder


@pytest.mark.environment
def test_onnxruntime_web_goes_through_judge_and_is_a_command(cli, web):
    assert cli("export", "--layout=onnx", "--out=exported", *(f"--case={case}" for case in VERDICTS)).status == 0
    subprocess.run(["node", web / "run.mjs", "exported", "outputs"], cwd=cli.folder, check=True)
    assert cli("judge", "outputs", "--cases=exported", "--importer=web").status == 1
    assert {case: row["verdict"] for (case, _), row in cli.results("reports/runs/web").items()} == VERDICTS
    command = f"web=command:node '{web / 'run.mjs'}' {{model}} {{inputs}} {{outputs}}"
    assert cli("run", "--importer", command, *(f"--case={case}" for case in VERDICTS)).status == 1
    assert {case: row["verdict"] for (case, _), row in cli.results().items()} == VERDICTS


@pytest.mark.environment
@pytest.mark.skipif(sys.platform != "linux", reason="was tried on Linux only")
def test_ncnn_is_a_command(cli):
    example, uv = ROOT / "examples" / "ncnn", find_uv_bin()
    subprocess.run([uv, "venv", "-q", "--python", sys.executable, "ncnn"], cwd=cli.folder, check=True)
    install = [uv, "pip", "install", "-q", "--python", "ncnn", "--no-deps", "-r", example / "requirements.txt"]
    subprocess.run(install, cwd=cli.folder, check=True)
    verdicts = {
        "Conv/11/f32-symbolic": "pass",
        "Softmax/13/f32-static": "pass",
        "ReduceMean/18/f32-static": "wrong-shape",
        "Det/11/f32-static": "unsupported",
        "Concat/13/f32-static-invalid-dims": "crash",
    }
    command = f"ncnn=command:python '{example / 'run.py'}' {{model}} {{inputs}} {{outputs}}"
    cli("run", "-n1", "--python=./ncnn", "--importer", command, *(f"--case={case}" for case in verdicts))
    results = cli.results("reports/runs/local-ncnn")
    assert {case: row["verdict"] for (case, _), row in results.items()} == verdicts
    assert not any("cpuid_info" in row["site"] for row in results.values())
