"""A script that installs CPython from conda-forge: fetch_python.py VERSION SYSTEM PREFIX CACHE

py-rattler can crash while the interpreter shuts down, so it gets a process of its own that skips shutdown.
"""

import asyncio
import os
import sys
from pathlib import Path

import rattler


async def fetch(version: str, system: str, prefix: Path, cache: Path) -> None:
    if system == "windows":
        subdir = rattler.Subdir("win-64")
        name, release = rattler.PackageName("__win"), rattler.Version("10")
        host = [rattler.GenericVirtualPackage(name, release, rattler.BuildString("0"))]
    else:
        subdir = rattler.Subdir.current()
        host = [found.into_generic() for found in rattler.VirtualPackage.detect()]
    records = await rattler.solve(
        ["conda-forge"],
        # The build string rules out PyPy and the free-threaded and debug builds.
        [f"python[version='{version}.*', build='^(?!.*debug).*_(cpython|cp3[0-9]+)$']"],
        gateway=rattler.Gateway(cache_dir=cache / "repodata"),
        platforms=[subdir, "noarch"],
        virtual_packages=host,
    )
    await rattler.install(records, prefix, cache_dir=cache / "pkgs", platform=subdir, show_progress=False)


if __name__ == "__main__":
    status = 0
    try:
        asyncio.run(fetch(sys.argv[1], sys.argv[2], Path(sys.argv[3]), Path(sys.argv[4])))
    except Exception as error:
        print(error, file=sys.stderr, flush=True)
        status = 1
    os._exit(status)
