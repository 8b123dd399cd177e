"""Each fold of a cross-validation goes on from the weights of the last."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Finding,
    Iteration,
    Loop,
    Object,
    Related,
    Stepped,
    Trace,
    assigned_values,
    calls,
    finding_at,
    guesses,
    rule,
    same_code,
)

from ..shared.ingredients import ingredients
from .weight_reuse import header_names, outlives, trained_modules


@rule("TL418", "model-reused-across-folds", "error")
def check(trace: Trace) -> Iterator[Finding]:
    first: dict[Loop, tuple[Iteration, Stepped]] = {}
    judged: set[ast.AST] = set()
    for step in trace.all(Stepped):
        for iteration in step.iterations:
            loop, modules = iteration.loop, trained_modules(step.optimizer)
            fold, earlier = first.setdefault(loop, (iteration, step))
            if fold is iteration or loop.site.node in judged or trained_modules(earlier.optimizer) != modules:
                continue
            judged.add(loop.site.node)
            if _is_over_folds(loop) and not _is_within_epochs(iteration) and outlives(trace, modules, loop):
                site = next(
                    each
                    for each in step.site.stack()
                    if each.caller is loop.site.caller or each.caller is None
                )
                built = next(iter(modules)).unwrapped().built
                message = (
                    "each fold goes on from the weights that the last one trained, on this fold's test rows "
                    "too, so the scores are too good; build a new model for each fold"
                )
                related = [
                    Related(loop.site, "the folds"),
                    *([Related(built.site, "it is built once")] if built else []),
                ]
                yield from finding_at(trace, site, message, related)


def _is_over_folds(loop: Loop) -> bool:
    splits = (each.call for each in ingredients(loop.iterable) if isinstance(each, Object) and each.call)
    splitters = (
        getattr(getattr(each.node, "func", None), "value", None) for each in splits if each.name == "split"
    )
    made = {
        calls.last_name(value.func)
        for each in splitters
        if each is not None
        for value in (each, *(assigned_values(loop.site.source, each) if isinstance(each, ast.Name) else ()))
        if isinstance(value, ast.Call)
    }
    return guesses.FOLDS.fits(*header_names(loop), *made) or _cuts_a_part_out(loop)


def _cuts_a_part_out(loop: Loop) -> bool:
    """By hand: each pass takes `rows[start:end]`, and joins `rows[:start]` to what follows."""
    cuts = [
        (node.value, node.slice)
        for statement in getattr(loop.site.node, "body", ())
        if isinstance(statement, ast.Assign)
        for node in ast.walk(statement)
        if isinstance(node, ast.Subscript) and isinstance(node.slice, ast.Slice)
    ]
    for rows, part in cuts:
        others = [cut for other, cut in cuts if same_code(other, rows)]
        if part.lower is not None and part.upper is not None:
            has_head = any(not cut.lower and cut.upper and same_code(cut.upper, part.lower) for cut in others)
            if has_head and any(cut.lower and not cut.upper for cut in others):
                return True
    return False


def _is_within_epochs(fold: Iteration) -> bool:
    """Then they are shards of the training data."""
    return any(guesses.EPOCHS.fits(*header_names(each.loop)) for each in fold.nest())
