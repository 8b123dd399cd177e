"""What differs from path to path: alternatives under guards, and the writes to one place."""

from __future__ import annotations

from collections.abc import Sequence as AnySequence
from typing import Any, Generic, TypeVar

from torchlint.model.core.guards import FALSE, TRUE, Guard

T = TypeVar("T")
Options = AnySequence[tuple[Guard, T]]
"""Alternatives, each with the condition under which it is the one."""
Entry = tuple[Guard, Any, "Entry | None"]
"""The writes to one place, newest first: the condition, what was written, and the older writes."""


class Fact(Generic[T]):
    """Something about an object that the program changes, such as a module's mode. See `Machine.write`."""

    __slots__ = ("_last_read", "born", "entry")

    def __init__(self, initial: T) -> None:
        self.entry: Entry = (TRUE, initial, None)
        self.born = TRUE
        """The path on which its object was made."""
        self._last_read: tuple[Entry, Guard, Options[T]] | None = None

    def copy(self) -> Fact[T]:
        twin: Fact[T] = Fact(self.entry[1])
        twin.entry, twin.born = self.entry, self.born
        return twin

    def options(self, path: Guard) -> Options[T]:
        entry, last = self.entry, self._last_read
        if entry[2] is None or entry[0] is path:
            return ((TRUE, entry[1]),)
        if last is None or last[0] is not entry or last[1] is not path:
            last = self._last_read = entry, path, tuple(visible(entry, path))
        return last[2]

    def when(self, path: Guard, wanted: T) -> Guard:
        """The condition under which it is `wanted`, given `path`."""
        return where(self.options(path), wanted)


def where(options: Options[T], wanted: T) -> Guard:
    found = FALSE
    for guard, value in options:
        if value is wanted:
            found = guard if found is FALSE else found | guard
    return found


def visible(entry: Entry, path: Guard) -> list[tuple[Guard, Any]]:
    """The writes that a read on `path` can see. The oldest stands in where there was none.

    Their guards take `path` for granted, which keeps them small.
    """
    found: list[tuple[Guard, Any]] = []
    remaining = TRUE
    current: Entry | None = entry
    while current is not None:
        guard, value, current = current
        guard = guard.given(path)
        if guard is FALSE:
            continue
        seen = remaining if guard is TRUE else guard if remaining is TRUE else remaining & guard
        if seen.meets(path):
            found.append((seen, value))
            remaining = FALSE if guard is TRUE else remaining & ~guard
            if not remaining.meets(path):
                break
    if len(found) > 1:
        found[-1] = (found[-1][0] | remaining, found[-1][1])
        return found
    return [(TRUE, found[0][1])] if found else []
