"""The bundled environments, and the script that refreshes their pins."""

import configparser
import re
import sys
import zipfile
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from paths import ROOT

from conformance.core.errors import SuiteError
from conformance.environments import definition, names, resolve, resolver
from tools import pins

PINNED = [name for name in names() if definition.load(name).pins]


def versions(name):
    return dict(pin.split("==") for pin in definition.load(name).pins)


def test_each_environment_has_a_tox_env_for_the_hosts_that_run_it():
    tox = configparser.ConfigParser()
    tox.read(ROOT / "tox.ini")
    groups = [match for section in tox if (match := re.fullmatch(r"testenv:py-\{(.*)\}", section))]
    platforms = {name: tox[group[0]]["platform"] for group in groups for name in group[1].split(",")}
    hosts = {"linux": "linux", "windows": "linux|win32", "macos": "darwin"}
    assert platforms == {name: hosts[definition.load(f"py-{name}").system] for name in names()}


@pytest.mark.parametrize("name", PINNED)
def test_pins_are_what_their_file_wants(name):
    wants = [Requirement(want) for want in definition.load(name).wants]
    assert wants and all(versions(name)[want.name] in want.specifier for want in wants)


@pytest.mark.parametrize("name", [name for name in PINNED if name.endswith("windows")])
def test_windows_has_the_versions_of_its_linux_twin(name):
    twin = name.replace("windows", "linux")
    windows, linux = definition.load(name), definition.load(twin)
    assert (windows.python, windows.importers, windows.wants) == (linux.python, linux.importers, linux.wants)
    assert versions(twin).items() <= versions(name).items()


@pytest.mark.parametrize("name", [name for name in PINNED if name.startswith("onnx")])
def test_an_onnx_environment_has_that_onnx_and_the_tvm_of_linux(name):
    assert versions(name)["onnx"].startswith(name.removeprefix("onnx").partition("-")[0] + ".")
    has_tvm = "tvm" in definition.load(name).importers
    assert versions(name).get("apache-tvm") == (versions("linux")["apache-tvm"] if has_tvm else None)


@pytest.fixture
def release(tmp_path, monkeypatch, not_under_wine):
    """Publishes a wheel in a folder, which is all that uv can see."""
    wheels = tmp_path / "wheels"
    wheels.mkdir()
    (tmp_path / "uv.toml").write_text(f"no-index = true\nfind-links = ['{wheels}']\n", encoding="utf-8")
    monkeypatch.setenv("UV_CONFIG_FILE", str(tmp_path / "uv.toml"))
    monkeypatch.setenv("UV_NO_CACHE", "1")
    monkeypatch.setenv("ONNX_CONFORMANCE_CACHE", str(tmp_path / "cache"))

    def publish(name, version, *needs, platform="any"):
        about = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {n}" for n in needs)]
        with zipfile.ZipFile(wheels / f"{name}-{version}-py3-none-{platform}.whl", "w") as wheel:
            files = {"METADATA": "\n".join(about), "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true", "RECORD": ""}
            for file, content in files.items():
                wheel.writestr(f"{name}-{version}.dist-info/{file}", content)

    return publish


def pins_file(folder, name, wants, *lines):
    path = folder / f"{name}.txt"
    path.write_text("\n".join([f"# python: 3.{sys.version_info.minor}", f"# wants: {wants}", *lines]), encoding="utf-8")
    return path


def test_refresh_takes_the_newest_allowed_closure_and_keeps_comments(tmp_path, release, capsys):
    for version in ("1.0", "1.1", "2.0"):
        release("runtime", version, "helper", "console; sys_platform == 'win32'")
    release("helper", "3.0")
    release("console", "4.0")
    linux = pins_file(tmp_path, "my-linux", "runtime<2", "# a remark", "runtime==1.0", "gone==1.0")
    windows = pins_file(tmp_path, "my-windows", "runtime")
    assert pins.main([str(windows), str(linux)]) == 0
    assert definition.read(linux).pins == ("helper==3.0", "runtime==1.1")
    assert definition.read(windows).pins == ("console==4.0", "helper==3.0", "runtime==1.1")
    assert "# a remark" in linux.read_text(encoding="utf-8")
    assert "- runtime==1.0\n  - gone==1.0\n  + helper==3.0" in capsys.readouterr().out
    assert pins.refresh(linux) == "up to date"


def test_a_release_without_a_windows_wheel_does_not_part_the_twins_unnoticed(tmp_path, release, capsys):
    release("runtime", "1.0")
    release("runtime", "2.0", platform="manylinux_2_17_x86_64")
    linux, windows = (pins_file(tmp_path, f"my-{os}", "runtime", "runtime==1.0") for os in ("linux", "windows"))
    before = windows.read_bytes()
    assert pins.main([str(linux), str(windows)]) == 2
    assert re.fullmatch(r"error: cannot choose the versions for 'my-windows': .*runtime.*\n", capsys.readouterr().err)
    assert windows.read_bytes() == before


def test_refresh_of_requirements_keeps_dev_to_the_drivers_versions(tmp_path, release, monkeypatch):
    for version in ("1.0", "2.0"):
        release("shared", version)
    release("linter", "1.0", "shared", "console; os_name == 'nt'")
    release("console", "4.0")
    (tmp_path / "pyproject.toml").write_text('[project]\nrequires-python = ">=3.11"\ndependencies = ["shared<2"]')
    (folder := tmp_path / "requirements").mkdir()
    (folder / "driver.txt").write_text("shared==0.1\n")
    (folder / "dev.txt").write_text("# wants: linter\n")
    monkeypatch.setattr(pins, "ROOT", tmp_path)
    assert pins.main(["dev", "driver"]) == 0
    assert pins.pins_in(folder / "dev.txt") == ["console==4.0 ; os_name == 'nt'", "linter==1.0", "shared==1.0"]


def test_refresh_covers_every_file_with_pins_and_never_pins_upstream(capsys):
    assert {path.stem for path in pins.files([])} == {*PINNED, *(path.stem for path in ROOT.glob("requirements/*.txt"))}
    assert set(names()) - set(PINNED) == {"upstream-linux"}
    assert pins.main(["upstream-linux"]) == pins.main(["linus"]) == 2
    assert re.search("unpinned on purpose.*Did you mean 'linux'", capsys.readouterr().err, re.DOTALL)


@pytest.mark.parametrize("wants", ["numpy < 2", "-e .", "onnx@file:///onnx.whl"])
def test_a_wish_is_a_plain_requirement(tmp_path, wants):
    with pytest.raises(SuiteError, match=r":2: .* is not a requirement without spaces"):
        definition.read(pins_file(tmp_path, "my-linux", wants))


def test_an_unpinned_environment_follows_releases_day_by_day(tmp_path, release, monkeypatch):
    unpinned = definition.read(pins_file(tmp_path, "my-linux", "runtime"))
    chosen = []
    for day, version in (("1", "1.0"), ("1", "2.0rc1"), ("2", "0.9")):
        release("runtime", version)
        monkeypatch.setenv("_ONNX_CONFORMANCE_DAY", day)
        chosen += resolver.of_the_day(unpinned).pins
    assert chosen == ["runtime==1.0", "runtime==1.0", "runtime==2.0rc1"]


@pytest.mark.environment
@pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")
def test_an_unpinned_environment_builds(tmp_path, release):
    release("runtime", "1.0")
    python = Path(resolve(str(pins_file(tmp_path, "my-linux", "runtime")), None).command[0])
    assert [path.name for path in python.parent.parent.rglob("*.dist-info")] == ["runtime-1.0.dist-info"]
