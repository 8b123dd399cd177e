"""Expressions."""

from __future__ import annotations

import ast
from ast import Attribute, Constant, Name
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from torchlint.interp import (
    assignments,
    attributes,
    budgets,
    calls,
    conditions,
    containers,
    items,
    loops,
    names,
    operators,
)
from torchlint.model.core.guards import FALSE, TRUE, Guard
from torchlint.model.core.settings import ANY
from torchlint.model.core.values import NONE, Choice, Const, Function, Lazy, Mapping, Object, Value, constant

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine


class _Handlers(dict[type, Callable[["Machine", Any], Value]]):
    """Filled on first use, since the modules of the interpreter import each other."""

    def __missing__(self, kind: type) -> Callable[[Machine, Any], Value]:
        self[kind] = handler = _handlers().get(kind, _unknown)
        return handler


_HANDLERS = _Handlers()
_KINDS = {ast.List: "list", ast.Tuple: "tuple", ast.Set: "set"}


def evaluate(m: Machine, node: ast.expr) -> Value:
    value: Value
    frame = m.frame
    if type(node) is Name:
        entry = frame.scope.names.get(node.id)
        if entry is None or entry[0] is not TRUE or type(value := entry[1]) is Lazy:
            value = names.load(m, node.id, node)
    elif type(node) is Constant:
        return Const(node.value)
    elif type(node) is Attribute:
        value = attributes.read(m, evaluate(m, node.value), node.attr, node)
    else:
        value = _HANDLERS[type(node)](m, node)
    if m.is_exact:
        value = m.library.settle(value, node)
    if type(value) is Choice and m.path is not TRUE:
        fitting = m.options(value)
        if 0 < len(fitting) < len(value.options):
            value = fitting[0][1] if len(fitting) == 1 else Choice(fitting)
    if frame.source is m.source:
        m.seen[node].append(value)
    else:
        m.sight.values_elsewhere[node].append(value)
    return value


def condition(m: Machine, node: ast.expr) -> Guard:
    """The guard under which an expression is true."""
    if type(node) is ast.BoolOp:
        start, is_and = m.path, isinstance(node.op, ast.And)
        going_on = TRUE
        for operand in node.values:
            m.path = start & going_on
            if m.path is FALSE:
                break
            holds = condition(m, operand)
            going_on &= holds if is_and else ~holds
        m.path = start
        return going_on if is_and else ~going_on
    if type(node) is ast.UnaryOp and type(node.op) is ast.Not:
        return ~condition(m, node.operand)
    return conditions.truth(m, evaluate(m, node), node)


def _unknown(m: Machine, node: ast.expr) -> Value:
    return Object(node)


def _subscript(m: Machine, node: ast.Subscript) -> Value:
    value = items.read(m, evaluate(m, node.value), evaluate(m, node.slice), node)
    return _switch(m, node, value) if type(node.value) is ast.List else value


def _switch(m: Machine, node: ast.Subscript, chosen: Value) -> Value:
    """`["small", "large"][0]` is a setting, which the user changes by its index."""
    is_name = type(chosen) is Const and type(chosen.value) is str and type(node.slice) is ast.Constant
    if not is_name or not m.may_guess or not m.trains:
        return chosen
    if node not in m.switches:
        option = m.switches[node] = Object(node)
        option.is_option, option.given = True, ((TRUE, constant(chosen)), (TRUE, ANY))
    m.sight.rests_on_settings = True
    return m.switches[node]


def _slice(m: Machine, node: ast.Slice) -> Value:
    value = Object(node)
    value.operator = "slice"
    parts = node.lower, node.upper, node.step
    value.operands = tuple([evaluate(m, part) if part else NONE for part in parts])
    return value


def _binary(m: Machine, node: ast.BinOp) -> Value:
    return operators.binary(m, type(node.op).__name__, evaluate(m, node.left), evaluate(m, node.right), node)


def _unary(m: Machine, node: ast.UnaryOp) -> Value:
    if isinstance(node.op, ast.Not):
        m.consulted_version = False
        return conditions.as_value(m, condition(m, node), node)
    return operators.unary(m, type(node.op).__name__, evaluate(m, node.operand), node)


def _compare(m: Machine, node: ast.Compare) -> Value:
    left = first = evaluate(m, node.left)
    holds = TRUE
    outer, m.consulted_version = m.consulted_version, False
    for operator, operand in zip(node.ops, node.comparators, strict=True):
        name = type(operator).__name__
        # `a < b < c` evaluates `c` only where `a < b`.
        right = evaluate(m, operand) if holds is TRUE else m.branch([(holds, partial(evaluate, m, operand))])
        is_overloadable = name not in ("Is", "IsNot", "In", "NotIn")
        result = m.library.operate(name, [left, right], node) if is_overloadable else None
        if result is not None and len(node.ops) == 1:
            return result
        holds &= (
            conditions.compare(m, name, left, right, node)
            if result is None
            else conditions.truth(m, result, node)
        )
        left = right
        if operand is node.comparators[-1] or not holds.meets(m.path):
            break
    value = conditions.as_value(m, holds, node)
    m.consulted_version |= outer
    if isinstance(value, Object):
        value.operator, value.operands = name, (first, left)
    return value


