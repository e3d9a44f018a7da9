"""`run`: a thin front to pytest."""

import os
from argparse import Namespace
from pathlib import Path

import pytest

from conformance.errors import SuiteError
from conformance.options import RUN, SELECTION


def main(options: Namespace) -> int:
    if options.n != "auto" and not options.n.isdecimal():
        raise SuiteError(f"-n {options.n}: expected a number or 'auto'")
    # The settings, conftest files and plugins of whatever project we run in must not take part.
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    for name in ("PYTEST_ADDOPTS", "PYTEST_PLUGINS"):
        os.environ.pop(name, None)
    arguments = ["-c", str(Path(__file__).with_name("pytest.ini")), "--noconftest", "--conformance"]
    arguments += ["--case-progress", "-n", "0" if options.n == "1" else options.n]
    for flag in SELECTION | RUN:
        value = getattr(options, flag[2:].replace("-", "_"))
        if value is True:
            arguments.append(flag)
        elif value is not None and value is not False:
            arguments += [f"{flag}={item}" for item in (value if isinstance(value, list) else [value])]
    return min(int(pytest.main(arguments)), 2)
