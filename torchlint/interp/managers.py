"""`with` statements, on managers of libraries, of the project, and on an `ExitStack`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

from torchlint.interp import assignments, calls, expressions, statements
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.values import NONE, Bound, Function, Object, Value

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

Body = Callable[[Value], None]


def execute_with(m: Machine, node: ast.With, position: int = 0, stack: str | None = None) -> None:
    if position == len(node.items):
        _execute_stacked(m, node.body, stack)
        return
    item = node.items[position]
    manager = expressions.evaluate(m, item.context_expr)
    is_stack = stack is None and _is_followed_stack(manager, item, node)

    def body(entered: Value) -> None:
        if item.optional_vars is not None:
            assignments.assign(m, item.optional_vars, entered)
        execute_with(m, node, position + 1, getattr(item.optional_vars, "id", None) if is_stack else stack)

    if is_stack:
        body(manager)
    else:
        _within(m, manager, item.context_expr, body)


def _is_followed_stack(manager: Value, item: ast.withitem, node: ast.With) -> bool:
    """Only statements of the block itself put something on it. Any other stack is an unknown manager."""
    name = getattr(item.optional_vars, "id", None)
    if name is None or getattr(getattr(manager, "call", None), "name", "") != "contextlib.ExitStack":
        return False
    mentions = sum(isinstance(each, ast.Name) and each.id == name for each in ast.walk(node))
    return mentions == 1 + sum(_push_in(statement, name) is not None for statement in node.body)


def _within(m: Machine, manager: Value, node: ast.expr, body: Body) -> None:
    if isinstance(manager, calls.Generator):
        _within_generator(m, manager, body)
        return
    start = m.path
    leave = m.library.enter(manager, node)
    cls = manager.cls if isinstance(manager, Object) and leave is None else None
    enter, exit_ = (cls.lookup("__enter__"), cls.lookup("__exit__")) if cls else (None, None)
    if type(enter) is Function:
        body(calls.call_with(m, Bound(enter, [manager]), [], node))
    else:
        body(manager)
    after, m.path = m.path, start
    if leave is not None:
        leave()
    elif type(exit_) is Function:
        calls.call_with(m, Bound(exit_, [manager]), [NONE, NONE, NONE], node)
    m.path = after


def _within_generator(m: Machine, manager: calls.Generator, body: Body) -> None:
    start, jumped = m.path, FALSE
    entered = False

    def at_yield(value: Value) -> None:
        nonlocal entered, jumped
        entered, before = True, m.path
        body(value)
        # The code after the `yield` also runs when the body returns or breaks.
        jumped |= before & ~m.path
        m.path = before

    manager.resume(m, at_yield)
    if entered:
        m.path = start & ~jumped
    else:
        m.path = start
        body(Object())


def _execute_stacked(m: Machine, block: list[ast.stmt], stack: str | None) -> None:
    """What a statement puts on the `ExitStack` named `stack` encloses the rest of the block."""
    for index, statement in enumerate(block if stack else ()):
        if (push := _push_in(statement, stack)) is not None:
            statements.execute(m, block[:index])
            if m.path is not FALSE:
                _push(m, statement, push, block[index + 1 :], stack)
            return
    statements.execute(m, block)


def _push_in(statement: ast.stmt, stack: str | None) -> ast.Call | None:
    match statement:
        case ast.If(_, [ast.Expr() as only], []):
            return _push_in(only, stack)
        case ast.Expr(value) | ast.Assign(value=value):
            match value:
                case ast.Call(ast.Attribute(ast.Name(name), "enter_context" | "callback"), [_, *_]):
                    return value if name == stack else None
    return None


def _push(m: Machine, statement: ast.stmt, push: ast.Call, rest: list[ast.stmt], stack: str | None) -> None:
    assert isinstance(push.func, ast.Attribute)
    test = _test_of(m, statement)
    pushing, others = m.path & test, m.path & ~test

    def body(entered: Value) -> None:
        for target in getattr(statement, "targets", ()):
            assignments.assign(m, target, entered)
        _execute_stacked(m, rest, stack)

    m.path = pushing
    call = calls.arguments(m, push) if pushing is not FALSE else None
    pushing = m.path
    if call is None or pushing is FALSE:
        m.path = others
        _execute_stacked(m, rest, stack)
        return
    pushed, *arguments = call.args
    if push.func.attr == "callback":
        m.path |= others
        body(pushed)
        after, m.path = m.path, pushing
        calls.invoke(m, pushed, call.with_args(arguments))
        m.path = after
        return
    if others is not FALSE:
        if isinstance(pushed, calls.Generator) or getattr(pushed, "cls", None):
            # Its code cannot enclose the rest on only some paths, so the stack is an unknown manager.
            pushed = expressions.evaluate(m, push.func.value)
            calls.call_method(m, pushed, push.func.attr, call)
        m.path = pushing | others
        pushed = m.merge([(test, pushed), (~test, NONE)])
    _within(m, pushed, push.args[0], body)


def _test_of(m: Machine, statement: ast.stmt) -> Guard:
    statements.visit(m, statement, m.path)
    if not isinstance(statement, ast.If):
        return TRUE
    test, by_version = statements.test_of(m, statement)
    if m.path.meets(test):
        statements.visit(m, statement.body[0], m.path & test)
    else:
        statements.pass_over(m, statement.body, by_version)
    return test
