"""Code that the walk does not follow may write. What it could have written is lost, not kept as it was."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterable
from functools import reduce
from operator import or_
from typing import TYPE_CHECKING, NamedTuple

from torchlint.interp import inspection
from torchlint.model.core.events import Stored
from torchlint.model.core.facts import Entry, visible
from torchlint.model.core.guards import FALSE, TRUE
from torchlint.model.core.settings import has_settings
from torchlint.model.core.values import (
    Call,
    Choice,
    Class,
    Const,
    Function,
    Mapping,
    Object,
    Scope,
    Sequence,
    Value,
    alternatives,
    constant,
)
from torchlint.syntax.calls import last_name

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_Chain = tuple[str, ...]


class _Writes(NamedTuple):
    """What a function's own statements assign and call, as chains of names such as `self.net.head`."""

    attributes: tuple[_Chain, ...]
    items: tuple[_Chain, ...]
    """The containers that it stores into."""
    outer_names: tuple[str, ...]
    callees: tuple[_Chain, ...]
    names: frozenset[str]
    """The last of each callee and attribute, whatever leads up to it."""


def lost_value(name: Hashable = "") -> Object:
    value = Object()
    value.is_lost, value.hint = True, name if isinstance(name, str) else ""
    return value


def forget_writes(m: Machine, function: Function, call: Call | None) -> None:
    """For a function that is not followed. `call` is None when unseen code may call it."""
    spec = function.definition.args
    parameters = [parameter.arg for parameter in (*spec.posonlyargs, *spec.args)]
    given = {} if call is None else dict(zip(parameters, call.args, strict=False)) | call.keywords
    _forget(m, function, given, set())


def names_within(function: Function, receiver: Value | None) -> set[str]:
    """What it calls and assigns, by last name, with its file's functions and its receiver's methods."""
    found: set[str] = set()
    cls, pending = getattr(receiver, "cls", None), [function]
    for current in pending:
        writes = _writes_of(current.definition)
        found |= writes.names
        for *holder, name in writes.callees:
            callee = (cls and cls.lookup(name)) if holder else _variable(current, name)
            if type(callee) is Function and callee not in pending:
                pending.append(callee)
    return found


def _forget(m: Machine, function: Function, given: dict[str, Value], done: set[Hashable]) -> None:
    key = function.definition, next(iter(given.values()), None)
    if key in done:
        return
    done.add(key)
    writes = _writes_of(function.definition)
    for *holder, name in writes.callees:
        receivers = _resolve(m, function, given, holder) if holder else []
        methods = [(each.cls.lookup(name), each) for each in receivers if each.cls is not None]
        for callee, receiver in methods if holder else [(_variable(function, name), None)]:
            if type(callee) is Function:
                first = [parameter.arg for parameter in callee.definition.args.args[:1]]
                _forget(m, callee, dict.fromkeys(first, receiver) if receiver else {}, done)
    for chain in writes.items:
        for container in _resolve(m, function, given, chain):
            forget_items(m, container)
    for *holder, name in writes.attributes:
        for instance in _resolve(m, function, given, holder):
            _forget_attribute(m, instance, name)
    for name in writes.outer_names:
        scope = _scope_holding(function, name) or function.scope.unit.scope
        m.put(scope.names, name, lost_value(name), scope.born)


def _resolve(m: Machine, function: Function, given: dict[str, Value], chain: Iterable[str]) -> list[Object]:
    """The objects that a chain of names stands for, without running anything."""
    root, *attributes = chain
    start = given.get(root) or _variable(function, root)
    found = [option for _, option in alternatives(start)] if start else []
    for name in attributes:
        entries = [
            each.attributes.get(name) for each in found if isinstance(each, Object) and each.attributes
        ]
        held = [value for entry in entries if entry and (value := m.read(entry))]
        found = [option for value in held for _, option in alternatives(value)]
    return [each for each in found if isinstance(each, Object)]


def _scope_holding(function: Function, name: str) -> Scope | None:
    scope: Scope | None = function.scope
    while scope is not None and name not in scope.names:
        scope = scope.parent
    return scope


def _variable(function: Function, name: str) -> Value | None:
    source = function.scope.unit.source
    if source is None or name not in inspection.free_names(function.definition, source):
        return None
    scope = _scope_holding(function, name)
    return scope.names[name][1] if scope else None


def _forget_attribute(m: Machine, holder: Object, name: str) -> None:
    if holder.finish is not None:
        holder.finish("")
    known = name in (holder.attributes or ()) or name in (holder.parts or ())
    if known or (holder.cls is not None and holder.cls.lookup(name) is not None):
        if holder.attributes is None:
            holder.attributes = {}
        m.put(holder.attributes, name, lost_value(name), None if name in holder.attributes else m.path)


