"""The `onnx-conformance` command. Each subcommand is a module with `main(options)`, imported only when used."""

import argparse
import atexit
import gc
import importlib
import os
from collections.abc import Sequence
from types import ModuleType

from conformance import __version__
from conformance.cli.options import MODEL, RUN, SELECTION, Once, Options, cosine, minutes, positive, with_path_types
from conformance.cli.output import guarded_streams
from conformance.core.errors import exit_status

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_ONE_CASE: Options = {
    "subject": {"metavar": "CASE_OR_FINDING", "help": "a case's id, or a finding's for its regressed or smallest case"},
    "--cases": {"metavar": "SOURCE", "help": "where the case is from, if it is not a bundled one"},
    "--out": {"metavar": "DIR", "help": "a run in which to look up the finding, before those in reports/"},
    **{flag: RUN[flag] for flag in ("--case-timeout", "--case-memory")},
}
_FINDING: Options = {"--finding": {"metavar": "ID", "help": "the cases of this finding, from the runs under reports/"}}
_COMMANDS: dict[str, tuple[str, Options]] = {
    "run": (
        "run cases through importers",
        SELECTION
        | RUN
        | {
            "--exitfirst": {"action": "store_true", "help": "stop at the first result that makes the run red"},
            "-n": {"metavar": "N", "default": "auto", "help": "parallel processes (default: auto)"},
            "--tx": {"action": "append", "metavar": "SPEC", "help": "instead of -n, an xdist gateway; repeats"},
        },
    ),
    "debug": (
        "run one case in the foreground, with the importer's own output and traceback",
        _ONE_CASE
        | {flag: RUN[flag] for flag in ("--importer", "--env", "--python", "--cpu", "--precision", "--policy")}
        | {"--pdb": {"action": "store_true", "help": "stop in pdb where the importer raises"}},
    ),
    "bisect": (
        "find the release of an importer in which a case's verdict changed",
        _ONE_CASE
        | {
            "--importer": {"metavar": "NAME", "required": True, "help": "a built-in importer"},
            "--env": {"metavar": "NAME", "help": "gives the OS and Python (default: the finding's, or this host's)"},
            "--oldest": {"metavar": "VERSION", "help": "the first release to consider"},
            "--newest": {"metavar": "VERSION", "help": "the last release to consider"},
        },
    ),
    "list": ("print one case id a line", SELECTION | _FINDING),
    "export": (
        "write cases in ONNX's test-data layout",
        SELECTION
        | _FINDING
        | {
            "--out": {"metavar": "DIR", "required": True, "help": "gets one folder per case"},
            "--layout": {
                "choices": ["tree", "onnx"],
                "default": "tree",
                "help": "DIR/<case id> (tree, the default), or DIR/<kind>/test_<name> for ONNX's own runners (onnx)",
            },
        },
    ),
    "judge": (
        "make a run from the outputs that another runner wrote for an export",
        {flag: RUN[flag] for flag in ("--precision", "--baseline", "--gate", "--history", "--policy", "--out")}
        | {
            "outputs": {"metavar": "OUTPUTS", "help": "mirrors the export, with output_M.pb or .npy, or error.txt"},
            "--cases": {"metavar": "EXPORT", "required": True, "help": "the folder that export wrote"},
            "--importer": {"metavar": "NAME", "required": True, "help": "what results and baselines call the runner"},
            "--importer-version": {"metavar": "VERSION", "help": "shown in the report"},
            "--env": {"metavar": "NAME", "help": "names the baseline and the history (default: the importer's name)"},
        },
    ),
    "coverage": (
        "show which operators and versions the cases cover, and which they do not",
        SELECTION | {"--tier": SELECTION["--tier"] | {"default": "full", "help": "default: full"}},
    ),
    "fuzz": (
        "search random graphs for new failures, and save each as a test-data folder",
        {
            flag: RUN[flag]
            for flag in ("--importer", "--env", "--python", "--precision", "--case-timeout", "--case-memory")
        }
        | {
            "--minutes": {"metavar": "N", "type": minutes, "default": 1, "help": "for all importers (default: 1)"},
            "--seed": {"metavar": "S", "type": int, "default": 0, "help": "fixes the graphs' sequence (default: 0)"},
            "--graphs": {"metavar": "N", "type": positive, "help": "stop early, after N graphs per importer"},
            "--out": {"metavar": "DIR", "help": "default: reports/fuzz/<env>"},
        },
    ),
    "check": (
        "run your own model through importers, and find the node at fault and a cure",
        MODEL
        | {flag: RUN[flag] for flag in ("--importer", "--python")}
        | {
            "--env": RUN["--env"] | {"action": "append", "help": RUN["--env"]["help"] + "; repeats"},
            "--profile": {"metavar": "NAME", "help": "also predict what an SDK would refuse, such as tidl-9.1"},
            "--fix": {"metavar": "OUT", "help": "write the cured model, if onnxruntime shows it equal"},
            "--quick": {"action": "store_true", "help": "verdicts only: no search for the node, and no cures"},
            "--minutes": {"metavar": "N", "type": minutes, "help": "for all diagnoses together (default: 5)"},
            "--save-case": {"metavar": "DIR", "help": "write the model and its data as a folder for run --cases"},
            "--out": {"metavar": "DIR", "help": "default: reports/checks/<model>/<env>"},
        },
    ),
    "compare": (
        "show whether a quantized, half-precision or optimized copy still computes what your model does",
        {"model": MODEL["model"] | {"metavar": "ORIGINAL"}, "copy": {"metavar": "COPY", "help": "the converted model"}}
        | {flag: each for flag, each in MODEL.items() if flag not in ("model", "--expected")}
        | {flag: RUN[flag] for flag in ("--env", "--python")}
        | {
            "--importer": {"metavar": "NAME", "help": "runs both models (default: onnxruntime)"},
            "--min-cosine": {"metavar": "N", "type": cosine, "help": "the least cosine that a float output may have"},
            "--out": {"metavar": "DIR", "help": "gets compare.json and compare.html (default: reports/compare/<copy>)"},
        },
    ),
    "reduce": (
        "shrink a failing model of yours to a tiny one with nothing private in it",
        MODEL
        | {
            "--importer": {"metavar": "NAME", "help": "default: the one importer that fails"},
            "--env": RUN["--env"] | {"action": "append", "help": "a pinned environment or a pins file; repeats"},
            "--python": RUN["--python"] | {"action": "append", "help": "an interpreter or venv of yours; repeats"},
            "--out": {"metavar": "DIR", "required": True, "help": "gets model.onnx, its data and a bug report"},
            "--minutes": {"metavar": "N", "type": minutes, "default": 10, "help": "the time budget (default: 10)"},
            "--keep-weights": {"action": "store_true", "help": "write those of your values that the failure needs"},
        },
    ),
    "diff": ("show what differs between two runs", {"a": {"metavar": "RUN_A"}, "b": {"metavar": "RUN_B"}}),
    "testcase": (
        "print a finding as a pytest test for the importer's own repository",
        {
            "finding": {"metavar": "FINDING", "help": "its id"},
            "runs": {"metavar": "RUN", "nargs": "*", "help": "a run, or a folder of runs (default: reports)"},
        },
    ),
    "report": (
        "build the dashboard of findings, and the files for CI",
        {
            "runs": {"metavar": "RUN", "nargs": "*", "help": "a run, or a folder of runs (default: reports/runs)"},
            "--out": {"metavar": "DIR", "default": "reports", "help": "keeps the history too (default: reports)"},
            "--forget": {"action": "append", "metavar": "IMPORTER", "help": "it is gone for good; repeats"},
            "--include-models": {"action": "store_true", "help": "put your own cases' models, names and values in"},
            "--allow-gaps": {"action": "store_true", "help": "warn of what is missing, but exit 0"},
        },
    ),
    "baseline": (
        "accept a run's verdicts as expected",
        {
            "run": {"metavar": "RUN", "help": "a run, or a folder of its shards"},
            "--baseline": {"metavar": "PATH", "help": "default: the environment's file in reports/baselines"},
            "--forget": {"action": "append", "metavar": "IMPORTER", "help": "drop it from the baseline; repeats"},
            "--unstable": {"metavar": "REASON", "help": "let the chosen changes vary, and accept nothing else"},
            "--this-cpu": {"action": "store_true", "help": "accept the changes for the run's class of CPU alone"},
            "--case": {"action": "append", "metavar": "GLOB", "help": "only these cases of the run; repeats"},
            "--importer": {"action": "append", "metavar": "NAME", "help": "only this importer of the run; repeats"},
            "--history": {"metavar": "DIR", "help": "whose better verdicts to overrule (default: reports/history)"},
        },
    ),
}


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="onnx-conformance",
        description="A conformance test suite for ONNX importers.",
        epilog="Exit status: 0 all as expected; 1 failures or changes; 2 bad usage or a fault of the suite.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, (summary, options) in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        command.register("action", None, Once)
        for flag, settings in with_path_types(options).items():
            command.add_argument(flag, **settings)
    return parser


def _command(name: str) -> ModuleType:
    """Imports a command, without two costs of a tenth of a second each.

    The garbage collector need never look at what imports make. And NumPy's BLAS would start a thread for each core,
    which spins while a worker starts. Its variable is gone again before a worker can inherit it.
    """
    is_unset = _BLAS_THREADS not in os.environ
    os.environ.setdefault(_BLAS_THREADS, "1")
    gc.disable()
    try:
        return importlib.import_module(f"{__name__}.{name}_command")
    finally:
        gc.freeze()
        gc.enable()
        if is_unset:
            del os.environ[_BLAS_THREADS]


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    atexit.register(gc.freeze)  # The last collections would spend a tenth of a second on memory that goes anyway.
    with guarded_streams():
        return exit_status(lambda: _command(options.command).main(options))
