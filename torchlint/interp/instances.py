"""Building instances of the project's classes."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlint.interp import attributes, calls, definitions, protocols
from torchlint.model.core.guards import TRUE, Guard
from torchlint.model.core.settings import has_settings
from torchlint.model.core.values import Bound, Call, Class, Const, Function, Object, Value
from torchlint.syntax.mentions import mentions

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


class Instance(Object):
    born: Guard = TRUE


def blank(m: Machine, cls: Class, node: ast.AST) -> Instance:
    instance = Instance(node)
    instance.cls, instance.born = cls, m.path
    return instance


def instantiate(m: Machine, cls: Class, call: Call) -> Value:
    if (maker := protocols.maker(m, cls)) is not None:
        return calls.invoke(m, maker, call)
    if (new := cls.lookup("__new__")) is not None:
        is_factory = type(new) is Function and cls.lookup("__init__") is None and _makes_other_things(new)
        return calls.invoke(m, Bound(new, [cls]), call) if is_factory else calls.unseen(m, call, None)
    if len(call.args) == 1 and not call.keywords and has_settings(call.args[0]) and _is_dotted_dict(cls):
        m.sight.rests_on_settings = True
        return call.args[0]
    instance = blank(m, cls, call.node)
    instance.call = call
    m.library.construct(instance, cls, call, lambda: initialise(m, instance, cls, call))
    return instance


def _makes_other_things(new: Function) -> bool:
    """A `__new__` that never asks Python for an instance is a factory under a class's name."""
    source = new.scope.unit.source
    return source is not None and "__new__" not in mentions(source, new.definition).attributes


def _is_dotted_dict(cls: Class) -> bool:
    """The few lines with which projects let `config.lr` stand for `config["lr"]`."""
    source = cls.scope.unit.source
    if source is None or "builtins.dict" not in cls.unseen_bases:
        return False
    return cls.lookup("__getattr__") is not None or "__dict__" in mentions(source, cls.definition).attributes


def initialise(m: Machine, instance: Object, cls: Class, call: Call) -> None:
    constructor = cls.lookup("__init__")
    if type(constructor) is Function:
        calls.invoke(m, Bound(constructor, [instance]), call)
    elif is_record(cls):
        _fill_record(m, instance, cls, call)
    elif cls.unseen_bases:
        calls.call_method(m, instance, "__init__", call)


def fill_inherited_record(m: Machine, instance: Object, after: Class, call: Call) -> bool:
    """`super().__init__(...)`, where that is the constructor of a dataclass."""
    base = next((each for each in after.mro[1:] if is_record(each)), None)
    if base is not None:
        _fill_record(m, instance, base, call)
    return base is not None


def is_record(cls: Class) -> bool:
    decorators = {definitions.last_name(node) for base in cls.mro for node in base.definition.decorator_list}
    return (
        bool(decorators & {"dataclass", "define", "frozen", "s"}) or "typing.NamedTuple" in cls.unseen_bases
    )


def default_of(m: Machine, cls: Class, name: str, call: Call) -> Value | None:
    """That of `field(default_factory=...)`, or a record or a class that stands as the default."""
    declared = cls.lookup(name)
    field = declared.call if isinstance(declared, Object) else None
    if field is None or not field.name.endswith("dataclasses.field"):
        is_seen = getattr(declared, "cls", None) is not None or type(declared) is Class
        return declared if m.is_exact or is_seen else None
    if m.is_exact and (default := field.get(None, "default")) is not None:
        return default
    factory = field.get(None, "default_factory")
    return calls.call_with(m, factory, [], call.node) if isinstance(factory, (Class, Function)) else None


def fields_of(cls: Class) -> list[str]:
    declared = (
        statement.target.id
        for base in reversed(cls.mro)
        for statement in base.definition.body
        if isinstance(statement, ast.AnnAssign) and isinstance(statement.target, ast.Name)
    )
    return list(dict.fromkeys(declared))


def _fill_record(m: Machine, instance: Object, cls: Class, call: Call) -> None:
    is_tuple = "typing.NamedTuple" in cls.unseen_bases
    for position, name in enumerate(fields_of(cls)):
        value = call.get(position, name)
        if value is None and not (call.open_keywords or call.open_args):
            value = default_of(m, cls, name, call)
        if value is None and (
            call.open_keywords or call.open_args or not isinstance(cls.lookup(name), Const)
        ):
            value = unknown = Object(call.node)
            unknown.is_option = True
        if value is not None:
            attributes.write(m, instance, name, value, call.node)
            if is_tuple:
                attributes.put(m, instance, (position,), value, call.node)
    finish = cls.lookup("__post_init__")
    if type(finish) is Function:
        calls.call_with(m, finish, [instance], call.node)
