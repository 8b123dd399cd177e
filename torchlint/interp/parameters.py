"""Matching a call's arguments to a function's parameters."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlint.interp import containers, escapes, expressions, inspection, type_hints
from torchlint.model.core.guards import TRUE
from torchlint.model.core.settings import ANY
from torchlint.model.core.values import Bound, Call, Class, Function, Object, Scope, Value

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


def declared(function: Function) -> list[tuple[ast.arg, ast.expr | None]]:
    """The named parameters with their defaults, positional ones first."""
    return _declared(function.definition.args)


@inspection.kept_with_node
def _declared(spec: ast.arguments) -> list[tuple[ast.arg, ast.expr | None]]:
    positional = [*spec.posonlyargs, *spec.args]
    defaults = [None] * (len(positional) - len(spec.defaults)) + list(spec.defaults)
    return [*zip(positional, defaults, strict=True), *zip(spec.kwonlyargs, spec.kw_defaults, strict=True)]


def bind(m: Machine, function: Function, call: Call, scope: Scope) -> None:
    """Fill `scope`. The frame's own scope is still the function's home, where defaults are evaluated."""
    spec, table = function.definition.args, scope.names
    count = len(spec.posonlyargs) + len(spec.args)
    args = call.args[: call.spread[0]] if call.spread else call.args
    keywords, optional = dict(call.keywords), dict(call.optional or ())
    is_open = call.open_keywords and not optional
    for key in optional:
        keywords.pop(f"**{key}", None)
    for position, (parameter, default) in enumerate(_declared(spec)):
        name = parameter.arg
        value: Value
        if position < count and position < len(args):
            value = args[position]
        elif name in keywords:
            value = keywords.pop(name)
        elif name in optional:
            present, value, _ = optional.pop(name)
            if default is not None:
                value = m.merge([(present, value), (~present, expressions.evaluate(m, default))])
        elif default is not None and not is_open and not (call.open_args and position < count):
            value = expressions.evaluate(m, default)
        else:
            value = unknown = Object(parameter)
            # With a default, it is more likely that nothing passes it than that the user can.
            unknown.is_option = default is None
            if type(default) is ast.Constant and m.takes_settings:
                unknown.given = ((TRUE, default.value), (TRUE, ANY))
        if parameter.annotation is not None and type(value) is Object and value.role is None:
            value = type_hints.applied(
                m, value, parameter.annotation, function.scope, value.node is parameter
            )
        if isinstance(value, Object) and not value.hint and not (value.variable and name == "self"):
            value.hint = name
        table[name] = (TRUE, value, None)
    if spec.vararg:
        rest = m.sequence(spec.vararg, "tuple", args[count:])
        if call.spread:
            later = [(TRUE, value) for value in call.args[call.spread[0] + 1 :]]
            rest.items, rest.exact = [*rest.items, *call.spread[1].items, *later], False
        table[spec.vararg.arg] = (TRUE, rest, None)
    if call.spread and len(args) < count:
        for value in call.args[len(args) :]:
            escapes.escape(m, value, call)
    if spec.kwarg:
        named = containers.new_mapping(m, spec.kwarg)
        named.entries = {key: (TRUE, value, None) for key, value in keywords.items()}
        named.entries.update(optional.items())
        named.is_open = is_open
        table[spec.kwarg.arg] = (TRUE, named, None)
    else:
        for value in keywords.values():
            escapes.escape(m, value, call)


def refuses(callee: Value, call: Call) -> bool:
    """Whether a plain function, method or class surely raises `TypeError` for these arguments."""
    count = len(call.args)
    if type(callee) is Class and not callee.definition.keywords and not _is_made_unseen(callee):
        callee, count = callee.lookup("__init__") or callee, count + 1
    elif type(callee) is Bound and not callee.keywords:
        count += len(callee.args)
        callee = callee.function
    if type(callee) is not Function or getattr(callee.definition, "decorator_list", None):
        return False
    spec = callee.definition.args
    positional = [each.arg for each in (*spec.posonlyargs, *spec.args)]
    known = {*positional, *(each.arg for each in spec.kwonlyargs)}
    if spec.kwarg is None and any(key not in known for key in call.keywords if key.isidentifier()):
        return True
    if call.open_args:
        return False
    required = positional[count : len(positional) - len(spec.defaults)]
    lacks_one = not call.open_keywords and any(name not in call.keywords for name in required)
    return lacks_one or (spec.vararg is None and count > len(positional))


def _is_made_unseen(cls: Class) -> bool:
    """A decorator or an unseen base may bring a constructor that comes before those of the seen bases."""
    return "__init__" not in cls.scope.names or cls.lookup("__new__") is not None
