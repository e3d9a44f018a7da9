"""`list`: one case id a line."""

from argparse import Namespace

from conformance.corpus.selection import select, selection_of


def main(options: Namespace) -> int:
    print(
        "\n".join(entry.id for chosen in select(selection_of(options)) for entry in chosen.entries),
        flush=True,
    )
    return 0
