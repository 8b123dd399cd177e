"""Which processes of a distributed job take a path."""

from __future__ import annotations

import ast
import operator
from itertools import pairwise

from torchlint.api import (
    JOINED,
    Atom,
    Choice,
    Guard,
    Object,
    RankGiven,
    Site,
    Trace,
    Value,
    clues,
    constant,
    guesses,
)

_TESTS = {"Eq": operator.eq, "Lt": operator.lt, "Gt": operator.gt}


def _is_last_rank(value: object) -> bool:
    """`world_size - 1`."""
    if not isinstance(value, Object) or value.operator != "Sub" or constant(value.operands[1]) != 1:
        return False
    size = value.operands[0]
    return isinstance(size, Object) and guesses.WORLD_SIZE.fits(
        size.hint, size.call.name if size.call else ""
    )


class Ranks:
    """Judges conditions for two processes: rank 0, and rank 1, which stands for any other."""

    def __init__(self, trace: Trace) -> None:
        self._given = {event.value for event in trace.all(RankGiven)}
        self._outcomes: dict[Atom, tuple[bool, bool] | None] = {}

    def tests_in(self, guard: Guard) -> list[Atom]:
        """The conditions on which the two processes differ, oldest first."""
        found = [atom for atom in guard.atoms if self._outcome(atom) in ((True, False), (False, True))]
        return sorted(found, key=lambda atom: atom.order)

    def split(self, guard: Guard) -> tuple[Guard, Guard]:
        """What is left of a condition in rank 0, and in rank 1."""
        return self._in_rank(guard, 0), self._in_rank(guard, 1)

    def _in_rank(self, guard: Guard, rank: int) -> Guard:
        decided = {atom: outcome[rank] for atom in guard.atoms if (outcome := self._outcome(atom))}
        for atom, holds in decided.items():
            plain = atom.guard
            guard &= plain if holds else ~plain
        return guard.sometimes(frozenset(decided))

    def _outcome(self, atom: Atom) -> tuple[bool, bool] | None:
        if atom not in self._outcomes:
            self._outcomes[atom] = self._decide(atom)
        return self._outcomes[atom]

    def _decide(self, atom: Atom) -> tuple[bool, bool] | None:
        subject = atom.subject
        if subject == JOINED:
            return True, True
        if not isinstance(subject, Object):
            return None
        is_truth = subject.truth is not None and subject.truth.order == atom.order
        name = subject.call.name.rpartition(".")[2] if subject.call else str(subject.key)
        if is_truth and guesses.FIRST_RANK.fits(name):
            return True, False
        if not self._is_rank(subject):
            return None
        for key, guard in (subject.tests or {}).items():
            if guard.order == atom.order and isinstance(key, tuple) and key[0] in _TESTS:
                if key[1] is None:
                    return False, False
                if key[0] == "Eq" and _is_last_rank(key[1]):
                    return False, True
                if isinstance(key[1], int):
                    return _TESTS[key[0]](0, key[1]), _TESTS[key[0]](1, key[1])
        return (False, True) if is_truth else None

    def _is_rank(self, value: Value) -> bool:
        if isinstance(value, Choice):
            return any(self._is_rank(option) for _, option in value.options)
        if not isinstance(value, Object):
            return False
        if value in self._given or guesses.RANK.fits(*value.clues):
            return True
        if value.operator in ("int", "Mod"):
            return self._is_rank(value.operands[0])
        if value.operator.startswith("os."):
            return any(guesses.RANK.fits(str(constant(operand))) for operand in value.operands[1:2])
        return (
            value.call is not None and guesses.RANK_GETTER.fits(value.call.name) and not value.call.values()
        )


def is_under_a_test_of_processes(site: Site) -> bool:
    """Whether it, or a call that leads to it, is in the body of an `if` whose words are about the ranks."""
    return any(
        isinstance(outer, ast.If) and guesses.ABOUT_PROCESSES.fits(*clues(frame.source, outer.test))
        for frame in site.stack()
        for inner, outer in pairwise((frame.node, *frame.source.ancestors(frame.node)))
        if not _is_main_guard(outer) and not (isinstance(outer, ast.If) and inner in outer.orelse)
    )


def _is_main_guard(node: ast.AST) -> bool:
    match node:
        case ast.If(ast.Compare(ast.Name("__name__"))):
            return True
    return False
