"""`list`: one case id a line."""

import gc
from argparse import Namespace

from conformance.corpus.selection import select, selection_of


def main(options: Namespace) -> int:
    gc.set_threshold(100_000)  # A tier is many small objects that all stay, so frequent collections find nothing.
    print(
        "\n".join(entry.id for chosen in select(selection_of(options)) for entry in chosen.entries),
        flush=True,
    )
    return 0
