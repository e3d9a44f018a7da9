"""The ids and digests of the released cases do not move.

A line of `fingerprints.txt` has a family, the number of its released cases, their hash, and the labels that were added
since. A case with such a label in its id is left out, so a family that grows needs only the new label on its line.
`ENGINE_LABELS` matches those that the operator engine has added to any operator.

A case that had to be corrected gets a new digest. Then replace the hash with the one that this test prints, and say why
in the commit.
"""

import hashlib
import re

import pytest
from paths import RELEASED

from conformance.corpus.selection import families_of

LINES = [line.split() for line in (RELEASED / "fingerprints.txt").read_text(encoding="utf-8").splitlines()]
ENGINE_LABELS = re.compile(
    r"^[A-Z].*-(allnamed|rerun|pairwise|joint|widerange|batch0|(operand|past|around|tuned|outputs)\d+)(-|$)"
)


@pytest.mark.parametrize("line", LINES, ids=lambda line: line[0])
def test_a_family_keeps_its_ids_and_digests(line):
    family, count, released_hash, *added = line
    released = [e for e in families_of(None)[family].entries("full") if not set(re.split("[/-]", e.id)) & set(added)]
    cases = sorted(f"{e.id} {e.build().digest}\n" for e in released if not ENGINE_LABELS.match(e.id))
    assert (len(cases), hashlib.sha256("".join(cases).encode()).hexdigest()[:16]) == (int(count), released_hash)
