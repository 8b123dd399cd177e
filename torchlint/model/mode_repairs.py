"""Fixes that put a call of a module into the right mode: `train()`, `eval()` or `no_grad()`."""

import ast
import re

from torchlint.model import edits, idle_graphs, module_use
from torchlint.model.events import Event, UnseenCall
from torchlint.model.findings import Fix
from torchlint.model.modules import ModeSet, ModuleCalled
from torchlint.model.sites import Site
from torchlint.model.trace import Trace

_NEEDS_GRADIENTS = re.compile(r"backward|\bgrad\b|requires_grad(_|\s*=)|_grad_enabled|yield")
_TAKES_FAST_PATH = ("Transformer", "MultiheadAttention")


def train_again(change: ModeSet, call: ModuleCalled, site: Site) -> Fix | None:
    """Go out as far as possible without passing the evaluation."""
    source, anchor = site.source, site.statement
    evaluation = {node for frame in change.site.stack() for node in frame.source.ancestors(frame.node)}
    for outer in source.ancestors(anchor):
        if outer in evaluation or not isinstance(outer, (ast.For, ast.While, ast.With)):
            break
        anchor = outer
    model = module_use.spelled_module(call, site, anchor)
    if model is None or anchor in evaluation or (site is call.site and not call.module.holds(change.module)):
        return None
    return Fix("Call `train()` first", [edits.Insert(anchor, "$model.train()", {"model": model})], safe=False)


def eval_first(trace: Trace, call: ModuleCalled, site: Site, block: ast.stmt) -> Fix | None:
    uses = trace.shared(module_use.Uses)
    switches = [frame for change in uses.mode_changes(call) for frame in change.site.stack()]
    undoing = {node for frame in switches for node in frame.source.ancestors(frame.node)}
    if block in undoing:
        block = site.statement
    model = module_use.spelled_module(call, site, block)
    if model is None or block in undoing:
        return None
    changes: list[edits.Edit] = [edits.Insert(block, "$model.eval()", {"model": model})]
    for trained in trace.after(call, ModuleCalled):
        if trained in uses.differentiated and trained.module.overlaps(call.module):
            if not any(
                change.index > call.index and trace.always(change, trained)
                for change in uses.mode_changes(trained)
            ):
                if any(isinstance(node, ast.Return) for node in ast.walk(block)):
                    return None
                changes.append(edits.Insert(block, "$model.train()", {"model": model}, after=True))
            break
    return Fix("Call `eval()` first", changes, safe=False)


def wrap_in_no_grad(trace: Trace, call: ModuleCalled, site: Site) -> Fix | None:
    uses, statement = trace.shared(module_use.Uses), site.statement
    code = site.source.code(statement)
    if site.source is not trace.source or _NEEDS_GRADIENTS.search(code) or isinstance(statement, ast.If):
        return None
    # The same lines may run at other times, when the graph is needed.
    nodes = set(ast.walk(statement))

    def inside(event: Event) -> bool:
        return any(frame.node in nodes for frame in event.site.stack())

    if any(
        inside(operation)
        for backward in uses.backwards
        for operation, guard in backward.reached.items()
        if guard
    ):
        return None
    others = [other for other in uses.calls if inside(other)]
    called = [
        event.module for other in others for event in uses.within(other) if isinstance(event, ModuleCalled)
    ]
    safe = (
        trace.can_run(idle_graphs.NO_GRAD_SINCE)
        and call.run.kind == "module"
        and isinstance(statement, (ast.For, ast.While))
        # Unseen code may need gradients, and attention layers compute in another way without them.
        and not any(map(inside, trace.all(UnseenCall)))
        and not any(module.opaque or module.layer.startswith(_TAKES_FAST_PATH) for module in called)
        and not any(
            idle_graphs.may_be_used(trace, other) or other in uses.graph_handed_over for other in others
        )
    )
    function = site.function
    if function is not None and "__name__" in site.source.text:
        # Another file may import the function and differentiate what it returns.
        safe = safe and uses.calls_returned_by(function).isdisjoint(others)
    wrap = edits.Wrap(statement, statement, "with ${torch.no_grad}()")
    return Fix("Run it under `torch.no_grad()`", [wrap], safe)
