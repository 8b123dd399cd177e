"""Binding values to names, attributes and items."""

from __future__ import annotations

import ast
from typing import TYPE_CHECKING

from torchlint.interp import (
    attributes,
    containers,
    expressions,
    inspection,
    items,
    loops,
    names,
    operators,
    type_hints,
)
from torchlint.model.core.events import Stored
from torchlint.model.core.guards import FALSE
from torchlint.model.core.values import NONE, Choice, Const, Object, Sequence, Value
from torchlint.syntax.mentions import same_code

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


def run_assign(m: Machine, node: ast.Assign) -> None:
    value = expressions.evaluate(m, node.value)
    if type(value) is Const and m.iteration is not None and _updates_itself(node):
        value = _widened(m, value, node)
    is_unknown = type(value) is Object and value.call is not None and not value.label
    is_given = type(value) is Object and value.is_parameter and isinstance(node.targets[0], ast.Attribute)
    if (is_unknown or is_given) and (declared := inspection.declared_type(node, m.frame.source)):
        value = type_hints.applied(m, value, declared, m.frame.scope, is_new=True)
    if m.path is not FALSE:
        for target in node.targets:
            assign(m, target, value)


@inspection.kept_with_node
def _updates_itself(node: ast.Assign) -> bool:
    return isinstance(node.value, ast.BinOp) and same_code(node.value.left, node.targets[0])


def run_annotated(m: Machine, node: ast.AnnAssign) -> None:
    if node.value is not None:
        value = expressions.evaluate(m, node.value)
        is_new = not getattr(value, "label", "")
        assign(m, node.target, type_hints.applied(m, value, node.annotation, m.frame.scope, is_new))


def run_augmented(m: Machine, node: ast.AugAssign) -> None:
    target = node.target
    holder: Value = NONE
    index: Value = NONE
    if isinstance(target, ast.Attribute):
        holder = expressions.evaluate(m, target.value)
        old = attributes.read(m, holder, target.attr, target)
    elif isinstance(target, ast.Subscript):
        holder, index = expressions.evaluate(m, target.value), expressions.evaluate(m, target.slice)
        old = items.read(m, holder, index, target)
    else:
        old = names.load(m, target.id, target)
    if m.frame.source is m.source:
        m.seen[target].append(old)
    other = expressions.evaluate(m, node.value)
    operator = type(node.op).__name__

    def update(current: Value) -> Value:
        if type(current) is Sequence and current.kind == "list" and operator == "Add":
            containers.extend(m, current, other, node)
            return current
        if isinstance(current, Object):
            own = operators.overloaded(m, operator, current, other, node, "i")
            written = own or m.library.operate_in_place(operator, current, other, node)
            if written is not None:
                return written
        return _widened(m, operators.binary(m, operator, current, other, node), node)

    if type(old) is Choice and not any(o.role or type(o) is Sequence for _, o in old.options):
        new = operators.binary(m, operator, old, other, node)
    else:
        new = m.fork(old, update)
    # Storing an object back where it came from changes nothing, and must not count as a second write.
    if new is old or (type(old) is Choice and _same_objects(old, new)):
        if isinstance(old, Object) and old.role is not None and m.frame.source is m.source:
            where = holder if isinstance(holder, Object) else None
            m.emit(Stored(old, where, getattr(target, "id", getattr(target, "attr", None))), target)
    elif isinstance(target, ast.Attribute):
        attributes.write(m, holder, target.attr, new, target)
    elif isinstance(target, ast.Subscript):
        items.write(m, holder, index, new, target)
    else:
        assign(m, target, new)


def _same_objects(old: Choice, new: Value) -> bool:
    before = {option for _, option in old.options}
    return type(new) is Choice and all(option in before for _, option in new.options)


def _widened(m: Machine, value: Value, node: ast.AST) -> Value:
    """A count that a loop keeps by hand can be any number."""
    if isinstance(value, Const) and isinstance(value.value, (int, float)) and m.repeats_since(None):
        number = Object(node)
        number.builtin, number.operator = "number", "count"
        return number
    return value


def run_delete(m: Machine, node: ast.Delete) -> None:
    _delete(m, node.targets)