def forget_items(m: Machine, container: Object) -> None:
    """Its constants may be others now, and it may have grown."""
    if type(container) is Mapping:
        for key, entry in list(container.entries.items()):
            if type(entry[1]) is Const:
                m.put(container.entries, key, lost_value(key), container.born)
        if not container.is_open:
            m.change(container, "is_open", True)
    elif type(container) is Sequence and container.kind == "list" and container.exact:
        m.change(container, "exact", False)


def forget_skipped_entries(m: Machine, view: Sequence, skipped: list[Value], start: int) -> None:
    """A loop that writes into the dict that it goes through would have replaced these too.

    They are lost on every path, since no rule sees under which conditions that happens.
    """
    table = view.operands[0]
    stores = (each for each in m.events[start:] if type(each) is Stored and each.holder is table)
    if type(table) is not Mapping or not any(stores):
        return
    for item in skipped:
        key = constant(item.items[0][1] if type(item) is Sequence and view.operator == "items" else item)
        if key in table.entries:
            m.put(table.entries, key, lost_value(key), born=m.path)


def forget_state(m: Machine, instance: Object) -> None:
    """For an object that unseen code holds: it may call any method, and set the fields of a plain record."""
    if instance.cls is not None:
        forget_plain_attributes(m, instance, attributes_set_by_methods(instance.cls), lost=True)
    elif instance.role is None and instance.attributes:
        fields = [key for key in instance.attributes if isinstance(key, str)]
        if m.takes_settings and has_settings(instance):
            # An option that the script corrects for some of its values stays the user's, like the others.
            corrected = {key for key in fields if not _is_surely_set(m, instance.attributes[key])}
            m.sight.rests_on_settings |= bool(corrected)
            fields = [key for key in fields if key not in corrected]
        forget_plain_attributes(m, instance, fields, True)


def _is_surely_set(m: Machine, entry: Entry) -> bool:
    options = visible(entry, m.path)
    is_set = m.path.implies(reduce(or_, (guard for guard, _ in options), FALSE))
    return is_set and not any(has_settings(each) for _, value in options for _, each in alternatives(value))


def attributes_set_by_methods(cls: Class) -> list[str]:
    """Leaving out the constructor."""
    return [
        attribute
        for base in cls.mro
        for name, (_, member, _) in base.scope.names.items()
        if type(member) is Function and name != "__init__" and base.scope.unit.source is not None
        for attribute in inspection.attributes_set(member.definition, base.scope.unit.source)
    ]


def forget_plain_attributes(m: Machine, instance: Object, names: Iterable[str], lost: bool = False) -> None:
    """Those that hold constants and containers. Unless `lost`, a caller is free to have set them."""
    for name in names:
        entry = instance.attributes.get(name) if instance.attributes else None
        inherited = (
            entry is None and instance.cls is not None and isinstance(instance.cls.lookup(name), Const)
        )
        if inherited or (entry is not None and _is_plain(entry[1])):
            unknown = lost_value(name)
            unknown.is_lost = lost
            if instance.attributes is None:
                instance.attributes = {}
            m.put(instance.attributes, name, unknown, TRUE if inherited else None)


def _is_plain(value: Value) -> bool:
    if type(value) is Choice:
        return any(_is_plain(option) for _, option in value.options)
    return isinstance(value, (Const, Sequence, Mapping))


def _chain(node: ast.AST) -> _Chain:
    if isinstance(node, ast.Attribute):
        holder = _chain(node.value)
        return holder and (*holder, node.attr)
    return (node.id,) if isinstance(node, ast.Name) else ()


@inspection.kept_with_node
def _writes_of(definition: ast.AST) -> _Writes:
    attributes, items, callees = [], [], []
    outer_names: list[str] = []
    names = set()
    for node in ast.walk(definition):
        if type(node) is ast.Call:
            callees.append(_chain(node.func))
            names.add(last_name(node.func))
        elif type(node) is ast.Attribute and type(node.ctx) is not ast.Load:
            attributes.append(_chain(node))
            names.add(node.attr)
        elif type(node) is ast.Subscript and type(node.ctx) is not ast.Load:
            items.append(_chain(node.value))
        elif isinstance(node, (ast.Global, ast.Nonlocal)):
            outer_names += node.names

    def distinct(chains: list[_Chain]) -> tuple[_Chain, ...]:
        return tuple(dict.fromkeys(filter(None, chains)))

    return _Writes(
        distinct(attributes), distinct(items), tuple(outer_names), distinct(callees), frozenset(names)
    )
