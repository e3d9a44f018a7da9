"""Runs Windows programs in a Wine prefix of our own."""

import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from filelock import FileLock

from conformance.core.errors import SuiteError
from conformance.core.progress import Progress
from conformance.core.storage import cache_dir, write_atomically
from conformance.environments import steps
from conformance.environments.forwarding_dll import forwarding_dll
from conformance.environments.target import Target
from conformance.worker.system_packages import WINE, wine_programs

# Wine must not offer to download Mono and Gecko, show a crash dialog, or add to the user's desktop menu.
_UNATTENDED = "mscoree=d;mshtml=d;winedbg.exe=d;winemenubuilder.exe=d"
# Python's `platform` module and numpy call functions that Wine's WMI and C runtime lack.
_FOR_PYTHON = "wbemprox=d;ucrtbase=n;msvcp140=n;vcruntime140=n;vcruntime140_1=n"
# Wine would prefer its own DLL to the one from `skip_tvm_stack_walks`.
_FOR_TVM = "dbghelp=n,b"
# Wine asks this driver, which is another process, for the volume's serial number in each `stat` of a file.
_FOR_SPEED = "mountmgr.sys=d"
_STACK_WALKING = (
    "StackWalk64 SymCleanup SymFromAddr SymFunctionTableAccess64 SymGetLineFromAddr64 SymGetModuleBase64 SymInitialize "
    "SymRefreshModuleList SymSetOptions"
)


def prepare() -> tuple[str, dict[str, str]]:
    """Returns Wine's loader and the variables that Python needs under it. Creates the prefix on first use."""
    loader, server = _programs()
    answer = steps.attempt([loader, "--version"], Path("/"), {"WINEDEBUG": "-all"})
    if not (version := re.search(r"wine-[\w.-]+", answer.stdout)):
        raise SuiteError(f"{steps.failure('start Wine', answer)}. {WINE.advice()}")
    # Each version has its own prefix: Wine could not upgrade a prefix with Python's overrides in force.
    prefix = cache_dir() / version[0]
    variables = {
        "WINEPREFIX": str(prefix),
        "WINEARCH": "win64",
        "WINEDEBUG": "-all",
        "WINEDLLOVERRIDES": _UNATTENDED,
        "LC_ALL": "C.UTF-8",  # Wine decodes file names by the locale.
        "DISPLAY": "",
        "WAYLAND_DISPLAY": "",
    }

    def create() -> None:
        steps.say(f"creating a private Wine prefix in {prefix}")
        try:
            for arguments in (["wineboot", "-i"], ["winecfg", "-v", "win10"]):
                with Progress("creating the Wine prefix"):
                    status = _detached([loader, *arguments], variables)
                if status:
                    raise SuiteError(
                        f"cannot create the Wine prefix {prefix}: 'wine {' '.join(arguments)}' exited "
                        f"with {status}. It needs 64-bit Wine and 1 GB of free disk."
                    )
        except BaseException:
            # Ctrl-C does not reach the processes of this prefix, which would write into the next attempt.
            _detached([server, "--kill"], variables)
            raise
        finally:
            # The server writes the registry to disk when it ends.
            _detached([server, "--wait"], variables)

    steps.build_once(prefix, create, needs=prefix / "system.reg")
    # Rust's standard library, and so tract, takes random numbers from this DLL, which Wine 8 lacks.
    if not (dll := prefix / "drive_c/windows/system32/bcryptprimitives.dll").exists():
        write_atomically(dll, forwarding_dll(dll.name, ["ProcessPrng"], "advapi32.SystemFunction036"))
    return loader, {**variables, "WINEDLLOVERRIDES": f"{_UNATTENDED};{_FOR_PYTHON};{_FOR_TVM}"}


def skip_tvm_stack_walks(site_packages: Path) -> None:
    """Gives TVM a `dbghelp.dll` whose functions all return 0, which stands for failure.

    TVM walks the stack for each C++ exception, and throws hundreds while it starts. Wine takes 50 ms or more for a
    walk, which adds only Wine's own frames. The file and line of the throw do not come from it.
    """
    dll = site_packages / "tvm_ffi" / "lib" / "dbghelp.dll"
    if dll.parent.is_dir() and not dll.exists():
        write_atomically(dll, forwarding_dll(dll.name, _STACK_WALKING.split(), "kernel32.IsDebuggerPresent"))


def wake(target: Target) -> None:
    """Under Wine, starts its server and services, which would otherwise hold the next process's pipes open."""
    if not target.under_wine:
        return
    loader, server = _programs()
    variables = {**target.variables, "WINEDLLOVERRIDES": f"{_UNATTENDED};{_FOR_SPEED}"}
    with FileLock(f"{variables['WINEPREFIX']}.lock"):
        already_up = _detached([server, "-p120"], variables) != 0
        if not already_up:
            _detached([loader, "cmd", "/c", "exit"], variables)


def _programs() -> tuple[str, str]:
    if found := wine_programs():
        return found
    raise SuiteError(f"a Windows environment on Linux needs Wine, which is missing. {WINE.advice()}")


def _detached(command: Sequence[str], variables: Mapping[str, str]) -> int:
    """Runs a command whose children outlive it, and so must share none of our streams or signals."""
    null = subprocess.DEVNULL
    environment = {**os.environ, **variables}
    return subprocess.call(
        command, env=environment, cwd="/", stdin=null, stdout=null, stderr=null, start_new_session=True
    )
