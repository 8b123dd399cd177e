"""Whether a program may go on after some code raised. If so, its failure is part of what it does."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.model.core.sites import Deferred, Site
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import Function
from torchlint.syntax.calls import NOT_LITERAL, argument, last_name, literal
from torchlint.syntax.scopes import FUNCTIONS
from torchlint.syntax.source import Source

# No old spelling raises one of these.
_UNRELATED = frozenset({
    "KeyboardInterrupt", "SystemExit", "StopIteration", "OSError", "IOError", "FileNotFoundError",
    "FileExistsError", "PermissionError", "EOFError", "KeyError", "ZeroDivisionError", "MemoryError",
    "OutOfMemoryError",
})  # fmt: skip
_SWALLOWING = ("suppress", "raises", "assertRaises", "assertRaisesRegex", "catch", "ExitStack")
_PLAIN_DECORATORS = ("torch.", "builtins.staticmethod", "builtins.classmethod")
_LETTING_ERRORS_OUT = (
    "torch.",
    "builtins.open",
    "builtins.staticmethod",
    "builtins.classmethod",
    "tempfile.",
)
_TRY_STAR: type[ast.Try] = getattr(ast, "TryStar", ast.Try)
_SUSPENDING = (ast.Yield, ast.YieldFrom, ast.AsyncFunctionDef)
_JUMPS = (ast.Return, ast.Break, ast.Continue)


class _Shelter(NamedTuple):
    """Statements whose exceptions may end there."""

    body: list[ast.stmt]
    mentions: set[str]
    runs_code: bool
    """It does more than import."""


def may_be_caught(trace: Trace, node: ast.AST) -> bool:
    """By a handler around it, around a caller in this file, or in a wrapper that the walk went through."""
    source = trace.source
    around = {node, *source.ancestors(node)}
    shelters = trace.shared(_shelters)
    if any(not around.isdisjoint(shelter.body) for shelter in shelters):
        return True
    if _is_called_under_a_foreign_handler(trace, around):
        return True
    callers = _callers(source, node)
    if any(_is_handed_out(source, caller) for caller in callers):
        return True
    shelters = [shelter for shelter in shelters if shelter.runs_code]
    if any(_runs_unnamed(source, caller) for caller in callers):
        return bool(shelters)
    names = {getattr(caller, "name", "") for caller in callers}
    return any(not names.isdisjoint(shelter.mentions) for shelter in shelters)


def may_suspend(site: Site) -> bool:
    """Whether it stands in a generator or a coroutine."""
    body = site.body
    suspending = (node for kind in _SUSPENDING for node in site.source.index.unordered(kind))
    return isinstance(body, FUNCTIONS) and any(
        body in (node, *site.source.ancestors(node)) for node in suspending
    )


def may_go_on(site: Site) -> bool:
    """Whether the program may outlive an error at `site`, or go on without coming here."""
    for frame in site.stack():
        if isinstance(frame, Deferred) or may_suspend(frame):
            return True  # it may never be run this far
        for outer in frame.source.ancestors(frame.node):
            if getattr(outer, "handlers", None) or _jumps(getattr(outer, "finalbody", [])):
                return True
            managers = (
                [item.context_expr for item in outer.items]
                if isinstance(outer, (ast.With, ast.AsyncWith))
                else []
            )
            for node in (*managers, *getattr(outer, "decorator_list", ())):
                name = frame.source.qualified_name(getattr(node, "func", node)) or ""
                if not name.startswith(_LETTING_ERRORS_OUT):
                    return True
    return False


def may_survive(trace: Trace, site: Site) -> bool:
    """As `may_go_on`, or under a function that unseen code holds: a thread, say, outlives its errors."""
    handed_out = {each.definition for each in trace.sight.out_of_sight if isinstance(each, Function)}
    arounds = (frame.source.ancestors(frame.node) for frame in site.stack())
    return may_go_on(site) or not all(map(handed_out.isdisjoint, arounds))


def heeds_warnings(trace: Trace) -> bool:
    """The file records warnings, or turns them into errors and may catch those."""
    source = trace.source
    filters = source.calls_to(["simplefilter", "filterwarnings"])
    raises = any(literal(argument(call, "action", 0)) in ("error", NOT_LITERAL) for call in filters)
    records = any(call.args or call.keywords for call in source.calls_to(["catch_warnings"]))
    return records or (raises and any(shelter.runs_code for shelter in trace.shared(_shelters)))


def _shelters(trace: Trace) -> list[_Shelter]:
    source = trace.source
    statements: list[ast.Try | ast.With] = [
        *source.nodes(ast.Try),
        *source.nodes(_TRY_STAR),
        *source.nodes(ast.With),
    ]
    found = []
    for statement in statements:
        if _swallows(trace, statement):
            body = [*statement.body, *_guarded_by_finally(statement)]
            runs_code = not all(map(_only_imports, body))
            found.append(_Shelter(body, set(map(last_name, _inside(body))), runs_code))
    return found


def _only_imports(statement: ast.stmt) -> bool:
    """Or notes that it did."""
    is_flag = isinstance(statement, ast.Assign) and isinstance(statement.value, ast.Constant)
    return is_flag or isinstance(statement, (ast.Import, ast.ImportFrom))


def _inside(statements: list[ast.stmt]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def _guarded_by_finally(statement: ast.Try | ast.With) -> list[ast.stmt]:
    """A jump out of `finally` also ends the exceptions of the handlers and of `else`."""
    if not isinstance(statement, ast.With) and _jumps(statement.finalbody):
        return [*statement.orelse, *(each for handler in statement.handlers for each in handler.body)]
    return []


def _jumps(statements: list[ast.stmt]) -> bool:
    return any(isinstance(node, _JUMPS) for node in _inside(statements))


def _swallows(trace: Trace, statement: ast.Try | ast.With) -> bool:
    if not isinstance(statement, ast.With):
        return _ends_exceptions(trace.source, statement)
    return any(_is_swallowing_context(trace, item.context_expr) for item in statement.items)


def _ends_exceptions(source: Source, statement: ast.Try) -> bool:
    for handler in statement.handlers:
        kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type]
        is_unrelated = all(kind is not None and _is_unrelated(source, kind) for kind in kinds)
        last = handler.body[-1]
        raises_again = isinstance(last, ast.Raise) and last.exc is None and not _jumps(handler.body)
        if not is_unrelated and not raises_again:
            return True
    return _jumps(statement.finalbody)


def _is_unrelated(source: Source, kind: ast.expr) -> bool:
    return (source.qualified_name(kind) or "").rpartition(".")[2] in _UNRELATED


def _is_swallowing_context(trace: Trace, context: ast.expr) -> bool:
    """One that is known to, or one of the project's, whose `__exit__` or `yield` we do not judge."""
    made_by = context.func if isinstance(context, ast.Call) else context
    values = [*trace.values(context), *trace.values(made_by)]
    calls = [call.name for value in values if (call := getattr(value, "call", None))]
    names = [last_name(made_by), trace.source.qualified_name(made_by) or "", *calls]
    return any(name.rpartition(".")[2] in _SWALLOWING for name in names) or any(
        getattr(value, "cls", None) or hasattr(value, "definition") for value in values
    )


