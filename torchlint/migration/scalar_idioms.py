"""Code from before 0-dim tensors, when a single number was a vector of length one."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterator

from torchlint.migration.kinds import Kinds
from torchlint.migration.matches import Match, idiom, quote
from torchlint.model.edits import Replace
from torchlint.syntax.calls import keyword, last_name, literal, omits
from torchlint.syntax.source import Source

_LOSS_NAME = re.compile(r"(^|_|[a-z](?=L))(loss|criterion)(?!es|s\b)|^err(_?[A-Z]|$)", re.IGNORECASE)
_SCALAR_NAME = re.compile(r"loss|criterion|total|err|cost|acc|prec|sum|mean|norm|max|min", re.IGNORECASE)
_UNREDUCED = re.compile(r"""reduction\s*=\s*["']none|reduce\s*=\s*False""")


def old_scalar_idioms(source: Source, kinds: Kinds) -> Iterator[Match]:
    for subscript in source.nodes(ast.Subscript):
        if literal(subscript.slice) == 0 and isinstance(subscript.ctx, ast.Load):
            yield from _scalar_index(source, kinds, subscript)
    for call in source.calls_to(["backward"]):
        if call.args and isinstance(call.func, ast.Attribute):
            yield from _vector_gradient(kinds, call.func.value, call.args[0])


def _vector_gradient(kinds: Kinds, loss: ast.expr, gradient: ast.expr) -> Iterator[Match]:
    given = kinds.of(gradient)
    if kinds.of(loss).rank == 0 and given.tensor and given.rank == 1:
        edit = Replace(gradient, "$gradient.squeeze()", {"gradient": gradient})
        yield idiom("vector-gradient", gradient, "a 1-dim gradient for a 0-dim loss", edit)


def _scalar_index(source: Source, kinds: Kinds, node: ast.Subscript) -> Iterator[Match]:
    value, steps = node.value, list[str]()
    while True:
        match value:
            case ast.Attribute(inner, "data" as step):
                pass
            case ast.Call(ast.Attribute(inner, "cpu" | "detach" | "numpy" | "tolist" as step), [], []):
                pass
            case _:
                break
        value, steps = inner, [*steps, step]
    if not steps and not _SCALAR_NAME.search(last_name(value.func if isinstance(value, ast.Call) else value)):
        return
    kind = kinds.of(value)
    exact = kind.rank == 0
    if exact:
        if not (kind.tensor or "data" in steps or "cpu" in steps):
            return
    elif (
        kind.rank is None
        and ("data" in steps or "numpy" in steps)
        and not _may_be_a_vector(source, kinds, value)
    ):
        exact = _is_backpropagated(source, kinds, value)
        if not exact and not _is_named_like_a_loss(source, kinds, value):
            return
    else:
        return
    # The elements of a numpy array keep its precision, and its methods.
    exact = exact and not isinstance(source.parent(node), ast.Attribute)
    subject = f"indexing a 0-dim tensor, as in {quote(source, node)},"
    yield idiom("scalar-index", node, subject, Replace(node, "$value.item()", {"value": value}), exact=exact)


def _may_be_a_vector(source: Source, kinds: Kinds, value: ast.expr) -> bool:
    """Whether what computed it, as far as written out, keeps or makes a dimension."""
    for origin in kinds.definitions.origins(value):
        for node in ast.walk(origin):
            if isinstance(node, ast.Call) and _is_outermost(source, node, origin):
                name = last_name(node.func)
                along = name in ("sum", "mean") and (keyword(node, "dim") or _ends_in_number(node))
                if along or name in (
                    "view",
                    "unsqueeze",
                    "zeros",
                    "FloatTensor",
                    "Tensor",
                    "Variable",
                    "cat",
                    "stack",
                ):
                    return True
                if _UNREDUCED.search(source.code(node)):
                    return True
    return False


def _ends_in_number(call: ast.Call) -> bool:
    return bool(call.args) and isinstance(literal(call.args[-1]), int)


def _is_outermost(source: Source, node: ast.AST, origin: ast.AST) -> bool:
    while node is not origin:
        node = source.parent(node) or origin
        if isinstance(node, ast.Call) and last_name(node.func) not in ("cuda", "to"):
            return False
    return True


def _is_backpropagated(source: Source, kinds: Kinds, value: ast.expr) -> bool:
    """`backward()` without a gradient takes only a tensor of one element, and so vouches for what made it."""
    origins = set(kinds.definitions.origins(value))
    makers = {source.code(origin.func) if isinstance(origin, ast.Call) else "" for origin in origins}
    for call in source.nodes(ast.Call):
        if (
            isinstance(call.func, ast.Attribute)
            and call.func.attr == "backward"
            and omits(call, "gradient", 0)
        ):
            scalars = kinds.definitions.origins(call.func.value)
            if origins <= set(scalars):
                return True
            vouched = {source.code(scalar.func) for scalar in scalars if isinstance(scalar, ast.Call)}
            if makers <= vouched and _is_named_like_a_loss(source, kinds, value):
                return True
    return False


def _is_named_like_a_loss(source: Source, kinds: Kinds, value: ast.expr) -> bool:
    if _UNREDUCED.search(source.text):
        return False
    makers = [origin.func for origin in kinds.definitions.origins(value) if isinstance(origin, ast.Call)]
    return any(_LOSS_NAME.search(last_name(node)) for node in (value, *makers))
