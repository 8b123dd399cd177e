"""Places in the program, with the calls that led there."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.syntax.source import Source

_QUOTE_LIMIT = 60


class Site:
    """A node of a file. `caller` is the call that entered the function which holds the node."""

    __slots__ = ("caller", "node", "source")

    def __init__(self, source: Source, node: ast.AST, caller: Site | None = None) -> None:
        self.source = source
        self.node = node
        self.caller = caller

    @property
    def line(self) -> int:
        return int(getattr(self.node, "lineno", 1))

    @property
    def statement(self) -> ast.stmt:
        return self.source.statement(self.node)

    @property
    def is_statement(self) -> bool:
        """Whether the expression stands alone, so that its result is dropped."""
        return isinstance(self.source.parent(self.node), ast.Expr)

    @property
    def function(self) -> ast.FunctionDef | None:
        """The innermost plain `def` around it."""
        return self.source.enclosing_function(self.node)

    @property
    def body(self) -> ast.AST:
        """The innermost function of any kind around it, or else the module."""
        return self.source.body_around(self.node)

    @property
    def code(self) -> str:
        """The node's text on one short line, for messages."""
        text = " ".join(self.source.code(self.node).split())
        return text if len(text) <= _QUOTE_LIMIT else text[: _QUOTE_LIMIT - 3] + "..."

    def at(self, node: ast.AST) -> Site:
        """Another node of the same function call."""
        return Site(self.source, node, self.caller)

    def stack(self) -> Iterator[Site]:
        """This site, then each caller, outwards."""
        site: Site | None = self
        while site is not None:
            yield site
            site = site.caller

    def within(self, source: Source) -> Site | None:
        """The deepest frame that lies in this file."""
        return next((site for site in self.stack() if site.source is source), None)

    @property
    def in_project(self) -> Site:
        """Itself, or for a place in one of our own programs, the call that started that."""
        return next((site for site in self.stack() if not site.source.is_program), self)

    def __repr__(self) -> str:
        return f"{self.source.path}:{self.line}"


class Deferred(Site):
    """A call that the walk makes at once, and Python only when its result is read, as under `map`."""

    __slots__ = ()
