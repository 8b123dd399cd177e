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


def everything(m: Machine, held: list[Value]) -> set[Value]:
    """`held` are the arguments of the calls in progress."""
    frame: Frame | None = m.frame
    while frame is not None:
        held += _variables(m, frame)
        frame = frame.caller
    return _reachable(m, held, within_modules=True)


def nearby(m: Machine, held: list[Value]) -> set[Value]:
    return _reachable(m, [*held, *_variables(m, m.frame)], within_modules=False)


def _reachable(m: Machine, pending: list[Value], within_modules: bool) -> set[Value]:
    found: set[Value] = set()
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


def _variables(m: Machine, frame: Frame) -> Iterator[Value]:
    """Without the globals, unless it is the module's own frame."""
    scope: Scope | None = frame.scope
    while scope is not None and (scope.parent is not None or frame.function is None):
        yield from _stored(m, scope.names.values())
        scope = scope.parent


def _stored(m: Machine, entries: Iterable[Entry]) -> Iterator[Value]:
    for entry in entries:
        if entry[0] is TRUE:
            yield entry[1]
        else:
            yield from (value for _, value in visible(entry, m.path))
