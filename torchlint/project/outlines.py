"""What a file imports and registers. It is a small part of the tree, and so can be kept for every file."""

from __future__ import annotations

import ast
from typing import NamedTuple

from torchlint.syntax.calls import last_name
from torchlint.syntax.mentions import mentions
from torchlint.syntax.source import Source
from torchlint.syntax.vocabulary import MENTIONS_SYS_PATH

_IMPORTING_BY_NAME = ("import_module", "__import__", "iter_modules", "walk_packages")


class Outline(NamedTuple):
    importer: Source
    """Its imports resolve as those of the whole file do."""
    imports_by_name: bool
    registrars: frozenset[str]
    """Of all its top-level statements."""
    bases: frozenset[str]
    """What its top-level classes derive from, by last name."""
    characters: int


def outline_of(source: Source) -> Outline:
    importer = source
    if not any(word in source.text for word in MENTIONS_SYS_PATH):
        imports: list[ast.stmt] = [*source.nodes(ast.Import), *source.nodes(ast.ImportFrom)]
        importer = Source(source.path, "", ast.Module(imports, []))
    registrars = frozenset(name for each in source.tree.body for name in registrars_of(source, each))
    bases = frozenset(
        name for each in source.tree.body if type(each) is ast.ClassDef for name in bases_of(each)
    )
    return Outline(importer, bool(source.named(_IMPORTING_BY_NAME)), registrars, bases, len(source.text))


def bases_of(definition: ast.ClassDef) -> list[str]:
    return [last_name(each.value if isinstance(each, ast.Subscript) else each) for each in definition.bases]


def registrars_of(source: Source, statement: ast.stmt) -> set[str]:
    """The names in its decorators, in what it calls, or in the table that it writes to."""
    heads: list[ast.AST]
    match statement:
        case ast.FunctionDef() | ast.ClassDef():
            heads = [getattr(each, "func", each) for each in statement.decorator_list]
        case ast.Expr(ast.Call(head)) | ast.Assign([ast.Subscript(head)]):
            heads = [head]
        case ast.For(body=body):
            return {name for each in body for name in registrars_of(source, each)}
        case _:
            heads = []
    return {name for head in heads for name in mentions(source, head).names}
