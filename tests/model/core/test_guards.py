"""Guards against truth tables, and the policy by which evidence counts as proof."""

import ast
import itertools
import random

import pytest

from torchlint.model.core.evidence import proves
from torchlint.model.core.guards import FALSE, TRUE, AtomKind, Space


def holds(guard, assignment):
    while guard.order:
        guard = guard.high if assignment[guard.order - 1] else guard.low
    return guard is TRUE


@pytest.mark.parametrize("seed", range(10))
def test_operations_agree_with_truth_tables(seed):
    rng, space = random.Random(seed), Space()
    atoms = [space.fresh(AtomKind.FREE) for _ in range(5)]
    rows = list(itertools.product([False, True], repeat=5))
    formulas = {atom: tuple(row[i] for row in rows) for i, atom in enumerate(atoms)}
    for _ in range(150):
        (a, a_table), (b, b_table) = rng.sample(list(formulas.items()), 2)
        pairs = list(zip(a_table, b_table, strict=True))
        for guard, table in [
            (a & b, [x and y for x, y in pairs]),
            (a | ~b, [x or not y for x, y in pairs]),
        ]:
            assert [holds(guard, row) for row in rows] == table
            formulas[guard] = tuple(table)
        assert (a.given(b) & b) is (a & b)
        assert a.always(b.atoms).implies(a) and a.implies(a.sometimes(b.atoms))
    assert len(set(formulas.values())) == len(formulas), "equal formulas must be one object"


def fresh(*kinds):
    space = Space()
    return [space.fresh(kind, ast.Pass()) for kind in kinds]


def test_options_are_independent():
    a, b, c = fresh(AtomKind.FREE, AtomKind.FREE, AtomKind.FREE)
    assert proves([a, b], [c])
    assert not proves([a, ~a], [])
    assert not proves([a], [a & b, ~b])


def test_two_opaque_tests_may_be_related():
    a, b, option = fresh(AtomKind.OPAQUE, AtomKind.OPAQUE, AtomKind.FREE)
    assert proves([a, option], [])
    assert proves([a, a & b], [])
    assert not proves([a, b], [])


def test_a_cure_under_an_opaque_test_counts():
    (a,) = fresh(AtomKind.OPAQUE)
    assert not proves([TRUE], [a])
    assert proves([~a], [a])


def test_exceptions_are_taken_not_to_happen():
    (failed,) = fresh(AtomKind.UNLIKELY)
    assert proves([~failed, TRUE], [])
    assert not proves([failed, TRUE], [])
    assert not proves([TRUE], [~failed])


def test_a_formula_that_grows_too_large_proves_nothing():
    atoms = fresh(*[AtomKind.FREE] * 40)
    tangle = FALSE
    for old, new in zip(atoms[:20], atoms[20:], strict=True):
        tangle |= old & new
    assert any(atom.kind is AtomKind.LOST for atom in tangle.atoms)
    lost = next(atom for atom in tangle.atoms if atom.kind is AtomKind.LOST)
    assert not proves([lost.guard], [])


def test_what_is_ruled_out_past_the_limit_of_work_is_not_kept_for_good(monkeypatch):
    monkeypatch.setattr("torchlint.model.core.guards._PAIRS_REMEMBERED", 10)
    space = Space()
    first, *others = (space.fresh(AtomKind.FREE) for _ in range(40))
    pairs = [(first & each, ~first & each) for each in others]
    space.work = 10**6
    assert not any(one.meets(other) for one, other in pairs)
    assert all(one.meets(first) for one, _ in pairs)
    assert 0 < len(space.exclusive) <= 11
