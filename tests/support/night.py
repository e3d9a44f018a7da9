"""Runs of `night_cases.py` that a test can hold at a case."""

import json
import sys
import time

import psutil
import pytest
from paths import SUPPORT

RUN = "reports/runs/local"
UNBROKEN = {f"{letter}/{number}": "pass" for letter in "abcd" for number in "12"} | {"b/1": "wrong-value"}
posix = pytest.mark.skipif(sys.platform == "win32", reason="signals and resource limits")
linux = pytest.mark.skipif(sys.platform != "linux", reason="forks")


def arguments(*more, adapters=("Held",)):
    importers = [f"--importer={SUPPORT / 'night_adapters.py'}:{adapter}" for adapter in adapters]
    return ["run", f"--cases={SUPPORT / 'night_cases.py'}", *importers, *more]


def verdicts(cli, folder=RUN, importer="Held"):
    """Read line by line, so that a doubled result shows."""
    rows = [json.loads(line) for line in (cli.folder / folder / "results.jsonl").read_text().splitlines()]
    found = [(row["case"], row["verdict"]) for row in rows if row["importer"] == importer]
    assert len(dict(found)) == len(found)
    return dict(found)


def wait_for(condition, driver):
    while not condition():
        assert driver.poll() is None, driver.communicate()
        time.sleep(0.05)


def held(cli, case, *more, place=None):
    """A run, and its worker that waits at the case."""
    place = place or cli.folder
    (place / f"hold-{case}").touch()
    driver = cli.start(*arguments(*more))
    wait_for((place / "held").exists, driver)
    return driver, psutil.Process(int((place / "held").read_text()))
