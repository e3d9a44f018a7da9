"""Renews cases/index.zip. Only the families whose sources have changed are planned again."""

import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from conformance.core.case import TIERS
from conformance.core.errors import exit_status
from conformance.core.progress import Progress
from conformance.corpus import catalogue, definitions, index
from conformance.corpus.selection import entries_of


def _ids(family: catalogue.Listed) -> dict[str, list[str]]:
    return {tier: [entry.id for entry in entries_of(family, tier)] for tier in TIERS}


def renew(folder: Path) -> int:
    listed = catalogue.listed_in(folder)
    files = {family.sources: folder / family.file for family in listed}
    content: dict[tuple[str, str], Any] = {
        (sources, index.FAMILIES): catalogue.families_in(file) for sources, file in files.items()
    }
    with ProcessPoolExecutor() as pool:
        planned = pool.map(_ids, listed)  # This forks, so it comes before the thread that shows progress.
        with Progress("families planned", len(listed)) as progress:
            for done, (family, ids) in enumerate(zip(listed, planned, strict=True), start=1):
                content[family.sources, f"ids/{family.name}"] = ids
                progress.update(done)
    index.write(folder, content)
    print(f"{folder / index.FILE} has the ids of {len(listed)} families")
    return 0


if __name__ == "__main__":
    sys.exit(exit_status(lambda: renew(definitions.bundled_folder())))
