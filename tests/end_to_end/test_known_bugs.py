"""Each public bug in `known_bugs.toml` is hit by its case."""

import sys
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from conformance import environments
from conformance.core.case import TIERS
from conformance.core.description import Limits
from conformance.corpus.selection import entries_of, families_of
from conformance.environments import definition
from conformance.judging.evidence import stated_only
from conformance.judging.session import ImporterSession

BUGS = tomllib.loads(Path(__file__).with_name("known_bugs.toml").read_text(encoding="utf-8"))["bug"]
NEWEST = [bug for bug in BUGS if bug["environment"] == "linux"]


def entries(case_id, tier):
    [family] = [family for family in families_of(None).values() if case_id.startswith(family.prefix)]
    return [entry for entry in entries_of(family, tier) if entry.id == case_id]


def test_each_case_is_in_its_tier_and_at_least_21_are_in_pr():
    assert len(BUGS) == 22
    for bug in BUGS:
        assert next(each for each in TIERS if entries(bug["case"], each)) == bug["tier"], bug["case"]
        assert any(f"=={bug['release']}" in pin for pin in definition.load(bug["environment"]).pins)
    assert sum(bug["tier"] != "full" for bug in BUGS) >= 21


@pytest.mark.environment
@pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")
@pytest.mark.parametrize("importer", sorted({bug["importer"] for bug in NEWEST}))
def test_the_bugs_of_the_newest_releases_show(importer):
    with closing(ImporterSession(environments.resolve("linux", None), importer, importer, Limits())) as session:
        for bug in (bug for bug in NEWEST if bug["importer"] == importer):
            case = entries(bug["case"], bug["tier"])[0].build()
            result = session.judge(case, stated_only(case))
            assert result.verdict == bug["verdict"], case.id
            for quoted in bug.get("message_has", []):
                assert quoted in result.message, case.id
