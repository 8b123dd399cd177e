"""The subclasses of a class, and the hooks through which Python tells a base of each new one."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.interp import budgets, calls, expressions, names
from torchlint.model.core.values import Call, Class, Const, Function, Object, Unit
from torchlint.project.outlines import bases_of

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


def children(m: Machine, base: Class) -> Iterator[Class]:
    """The direct ones, in the checked file and all that it imports."""
    others = [names.unit_at(m, each) for each, outline in m.closure if base.name in outline.bases]
    for unit in dict.fromkeys([m.unit, *others]):
        for statement in unit.source.tree.body if unit.source else ():
            if isinstance(statement, ast.ClassDef) and base.name in bases_of(statement):
                cls = names.lookup(m, unit, statement.name)
                if type(cls) is Class and base in cls.mro[1:]:
                    yield cls


def announced_to(m: Machine, unit: Unit) -> list[Class]:
    """The classes that some hook of this file is told of."""
    source = unit.source
    if source is None or not ("__init_subclass__" in source.text or "metaclass" in source.text):
        return []
    defined = (names.lookup(m, unit, each.name) for each in source.tree.body if type(each) is ast.ClassDef)
    found = [cls for cls in defined if type(cls) is Class and _tells_of_subclasses(cls)]
    for base in found:
        if len(found) < budgets.CANDIDATES:
            found += [cls for cls in children(m, base) if cls not in found]
    return found


def _tells_of_subclasses(cls: Class) -> bool:
    return cls.lookup("__init_subclass__") is not None or _of_metaclass(cls) is not None


def _of_metaclass(cls: Class) -> Function | None:
    metaclass = next((base.metaclass for base in cls.mro if base.metaclass), None)
    hook = metaclass.lookup("__init__") if metaclass else None
    return hook if type(hook) is Function else None


def hooks_of(cls: Class) -> list[Function]:
    found = (cls.lookup("__init_subclass__", after=cls), _of_metaclass(cls))
    return [each for each in found if type(each) is Function]


def announce(m: Machine, cls: Class) -> None:
    """As the end of its `class` statement does."""
    node, start = cls.definition, m.path
    for hook in hooks_of(cls):
        m.sight.rests_on_settings = True
        given = (each for each in node.keywords if each.arg not in (None, "metaclass"))
        keywords = {str(each.arg): expressions.evaluate(m, each.value) for each in given}
        about = [Const(cls.name), Object(node), Object(node)] if hook.name == "__init__" else []
        calls.invoke(m, hook, Call(m.site(node), [cls, *about], keywords))
        m.path = start