def _boolean(m: Machine, node: ast.BoolOp) -> Value:
    start, is_and = m.path, isinstance(node.op, ast.And)
    going_on = TRUE
    options = []
    for operand in node.values:
        m.path = start & going_on
        if m.path is FALSE:
            break
        value = evaluate(m, operand)
        if operand is node.values[-1]:
            options.append((going_on, value))
            break
        holds = conditions.truth(m, value, operand)
        stops = ~holds if is_and else holds
        if (m.path & stops) is not FALSE:
            options.append((going_on & stops, value))
        going_on &= ~stops
    m.path = start
    return m.merge(options)


def _conditional(m: Machine, node: ast.IfExp) -> Value:
    m.consulted_version = False
    test = condition(m, node.test)
    if m.consulted_version and not test.order:
        m.dead.add(node.orelse if test is TRUE else node.body)
    return m.branch([(test, lambda: _narrowed(m, node.body)), (~test, lambda: _narrowed(m, node.orelse))])


def _narrowed(m: Machine, node: ast.expr) -> Value:
    """The last `x` of `f(x) if x is not None else x` is None, whatever `x` is on the other path."""
    value = evaluate(m, node)
    is_none = value.tests.get(("Eq", None)) if type(value) is Object and value.tests else None
    return NONE if is_none is not None and m.path.implies(is_none) else value


def _display(m: Machine, node: ast.List | ast.Tuple | ast.Set) -> Value:
    made = m.sequence(node, _KINDS[type(node)], [])
    found: list[tuple[Guard, Value]] = []
    for element in node.elts:
        if isinstance(element, ast.Starred):
            inner = loops.collect(m, evaluate(m, element.value), element)
            found += inner.items
            made.exact &= inner.exact
        elif len(found) < m.room.items or not isinstance(element, ast.Constant):
            found.append((TRUE, evaluate(m, element)))
        else:
            made.exact = False
    made.items = found
    return made


def _dict(m: Machine, node: ast.Dict) -> Value:
    made = containers.new_mapping(m, node)
    for key, value in zip(node.keys, node.values, strict=True):
        if key is None:
            containers.update(m, made, evaluate(m, value), node)
        else:
            index = evaluate(m, key)
            made.entries[index.value if isinstance(index, Const) else index] = (
                TRUE,
                evaluate(m, value),
                None,
            )
    return made


def _formatted(m: Machine, node: ast.JoinedStr) -> Value:
    parts = [
        evaluate(m, part.value if isinstance(part, ast.FormattedValue) else part) for part in node.values
    ]
    plain = not any(
        isinstance(p, ast.FormattedValue) and (p.format_spec or p.conversion != -1) for p in node.values
    )
    if plain and all(isinstance(part, Const) and isinstance(part.value, (str, int)) for part in parts):
        text = "".join(str(part.value) for part in parts if isinstance(part, Const))
        if len(text) <= budgets.STRING_LENGTH:
            return Const(text)
    return operators.derived("format", parts, node, "str")


def _walrus(m: Machine, node: ast.NamedExpr) -> Value:
    value = evaluate(m, node.value)
    assignments.assign(m, node.target, value)
    return value


def _yield(m: Machine, node: ast.Yield | ast.YieldFrom) -> Value:
    value = evaluate(m, node.value) if node.value else NONE
    consume = m.frame.on_yield or (lambda _: None)
    if isinstance(node, ast.YieldFrom):
        loops.for_each(m, value, node, consume)
    elif m.path is not FALSE:
        consume(value)
    return Object(node)


def _comprehension(m: Machine, node: ast.ListComp | ast.SetComp | ast.GeneratorExp) -> Value:
    kind = (
        "list" if isinstance(node, ast.ListComp) else "set" if isinstance(node, ast.SetComp) else "generator"
    )
    made = m.sequence(node, kind, [])
    loops.comprehend(m, node, lambda: containers.add(m, made, evaluate(m, node.elt)))
    return made


def _dict_comprehension(m: Machine, node: ast.DictComp) -> Value:
    made: Mapping = containers.new_mapping(m, node)
    loops.comprehend(
        m, node, lambda: containers.store(m, made, evaluate(m, node.key), evaluate(m, node.value))
    )
    return made


def _handlers() -> dict[type, Callable[[Machine, Any], Value]]:
    return {
        ast.Call: calls.evaluate_call,
        ast.Subscript: _subscript,
        ast.Slice: _slice,
        ast.BinOp: _binary,
        ast.UnaryOp: _unary,
        ast.Compare: _compare,
        ast.BoolOp: _boolean,
        ast.IfExp: _conditional,
        ast.List: _display,
        ast.Tuple: _display,
        ast.Set: _display,
        ast.Dict: _dict,
        ast.JoinedStr: _formatted,
        ast.NamedExpr: _walrus,
        ast.Yield: _yield,
        ast.YieldFrom: _yield,
        ast.ListComp: _comprehension,
        ast.SetComp: _comprehension,
        ast.GeneratorExp: _comprehension,
        ast.DictComp: _dict_comprehension,
        ast.Lambda: lambda m, node: Function(node, m.frame.scope),
        ast.Await: lambda m, node: evaluate(m, node.value),
        ast.Starred: lambda m, node: evaluate(m, node.value),
    }
