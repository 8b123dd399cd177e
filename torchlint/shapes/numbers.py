"""Python's arithmetic, on numbers and on sizes that are not known."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

from torchlint.shapes.forms import Opaque
from torchlint.shapes.sizes import Symbolic

_LARGEST = 10**15
_LARGEST_EXPONENT = 64
_ON_SYMBOLS: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "Sub": operator.sub, "Mult": operator.mul, "FloorDiv": operator.floordiv,
    "USub": operator.neg,
}  # fmt: skip
OPERATORS: dict[str, Callable[..., Any]] = _ON_SYMBOLS | {
    "Div": operator.truediv, "Mod": operator.mod, "Pow": operator.pow, "LShift": operator.lshift,
    "RShift": operator.rshift, "int": int, "float": float, "abs": abs, "round": round, "min": min, "max": max,
    "sum": sum, "math.prod": math.prod, "numpy.prod": math.prod, "math.sqrt": math.sqrt,
    "math.ceil": math.ceil, "math.floor": math.floor, "math.log": math.log, "math.log2": math.log2,
    "math.pow": math.pow, "math.exp": math.exp, "numpy.log": math.log, "math.isqrt": math.isqrt,
    "math.gcd": math.gcd, "numpy.sqrt": math.sqrt, "numpy.log2": math.log2,
    "numpy.ceil": lambda x: float(math.ceil(x)), "numpy.floor": lambda x: float(math.floor(x)),
}  # fmt: skip
"""By the name of the `ast` class, of the builtin, or of the function."""
CONSTANTS = {
    f"{package}.{name}": getattr(math, name)
    for package in ("math", "numpy", "torch")
    for name in ("pi", "e", "inf")
}
_OF_A_LIST = ("sum", "math.prod", "numpy.prod")


def is_number(given: object) -> bool:
    return isinstance(given, (int, float, Symbolic)) or (type(given) is Opaque and given.is_number)


def _is_small(given: object) -> bool:
    return isinstance(given, (int, float)) and abs(given) < _LARGEST


def compute(name: str, operands: list[Any]) -> Any:
    """None unless it is a number, or a size in terms of the operands."""
    terms = operands[0] if name in _OF_A_LIST and len(operands) == 1 else operands
    if type(terms) not in (tuple, list) or (name in _OF_A_LIST and terms is operands):
        return None
    if all(map(_is_small, terms)):
        if name.endswith(("Pow", "pow", "Shift")) and abs(operands[-1]) > _LARGEST_EXPONENT:
            return None
        try:
            result = OPERATORS[name](*operands)
        except (ArithmeticError, TypeError, ValueError):
            return None
        return result if _is_small(result) else None
    if name == "int" and len(operands) == 1 and type(operands[0]) is Symbolic:
        return operands[0]
    is_plain = all(map(is_number, terms))
    sizes = [each.size if type(each) is Opaque else each for each in terms]
    is_exact = name in _ON_SYMBOLS or name in _OF_A_LIST
    if not is_exact or not all(isinstance(each, (int, Symbolic)) for each in sizes):
        return Opaque(is_number=True) if is_plain else None
    result = OPERATORS[name](*([sizes] if name in _OF_A_LIST else sizes))
    if type(result) is not Symbolic:
        return result if is_plain else None
    # An unknown operand may be a float, or a list that is repeated.
    return Opaque(result, is_plain) if Opaque in map(type, terms) else result
