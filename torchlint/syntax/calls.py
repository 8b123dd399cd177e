"""Reading the arguments of a call."""

from __future__ import annotations

import ast
from collections.abc import Sequence

NOT_LITERAL = object()


def keyword(call: ast.Call, name: str) -> ast.keyword | None:
    return next((given for given in call.keywords if given.arg == name), None)


def argument(call: ast.Call, name: str, position: int | None = None) -> ast.expr | None:
    if given := keyword(call, name):
        return given.value
    if position is not None and position < len(call.args) and not _has_star(call.args[: position + 1]):
        return call.args[position]
    return None


def omits(call: ast.Call, name: str, position: int | None = None) -> bool:
    """Whether the call surely does not pass a parameter. `position` is None for a keyword-only one."""
    if any(given.arg in (name, None) for given in call.keywords):
        return False
    return position is None or (len(call.args) <= position and not _has_star(call.args))


def is_unpacked(call: ast.Call) -> bool:
    return _has_star(call.args) or any(given.arg is None for given in call.keywords)


def bind(
    call: ast.Call, parameters: Sequence[str], receiver: ast.expr | None = None
) -> dict[str, ast.expr] | None:
    """The arguments by parameter, or None if the call does not plainly fit. `receiver` comes first."""
    positional = [receiver, *call.args] if receiver else call.args
    if is_unpacked(call) or len(positional) > len(parameters):
        return None
    bound = dict(zip(parameters, positional, strict=False))
    for given in call.keywords:
        if given.arg is None or given.arg not in parameters or given.arg in bound:
            return None
        bound[given.arg] = given.value
    return bound


def literal(node: ast.expr | None, default: object = NOT_LITERAL) -> object:
    """The value of a constant, `default` for an absent argument, else `NOT_LITERAL`."""
    match node:
        case None:
            return default
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number) | float(number))):
            return -number
    return NOT_LITERAL


def last_name(node: ast.AST) -> str:
    """`b` for both `b` and `a.b`, and nothing for other expressions."""
    return node.attr if type(node) is ast.Attribute else node.id if type(node) is ast.Name else ""


def names_a_class(dotted: str) -> bool:
    """By its capital letter."""
    return dotted.rpartition(".")[2][:1].isupper()


def _has_star(arguments: Sequence[ast.expr]) -> bool:
    return any(isinstance(node, ast.Starred) for node in arguments)


def defaults(signature: ast.arguments) -> dict[ast.arg, ast.expr | None]:
    """What the parameters that a call can name hold when it leaves them out."""
    last = zip(reversed(signature.args), reversed(signature.defaults), strict=False)
    return dict([*last, *zip(signature.kwonlyargs, signature.kw_defaults, strict=True)])
