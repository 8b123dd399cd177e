"""A project as a reader skims it: who calls whom, going by names. Nothing here uses torchlint's analysis."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from corpora import python_files
from recall_syntax import Scope, calls, own_nodes, scopes

_CALL_DEPTH = 4
_NAMESAKES = 6
"""A call whose name more functions have is not followed."""


class Plant(NamedTuple):
    """One bug, as new text for some nodes of one file."""

    rule: str
    edit: str
    changes: dict[ast.stmt | ast.expr, str]


def name_of(node: ast.AST) -> str:
    """`model` for `self.model.module`, and `step` for the call `optimizer.step()`."""
    match node:
        case ast.Call(func=inner) | ast.Subscript(value=inner) | ast.Attribute(inner, "module"):
            return name_of(inner)
        case ast.Attribute(attr=name) | ast.Name(name):
            return name
    return ""


def receiver(call: ast.Call) -> str:
    return name_of(call.func.value) if isinstance(call.func, ast.Attribute) else ""


class Project:
    def __init__(self, folder: Path) -> None:
        self.trees: dict[Path, ast.Module] = {}
        self.texts: dict[Path, bytes] = {}
        self.file_of: dict[ast.AST, Path] = {}
        self.parent: dict[ast.AST, ast.AST] = {}
        self._functions: dict[str, list[ast.FunctionDef]] = defaultdict(list)
        for path in python_files(folder):
            if "test" in path.relative_to(folder).parts[:-1] or "tests" in path.relative_to(folder).parts:
                continue
            try:
                self.trees[path] = tree = ast.parse(text := path.read_bytes())
            except (SyntaxError, ValueError):
                continue
            if re.search(rb"(?m)^(import|from) (paddle|mindspore|jittor|tensorflow)\b", text):
                del self.trees[path]
                continue
            self.texts[path] = text.removeprefix(b"\xef\xbb\xbf")
            for node in ast.walk(tree):
                self.file_of[node] = path
                self.parent.update(dict.fromkeys(ast.iter_child_nodes(node), node))
                if isinstance(node, ast.FunctionDef):
                    self._functions[node.name].append(node)

    def scopes(self) -> Iterator[Scope]:
        return (scope for tree in self.trees.values() for scope in scopes(tree))

    def says(self, *words: str) -> bool:
        return any(word.encode() in text for text in self.texts.values() for word in words)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parent:
            yield (node := self.parent[node])

    def class_of(self, node: ast.AST) -> ast.ClassDef | None:
        return next((outer for outer in self.ancestors(node) if isinstance(outer, ast.ClassDef)), None)

    def statement(self, node: ast.AST) -> ast.stmt:
        return next(each for each in (node, *self.ancestors(node)) if isinstance(each, ast.stmt))

    def callees(self, call: ast.Call) -> list[ast.FunctionDef]:
        """The nearest functions of that name: in the class, else in the file, else anywhere."""
        name = name_of(call)
        if name in ("train", "eval") and isinstance(call.func, ast.Attribute) and not call.args:
            return []
        named = self._functions.get(name, [])
        if isinstance(call.func, ast.Name):
            named = [each for each in named if not isinstance(self.parent[each], ast.ClassDef)]
        own = [
            each for each in named if receiver(call) == "self" and self.parent[each] is self.class_of(call)
        ]
        found = own or [each for each in named if self.file_of[each] == self.file_of[call]] or named
        return found if len(found) <= _NAMESAKES else []

    def reached(self, root: ast.AST) -> list[ast.Call]:
        """The calls in a piece of code, and in what it calls."""
        found, seen, level = [], {root}, [root]
        for _ in range(_CALL_DEPTH):
            made = [call for each in level for call in calls(each)]
            found += made
            level = [callee for call in made for callee in self.callees(call) if callee not in seen]
            level = list(dict.fromkeys(level))
            seen.update(level)
        return found

    @cached_property
    def callers(self) -> dict[ast.AST, list[Scope]]:
        found: dict[ast.AST, list[Scope]] = defaultdict(list)
        for scope in self.scopes():
            for callee in (callee for call in calls(scope) for callee in self.callees(call)):
                found[callee].append(scope)
        return found

    def loops(self) -> Iterator[ast.For | ast.While]:
        for scope in self.scopes():
            yield from (node for node in own_nodes(scope) if isinstance(node, ast.For | ast.While))

    def source_of(self, node: ast.stmt | ast.expr) -> str:
        text = self.texts[self.file_of[node]]
        return text[slice(*_span(text, node))].decode(errors="replace")

    def planted(self, plant: Plant) -> tuple[Path, bytes]:
        """The file, and its text with the bug."""
        (path,) = {self.file_of[node] for node in plant.changes}
        text = self.texts[path]
        for (start, end), new in sorted(
            ((_span(text, node), new) for node, new in plant.changes.items()), reverse=True
        ):
            text = text[:start] + new.encode() + text[end:]
        return path, text


def _span(text: bytes, node: ast.stmt | ast.expr) -> tuple[int, int]:
    lines = text.splitlines(keepends=True)
    assert node.end_lineno is not None and node.end_col_offset is not None
    return (
        sum(map(len, lines[: node.lineno - 1])) + node.col_offset,
        sum(map(len, lines[: node.end_lineno - 1])) + node.end_col_offset,
    )
