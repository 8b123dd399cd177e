"""Code that Python runs and the walk does not. A proof from events must allow for it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import cache, partial

from torchlint.model.core.trace import Trace
from torchlint.model.core.values import Mapping, Sequence, contents
from torchlint.model.torch.roles import Module
from torchlint.syntax.calls import last_name
from torchlint.syntax.source import Source

_DESCRIBING = ("shape", "size", "dim", "ndim", "dtype", "device")
_ASKING = ("len", "isinstance", "type", "is_tensor", "isfinite", "isnan", "isinf")
_WORDING = "str repr format join list tuple sorted keys int float item super".split()
_WALKED_METHODS = (
    "__init__", "__post_init__", "__call__", "__getitem__", "__iter__", "__next__", "__enter__", "__exit__",
)  # fmt: skip


def runs_unwalked_code(trace: Trace) -> bool:
    """A call or a write stands where the walk evaluates nothing. Use through `trace.shared`."""
    source = trace.source
    parts = [
        part
        for node in ast.walk(source.tree)
        for part in _unwalked_parts(node)
        if part and source.statement(node) in trace.sight.visits
    ]
    special = [
        statement
        for method in source.nodes(ast.FunctionDef)
        if method.name.startswith("__") and method.name.endswith("__") and method.name not in _WALKED_METHODS
        for statement in method.body
    ]
    calls = (node for part in (*parts, *special) for node in ast.walk(part) if isinstance(node, ast.Call))
    functions = {entered.function.definition for entered in trace.sight.entered}
    return (
        not all(map(_only_words_it, calls))
        or any(_outlasts_its_call(node) for statement in special for node in ast.walk(statement))
        or any(map(_asserts_by_callback, functions))
        or _has_callback_with_reach(trace)
    )


def _outlasts_its_call(node: ast.AST) -> bool:
    is_write = isinstance(node, (ast.Attribute, ast.Subscript)) and not isinstance(node.ctx, ast.Load)
    return is_write or isinstance(node, (ast.Global, ast.Nonlocal))


def _has_callback_with_reach(trace: Trace) -> bool:
    """Many methods have one name, and so have many variables, so each name is looked into once."""
    source = trace.source
    callbacks = list(_unrun_callbacks(trace))
    holders = cache(partial(_holders_named, trace))
    if any(_reaches_out(source, callback, holders) for callback in callbacks):
        return True
    acting = [each for each in callbacks if _may_act(each)]
    uses: list[ast.AST] = [each for each in acting if isinstance(each, ast.Lambda)]
    uses += source.named({each.name for each in acting if isinstance(each, ast.FunctionDef)})
    return any(_holds_modules(trace, statement) for statement in set(map(source.statement, uses)))


def _unrun_callbacks(trace: Trace) -> Iterator[ast.Lambda | ast.FunctionDef]:
    """The walk did not call them, but a library may: it can call any method, and what it is given."""
    source = trace.source
    run = {
        each.function.definition
        for each in trace.sight.entered
        if not each.is_entry and not each.run.hypothetical
    }
    for function in source.nodes(ast.Lambda):
        if function not in run and source.statement(function) in trace.sight.visits:
            yield function
    uses = source.named({definition.name for definition in source.nodes(ast.FunctionDef)})
    handed_out = {
        use.id
        for use in uses
        if isinstance(use, ast.Name) and getattr(source.parent(use), "func", None) is not use
    }
    for definition in source.nodes(ast.FunctionDef):
        needs_no_name = isinstance(source.parent(definition), ast.ClassDef) or definition.decorator_list
        if (definition.name in handed_out or needs_no_name) and definition not in run:
            yield definition


def _holders_named(trace: Trace, name: str) -> set[tuple[ast.AST, ...]]:
    """The variables of this name that hold a module, a tensor or a container, each as what binds it."""
    source = trace.source
    return {
        tuple(source.binders(name, mention))
        for mention in source.named([name])
        if isinstance(mention, ast.Name)
        and any(
            value.role is not None or isinstance(value, (Sequence, Mapping))
            for value in trace.values(mention)
        )
    }


def _reaches_out(
    source: Source, function: ast.AST, holders: Callable[[str], set[tuple[ast.AST, ...]]]
) -> bool:
    """It names a module, a tensor or a container that is not its own."""
    inside = set(ast.walk(function))
    return any(
        tuple(binders) in holders(name.id)
        for name in inside
        if isinstance(name, ast.Name) and not inside.issuperset(binders := source.binders(name.id, name))
    )


def _may_act(function: ast.AST) -> bool:
    return not all(_only_words_it(node) for node in ast.walk(function) if isinstance(node, ast.Call))


def _holds_modules(trace: Trace, statement: ast.stmt) -> bool:
    """A callback goes into one call with them, as the key does in `sorted(models, key=...)`."""
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    held = (item for node in names for value in trace.values(node) for _, item in contents(value))
    return any(isinstance(item.role, Module) for item in held)


def _only_words_it(call: ast.Call) -> bool:
    """It builds an error or its text, or passes a special method on to the parent class."""
    name = last_name(call.func)
    return name in (*_DESCRIBING, *_ASKING, *_WORDING) or name.endswith(("Error", "Exception", "Exit", "__"))


def _asserts_by_callback(function: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> bool:
    parameters = {node.arg for node in ast.walk(function.args) if isinstance(node, ast.arg)}
    tests = (node.test for node in ast.walk(function) if isinstance(node, ast.Assert))
    called = (node.func for test in tests for node in ast.walk(test) if isinstance(node, ast.Call))
    return any(isinstance(each, ast.Name) and each.id in parameters for each in called)


def names_handed_on(body: ast.AST) -> set[str]:
    """The variables that an exception, an annotation or a call in such a place may hold on to."""
    found: set[str] = set()
    for node in ast.walk(body):
        if isinstance(node, ast.Assert):  # the walk evaluates its test only in the checked file
            found.update(_names(node.test, is_kept=False))
        found.update(name for part in _unwalked_parts(node) if part for name in _names(part, is_kept=True))
    return found


def _unwalked_parts(node: ast.AST) -> list[ast.AST | None]:
    match node:
        case ast.Raise():
            return [node.exc, node.cause]
        case ast.Assert():
            return [node.msg]
        case ast.arg() | ast.AnnAssign():
            return [node.annotation]
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            return [node.returns, *_given_to(node.decorator_list)]
        case ast.Lambda():
            return [*node.args.defaults, *node.args.kw_defaults]
        case ast.ClassDef():
            return [*node.keywords, *_given_to(node.decorator_list)]
        case ast.ExceptHandler():
            return [node.type]
        case ast.FormattedValue():
            return [node.format_spec]
    return []


def _given_to(decorators: list[ast.expr]) -> Iterator[ast.AST]:
    """The walk evaluates a decorator only once its function is called."""
    for decorator in decorators:
        if isinstance(decorator, ast.Call):
            yield from (*decorator.args, *decorator.keywords)
        elif not isinstance(decorator, (ast.Name, ast.Attribute)):
            yield decorator


def _names(node: ast.AST, is_kept: bool) -> Iterator[str]:
    """`is_kept` says whether something may hold on to the node's value."""
    if isinstance(node, ast.Name) and is_kept:
        yield node.id
    if isinstance(node, ast.FormattedValue) or getattr(node, "attr", None) in _DESCRIBING:
        is_kept = False
    for child in ast.iter_child_nodes(node):
        is_argument = isinstance(node, ast.Call) and child is not node.func
        yield from _names(
            child, last_name(getattr(node, "func", node)) not in _ASKING if is_argument else is_kept
        )
