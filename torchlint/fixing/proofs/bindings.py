"""The expressions from which a variable or a call can take its value.

The walk runs a loop twice and a `try` to its end, so it may miss a value. These answers miss none.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.fixing.proofs.coverage import Coverage
from torchlint.fixing.proofs.variables import is_reflective
from torchlint.model.core.trace import Trace
from torchlint.syntax.calls import bind
from torchlint.syntax.scopes import FUNCTIONS
from torchlint.syntax.source import Source

_SCOPES = (ast.Module, ast.ClassDef, *FUNCTIONS)
_RUNS_ELSEWHERE = (ast.Lambda, ast.GeneratorExp, ast.ListComp, ast.SetComp, ast.DictComp)


def sole_value(source: Source, name: ast.Name) -> ast.expr | None:
    """The right side of a plain assignment that runs before the read on every path, with none between."""
    binders = source.binders(name.id, name)
    body = source.body_around(name)
    if _may_be_bound_unseen(source, binders) or any(
        source.body_around(binder) is not body or isinstance(source.parent(binder), ast.NamedExpr)
        for binder in binders
    ):
        return None
    rebinding = {outer for binder in binders for outer in (binder, *source.ancestors(binder))}
    for node in (name, *source.ancestors(name)):
        if node is body or isinstance(node, ast.ClassDef):
            break
        if isinstance(node, _RUNS_ELSEWHERE):
            return None
        if not isinstance(node, ast.stmt):
            continue
        if node in rebinding and not _binds_only_later(source, node, name, binders):
            return None
        for earlier in _before(source, node):
            if earlier in rebinding:
                match earlier:
                    case ast.Assign([ast.Name(name.id)], value) | ast.AnnAssign(ast.Name(name.id), _, value):
                        return value
                return None
    return None


def sources(trace: Trace, name: ast.Name, has_no_importer: bool) -> list[ast.expr | None]:
    """Whatever any binding gives the variable. None stands for one with no expression of its own."""
    source = trace.source
    if value := sole_value(source, name):
        return [value]
    binders = source.binders(name.id, name)
    if _may_be_bound_unseen(source, binders) or not all(
        _is_walked_whole(trace, each, name) for each in binders
    ):
        return []
    found: list[ast.expr | None] = []
    for binder in binders:
        if isinstance(binder, ast.arg):
            found += _arguments(trace, binder, has_no_importer)
        elif not _only_moves(given := _assigned(source, binder), name.id):
            found.append(given)
    return found


def stored_under(source: Source, attribute: str) -> list[ast.expr | None]:
    """Whatever the file assigns to an attribute of this name, of any object."""
    targets = [node for node in source.named([attribute]) if isinstance(node, ast.Attribute)]
    return [_assigned(source, target) for target in targets if isinstance(target.ctx, ast.Store)]


def results(trace: Trace, call: ast.Call) -> list[ast.expr | None]:
    """What a plain function of this file returns, if that is the only thing that the call can mean."""
    if not isinstance(call.func, ast.Name):
        return []
    binders = trace.source.binders(call.func.id, call.func)
    match binders:
        case [ast.FunctionDef(decorator_list=[], body=[*_, ast.Return()]) as function]:
            own = [node for node in ast.walk(function) if trace.source.body_around(node) is function]
            is_generator = any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in own)
            if not is_generator and not _may_be_bound_unseen(trace.source, binders):
                return [node.value for node in own if isinstance(node, ast.Return)]
    return []


def _is_walked_whole(trace: Trace, binder: ast.AST, read: ast.Name) -> bool:
    """For a binding with no expression of its own, only the walk can say what it gives."""
    source = trace.source
    if isinstance(binder, ast.arg) or _assigned(source, binder):
        return True
    is_interruptible = any(hasattr(outer, "handlers") for outer in source.ancestors(binder))
    loops = set(source.loops_around(read))
    is_carried = getattr(binder, "lineno", 0) >= read.lineno and not loops.isdisjoint(
        source.ancestors(binder)
    )
    return not is_interruptible and not is_carried and trace.shared(Coverage).is_reached(binder)


def _assigned(source: Source, target: ast.AST) -> ast.expr | None:
    match source.parent(target):
        case ast.Assign(value=value) | ast.AnnAssign(value=value) | ast.NamedExpr(value=value):
            return value
        case ast.Tuple(targets) as group:
            match source.parent(group):
                case ast.Assign(value=ast.Tuple(values)) if len(values) == len(targets):
                    if not any(isinstance(each, ast.Starred) for each in (*targets, *values)):
                        return next(
                            value for each, value in zip(targets, values, strict=True) if each is target
                        )
    return None


def _only_moves(value: ast.expr | None, name: str) -> bool:
    match value:
        case ast.Call(ast.Attribute(ast.Name(moved), "cuda" | "cpu")):
            return moved == name
    return False


def _arguments(trace: Trace, parameter: ast.arg, has_no_importer: bool) -> list[ast.expr | None]:
    source = trace.source
    function = source.body_around(parameter)
    if not isinstance(function, ast.FunctionDef) or function.decorator_list or function.args.vararg:
        return [None]
    calls = source.calls_to([function.name])
    is_only_called = (
        not isinstance(source.parent(function), ast.ClassDef)
        and len(calls) == len(source.named([function.name]))
        and all(isinstance(call.func, ast.Name) for call in calls)
    )
    has_all_callers = has_no_importer or trace.shared(Coverage).covers(function.body[-1])
    if not calls or not is_only_called or is_reflective(source) or not has_all_callers:
        return [None]
    signature = function.args
    names = [each.arg for each in (*signature.posonlyargs, *signature.args, *signature.kwonlyargs)]
    return [(bind(call, names) or {}).get(parameter.arg) for call in calls]


def _may_be_bound_unseen(source: Source, binders: list[ast.AST]) -> bool:
    """A global may be set by reflection or a later star import. A class body falls back on outer names."""
    scopes = (next(o for o in source.ancestors(each) if isinstance(o, _SCOPES)) for each in binders)
    if any(isinstance(scope, ast.ClassDef) for scope in scopes):
        return True
    if any(isinstance(call.func, ast.Name) for call in source.calls_to(["eval", "exec"])):
        return True
    lines = [getattr(each, "lineno", 0) for each in binders if source.body_around(each) is source.tree]
    stars = [alias.lineno for alias in source.nodes(ast.alias) if alias.name == "*"]
    return bool(lines) and (is_reflective(source) or any(star > min(lines) for star in stars))


def runs_with(source: Source, value: ast.expr, use: ast.expr) -> bool:
    """Each time that the value is assigned, the call that is given this variable follows, with that value."""
    if not isinstance(use, ast.Name) or sole_value(source, use) is not value:
        return False
    first, last = source.statement(value), source.statement(use)
    block = source.block(first)
    if last not in block or not isinstance(last, ast.Assign) or source.parent(use) is not last.value:
        return False
    between = block[block.index(first) + 1 : block.index(last)]
    return all(isinstance(each, (ast.Assign, ast.Expr)) for each in between)


def _before(source: Source, statement: ast.stmt) -> Iterator[ast.stmt]:
    block = source.block(statement)
    return reversed(block[: block.index(statement)])


def _binds_only_later(source: Source, statement: ast.stmt, name: ast.Name, binders: list[ast.AST]) -> bool:
    """For a statement around the read, whose blocks were searched up to the read."""
    if isinstance(statement, ast.With):
        return all(source.statement(binder) is not statement for binder in binders)
    return isinstance(statement, ast.If) or (
        statement is source.statement(name) and isinstance(statement, (ast.Assign, ast.AnnAssign))
    )
