"""Reading and writing attributes."""

from __future__ import annotations

import ast
from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, final

from torchlint.interp import budgets, calls, names, namespaces, protocols
from torchlint.model.core.events import Stored
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.values import (
    Bound,
    Choice,
    Class,
    Const,
    External,
    Function,
    Object,
    Unit,
    Value,
    constant,
)
from torchlint.syntax.mentions import mentions

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


@final
class Super(Object):
    """What `super()` gives."""

    def __init__(self, instance: Value, after: Class) -> None:
        self.node = None
        self.instance = instance
        self.after = after

    def lookup(self, name: str) -> Value | None:
        instance = self.instance
        cls = instance if type(instance) is Class else getattr(instance, "cls", None) or self.after
        return cls.lookup(name, self.after)


def read(m: Machine, holder: Value, name: str, node: ast.AST) -> Value:
    if type(holder) is Choice:
        holder = having(m, holder, name)
        return _tags(m, holder, name) or m.fork(holder, partial(read, m, name=name, node=node))
    if name == "__dict__" and isinstance(holder, Object) and holder.role is None:
        return namespaces.view_of(holder, node)
    if type(holder) is External and holder.role is None and holder.attributes is None:
        return _of_external(m, holder, name)
    if not isinstance(holder, Object):
        return Object(node)
    found = stored(m, holder, name, node)
    if found is not None:
        return found
    if type(holder) is External and holder.role is None:
        return _of_external(m, holder, name)
    if type(holder) is Unit:
        return names.member(m, holder, name)
    if name == "__class__" and holder.cls is not None:
        return holder.cls
    if name == "__name__" and isinstance(holder, (Class, Function)):
        return Const(holder.name)
    if (fallback := delegates(m, holder)) is not None:
        return calls.call_with(m, fallback, [holder, Const(name)], node)
    return m.library.attribute(holder, name, node) or part(holder, name, node)


def delegates(m: Machine, holder: Object) -> Function | None:
    """The `__getattr__` of a plain wrapper that the script built, which hands on to what it holds."""
    cls = holder.cls
    if cls is None or holder.role is not None or holder.is_parameter or cls.unseen_bases:
        return None
    found = cls.lookup("__getattr__")
    if type(found) is not Function or m.frame.function is found or found.scope.unit.source is None:
        return None
    return found if "getattr" in mentions(found.scope.unit.source, found.definition).callees else None


def _of_external(m: Machine, holder: External, name: str) -> Value:
    dotted = f"{holder.name}.{name}"
    value = m.externals.get(dotted) or names.external(m, dotted)
    if type(value) is External and value.owner is None:
        value.owner, value.key = holder, name
    return value


def without_none(m: Machine, choice: Choice) -> Value:
    """A working program does not use a value where it is None, so those paths belong to the others."""
    options = m.options(choice)
    present = [option for option in options if not (isinstance(option[1], Const) and option[1].value is None)]
    if len(present) == len(options) or not present:
        return choice
    return present[0][1] if len(present) == 1 else Choice(present)


def having(m: Machine, choice: Choice, name: str) -> Value:
    """As `without_none`. Of modules that an option picks among, those that lack the name are not meant."""
    options = m.options(choice)
    if all(type(option) is Unit for _, option in options):
        fit = [each for each in options if type(each[1]) is Unit and names.find_member(m, each[1], name)]
        return m.merge(fit) if fit else choice
    return without_none(m, choice)


def stored(m: Machine, holder: Object, name: str, node: ast.AST) -> Value | None:
    """An attribute that the program itself put on the object or its class."""
    if holder.finish is not None:
        holder.finish(name)
    table = holder.attributes
    if table is not None and name in table:
        entry = table[name]
        value: Value | None = entry[1] if entry[0] is TRUE else m.read(entry)
        if value is not None:
            return value
    if holder.cls is not None:
        if name in m.patched and (patch := _patch(m, holder.cls, name)) is not None:
            return m.fork(patch, lambda one: _bound(m, one, holder, node) or one)
        return _bound(m, holder.cls.lookup(name), holder, node)
    if type(holder) is Class:
        return _bound(m, holder.lookup(name), holder, node)
    if type(holder) is Super:
        return _bound(m, holder.lookup(name), holder.instance, node)
    return None


