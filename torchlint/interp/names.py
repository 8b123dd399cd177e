"""Variables and imports. Another file's statements run only when one of their names is asked for."""

from __future__ import annotations

import ast
import builtins
import os
from typing import TYPE_CHECKING

from torchlint.interp import budgets, calls, escapes, forgetting, inspection, machine, statements
from torchlint.model.core.facts import Entry
from torchlint.model.core.guards import FALSE, TRUE, AtomKind
from torchlint.model.core.values import (
    Class,
    Const,
    External,
    Function,
    Lazy,
    Mapping,
    Object,
    Scope,
    Sequence,
    Unit,
    Value,
)
from torchlint.project.imports import ProjectModule
from torchlint.syntax.mentions import mentions

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_BUILTINS = frozenset(dir(builtins)) | {"xrange", "exit", "quit", "unicode", "long"}


def load(m: Machine, name: str, node: ast.AST) -> Value:
    scope = m.frame.scope
    while scope.parent is not None:
        entry = scope.names.get(name)
        if entry is not None:
            if entry[0] is TRUE:
                known: Value = entry[1]
                return known
            if m.iteration is not None:
                _leave_unbound_paths(m, entry)
            if (value := m.read(entry)) is not None:
                return value
            return Object(node)
        scope = scope.parent
    entry = scope.names.get(name)
    if entry is not None and entry[0] is TRUE and scope.unit is m.unit:
        found: Value = entry[1]
        return found.force() if type(found) is Lazy else found
    return lookup(m, scope.unit, name) or _unbound(m, scope.unit, name, node)


def _leave_unbound_paths(m: Machine, entry: Entry) -> None:
    """Where no arm of `if ... elif ...` ran, the read raises. A later pass must not find a value there."""
    if m.in_later_pass or entry[0] is m.path:
        return
    bound = FALSE
    older: Entry | None = entry
    while older is not None and bound is not TRUE:
        bound, older = bound | older[0].given(m.path), older[2]
    if bound.order and all(atom.kind is AtomKind.FREE for atom in bound.atoms) and bound.meets(m.path):
        m.path &= bound


def bind(m: Machine, name: str, value: Value) -> None:
    scope = m.frame.scope
    if scope.outer_names is not None:
        scope = scope.outer_names.get(name, scope)
    if scope.epoch != m.epoch:
        m.put(scope.names, name, value, scope.born)
    elif m.path is scope.born:
        scope.names[name] = (TRUE, value, None)
    else:
        scope.names[name] = m.layered(scope.names.get(name), value, forgetting.lost_value)


def is_local(m: Machine, name: str) -> bool:
    """Whether binding the name here makes neither a global nor an attribute of a class."""
    scope = m.frame.scope
    if scope.outer_names is not None:
        scope = scope.outer_names.get(name, scope)
    return scope.parent is not None and type(scope) is Scope


def declare_outer(m: Machine, node: ast.Global | ast.Nonlocal) -> None:
    scope = m.frame.scope
    if scope.outer_names is None:
        scope.outer_names = {}
    for name in node.names:
        outer: Scope | None = scope.unit.scope if isinstance(node, ast.Global) else scope.parent
        while outer is not None and outer.parent is not None and name not in outer.names:
            outer = outer.parent
        scope.outer_names[name] = outer or scope


def external(m: Machine, name: str) -> Value:
    value = m.externals.get(name)
    if value is None:
        known = m.library.external(name)
        if isinstance(known, Value):
            value = known
        elif known != name:
            value = external(m, known)
        else:
            value = External(name)
            value.is_option = True
        m.externals[name] = value
    return value


def lookup(m: Machine, unit: Unit, name: str) -> Value | None:
    """A global variable of a project module."""
    if unit is not m.unit and name not in unit.asked:
        unit.asked.add(name)
        _run_binders(m, unit, name)
    entry = unit.scope.names.get(name)
    if entry is not None:
        value = entry[1] if entry[0] is TRUE else m.read(entry)
        return value.force() if type(value) is Lazy else value
    if name.startswith("_") or name in _BUILTINS or f"*{name}" in unit.asked:
        return None
    if unit is not m.unit and "*" not in unit.asked:
        unit.asked.add("*")
        _run_binders(m, unit, "*")
    unit.asked.add(f"*{name}")  # star imports can form cycles
    try:
        for star in reversed(unit.stars):
            origin = star.force() if type(star) is Lazy else star
            found = (lookup(m, origin, name) or _listed(m, origin, name)) if type(origin) is Unit else None
            if found is not None:
                unit.scope.names[name] = (TRUE, found, None)
                return found
    finally:
        unit.asked.discard(f"*{name}")
    return None


