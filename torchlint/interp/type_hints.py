"""An annotation is the user's way to say what code that we cannot see gives."""

from __future__ import annotations

import ast
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

from torchlint.interp import attributes, budgets, instances, machine, names
from torchlint.model.core.guards import TRUE, AtomKind
from torchlint.model.core.values import Call, Class, Object, Scope, Value
from torchlint.syntax.calls import last_name

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


def applied(m: Machine, value: Value, annotation: ast.expr, scope: Scope, is_new: bool) -> Value:
    """Only an unknown value is changed. Another can stand in for one that `is_new`, and has no name yet."""
    if (
        type(value) is not Object
        or value.builtin
        or value.cls is not None
        or not m.takes_settings
        or not m.trains
    ):
        return value
    kinds = _kinds(m, annotation, scope) if value.call is not None or value.is_parameter else []
    if len(kinds) == 1:
        return _as(m, value, kinds[0], annotation, is_new)
    are_own = all(type(each) is Class for each in kinds)
    if not is_new or not are_own or not 0 < len(kinds) <= budgets.CHOICE_WIDTH:
        return value
    arms, rest = [], TRUE
    for kind in kinds:
        chosen = rest if kind is kinds[-1] else rest & m.space.fresh(AtomKind.FREE, annotation)
        arms.append((chosen, partial(_as, m, value, kind, annotation, is_new)))
        rest &= ~chosen
    return m.branch(arms)


def _as(m: Machine, value: Object, kind: Value, annotation: ast.expr, is_new: bool) -> Value:
    if type(kind) is Class and is_new and not _is_within(m, kind):
        return m.library.annotated(value, kind, lambda: _stand_in(m, value, kind, annotation))
    return m.library.annotated(value, kind, lambda: value)


def _is_within(m: Machine, cls: Class) -> bool:
    frame: machine.Frame | None = m.frame
    while frame is not None and getattr(frame.receiver, "cls", None) is not cls:
        frame = frame.caller
    return frame is not None


def _stand_in(m: Machine, value: Object, cls: Class, annotation: ast.expr) -> Value:
    call = Call(value.call.site if value.call else m.site(annotation), [], {})
    call.open_args = call.open_keywords = True
    start = m.path
    made = instances.instantiate(m, cls, call)
    m.path = start
    return made


def _kinds(m: Machine, node: ast.expr, scope: Scope) -> list[Value]:
    """The classes of a union, without None. None at all if one is not known."""
    match node:
        case ast.Constant(str(text)):
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                return _kinds(m, ast.parse(text, mode="eval").body, scope)
            return []
        case ast.BinOp(left, ast.BitOr(), right):
            members = [left, right]
        case ast.Subscript(outer, inner) if last_name(outer) in ("Optional", "Union"):
            members = inner.elts if isinstance(inner, ast.Tuple) else [inner]
        case _:
            return list(filter(None, [_named(m, node, scope)]))
    given = (each for each in members if not (isinstance(each, ast.Constant) and each.value is None))
    found = [_kinds(m, each, scope) for each in given]
    return list(dict.fromkeys(chain(*found))) if all(found) else []


def _named(m: Machine, node: ast.expr, scope: Scope) -> Value | None:
    match node:
        case ast.Attribute(outer, name):
            holder = _named(m, outer, scope)
            return holder and attributes.read(m, holder, name, node)
        case ast.Name(name):
            return names.lookup(m, scope.unit, name)
    return None
