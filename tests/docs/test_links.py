"""Every relative link in the documentation leads to an existing file and heading."""

import re

import pytest
from helpers import CHECKOUT

DOCS_PAGES = sorted(CHECKOUT.glob("docs/**/*.md"))
PAGES = [CHECKOUT / "README.md", CHECKOUT / "CONTRIBUTING.md", CHECKOUT / "CHANGELOG.md", *DOCS_PAGES]
CODE_BLOCK = re.compile(r"^```.*?^```", re.MULTILINE | re.DOTALL)
RELATIVE_LINK = re.compile(r"\]\(([^)#:]*)#?([^):]*)\)")
HEADING = re.compile(r"^#+ (.+)", re.MULTILINE)


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def list_links(page):
    """Return the file and the anchor of each relative link. The anchor may be empty."""
    links = RELATIVE_LINK.findall(read_prose(page))
    return [((page.parent / target).resolve() if target else page, anchor) for target, anchor in links]


def list_anchors(page):
    """Return the anchors that GitHub gives to the page's headings."""
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in HEADING.findall(read_prose(page))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_have_targets(page):
    for file, anchor in list_links(page):
        assert file.exists()
        if anchor:
            assert anchor in list_anchors(file), file


def test_readme_links_to_every_page():
    linked_files = {file for file, _anchor in list_links(CHECKOUT / "README.md")}
    assert set(DOCS_PAGES) - linked_files == set()
