"""Fixes that put a call of a module into the right mode: `train()`, `eval()` or `no_grad()`."""

import ast
from itertools import takewhile

from torchlint.api import Fix, ModeSet, ModuleCalled, Site, Trace, calls, closed_region, edits

from ..shared import module_use

_ASKING_FOR_GRADIENTS = frozenset(
    {"backward", "grad", "requires_grad_", "set_grad_enabled", "is_grad_enabled"}
)
_LONGEST_WRAP = 12
"""Statements. A function that is little more than a longer loop gets a decorator."""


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
    return Fix("Call `train()` first", [edits.Insert(anchor, "$model.train()", {"model": model})])


def train_first(call: ModuleCalled, site: Site) -> Fix | None:
    anchor = site.statement
    for outer in takewhile(
        lambda node: isinstance(node, (ast.For, ast.While, ast.With)), site.source.ancestors(anchor)
    ):
        assert isinstance(outer, ast.stmt)
        anchor = outer
    model = module_use.spelled_module(call, site, anchor)
    if model is None:
        return None
    return Fix("Call `train()` first", [edits.Insert(anchor, "$model.train()", {"model": model})])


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
    return Fix("Call `eval()` first", changes)


def wrap_in_no_grad(trace: Trace, call: ModuleCalled, site: Site) -> Fix | None:
    uses, statement = trace.shared(module_use.Uses), site.statement
    if site.source is not trace.source or isinstance(statement, ast.If) or _needs_gradients(trace, statement):
        return None
    proof = closed_region.runs_without_graph(trace, [statement])
    function = site.function
    is_long = sum(isinstance(node, ast.stmt) for node in ast.walk(statement)) > _LONGEST_WRAP
    if is_long and function is not None and not _needs_gradients(trace, function):
        for_whole = closed_region.runs_without_graph(trace, function.body)
        if for_whole or (not proof and not _does_more(uses, function, statement)):
            return Fix(
                "Run it under `torch.no_grad()`", [edits.Decorate(function, "${torch.no_grad}()")], for_whole
            )
    wrap = edits.Wrap(statement, statement, "with ${torch.no_grad}()")
    return Fix("Run it under `torch.no_grad()`", [wrap], proof)


def _does_more(uses: module_use.Uses, function: ast.FunctionDef, loop: ast.stmt) -> bool:
    """Whether the function also runs a model outside the loop."""
    rest = set(ast.walk(function)) - set(ast.walk(loop))
    return any(
        frame.node in rest for call in uses.calls for frame in call.site.stack() if frame.node is not function
    )


def _needs_gradients(trace: Trace, code: ast.AST) -> bool:
    """The same lines may run at other times, when the graph is needed."""
    nodes = set(ast.walk(code))
    for node in nodes:
        name = node.arg if isinstance(node, ast.keyword) else calls.last_name(node)
        is_set = not isinstance(getattr(node, "ctx", None), ast.Load)
        is_variable = isinstance(node, ast.Name) and trace.source.qualified_name(node) is None
        if isinstance(node, (ast.Yield, ast.YieldFrom)) or (
            name == "requires_grad" and is_set and not is_variable
        ):
            return True
        if name in _ASKING_FOR_GRADIENTS and not is_variable:
            return True
    reached = (
        operation
        for backward in trace.shared(module_use.Uses).backwards
        for operation, guard in backward.reached.items()
        if guard
    )
    return any(frame.node in nodes for operation in reached for frame in operation.site.stack())
