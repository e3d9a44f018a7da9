"""A run whose results are copies of a stored run's, so that the controlling process meets a whole tier in minutes.

As a script, this takes the suite's arguments. As a pytest plugin, it replays the run that `REPLAYED_RUN` names.
"""

import os
import random
import sys
from collections import defaultdict
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from conformance.cli import main
from conformance.results import run
from conformance.results.details import CaseInfo, read_cases
from conformance.running.job import Batch
from conformance.running.job_runner import BatchResults, JobRunner


@cache
def _stored() -> tuple[run.Run, dict[str, dict[str, CaseInfo]]]:
    stored, by_family = run.read(Path(os.environ["REPLAYED_RUN"])), defaultdict[str, dict[str, CaseInfo]](dict)
    for info in read_cases(stored.folder):
        by_family[info.family][info.case] = by_family[""][info.case] = info
    return stored, by_family


def _replay(runner: JobRunner, batch: Batch, importer: str) -> BatchResults:
    """Gives each case its own stored result, or else that of another case of its family."""
    stored, by_family = _stored()
    known, draw = by_family.get(batch.family) or by_family[""], random.Random(batch.name)
    drawn = draw.choices([*known.values()], k=len(batch.ids))
    models = {case: known.get(case, other) for case, other in zip(batch.ids, drawn, strict=True)}
    results = [replace(stored.results[info.case, importer], case=case) for case, info in models.items()]
    is_first = importer == runner.job.about.importers[0]
    cases = "".join(replace(info, case=case).line() for case, info in models.items() if is_first)
    return BatchResults(importer, results, cases, "", "", {}, "")


if __name__ == "__main__":
    start = pytest.main
    pytest.main = lambda arguments: start([*arguments, "-p", "_replayed"])  # type: ignore[assignment, misc]
    sys.exit(main(sys.argv[1:]))
JobRunner.run = _replay  # type: ignore[assignment]
