"""An importer is charged with its own faults and earns its own passes, and no others."""

import json
import shutil
import subprocess
import sys

import pytest
from paths import ROOT

from conformance import environments

AZURE, RELU, CONCAT = "onnxruntime:AzureExecutionProvider", "Relu/14/f32-static", "Concat/13/f32-static-invalid-dims"
LINUX = [pytest.mark.environment, pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")]


def in_linux(test):
    return LINUX[0](LINUX[1](test))


def rows(cli, env, importer, *cases):
    cli(
        "run",
        "-n1",
        *([f"--env={env}"] if env else []),
        f"--importer={importer}",
        *(f"--case={case}" for case in cases),
    )
    found = {case: row for (case, _), row in cli.results(f"reports/runs/{env or 'local'}").items()}
    return [found[case] for case in cases]


@pytest.mark.skipif(sys.platform == "darwin", reason="its wheel has no such provider")
@pytest.mark.parametrize(
    "form",
    [AZURE, f"{AZURE} CPUExecutionProvider", "onnxruntime:session.disable_cpu_ep_fallback=0 AzureExecutionProvider"],
)
def test_a_provider_that_computes_nothing_earns_nothing(cli, form):
    found = rows(cli, None, form, RELU, CONCAT, "Add/14/f32-static-allconst", "Constant/13/f32-static")
    assert [row["verdict"] for row in found[:2]] == ["unsupported", "unscored"]
    assert {row["verdict"] for row in found[2:]} <= {"unsupported", "unscored"}


@in_linux
def test_tvm_keeps_the_training_mode_of_a_batch_normalization(cli):
    (row,) = rows(cli, "linux", "tvm", "BatchNormalization/15/f32-static-training")
    assert (row["verdict"], row["facts"]["wrong_output"]) == ("wrong-value", [0, 1])


@in_linux
def test_a_wrong_answer_on_one_thread_is_reported_as_what_the_default_does(cli):
    case = "QuantizeLinear/23/f32-rankonly-inputs-blocked"
    (row,) = rows(cli, "linux", "openvino", case)
    assert (row["verdict"], row["stage"], row["facts"]) == ("error", "run", {"own_threads": True})
    assert "openvino: error at run" in cli.start("debug", case, "--env=linux", "--importer=openvino").communicate()[0]


@in_linux
def test_tract_declines_a_size_that_it_needs_to_know_and_errs_if_it_finds_out_while_running(cli):
    cases = ["Hardmax/13/f32-symbolic", "DepthToSpace/13/f32-rankonly", "models/data_size/nonzero-fill-static-opset18"]
    assert [row["verdict"] for row in rows(cli, "linux", "tract", *cases)] == ["unsupported", "unsupported", "error"]


@in_linux
def test_the_reproducer_of_an_abort_with_a_long_backtrace_fails_as_described(cli):
    (row,) = rows(cli, "linux", "tract", "GatherND/13/f32-static-elements-mixed_signs")
    assert (row["verdict"], cli("report").status) == ("crash", 0)
    (archive,) = cli.folder.glob("reports/pages/*.zip")
    shutil.unpack_archive(archive, cli.folder)
    python = environments.resolve("linux", None).command[0]
    assert subprocess.run([python, cli.folder / archive.stem / "reproduce.py"]).returncode == 1


@pytest.mark.large
@in_linux
@pytest.mark.parametrize(
    ("importer", "case"), [("iree", "Add/14/f64-static"), ("mnn", "models/gelu_spelled/static")], ids=["iree", "mnn"]
)
def test_an_importer_is_asked_for_the_precision_that_the_model_declares(cli, importer, case):
    assert rows(cli, "extra-linux", importer, case)[0]["verdict"] == "pass"


@pytest.mark.large
@in_linux
def test_a_known_approximation_is_a_limit_and_a_wrong_default_is_not(cli):
    found = rows(cli, "extra-linux", "mnn", "Gelu/20/f32-static-twin-approximate", "BatchNormalization/15/f32-static")
    assert [row["facts"]["symptom"] for row in found] == ["slightly-off"] * 2
    assert cli("report").status == 0
    findings = json.loads((cli.folder / "reports/report.json").read_bytes())["findings"]
    assert sorted(each["id"][:-9] for each in findings) == ["mnn-approximation", "mnn-batchnormalization"]


SIMULATOR = """
import json, pathlib, numpy as np

class GraphOptimizationLevel:
    ORT_DISABLE_ALL = 0

class SessionOptions:
    pass

class InferenceSession:
    def __init__(self, path, settings, providers, provider_options):
        assert settings.graph_optimization_level == 0
        self.get_providers, self.options = providers.copy, provider_options[0]
        self.takes = b"Relu" in pathlib.Path(path).read_bytes()
        self.net = pathlib.Path(self.options["artifacts_folder"], "subgraph_0_tidl_net.bin")

    def run(self, names, inputs):
        (x,) = inputs.values()
        if self.get_providers()[0] == "TIDLExecutionProvider":
            return [np.maximum(x, 0) * (json.loads(self.net.read_text()) < 32)]
        if self.takes:
            self.net.write_text(str(self.options["tensor_bits"]))
        return [np.zeros_like(x)]
"""


def test_the_example_for_tidl_takes_its_values_from_a_second_session_of_a_simulator(cli):
    """The simulator is a stand-in for TI's onnxruntime, and does only what TI's public source shows."""
    (cli.folder / "simulator.py").write_text(SIMULATOR)
    source = (ROOT / "examples/tidl/adapter.py").read_text(encoding="utf-8")
    (cli.folder / "adapter.py").write_text(source.replace("import onnxruntime as", "import simulator as"))
    cli.variables["TIDL_TOOLS_PATH"] = "tools"
    found = rows(cli, None, "adapter.py:Tidl", RELU, "Neg/13/f32-static")
    assert [row["verdict"] for row in found] == ["pass", "unsupported"]
