"""Links between the manual's pages."""

import re

import pytest

from tests.support.programs import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]


def list_anchors(path):
    """Return the anchors that GitHub generates for the headings in `path`."""
    headings = re.findall(r"(?m)^#+ (.*)$", path.read_text())
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_have_a_target(page):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        file_name, _, anchor = link.partition("#")
        target = page.parent / file_name if file_name else page
        if not target.exists() or (anchor and anchor not in list_anchors(target)):
            broken_links.append(link)
    assert broken_links == []
