"""Builds an environment in the cache: an interpreter, the pinned packages and their bytecode."""

import sys
import time
from importlib import metadata
from pathlib import Path

from conformance.core.errors import SuiteError
from conformance.core.progress import Progress
from conformance.core.storage import cache_dir
from conformance.environments import host, resolver, steps, wine
from conformance.environments.definition import Definition, package
from conformance.environments.target import Target


def ensure(definition: Definition) -> Target:
    """Returns the target for a definition, and builds it first if the cache lacks it."""
    kind = host.kind(definition)
    if not definition.pins:
        definition = resolver.of_the_day(definition)
    folder = cache_dir() / "environments" / f"{definition.system}-{definition.digest}"
    python = folder / ("python/python.exe" if definition.system == "windows" else "venv/bin/python")
    command: tuple[str, ...] = (str(python),)
    variables = {"PYTHONNOUSERSITE": "1", "PYTHONIOENCODING": "utf-8"}
    if kind == "wine":
        loader, for_wine = wine.prepare()
        command, variables = (loader, *command), variables | for_wine

    unavailable = definition.unavailable.get(kind, {})
    importers = definition.importers
    if importers is not None:
        importers = tuple(name for name in importers if name not in unavailable)
    target = Target(definition.name, command, variables, kind == "wine", importers, unavailable)
    steps.build_once(folder, lambda: _fill(definition, folder, target), needs=python)
    if target.emulated:
        wine.skip_tvm_stack_walks(python.parent / "Lib" / "site-packages")
    return target


def _fill(definition: Definition, folder: Path, target: Target) -> None:
    started = time.monotonic()
    steps.say(f"{definition.name}: building in {folder}")
    if definition.system == "windows":
        # There is no venv, since its python.exe is a launcher that would stand between driver and worker.
        home = _fetch_python(definition, folder)
        if target.emulated:
            # WMI is off under Wine. Each query by `platform` would take 2 s to find that out.
            (home / "DLLs" / "_wmi.pyd").unlink(missing_ok=True)
        site = home / "Lib" / "site-packages"
        place = ["--target", str(site), "--python", sys.executable, "--python-version", definition.python]
        place += ["--python-platform", resolver.PLATFORMS["windows"]]
    else:
        site = _make_venv(definition, folder) / "lib" / f"python{definition.python}" / "site-packages"
        place = ["--python", target.command[0]]
    _install(definition, folder, place)
    _check_closure(definition, site)
    _compile(definition, folder, target)
    steps.say(f"{definition.name}: ready after {time.monotonic() - started:.0f} s")


def _fetch_python(definition: Definition, folder: Path) -> Path:
    steps.say(f"{definition.name}: fetching Python {definition.python} from conda-forge")
    prefix, script = folder / "python", Path(__file__).with_name("fetch_python.py")
    steps.run(
        f"get Python {definition.python} for '{definition.name}' from conda-forge",
        [sys.executable, "-P", script, definition.python, definition.system, prefix, cache_dir() / "conda"],
        folder,
    )
    return prefix


def _make_venv(definition: Definition, folder: Path) -> Path:
    base: str | Path = sys.executable
    if definition.python != f"{sys.version_info.major}.{sys.version_info.minor}":
        search = steps.uv("python", "find", "--system", "--no-project", f"cpython@{definition.python}")
        base = steps.attempt(search, folder).stdout.strip() or _fetch_python(definition, folder) / "bin/python"
    venv = folder / "venv"
    steps.run(f"create '{definition.name}'", steps.uv("venv", "-q", "--no-project", "--python", base, venv), folder)
    return venv


def _install(definition: Definition, folder: Path, place: list[str]) -> None:
    steps.say(f"{definition.name}: installing the pinned packages")
    (folder / "pins.txt").write_text("\n".join(definition.pins) + "\n", encoding="utf-8")
    command = steps.uv("pip", "install", "-q", "--only-binary", ":all:", "-r", "pins.txt", *place)
    steps.run(f"install the packages of '{definition.name}'", command, folder)


def _check_closure(definition: Definition, site: Path) -> None:
    """Refuses pins that leave a dependency free: the same file would give other versions tomorrow."""
    pinned = {package(pin) for pin in definition.pins}
    installed = (
        f"{package(found.name)}=={found.version}"
        for found in map(metadata.Distribution.at, site.glob("*.dist-info"))
        # What conda-forge's interpreter brings along is not a dependency.
        if (found.read_text("INSTALLER") or "").strip() == "uv"
    )
    if loose := sorted(pin for pin in installed if package(pin) not in pinned):
        raise SuiteError(f"the pins of '{definition.name}' leave dependencies out. Add: {' '.join(loose)}")


def _compile(definition: Definition, folder: Path, target: Target) -> None:
    steps.say(f"{target.name}: compiling bytecode")
    wine.wake(target)
    # No worker loads the thousands of files of tests, and only onnxslim those of sympy.
    needs_sympy = "onnxslim" in map(package, definition.pins)
    unused = rf"\W(tests?{'' if needs_sympy else '|sympy'})[\\/]"
    # Packages ship templates that do not compile, so only a failure of the interpreter itself counts.
    script = f"import compileall, re; compileall.compile_dir('.', quiet=2, rx=re.compile({unused!r}))"
    with Progress(f"{target.name}: compiling bytecode"):
        result = steps.attempt([*target.command, "-I", "-c", script], folder, target.variables)
    if result.returncode:
        raise steps.failure(f"start the Python of '{target.name}'", result)
