"""Reading and writing by subscript."""

from __future__ import annotations

import ast
import re
from functools import partial
from typing import TYPE_CHECKING

from torchlint.interp import (
    attributes,
    calls,
    conditions,
    containers,
    escapes,
    namespaces,
    operators,
    picks,
    registries,
)
from torchlint.model.core.events import Stored
from torchlint.model.core.facts import Options
from torchlint.model.core.guards import FALSE, TRUE, AtomKind, Guard
from torchlint.model.core.settings import ANY, has_settings, readings
from torchlint.model.core.values import (
    Bound,
    Choice,
    Class,
    Const,
    Counter,
    External,
    Function,
    Mapping,
    Object,
    Sequence,
    Unit,
    Value,
    constant,
    contents,
    is_instance_of_unseen_class,
)

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_PICKED = 4
_DOTTED_NAME = re.compile(r"\.?[a-zA-Z_]\w*(\.[a-zA-Z_]\w*)+")


def read(m: Machine, holder: Value, index: Value, node: ast.AST) -> Value:
    if type(holder) is Choice:
        return m.fork(attributes.without_none(m, holder), partial(read, m, index=index, node=node))
    if isinstance(holder, Const):
        return _of_string(holder, index, node)
    assert isinstance(holder, Object)
    if type(holder) is Sequence:
        return m.fork(index, partial(of_sequence, m, holder, node=node))
    if type(holder) is Mapping:
        return m.fork(index, partial(_entry, m, holder, node=node))
    if type(holder) is Class:
        return holder
    is_modules = type(holder) is External and holder.name == "sys.modules"
    if is_modules and (module := namespaces.loaded_module(m, index, node)):
        return module
    if holder.operator == "any":
        m.library.rejoin(holder)
    if holder.operator == "vars" and (named := namespaces.attribute(m, holder.operands[0], index, node)):
        return named
    method = holder.cls.lookup("__getitem__") if holder.cls else None
    if type(method) is Function:
        return calls.call_with(m, method, [holder, index], node)
    key = (constant(index, index),)
    if holder.attributes and key in holder.attributes and (written := m.read(holder.attributes[key])):
        return written
    found = m.library.item(holder, index, node) if holder.role is not None else None
    return found or attributes.part(holder, key, node)


def write(m: Machine, holder: Value, index: Value, value: Value, node: ast.AST) -> None:
    if type(holder) is Choice:
        m.each(attributes.without_none(m, holder), lambda option: write(m, option, index, value, node))
        return
    cls = holder.cls if isinstance(holder, Object) else None
    if cls and cls.lookup("__getitem__") and type(method := cls.lookup("__setitem__")) is Function:
        calls.call_with(m, method, [holder, index, value], node)
        return
    if not isinstance(holder, Object) or m.library.set_item(holder, index, value, node):
        return
    if type(value) is not Const:
        m.emit(Stored(value, holder, None), node)
    if holder.operator == "vars" and isinstance(constant(index), str):
        attributes.write(m, holder.operands[0], constant(index), value, node)
    elif holder.operator == "vars" and type(holder.operands[0]) is Unit:
        namespaces.open_to_overrides(m, holder.operands[0])
    elif type(holder) is Mapping:
        containers.store(m, holder, index, value)
    elif type(holder) is Sequence:
        _replace(m, holder, index, value, node)
    else:
        attributes.put(m, holder, (constant(index, index),), value, node)


def _slice_of(index: Value) -> slice | None:
    if isinstance(index, Object) and index.operator == "slice":
        bounds = [constant(bound, ...) for bound in index.operands]
        if all(bound is None or isinstance(bound, int) for bound in bounds) and bounds[2] != 0:
            return slice(*bounds)
    return None


def _of_string(text: Const, index: Value, node: ast.AST) -> Value:
    where = _slice_of(index) or constant(index)
    if isinstance(text.value, str) and isinstance(where, (int, slice)):
        try:
            return operators.folded(str(text.value)[where], [text])
        except IndexError:
            pass
    return operators.derived("item", [text, index], node)


