"""Which environments this machine can run."""

import platform
import sys

from conformance.core.errors import SuiteError
from conformance.environments.definition import SYSTEMS, Definition

_CPUS = {"x86_64": "x86-64", "amd64": "x86-64", "aarch64": "ARM64", "arm64": "ARM64"}


def system() -> str:
    return {"win32": "windows", "darwin": "macos"}.get(sys.platform, sys.platform)


def kind(definition: Definition) -> str:
    """Returns how the environment runs here: `native` or `wine`."""
    cpus: tuple[str, ...]
    here, cpu = system(), platform.machine()
    if definition.system == here:
        kind, cpus = "native", ("x86-64", "ARM64")
    elif (definition.system, here) == ("windows", "linux"):
        kind, cpus = "wine", ("x86-64",)
    else:
        hosts = SYSTEMS[definition.system] + (", or Linux with Wine" if definition.system == "windows" else "")
        raise SuiteError(f"environment '{definition.name}' needs {hosts}, and this host runs {SYSTEMS.get(here, here)}")
    if _CPUS.get(cpu.lower()) not in cpus:
        raise SuiteError(f"environment '{definition.name}' needs an {' or '.join(cpus)} CPU, not {cpu}")
    return kind
