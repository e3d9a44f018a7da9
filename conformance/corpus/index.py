"""The index that ships with the bundled cases, which saves each host the minutes that it takes to find their ids.

It is a zip of JSON files, in one folder for each file of definitions. That folder is named by the hash of the file's
sources, so what is outdated is never found, and is planned anew.
"""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from conformance.core.storage import write_atomically

FILE, FAMILIES = "index.zip", "families"


@cache
def _opened(folder: Path) -> zipfile.ZipFile:
    return zipfile.ZipFile(io.BytesIO((folder / FILE).read_bytes()))


def look_up(folder: Path, sources: str, name: str) -> Any:
    """Returns a file's `FAMILIES`, or a family's ids by tier. It returns None if the index lacks them or is damaged."""
    with suppress(OSError, KeyError, zipfile.BadZipFile, zlib.error):
        return json.loads(_opened(folder).read(f"{sources}/{name}.json"))
    return None


def write(folder: Path, content: Mapping[tuple[str, str], Any]) -> None:
    """Writes the index that `look_up` reads. It holds no dates, so the same content gives the same bytes."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        for (sources, name), value in content.items():
            archive.writestr(zipfile.ZipInfo(f"{sources}/{name}.json"), json.dumps(value), zipfile.ZIP_DEFLATED, 9)
    write_atomically(folder / FILE, packed.getvalue())
    _opened.cache_clear()
