"""Where the tests find the checkout, their helpers and the files of the releases."""

from pathlib import Path

SUPPORT = Path(__file__).resolve().parent
ROOT = SUPPORT.parents[1]
RELEASED = ROOT / "tests" / "released"
