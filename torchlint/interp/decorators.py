"""Decorators. Those from other files wait for a function's first call, so that a `def` imports nothing."""

from __future__ import annotations

import ast
from copy import copy
from typing import TYPE_CHECKING

from torchlint.interp import calls, expressions, machine
from torchlint.model.core.values import Bound, Class, External, Function, Object, Value

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


def decorated(m: Machine, function: Function) -> Value:
    """What calling the function's name really calls: itself, or what the project's decorators made of it."""
    if function.decorators is None:
        function.decorators = []
        source = function.scope.unit.source
        if getattr(function.definition, "decorator_list", None) and source is not None:
            with m.at_import(machine.Frame(source, function.scope, None, m.frame), m.room.import_steps):
                _apply(m, function)
    return function.wrapper or function


def _apply(m: Machine, function: Function) -> None:
    assert not isinstance(function.definition, ast.Lambda)
    inner = current = copy(function)
    result: Value = inner
    for node in reversed(function.definition.decorator_list):
        callee = expressions.evaluate(m, node.func if isinstance(node, ast.Call) else node)
        if callee in m.passing_through and not m.trains:
            m.sight.out_of_sight.update((function, inner))
            continue
        is_own = isinstance(callee, (Function, Class, Bound)) or getattr(callee, "cls", None) is not None
        decorator = expressions.evaluate(m, node) if is_own or type(callee) is External else callee
        made = calls.call_with(m, decorator, [result], node) if is_own else None
        if made is result:
            m.passing_through.add(decorator)
        elif type(made) is Function or getattr(made, "cls", None) is not None:
            assert made is not None
            result = made
            current = made if type(made) is Function else current
        elif isinstance(made, Object) and made.is_lost:
            # Past a budget. What it made is unseen code that holds the function.
            result = Bound(made, [result])
        else:
            # We cannot see what it makes. It is taken to keep what the function does, perhaps in a context.
            decorated(m, current)
            current.decorators = [callee if is_own else decorator, *(current.decorators or ())]
    function.decorators = inner.decorators
    function.wrapper = None if result is inner else result


def subscribe(m: Machine, function: Function, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    """`@engine.on(event)` cannot wait for a first call, since it is what makes the engine call."""
    for each in node.decorator_list:
        match each:
            case ast.Call(ast.Attribute(holder, "on")):
                if (engine := expressions.evaluate(m, holder)).role is not None:
                    calls.call_with(
                        m, calls.call_method(m, engine, "on", calls.arguments(m, each)), [function], each
                    )


def decorate_class(m: Machine, cls: Class) -> None:
    """For what the project's decorators do with it, such as putting it in a table. It stays the class."""
    start = m.path
    for node in reversed(cls.definition.decorator_list):
        callee = expressions.evaluate(m, node.func if isinstance(node, ast.Call) else node)
        if isinstance(callee, (Function, Bound)) or getattr(callee, "cls", None) is not None:
            calls.call_with(m, expressions.evaluate(m, node), [cls], node)
        m.path = start


def is_from_this_file(m: Machine, definition: ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef) -> bool:
    """Whether a decorator is one that the checked file defines, which runs without reading another."""
    roots = (node for each in definition.decorator_list for node in ast.walk(getattr(each, "func", each)))
    entries = (m.unit.scope.names.get(node.id) for node in roots if isinstance(node, ast.Name))
    return any(
        entry is not None and (isinstance(entry[1], (Function, Class)) or getattr(entry[1], "cls", None))
        for entry in entries
    )