def _position(index: Value) -> int | None:
    if type(index) is Counter and index.first:
        return index.least
    return index.value if isinstance(index, Const) and isinstance(index.value, int) else None


def of_sequence(m: Machine, sequence: Sequence, index: Value, node: ast.AST) -> Value:
    known = sequence.plain()
    if isinstance(index, Object) and index.operator == "slice":
        where = _slice_of(index)
        if known is not None and (where is not None or not known):
            return m.sequence(node, sequence.kind, known[where or slice(0)])
        some = m.sequence(node, sequence.kind, [], exact=False)
        kept = (
            TRUE
            if where == slice(None) or where == slice(None, None, -1)
            else m.space.fresh(AtomKind.OPAQUE, node)
        )
        some.items = [(guard & kept, item) for guard, item in sequence.items]
        return some
    position = _position(index)
    if known is not None and position is not None:
        return known[position] if -len(known) <= position < len(known) else Object(node)
    if position in (0, -1) and sequence.items and (sequence.exact or len(sequence.items) > 1):
        return first_present(m, sequence.items if position == 0 else sequence.items[::-1])
    key = Const(position) if position is not None else index
    if sequence.by_index and key in sequence.by_index:
        return sequence.by_index[key]
    present = [(guard, item) for guard, item in sequence.items if (guard & m.path) is not FALSE]
    if position is not None and position > 0 and sequence.exact:
        present = present[position:]  # whichever items are left out, the rest only move forward
    values = list(dict.fromkeys(item for _, item in present))
    if values and all(map(is_instance_of_unseen_class, values)):
        picked = values[-1]  # what is done to it shows what they all are
    elif m.library.are_unlike_layers(values):
        picked = pick(m, values, node, AtomKind.LOST)  # only the real order of such layers makes sense
    elif position is not None or not sequence.exact:
        # We cannot tell which element this is, so nothing may rest on its being a given one.
        picked = pick(
            m, [*values, Object(node)], node, AtomKind.DOUBTFUL if len(values) > 2 else AtomKind.OPAQUE
        )
    else:
        picked = pick(m, values, node, AtomKind.OPAQUE)
    m.change(sequence, "by_index", {**(sequence.by_index or {}), key: picked})
    return picked


def first_present(m: Machine, items: Options[Value]) -> Value:
    options, remaining = [], TRUE
    for guard, item in items:
        options.append((remaining & guard, item))
        remaining &= ~guard
        if (remaining & m.path) is FALSE:
            break
    return m.merge(options)


def pick(m: Machine, values: list[Value], node: ast.AST, kind: AtomKind) -> Value:
    """Any one of these values."""
    if not values or all(
        isinstance(value, Const) or (value.role is None and type(value) is Object) for value in values
    ):
        return values[0] if len(values) == 1 and not isinstance(values[0], Const) else Object(node)
    if len(values) > _PICKED:
        for skipped in values[2:-2]:
            escapes.escape(m, skipped, None)
        values = [*values[:2], *values[-2:]]
    options: list[tuple[Guard, Value]] = []
    remaining = TRUE
    for value in values[:-1]:
        chosen = m.space.fresh(kind, node)
        options.append((remaining & chosen, value))
        remaining &= ~chosen
    return m.merge([*options, (remaining, values[-1])])


def _replace(m: Machine, sequence: Sequence, index: Value, value: Value, node: ast.AST) -> None:
    position = _position(index)
    current = list(sequence.items)
    if position is not None and sequence.plain() is not None and -len(current) <= position < len(current):
        if m.path is not sequence.born:
            value = m.merge([(m.path, value), (~m.path, current[position][1])])
        current[position] = (TRUE, value)
        m.change(sequence, "by_index", None)
    else:
        hit = m.space.fresh(AtomKind.DOUBTFUL, node) & m.path
        current = [(guard, m.merge([(hit, value), (~hit, item)])) for guard, item in current]
        m.change(sequence, "by_index", {index: value})
        if not current or (isinstance(index, Object) and index.operator == "slice"):
            current = [(TRUE, m.blur([value, sequence]))]
            m.change(sequence, "exact", False)
    m.change(sequence, "items", current)


