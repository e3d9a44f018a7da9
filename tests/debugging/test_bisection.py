"""The search over an importer's releases."""

import os
import zipfile

import pytest

from conformance.debugging.debug.bisection import changes
from conformance.debugging.debug.releases import PublishedReleases
from conformance.environments import definition


def search(verdicts):
    """A release is a position in the text, and a dot is one that does not start."""
    tried = []

    def verdict_of(release):
        tried.append(release)
        return verdicts[int(release)].strip(".") or None

    found = changes([str(position) for position in range(len(verdicts))], verdict_of)
    assert len(tried) == len(set(tried))
    return [(int(old), int(new)) for old, new in found], len(tried)


@pytest.mark.parametrize(
    ("verdicts", "wanted"),
    [
        ("eeepppp", [(2, 3)]),
        ("..ee..pp.", [(3, 6)]),
        ("eeppww", [(1, 2), (3, 4)]),
        ("eepe", [(1, 2), (2, 3)]),
        ("eeee", []),
        (".e.", []),
        ("...", []),
    ],
)
def test_each_change_is_found_between_releases_that_work(verdicts, wanted):
    assert search(verdicts)[0] == wanted


def test_one_change_among_many_releases_takes_few_installations():
    assert search("e" * 41 + "p" * 23) == ([(40, 41)], 8)


@pytest.mark.usefixtures("not_under_wine")
def test_yanked_releases_are_listed_with_the_others(tmp_path, monkeypatch):
    versions, yanked = [f"1.{minor}" for minor in range(7, 15)], {"1.8", "1.10", "1.11", "1.12", "1.14"}
    (folder := tmp_path / "tract").mkdir()
    links = []
    for version in versions:
        with zipfile.ZipFile(folder / (name := f"tract-{version}-py3-none-any.whl"), "w") as wheel:
            wheel.writestr(
                f"tract-{version}.dist-info/METADATA", f"Metadata-Version: 2.1\nName: tract\nVersion: {version}\n"
            )
        links.append(f'<a href="{name}" {"data-yanked=broken" * (version in yanked)}>{name}</a>')
    (folder / "index.html").write_text("\n".join(links))
    for name in [name for name in os.environ if name.startswith("UV_") and "INDEX" in name]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("UV_DEFAULT_INDEX", tmp_path.as_uri())
    releases = PublishedReleases(definition.load("linux"), "tract")
    assert (releases.listed(None, None), releases.yanked) == (versions, yanked)
    assert releases.listed("1.10", "1.11") == ["1.10", "1.11"]
