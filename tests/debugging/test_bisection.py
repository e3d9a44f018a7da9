"""The search over an importer's releases."""

import pytest

from conformance.debugging.debug.bisection import changes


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
