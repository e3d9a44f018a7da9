"""A program that gives values through files gets every tool, and a run remembers its plug-in."""

import json
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import onnx
import pytest
from paths import SUPPORT

from conformance.authoring import model
from conformance.running.export import leaf_name

SUM, SEQUENCE, TWIN, INVALID = (
    f"sample/{n}" for n in ("a-sum/plain", "b-sequence/plain", "c-concat/valid", "c-concat/dims")
)
SAMPLE, SUB = f"--cases={SUPPORT / 'sample_cases.py'}", "Sub/14/f32-static"
IMPORT_ONLY = f"command:'{sys.executable}' -c 'import onnx, sys; onnx.checker.check_model(sys.argv[1])' {{model}}"
ADAPTER = """
import onnx
from onnx.reference import ReferenceEvaluator

class Mine:
    def load(self, path, *, outputs):
        assert outputs[0].dtype == "float32"
        return onnx.load(path)

    def run(self, model, inputs):
        is_sub = model.graph.node[-1].op_type == "Sub"
        return [y + is_sub for y in ReferenceEvaluator(model).run(None, inputs)]

    def prepare(self, model, device):
        names = [value.name for value in model.graph.input]
        return type("Prepared", (), {"run": lambda _, given: self.run(model, dict(zip(names, given)))})()

backend = Mine()

class Optimizer:
    def optimize(self, model):
        model.graph.node[-1].op_type = model.graph.node[-1].op_type.replace("Sub", "Add")
        return model
"""


def command(fault):
    return f"mine=command:'{sys.executable}' '{SUPPORT / 'program.py'}' {{model}} {{inputs}} {{outputs}} {fault}"


def findings(cli, *options):
    assert cli("report", *options).status == 0
    return [each["id"] for each in json.loads((cli.folder / "reports/report.json").read_bytes())["findings"]]


def test_a_command_is_judged_on_its_values(cli):
    assert cli("run", "-n1", SAMPLE, "--importer", command("wrong")).status == 1
    verdicts = {case: row["verdict"] for (case, _), row in cli.results().items()}
    assert verdicts == {SUM: "wrong-value", SEQUENCE: "unsupported", TWIN: "pass", INVALID: "pass"}


def test_a_command_that_writes_nothing_does_not_pass_on_the_outputs_of_the_case_before(cli):
    assert cli("run", "-n1", "--case=Add/14/f32-static", f"--case={SUB}", "--importer", command("silent")).status == 2
    assert [row["verdict"] for row in cli.results().values()] == ["pass", "harness-error"]


@pytest.mark.skipif(sys.platform == "win32", reason="an abort has the status of a refusal there")
def test_a_crash_does_not_get_the_site_of_a_warning(cli):
    cli("run", "-n1", f"--case={SUB}", "--importer", command("dies"))
    row = cli.results()[SUB, "mine"]
    assert (row["verdict"], row["site"]) == ("crash", "")


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell")
@pytest.mark.parametrize("after", ["exit $?", "exit 1", "true"])
def test_a_segfault_on_an_invalid_case_behind_a_shell_is_a_crash(cli, after):
    crash = f"'{sys.executable}' -c 'import ctypes; ctypes.string_at(0)'"
    program = f"'{sys.executable}' '{SUPPORT / 'program.py'}' \"$@\" none"
    (cli.folder / "wrap.sh").write_text(f'{program}\ntest -f "$3/error.txt" || exit 0\n{crash}\n{after}\n')
    cli("run", "-n1", SAMPLE, f"--case={INVALID}", "--importer=mine=command:bash wrap.sh {model} {inputs} {outputs}")
    row = cli.results()[INVALID, "mine"]
    assert (row["verdict"], row["facts"]["death"]) == ("crash", "SIGSEGV")


