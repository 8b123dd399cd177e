"""Prose and the names of local variables change no verdict, and a smaller budget adds none.

The programs are a seeded sample of all rule cases. `PROPERTY_SHARE=1` takes them all, and
`PROPERTY_SEED` draws other samples, words and names.
"""

import ast
import functools
import os
import random
from collections import Counter

import pytest

import torchlint
from tests.support import disguises, rewrites
from tests.support.paths import CASE_FILES, ROOT, SCRIPT_FOLDER
from torchlint.interp import budgets
from torchlint.project.config import Settings
from torchlint.testing.markdown_cases import read_cases, target_of

SHARE = float(os.environ.get("PROPERTY_SHARE", "0.2"))
SEED = os.environ.get("PROPERTY_SEED", "0")
GROUPS = [*CASE_FILES, ROOT / "tests/semantics/frameworks/frameworks.md", *sorted(SCRIPT_FOLDER.iterdir())]
NEUTRAL_NAMES = [f"v{number}" for number in range(100)]
SMALLER = {
    "RUN_STEPS": (0, 8, 16, 40),
    "STEPS_PER_STATEMENT": (0,),
    "REPEATED_STEPS": (0, 6),
    "CALL_DEPTH": (1, 2, 3),
    "REUSE_AFTER": (0,),
    "REUSE_AFTER_IN_LIBRARY": (0,),
    "CHOICE_WIDTH": (1, 2),
    "PLAIN_CHOICE_WIDTH": (1,),
    "WRITES_KEPT": (1, 2),
    "UNROLLED_ITEMS": (1, 2),
    "UNROLLED_NEST": (1, 2),
    "SEQUENCE_ITEMS": (2, 4),
    "STRING_LENGTH": (2,),
}

each_group = pytest.mark.parametrize("group", GROUPS, ids=lambda path: path.stem)


@functools.cache
def programs(group):
    """Where each program of the sample is from, and its text."""
    if group.is_dir():
        found = [(str(path), path.read_text(encoding="utf-8")) for path in sorted(group.glob("*.py"))]
    else:
        found = [(case.where, case.main.text) for case in read_cases(group) if not case.extras]
    rng = random.Random(f"{SEED} {group.name}")
    return [(where, text) for where, text in found if rng.random() < SHARE and _parses(text)]


def _parses(text):
    try:
        ast.parse(text)
    except SyntaxError:
        return False
    return True


def check(text, original):
    found = torchlint.check_source(text, settings=Settings(select=["TL"], torch_version=target_of(original)))
    assert not [each.message for each in found if each.code == "TL091"], text
    return found


def verdicts(text, origins, original):
    """Each finding's code and line, and whether it has a safe fix."""
    return Counter(
        (each.code, origins.get(each.line), bool(each.fix and each.fix.safe))
        for each in check(text, original)
    )


def difference(where, before, after, text):
    return f"{where}: lost {[*before - after]}, gained {[*after - before]} in\n{text}"


def inside_a_function(text):
    program = rewrites.Program(text)
    rewrites.wrap_in_function(program, random.Random(0))
    return program.render()[0][rewrites.MAIN]


@each_group
def test_comments_and_docstrings_change_nothing(group):
    failures = []
    for where, original in programs(group):
        rng, tree = random.Random(f"{SEED} {original}"), ast.parse(original)
        disguises.remove_docstrings(tree)
        before = verdicts(*disguises.rendered(tree), original)
        disguises.add_docstrings(tree, rng)
        text, origins = disguises.with_comments(*disguises.rendered(tree), rng)
        if (after := verdicts(text, origins, original)) != before:
            failures.append(difference(where, before, after, text))
    assert not failures, "\n".join(failures)


@each_group
def test_the_names_of_local_variables_change_nothing(group):
    failures = []
    for where, original in programs(group):
        rng, wrapped = random.Random(f"{SEED} {original}"), inside_a_function(original)
        before = verdicts(*disguises.rendered(ast.parse(wrapped)), original)
        for names in (NEUTRAL_NAMES, disguises.MISLEADING_NAMES):
            tree = ast.parse(wrapped)
            if disguises.rename_locals(tree, rng, names):
                text, origins = disguises.rendered(tree)
                if (after := verdicts(text, origins, original)) != before:
                    failures.append(difference(where, before, after, text))
    assert not failures, "\n".join(failures)


def lines_of(finding):
    return {finding.line, *(place.line for place in finding.related)}


def is_covered(finding, full):
    # TL201 is TL101 with proof that state is left behind, and stands in for it.
    codes = (finding.code, "TL201") if finding.code == "TL101" else (finding.code,)
    same = [known for known in full if known.code in codes and lines_of(known) & lines_of(finding)]
    return any(known.fix and known.fix.safe for known in same) if finding.fix and finding.fix.safe else same


@each_group
def test_a_smaller_budget_adds_no_finding_and_no_safe_fix(group):
    failures = []
    for where, original in programs(group):
        rng, full = random.Random(f"{SEED} {original}"), check(original, original)
        for _ in range(2):
            limits = {name: rng.choice(SMALLER[name]) for name in rng.sample(sorted(SMALLER), 4)}
            with pytest.MonkeyPatch.context() as patch:
                for name, limit in limits.items():
                    patch.setattr(budgets, name, limit)
                added = [each for each in check(original, original) if not is_covered(each, full)]
            failures += [f"{where}: {each.code} at {each.line} within {limits}" for each in added]
    assert not failures, "\n".join(failures)


def test_only_local_variables_are_renamed():
    text = "def f(a):\n    global g\n    g = b = a\n    c = h(b=b)\n    return c.b\n"
    tree = ast.parse(text)
    assert disguises.rename_locals(tree, random.Random(0), ["h", "x"]) == 1
    assert (
        disguises.rendered(tree)[0]
        == "def f(a):\n    global g\n    g = x = a\n    c = h(b=x)\n    return c.b\n"
    )
