"""What the walk looked at and what it left out. Proofs need that to tell "never" from "not seen"."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from torchlint.model.core.events import Run
from torchlint.model.core.guards import Guard
from torchlint.model.core.sites import Site
from torchlint.model.core.values import Call, Function, Loop, Object, Value
from torchlint.syntax.source import Source


class Visit(NamedTuple):
    """One run of a statement. `start` is the index of the next event."""

    guard: Guard
    start: int
    run: Run


class Entered(NamedTuple):
    """One run of a function's body."""

    function: Function
    call: Call
    run: Run
    is_entry: bool
    """Nothing called it, so its arguments were made up."""


class Loss(NamedTuple):
    """Something that the walk could not follow, and of which no event tells."""

    site: Site
    cause: str
    """A row of `knowledge/gaps.tsv`."""
    subject: str
    start: int
    """The index of the next event."""
    guard: Guard
    run: Run


class Sight:
    def __init__(self, has_importer: Callable[[], bool]) -> None:
        self.has_importer = has_importer
        """Whether a file of the project imports the checked one. It searches the disk, so ask last."""
        self.visits: dict[ast.AST, list[Visit]] = defaultdict(list)
        """For the statements of the checked file."""
        self.imported: list[Source] = []
        """The other files that were read."""
        self.unreadable: list[str] = []
        """The names of the imported files that do not parse."""
        self.entered: list[Entered] = []
        self.values_elsewhere: dict[ast.AST, list[Value]] = defaultdict(list)
        """What the expressions of other files evaluated to."""
        self.skipped: list[Function] = []
        """Functions that were called and not followed."""
        self.out_of_sight: set[Object] = set()
        """All that unseen code may hold, and all that the walk lost track of."""
        self.unvisited: dict[ast.AST, str] = {}
        """Statements that a visitor was to see and could not, with the cause."""
        self.rests_on_settings = False
        """The walk went by a config, a default or the project's candidates, which a user may leave behind."""
        self.losses: list[Loss] = []
        self.unsettled: list[tuple[Run, Loop]] = []
        """Loops whose next pass would find another kind of thing somewhere than the walked ones did."""
