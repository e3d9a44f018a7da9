"""The ids and digests of the released cases do not move.

A case that had to be corrected gets a new digest. Then replace its family's line in `fingerprints.txt` with the one
that this test prints, and say why in the commit.
"""

import hashlib

import pytest
from paths import RELEASED

from conformance.corpus.selection import families_of

LINES = {line.split()[0]: line for line in (RELEASED / "fingerprints.txt").read_text(encoding="utf-8").splitlines()}


@pytest.mark.parametrize("family", LINES)
def test_a_family_keeps_its_ids_and_digests(family):
    cases = sorted(f"{entry.id} {entry.build().digest}\n" for entry in families_of(None)[family].entries("full"))
    assert f"{family} {len(cases)} {hashlib.sha256(''.join(cases).encode()).hexdigest()[:16]}" == LINES[family]
