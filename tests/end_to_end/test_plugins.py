"""The four ways to plug in an importer, each with a real program."""

import re
import shutil
import sys
import venv
from contextlib import closing

import pytest
from paths import SUPPORT

from conformance import environments
from conformance.core.description import Limits
from conformance.core.errors import SuiteError
from conformance.judging.session import ImporterSession
from conformance.running.job import adapters_of

MINE = SUPPORT / "plugged_adapters.py"
SUM, SEQUENCE = "sample/a-sum/plain", "sample/b-sequence/plain"
TWIN, INVALID = "sample/c-concat/valid", "sample/c-concat/dims"
CHECK = "import sys, onnx; onnx.checker.check_model(sys.argv[1], True)"
ROUTES = {
    "Mine": f"{MINE}:Mine",
    "WithoutSequences": "in_this_folder:WithoutSequences",
    "AsksForOutputs": f"{MINE}:AsksForOutputs",
    "onnxslim": f"onnxslim={MINE}:HasOutputsOfItsOwn",  # the name of an importer that runs on request
    "onnxruntime.backend": "backend:onnxruntime.backend",
    "onnxruntime-cpu": "onnxruntime:graph_optimization_level=ORT_DISABLE_ALL CPUExecutionProvider",
    "saving": "saving=onnxruntime:optimized_model_filepath='optimized model.onnx'",
    "checking": f"checking=command:'{sys.executable}' -c '{CHECK}' {{model}} ; > shell",
}


def run(cli, *importers, options=()):
    return cli("run", "-n1", "--cases", SUPPORT / "sample_cases.py", *(f"--importer={i}" for i in importers), *options)


def states(cli, importer, folder="reports/runs/local"):
    rows = [row for (_, name), row in cli.results(folder).items() if name == importer]
    return {row["case"]: f"{row['verdict']} {row['stage']}" for row in rows}


@pytest.fixture(scope="module")
def routes(make_cli):
    cli = make_cli()
    shutil.copy(MINE, cli.folder / "in_this_folder.py")
    cli.printed = run(cli, *ROUTES.values()).out
    return cli


@pytest.mark.parametrize(
    "importer", ["Mine", "AsksForOutputs", "onnxslim", "onnxruntime.backend", "onnxruntime-cpu", "saving"]
)
def test_a_route_is_judged_on_values(routes, importer):
    assert states(routes, importer) == dict.fromkeys([SUM, SEQUENCE, TWIN], "pass compare") | {INVALID: "pass run"}


def test_an_adapter_has_stages_and_says_what_it_lacks(routes):
    assert states(routes, "WithoutSequences")[SEQUENCE] == "unsupported compile"


def test_options_reach_onnxruntime_and_the_record(routes):
    assert (routes.folder / "optimized model.onnx").stat().st_size
    about = routes.about()
    assert about["settings"]["onnxruntime-cpu"]["graph_optimization_level"] == "ORT_DISABLE_ALL"
    assert (about["settings"]["Mine"], about["plugins"]["Mine"]) == ({"threads": "1"}, ROUTES["Mine"])


def test_a_command_line_is_judged_on_its_import_alone_and_runs_without_a_shell(routes):
    assert states(routes, "checking") == dict.fromkeys([SUM, SEQUENCE, TWIN], "pass import") | {
        INVALID: "unscored import"
    }
    for (_, importer), row in routes.results().items():
        assert row["message"].startswith("only the import was judged") == (importer == "checking")
    assert routes.about()["settings"]["checking"]["judged"] == "import only"
    assert "checking: only the import was judged" in routes.printed
    assert not (routes.folder / "shell").exists()


PROGRAM = """
import os, subprocess, sys, time
model = open(sys.argv[1], "rb").read()
assert not os.listdir(sys.argv[2])
open(os.path.join(sys.argv[2], "net.bin"), "w").close()
if b"Sub" in model:
    sys.exit("Sub is not supported")
if b"SequenceConstruct" in model:
    os.abort()
if b"Concat" in model:
    with open("helper", "w") as file:
        file.write(str(subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"]).pid))
    time.sleep(600)
sys.exit(b"Relu" not in model)
"""


def test_a_program_that_refuses_crashes_or_hangs(cli, survivors):
    (cli.folder / "program.py").write_text(PROGRAM)
    form = f"tool=command:'{sys.executable}' program.py {{model}} {{scratch}}"
    assert run(cli, form, options=["--case-timeout=10", "--case=*/plain", "--case=*/valid"]).status == 1
    assert states(cli, "tool") == {SUM: "unsupported import", SEQUENCE: "crash import", TWIN: "timeout import"}
    assert cli.results()[SUM, "tool"]["message"] == "Sub is not supported"
    assert not survivors([int((cli.folder / "helper").read_text())])


