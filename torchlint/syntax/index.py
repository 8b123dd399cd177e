"""One walk over a tree that answers later questions about kinds, parents and depth."""

from __future__ import annotations

import ast
from collections import defaultdict
from functools import cached_property
from operator import attrgetter
from typing import Any

# These hold names, numbers, or operators and contexts, which are shared and so have no one parent.
_PLAIN_FIELDS = frozenset(
    {"arg", "asname", "attr", "conversion", "ctx", "id", "is_async", "kind", "kwd_attrs", "level"}
    | {"module", "name", "op", "ops", "rest", "simple", "str", "type_comment", "type_ignores"}
)
_START = attrgetter("lineno", "col_offset")
_LEAVES = (ast.Constant, ast.MatchSingleton, ast.Global, ast.Nonlocal)


class _ChildFields(dict[type[ast.AST], tuple[str, ...]]):
    def __missing__(self, kind: type[ast.AST]) -> tuple[str, ...]:
        fields = () if kind in _LEAVES else tuple(f for f in kind._fields if f not in _PLAIN_FIELDS)
        if kind.__name__ == "TypeAlias":  # the one node whose `name` is a node
            fields = ("name", *fields)
        self[kind] = fields
        return fields


_CHILD_FIELDS = _ChildFields()


class NodeIndex:
    """Walks level by level, which needs no recursion and gives the depth for nothing."""

    def __init__(self, tree: ast.AST) -> None:
        by_kind: dict[type, list[ast.AST]] = defaultdict(list)
        parents: dict[ast.AST, ast.AST] = {}
        child_fields, name, constant = _CHILD_FIELDS, ast.Name, ast.Constant
        depth = 0
        level = [tree]
        while level:
            depth += 1
            below: list[ast.AST] = []
            for node in level:
                kind = type(node)
                by_kind[kind].append(node)
                if kind is name or kind is constant:  # over half of all nodes
                    continue
                for field in child_fields[kind]:
                    value = getattr(node, field)
                    if type(value) is list:
                        for child in value:
                            if child is not None:
                                parents[child] = node
                                below.append(child)
                    elif value is not None:
                        parents[value] = node
                        below.append(value)
            level = below
        self.parents = parents
        self.depth = depth
        self._by_kind = by_kind
        self._in_order: dict[type, list[ast.AST]] = {}

    @cached_property
    def by_name(self) -> dict[str, list[ast.Name | ast.Attribute]]:
        found: dict[str, list[ast.Name | ast.Attribute]] = defaultdict(list)
        node: Any
        for node in self.unordered(ast.Name):
            found[node.id].append(node)
        for node in self.unordered(ast.Attribute):
            found[node.attr].append(node)
        return found

    @cached_property
    def statement_count(self) -> int:
        """Without docstrings and other constants that stand alone."""
        total = sum(len(nodes) for kind, nodes in self._by_kind.items() if issubclass(kind, ast.stmt))
        lines: list[Any] = self.unordered(ast.Expr)
        return total - sum(type(line.value) is ast.Constant for line in lines)

    def unordered(self, kind: type) -> list[ast.AST]:
        return self._by_kind.get(kind, [])

    def in_order(self, kind: type) -> list[ast.AST]:
        """By start; of two nodes that start together, the outer one is first."""
        nodes = self._in_order.get(kind)
        if nodes is None:
            key = _START if issubclass(kind, (ast.expr, ast.stmt)) else self.start
            nodes = self._in_order[kind] = sorted(self.unordered(kind), key=key)
        return nodes

    def start(self, node: ast.AST) -> tuple[int, int]:
        """A node that has no position, such as a `with` item, borrows one from a neighbour."""
        try:
            return node.lineno, node.col_offset  # type: ignore[attr-defined]
        except AttributeError:
            neighbour = next(ast.iter_child_nodes(node), None) or self.parents.get(node)
            return (1, 0) if neighbour is None else self.start(neighbour)
