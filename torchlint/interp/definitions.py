"""`def` and `class`. Decorators and defaults wait until the first call, so that they import nothing."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlint.interp import decorators, enums, expressions, names, statements, subclasses
from torchlint.model.core.facts import Options
from torchlint.model.core.values import Class, External, Function, Object, Scope, Value

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_BINDINGS = {
    "staticmethod": "staticmethod",
    "classmethod": "classmethod",
    "property": "property",
    "cached_property": "property",
    "abstractproperty": "property",
}
_CACHES = frozenset({"cache", "lru_cache", "cached_property", "cache_resource"})
_NEUTRAL_BASES = frozenset({"builtins.object", "abc.ABC", "typing.Generic", "typing.Protocol"})


class _ClassScope(Scope):
    """Methods do not see the names of their class."""

    __slots__ = ()


def last_name(node: ast.expr) -> str:
    """`dataclass` for `@dataclasses.dataclass(frozen=True)`."""
    if isinstance(node, ast.Call):
        node = node.func
    return node.attr if isinstance(node, ast.Attribute) else node.id if isinstance(node, ast.Name) else ""


def define_function(m: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    scope = m.frame.scope
    in_class = isinstance(scope, _ClassScope)
    function = Function(node, scope.parent if in_class and scope.parent else scope)
    rebinds = True
    for decorator in node.decorator_list:
        name = last_name(decorator)
        function.binding = _BINDINGS.get(name, function.binding)
        function.is_cached |= name in _CACHES
        rebinds = rebinds and name not in ("setter", "deleter", "overload")
        if (
            name == "setter"
            and node.name in scope.names
            and type(getter := scope.names[node.name][1]) is Function
        ):
            getter.setter = function
    if rebinds:
        names.bind(m, node.name, function)
    decorators.subscribe(m, function, node)
    if m.frame.source is m.source and not in_class:
        m.definitions.setdefault(node, function)
        if node.decorator_list and scope.parent is None and decorators.is_from_this_file(m, node):
            decorators.decorated(m, function)


def define_class(m: Machine, node: ast.ClassDef) -> None:
    frame = m.frame
    bases: list[Value] = []
    for expression in node.bases:
        plain = expression.value if isinstance(expression, ast.Subscript) else expression
        options = m.options(expressions.evaluate(m, plain))
        base = options[0][1] if len(options) == 1 else _one_of(expression, options)
        if not (type(base) is External and base.name in _NEUTRAL_BASES):
            bases.append(base)
    outer = frame.scope
    body = frame.scope = _ClassScope(outer, outer.unit, m.path, m.epoch)
    start = m.path
    statements.execute(m, node.body)
    frame.scope, m.path = outer, start
    cls = Class(node, body, bases)
    for keyword in node.keywords:
        if keyword.arg == "metaclass" and type(made_by := expressions.evaluate(m, keyword.value)) is Class:
            cls.metaclass = made_by
    for _, member, _ in body.names.values():
        if type(member) is Function and member.owner_class is None and member.definition in node.body:
            member.owner_class = cls
            if member.setter is not None:
                member.setter.owner_class = cls
    enums.make_members(cls)
    names.bind(m, node.name, cls)
    if frame.source is m.source:
        m.definitions.setdefault(node, cls)
        if m.may_guess and m.trains and any(each.scope.unit is m.unit for each in subclasses.hooks_of(cls)):
            subclasses.announce(m, cls)
        if node.decorator_list and decorators.is_from_this_file(m, node):
            m.registered.add(node)
            decorators.decorate_class(m, cls)


def _one_of(expression: ast.expr, options: Options[Value]) -> Object:
    base = Object(expression)
    base.operator, base.operands = "one of", tuple(value for _, value in options)
    return base
