"""Questions about syntax for the recall benchmark. Nothing here uses torchlint's own analysis."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

Block = list[ast.stmt]
Scope = ast.Module | ast.FunctionDef


class Mutation(NamedTuple):
    rule: str
    edit: str
    line: int
    """In the unedited file."""
    apply: Callable[[], list[ast.stmt]]
    """Changes the tree, and gives the statements on which the finding is expected."""


def text(node: ast.AST) -> str:
    try:
        return ast.unparse(node)
    except ValueError:  # before Python 3.12, for some f-strings that would need a backslash
        return ""


def says(node: ast.AST, pattern: str) -> bool:
    return re.search(pattern, text(node)) is not None


def statement(code: str) -> ast.stmt:
    return ast.parse(code).body[0]


def scopes(tree: ast.Module) -> Iterator[Scope]:
    return (node for node in ast.walk(tree) if isinstance(node, ast.Module | ast.FunctionDef))


def own_nodes(root: ast.AST) -> Iterator[ast.AST]:
    """The root and what is under it, without nested functions and classes."""
    yield root
    for child in ast.iter_child_nodes(root):
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from own_nodes(child)


def calls(root: ast.AST) -> Iterator[ast.Call]:
    return (node for node in own_nodes(root) if isinstance(node, ast.Call))


def blocks(scope: Scope) -> Iterator[Block]:
    for node in own_nodes(scope):
        if isinstance(node, ast.stmt | ast.Module):
            yield from (block for name in ("body", "orelse") if (block := getattr(node, name, None)))


def simple_statements(scope: Scope) -> Iterator[tuple[Block, ast.stmt]]:
    return ((block, item) for block in blocks(scope) for item in block if not hasattr(item, "body"))


def assigned(item: ast.AST) -> tuple[str, ast.expr] | None:
    """The target's text and the value of `target = value`."""
    if isinstance(item, ast.Assign) and len(item.targets) == 1:
        return text(item.targets[0]), item.value
    return None


def replace(block: Block, old: ast.stmt, *new: ast.stmt) -> None:
    index = block.index(old)
    block[index : index + 1] = new
