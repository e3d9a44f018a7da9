"""Turns `--env` and `--python` into an interpreter that workers can be started in."""

import sys

from conformance.core.errors import SuiteError
from conformance.environments import build, definition, local
from conformance.environments.definition import names
from conformance.environments.target import Target
from conformance.environments.wine import wake

__all__ = ["Target", "names", "resolve", "wake"]


def resolve(env: str | None, python: str | None) -> Target:
    """Returns a pinned environment (built on first use), a user's interpreter, or else the current one."""
    if env is not None and python is not None:
        raise SuiteError("--env and --python each choose the interpreter: give only one of them")
    if env is not None:
        return build.ensure(definition.load(env))
    return Target("local", (sys.executable,)) if python is None else local.find(python)
