"""The Node script in `examples/`, on the real onnxruntime-web."""

import shutil
import subprocess

import pytest
from paths import ROOT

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
def test_onnxruntime_web_goes_through_judge(cli, web):
    assert cli("export", "--layout=onnx", "--out=exported", *(f"--case={case}" for case in VERDICTS)).status == 0
    subprocess.run(["node", web / "run.mjs", "exported", "outputs"], cwd=cli.folder, check=True)
    assert cli("judge", "outputs", "--cases=exported", "--importer=web").status == 1
    assert {case: row["verdict"] for (case, _), row in cli.results("reports/runs/web").items()} == VERDICTS
