"""Running out of a budget loses knowledge, and never adds a finding."""

import pytest

import torchlint
from tests.support.paths import SCRIPT_FOLDER
from torchlint.interp import budgets
from torchlint.project.config import Settings
from torchlint.testing.markdown_cases import target_of

SCRIPTS = sorted(SCRIPT_FOLDER.glob("*/*.py"))
SMALLER = {
    "no steps": {"RUN_STEPS": 0, "STEPS_PER_STATEMENT": 0},
    "few steps": {"RUN_STEPS": 16, "STEPS_PER_STATEMENT": 0},
    "no repeats": {"REPEATS": 1, "REPEATED_STEPS": 0, "REPEATED_UPDATES": 1},
    "shallow calls": {"CALL_DEPTH": 1},
    "narrow choices": {"CHOICE_WIDTH": 1, "PLAIN_CHOICE_WIDTH": 1, "WRITES_KEPT": 1},
    "short sequences": {"UNROLLED_ITEMS": 1, "UNROLLED_NEST": 1, "SEQUENCE_ITEMS": 2, "STRING_LENGTH": 2},
}


def findings(path):
    """Each finding's code, and the lines that it names."""
    text = path.read_text(encoding="utf-8")
    found = torchlint.check_source(text, settings=Settings(torch_version=target_of(text)))
    return [(each.code, {each.line, *(place.line for place in each.related)}) for each in found]


def findings_within(limits, path):
    with pytest.MonkeyPatch.context() as patch:
        for name, limit in limits.items():
            assert limit < getattr(budgets, name)
            patch.setattr(budgets, name, limit)
        return findings(path)


@pytest.mark.long
@pytest.mark.parametrize("path", SCRIPTS, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_smaller_budget_adds_no_finding(path):
    full = findings(path)
    # TL201 is TL101 with proof that state is left behind, and stands in for it.
    full += [("TL101", lines) for code, lines in full if code == "TL201"]
    added = [
        f"{name}: {code} at {sorted(lines)}"
        for name, limits in SMALLER.items()
        for code, lines in findings_within(limits, path)
        if not any(code == known and lines & named for known, named in full)
    ]
    assert not added, f"{path}: {added}"


@pytest.mark.long
@pytest.mark.parametrize("limits", SMALLER.values(), ids=SMALLER)
def test_the_smaller_budgets_do_run_out(limits):
    bad = (path for path in SCRIPTS if path.name.endswith(".bad.py"))
    assert any(findings_within(limits, path) != findings(path) for path in bad)
