"""Whether the last pass of a loop that was walked can stand for all the later ones."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from torchlint.model.core.facts import Entry
from torchlint.model.core.values import Const, Sequence, Value, alternatives

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


class Before:
    """The state before a pass. The variables of the running call are not journaled, so they are copied."""

    def __init__(self, m: Machine) -> None:
        self._m, self._since = m, len(m.journal)
        self._scope, self._variables = m.frame.scope, dict(m.frame.scope.names)

    def has_other_kinds_now(self) -> bool:
        # No proof takes a constant for an object, so what follows one misleads none.
        return any((found := _kinds(old)) - {None} and _kinds(new) - found for old, new in self._changes())

    def _changes(self) -> Iterator[tuple[list[Value], list[Value]]]:
        now = self._scope.names
        for name, entry in self._variables.items():
            if now.get(name, entry) is not entry:
                yield _written(entry), _written(now[name])
        first = {(id(each[0]), each[1]): each for each in reversed(self._m.journal[self._since :])}
        for holder, key, old in first.values():
            if isinstance(holder, dict):
                yield _written(old), _written(holder.get(key))
            elif type(holder) is Sequence and key == "items" and len(old) == len(holder.items):
                yield from (([was], [item]) for (_, was), (_, item) in zip(old, holder.items, strict=True))


def _written(entry: Entry | None) -> list[Any]:
    values = []
    while entry is not None:
        values.append(entry[1])
        entry = entry[2]
    return values


def _kinds(values: Iterable[Value]) -> set[object]:
    return {
        None if isinstance(option, Const) else (type(option), type(option.role), getattr(option, "cls", None))
        for value in values
        for _, option in alternatives(value)
    }
