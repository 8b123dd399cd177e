"""The table of guesses from names."""

import ast
from collections import Counter

from tests.support.paths import ROOT


def test_no_guess_hides_an_earlier_one():
    tree = ast.parse((ROOT / "torchlint/knowledge/guesses.py").read_text(encoding="utf-8"))
    names = Counter(each.targets[0].id for each in tree.body if isinstance(each, ast.Assign))
    assert [name for name, count in names.items() if count > 1] == []
