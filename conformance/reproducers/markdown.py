"""Putting text from elsewhere into Markdown, where it must stay text."""

import re
from collections.abc import Iterable, Sequence

from conformance.core.text import printable

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;", "@": "@&#8203;"}
_ACTIVE = re.compile(r"[&<>\\`*\[\]|~#$!]|@(?=\w)|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|:(?=//)|(?<=www)\.")


def inline(text: str) -> str:
    """Returns the text for a heading, a list item or a table's cell, where it makes no link and mentions nobody."""
    return _ACTIVE.sub(lambda m: _ENTITIES.get(m[0], "\\" + m[0]), printable(" ".join(text.split())))


def block(text: str, language: str = "text") -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{language}\n{printable(text)}\n{fence}"


def table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(map(inline, row))} |" for row in [head, ["---"] * len(head), *rows])
