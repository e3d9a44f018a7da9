"""Runs the driver's unit tests on Windows CPython under Wine. Arguments go to pytest."""

import os
import subprocess
import sys
from pathlib import Path

from conformance.core.errors import SuiteError
from conformance.environments import build, definition, wake

ROOT = Path(__file__).resolve().parent.parent
HYPOTHESIS = {"hypothesis", "sortedcontainers"}


def pins(name: str) -> list[str]:
    lines = (ROOT / "requirements" / name).read_text(encoding="utf-8").splitlines()
    return [line for line in lines if line and not line.startswith("#")]


def main(arguments: list[str]) -> int:
    wanted = pins("driver.txt") + [pin for pin in pins("dev.txt") if definition.package(pin) in HYPOTHESIS]
    target = build.ensure(definition.Definition("driver-windows", definition.load("windows").python, (*wanted,)))
    variables = {
        **os.environ,
        **target.variables,
        "PYTHONPATH": target.path(ROOT),
        "ORT_DISABLE_TELEMETRY": "1",
        "CI": "true",
    }
    # A path of the host means something else to the Windows driver, which has its cache in the prefix.
    variables.pop("ONNX_CONFORMANCE_CACHE", None)
    command = [*target.command, "-u", "-m", "pytest", "-m", "not wine and not environment", *arguments]
    wake(target)
    # Python does not start under Wine when a standard stream is a regular file, so its output is relayed.
    with subprocess.Popen(
        command,
        cwd=ROOT,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    ) as process:
        assert process.stdout is not None
        while chunk := os.read(process.stdout.fileno(), 65536):
            sys.stdout.buffer.write(chunk)
            sys.stdout.buffer.flush()
    return process.returncode


if __name__ == "__main__":
    try:
        sys.exit(main(sys.argv[1:]))
    except SuiteError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
