"""Statements. A jump does not leave a block: it makes the path false, and the rest is skipped."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial, reduce
from operator import and_, or_
from typing import TYPE_CHECKING, Any

from torchlint.interp import assignments, conditions, definitions, expressions, loops, managers, names
from torchlint.model.core.guards import FALSE, TRUE, AtomKind, Guard
from torchlint.model.core.sight import Visit
from torchlint.model.core.values import NONE, Const, Object, Sequence, Value

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_HANDLERS: dict[type, Callable[[Machine, Any], object]] = {}


def execute(m: Machine, block: list[ast.stmt]) -> None:
    if not _HANDLERS:
        _HANDLERS.update(_handlers())
    frame = m.frame
    for statement in block:
        start = m.path
        if start is FALSE:
            return
        first, returns, breaks, continues = len(m.events), len(frame.returns), frame.breaks, frame.continues
        visit(m, statement, start)
        if type(statement) is ast.Expr:
            if type(statement.value) is not ast.Constant:
                expressions.evaluate(m, statement.value)
        elif (handler := _HANDLERS.get(type(statement))) is not None:
            handler(m, statement)
        if m.path is start or not m.space.overflows or not m.path.has_overflowed:
            continue
        has_jumped = (len(frame.returns), frame.breaks, frame.continues) != (returns, breaks, continues)
        # With no jump, only a `raise` kept some paths from going on. Better to forget that than all.
        if not has_jumped and not start.has_overflowed:
            lost, m.path = m.path, start
            m.library.path_widened(m.events[first:], lost)


def visit(m: Machine, statement: ast.stmt, path: Guard) -> None:
    if type(statement) is not ast.Expr or type(statement.value) is not ast.Constant:
        m.steps += 1
    if m.frame.source is m.source:
        m.sight.visits[statement].append(Visit(path, len(m.events), m.run))


def test_of(m: Machine, node: ast.If) -> tuple[Guard, bool]:
    """Where its test holds, and whether the version of torch alone decides that."""
    m.consulted_version = False
    test = expressions.condition(m, node.test)
    return test, m.consulted_version and not test.order


def pass_over(m: Machine, block: list[ast.stmt], by_version: bool) -> None:
    """A branch that this run does not take."""
    if by_version and m.frame.source is m.source:
        m.dead.update(block)
    elif block:
        run_hypothetically(m, block)


def _if(m: Machine, node: ast.If) -> None:
    test, by_version = test_of(m, node)
    start = m.path
    if test.order:
        then, otherwise = start & test, start & ~test
    else:
        then, otherwise = (start, FALSE) if test is TRUE else (FALSE, start)
    if then is FALSE or otherwise is FALSE:
        taken, skipped = (node.orelse, node.body) if then is FALSE else (node.body, node.orelse)
        for iteration in m.iteration.nest() if m.iteration else ():
            iteration.loop.decided_a_test |= iteration.loop.site.source is m.frame.source
        pass_over(m, skipped, by_version)
        _run_block(m, taken)
        if m.path is FALSE and m.frame.source is m.source:
            block = m.source.block(node)
            rest = block[block.index(node) + 1 :]
            if by_version:
                m.dead.update(rest)
            elif rest:
                m.path = start
                run_hypothetically(m, rest)
                m.path = FALSE
        return
    if not node.orelse and len(node.body) == 1 and isinstance(node.body[0], ast.Raise) and _is_check(m, test):
        return
    m.path, spent = then, m.spent
    _run_block(m, node.body)
    if m.path is FALSE:
        m.give_back(m.spent - spent)
    after_then, m.path = m.path, otherwise
    _run_block(m, node.orelse)
    m.path = start if after_then is then and m.path is otherwise else after_then | m.path


def _is_check(m: Machine, test: Guard) -> bool:
    """Input validation teaches nothing, and would lengthen every later condition."""
    return m.frame.source is not m.source or all(atom.kind is not AtomKind.FREE for atom in test.atoms)


def _run_block(m: Machine, block: list[ast.stmt]) -> None:
    if block:
        m.taken.add(block[0])
        execute(m, block)


def run_hypothetically(m: Machine, block: list[ast.stmt], target: ast.expr | None = None) -> None:
    """Run a branch that constants switch off, or an empty loop, once and without effect, to see its code."""
    first = block[0]
    frame = m.frame
    if m.is_exact or frame.source is not m.source or first in m.taken or first in m.run_hypothetically:
        return
    m.run_hypothetically.add(first)
    outer = frame.returns, frame.breaks, frame.continues, frame.on_yield, m.seen
    frame.returns, frame.on_yield, m.seen = [], None, m.seen_hypothetically
    with m.timeline("hypothetical", m.run) as run, m.allowance(50):
        run.branch = first
        if target is not None:
            assignments.assign(m, target, Object(target))
        execute(m, block)
        if frame.returns:
            run.result = m.sequence(first, "tuple", [value for _, value in frame.returns])
    frame.returns, frame.breaks, frame.continues, frame.on_yield, m.seen = outer


def _assert(m: Machine, node: ast.Assert) -> None:
    if m.frame.source is not m.source and not m.is_exact:
        return
    test = expressions.condition(m, node.test)
    if m.is_exact:
        m.path = FALSE if test is FALSE else m.path
        return
    if isinstance(node.test, ast.Constant) or (
        test.order and (m.path & test) is not FALSE and all(atom.kind is AtomKind.FREE for atom in test.atoms)
    ):
        m.path &= test


def _return(m: Machine, node: ast.Return) -> None:
    value = expressions.evaluate(m, node.value) if node.value else NONE
    if m.path is not FALSE:
        m.frame.returns.append((m.path, value))
    m.path = FALSE


def _raise(m: Machine, node: ast.Raise) -> None:
    m.raised |= m.path
    m.path = FALSE


def _break(m: Machine, node: ast.Break) -> None:
    m.frame.breaks |= m.path
    m.path = FALSE


def _continue(m: Machine, node: ast.Continue) -> None:
    m.frame.continues |= m.path
    m.path = FALSE


def _try(m: Machine, node: ast.Try) -> None:
    start, outer_raised = m.path, m.raised
    imports_only = all(isinstance(statement, (ast.Import, ast.ImportFrom)) for statement in node.body)
    failed = m.space.fresh(AtomKind.UNLIKELY, node) if node.handlers and not imports_only else FALSE
    m.path, m.raised = start & ~failed, FALSE
    execute(m, node.body)
    raised, m.raised = m.raised, outer_raised
    execute(m, node.orelse)
    after = m.path
    remaining = (start & failed) | raised
    for handler in node.handlers:
        chosen = TRUE if handler is node.handlers[-1] else m.space.fresh(AtomKind.UNLIKELY, handler)
        m.path = remaining & chosen
        remaining &= ~chosen
        if m.path is FALSE:
            m.path = start
            run_hypothetically(m, handler.body)
            continue
        if handler.name:
            names.bind(m, handler.name, Object(handler))
        execute(m, handler.body)
        after |= m.path
    if not node.handlers:
        m.raised |= raised
    if node.finalbody:
        m.path = start
        execute(m, node.finalbody)
        after &= m.path
    m.path = after


def _match(m: Machine, node: ast.Match) -> None:
    subject = expressions.evaluate(m, node.subject)
    remaining, after = m.path, FALSE
    for case in node.cases:
        m.path = remaining
        test = _pattern(m, case.pattern, subject)
        m.path = remaining & test
        if case.guard is not None and m.path is not FALSE:
            test &= expressions.condition(m, case.guard)
            m.path = remaining & test
        remaining &= ~test
        execute(m, case.body)
        after |= m.path
    m.path = after | remaining


def _pattern(m: Machine, pattern: ast.pattern, subject: Value) -> Guard:
    if isinstance(pattern, ast.MatchValue):
        return conditions.compare(m, "Eq", subject, expressions.evaluate(m, pattern.value), pattern)
    if isinstance(pattern, ast.MatchSingleton):
        return conditions.compare(m, "Is", subject, Const(pattern.value), pattern)
    if isinstance(pattern, ast.MatchOr):
        return reduce(or_, (_pattern(m, each, subject) for each in pattern.patterns))
    if isinstance(pattern, ast.MatchAs):
        if pattern.name:
            names.bind(m, pattern.name, subject)
        return _pattern(m, pattern.pattern, subject) if pattern.pattern else TRUE
    parts = subject.plain() if type(subject) is Sequence and subject.kind in ("list", "tuple") else None
    if isinstance(pattern, ast.MatchSequence) and parts and ast.MatchStar not in map(type, pattern.patterns):
        if len(parts) != len(pattern.patterns):
            return FALSE
        return reduce(and_, map(partial(_pattern, m), pattern.patterns, parts))
    for inner in ast.walk(pattern):
        if isinstance(inner, (ast.MatchAs, ast.MatchStar)) and inner.name:
            part = Object(inner)
            part.taken_from = subject
            names.bind(m, inner.name, part)
    return m.space.fresh(AtomKind.OPAQUE, pattern)


def _handlers() -> dict[type, Callable[[Machine, Any], object]]:
    """Built on first use, since the modules of the interpreter import each other."""
    return {
        ast.Assign: assignments.run_assign,
        ast.AnnAssign: assignments.run_annotated,
        ast.AugAssign: assignments.run_augmented,
        ast.Delete: assignments.run_delete,
        ast.If: _if,
        ast.For: loops.run_for,
        ast.AsyncFor: loops.run_for,
        ast.While: loops.run_while,
        ast.Return: _return,
        ast.Raise: _raise,
        ast.Break: _break,
        ast.Continue: _continue,
        ast.Assert: _assert,
        ast.Try: _try,
        getattr(ast, "TryStar", ast.Try): _try,
        ast.With: managers.execute_with,
        ast.AsyncWith: managers.execute_with,
        ast.Match: _match,
        ast.Import: names.run_import,
        ast.ImportFrom: names.run_import_from,
        ast.Global: names.declare_outer,
        ast.Nonlocal: names.declare_outer,
        ast.FunctionDef: definitions.define_function,
        ast.AsyncFunctionDef: definitions.define_function,
        ast.ClassDef: definitions.define_class,
    }
