"""The loss was cut from the parameters before `backward`."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Finding,
    Fix,
    Operation,
    Related,
    Site,
    Stepped,
    Tensor,
    Trace,
    UnseenCall,
    calls,
    edits,
    finding_at,
    rule,
    weights_of,
)

from ..shared.attempts import expects_error
from . import graph_breaks

_SPELLINGS = {"data": "`.data`", "compare": "a comparison", "no_grad": "running without gradients"}


@rule("TL306", "backward-without-graph", "error")
def check(trace: Trace) -> Iterator[Finding]:
    graph = graph_breaks.GraphBreaks(trace)
    reported: set[ast.AST] = set()
    for site, found in (*_broken_tensors(trace, graph), *_numbers(trace, graph)):
        # Under `no_grad` every operation is a cut, and the one nearest to the loss stands for them.
        graph_break = found[0]
        if graph_break.site.node not in reported and site.node not in reported and not expects_error(site):
            reported.update((graph_break.site.node, site.node))
            yield from _finding(trace, site, graph_break, found[1:])
    for backward, step, graph_break in graph_breaks.starved_optimizers(trace):
        if backward.site.node not in reported and graph_break.site.node not in reported:
            reported.add(graph_break.site.node)
            message = (
                f"the loss is cut by {_spelling(graph_break)} from all the parameters that "
                f"`{step.site.code}` updates, so they never get a gradient; keep them connected"
            )
            related = [
                Related(backward.site, "the backward pass"),
                Related(step.site, "this has nothing to apply"),
            ]
            yield from finding_at(trace, _place(graph_break), message, related)


def _broken_tensors(
    trace: Trace, graph: graph_breaks.GraphBreaks
) -> Iterator[tuple[Site, tuple[graph_breaks.GraphBreak, ...]]]:
    for backward in trace.all(Backward):
        if backward.assumed or not backward.roots:
            continue
        reach = graph.of(backward.roots)
        if not reach.breaks or trace.possible(backward, reach.live):
            continue
        is_cut_here = any(each.site.function is backward.site.function for each in reach.breaks)
        if not is_cut_here and not trace.proves(backward):
            continue  # a test that we lost, such as of the mode, may keep this caller from the backward pass
        forced = any(graph_break.forced for graph_break in reach.breaks)
        if not forced or (backward.accumulates and _is_training(trace, backward)):
            yield backward.site, reach.breaks


def _is_training(trace: Trace, backward: Backward) -> bool:
    """A new leaf may be there for its own gradient, unless it is the loss or an optimizer steps next."""
    return any(root.tensor.is_leaf for root in backward.roots) or bool(trace.after(backward, Stepped))


def _numbers(
    trace: Trace, graph: graph_breaks.GraphBreaks
) -> Iterator[tuple[Site, tuple[graph_breaks.GraphBreak, ...]]]:
    for use in trace.all(UnseenCall):
        number = use.receiver if getattr(use.receiver, "builtin", "") == "number" else None
        if number and use.call.name == "backward" and (found := graph.behind(number)):
            yield use.site, found


def _spelling(graph_break: graph_breaks.GraphBreak) -> str:
    return _SPELLINGS.get(graph_break.how, f"`{graph_break.how}`")


def _place(graph_break: graph_breaks.GraphBreak) -> Site:
    return (_switch(graph_break.site) if graph_break.how == "no_grad" else None) or graph_break.site


def _switch(site: Site) -> Site | None:
    """The `with`, the decorator or the statement that turned gradients off."""
    for frame in site.stack():
        for outer in frame.source.ancestors(frame.node):
            managers = [item.context_expr for item in getattr(outer, "items", ())]
            for manager in (*managers, *getattr(outer, "decorator_list", ())):
                name = calls.last_name(getattr(manager, "func", manager))
                if name in ("no_grad", "inference_mode", "set_grad_enabled"):
                    return frame.at(manager)
    for call in site.source.calls_to(["set_grad_enabled"]):
        is_switch = site.source.statement(call) is site.source.parent(call)
        if is_switch and calls.literal(calls.argument(call, "mode", 0)) is False:
            return Site(site.source, call)
    return None


def _finding(
    trace: Trace,
    backward: Site,
    graph_break: graph_breaks.GraphBreak,
    others: tuple[graph_breaks.GraphBreak, ...],
) -> Iterator[Finding]:
    how = _spelling(graph_break)
    outcome = (
        "`requires_grad` on the result only hides it, and `backward()` reaches no weight"
        if graph_break.forced
        else "so `backward()` raises"
    )
    advice = (
        "compute it with gradients on"
        if graph_break.how == "no_grad"
        else "keep to differentiable tensor operations"
    )
    pause = ";" if graph_break.forced else ","
    message = f"the loss is cut from the parameters by {how}{pause} {outcome}; {advice}"
    places = [
        (backward, "the backward pass"),
        (graph_break.rebuilt, "this makes a new tensor, with no history"),
        (graph_break.forced, "this starts a new graph"),
        *((other.site, "it is also cut here") for other in (*others[:2], *others[-1:])),
    ]
    site = _place(graph_break)
    if site is not graph_break.site:
        places.append((graph_break.site, "this runs without gradients"))
    related = {place.node: Related(place, why) for place, why in reversed(places) if place is not None}
    yield from finding_at(
        trace,
        site,
        message,
        list(related.values())[::-1],
        None if others else _fix(trace, backward, graph_break),
    )


def _fix(trace: Trace, backward: Site, graph_break: graph_breaks.GraphBreak) -> Fix | None:
    """Unsafe, since other uses of the value may need it detached."""
    node, operation = graph_break.site.node, graph_break.operation
    if (
        operation is None
        or graph_break.rebuilt
        or (graph_break.forced and graph_break.forced.node is not node)
    ):
        return None
    if not _trains_what_is_cut_off(trace, backward, operation):
        return None
    match graph_break.how, node:
        case "data", ast.Attribute(value=kept):
            pass
        case "detach", ast.Call(func=ast.Attribute(value=kept, attr="detach"), args=[]):
            pass
        case "Variable" | "tensor", ast.Call(args=[kept], keywords=[] | [ast.keyword(arg="requires_grad")]):
            pass
        case _:
            return None
    values = trace.values(kept)
    if not values or not all(isinstance(value.role, Tensor) for value in values):
        return None
    return Fix("Keep the graph", [edits.Replace(node, "$x", {"x": kept})])


def _trains_what_is_cut_off(trace: Trace, site: Site, graph_break: Operation) -> bool:
    """If the optimizer that steps next is for other weights, as in a GAN, then the cut is meant."""
    behind = weights_of(Backward(graph_break.operands))
    passes = [backward for backward in trace.all(Backward) if backward.site.node is site.node]
    steps = [step for backward in passes for step in trace.after(backward, Stepped)[:1]]
    return all(weights_of(step.optimizer).meets(behind) is not False for step in steps)
