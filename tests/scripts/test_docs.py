"""Each link in the docs leads to a file of the repository, and each anchor to a heading of that file."""

import re
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt
from paths import ROOT

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = sorted(ROOT.glob("*.md")) + MANUAL


def tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def anchors(page):
    """Returns the anchors that GitHub gives the page's headings."""
    found = tokens(page)
    titles = [found[index + 1].content for index, token in enumerate(found) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(page):
    """Yields the file and the anchor of each link or image that stays in the repository."""
    for block in tokens(page):
        for token in block.children or []:
            address = token.attrGet("href") or token.attrGet("src")
            if address and not (parts := urlsplit(address)).scheme:
                yield (page.parent / parts.path).resolve() if parts.path else page, parts.fragment


def broken_links(page):
    return [
        (file.name, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    assert broken_links(page) == []


def test_the_readme_lists_every_page():
    assert {page.resolve() for page in MANUAL} <= {file for file, _ in links(ROOT / "README.md")}


def test_a_missing_file_or_heading_is_noticed(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# A `run`'s end\n[a](#a-runs-end) [b](#gone) ![c](gone.png) [d](https://example.org)", "utf-8")
    assert broken_links(page) == [("page.md", "gone"), ("gone.png", "")]