def _listed(m: Machine, package: Unit, name: str) -> Unit | None:
    """A star import also imports the files that `__all__` names. A computed one is taken to name all."""
    source = package.source
    if source is None or package.location is None or package.location.directory is None:
        return None
    lists = inspection.binders(source.tree, source).get("__all__", ())
    if not any(name in mentions(source, each).strings for each in lists):
        if not (m.takes_settings and lists_its_files(package)):
            return None
        m.sight.rests_on_settings = True
    child = m.imports.child(package.location, name)
    return unit_at(m, child) if child is not None else None


def lists_its_files(package: Unit) -> bool:
    source = package.source
    return bool(source and source.named(["__all__"]) and source.calls_to(["glob", "listdir", "iter_modules"]))


def member(m: Machine, origin: Value, name: str) -> Value:
    """What `from origin import name` gives."""
    if type(origin) is External:
        return external(m, f"{origin.name}.{name}")
    if type(origin) is Unit:
        found = find_member(m, origin, name) or _made_on_demand(m, origin, name)
        return found or _unbound(m, origin, name, None)
    return _named(name, None)


def _made_on_demand(m: Machine, unit: Unit, name: str) -> Value | None:
    """By the module's own `__getattr__`, as in a package that imports its parts lazily."""
    if not (m.may_guess and m.trains) or unit.source is None or f".{name}" in unit.asked:
        return None
    unit.asked.add(f".{name}")
    if type(getter := lookup(m, unit, "__getattr__")) is not Function:
        return None
    with m.at_import(machine.Frame(unit.source, unit.scope, None, m.frame), m.room.import_steps):
        found = calls.call_with(m, getter, [Const(name)], getter.definition)
    if not isinstance(found, (Class, Function, Unit)):
        return None
    m.sight.rests_on_settings = True
    unit.scope.names[name] = (TRUE, found, None)
    return found


def find_member(m: Machine, unit: Unit, name: str) -> Value | None:
    entry = unit.scope.names.get(name)
    found = lookup(m, unit, name)
    # `from . import name` in a package asks the package for the very name that it is binding.
    if found is None or (type(found) is Object and (entry is None or type(entry[1]) is Lazy)):
        child = m.imports.child(unit.location, name) if unit.location else None
        found = unit_at(m, child) if child is not None else found
    return found


def star_imports(m: Machine, unit: Unit) -> list[Value]:
    if unit is not m.unit and "*" not in unit.asked:
        unit.asked.add("*")
        _run_binders(m, unit, "*")
    return [star.force() if type(star) is Lazy else star for star in unit.stars]


def run_import(m: Machine, node: ast.Import) -> None:
    for alias in node.names:
        dotted = alias.name if alias.asname else alias.name.partition(".")[0]
        _bind_import(m, alias.asname or dotted, module(m, dotted, 0))


def run_import_from(m: Machine, node: ast.ImportFrom) -> None:
    origin = module(m, node.module or "", node.level)
    for alias in node.names:
        if alias.name == "*":
            m.frame.scope.unit.stars.append(origin)
        elif (own := _own_definition(m, node, alias.name)) is not None:
            bind(m, alias.asname or alias.name, own)
        else:
            imported = Lazy(lambda name=alias.name: member(m, origin.force(), name))  # type: ignore[misc]
            _bind_import(m, alias.asname or alias.name, imported)


def _own_definition(m: Machine, node: ast.ImportFrom, name: str) -> Value | None:
    """A script imports from itself, so that what it pickles has a module's name."""
    entry = m.frame.scope.unit.scope.names.get(name)
    is_own = os.path.basename(m.frame.source.path) == f"{node.module}.py" and not node.level
    return entry[1] if is_own and entry is not None and isinstance(entry[1], (Class, Function)) else None


