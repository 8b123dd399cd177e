"""Code from before the bool dtype, when a mask was a tensor of bytes."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from torchlint.migration.kinds import Kinds
from torchlint.migration.matches import Match, idiom, quote
from torchlint.model.edits import Edit, Replace
from torchlint.syntax.calls import argument, last_name, literal
from torchlint.syntax.source import Source

_MASKED_METHODS = ("masked_fill", "masked_fill_", "masked_select", "masked_scatter", "masked_scatter_")


def old_mask_idioms(source: Source, kinds: Kinds) -> Iterator[Match]:
    for operation in source.nodes(ast.BinOp):
        if isinstance(operation.op, ast.Sub) and any(
            map(_is_one_or_comparison, (operation.left, operation.right))
        ):
            yield from _bool_subtraction(source, kinds, operation)
    if any(word in source.text for word in ("byte", "Byte", "uint8")):
        yield from _byte_masks(source, kinds)


def _is_one_or_comparison(node: ast.expr) -> bool:
    """A quick look first, since most subtractions have nothing to do with masks."""
    return literal(node) == 1 or isinstance(node, ast.Compare) or "mask" in last_name(node)


def _bool_subtraction(source: Source, kinds: Kinds, node: ast.BinOp) -> Iterator[Match]:
    if not any(kind.tensor and kind.mask == "bool" for kind in map(kinds.of, (node.right, node.left))):
        return
    subject = f"subtracting with a bool tensor, as in {quote(source, node)},"
    if literal(node.left) != 1:
        yield idiom("bool-subtraction", node, subject)
        return
    # As a number, the result must stay one: bool tensors saturate in a sum and refuse a difference.
    if isinstance(literal(node.left), float):
        code = "(~$mask).float()"
    elif _is_sum(source.parent(node)):
        code = "(~$mask).long()"
    else:
        code = "~$mask"
    yield idiom(
        "bool-subtraction",
        node,
        subject,
        Replace(node, code, {"mask": node.right}),
        exact=kinds.as_written(node.right).mask == "bool"
        and not (code == "~$mask" and _is_summed_later(source, node)),
    )


def _is_sum(node: ast.AST | None) -> bool:
    return isinstance(node, (ast.BinOp, ast.AugAssign)) and isinstance(node.op, (ast.Add, ast.Sub))


def _is_summed_later(source: Source, node: ast.BinOp) -> bool:
    """Such a variable may serve both as a mask and as a number, which no one dtype does."""
    statement = source.parent(node)
    names = [last_name(target) for target in statement.targets] if isinstance(statement, ast.Assign) else []
    body = source.body_around(node)
    return any(
        _is_sum(source.parent(use)) and (isinstance(use, ast.Attribute) or body in source.ancestors(use))
        for use in source.named(names)
    )


def _byte_masks(source: Source, kinds: Kinds) -> Iterator[Match]:
    uses: list[tuple[str, ast.expr | None]] = []
    for subscript in source.nodes(ast.Subscript):
        indexes = subscript.slice.elts if isinstance(subscript.slice, ast.Tuple) else [subscript.slice]
        uses += [
            ("byte-mask-index", index) for index in indexes if _indexes_a_tensor(kinds, subscript, index)
        ]
    for call in source.nodes(ast.Call):
        name = last_name(call.func)
        is_function = (
            name in (*_MASKED_METHODS, "where") and source.qualified_name(call.func) == f"torch.{name}"
        )
        if name in _MASKED_METHODS:
            uses.append(("byte-mask-fill", argument(call, "mask", int(is_function))))
        elif is_function and len(call.args) == 3:
            uses.append(("byte-mask-where", call.args[0]))
    for name, mask in uses:
        if mask and kinds.of(mask).mask == "uint8":
            yield idiom(
                name,
                mask,
                f"a uint8 mask such as {quote(source, mask)}",
                _as_bool(mask),
                message="Make it bool",
            )


def _indexes_a_tensor(kinds: Kinds, subscript: ast.Subscript, index: ast.expr) -> bool:
    """One element of a byte tensor is a fine index into a list."""
    return not isinstance(index, ast.Subscript) or kinds.of(subscript.value).tensor


def _as_bool(mask: ast.expr) -> Edit:
    match mask:
        case ast.Call(ast.Attribute(ast.Compare() as comparison, "byte"), [], []):
            return Replace(mask, "$comparison", {"comparison": comparison})
    return Replace(mask, "$mask.bool()", {"mask": mask})
