"""Enumerations. A member is taken for its value, which is enough to tell the members apart."""

from __future__ import annotations

import ast

from torchlint.model.core.guards import TRUE
from torchlint.model.core.values import Class, Const, Value

_COUNTING = ("enum.Enum", "enum.IntEnum")


def _names(cls: Class) -> list[str]:
    if not any(base in (*_COUNTING, "enum.StrEnum") for base in cls.unseen_bases):
        return []
    targets = (each.targets[0] for each in cls.definition.body if isinstance(each, ast.Assign))
    return [each.id for each in targets if isinstance(each, ast.Name) and not each.id.startswith("_")]


def members(cls: Class) -> list[Value]:
    """Nothing for a class that is no enumeration."""
    return [member for name in _names(cls) if (member := cls.lookup(name)) is not None]


def number_members(cls: Class) -> None:
    """Give values to those that are written as `auto()`, if all are."""
    made = (getattr(each, "call", None) for each in members(cls))
    if cls.lookup("_generate_next_value_") or not all(call and call.name == "enum.auto" for call in made):
        return
    for number, name in enumerate(_names(cls), 1):
        value = name.lower() if "enum.StrEnum" in cls.unseen_bases else number
        cls.scope.names[name] = (TRUE, Const(value), None)
