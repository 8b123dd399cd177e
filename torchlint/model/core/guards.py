"""Path conditions, as hash-consed decision diagrams with the newest condition on top.

Equal formulas are the same object, so `is` compares them. An operation that grows past
`WORK_LIMIT` gives a `LOST` condition, on which no finding may rest.
"""

from __future__ import annotations

import ast
from collections.abc import Callable
from enum import IntEnum

from torchlint.syntax.mentions import clues
from torchlint.syntax.source import Source

WORK_LIMIT = 200
"""New diagram nodes that one `&` may compute."""
WORK_LIMIT_IN_TRAINING = 600
"""There the options of a whole program meet, and a lost condition costs the most."""
_WORK_AT_FULL_LIMIT = 250_000
"""Nodes are kept until the file is done, so past this the limit falls, and memory stays bounded."""
_PAIRS_REMEMBERED = 50_000
"""From then on, what `meets` rules out is kept only until there is this much of it."""
_LEAST_LIMIT = 4


class AtomKind(IntEnum):
    """How far a condition can be trusted to go either way."""

    FREE = 0
    """An option, a parameter or the machine: independent of all else."""
    OPAQUE = 1
    """Computed by something we cannot see, and perhaps tied to other such conditions."""
    DOUBTFUL = 2
    """Stands for our own imprecision, such as whether a loop's pass is its last."""
    UNLIKELY = 3
    """An exception was raised."""
    LOST = 4


class Atom:
    """One undecided test. `subject` is the value that was tested, where there is one."""

    __slots__ = ("kind", "nodes", "order", "origin", "space", "subject")

    def __init__(self, space: Space, kind: AtomKind, origin: ast.AST | None, subject: object) -> None:
        self.space = space
        self.order = space.count
        self.kind = kind
        self.origin = origin
        self.subject = subject
        self.nodes: dict[Guard | tuple[Guard, Guard], Guard] = {}

    @property
    def guard(self) -> Guard:
        """The guard that holds just where this atom does."""
        return _node(self, FALSE, TRUE)

    @property
    def hits_a_slot(self) -> bool:
        """It says whether `items[i] = ...`, with an unknown `i`, replaced a given item."""
        return self.kind is AtomKind.DOUBTFUL and isinstance(getattr(self.origin, "ctx", None), ast.Store)

    @property
    def source(self) -> Source | None:
        """The file that the test stands in."""
        origin = self.origin
        return next((each for each in self.space.sources if origin and each.parent(origin)), None)

    @property
    def clues(self) -> set[str]:
        """The words of the test, from which to guess what it is about."""
        if not isinstance(self.origin, ast.expr) or (source := self.source) is None:
            return set()
        return clues(source, self.origin)


class Space:
    """The conditions of one analysis."""

    def __init__(self) -> None:
        self.count = 0
        self.atoms: list[Atom] = []
        self.sources: list[Source] = []
        """The files that the tests may stand in."""
        self.work = 0
        self.held = 0
        """The work of an earlier analysis of the file, whose nodes are still in memory."""
        self.overflows = 0
        """The operations that grew too large."""
        self.deadline = 0
        self.limit = WORK_LIMIT_IN_TRAINING
        self.exclusive: set[tuple[Guard, Guard]] = set()
        """The pairs that were last found not to meet, once the guards' own tables take no more of them."""
        self.atom_sets: dict[frozenset[Atom], frozenset[Atom]] = {}
        """Many guards rest on the same atoms, and share one set of them."""

    def fresh(self, kind: AtomKind, origin: ast.AST | None = None, subject: object = None) -> Guard:
        self.count += 1
        self.atoms.append(atom := Atom(self, kind, origin, subject))
        return _node(atom, FALSE, TRUE)

    def release(self) -> None:
        """Untie the guards, after which none may be used. Most of them are then freed at once, and
        the cycle collector, which would take several times as long, never sees them.
        """
        for atom in self.atoms:
            for guard in atom.nodes.values():
                guard._conjunctions = guard._restrictions = _NONE_YET
                guard._negation = None
            atom.nodes.clear()
            atom.subject = None
        self.atoms.clear()
        self.exclusive.clear()
        self.atom_sets.clear()


class _TooLargeError(Exception):
    pass


