"""Builds an environment in the cache: an interpreter, the pinned packages and their bytecode."""

import sys
import tempfile
import time
from importlib import metadata
from pathlib import Path

from conformance.core.errors import SuiteError
from conformance.core.platform import Platform, Via
from conformance.core.progress import Progress
from conformance.core.storage import cache_dir
from conformance.environments import conda, host, qemu, resolver, steps, wine
from conformance.environments.definition import Definition, package
from conformance.environments.target import Target


def ensure(definition: Definition) -> Target:
    """Returns the target for a definition, and builds it first if the cache lacks it."""
    platform = host.platform_of(definition)
    if not definition.pins:
        definition = resolver.of_the_day(definition)
    folder = cache_dir() / "environments" / f"{definition.system}-{definition.digest}"
    if definition.system == "windows":
        python, site = folder / "python/python.exe", folder / "python/Lib/site-packages"
    else:
        home = folder / ("python" if platform.via is Via.QEMU else "venv")
        python, site = home / "bin/python", home / f"lib/python{definition.python}/site-packages"
    emulator: tuple[str, ...] = ()
    variables = {"PYTHONNOUSERSITE": "1", "PYTHONIOENCODING": "utf-8"}
    if platform.via is Via.WINE:
        loader, for_wine = wine.prepare()
        emulator, variables = (loader,), variables | for_wine
    elif platform.via is Via.QEMU:
        emulator = qemu.prepare(platform)[1]

    unavailable = definition.unavailable.get(platform.via, {})
    importers = definition.importers
    if importers is not None:
        importers = tuple(name for name in importers if name not in unavailable)
    target = Target(definition.name, (*emulator, str(python)), variables, platform, importers, unavailable, site)
    steps.build_once(folder, lambda: _fill(definition, folder, target, site), needs=python)
    if target.under_wine:
        wine.skip_tvm_stack_walks(site)
    return target


def _fill(definition: Definition, folder: Path, target: Target, site: Path) -> None:
    started = time.monotonic()
    steps.say(f"{definition.name}: building in {folder}")
    if definition.system == "windows" or target.platform.is_emulated:
        # There is no venv: uv cannot start this interpreter, and a venv's python.exe is only a launcher.
        home = _fetch_python(definition, folder, target.platform)
        if target.under_wine:
            # WMI is off under Wine. Each query by `platform` would take 2 s to find that out.
            (home / "DLLs" / "_wmi.pyd").unlink(missing_ok=True)
        place = ["--target", str(site), "--python", sys.executable, *resolver.for_platform(definition)]
    else:
        _make_venv(definition, folder)
        place = ["--python", target.command[-1]]
    _install(definition, folder, place)
    _check_closure(definition, site)
    _compile(definition, folder, target)
    steps.say(f"{definition.name}: ready after {time.monotonic() - started:.0f} s")


def _fetch_python(definition: Definition, folder: Path, platform: Platform) -> Path:
    steps.say(f"{definition.name}: fetching Python {definition.python} from conda-forge")
    # The build string rules out PyPy and the free-threaded and debug builds.
    specs = [f"python[version='{definition.python}.*', build='^(?!.*debug).*_(cpython|cp3[0-9]+)$']"]
    specs += ["libstdcxx"] * (platform.via is Via.QEMU)  # Wheels count on the system for it.
    conda.install(f"Python {definition.python} for '{definition.name}'", specs, platform, folder / "python")
    return folder / "python"


def _native_python(definition: Definition, folder: Path) -> str | Path:
    """Returns an interpreter of the definition's version for this host. It is fetched into the folder if need be."""
    if definition.python == f"{sys.version_info.major}.{sys.version_info.minor}":
        return sys.executable
    search = steps.uv("python", "find", "--system", "--no-project", f"cpython@{definition.python}")
    found = steps.attempt(search, folder).stdout.strip()
    return found or _fetch_python(definition, folder, host.own_platform()) / "bin/python"


def _make_venv(definition: Definition, folder: Path) -> None:
    base, venv = _native_python(definition, folder), folder / "venv"
    steps.run(f"create '{definition.name}'", steps.uv("venv", "-q", "--no-project", "--python", base, venv), folder)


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
        if target.platform.via is Via.QEMU:  # Bytecode is the same on every CPU, and QEMU would take minutes.
            with tempfile.TemporaryDirectory(dir=folder) as spare:
                steps.attempt([_native_python(definition, Path(spare)), "-I", "-c", script], folder / "python")
            script = "pass"
        result = steps.attempt([*target.command, "-I", "-c", script], folder, target.variables)
    if result.returncode:
        raise steps.failure(f"start the Python of '{target.name}'", result)
