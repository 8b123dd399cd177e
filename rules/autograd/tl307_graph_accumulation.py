"""A running total or a list keeps the graph of every iteration."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Finding,
    Fix,
    Related,
    Site,
    Tensor,
    Trace,
    closed_region,
    edits,
    finding_at,
    rule,
)

from . import kept_graphs


@rule("TL307", "graph-accumulation", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    graphs = kept_graphs.KeptGraphs(trace)
    reported: set[ast.AST] = set()
    for kept in (*graphs.totals(), *graphs.collections(), *graphs.comprehensions()):
        site = _place_to_change(trace, kept)
        if site.statement in reported:
            continue
        reported.add(site.statement)
        message = (
            f"this {'total' if kept.is_total else 'collection'} takes a tensor that still has its graph in "
            "every iteration, so memory grows for as long as it lives; use `.detach()` or `.item()`"
        )
        related = [Related(kept.event.site, "it is kept here")]
        if kept.backward:
            related.append(Related(kept.backward.site, "the graph is of no use after this"))
        yield from finding_at(trace, site, message, related, _fix(trace, kept, site))


def _carriers(trace: Trace, node: ast.AST, kept: kept_graphs.Kept) -> list[ast.expr]:
    """The parts of a sum, a call or a store that bring the graph in."""
    match node:
        case ast.expr() if getattr(trace.source.parent(node), "elt", None) is node:
            pending = [node]
        case ast.Call(args=parts, keywords=named):
            pending = [*parts, *(given.value for given in named)]
        case ast.AugAssign(value=part):
            pending = [part]
        case ast.BinOp(left=left, right=right):
            pending = [left, right]
        case _:
            statement = trace.source.statement(node)
            pending = [statement.value] if isinstance(statement, ast.Assign) else []
    behind = {kept.tensor}
    origin = kept.tensor.origin
    for _ in range(2):
        if origin is not None and origin.name in ("Mult", "Div") and origin.site.node not in pending:
            behind.update(operand.tensor for operand in origin.operands)
            origin = origin.operands[0].tensor.origin if origin.operands else None
    found = []
    for part in pending:
        if any(value.role in behind for value in trace.values(part)):
            found.append(part)
        elif isinstance(part, ast.BinOp) and isinstance(part.right, ast.List):
            pending.append(part.right)
        elif isinstance(part, (ast.Tuple, ast.List, ast.Dict)):
            pending += part.values if isinstance(part, ast.Dict) else part.elts
    return found


def _place_to_change(trace: Trace, kept: kept_graphs.Kept) -> Site:
    """For a meter's `update(loss)` it is the call, since other callers give the meter numbers."""
    place = kept.event.site
    training = {frame.node for each in trace.all(Backward) if not each.assumed for frame in each.site.stack()}
    for frame in list(place.stack())[1:]:
        if frame.node in training or not frame.is_statement:
            break  # the callee has another use for the graph
        if frame.source is trace.source and _carriers(trace, frame.node, kept):
            place = frame
    return place


def _fix(trace: Trace, kept: kept_graphs.Kept, site: Site) -> Fix | None:
    if site.source is not trace.source:
        return None
    parts = _carriers(trace, site.node, kept)
    values = [value for part in parts for value in trace.values(part)]
    if not values or not all(isinstance(value.role, Tensor) for value in values):
        return None
    changes = [edits.Replace(part, "$x.detach()", {"x": part}) for part in parts]
    return Fix("Detach it", changes, closed_region.graph_is_unused(trace, parts))
