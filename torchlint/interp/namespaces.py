"""Reaching variables and modules by name: `getattr`, `vars`, `globals`, `locals` and `importlib`."""

from __future__ import annotations

import ast
import re
import sys
from functools import partial
from typing import TYPE_CHECKING

from torchlint.interp import (
    attributes,
    budgets,
    containers,
    inspection,
    items,
    names,
    operators,
    picks,
)
from torchlint.model.core.guards import TRUE
from torchlint.model.core.settings import ANY, Default, readings
from torchlint.model.core.values import (
    NONE,
    Call,
    Class,
    Const,
    External,
    Function,
    Mapping,
    Object,
    Sequence,
    Unit,
    Value,
    constant,
)
from torchlint.project import closure
from torchlint.syntax.calls import last_name
from torchlint.syntax.mentions import mentions

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine
    from torchlint.syntax.source import Source


def view_of(holder: Object, node: ast.AST) -> Object:
    """Its `__dict__`, whose items are its attributes."""
    view = operators.derived("vars", [holder], node)
    view.is_option = True
    return view


def attribute(m: Machine, holder: Value, name: Value, node: ast.AST) -> Value | None:
    """The one that `name` names, as far as constants, settings or the module's contents tell."""
    if isinstance(text := constant(name), str):
        is_absent = type(holder) is External and not text.isidentifier()
        return None if is_absent else attributes.read(m, holder, text, node)
    if type(holder) is Unit:
        if holder.source is not None and m.library.holds_models(holder.source.path):
            name = picks.naming_any_model(name, node)
        return picks.pick(m, name, node, partial(offered_by, m, holder), partial(defined, m, holder))
    if type(holder) is External:
        typical = partial(m.library.typical_members, holder.name)
        return picks.pick(m, name, node, typical, lambda one: attribute(m, holder, Const(one), node))
    if isinstance(holder, Object) and holder.cls is not None:
        picked = picks.pick(m, name, node, list, lambda one: attributes.stored(m, holder, one, node))
        return picked or numbered(m, holder, readings(name)[0][1], name, node)
    return None


def numbered(m: Machine, holder: Object, pattern: object, name: Value, node: ast.AST) -> Value | None:
    """Any of the layers, or lists of them, that are stored under such a name as `f"block{i}"`."""
    if not m.may_guess or not isinstance(pattern, str) or not pattern.strip(ANY):
        return None
    fitting = re.compile(f"(\\d+|{ANY})".join(map(re.escape, pattern.split(ANY))))
    entries = (holder.attributes or {}).items()
    named = ((readings(key)[0][1] if isinstance(key, Value) else key, entry) for key, entry in entries)
    stored = (m.read(entry) for key, entry in named if fitting.fullmatch(str(key)))
    layers = [each for each in stored if each and (m.library.is_layer(each) or type(each) is Sequence)]
    if not layers:
        return None
    m.sight.rests_on_settings = True
    return items.of_sequence(m, m.sequence(node, "list", layers), name, node)


def defined(m: Machine, unit: Unit, name: str) -> Value | None:
    found = names.find_member(m, unit, name) if name.isidentifier() else None
    return None if type(found) is Object and found.is_option else found


def offered_by(m: Machine, unit: Unit, seen: set[Unit] | None = None) -> list[str]:
    """The classes, functions and modules that a module has for others, without its own building blocks."""
    source, seen = unit.source, set() if seen is None else seen
    if source is None or unit in seen or len(seen) >= budgets.CANDIDATES:
        return []
    seen.add(unit)
    listed = names.lookup(m, unit, "__all__")
    exported = [constant(item) for _, item in getattr(listed, "items", ())]
    found, bound = [], inspection.binders(source.tree, source)
    for name, statements in bound.items():
        is_own = any(isinstance(each, (ast.ClassDef, ast.FunctionDef)) for each in statements)
        is_made = isinstance(getattr(statements[-1], "value", None), ast.Call)
        if not is_own and (is_made or name in sys.stdlib_module_names):
            continue  # no candidate, and each would take a walk of its own to work out
        is_block = _is_a_building_block(source, name, statements[-1])
        # What a command line runs is no part for the program to pick.
        is_command = any(
            last_name(getattr(each, "func", each)) in ("command", "group", "main")
            for each in getattr(statements[-1], "decorator_list", [])
        )
        is_offered = name in exported if exported else not (name[0] in "_*" or is_block or is_command)
        if is_offered and (is_own or isinstance(names.lookup(m, unit, name), (Class, Function, Unit))):
            found.append(name)
    found.sort(key=lambda name: type(bound[name][-1]) is not ast.ClassDef)  # room may be short
    for star in names.star_imports(m, unit):
        found += offered_by(m, star, seen) if type(star) is Unit else []
    return found


def _is_a_building_block(source: Source, name: str, binder: ast.stmt) -> bool:
    """The file's own functions use it, or it was imported for the file's own classes to build on."""
    named = (each for each in source.named([name]) if type(each) is ast.Name)
    return any(
        source.body_around(use) is not source.tree
        or type(binder) is ast.Import
        or (type(binder) is ast.ImportFrom and type(source.parent(use)) is ast.ClassDef)
        for use in named
        if binder not in source.ancestors(use)
    )


