"""An annotation is the user's way to say what code that we cannot see gives."""

from __future__ import annotations

import ast
from contextlib import suppress
from typing import TYPE_CHECKING

from torchlint.interp import attributes, instances, machine, names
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
    kind = _named(m, annotation, scope) if value.call is not None or value.is_parameter else None
    if kind is None:
        return value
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


def _named(m: Machine, node: ast.expr, scope: Scope) -> Value | None:
    match node:
        case ast.Constant(str(text)):
            with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
                return _named(m, ast.parse(text, mode="eval").body, scope)
        case ast.BinOp(left, ast.BitOr(), ast.Constant(None)):
            return _named(m, left, scope)
        case ast.Subscript(outer, inner) if last_name(outer) == "Optional":
            return _named(m, inner, scope)
        case ast.Attribute(outer, name):
            holder = _named(m, outer, scope)
            return holder and attributes.read(m, holder, name, node)
        case ast.Name(name):
            return names.lookup(m, scope.unit, name)
    return None