def _bind_import(m: Machine, name: str, value: Lazy) -> None:
    scope = m.frame.scope
    if scope.parent is None and (name not in scope.names or m.path is TRUE):
        # On the paths that skip the import, nothing can use the name.
        scope.names[name] = (TRUE, value, None)
    else:
        bind(m, name, value.force())


def module(m: Machine, dotted: str, level: int) -> Lazy:
    importer = m.frame.source

    def resolve() -> Value:
        if level:
            found = m.imports.relative(level, importer)
            for part in dotted.split(".") if dotted else ():
                found = found and m.imports.child(found, part)
            return unit_at(m, found) if found else external(m, f"?.{dotted}")
        found = None if m.library.owns(dotted.partition(".")[0]) else m.imports.absolute(dotted, importer)
        return unit_at(m, found) if found else external(m, dotted)

    return Lazy(resolve)


def unit_at(m: Machine, location: ProjectModule) -> Unit:
    key = location.file or location.directory
    if key not in m.units:
        source = m.imports.source(location) if len(m.units) < budgets.IMPORTED_FILES else None
        if source is m.source:
            m.unit.location = location
        m.units[key] = m.unit if source is m.source else Unit(source, location)
        if source is not None:
            m.space.sources.append(source)
            m.sight.imported.append(source)
            m.library.imported(source)
        elif location.file is not None and len(m.units) <= budgets.IMPORTED_FILES:
            m.sight.unreadable.append(os.path.basename(location.file))
    return m.units[key]


def _named(name: str, node: ast.AST | None) -> Object:
    unknown = Object(node)
    unknown.hint, unknown.is_option = name, True
    return unknown


def _unbound(m: Machine, unit: Unit, name: str, node: ast.AST | None) -> Value:
    value: Value
    if name == "__name__":
        return Const("__main__" if unit is m.unit else "")
    if name == "__file__" and unit.source is not None and (file := m.imports.file_of(unit.source)):
        value = _named(name, node)
        value.given = ((TRUE, file),)
        unit.scope.names[name] = (TRUE, value, None)
        return value
    if name in _BUILTINS and node is not None:
        value = external(m, f"builtins.{name}")
    else:
        stars = [star.force() if type(star) is Lazy else star for star in unit.stars]
        dotted = m.library.unbound(name, [star.name for star in stars if type(star) is External])
        value = external(m, dotted) if dotted else _named(name, node)
    if name not in unit.scope.names:
        unit.scope.names[name] = (TRUE, value, None)
    return value


def _run_binders(m: Machine, unit: Unit, name: str) -> None:
    source = unit.source
    if source is None:
        return
    if name in inspection.rebound_globals(source.tree, source):
        unit.scope.names[name] = (TRUE, _named(name, None), None)
        return
    pending = [s for s in inspection.binders(source.tree, source).get(name, ()) if s not in unit.executed]
    if not pending:
        return
    # One name may be sought in hundreds of packages, whose lazy set-up stands beside their star imports.
    steps = 0 if name == "*" else m.room.import_steps
    with m.at_import(machine.Frame(source, unit.scope, None, m.frame), steps):
        for statement in pending:
            if statement not in unit.executed:
                unit.executed.add(statement)
                m.path = TRUE
                statements.execute(m, [statement])
        m.path = TRUE
        entry = unit.scope.names.get(name)
        if entry is None or isinstance(entry[1], (Function, Class, Lazy)):
            return
        if m.takes_settings and entry[1].role is not None and len(list(source.named([name]))) == 1:
            m.sight.rests_on_settings = True  # nothing else in its file speaks of it
        else:
            _unsettle(m, entry[1])


def _unsettle(m: Machine, value: Value) -> None:
    """The statements that we skipped may have changed a global object."""
    if isinstance(value, Object) and value.cls is not None and value.role is None and value.attributes:
        # An empty dict stays, and is open from now on: it may be a registry's.
        kept = [key for key, entry in value.attributes.items() if getattr(entry[1], "entries", None) == {}]
        for key in kept:
            escapes.escape(m, value.attributes[key][1], None)
        forgetting.forget_plain_attributes(
            m, value, [key for key in value.attributes if isinstance(key, str) and key not in kept]
        )
    if value.role is not None or isinstance(value, (Sequence, Mapping)) or getattr(value, "latent", None):
        escapes.escape(m, value, None)