class Guard:
    __slots__ = ("_atoms", "_conjunctions", "_negation", "_restrictions", "atom", "high", "low", "order")

    # `_node` fills these in, since a constructor would double the cost of a guard.
    order: int
    """Of its newest atom; 0 for `TRUE` and `FALSE`, which have no atom and no branches."""
    atom: Atom
    low: Guard
    high: Guard
    _negation: Guard | None
    _conjunctions: dict[Guard, Guard]
    """With newer guards. The older one stays the same all the way down, so few guards need a table."""
    _restrictions: dict[Guard, Guard]
    _atoms: frozenset[Atom] | None

    def __and__(self, other: Guard) -> Guard:
        if other is TRUE or self is other or self is FALSE:
            return self
        if self is TRUE or other is FALSE:
            return other
        if self.order > other.order:
            self, other = other, self
        known = self._conjunctions.get(other)
        if known is not None:
            return known
        space = self.atom.space
        falls = (space.work + space.held) // _WORK_AT_FULL_LIMIT
        space.deadline = space.work + (max(space.limit // 4**falls, _LEAST_LIMIT) if falls else space.limit)
        try:
            return _conjoin(self, other, space)
        except _TooLargeError:
            if self._conjunctions is _NONE_YET:
                self._conjunctions = {}
            space.overflows += 1
            lost = self._conjunctions[other] = space.fresh(AtomKind.LOST)
            return lost

    def __or__(self, other: Guard) -> Guard:
        if other is FALSE or self is other or self is TRUE:
            return self
        if self is FALSE or other is TRUE:
            return other
        return _negate(_negate(self).__and__(_negate(other)))

    def __invert__(self) -> Guard:
        negation = self._negation
        return _negate(self) if negation is None else negation

    def __bool__(self) -> bool:
        """Whether it can hold at all."""
        return self is not FALSE

    def meets(self, other: Guard) -> bool:
        """Whether both can hold. It stops at the first way, and so costs far less than `&`."""
        if other is TRUE or self is other:
            return self is not FALSE
        if not self.order or other is FALSE:
            return self is TRUE and other is not FALSE
        space = self.atom.space
        if len(space.exclusive) > _PAIRS_REMEMBERED:
            space.exclusive.clear()
        return _meet(self, other, space)

    def implies(self, other: Guard) -> bool:
        return other is TRUE or self.__and__(other) is self

    def given(self, known: Guard) -> Guard:
        """A smaller guard that agrees with this one wherever `known` holds."""
        if known is TRUE or not self.order:
            return self
        if known is self:
            return TRUE
        if known is FALSE or known is self._negation:
            return FALSE
        if self._restrictions is _NONE_YET:
            self._restrictions = {}
        result = self._restrictions.get(known)
        if result is None:
            result = self._restrictions[known] = _restrict(self, known)
        return result

    @property
    def atoms(self) -> frozenset[Atom]:
        if self._atoms is None:
            seen: set[Guard] = set()
            pending = [self]
            while pending:
                guard = pending.pop()
                if guard.order and guard not in seen:
                    seen.add(guard)
                    pending += (guard.low, guard.high)
            atoms = frozenset(guard.atom for guard in seen)
            self._atoms = self.atom.space.atom_sets.setdefault(atoms, atoms)
        return self._atoms

    @property
    def has_overflowed(self) -> bool:
        """Whether an operation that led to it grew too large."""
        return any(atom.kind is AtomKind.LOST and atom.origin is None for atom in self.atoms)

    def always(self, atoms: frozenset[Atom]) -> Guard:
        """Where it holds whichever way these atoms go."""
        return self._eliminate(atoms, Guard.__and__)

    def sometimes(self, atoms: frozenset[Atom]) -> Guard:
        """Where it holds for some way in which these atoms go."""
        return self._eliminate(atoms, Guard.__or__)

    def without(self, atoms: frozenset[Atom]) -> Guard:
        """Where it holds when these atoms are false."""
        return self._eliminate(atoms, lambda low, _: low)

    def _eliminate(self, atoms: frozenset[Atom], join: Callable[[Guard, Guard], Guard]) -> Guard:
        if not atoms:
            return self
        oldest = min(atom.order for atom in atoms)
        done: dict[Guard, Guard] = {}

        def visit(guard: Guard) -> Guard:
            if guard.order < oldest:
                return guard
            if guard not in done:
                low, high = visit(guard.low), visit(guard.high)
                if guard.atom in atoms:
                    done[guard] = join(low, high)
                elif max(low.order, high.order) < guard.order:
                    done[guard] = _node(guard.atom, low, high)
                else:
                    done[guard] = guard.atom.space.fresh(AtomKind.LOST)
            return done[guard]

        return visit(self)

    def __repr__(self) -> str:
        if not self.order:
            return "always" if self is TRUE else "never"
        lines = sorted({getattr(atom.origin, "lineno", 0) for atom in self.atoms})
        return f"depending on lines {', '.join(map(str, lines))}"


_NONE_YET: dict[Guard, Guard] = {}
"""Shared, and so never written to."""

TRUE, FALSE = Guard(), Guard()
TRUE.order = FALSE.order = 0
TRUE._atoms = FALSE._atoms = frozenset()
TRUE._negation, FALSE._negation = FALSE, TRUE


def _node(atom: Atom, low: Guard, high: Guard) -> Guard:
    if low is high:
        return low
    key = high if low is FALSE else (low, high)  # most nodes are of the first kind, and need no tuple
    guard = atom.nodes.get(key)
    if guard is None:
        guard = atom.nodes[key] = Guard()
        guard.atom, guard.low, guard.high = atom, low, high
        guard.order = atom.order
        guard._negation = guard._atoms = None
        guard._conjunctions = guard._restrictions = _NONE_YET
    return guard


def _negate(guard: Guard) -> Guard:
    negation = guard._negation
    if negation is None:
        negation = guard._negation = _node(guard.atom, _negate(guard.low), _negate(guard.high))
        negation._negation = guard
    return negation


def _restrict(guard: Guard, known: Guard) -> Guard:
    guard.atom.space.work += 1
    if known.order > guard.order:
        older = known.low | known.high
        return guard.given(older) if older.order < known.order else guard
    if known.order < guard.order:
        return _node(guard.atom, guard.low.given(known), guard.high.given(known))
    if known.low is FALSE:
        return guard.high.given(known.high)
    if known.high is FALSE:
        return guard.low.given(known.low)
    return _node(guard.atom, guard.low.given(known.low), guard.high.given(known.high))


def _meet(a: Guard, b: Guard, space: Space) -> bool:
    """For two guards that are not constant. What turns out to be impossible is remembered."""
    if a.order > b.order:
        a, b = b, a
    known = a._conjunctions.get(b)
    if known is not None:
        return known is not FALSE
    if a._negation is b or (space.exclusive and (a, b) in space.exclusive):
        return False
    low, high = (a.low, a.high) if a.order == b.order else (a, a)
    for one, other in ((low, b.low), (high, b.high)):
        if one is FALSE or other is FALSE:
            continue
        if one is TRUE or other is TRUE or one is other or _meet(one, other, space):
            return True
    space.work += 1
    if space.work + space.held > _WORK_AT_FULL_LIMIT:
        space.exclusive.add((a, b))
        return False
    if a._conjunctions is _NONE_YET:
        a._conjunctions = {}
    a._conjunctions[b] = FALSE
    return False


def _conjoin(a: Guard, b: Guard, space: Space) -> Guard:
    if b is TRUE or a is b or a is FALSE:
        return a
    if a is TRUE or b is FALSE:
        return b
    if a.order > b.order:
        a, b = b, a
    known = a._conjunctions.get(b)
    if known is not None:
        return known
    if a._negation is b:
        return FALSE
    space.work += 1
    if space.work > space.deadline:
        raise _TooLargeError
    order, low, high = b.order, b.low, b.high
    if a.order == order:
        low, high = _conjoin(a.low, low, space), _conjoin(a.high, high, space)
    else:
        low = low if low is FALSE else a if low is TRUE else _conjoin(a, low, space)
        high = high if high is FALSE else a if high is TRUE else _conjoin(a, high, space)
    if low.order >= order or high.order >= order:
        raise _TooLargeError  # a part was lost earlier
    if a._conjunctions is _NONE_YET:
        a._conjunctions = {}
    result = a._conjunctions[b] = b if low is b.low and high is b.high else _node(b.atom, low, high)
    return result
