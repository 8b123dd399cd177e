"""The docs name every rule and every page, and their links lead somewhere."""

import re

import pytest

from tests.support.paths import ROOT
from torchlint.engine.registry import all_rules

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("benchmarks/README.md")])


def test_the_index_lists_every_rule():
    listed = re.findall(r"\| (TL\d+) \| \[(.+?)\].* \| (\w+) \|", (ROOT / "docs/rules.md").read_text("utf-8"))
    assert listed == [(info.code, info.name, info.level) for info in all_rules().values()]


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text("utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"(docs/{page.name})" not in readme] == []


def leads_somewhere(page, link):
    name, _, anchor = link.partition("#")
    target = page.parent / name if name else page
    if not (anchor and target.exists()):
        return target.exists()
    headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
    return anchor in (re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    links = re.findall(r"\]\((?!https?:)([^)]+)", prose)
    assert [link for link in links if not leads_somewhere(page, link)] == []
