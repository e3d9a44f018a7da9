"""The table of known bugs in docs/corpus.md is true."""

import re
import sys
from contextlib import closing

import pytest
from paths import ROOT

from conformance import environments
from conformance.core.case import TIERS
from conformance.core.description import Limits
from conformance.corpus.selection import entries_of, families_of
from conformance.environments import definition
from conformance.judging.evidence import stated_only
from conformance.judging.session import ImporterSession

PAGE = (ROOT / "docs" / "corpus.md").read_text(encoding="utf-8")
ROW = r"^\| \[.*\) \| `(\w+)` ([\w.]+) \| `([\w-]+)` \| `(\S+)` \| `(\w+)` \| `([\w-]+)`: (.*) \|$"
ROWS = re.findall(ROW, PAGE.partition("## Known bugs")[2], re.MULTILINE)


def entries(case_id, tier):
    [family] = [family for family in families_of(None).values() if case_id.startswith(family.prefix)]
    return [entry for entry in entries_of(family, tier) if entry.id == case_id]


def test_each_case_is_in_its_tier_and_at_least_14_are_in_pr():
    assert len(ROWS) == 17
    for _, release, environment, case_id, tier, _, _ in ROWS:
        assert next(each for each in TIERS if entries(case_id, each)) == tier, case_id
        assert any(f"=={release}" in pin for pin in definition.load(environment).pins)
    assert sum(row[4] != "full" for row in ROWS) >= 14


@pytest.mark.environment
@pytest.mark.skipif(sys.platform != "linux", reason="needs a Linux host")
@pytest.mark.parametrize("importer", sorted({row[0] for row in ROWS if row[2] == "linux"}))
def test_the_bugs_of_the_newest_releases_show(importer):
    with closing(ImporterSession(environments.resolve("linux", None), importer, importer, Limits())) as session:
        for *_, case_id, tier, verdict, shown in [row for row in ROWS if (row[0], row[2]) == (importer, "linux")]:
            case = entries(case_id, tier)[0].build()
            result = session.judge(case, stated_only(case))
            assert result.verdict == verdict, case_id
            for quoted in re.findall(r'"(.*?)"', shown):
                assert quoted in result.message, case_id
