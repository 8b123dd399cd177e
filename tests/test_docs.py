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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
