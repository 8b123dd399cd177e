"""Arithmetic. Constants are folded, and the same sum of the same unknowns is the same value."""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from torchlint.interp import budgets, calls, loops
from torchlint.model.core.values import (
    Choice,
    Const,
    Counter,
    Function,
    Object,
    Sequence,
    Value,
    VersionConst,
    constant,
)

if TYPE_CHECKING:
    from torchlint.interp.machine import Machine

_BINARY: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mult": operator.mul,
    "Div": operator.truediv,
    "FloorDiv": operator.floordiv,
    "Mod": operator.mod,
    "BitAnd": operator.and_,
    "BitOr": operator.or_,
}
_METHODS = {name: function.__name__.rstrip("_") for name, function in _BINARY.items()}
_METHODS |= {"MatMult": "matmul", "Pow": "pow"}
_UNARY: dict[str, Callable[[Any], Any]] = {"USub": operator.neg, "UAdd": operator.pos}
_LARGEST = 10**12


def derived(name: str, operands: list[Value], node: ast.AST, builtin: str = "") -> Object:
    """An unknown value that is a pure function of these operands."""
    home: Object | None = None
    key: list[object] = [name]
    option = True
    for operand in operands:
        if isinstance(operand, Const):
            key.append(operand.value)
        else:
            key.append(operand)
            if isinstance(operand, Object):
                home = home or operand
                option = option and operand.is_option
            else:
                option = False
    identity = tuple(key)
    if home is not None:
        if home.parts is None:
            home.parts = {}
        elif identity in home.parts:
            return home.parts[identity]
    result = Object(node)
    result.operator, result.operands, result.builtin = name, tuple(operands), builtin
    if home is not None and home.parts is not None:
        result.is_option, result.is_lost = option, any(getattr(each, "is_lost", False) for each in operands)
        home.parts[identity] = result
    return result


def folded(value: Any, operands: list[Value]) -> Const:
    return VersionConst(value) if VersionConst in map(type, operands) else Const(value)


def builtin_kind(value: Value) -> str:
    """`number`, `str` or `bool`, if the value is surely one."""
    if isinstance(value, Object):
        return value.builtin
    if type(value) is Choice:
        kinds = {builtin_kind(option) for _, option in value.options}
        return kinds.pop() if len(kinds) == 1 else ""
    literal = constant(value)
    return "str" if isinstance(literal, str) else "number" if isinstance(literal, (int, float)) else ""


def binary(m: Machine, name: str, left: Value, right: Value, node: ast.AST) -> Value:
    if isinstance(left, Const) and isinstance(right, Const):
        result = _fold(name, left.value, right.value)
        if result is not None:
            return folded(result, [left, right])
    elif (own := overloaded(m, name, left, right, node)) is not None:
        return own
    elif _is_sequence(left) or (left.role is None and _is_sequence(right)):
        return m.fork(left, partial(_on_sequences, m, name, right=right, node=node))
    else:
        tensor = m.library.operate(name, [left, right], node)
        if tensor is not None:
            return tensor
    kinds = builtin_kind(left), builtin_kind(right)
    kind = "str" if "str" in kinds else "number" if kinds == ("number", "number") else ""
    value = derived(name, [left, right], node, kind)
    if type(left) is Counter or type(right) is Counter:
        value.builtin = "number"
    return value


def overloaded(
    m: Machine, name: str, left: Value, right: Value, node: ast.AST, prefix: str = ""
) -> Value | None:
    """By a method of a class of the project. With the prefix `i`, for an augmented assignment."""
    for holder, other, start in ((left, right, prefix), (right, left, "r"))[: 1 if prefix else 2]:
        cls = holder.cls if isinstance(holder, Object) else None
        method = cls.lookup(f"__{start}{_METHODS.get(name)}__") if cls else None
        if type(method) is Function:
            return calls.call_with(m, method, [holder, other], node)
    return None


def unary(m: Machine, name: str, operand: Value, node: ast.AST) -> Value:
    if isinstance(operand, Const) and isinstance(operand.value, (int, float)) and name in _UNARY:
        return Const(_UNARY[name](operand.value))
    return m.library.operate(name, [operand], node) or derived(name, [operand], node, builtin_kind(operand))


def _fold(name: str, left: Any, right: Any) -> Any:
    if isinstance(left, str) and isinstance(right, str) and name == "Add":
        return left + right if len(left) + len(right) <= budgets.STRING_LENGTH else None
    if isinstance(left, str) and name == "Mod" and isinstance(right, (int, str)):
        simple = left.count("%") == 1 and ("%s" in left or ("%d" in left and isinstance(right, int)))
        return left % right if simple and len(left) <= budgets.STRING_LENGTH else None
    numbers = isinstance(left, (int, float)) and isinstance(right, (int, float))
    if not numbers or name not in _BINARY or abs(left) > _LARGEST or abs(right) > _LARGEST:
        return None
    try:
        return _BINARY[name](left, right)
    except (ArithmeticError, TypeError):
        return None


def _is_sequence(value: Value) -> bool:
    if type(value) is Choice:
        return all(isinstance(option, Sequence) for _, option in value.options)
    return type(value) is Sequence


def _on_sequences(m: Machine, name: str, left: Value, right: Value, node: ast.AST) -> Value:
    if name == "Add" and right.role is None:
        first, second = loops.collect(m, left, node), loops.collect(m, right, node)
        joined = m.sequence(node, first.kind, [], first.exact and second.exact)
        joined.items = [*first.items, *second.items]
        if len(joined.items) <= m.room.items:
            return joined
        return m.blur([joined])
    if name == "Mult" and type(left) is Sequence:
        times = right.value if isinstance(right, Const) and isinstance(right.value, int) else None
        short = times is not None and times * len(left.items) <= m.room.unrolled
        repeated = m.sequence(node, left.kind, [], left.exact and short)
        repeated.items = list(left.items) * times if times is not None and short else list(left.items)
        return repeated
    return derived(name, [left, right], node, "str" if builtin_kind(left) == "str" else "")
