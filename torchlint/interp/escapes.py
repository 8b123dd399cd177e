"""Values handed to code that we cannot see keep their identity, and lose what that code could change."""

from __future__ import annotations

from collections.abc import Hashable
from operator import itemgetter
from typing import TYPE_CHECKING

from torchlint.interp import calls, forgetting, inspection
from torchlint.model.core.facts import Entry
from torchlint.model.core.values import (
    Bound,
    Call,
    Choice,
    Class,
    Const,
    Function,
    Mapping,
    Object,
    Scope,
    Sequence,
    Unit,
    Value,
)

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_SECOND = itemgetter(1)


def escape(m: Machine, value: Value, call: Call | None, *, at_exit: bool = False) -> None:
    """Tell the library of everything with a role that `value` gives access to.

    Without a `call` the walk only loses track of it; or, `at_exit`, a run is over and others may begin.
    """
    if type(value) is Const or (type(value) is Object and _is_inert(value)):
        return
    pending = [value]
    seen: set[Value] = set()
    while pending:
        current = pending.pop()
        if type(current) is Choice:
            pending += map(_SECOND, m.options(current))
            continue
        if (
            current in seen
            or not isinstance(current, Object)
            or type(current) is Class
            or type(current) is Unit
        ):
            continue
        seen.add(current)
        if not at_exit:
            m.sight.out_of_sight.add(current)
        if current.role is not None or current.latent is not None:
            m.library.escaped(current, call)
        if type(current) is Sequence:
            pending += map(_SECOND, current.items)
            current.counted = None
            if current.kind == "list" and current.exact and not current.items:
                m.change(current, "exact", False)
        elif type(current) is Mapping:
            pending += _written(current.entries)
            if not current.is_open:
                m.change(current, "is_open", True)
        elif type(current) is Bound:
            pending += [*current.args, *current.keywords.values(), current.function]
        elif isinstance(current, calls.Generator) and not current.started:
            pending += current.arguments.values()
        elif type(current) is Function:
            pending += _captured(m, current)
            if call is not None:
                forgetting.forget_writes(m, current, None)
        elif current.owner is not None and current.role is None and current.key in _CHANGING_METHODS:
            pending.append(current.owner)
        if current.attributes:
            held = _written(current.attributes)
            # A module's escape already covers the modules in it.
            kind = type(current.role)
            pending += [item for item in held if type(item.role) is not kind] if current.role else held
            if call is not None and type(call.callee) is not Function:
                forgetting.forget_state(m, current)
        if current.parts and current.role is None:
            pending += [part for part in current.parts.values() if part.role or part.latent]


def _is_inert(value: Object) -> bool:
    return not (value.role or value.latent or value.attributes or value.parts or value.owner)


def escape_holdings(m: Machine, holder: Object, call: Call) -> None:
    """What an object holds escapes, apart from things of its own kind."""
    for value in _written(holder.attributes or {}):
        if type(value.role) is not type(holder.role):
            escape(m, value, call)


_CHANGING_METHODS = frozenset({"step", "zero_grad", "backward", "train", "eval", "to", "cuda", "set_epoch"})


def _written(table: dict[Hashable, Entry]) -> list[Value]:
    values = []
    for newest in table.values():
        entry: Entry | None = newest
        while entry is not None:
            if type(entry[1]) is not Const:
                values.append(entry[1])
            entry = entry[2]
    return values


def _captured(m: Machine, function: Function) -> list[Value]:
    source = function.scope.unit.source
    if source is None or (function.scope.parent is None and source is not m.source):
        return []
    values = []
    for name in inspection.free_names(function.definition, source):
        scope: Scope | None = function.scope
        while scope is not None and name not in scope.names:
            scope = scope.parent
        if scope is not None:
            values.append(scope.names[name][1])
    return values
