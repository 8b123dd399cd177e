"""`[layer] * n` holds one layer, and so one set of weights, n times."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Finding,
    Fix,
    Module,
    ModuleBuilt,
    Site,
    Trace,
    calls,
    clues,
    constant,
    edits,
    finding_at,
    guesses,
    rule,
)

from ..shared.layer_kinds import has_weights


@rule("TL510", "repeated-layer-instance", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    source = trace.source
    for node in source.nodes(ast.BinOp) if trace.all(ModuleBuilt) else ():
        match node:
            case ast.BinOp(ast.List(items), ast.Mult(), count) | ast.BinOp(
                count, ast.Mult(), ast.List(items)
            ):
                layers = [
                    each
                    for each in items
                    if isinstance(each, (ast.Call, ast.Name)) and _has_weights(trace, each)
                ]
            case _:
                continue
        is_several = not _is_flag(trace, count) and any(
            constant(each) not in (0, 1) for each in trace.values(count)
        )
        function = source.enclosing_function(node)
        if (
            not layers
            or not is_several
            or guesses.TIES_WEIGHTS.fits(*clues(source, function or source.statement(node)))
        ):
            continue
        fix = None
        if (
            len(items) == 1
            and isinstance(items[0], ast.Call)
            and not any(getattr(each, "id", "") == "_" for each in ast.walk(node))
        ):
            edit = edits.Replace(node, "[$layer for _ in range($count)]", {"layer": items[0], "count": count})
            fix = Fix("Build a layer for each place", [edit])
        message = (
            "this repeats one layer, so all its places share one set of weights; build a new one for each"
        )
        yield from finding_at(trace, Site(source, node), message, fix=fix)


def _is_flag(trace: Trace, count: ast.expr) -> bool:
    """`flag * [layer]` adds the layer or leaves it out."""
    function = trace.source.enclosing_function(count)
    if isinstance(count, ast.Name) and isinstance(function, ast.FunctionDef):
        defaults = calls.defaults(function.args).items()
        if any(each.arg == count.id and type(getattr(it, "value", 0)) is bool for each, it in defaults):
            return True
    return any(getattr(each, "builtin", "") == "bool" for each in trace.values(count))


def _has_weights(trace: Trace, node: ast.expr) -> bool:
    values = trace.values(node)
    return bool(values) and all(isinstance(each.role, Module) and has_weights(each.role) for each in values)