def any_name_in(m: Machine, node: ast.AST, module: Value) -> Value:
    """`dir(module)`, which a script searches for the class that a setting names."""
    return m.sequence(node, "list", [picks.left_to_the_user(module, node)], exact=False)


def members_of(m: Machine, holder: Value, node: ast.AST) -> Value | None:
    """What another file of the project offers, as pairs of a name and a value."""
    if type(holder) is not Unit or holder is m.unit or not m.takes_settings:
        return None
    m.sight.rests_on_settings = True
    members = ([Const(each), names.member(m, holder, each)] for each in offered_by(m, holder))
    return m.sequence(node, "list", [m.sequence(node, "tuple", pair) for pair in members])


def call_method(m: Machine, view: Object, name: str, call: Call) -> Value | None:
    holder = view.operands[0]
    if name == "get" and call.args:
        return attribute(m, holder, call.args[0], call.node)
    if name == "items":
        return members_of(m, holder, call.node)
    if name != "update" or not isinstance(holder, Object):
        return None
    given = containers.new_mapping(m, call.node)
    containers.call_method(m, given, name, call)
    if given.is_open:
        open_to_overrides(m, holder)
    for key, entry in given.entries.items():
        if isinstance(key, str) and (value := m.read(entry)) is not None:
            attributes.write(m, holder, key, value, call.node)
    return NONE if not given.is_open else None


def open_to_overrides(m: Machine, holder: Value) -> None:
    """After `exec`, or `update` and `setattr` with unknown names, the constants are only defaults."""
    own = getattr(holder, "attributes", None) if not m.is_exact else None  # that walk would take the defaults
    table = holder.scope.names if type(holder) is Unit else own or {}
    for name, entry in list(table.items()):
        if type(entry[1]) is Const and entry[2] is None and isinstance(name, str):
            options = Object()
            options.given = ((TRUE, {name: Default(entry[1].value)}),)
            m.put(table, name, attributes.part(options, name, m.frame.source.tree), TRUE)


def local_variables(m: Machine, node: ast.AST) -> Value:
    scope = m.frame.scope
    if scope.parent is None:
        return view_of(scope.unit, node)
    made: Mapping = containers.new_mapping(m, node)
    made.entries = dict(scope.names)
    return made


def import_by_name(m: Machine, name: Value, package: Value | None, node: ast.AST) -> Value | None:
    def find(dotted: str) -> Value | None:
        level = len(dotted) - len(dotted.lstrip("."))
        if level == 1 and isinstance(constant(package), str) and constant(package) not in ("", "__main__"):
            dotted, level = constant(package) + dotted, 0
        if not all(part.isidentifier() for part in dotted[level:].split(".")):
            return None
        return names.module(m, dotted[level:], level).force()

    def offered() -> list[str]:
        found = []
        for _, text in readings(name):
            parent, dot, _ = str(text).partition(ANY)[0].rpartition(".")
            rest = str(text).rpartition(ANY)[2].partition(".")[2]
            holder = find(parent) if parent else None
            location = holder.location if type(holder) is Unit else None
            if dot and not parent:
                location = m.imports.relative(1, m.frame.source)
            if location is None:
                continue
            children = list(closure.submodules(m.imports, location))
            if str(text).endswith(f".{ANY}"):
                children += closure.modules_in_folders(m.imports, location)
            # A package that imports its files by itself says which: `if name.endswith("_model.py")`.
            strings = mentions(m.frame.source).strings
            endings = tuple(each[:-3] for each in strings if each.startswith("_") and each.endswith(".py"))
            chosen = [child for child in children if child.endswith(endings)] or children
            found += [f"{parent}.{child}.{rest}".rstrip(".") for child in chosen]
        return found

    def candidate(dotted: str) -> Value | None:
        """A default may name a file that its package no longer has."""
        found, parent = find(dotted), dotted.rpartition(".")[0]
        return None if type(found) is not Unit and parent and type(find(parent)) is Unit else found

    if isinstance(constant(name), str):
        return find(constant(name))
    return picks.pick(m, name, node, offered, candidate)


def loaded_module(m: Machine, name: Value, node: ast.AST) -> Value | None:
    """`sys.modules[name]`."""
    if constant(name) in ("", "__main__"):
        return m.frame.scope.unit if m.takes_settings else None
    found = import_by_name(m, name, None, node) if m.takes_settings else None
    m.sight.rests_on_settings |= found is not None
    return found


def locate(m: Machine, path: Value, node: ast.AST) -> Value | None:
    """What a name such as `models.vit.ViT` stands for, as a constant or a setting gives it."""
    find = partial(_at_dotted_name, m, node=node)
    return find(text) if isinstance(text := constant(path), str) else picks.pick(m, path, node, list, find)


def _at_dotted_name(m: Machine, dotted: str, node: ast.AST) -> Value | None:
    first, *rest = dotted.split(".")
    if not rest or not all(map(str.isidentifier, (first, *rest))):
        return None
    for split in reversed(range(len(rest))):
        found = names.module(m, ".".join((first, *rest[:split])), 0).force()
        if type(found) is Unit:
            break
    for name in rest[split:]:
        found = attributes.read(m, found, name, node)
    return found
