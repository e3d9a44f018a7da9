"""`run`: a thin front to pytest."""

import os
from argparse import Namespace
from pathlib import Path

import pytest

import conformance.running.job_runner  # noqa: F401  The plugin needs it, and here it is loaded faster.
from conformance.cli.options import RUN, SELECTION, for_plugin
from conformance.core.errors import SuiteError


def main(options: Namespace) -> int:
    if options.n != "auto" and not options.n.isdecimal():
        raise SuiteError(f"-n {options.n}: expected a number or 'auto'")
    if options.tx and options.n != "auto":
        raise SuiteError("-n and --tx each choose the processes: for N local ones as well, add --tx N*popen")
    # The settings, conftest files and plugins of whatever project we run in must not take part.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    arguments = ["-c", str(Path(__file__).with_name("pytest.ini")), "--noconftest", "--conformance"]
    arguments += ["--conformance-progress", *for_plugin(options, SELECTION | RUN)]
    arguments += ["--exitfirst"] if options.exitfirst else []
    if options.tx:
        arguments += ["--dist=load", *(f"--tx={spec}" for spec in options.tx)]
    else:
        arguments += ["-n", "0" if options.n == "1" else options.n]
    return min(int(pytest.main(arguments)), 2)
