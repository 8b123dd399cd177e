"""Changing lists and dicts, and the methods of lists, dicts and strings."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlint.interp import attributes, budgets, calls, escapes, items, loops, operators
from torchlint.model.core.events import Stored
from torchlint.model.core.facts import Options, visible
from torchlint.model.core.guards import TRUE, AtomKind, Guard
from torchlint.model.core.values import NONE, Call, Choice, Const, Mapping, Object, Sequence, Value, constant

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_PURE_STRING_METHODS = frozenset(
    [
        "lower",
        "upper",
        "strip",
        "lstrip",
        "rstrip",
        "startswith",
        "endswith",
        "split",
        "rsplit",
        "partition",
        "replace",
        "capitalize",
        "find",
        "isdigit",
    ]
)


def new_mapping(m: Machine, node: ast.AST | None) -> Mapping:
    made = Mapping(node)
    made.iteration, made.born, made.site = m.iteration, m.path, m.site(node) if node else None
    return made


def add(m: Machine, sequence: Sequence, value: Value, guard: Guard = TRUE, front: bool = False) -> None:
    if sequence.exact and m.repeats_since(sequence.iteration):
        m.change(sequence, "exact", False)
    item = (guard if sequence.born.implies(m.path) else m.path & guard, value)
    current = sequence.items
    if len(current) >= m.room.items:
        half = len(current) // 2
        current = [(TRUE, m.blur([old for _, old in current[:half]])), *current[half:]]
        m.change(sequence, "exact", False)
    m.change(sequence, "items", [item, *current] if front else [*current, item])


def extend(m: Machine, sequence: Sequence, more: Value, node: ast.AST) -> None:
    found = loops.collect(m, more, node)
    m.emit(Stored(found, sequence, None), node)
    for guard, item in found.items:
        add(m, sequence, item, guard)
    if not found.exact:
        m.change(sequence, "exact", False)


def store(m: Machine, mapping: Mapping, index: Value, value: Value) -> None:
    if type(value) is Object and not value.hint and isinstance(key := constant(index), str):
        value.hint = key
    if len(mapping.entries) >= m.room.items and constant(index, index) not in mapping.entries:
        escapes.escape(m, value, None)
        m.change(mapping, "is_open", True)
    else:
        m.put(mapping.entries, constant(index, index), value, mapping.born)


def update(m: Machine, mapping: Mapping, other: Value, node: ast.AST) -> None:
    if type(other) is Choice:
        m.each(other, lambda option: update(m, mapping, option, node))
        return
    if type(other) is Mapping:
        for key, entry in list(other.entries.items()):
            value = m.read(entry)
            if value is not None:
                m.put(mapping.entries, key, value, mapping.born)
        if not other.is_open:
            return
    elif isinstance(other, (Sequence, loops.Adapter, calls.Generator)):
        pairs = loops.collect(m, other, node)
        known = [pair.plain() if type(pair) is Sequence else None for _, pair in pairs.items]
        if all(pair is not None and len(pair) == 2 for pair in known):
            start = m.path
            for (guard, _), pair in zip(pairs.items, known, strict=True):
                m.path = start & guard
                if pair and m.path:
                    store(m, mapping, pair[0], pair[1])
            m.path = start
            return
    # Unknown entries may replace the constants that are there.
    for key, entry in list(mapping.entries.items()):
        if isinstance(entry[1], Const) and not (type(other) is Mapping and key in other.entries):
            m.put(mapping.entries, key, attributes.part(mapping, (key,), node), mapping.born)
    if isinstance(other, Object) and other.role is not None:
        store(m, mapping, Object(node), m.library.element(other, node) or other)
    elif type(other) is not Mapping:
        escapes.escape(m, other, None)
    m.change(mapping, "is_open", True)


def note_removal(m: Machine, container: Value, node: ast.AST) -> None:
    """Only an exact walk asks whether a state dict still has all its keys."""
    if m.is_exact and isinstance(container, Object) and container.role is not None:
        m.emit(Stored(NONE, container, None), node)


def remove(m: Machine, container: Value, index: Value) -> None:
    if type(container) is Sequence and m.is_exact:
        shuffle(m, container)  # any item may now be the first or the last
    elif type(container) is Sequence:
        gone = m.space.fresh(AtomKind.DOUBTFUL)
        m.change(container, "items", [(guard & ~gone, item) for guard, item in container.items])
        m.change(container, "exact", False)
    elif type(container) is Mapping:
        key = constant(index, index)
        if key in container.entries:
            m.change(container, "entries", {k: v for k, v in container.entries.items() if k != key})
        if not container.born.implies(m.path) or not isinstance(index, Const):
            m.change(container, "is_open", True)


def pairs_of(m: Machine, mapping: Mapping, node: ast.AST, view: str) -> Sequence:
    """The `keys`, `values` or `items` of a dict."""
    result = m.sequence(node, "list", [], exact=not mapping.is_open)
    found: list[tuple[Guard, Value]] = []

    def include(guard: Guard, key: Value, value: Value) -> None:
        found.append(
            (guard, {"keys": key, "values": value}.get(view) or m.sequence(node, "tuple", [key, value]))
        )

    for key, entry in mapping.entries.items():
        options = visible(entry, m.path)
        if options:
            result.exact &= not isinstance(key, Value)
            present = entry[0] if entry[2] is None else TRUE
            include(present, key if isinstance(key, Value) else Const(key), m.merge(options))
    if mapping.is_open:
        include(TRUE, Object(node), Object(node))
    result.items, result.operator, result.operands = found, view, (mapping,)
    return result


def call_method(m: Machine, receiver: Value, name: str, call: Call) -> Value:
    if type(receiver) is Sequence:
        receiver.counted = None
        return _list_method(m, receiver, name, call)
    if type(receiver) is Mapping:
        return _dict_method(m, receiver, name, call)
    return _string_method(m, receiver, name, call)


def _list_method(m: Machine, sequence: Sequence, name: str, call: Call) -> Value:
    node, args = call.node, call.args
    if name in ("append", "add", "appendleft", "insert") and args:
        if type(args[-1]) is not Const:
            m.emit(Stored(args[-1], sequence, None), node)
        if name == "insert" and _inserts_in_order(m, sequence, args[0], args[-1]):
            return NONE
        at_front = name == "appendleft" or (name == "insert" and constant(args[0]) == 0)
        add(m, sequence, args[-1], front=at_front)
        if name == "insert" and not at_front:
            shuffle(m, sequence)
    elif name in ("extend", "update") and args:
        extend(m, sequence, args[0], node)
    elif name == "copy":
        return loops.collect(m, sequence, node)
    elif name in ("pop", "popleft"):
        index = args[0] if args else Const(-1 if name == "pop" else 0)
        taken, known = items.of_sequence(m, sequence, index, node), sequence.plain()
        certain = sequence.born.implies(m.path) and not m.repeats_since(sequence.iteration)
        if known and certain and constant(index) in (0, -1):
            m.change(sequence, "items", sequence.items[1:] if constant(index) == 0 else sequence.items[:-1])
        else:
            remove(m, sequence, index)
        return taken
    elif name == "clear":
        m.emit(Stored(NONE, sequence, "clear"), node)
        m.change(
            sequence, "items", [(guard & ~m.path, item) for guard, item in sequence.items if guard & ~m.path]
        )
    elif name == "reverse" and sequence.born.implies(m.path):
        m.change(sequence, "items", sequence.items[::-1])
    elif name in ("remove", "discard"):
        remove(m, sequence, NONE)
    elif name in ("sort", "reverse"):
        shuffle(m, sequence)
    else:
        return Object(node)
    return NONE


def _inserts_in_order(m: Machine, sequence: Sequence, index: Value, value: Value) -> bool:
    """False, and nothing is done, unless the list and the place are the same on every path."""
    position, known = constant(index), sequence.plain()
    is_certain = sequence.born.implies(m.path) and not m.repeats_since(sequence.iteration)
    if type(position) is not int or known is None or not is_certain or len(known) >= m.room.items:
        return False
    known.insert(position, value)
    m.change(sequence, "items", [(TRUE, each) for each in known])
    return True


def shuffle(m: Machine, sequence: Sequence) -> None:
    m.change(sequence, "items", in_any_order(m, sequence.items))
    m.change(sequence, "exact", False)


def in_any_order(m: Machine, entries: Options[Value]) -> list[tuple[Guard, Value]]:
    """Nothing may then rest on which item follows which."""
    return [(guard & m.space.fresh(AtomKind.DOUBTFUL), item) for guard, item in entries]


def _dict_method(m: Machine, mapping: Mapping, name: str, call: Call) -> Value:
    node, args = call.node, call.args
    if name.removeprefix("iter") in ("keys", "values", "items"):
        return pairs_of(m, mapping, node, name.removeprefix("iter"))
    if name in ("pop", "popitem", "clear"):
        note_removal(m, mapping, node)
    if name in ("get", "pop", "setdefault") and args:
        key = args[0]
        found = items.of_mapping(m, mapping, key, node)
        if found is None:
            unsure = mapping.is_open or not isinstance(key, Const)
            found = attributes.part(mapping, (constant(key, key),), node) if unsure else call.get(1) or NONE
            if name == "setdefault":
                found = found if mapping.is_open else call.get(1) or NONE
                store(m, mapping, key, found)
        elif name == "pop":
            remove(m, mapping, key)
        return found
    if name == "update":
        for other in args:
            m.emit(Stored(other, mapping, None), node)
            update(m, mapping, other, node)
        for keyword, value in call.keywords.items():
            store(m, mapping, Const(keyword), value)
        if call.open_keywords:
            m.change(mapping, "is_open", True)
        return NONE
    if name == "copy":
        twin = new_mapping(m, node)
        update(m, twin, mapping, node)
        return twin
    m.change(mapping, "is_open", True)
    return Object(node)


def _string_method(m: Machine, text: Value, name: str, call: Call) -> Value:
    operands = [text, *call.args]
    if isinstance(text, Const) and isinstance(text.value, str) and not call.keywords:
        plain = [constant(argument, ...) for argument in call.args]
        simple_format = (
            name == "format" and ":" not in text.value and "{0." not in text.value and "{." not in text.value
        )
        if ... not in plain and (name in _PURE_STRING_METHODS or simple_format):
            try:
                result = getattr(str(text.value), name)(*plain)
            except (TypeError, ValueError, LookupError, AttributeError):
                return Object(call.node)
            if isinstance(result, (list, tuple)):
                return m.sequence(call.node, "list", [operators.folded(part, operands) for part in result])
            if not isinstance(result, str) or len(result) <= budgets.STRING_LENGTH:
                return operators.folded(result, operands)
    is_text = name in ("format", "join", "lower", "upper", "strip", "replace")
    return operators.derived(name, operands, call.node, "str" if is_text else "")