def _callers(source: Source, node: ast.AST) -> set[ast.AST]:
    """The functions and generators of this file through which the node can run."""
    found: set[ast.AST] = set()
    pending = [node]
    while pending:
        for outer in source.ancestors(pending.pop()):
            if isinstance(outer, (*FUNCTIONS, ast.GeneratorExp)) and outer not in found:
                found.add(outer)
                pending += source.named([getattr(outer, "name", "")])
    return found


def _is_handed_out(source: Source, function: ast.AST) -> bool:
    """Whoever is given a callback may catch for it, as a pool does, and so does `hasattr` for a property."""
    if isinstance(function, ast.GeneratorExp):
        return False
    if not isinstance(function, ast.FunctionDef) or function.name in (
        "__getattr__",
        "__getitem__",
        "__del__",
    ):
        return True  # an `IndexError` ends a loop over items
    if function.name == "run" and getattr(source.parent(function), "bases", None):
        return True  # a thread ends, and the program goes on
    decorators = [each.func if isinstance(each, ast.Call) else each for each in function.decorator_list]
    if not all((source.qualified_name(each) or "").startswith(_PLAIN_DECORATORS) for each in decorators):
        return True
    mentions = [node for node in source.named([function.name]) if isinstance(node.ctx, ast.Load)]
    is_method = isinstance(source.parent(function), ast.ClassDef)
    own = [node for node in mentions if isinstance(node, ast.Attribute) is is_method]
    return any(getattr(source.parent(node), "func", None) is not node for node in own)


def _runs_unnamed(source: Source, function: ast.AST) -> bool:
    """As a method does through `model(x)`, or a generator through a loop."""
    return (
        isinstance(function, ast.GeneratorExp)
        or isinstance(source.parent(function), ast.ClassDef)
        or any(isinstance(node, (ast.Yield, ast.YieldFrom)) for node in ast.walk(function))
    )


def _is_called_under_a_foreign_handler(trace: Trace, around: set[ast.AST]) -> bool:
    for entered in trace.sight.entered:
        if entered.function.definition in around:
            for site in entered.call.site.stack():
                outers = () if site.source is trace.source else site.source.ancestors(site.node)
                if any(
                    isinstance(outer, (ast.Try, _TRY_STAR)) and _ends_exceptions(site.source, outer)
                    for outer in outers
                ):
                    return True
    return False
