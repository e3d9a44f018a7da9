"""Keeps the dashboard's history in a git branch, for hosts that keep no disk between nights."""

import os
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from conformance.core.errors import SuiteError

NAME = "nightly-history"
_REF = f"refs/heads/{NAME}"
_AUTHOR = ("-c", "user.name=nightly", "-c", "user.email=nightly@example.invalid")


Git = Callable[..., str]


@contextmanager
def _git_in(folder: Path) -> Iterator[Git]:
    """Gives git an index and a work tree of its own, which leaves the checkout as it is."""
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        variables = {"GIT_INDEX_FILE": str(Path(scratch, "index")), "GIT_WORK_TREE": str(folder.resolve())}

        def git(*arguments: str) -> str:
            command = ["git", *_AUTHOR, *arguments]
            done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, errors="replace")
            if done.returncode:
                raise SuiteError(f"cannot keep the history in '{NAME}': git: {' '.join(done.stderr.split())}")
            return done.stdout.strip()

        yield git


def fetch(folder: Path) -> str:
    """Fills the folder from the branch, and returns its commit, or the empty string if there is no branch yet."""
    with _git_in(folder) as git:
        if not git("ls-remote", "origin", _REF):
            return ""
        git("fetch", "origin", _REF)
        last = git("rev-parse", "FETCH_HEAD")
        git("read-tree", "--reset", "-u", last)
        return last


@contextmanager
def kept(folder: Path) -> Iterator[None]:
    """Fills the folder from the branch, and pushes it back if the block ends well.

    The branch has a single commit, since the files are compressed and would grow the repository by their whole size.
    """
    last = fetch(folder)
    yield
    with _git_in(folder) as git:
        git("add", "--all", "--force")
        commit = git("commit-tree", "-m", "Keep the nightly's history", git("write-tree"))
        git("push", f"--force-with-lease={_REF}:{last}", "origin", f"{commit}:{_REF}")
