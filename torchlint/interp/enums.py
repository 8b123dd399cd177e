"""Enumerations. A member that is written as a constant is taken for it, which tells the members apart."""

from __future__ import annotations

import ast
from typing import final

from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import Class, Const, Object, Value


@final
class Member(Object):
    """It equals no other member."""


def _names(cls: Class) -> list[str]:
    if not any(base in ("enum.Enum", "enum.IntEnum", "enum.StrEnum") for base in cls.unseen_bases):
        return []
    targets = (each.targets[0] for each in cls.definition.body if isinstance(each, ast.Assign))
    return [each.id for each in targets if isinstance(each, ast.Name) and not each.id.startswith("_")]


def members(cls: Class) -> list[Value]:
    """Nothing for a class that is no enumeration."""
    return [member for name in _names(cls) if (member := cls.lookup(name)) is not None]


def make_members(cls: Class) -> None:
    """Where no constant can stand for them: they are written as `auto()`, or have methods."""
    if not cls.foreign_bases or cls.unseen_bases != ["enum.Enum"]:
        return
    has_methods = any(isinstance(each, ast.FunctionDef) for each in cls.definition.body)
    made: dict[object, Member] = {}
    for name, value in zip(_names(cls), members(cls), strict=False):
        if isinstance(value, Const) and not has_methods:
            continue
        member = Member(cls.definition)
        member.cls, member.attributes = cls, {"name": (TRUE, Const(name), None), "value": (TRUE, value, None)}
        # A second name for one value is an alias.
        first = made.setdefault(value.value if isinstance(value, Const) else value, member)
        cls.scope.names[name] = (TRUE, first, None)
