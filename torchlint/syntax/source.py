"""A parsed program, and the questions that every layer asks about its text."""

from __future__ import annotations

import ast
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, KeysView, Sequence
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple, TypeVar, cast

from torchlint.syntax.index import NodeIndex
from torchlint.syntax.names import Names
from torchlint.syntax.scopes import FUNCTIONS

NodeT = TypeVar("NodeT", bound=ast.AST)


class Span(NamedTuple):
    """Lines count from 1, columns from 0 in characters; the end is exclusive."""

    line: int
    column: int
    end_line: int
    end_column: int


class Replacement(NamedTuple):
    """New text, with LF line ends, for a span of the program. An empty span inserts."""

    span: Span
    text: str


def _outer_first(node: ast.expr) -> tuple[int, int, int, int]:
    return node.lineno, node.col_offset, -(node.end_lineno or 0), -(node.end_col_offset or 0)


class Source:
    """`text` has LF line ends and no BOM, and the positions in `tree` refer to it.

    `parsable_text` is `text` with legacy syntax, newer syntax and magics masked character for character.
    It is for parsers only: whatever goes back into the file must come from `text`. No such mask exists
    for indentation, so where `mixes_tabs` is set, a statement parses only once its tabs are expanded.

    `unparsed_lines` run code that the tree does not show: a cell that does not parse, or a magic such as
    `%run`. In each range stands one statement, an unknown call that takes and rebinds the variables in reach.
    """

    is_program = False
    """It is one of torchlint's own, which stands in for a framework's loop."""

    def __init__(
        self,
        path: str,
        text: str,
        tree: ast.Module,
        parsable_text: str | None = None,
        *,
        mixes_tabs: bool = False,
        cell_starts: Sequence[int] = (),
        unparsed_lines: Sequence[range] = (),
    ) -> None:
        self.path = path
        self.text = text
        self.tree = tree
        self.parsable_text = text if parsable_text is None else parsable_text
        self.newest_text = self.parsable_text
        """As `parsable_text`, but syntax that is newer than the running Python is left as it is."""
        self.mixes_tabs = mixes_tabs
        self.cell_starts = cell_starts
        self.unparsed_lines = list(unparsed_lines)

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def libcst_text(self) -> str:
        """`newest_text`, but for `f(k=1, *rest)`, which libcst refuses and is shown as `f(k=1,**rest)`."""
        text = self.newest_text
        for starred in self.nodes(ast.Starred):
            keywords = getattr(self.parent(starred), "keywords", None)
            if keywords and self.index.start(keywords[0]) < self.index.start(starred):
                star = self.offsets(starred)[0]
                text = f"{text[: star - 1]}*{text[star:]}" if text[star - 1] in " \t" else text
        return text

    def span(self, node: ast.AST) -> Span:
        placed = cast(ast.expr, node)
        end_line = placed.end_lineno or placed.lineno
        return Span(
            placed.lineno,
            self._characters(placed.lineno, placed.col_offset),
            end_line,
            self._characters(end_line, placed.end_col_offset or 0),
        )

    def offsets(self, node: ast.AST) -> tuple[int, int]:
        """Where a node starts and ends in `text`."""
        return self.offsets_of(self.span(node))

    def offsets_of(self, span: Span) -> tuple[int, int]:
        starts = self.line_starts
        return starts[span.line - 1] + span.column, starts[span.end_line - 1] + span.end_column

    def span_between(self, start: int, end: int) -> Span:
        starts = self.line_starts
        line, end_line = bisect_right(starts, start), bisect_right(starts, end)
        return Span(line, start - starts[line - 1], end_line, end - starts[end_line - 1])

    @cached_property
    def line_starts(self) -> list[int]:
        """The last is past the end of the text."""
        return [0, *accumulate(len(line) + 1 for line in self.lines)]

    def placed(self, node: NodeT, span: Span) -> NodeT:
        """The node, which is none of the tree's, with this position."""
        ends = (("lineno", "col_offset", *span[:2]), ("end_lineno", "end_col_offset", *span[2:]))
        for line_field, column_field, line, column in ends:
            setattr(node, line_field, line)
            setattr(node, column_field, len(self._parsed_lines[line - 1][:column].encode()))
        return node

    def code(self, node: ast.AST) -> str:
        """The node's text as written, without parentheses of its own."""
        line, column, end_line, end_column = self.span(node)
        lines = self.lines[line - 1 : end_line]
        lines[-1] = lines[-1][:end_column]
        lines[0] = lines[0][column:]
        return "\n".join(lines)

    def printed(self, node: ast.AST) -> str:
        """The node's code without its comments and layout."""
        try:
            return ast.unparse(node)
        except ValueError:  # before Python 3.12, for an f-string whose field holds an unprintable character
            return self.code(node)

    def nodes(self, kind: type[NodeT]) -> list[NodeT]:
        """Every node of exactly this class, in source order. Operators and contexts are left out."""
        return cast("list[NodeT]", self.index.in_order(kind))

    def named(self, names: Iterable[str]) -> list[ast.Name | ast.Attribute]:
        """The variables and attributes of these names, in the order of `nodes`."""
        by_name = self.index.by_name
        return sorted([node for name in by_name.keys() & names for node in by_name[name]], key=_outer_first)

    def calls_to(self, names: Iterable[str]) -> list[ast.Call]:
        """The calls of functions and methods of these names, in the order of `nodes`."""
        users = [(self.parent(node), node) for node in self.named(names)]
        calls = [user for user, node in users if isinstance(user, ast.Call) and user.func is node]
        return sorted(calls, key=_outer_first)

    def nodes_beside(self, kind: type[NodeT], outer: ast.AST) -> list[NodeT]:
        """Those that start on the lines of another node."""
        nodes, start = self.nodes(kind), self.index.start
        if isinstance(outer, ast.Module):
            return nodes
        placed = cast(ast.stmt, outer)
        first = bisect_left(nodes, (placed.lineno, 0), key=start)
        return nodes[first : bisect_left(nodes, ((placed.end_lineno or 0) + 1, 0), first, key=start)]

    def parent(self, node: ast.AST) -> ast.AST | None:
        return self.index.parents.get(node)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        """From the node's parent up to the module."""
        parents = self.index.parents
        while node in parents:
            node = parents[node]
            yield node

    def enclosing_function(self, node: ast.AST) -> ast.FunctionDef | None:
        """The innermost plain `def` around the node."""
        return next((outer for outer in self.ancestors(node) if isinstance(outer, ast.FunctionDef)), None)

    def loops_around(self, node: ast.AST) -> list[ast.For | ast.While]:
        """Innermost first."""
        return [outer for outer in self.ancestors(node) if isinstance(outer, (ast.For, ast.While))]

    def body_around(self, node: ast.AST) -> ast.AST:
        """The innermost function of any kind around the node, or else the module."""
        return next((outer for outer in self.ancestors(node) if isinstance(outer, FUNCTIONS)), self.tree)

    def statement(self, node: ast.AST) -> ast.stmt:
        """The innermost statement that holds the node, which may be the node itself."""
        while not isinstance(node, ast.stmt):
            node = self.index.parents[node]
        return node

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The list of statements in which this one stands."""
        parent = self.parent(statement)
        for field in ("body", "orelse", "finalbody"):
            block: list[ast.stmt] = getattr(parent, field, [])
            if statement in block:
                return block
        return [statement]

    def same_cell(self, line: int, other_line: int) -> bool:
        """Whether no boundary between notebook cells parts two lines. Always so in a script."""
        return bisect_right(self.cell_starts, line) == bisect_right(self.cell_starts, other_line)

    def qualified_name(self, expression: ast.AST) -> str | None:
        """What a name or attribute chain means through the imports in scope.

        `F.relu` gives `torch.nn.functional.relu`, `len` gives `builtins.len`, and a relative import
        keeps its dots. A `torch` that the file never binds is taken to be torch.
        """
        return self._names.qualified(expression)

    def spell(self, dotted: str, at: ast.AST) -> str | None:
        """The shortest way to write a dotted name at a node without a new import."""
        return self._names.spell(dotted, at)

    def binders(self, name: str, at: ast.AST) -> list[ast.AST]:
        """The nodes that bind the variable which `name` means at a node: targets, aliases, definitions."""
        return self._names.scopes.lookup(name, at)[1]

    def is_local(self, variable: ast.Name) -> bool:
        """Whether it is a function's own variable, and no parameter, import or definition."""
        return self._names.scopes.is_local(variable)

    @property
    def identifiers(self) -> KeysView[str]:
        """Every variable and attribute that the code mentions."""
        return self.index.by_name.keys()

    @cached_property
    def index(self) -> NodeIndex:
        return NodeIndex(self.tree)

    @cached_property
    def _names(self) -> Names:
        return Names(self.tree, self.index)

    @cached_property
    def _parsed_lines(self) -> list[str]:
        return self.lines if self.parsable_text is self.text else self.parsable_text.split("\n")

    def _characters(self, line: int, utf8_offset: int) -> int:
        text = self._parsed_lines[line - 1]
        return utf8_offset if text.isascii() else len(text.encode()[:utf8_offset].decode(errors="ignore"))
