"""Methods that Python calls by itself. Most only keep books, so the walk runs just those that train."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlint.interp import calls
from torchlint.model.core.values import Bound, Class, Const, Function, Object, Value

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


def assign(m: Machine, holder: Object, name: str, value: Value, node: ast.AST) -> None:
    """Its class's `__setattr__`, or the `__set__` of a descriptor."""
    assert holder.cls is not None
    if (own := _training_method(m, holder.cls, "__setattr__")) is not None:
        calls.call_with(m, own, [holder, Const(name), value], node)
    descriptor = holder.cls.lookup(name)
    if isinstance(descriptor, Object) and (setter := _training_method(m, descriptor.cls, "__set__")):
        calls.call_with(m, setter, [descriptor, holder, value], node)


def maker(m: Machine, cls: Class) -> Bound | None:
    """The `__call__` of its metaclass, unless that is what asks for the instance."""
    metaclass = next((base.metaclass for base in cls.mro if base.metaclass), None)
    method = _training_method(m, metaclass, "__call__")
    return method and Bound(method, [cls])


def _training_method(m: Machine, cls: Class | None, name: str) -> Function | None:
    method = cls.lookup(name) if cls else None
    is_due = type(method) is Function and m.frame.function is not method
    return method if is_due and type(method) is Function and m.library.does_training(method) else None
