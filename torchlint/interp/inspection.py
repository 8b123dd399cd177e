"""Facts about a piece of syntax that are worked out once and kept with its node."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from functools import wraps
from typing import TypeVar, cast

from torchlint.syntax.source import Source

FunctionT = TypeVar("FunctionT", bound=Callable[..., object])

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_BLOCKS = ("body", "orelse", "finalbody", "handlers", "cases")


def kept_with_node(compute: FunctionT) -> FunctionT:
    """For a function whose first argument is the node, and whose others follow from it."""
    key = f"_torchlint_{compute.__name__}"

    @wraps(compute)
    def cached(node: ast.AST, *others: object) -> object:
        facts = node.__dict__
        if key not in facts:
            facts[key] = compute(node, *others)
        return facts[key]

    return cast(FunctionT, cached)


def statements_in(block: list[ast.stmt]) -> Iterator[ast.stmt]:
    """The statements of a block and of the blocks in it, but not those of definitions."""
    pending = block[::-1]
    while pending:
        statement = pending.pop()
        yield statement
        if not isinstance(statement, _DEFINITIONS):
            for field in _BLOCKS:
                pending += getattr(statement, field, ())[::-1]


def targets_of(statement: ast.AST) -> Iterator[ast.expr]:
    """The names, attributes and items that a statement itself assigns."""
    pending: list[ast.expr] = []
    if isinstance(statement, ast.Assign):
        pending += statement.targets
    elif isinstance(statement, (ast.AugAssign, ast.For)) or (
        isinstance(statement, ast.AnnAssign) and statement.value
    ):
        pending.append(statement.target)
    elif isinstance(statement, ast.With):
        pending += [item.optional_vars for item in statement.items if item.optional_vars]
    while pending:
        target = pending.pop()
        if isinstance(target, (ast.Tuple, ast.List)):
            pending += target.elts
        elif isinstance(target, ast.Starred):
            pending.append(target.value)
        else:
            yield target


@kept_with_node
def text_of(node: ast.AST, source: Source) -> str:
    """The whole lines that hold a node."""
    placed = cast(ast.stmt, node)
    return "\n".join(source.lines[placed.lineno - 1 : placed.end_lineno])


@kept_with_node
def is_generator(node: ast.AST, source: Source) -> bool:
    if "yield" not in text_of(node, source):
        return False
    pending = list(ast.iter_child_nodes(node))
    while pending:
        child = pending.pop()
        if isinstance(child, (ast.Yield, ast.YieldFrom)):
            return True
        if not isinstance(child, (*_DEFINITIONS, ast.Lambda)):
            pending += ast.iter_child_nodes(child)
    return False


@kept_with_node
def free_names(node: ast.AST, source: Source) -> tuple[str, ...]:
    """The variables that a function uses without binding them."""
    used: dict[str, None] = {}
    bound, shared = set(), set()
    for child in ast.walk(node):
        if isinstance(child, ast.Name):
            used[child.id] = None
            if not isinstance(child.ctx, ast.Load):
                bound.add(child.id)
        elif isinstance(child, ast.arg):
            bound.add(child.arg)
        elif isinstance(child, (ast.Global, ast.Nonlocal)):
            shared.update(child.names)
    return tuple(name for name in used if name not in bound or name in shared)


@kept_with_node
def attributes_set(node: ast.AST, source: Source) -> tuple[str, ...]:
    """The attributes that a method assigns on its first parameter."""
    if not isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef)) or not node.args.args:
        return ()
    receiver = node.args.args[0].arg
    return tuple(
        target.attr
        for statement in statements_in(node.body)
        for target in targets_of(statement)
        if isinstance(target, ast.Attribute)
        and isinstance(target.value, ast.Name)
        and target.value.id == receiver
    )


@kept_with_node
def rebound_globals(node: ast.Module, source: Source) -> frozenset[str]:
    """The names that some function declares `global`."""
    if "global " not in source.text:
        return frozenset()
    lines = (line.split("#")[0].strip() for line in source.lines if "global " in line)
    return frozenset(
        name.strip() for line in lines if line.startswith("global ") for name in line[7:].split(",")
    )


@kept_with_node
def binders(node: ast.Module, source: Source) -> dict[str, list[ast.stmt]]:
    """The top-level statements that bind each global name, or `*`, when the module is imported."""
    found: dict[str, list[ast.stmt]] = {}
    for top in node.body:
        if isinstance(top, ast.If) and "__name__" in source.lines[top.lineno - 1]:
            continue
        for statement in statements_in([top]):
            if isinstance(statement, _DEFINITIONS):
                names = [statement.name]
            elif isinstance(statement, (ast.Import, ast.ImportFrom)):
                names = [alias.asname or alias.name.partition(".")[0] for alias in statement.names]
            else:
                names = [target.id for target in targets_of(statement) if isinstance(target, ast.Name)]
            for name in names:
                if top not in found.setdefault(name, []):
                    found[name].append(top)
    return found


@kept_with_node
def indexes_with_target(node: ast.AST, source: Source) -> bool:
    """Whether a loop uses its variable as a subscript, as in `layers[i]`."""
    target = getattr(node, "target", None)
    return isinstance(target, ast.Name) and f"[{target.id}" in text_of(node, source)


@kept_with_node
def is_abstract(node: ast.AST, source: Source) -> bool:
    """Whether a function only stands in for one that a subclass supplies."""
    if not isinstance(node, ast.FunctionDef):
        return False
    body = [
        statement
        for statement in node.body
        if not isinstance(getattr(statement, "value", None), ast.Constant)
        or not isinstance(statement, ast.Expr)
    ]
    if len(body) == 1 and isinstance(body[0], ast.Raise):
        return True
    return any("abstract" in ast.unparse(decorator) for decorator in node.decorator_list) and len(body) <= 1
