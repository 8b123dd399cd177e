"""`with` statements, on managers of libraries, of the project, and on an `ExitStack`."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING

from torchlint.interp import assignments, calls, expressions, statements
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.sight import Visit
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
    _visit(m, statement)
    test = TRUE
    if isinstance(statement, ast.If):
        m.consulted_version = False
        test = expressions.condition(m, statement.test)
        if not m.path.meets(test):
            statements.pass_over(m, statement.body, m.consulted_version and not test.order)
    without, m.path = m.path & ~test, m.path & test
    if isinstance(statement, ast.If) and m.path is not FALSE:
        _visit(m, statement.body[0])
    call = calls.arguments(m, push) if m.path is not FALSE else None
    if call is None or m.path is FALSE:
        m.path = without
        _execute_stacked(m, rest, stack)
        return
    start, ended_without = m.path, FALSE

    def body(entered: Value) -> None:
        nonlocal without, ended_without
        for target in getattr(statement, "targets", ()):
            assignments.assign(m, target, entered)
        # The paths that pushed nothing go through the block once, however often a generator yields.
        m.path, without = m.path | without, FALSE
        _execute_stacked(m, rest, stack)
        ended_without |= m.path & ~test
        m.path &= test

    first, *others = call.args
    if getattr(push.func, "attr", "") == "enter_context":
        _within(m, first, push.args[0], body)
    else:
        body(first)
        after, m.path = m.path, start
        calls.invoke(m, first, call.with_args(others))
        m.path = after
    m.path |= ended_without


def _visit(m: Machine, statement: ast.stmt) -> None:
    m.steps += 1
    if m.frame.source is m.source:
        m.sight.visits[statement].append(Visit(m.path, len(m.events), m.run))
