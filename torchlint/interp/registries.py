"""Tables that imports fill. Their statements run when something is first looked up in them."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import TYPE_CHECKING

from torchlint.interp import budgets, decorators, inspection, machine, names, statements, subclasses
from torchlint.model.core.guards import TRUE
from torchlint.model.core.settings import ANY, readings
from torchlint.model.core.values import Class, Function, Mapping, Unit, Value
from torchlint.project.outlines import registrars_of
from torchlint.syntax.mentions import mentions
from torchlint.syntax.source import Source

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)


def fill(m: Machine, table: Mapping, key: Value) -> None:
    """Run the registrations that may put `key` into the table."""
    if not m.takes_settings or not m.trains or m.is_registering or table.site is None:
        return
    if _is_adding(m.frame):
        return
    if table not in m.registrations:
        m.registrations[table] = list(_registrations(m, table))
    pending = m.registrations[table]
    wanted = {str(text).lower() for _, text in readings(key)}
    named = [each for each in pending if not wanted.isdisjoint(_names_in(*each))]
    if not named or any(ANY in text for text in wanted):
        named += [each for each in pending if each not in named]
    m.is_registering = True
    for unit, statement in named[: budgets.CANDIDATES * 2]:
        if statement not in m.registered:
            m.registered.add(statement)
            m.sight.rests_on_settings = True
            _register(m, unit, statement)
    m.is_registering = False


def _is_adding(frame: machine.Frame | None) -> bool:
    """What registers an entry asks only whether its name is taken."""
    while frame is not None and "register" not in getattr(frame.function, "name", ""):
        frame = frame.caller
    return frame is not None


def _registrations(m: Machine, table: Mapping) -> Iterator[tuple[Unit, ast.stmt]]:
    assert table.site is not None
    *_, home = table.site.stack()
    if home.source is m.source or home.body is not home.source.tree:
        return  # the checked file's own statements have run
    top = next(
        node for node in (home.node, *home.source.ancestors(home.node)) if node in home.source.tree.body
    )
    registrars = _registrars(home.source, top)
    if not registrars:
        return
    unit = next((each for each in m.units.values() if each.source is home.source), None)
    yield from (
        (each.scope.unit, each.definition) for each in (subclasses.announced_to(m, unit) if unit else ())
    )
    is_shared = m.library.is_registry(registrars) or _stores_a_parameter(table.site.source)
    if not is_shared:  # only the table's own file may have more entries for it
        stores = filter(_stores, home.source.tree.body)
        yield from ((unit, each) for each in stores if unit and registrars & registrars_of(home.source, each))
        return
    yield from statements_with(m, registrars)


def _stores(statement: ast.stmt) -> bool:
    match statement:
        case ast.For(body=body):
            return any(map(_stores, body))
        case ast.Assign() | ast.Expr(ast.Call(ast.Attribute(attr="update"))):
            return True
    return False


def statements_with(m: Machine, registrars: set[str]) -> Iterator[tuple[Unit, ast.stmt]]:
    """The statements that may register through these names, in the file and all that it imports."""
    others = [names.unit_at(m, each) for each, outline in m.closure if registrars & outline.registrars]
    for unit in (m.unit, *others):
        if (source := unit.source) is not None:
            yield from ((unit, each) for each in source.tree.body if registrars & registrars_of(source, each))


def _registrars(source: Source, top: ast.AST) -> set[str]:
    """The names that a statement binds, and those of its file that lead to them."""
    bound = inspection.binders(source.tree, source)
    found = {name for name, binders in bound.items() if top in binders}
    for _ in range(2):
        found |= {name for name, binders in bound.items() if found & mentions(source, binders[-1]).names}
    return found


def _stores_a_parameter(source: Source) -> bool:
    """As `TABLE[name] = cls` does in a decorator."""
    return any(
        isinstance(store.targets[0], ast.Subscript)
        and isinstance(store.value, ast.Name)
        and any(isinstance(binder, ast.arg) for binder in source.binders(store.value.id, store.value))
        for store in source.nodes(ast.Assign)
    )


def _names_in(unit: Unit, statement: ast.stmt) -> set[str]:
    assert unit.source is not None
    parts = statement.decorator_list if isinstance(statement, _DEFINITIONS) else [statement]
    words = {word for part in parts for word in mentions(unit.source, part).words}
    return {word.lower() for word in (*words, getattr(statement, "name", ""))}


def _register(m: Machine, unit: Unit, statement: ast.stmt) -> None:
    assert unit.source is not None
    defined = names.lookup(m, unit, statement.name) if isinstance(statement, _DEFINITIONS) else None
    if type(defined) is Function:
        decorators.decorated(m, defined)
        return
    with m.at_import(machine.Frame(unit.source, unit.scope, None, m.frame), m.room.import_steps):
        if type(defined) is Class:
            subclasses.announce(m, defined)
            decorators.decorate_class(m, defined)
        elif unit is not m.unit and not isinstance(statement, _DEFINITIONS):
            statements.execute(m, [statement])
        m.path = TRUE
