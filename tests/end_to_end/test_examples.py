"""The Node script in `examples/`, on the real onnxruntime-web."""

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


@pytest.mark.skipif(not (WEB / "node_modules").exists(), reason="needs npm install --prefix examples/onnxruntime-web")
def test_onnxruntime_web_goes_through_judge(cli):
    assert cli("export", "--layout=onnx", "--out=exported", *(f"--case={case}" for case in VERDICTS)).status == 0
    subprocess.run(["node", WEB / "run.mjs", "exported", "outputs"], cwd=cli.folder, check=True)
    assert cli("judge", "outputs", "--cases=exported", "--importer=web").status == 1
    assert {case: row["verdict"] for (case, _), row in cli.results("reports/runs/web").items()} == VERDICTS
