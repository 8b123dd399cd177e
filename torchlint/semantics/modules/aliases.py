"""An unknown value that was got from a model, or from what holds one, may be that model or wrap it."""

from __future__ import annotations

from collections.abc import Iterator

from torchlint.knowledge import guesses
from torchlint.model.core.values import Class, Const, Function, Object, Unit, Value, contents
from torchlint.model.torch.roles import Module


def may_be_behind(unknown: Module) -> Iterator[Module]:
    """Nothing for a module whose own making was seen."""
    if unknown.value.cls is not None or unknown.layer or unknown.copy_of or unknown.is_from_library:
        return
    yield from within_reach_of(unknown.value)


def within_reach_of(unknown: Object) -> Iterator[Module]:
    """Those that it was made from, and that what it was made from holds."""
    origins, seen = [unknown], {unknown}
    for origin in origins:
        for each in _got_from(origin):
            if each not in seen:
                seen.add(each)
                origins += [each] if _is_unknown(each) else []
    yield from _held_by(seen if unknown.role is None else seen - {unknown})


def _is_unknown(value: Object) -> bool:
    return type(value) is Object and value.role is None


def _got_from(value: Object) -> Iterator[Object]:
    """An attribute with a name of its own is not another attribute of an object that we know."""
    call = value.call
    if call is not None and guesses.COPIES_A_MODEL.fits(call.name):
        return
    sources: list[Value | None] = [*value.operands, value.taken_from, *(call.values() if call else ())]
    sources += [value.owner] if value.owner is not None and _is_unknown(value.owner) else []
    for source in sources:
        yield from _objects_in(source) if source is not None else ()


def _objects_in(value: Value) -> Iterator[Object]:
    for _, each in contents(value):
        if isinstance(each, Object) and not isinstance(each, (Class, Function, Unit)):
            yield each


def _held_by(holders: set[Object]) -> Iterator[Module]:
    pending = list(holders)
    for holder in pending:
        if isinstance(holder.role, Module):
            yield holder.role
            continue
        stored = (entry[1] for entry in (holder.attributes or {}).values() if type(entry[1]) is not Const)
        new = {each for value in stored for each in _objects_in(value)} - holders
        holders |= new
        pending += new
