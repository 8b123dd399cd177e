"""A second backward pass through a graph that the first one freed."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    FALSE,
    Finding,
    Fix,
    ModuleCalled,
    Operation,
    OptimizerBuilt,
    Proof,
    Related,
    Sequence,
    Stepped,
    Stored,
    Tensor,
    Trace,
    calls,
    edits,
    finding_at,
    is_seen_tensor,
    raising,
    rule,
    same_code,
)

from . import graph_reuse

_FREED = "so `backward()` goes through a graph that is already freed and raises"


@rule("TL305", "backward-twice", "error")
def check(trace: Trace) -> Iterator[Finding]:
    reported: set[ast.AST] = set()
    for reuse in graph_reuse.reuses(trace):
        node = (reuse.second.site.within(trace.source) or reuse.second.site).node
        if node not in reported:
            reported.add(node)
            for finding in _finding(trace, reuse):
                if finding.site.node is node or finding.site.node not in reported:
                    reported.add(finding.site.node)
                    yield finding


def _finding(trace: Trace, reuse: graph_reuse.Reuse) -> Iterator[Finding]:
    first, second, shared = reuse
    link = graph_reuse.link(trace, second, first, shared)
    stores = graph_reuse.stores_of(trace, link.tensor, link.reader or second) if link else []
    made, used = graph_reuse.passes_by_loop(shared), graph_reuse.passes_by_loop(second)
    is_carried = any(made.get(loop, number) != number for loop, number in used.items())
    if link and any(held.tensor is link.tensor for built in trace.all(OptimizerBuilt) for held in built.held):
        return  # the optimizer has refused it already, as it is no leaf
    related = [Related(first.site, "this pass frees the graph")]
    if first.site.node is not second.site.node and not is_carried:
        entry = graph_reuse.link(trace, first, second, shared)
        context = [Related(store.site, "both passes go through this") for store in stores[-1:]]
        if entry is not None and entry.reader is not None:
            context.append(Related(entry.reader.site, "the first pass gets there from here"))
        message = (
            "second backward pass through a graph that the first one freed, which raises; "
            "`detach()` what the first does not train, or give it `retain_graph=True`"
        )
        related.append(Related(shared.site, "this operation is in both graphs"))
        yield from finding_at(trace, second.site, message, related, _retain(trace, reuse), context=context)
        return

    kept_at = stores[-1].site.node if stores else None
    if is_carried and isinstance(kept_at, ast.Subscript) and not isinstance(kept_at.slice, ast.Constant):
        return  # the next iteration may store under the same key
    site = stores[-1].site if stores else second.site
    context = [Related(store.site, "it is kept here") for store in stores[-3:-1]]
    if second.site.node is not first.site.node:
        related.append(Related(second.site, "this pass needs it again"))
    related.append(Related(shared.site, "this operation is in both graphs"))
    name = f"`{site.code}`" if stores else "a tensor"
    fix = None
    if not is_carried:
        message = f"{name} is computed once for all passes, {_FREED}; compute it each time, or detach it"
    elif link is not None and any(root.tensor is link.tensor for root in first.roots):
        message = (
            f"{name} still holds the previous iteration's loss, {_FREED}; reset it after each `backward()`"
        )
    else:
        message = f"{name} carries its graph into the next iteration, {_FREED}; `detach()` it in between"
        if link is not None and link.reader is not None:
            context.append(Related(link.reader.site, "the next iteration reads it here"))
        fix = _detach(trace, reuse, stores[-1]) if stores else None
    yield from finding_at(trace, site, message, related, fix, context=context)


def _retain(trace: Trace, reuse: graph_reuse.Reuse) -> Fix | None:
    """After a step the kept graph may be stale, and the first pass may be one that should not reach it."""
    call = reuse.first.site.node
    if not isinstance(call, ast.Call) or calls.is_unpacked(call) or reuse.first.call is None:
        return None
    if trace.between(reuse.first, reuse.second, Stepped) or len(call.args) > (
        1 if reuse.first.accumulates else 2
    ):
        return None
    edit = edits.SetKeyword(call, "retain_graph", "True")
    return Fix("Keep the graph in the first pass", [edit], _fails(trace, reuse, call))


def _fails(trace: Trace, reuse: graph_reuse.Reuse, changed: ast.AST) -> Proof | None:
    first, second, shared = reuse
    both = (
        first.guard
        & first.reached.get(shared, FALSE)
        & second.reached.get(shared, FALSE)
        & ~first.retains_graph
    )
    return raising.already_raises(trace, [changed], [(second, both)], each_time=False)


def _detach(trace: Trace, reuse: graph_reuse.Reuse, store: Stored) -> Fix | None:
    target, value = store.site.node, store.value
    if not isinstance(target, (ast.Name, ast.Attribute)):
        return None
    parts = value.plain() if isinstance(value, Sequence) and value.kind == "tuple" else [value]
    if not parts or not all(isinstance(part.role, Tensor) and part.role.certain for part in parts):
        return None
    code = (
        "$t = ${tuple}(part.detach() for part in $t)" if isinstance(value, Sequence) else "$t = $t.detach()"
    )
    anchor = _cut_point(trace, reuse, store)
    if anchor is None:
        return None
    every_time = store.iteration is reuse.first.iteration and trace.always(reuse.first, given=store)
    is_seen = every_time and all(map(is_seen_tensor, parts)) and _is_only_computed_with(trace, target, anchor)
    edit = edits.Insert(anchor, code, {"t": target}, after=True)
    return Fix("Detach the carried state", [edit], _fails(trace, reuse, anchor) if is_seen else None)


def _is_only_computed_with(trace: Trace, target: ast.Name | ast.Attribute, anchor: ast.stmt) -> bool:
    """A loop may also run just once, and then nothing raises. What shows the state could tell."""
    source = trace.source
    computing = {event.site.node for event in (*trace.all(Operation), *trace.all(ModuleCalled))}
    reads = (
        node
        for node in source.named([calls.last_name(target)])
        if type(node) is type(target) and isinstance(node.ctx, ast.Load)
    )
    users = [source.parent(read) or read for read in reads]
    users = [source.parent(user) or user if isinstance(user, ast.Attribute) else user for user in users]
    home = source.body_around(anchor)
    return all(
        (user in computing or isinstance(user, ast.Compare))
        and source.body_around(user) is home
        and source.statement(user).lineno <= anchor.lineno
        for user in users
    )


def _cut_point(trace: Trace, reuse: graph_reuse.Reuse, store: Stored) -> ast.stmt | None:
    """The statement after which this iteration has no more use for the state's graph."""
    source, backward = trace.source, reuse.first.site
    if store.site.source is not source:
        return None
    if backward.caller is store.site.caller and backward.source is source:
        if store.index > reuse.first.index:
            return store.site.statement
        return backward.statement if trace.always(store, given=reuse.first) else None
    if store.iteration is not reuse.first.iteration or not isinstance(store.site.node, ast.Attribute):
        return None
    statement = store.site.statement
    function = source.enclosing_function(statement)
    is_read_again = function is None or any(
        isinstance(node, ast.Attribute)
        and node.lineno > (statement.end_lineno or 0)
        and same_code(node, store.site.node)
        for node in ast.walk(function)
    )
    return None if is_read_again else statement
