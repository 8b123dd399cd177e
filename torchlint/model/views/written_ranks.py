"""The rank of a call's result from how the call is written, also where the walk never came."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import Any

from torchlint.shapes import ranks, table
from torchlint.shapes.forms import Opaque
from torchlint.shapes.sizes import symbol
from torchlint.syntax.calls import is_unpacked, literal

Known = Callable[[ast.expr], tuple[bool, int | None]]
"""Whether an expression is a tensor, and its rank. A number has rank 0."""


def rank_of_method(
    name: str, receiver: int | None, arguments: list[ast.expr], call: ast.Call, known: Known
) -> int | None:
    """Or of torch's function of that name. `arguments` come after the tensor."""
    return _rank(name, [ranks.of_rank(receiver)], arguments, call, known)


def rank_of_factory(name: str, call: ast.Call, known: Known) -> int | None:
    match call.args:
        case [ast.List(items)] if name.endswith("Tensor"):  # the rule cannot tell a list from a size
            return _rank("torch.tensor", [], call.args, call, known) if items else 1
    return _rank(table.name_of_function(f"torch.{name}"), [], call.args, call, known)


def _rank(rule: str, first: list[Any], arguments: list[ast.expr], call: ast.Call, known: Known) -> int | None:
    if is_unpacked(call):
        return None
    keywords = {each.arg or "": _argument(each.value, known) for each in call.keywords}
    return ranks.result(rule, [*first, *(_argument(each, known) for each in arguments)], keywords).rank


def _argument(node: ast.expr, known: Known) -> Any:
    if isinstance(node, (ast.Tuple, ast.List)):
        is_open = any(isinstance(each, ast.Starred) for each in node.elts)
        return Opaque() if is_open else tuple(_argument(each, known) for each in node.elts)
    if isinstance(value := literal(node, ...), (int, float, str)) or value is None:
        return value
    is_tensor, rank = known(node)
    return ranks.of_rank(rank) if is_tensor or rank else symbol() if rank == 0 else Opaque()
