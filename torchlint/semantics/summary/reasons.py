"""Why something is not known, in words that say how to give it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from torchlint.model.core.sites import Site
from torchlint.model.core.values import Choice, External, Object, Sequence, Value

_DEPTH = 8


class Reason(NamedTuple):
    site: Site
    text: str


def of_sizes(site: Site, subject: str, given: Iterable[Value]) -> Reason:
    """For a layer or an operation that got these arguments."""
    for each in (leaf for value in given for leaf in _unknown(value, _DEPTH)):
        if each.is_option and each.hint:
            return Reason(
                site, f"{subject} depends on `{each.hint}`, which has no value; give it with --with-args"
            )
        if each.call is not None and each.role is None:
            return Reason(
                each.call.site, f"{subject} depends on `{each.call.site.code}`, which was not followed"
            )
    return Reason(site, f"the size of {subject} is not known")


def of_operation(site: Site, given: Iterable[Value]) -> Reason:
    return of_sizes(site, f"`{site.code}`", given)


def of_undescribed(site: Site) -> Reason:
    return Reason(site, f"`{site.code}` is not described")


def of_input(site: Site) -> Reason:
    return Reason(
        site, "the source does not give the shape of the input; give it as --input-shape 8,3,224,224"
    )


def _unknown(value: Value, depth: int) -> Iterator[Object]:
    if not depth:
        return
    if isinstance(value, (Sequence, Choice)):
        for _, each in value.items if isinstance(value, Sequence) else value.options:
            yield from _unknown(each, depth - 1)
        for guard, _ in value.options if isinstance(value, Choice) else ():
            for atom in sorted(guard.atoms, key=lambda atom: atom.order):
                yield from _unknown(atom.subject, depth - 1) if isinstance(atom.subject, Value) else ()
    elif isinstance(value, Object) and type(value) is not External:
        for each in value.operands:
            yield from _unknown(each, depth - 1)
        yield value
        if value.owner is not None:
            yield from _unknown(value.owner, depth - 1)