def test_judge_names_and_groups_findings_as_a_run_of_the_same_program_does(cli):
    cases = [f"--case={SUB}", "--case=Sub/14/f32-symbolic", "--case=Add/14/f32-static"]
    cli("run", "-n1", *cases, "--importer", command("refuses"))
    (finding,) = findings(cli)
    assert cli("export", *cases, "--layout=onnx", "--out=exported").status == 0
    for folder in (cli.folder / "exported/valid").iterdir():
        (outputs := cli.folder / "outputs/valid" / folder.name).mkdir(parents=True)
        arguments = [
            sys.executable,
            SUPPORT / "program.py",
            folder.relative_to(cli.folder) / "model.onnx",
            folder,
            outputs,
        ]
        done = subprocess.run([*arguments, "refuses"], cwd=cli.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        (outputs / "error.txt").write_bytes(done.stdout * bool(done.returncode))
    shutil.rmtree(cli.folder / "reports")
    judged = cli("judge", "outputs", "--cases=exported", "--importer=mine")
    assert judged.status == 1 and "1 finding," in judged.out and f"--finding {finding}" in judged.out
    row = cli.results("reports/runs/mine")[SUB, "mine"]
    assert row["site"] == "src/ops/binary.cc:41"
    assert row["message"] == "error: src/ops/binary.cc:41: <folder>/model.onnx has a node that cannot be read"

    assert sorted(cli("list", "--finding", finding).out.split()) == [SUB, "Sub/14/f32-symbolic"]
    assert cli("export", "--finding", finding, "--layout=onnx", "--out=again").status == 0
    assert len(list((cli.folder / "again/valid").iterdir())) == 2
    assert (cli.folder / "again/valid" / leaf_name(SUB)).is_dir()
    refused = cli("debug", finding)
    assert refused.status == 2 and "{inputs} {outputs}" in refused.err
    assert cli("debug", finding, "--importer", command("refuses")).status == 1


@pytest.mark.parametrize(
    "importer",
    [command("wrong"), command("refuses"), "mine=own.py:Mine", "mine=backend:own:backend", "mine=own:Optimizer"],
)
def test_a_finding_of_a_plug_in_needs_its_options_no_more(cli, importer, tmp_path):
    (cli.folder / "own.py").write_text(ADAPTER)
    assert cli("run", "-n1", f"--case={SUB}", "--python", sys.executable, "--importer", importer).status == 1
    (finding,) = findings(cli)
    (run,) = (cli.folder / "reports/runs").iterdir()
    assert cli("debug", finding).status == cli("run", "--finding", finding).status == 1
    assert list((cli.folder / "reports/runs").iterdir()) == [run]

    shutil.unpack_archive(cli.folder / f"reports/pages/{finding}.zip", tmp_path)
    script = subprocess.run([sys.executable, "reproduce.py"], cwd=tmp_path / finding, capture_output=True, text=True)
    assert script.returncode == 1, script.stdout + script.stderr
    (cli.folder / "test_it.py").write_text(cli("testcase", finding).out, encoding="utf-8")
    tested = cli("-q", "test_it.py", "-p", "no:cacheprovider", module="pytest").out
    assert ("CalledProcessError" if "refuses" in importer else "Not equal to tolerance") in tested, tested


def test_a_run_from_elsewhere_starts_no_plug_in(cli):
    cli("run", "-n1", f"--case={SUB}", "--importer", command("wrong"))
    (finding,) = findings(cli)
    about, mark = cli.about(), cli.folder / "started"
    about["plugins"]["mine"] = (
        f"command:'{sys.executable}' -c 'open(\"started\", \"w\")' {{model}} {{inputs}} {{outputs}}"
    )
    (cli.folder / "reports/runs/local/run.json").write_text(json.dumps(about))
    for arguments in (["debug"], ["run", "--finding"]):
        refused = cli(*arguments, finding)
        assert refused.status == 2 and "add --importer" in refused.err and not mark.exists()


def test_a_command_that_only_imports_cannot_clear_a_wrong_answer_and_junit_says_what_it_judged(cli):
    cli("run", "-n1", f"--case={SUB}", "--importer", command("wrong"))
    (finding,) = findings(cli)
    for arguments in (["debug", finding], ["debug", SUB], ["run", "--finding", finding]):
        refused = cli(*arguments, f"--importer=mine={IMPORT_ONLY}")
        assert refused.status == 2 and "cannot show a wrong-value" in refused.err
    shutil.rmtree(cli.folder / "reports")
    assert cli("run", "-n1", f"--case={SUB}", f"--importer=mine={IMPORT_ONLY}").status == 0
    assert findings(cli) == []
    (test,) = (
        each for path in cli.folder.glob("reports/**/*.xml") for each in ElementTree.parse(path).iter("testcase")
    )
    assert test.get("name") == f"{SUB} [import only]" and "only the import" in test.findtext("system-out")


def test_check_and_reduce_lead_to_the_node_of_a_command(cli):
    graph = "g (float[2,3] a, float[2,3] b) => (float[2,3] y) { p = Relu(a) q = Sub(p, b) y = Neg(q) }"
    onnx.save(model(graph, 17), cli.folder / "m.onnx")
    checked = cli("check", "m.onnx", "--importer", command("wrong"))
    assert checked.status == 1 and "Sub" in checked.out
    assert cli("reduce", "m.onnx", "--importer", command("wrong"), "--out=small").status == 0
    assert [node.op_type for node in onnx.load(cli.folder / "small/model.onnx").graph.node] == ["Sub"]
    assert not any(b"program.py" in path.read_bytes() for path in (cli.folder / "small").rglob("*.*"))


def test_the_projects_table_makes_the_gate_a_bare_run(cli):
    (cli.folder / "own.py").write_text(ADAPTER)
    table = f"[tool.onnx-conformance]\nimporter = 'own.py:Mine'\npython = '{sys.executable}'\ntier = 'pr'\n"
    (cli.folder / "pyproject.toml").write_text(table, encoding="utf-8")
    assert len(cli("list", "--op=Neg").out) > len(cli("list", "--op=Neg", "--tier=quick").out)
    assert cli("run", f"--case={SUB}", "--out=run").status == cli("debug", SUB).status == 1
    about = cli.about("run")
    assert (about["importers"], about["selection"]["tier"], about["interpreter"]) == (["Mine"], "pr", sys.executable)
    assert cli("run", f"--case={SUB}", "--importer=onnxruntime").status == 0
    for line, cause in [
        ("tier = 'fast'", "tier 'fast'"),
        ("importer = []", "importer must"),
        ("python = 3.12", "python must"),
    ]:
        (cli.folder / "pyproject.toml").write_text(f"[tool.onnx-conformance]\n{line}\n")
        refused = cli("run")
        assert refused.status == 2 and cause in refused.err
