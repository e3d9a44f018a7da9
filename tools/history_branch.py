"""Keeps the dashboard's history in a git branch, for hosts that keep no disk between nights."""

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conformance.core.errors import SuiteError

NAME = "nightly-history"
_REF = f"refs/heads/{NAME}"
_AUTHOR = ("-c", "user.name=nightly", "-c", "user.email=nightly@example.invalid")


@contextmanager
def kept(folder: Path) -> Iterator[None]:
    """Fill the folder from the branch, and push it back if the block ends well.

    The branch has a single commit, since the files are compressed and would grow the repository by their whole size.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        # An index and a work tree of its own leave the checkout as it is.
        variables = {"GIT_INDEX_FILE": str(Path(scratch, "index")), "GIT_WORK_TREE": str(folder.resolve())}

        def git(*arguments: str) -> str:
            command = ["git", *_AUTHOR, *arguments]
            done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise SuiteError(f"cannot keep the history in '{NAME}': git: {' '.join(done.stderr.split())}")
            return done.stdout.strip()

        last = ""
        if git("ls-remote", "origin", _REF):
            git("fetch", "origin", _REF)
            last = git("rev-parse", "FETCH_HEAD")
            git("read-tree", "--reset", "-u", last)
        yield
        git("add", "--all", "--force")
        commit = git("commit-tree", "-m", "Keep the nightly's history", git("write-tree"))
        git("push", f"--force-with-lease={_REF}:{last}", "origin", f"{commit}:{_REF}")