def of_mapping(m: Machine, mapping: Mapping, index: Value, node: ast.AST) -> Value | None:
    """None where the key is not known to be there."""
    if constant(index, index) not in mapping.entries:
        registries.fill(m, mapping, index)
    entry = mapping.entries.get(constant(index, index))
    if entry is not None:
        return m.read(entry)
    if _needs_picking(mapping, index) and (chosen := _pick_entry(m, mapping, index, node)):
        return chosen
    if isinstance(index, Const) or mapping.default is not None:
        candidates = [
            key for key in mapping.entries if isinstance(key, Value) or not isinstance(index, Const)
        ]
    else:
        candidates = list(mapping.entries)
    found = [(key, value) for key in candidates if (value := m.read(mapping.entries[key])) is not None]
    if not found:
        return None
    if any(isinstance(key, Value) for key, _ in found) or len(found) > _PICKED or mapping.default is not None:
        picked = pick(m, [value for _, value in found], node, AtomKind.OPAQUE)
        return picked if len(found) <= _PICKED else _any_of_many(m, picked, [value for _, value in found])
    options = [(conditions.compare(m, "Eq", index, Const(key), node), value) for key, value in found[:-1]]
    rest = TRUE
    for guard, _ in options:
        rest &= ~guard
    return m.merge([*options, (rest, found[-1][1])])


def _any_of_many(m: Machine, picked: Value, entries: list[Value]) -> Object:
    """A table of dotted names, or of rows with such, tells which modules the script may import."""
    blurred = m.blur([picked])
    rows = [readings(each, 1)[0][1] for each in entries] if m.may_guess and m.trains else []
    firsts = [row[0] if isinstance(row, list) and row else row for row in rows]
    if firsts and all(isinstance(each, str) and _DOTTED_NAME.fullmatch(each) for each in firsts):
        blurred.given = [(TRUE, row) for row in rows]
    return blurred


def _needs_picking(mapping: Mapping, index: Value) -> bool:
    """It is a table of classes or functions, and a config names one, or they are too many to take all."""
    is_table = all(_is_a_recipe(entry[1]) for entry in mapping.entries.values())
    return is_table and (len(mapping.entries) > _PICKED or has_settings(index))


def _is_a_recipe(entry: Value) -> bool:
    """Things to call, or a class of the project's beside its arguments."""
    held = [item for _, item in contents(entry, depth=1)]
    kinds = (Class, Function, External, Bound, Unit)
    is_callable = all(isinstance(item, kinds) or constant(item, ...) is None for item in held)
    return is_callable or Class in map(type, held)


def _pick_entry(m: Machine, mapping: Mapping, index: Value, node: ast.AST) -> Value | None:
    entries = mapping.entries
    names = [key for key in entries if isinstance(key, str)]
    unread = [text == ANY for _, text in readings(index)]
    if len(names) <= _PICKED and any(unread):
        return None
    if m.registrations.get(mapping) and all(unread):
        index = picks.left_to_the_user(index, node)  # a registry is there to choose from
    elif all(type(cls := entries[name][1]) is Class and cls.lookup("forward") for name in names):
        index = picks.naming_any_model(index, node)
    return picks.pick(m, index, node, names.copy, lambda name: entries[name][1] if name in entries else None)


def _entry(m: Machine, mapping: Mapping, index: Value, node: ast.AST) -> Value:
    if (found := of_mapping(m, mapping, index, node)) is not None:
        if mapping.default is not None and not isinstance(index, Const) and index not in mapping.entries:
            m.change(mapping, "is_open", True)  # a key that we cannot read may as well be a new one
        return found
    if mapping.default is None or mapping.is_open:
        return attributes.part(mapping, (constant(index, index),), node)
    made = calls.call_with(m, mapping.default, [], node)
    containers.store(m, mapping, index, made)
    return made
