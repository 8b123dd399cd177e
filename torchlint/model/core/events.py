"""What happened, and when. Events state facts, never verdicts; these are the ones of Python itself."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from dataclasses import dataclass

from torchlint.model.core.facts import Options
from torchlint.model.core.grades import LOST, SEEN, Grade
from torchlint.model.core.guards import TRUE, Guard
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Call, Function, Iteration, Object, Role, Value, contents


class Run:
    """One timeline. It goes on from where `parent` was when it began; its siblings never happened.

    `kind` is `module` (the file as `__main__`), `function` (one that nothing called), `class` (a
    constructor that nothing called), `method` (after that constructor), `script` (another file,
    which writes what this one loads) or `hypothetical` (a branch that a constant switched off).
    """

    def __init__(self, kind: str, parent: Run | None, start: int) -> None:
        self.kind = kind
        self.parent = parent
        self.start = self.end = start
        self.lineage: tuple[Run, ...] = (*parent.lineage, self) if parent else (self,)
        self.hypothetical: bool = kind == "hypothetical" or (parent is not None and parent.hypothetical)
        self.function: Function | None = None
        self.instance: Object | None = None
        self.result: Value | None = None
        """What the entry point returned, to a caller that we cannot see."""
        self.branch: ast.stmt | None = None
        """The first statement of a hypothetical run."""

    @property
    def is_program(self) -> bool:
        """A file runs as `__main__`, so no unseen caller came first."""
        return self.kind in ("module", "script")


class Event:
    """`Machine.emit` fills in these fields."""

    site: Site
    guard: Guard
    index: int
    run: Run
    iteration: Iteration | None

    @property
    def grade(self) -> Grade:
        """How we know that it happened: the least grade of the roles that it is about."""
        return min((each.grade for each in vars(self).values() if isinstance(each, Role)), default=SEEN)

    def precedes(self, other: Event) -> bool:
        """Whether both lie on one timeline, this one first."""
        return self.index < other.index and (self.run is other.run or self.run in other.run.lineage)

    @property
    def iterations(self) -> list[Iteration]:
        """The passes of loops in which it happened, innermost first."""
        return list(self.iteration.nest()) if self.iteration else []


class Stored(Event):
    """A value was bound or put in a container. Other files record names only in loops."""

    def __init__(self, value: Value, holder: Object | None, key: Hashable) -> None:
        self.value = value
        self.holder = holder
        """None for a variable."""
        self.key = key
        """A variable's or attribute's name; None for an item."""
        self._contents = contents(value) if key is None else None

    @property
    def held(self) -> Options[Value]:
        """For an item: the value with its lists and dicts opened up, as they were then."""
        return ((TRUE, self.value),) if self._contents is None else self._contents


@dataclass(eq=False, repr=False)
class Escaped(Event):
    """Something with a role reached code that we cannot see. So did all that it holds."""

    role: Role
    call: Call | None
    """None between entry points, where any caller may act."""
    own_method: bool = False
    """It was only the receiver of an unseen method."""


@dataclass(eq=False, repr=False)
class UnseenCall(Event):
    """A call that we could not follow, and that is not known to be harmless."""

    call: Call
    receiver: Value | None
    result: Value

    @property
    def grade(self) -> Grade:
        return LOST


@dataclass(eq=False, repr=False)
class Iterated(Event):
    """Something with a role was iterated over, by a loop or by a builtin."""

    role: Role
    whole: bool
    """False for a single `next`."""
