"""Interpreters that the user owns. They are found here, and never changed."""

import os
import re
import shutil
from pathlib import Path

from conformance.core.errors import SuiteError
from conformance.environments.target import Target

_INSIDE_FOLDER = ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe")


def find(python: str) -> Target:
    """Returns the target for a path, a name on PATH or a venv folder."""
    # Symlinks stay: a venv's interpreter links to one that lacks the venv's packages.
    path = Path(os.path.abspath(_locate(os.path.expanduser(python))))
    home = path.parent.parent if path.parent.name in ("bin", "Scripts") else path.parent
    # Without this, importing a package would write bytecode into the user's environment.
    return Target(f"local-{home.name or path.stem}", (str(path),), {"PYTHONDONTWRITEBYTECODE": "1"})


def _locate(python: str) -> str:
    """A folder hides a program on PATH, such as `env`, unless that is a Python and the folder holds none."""
    inside = (os.path.join(python, name) for name in _INSIDE_FOLDER)
    on_path = [python] if re.match(r"(?i)py", python) or not os.path.isdir(python) else []
    for candidate in (*inside, *on_path):
        if found := shutil.which(candidate):
            return found
    if os.path.isdir(python):
        raise SuiteError(f"--python: the folder '{python}' holds no interpreter")
    if os.path.exists(python):
        raise SuiteError(f"--python: '{python}' is not an executable file or a name on PATH")
    raise SuiteError(f"--python: '{python}' does not exist and is not on PATH")
