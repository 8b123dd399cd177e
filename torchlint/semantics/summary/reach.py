"""What the script's variables still lead to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from torchlint.interp.machine import Frame, Machine
from torchlint.model.core.facts import Entry, visible
from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import Bound, Choice, Const, Mapping, Object, Scope, Sequence, Value
from torchlint.model.torch.loaders import Loader
from torchlint.model.torch.roles import Module, Tensor
from torchlint.semantics.shapes.ledger import Described


def reachable(m: Machine, held: Iterable[Value], within_modules: bool) -> set[Value]:
    """`held` are the arguments of the calls in progress."""
    pending, found = [*held, *_variables(m)], set[Value]()
    while pending:
        value = pending.pop()
        if type(value) is Const or value in found:
            continue
        found.add(value)
        role = value.role
        if type(role) is Tensor or (type(role) is Module and not within_modules):
            continue
        if isinstance(value, (Sequence, Choice)):
            items = value.items if isinstance(value, Sequence) else value.options
            pending += [each for guard, each in items if guard is TRUE or guard.meets(m.path)]
        elif type(value) is Mapping:
            pending += _stored(m, value.entries.values())
        elif type(value) is Bound:
            pending += value.args
        elif type(role) is Module and role.layers is not None:
            pending.append(role.layers)
        elif type(role) is Loader and role.built is not None:
            pending += role.built.values()
        elif type(role) is Described and isinstance(value, Object) and value.call is not None:
            pending += value.call.values()
        if isinstance(value, Object) and value.attributes:
            pending += _stored(m, value.attributes.values())
    return found


def _variables(m: Machine) -> Iterator[Value]:
    frame: Frame | None = m.frame
    scopes: set[Scope] = set()
    while frame is not None:
        scope: Scope | None = frame.scope
        while scope is not None and scope not in scopes:
            scopes.add(scope)
            yield from _stored(m, scope.names.values())
            scope = scope.parent
        frame = frame.caller


def _stored(m: Machine, entries: Iterable[Entry]) -> Iterator[Value]:
    for entry in entries:
        if entry[0] is TRUE:
            yield entry[1]
        else:
            yield from (value for _, value in visible(entry, m.path))