def _patch(m: Machine, cls: Class, name: str) -> Value | None:
    """What was assigned to the class, or to the base that it would inherit the name from."""
    for base in cls.mro:
        if base.attributes and name in base.attributes:
            return m.read(base.attributes[name])
        if name in base.scope.names:
            break
    return None


def _bound(m: Machine, found: Value | None, receiver: Value, node: ast.AST) -> Value | None:
    if type(found) is not Function or found.binding == "staticmethod":
        return found
    if found.binding == "classmethod":
        return Bound(found, [getattr(receiver, "cls", None) or receiver])
    if type(receiver) is Class:
        return found
    if found.binding == "property":
        return calls.call_with(m, found, [receiver], node)
    return Bound(found, [receiver])


def _tags(m: Machine, candidates: Value, name: str) -> Value | None:
    """The string that tells each from the others, as `detector.kind` does. A merge would lose so many."""
    found: dict[str, Guard] = {}
    for guard, each in m.options(candidates):
        entry = (each.attributes or {}).get(name) if isinstance(each, Object) else None
        if entry is None or entry[0] is not TRUE or not isinstance(tag := constant(entry[1]), str):
            return None
        found[tag] = found.get(tag, FALSE) | guard
    is_many = len(found) > budgets.PLAIN_CHOICE_WIDTH
    return Choice([(guard, Const(tag)) for tag, guard in found.items()]) if is_many else None


def part(holder: Object, key: Hashable, node: ast.AST) -> Object:
    """An attribute or item that we know nothing about, with the same identity each time."""
    if holder.parts is None:
        holder.parts = {}
    found = holder.parts.get(key)
    if found is None:
        found = holder.parts[key] = Object(node)
        found.owner, found.key = holder, key
        label = key[0] if isinstance(key, tuple) else key
        if isinstance(label, str):
            found.hint = label
            # The named fields of something that we cannot see are settings, like `args.resume`.
            found.is_option = holder.role is None and holder.cls is None and holder.operator != "element"
        elif holder.operator in ("split", "rsplit", "partition", "rpartition"):
            found.is_option = holder.is_option
        found.is_parameter, found.is_lost = holder.is_parameter, holder.is_lost
    return found


def write(m: Machine, holder: Value, name: str, value: Value, node: ast.AST) -> None:
    if type(holder) is Choice:
        m.each(without_none(m, holder), partial(write, m, name=name, value=value, node=node))
        return
    if not isinstance(holder, Object):
        return
    if holder.finish is not None:
        holder.finish("")
    if isinstance(value, Object) and not value.hint:
        value.hint = name
    for _, option in value.options if type(value) is Choice else ():
        if isinstance(option, Object) and option.call is not None and not option.hint:
            option.hint = name
    declared = holder.cls.lookup(name) if holder.cls else None
    # A module's own `__setattr__` takes layers and parameters past a property.
    if type(declared) is Function and declared.setter and (holder.role is None or value.role is None):
        calls.call_with(m, declared.setter, [holder, value], node)
        return
    if holder.cls is not None and value.role is None:
        protocols.assign(m, holder, name, value, node)
    elif type(holder) is Class and type(value) is Function:
        m.patched.add(name)
    if m.library.set_attribute(holder, name, value, node):
        return
    if type(value) is not Const or holder.role is not None:
        m.emit(Stored(value, holder, name), node)
    if type(holder) is Unit:
        names.lookup(m, holder, name)
        holder.scope.names[name] = (TRUE, names.member(m, holder, name), None)
        m.put(holder.scope.names, name, value)
    else:
        put(m, holder, name, value, node)


def put(m: Machine, holder: Object, key: Hashable, value: Value, node: ast.AST) -> None:
    """Store without telling anyone. On other paths the attribute stays what it was."""
    if holder.attributes is None:
        holder.attributes = {}
    table = holder.attributes
    if key not in table and m.path is not TRUE:
        inherited = holder.cls.lookup(key) if holder.cls and isinstance(key, str) else None
        if isinstance(inherited, Const):
            table[key] = (TRUE, inherited, None)
        elif type(holder) is Class and type(method := holder.lookup(str(key))) is Function:
            table[key] = (TRUE, method, None)
        elif holder.cls is None and (
            not getattr(holder.role, "certain", holder.role) or (holder.parts and key in holder.parts)
        ):
            table[key] = (TRUE, part(holder, key, node), None)
    m.put(table, key, value, getattr(holder, "born", None))
