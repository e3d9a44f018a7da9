"""The benchmarks are too slow to run here, but each must start, and have its figures in the docs."""

import subprocess
import sys

import pytest
from paths import ROOT


@pytest.mark.parametrize("script", sorted((ROOT / "benchmarks").glob("[a-z]*.py")), ids=lambda script: script.name)
def test_a_benchmark_has_help_and_is_documented(script):
    done = subprocess.run([sys.executable, script, "--help"], capture_output=True, text=True)
    assert done.stdout.startswith(f"usage: {script.name}"), done.stderr
    assert f"`{script.name}" in (ROOT / "docs" / "measurements.md").read_text(encoding="utf-8")
