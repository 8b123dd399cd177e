"""Reads of a name that may find it unbound, or find a variable where a builtin was meant."""

from __future__ import annotations

import ast
import builtins
from collections import Counter
from collections.abc import Collection, Iterator

from torchlint.syntax.scopes import FUNCTIONS
from torchlint.syntax.source import Source

_LEAVING = (ast.Raise, ast.Return, ast.Continue, ast.Break)


def doubtful_reads(source: Source, names: Collection[str]) -> Counter[str]:
    """How many reads of each of these names are such."""
    mentions = [node for node in source.named(names) if isinstance(node, ast.Name)]
    deleted = {node.id for node in mentions if isinstance(node.ctx, ast.Del)}
    return Counter(
        node.id for node in mentions if isinstance(node.ctx, ast.Load) and _is_doubtful(source, node, deleted)
    )


def _is_doubtful(source: Source, read: ast.Name, deleted: set[str]) -> bool:
    binders = set(source.binders(read.id, read))
    if not binders:
        return False
    if (
        hasattr(builtins, read.id)
        and isinstance(parent := source.parent(read), ast.Call)
        and parent.func is read
    ):
        return True
    if read.id in deleted:
        return True
    if any(isinstance(binder, ast.arg) for binder in binders):
        return False
    home = source.body_around(read)
    is_local = any(source.body_around(binder) is home for binder in binders)
    node: ast.AST = read
    for outer in source.ancestors(read):
        if any(_binds_on_entry(outer, node, binder) for binder in binders):
            return False
        if isinstance(node, ast.stmt):
            block = source.block(node)
            earlier, later = block[: block.index(node)], block[block.index(node) + 1 :]
            if any(_settles(source, each, read.id, binders) for each in earlier):
                return False
            # If it were unbound, the code that follows would fail in any case.
            is_read_next = source.body_around(node) is home and _reads_first(later, read.id)
            if is_read_next and binders.isdisjoint(inner for each in later for inner in ast.walk(each)):
                return False
        if outer is home and is_local:
            break
        node = outer
    return True


def _binds_on_entry(outer: ast.AST, inner: ast.AST, binder: ast.AST) -> bool:
    """As a loop, a `with`, a handler or a comprehension does for its body."""
    if outer is binder:
        return True
    heads = [*getattr(outer, "generators", ()), *getattr(outer, "items", ())]
    heads += [outer.target] if isinstance(outer, (ast.For, ast.AsyncFor)) and inner in outer.body else []
    return any(node is binder for head in heads for node in ast.walk(head))


def _settles(source: Source, statement: ast.stmt, name: str, binders: set[ast.AST]) -> bool:
    """Whether the name is bound wherever the statement goes on to the next."""
    if statement in binders or isinstance(statement, _LEAVING):
        return True
    if any(node in binders or getattr(node, "id", None) == name for node in _always_run(statement)):
        return not isinstance(statement, ast.Delete)

    def in_block(block: list[ast.stmt]) -> bool:
        return any(_settles(source, each, name, binders) for each in block)

    if isinstance(statement, ast.If):
        return in_block(statement.body) and in_block(statement.orelse)
    if isinstance(statement, ast.Try):
        return in_block(statement.body) and all(in_block(handler.body) for handler in statement.handlers)
    return isinstance(statement, ast.With) and in_block(statement.body)


def _always_run(statement: ast.stmt) -> Iterator[ast.AST]:
    """The nodes of a statement, but for its blocks and what only some values reach."""
    if isinstance(statement, (*FUNCTIONS, ast.ClassDef)):
        return
    pending: list[ast.AST] = (
        [statement.iter] if isinstance(statement, ast.For) else list(ast.iter_child_nodes(statement))
    )
    for node in pending:
        if not isinstance(node, (ast.stmt, ast.ExceptHandler, ast.match_case, ast.Lambda, ast.comprehension)):
            yield node
            children = list(ast.iter_child_nodes(node))
            pending += (
                [node.test]
                if isinstance(node, ast.IfExp)
                else node.values[:1]
                if isinstance(node, ast.BoolOp)
                else children
            )


def _reads_first(statements: list[ast.stmt], name: str) -> bool:
    for statement in statements:
        if any(getattr(node, "id", None) == name for node in _always_run(statement)):
            return True
        if isinstance(statement, (ast.For, ast.With)) and _reads_first(statement.body, name):
            return True
        if any(isinstance(node, _LEAVING) for node in ast.walk(statement)):
            return False
    return False
