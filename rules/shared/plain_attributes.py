"""Tensors that a module keeps as plain attributes, and what may bring them to its device all the same."""

from __future__ import annotations

import ast
from collections import defaultdict

from torchlint.api import (
    Class,
    DevicesMet,
    Mapping,
    MemberSet,
    Module,
    Sequence,
    Source,
    Stored,
    Tensor,
    Trace,
    Value,
    calls,
    clues,
    contents,
    mentions,
    roles,
)

from .device_checks import mentions_a_move

_PRINTING = ("__repr__", "__str__", "extra_repr")


class PlainAttributes:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.held: dict[Value, list[Stored]] = defaultdict(list)
        self.set_on_others: set[object] = set()
        self.buffers = {
            (member.module.value, member.name): member
            for member in reversed(trace.all(MemberSet))
            if member.as_buffer
        }
        for stored in trace.all(Stored):
            module = stored.holder.role if stored.holder is not None else None
            if isinstance(module, Module) and module.stands_for is None and isinstance(stored.key, str):
                for _, item in contents(stored.value):
                    self.held[item].append(stored)
            elif stored.holder is not None and stored.holder.cls is None:
                self.set_on_others.add(stored.key)

    def is_replaced(self, stored: Stored, meeting: DevicesMet) -> bool:
        """A placeholder is replaced under some test, such as of its shape, before its first use."""
        return any(
            later.holder is stored.holder
            and later.key == stored.key
            and later.site.node is not stored.site.node
            and not _is_cast(getattr(later.site.statement, "value", None), stored.key)
            and self.trace.possible(later, stored)
            for later in self.trace.between(stored, meeting, Stored)
        )

    def _is_shared_and_filled(self, stored: Stored) -> bool:
        """A container of placeholders that another class holds under the same name, and writes to."""
        source = stored.site.source
        around = set(source.ancestors(stored.site.node))
        return any(
            isinstance(node.ctx, ast.Store)
            and stored.key in clues(source, node.value)
            and any(
                isinstance(outer, ast.ClassDef) and outer not in around for outer in source.ancestors(node)
            )
            for node in source.nodes(ast.Subscript)
        )

    def _is_a_buffer(self, stored: Stored) -> bool:
        """What a constructor leaves as a plain attribute, no other method can register."""
        assert stored.holder is not None
        first = self.buffers.get((stored.holder, str(stored.key)))
        return first is not None and not (stored.run.kind == "class" and first.run.kind == "method")

    def may_follow(self, stored: Stored, supposed: bool) -> bool:
        """Whether code that we did not see run may bring the attribute along."""
        assert stored.holder is not None
        if stored.key in self.set_on_others or self._is_a_buffer(stored):
            return True
        if isinstance(stored.value, (Sequence, Mapping)) and self._is_shared_and_filled(stored):
            return True
        classes: list[Class] = stored.holder.cls.mro if stored.holder.cls is not None else []
        for cls in classes:
            source = cls.scope.unit.source
            if source is not None and _registers_for_an_outsider(source, cls, stored):
                return True
            for member in cls.definition.body if source is not None else ():
                assert source is not None
                found = mentions(source, member)
                name = getattr(member, "name", "")
                if _makes_another_instance(member):
                    continue
                if name in _PRINTING or (name == "__init__" and "__dict__" not in found.names):
                    continue
                if (
                    "_apply" in found.definitions
                    or "__dict__" in found.names
                    or found.callees & {"setattr", "vars"}
                ):
                    return True
                if (
                    stored.key in found.attributes
                    and (supposed or mentions_a_move(source, member))
                    and any(_replaces(source, node, stored) for node in ast.walk(member))
                ):
                    return True
        return False


def _registers_for_an_outsider(source: Source, cls: Class, stored: Stored) -> bool:
    """Code outside the class assigns to a buffer, whose registration the walk may not have reached."""
    if cls.definition in stored.site.source.ancestors(stored.site.node):
        return False
    found = mentions(source, cls.definition)
    return stored.key in found.strings and "register_buffer" in found.callees


def _makes_another_instance(member: ast.stmt) -> bool:
    return any(calls.last_name(each) == "classmethod" for each in getattr(member, "decorator_list", ()))


def _replaces(source: Source, node: ast.AST, stored: Stored) -> bool:
    """A running average is computed from its old value, which must be on the device already."""
    attribute = stored.key
    if not _assigns(node, attribute) or (isinstance(node, ast.Subscript) and roles(stored.value, Tensor)):
        return False
    value = getattr(source.parent(node), "value", None)
    is_update = isinstance(value, ast.BinOp) and attribute in mentions(source, value).attributes
    is_update = is_update or _is_cast(value, attribute) or _is_function_of_itself(value, attribute)
    return not is_update or mentions_a_move(source, source.statement(node))


def _is_function_of_itself(value: ast.AST | None, attribute: object) -> bool:
    """As `F.normalize(self.centres, dim=1)`, whose other arguments are constants."""
    match value:
        case ast.Call(ast.Attribute(ast.Name("F" | "torch")), [ast.Attribute(attr=name), *rest], keywords):
            others = (*rest, *(each.value for each in keywords))
            return name == attribute and all(calls.literal(each) is not calls.NOT_LITERAL for each in others)
    return False


def _is_cast(value: ast.AST | None, attribute: object) -> bool:
    match value:
        case ast.Call(ast.Attribute(ast.Attribute(attr=name), "half" | "float" | "double" | "bfloat16")):
            return name == attribute
    return False


def _assigns(node: ast.AST, attribute: object) -> bool:
    """Whether it is a target that is this attribute, its `data` or one of its items."""
    if not isinstance(getattr(node, "ctx", None), ast.Store):
        return False
    while isinstance(node, ast.Subscript) or (
        isinstance(node, ast.Attribute) and node.attr == "data" != attribute
    ):
        node = node.value
    return isinstance(node, ast.Attribute) and node.attr == attribute
