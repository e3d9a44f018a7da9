"""`list`: one case id a line."""

import gc
from argparse import Namespace

from conformance.core.project import with_defaults
from conformance.corpus.selection import select, selection_of


def main(options: Namespace) -> int:
    gc.set_threshold(100_000)  # A tier is many small objects that all stay, so frequent collections find nothing.
    if options.finding:  # Reading runs needs much that listing does not.
        from conformance.debugging.debug.choosing import with_cases_of_finding

        options = with_cases_of_finding(options)
    print(
        "\n".join(entry.id for chosen in select(selection_of(with_defaults(options))) for entry in chosen.entries),
        flush=True,
    )
    return 0