def install(site, name, adapter):
    """As pip would, for a package with an entry point."""
    for folder in (name, f"{name}-1.dist-info"):
        (site / folder).mkdir(parents=True)
    (site / name / "__init__.py").write_text("")
    (site / name / "adapter.py").write_text(adapter)
    (site / f"{name}-1.dist-info/METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    entry = f"[onnx_conformance.importers]\n{name} = {name}.adapter:Mine\n"
    (site / f"{name}-1.dist-info/entry_points.txt").write_text(entry)


def test_an_entry_point_may_be_in_either_environment(cli, not_under_wine):
    venv.create(cli.folder / "target")
    (site,) = (cli.folder / "target").glob("[Ll]ib/**/site-packages")
    # The target has the importer, and neither the suite nor the driver's other packages.
    libraries = "\n".join(entry for entry in sys.path if entry.endswith("site-packages"))
    (site / "libraries.pth").write_text(libraries)
    isolated = "import importlib.util\nassert not importlib.util.find_spec('neighbour')\n" + MINE.read_text()
    install(site, "theirs", isolated)
    install(site, "onnxsim", isolated)  # these two take the place of built-in importers
    install(cli.folder / "driver", "onnxscript", isolated)
    install(cli.folder / "driver", "ours", isolated)
    (cli.folder / "driver/neighbour.py").write_text("")
    start = "import sys; sys.path.append('driver'); from conformance.cli import main; sys.exit(main())"
    (cli.folder / "with_driver_packages.py").write_text(start)

    def command(*importers):
        arguments = ["-n1", "--cases", SUPPORT / "sample_cases.py", "--python=target", "--out=out", *importers]
        return cli("run", *arguments, module="with_driver_packages")

    names = ["theirs", "ours", "onnxsim", "onnxscript"]
    assert command(*(f"--importer={name}" for name in names)).status == 0
    assert {states(cli, name, "out")[INVALID] for name in names} == {"pass run"}
    assert {states(cli, name, "out")[SUM] for name in names} == {"pass compare"}
    assert list(cli.about("out")["plugins"]) == names
    assert "Did you mean 'theirs'?" in command("--importer=thiers").err


@pytest.mark.parametrize(
    ("form", "said"),
    [
        (f"{MINE}:OnlyLoads", "has no run()"),
        (f"{MINE}:GivesOneArray", "must return a list of the outputs"),
        ("backend:no_such_module", "No module named 'no_such_module'"),
        ("onnxruntime:TIDLCompilationProvider artifacts_folder={scratch}", "has no TIDLCompilationProvider"),
        ("onnxruntime:artifacts_folder=x CPUExecutionProvider", "artifacts_folder is no session option"),
        ("command:no-such-program {model}", "is no executable file"),
        (f"command:'{sys.executable}' -c pass {{model}}", "its status says nothing"),
    ],
    ids=lambda value: "" if ":" in value else value,
)
def test_a_plug_in_that_cannot_work_is_a_broken_environment(form, said):
    ((name, adapter),) = adapters_of([form]).items()
    session = ImporterSession(environments.resolve(None, None), name, adapter, Limits())
    with closing(session), pytest.raises(SuiteError, match=f"^[^\n]*{re.escape(said)}[^\n]*$"):
        session.prove()


@pytest.mark.parametrize(
    ("forms", "said"),
    [
        (["command:ovc"], "with {model} where"),
        (["command:ovc '{model}"], "No closing quotation"),
        (["command:tract {model}"], "'tract' cannot be its name"),
        (["checker=mine:Adapter"], "'checker' cannot be its name"),
        (["mine=checker"], "keeps its name"),
        (["nowhere.py:Adapter"], "there is no file nowhere.py"),
        (["adapter.py"], "FILE.py:ATTRIBUTE"),
        (["a:Adapter", "b:Adapter"], "two importers would be called Adapter"),
    ],
)
def test_a_bad_form_is_explained(forms, said):
    with pytest.raises(SuiteError) as refusal:
        adapters_of(forms)
    assert said in str(refusal.value)


def test_default_names():
    forms = [r"command:C:\ti\tidl_model_import.out {model}", "onnxruntime:a=1 TIDLCompilationProvider", "tvm", "tvm"]
    assert list(adapters_of(forms)) == ["tidl_model_import", "onnxruntime-tidlcompilation", "tvm"]