def _delete(m: Machine, targets: list[ast.expr]) -> None:
    for target in targets:
        if isinstance(target, ast.Name):
            names.bind(m, target.id, Object(target))
        elif isinstance(target, (ast.Tuple, ast.List)):
            _delete(m, target.elts)
        elif isinstance(target, ast.Subscript):
            holder, index = expressions.evaluate(m, target.value), expressions.evaluate(m, target.slice)
            for _, option in m.options(holder):
                containers.note_removal(m, option, target)
                held = m.library.elements(option, target) if m.is_exact and type(option) is Object else None
                containers.remove(m, held or option, index)
        elif isinstance(target, ast.Attribute):
            attributes.write(m, expressions.evaluate(m, target.value), target.attr, Object(target), target)


def assign(m: Machine, target: ast.expr, value: Value) -> None:
    if isinstance(target, ast.Name):
        if type(value) is not Const:
            if isinstance(value, Object) and (not value.hint or (value.hint == "self" and value.call)):
                _name(m, value, target.id)
            elif type(value) is Choice:
                for _, option in value.options:
                    if isinstance(option, Object) and option.call is not None and option.hint in ("", "self"):
                        _name(m, option, target.id)
            # In another file, only what a loop may carry from one pass to the next.
            carried = (
                m.iteration is not None
                and value.role is not None
                and m.iteration.loop.site.caller is m.frame.site
            )
            if carried or (
                m.frame.source is m.source and (value.role is not None or type(value) is not Object)
            ):
                m.emit(Stored(value, None, target.id), target)
        names.bind(m, target.id, value)
    elif isinstance(target, ast.Attribute):
        attributes.write(m, expressions.evaluate(m, target.value), target.attr, value, target)
    elif isinstance(target, ast.Subscript):
        holder = expressions.evaluate(m, target.value)
        items.write(m, holder, expressions.evaluate(m, target.slice), value, target)
    elif isinstance(target, (ast.Tuple, ast.List)):
        _assign_parts(m, target, value)
    elif isinstance(target, ast.Starred):
        assign(m, target.value, value)


def _name(m: Machine, value: Object, variable: str) -> None:
    if names.is_local(m, variable):
        value.hint, value.variable = "", value.variable or variable
    else:
        value.hint = variable


def _assign_parts(m: Machine, target: ast.Tuple | ast.List, value: Value) -> None:
    start, unpacked = m.path, []
    options = m.options(value)
    is_a_tuple = not m.is_exact and any(type(option) is Sequence for _, option in options)
    for guard, option in options:
        m.path = start & guard if m.is_exact else start  # there, one that does not fit is an error
        # A candidate that gives one tensor where the others give a tuple is not the one that runs here.
        is_misfit = is_a_tuple and m.library.is_one_tensor(option)
        unpacked.append((guard, _unpack(m, Object(target) if is_misfit else option, target)))
    m.path = start
    for position, element in enumerate(target.elts):
        assign(m, element, m.merge([(guard, parts[position]) for guard, parts in unpacked]))


def _unpack(m: Machine, value: Value, target: ast.Tuple | ast.List) -> list[Value]:
    count = len(target.elts)
    star = next((i for i, element in enumerate(target.elts) if isinstance(element, ast.Starred)), None)
    if isinstance(value, loops.Adapter):
        value = loops.collect(m, value, target)
    known = value.plain() if type(value) is Sequence else None
    if known is not None:
        if star is None and len(known) == count:
            return known
        if star is not None and len(known) >= count - 1:
            end = len(known) - (count - 1 - star)
            return [*known[:star], m.sequence(target, "list", known[star:end]), *known[end:]]
        if m.is_exact and type(value) is Sequence and (parts := m.library.unpack(value, count, target)):
            return parts
    if type(value) is Sequence:
        if len(value.items) == 1 and star is None:
            blurred = m.blur([value.items[0][1]])
            return [items.read(m, blurred, Const(position), target) for position in range(count)]
        value = m.blur([value])
    if isinstance(value, Object):
        parts = m.library.unpack(value, count, target) if value.role is not None else None
        if parts is not None:
            return parts
        ends = [Const(at if star is None or at <= star else at - count) for at in range(count)]
        parts = [items.read(m, value, index, target) for index in ends]
        if star is not None and m.is_exact:  # elsewhere, its first item stands for the list
            parts[star] = Object(target)
        return parts
    return [Object(target) for _ in range(count)]
