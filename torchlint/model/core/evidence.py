"""The one place that decides whether evidence can happen on one path with no cure on it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from operator import and_

from torchlint.model.core.guards import FALSE, TRUE, Atom, AtomKind, Guard


def proves(evidence: Sequence[Guard], cures: Iterable[Guard]) -> bool:
    """`evidence` is in program order.

    Code is taken to be reachable, so the conditions of one piece of evidence come for free, and so
    do options. For every other condition the proof must hold whichever way it goes: two opaque
    tests may be secretly related, and a cure under an opaque test may always run.
    """
    together = TRUE
    for guard in evidence:
        together &= guard
    uncured = together
    for cure in cures:
        if uncured is FALSE:
            break
        uncured &= ~cure
    if not uncured.order:
        return uncured is TRUE

    last = evidence[-1] if evidence else TRUE
    exceptions = frozenset(a for a in uncured.atoms if a.kind is AtomKind.UNLIKELY and a not in last.atoms)
    uncured = uncured.without(exceptions)
    undecided = [atom for atom in uncured.atoms if atom.kind is not AtomKind.FREE]
    if not undecided:
        return uncured is not FALSE
    for atom in undecided:
        if atom.hits_a_slot:  # a loop reaches them all
            uncured &= atom.guard
    for leading in dict.fromkeys(reversed(evidence)):
        granted = _granted(undecided, leading, last, together)
        if uncured.always(frozenset(undecided) - granted) is not FALSE:
            return True
    return False


def is_undecided(evidence: Sequence[Guard], cures: Iterable[Guard]) -> bool:
    """For what `proves` refused: some path has it all the same, and only our ignorance stood in the way."""
    uncured = reduce(and_, (*evidence, *(~cure for cure in cures)), TRUE)
    return bool(uncured.without(frozenset(a for a in uncured.atoms if a.kind is AtomKind.UNLIKELY)))


def _granted(atoms: Iterable[Atom], leading: Guard, last: Guard, together: Guard) -> set[Atom]:
    # The same test in another pass of a loop can go the same way.
    tests = {atom.origin for atom in leading.atoms}
    last_tests = {atom.origin for atom in last.atoms}
    return {
        atom
        for atom in atoms
        if atom.kind is not AtomKind.LOST
        and atom in together.atoms
        and atom.origin in (tests if atom.kind is AtomKind.OPAQUE else last_tests)
    }
