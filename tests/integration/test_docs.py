"""The docs' generated page and links. `test_released_docs.py` runs their examples."""

import re
import runpy

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def get_heading_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.M)
    return [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_settings_reference_is_current():
    expected = runpy.run_path(ROOT / "docs" / "write_settings.py")["render_page"]()
    assert (ROOT / "docs" / "settings.md").read_text("utf-8") == expected, "run write_settings.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in get_heading_anchors(target), f"{path}#{anchor}"
