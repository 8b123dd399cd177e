"""Whether a loop around a module builds graphs that nobody can be using."""

import ast

from torchlint.api import (
    GradFlagSet,
    Loop,
    ModuleCalled,
    Operation,
    OptimizerBuilt,
    Site,
    Trace,
    UnseenCall,
    VolatileFlag,
    calls,
    clues,
    guesses,
    mentions,
    telling_name,
)

from . import layer_kinds, module_use


def batch_loop(call: ModuleCalled) -> Loop | None:
    """The innermost loop around the model's own code that may run many times."""
    frames = list(module_use.caller_outside(call).stack())
    for iteration in module_use.repeating(call):
        loop = iteration.loop
        if any(loop.site.node in frame.source.ancestors(frame.node) for frame in frames):
            built = call.module.lineage()[-1].built
            rebuilt = built is not None and any(
                loop.site.node in at.source.ancestors(at.node) for at in built.site.stack()
            )
            varies = call.module.value.operator == "element" or call.module.stands_for is not None
            return None if rebuilt or varies else loop
    return None


def builds_graph(trace: Trace, call: ModuleCalled, loop: Loop) -> bool:
    """It does so for the sake of the weights alone: nobody asked for the gradient of an input."""
    parts = call.module.subtree()
    code = (found for part in parts for found in layer_kinds.mentions_of(part.value.cls))
    if any("grad" in found.methods or "create_graph" in found.names for found in code):
        return False
    if trace.before(call, VolatileFlag) and "volatile" in mentions(loop.site.source).names:
        return False
    events = trace.events[loop.start : loop.end]
    if any(
        isinstance(event, VolatileFlag) or (isinstance(event, GradFlagSet) and event.on) for event in events
    ):
        return False
    if any(
        flag.module and flag.module.overlaps(call.module) and flag.freezes for flag in trace.all(GradFlagSet)
    ):
        return False
    operations = [event for event in trace.events[call.index : call.end] if isinstance(event, Operation)]
    if any(
        operand.tensor.is_leaf and not operand.tensor.is_parameter and operand.needs_grad
        for operation in operations
        for operand in operation.operands
    ):
        return False
    reaches_weights = any(
        operand.tensor.is_parameter and operand.needs_grad & operation.grad_enabled
        for operation in operations
        for operand in operation.operands
    )
    return reaches_weights and not _attacks(loop.site)


def _attacks(loop: Site) -> bool:
    callees = (node.func for node in ast.walk(loop.node) if isinstance(node, ast.Call))
    return any(guesses.ATTACK.fits(*clues(loop.source, callee)) for callee in callees)


def is_named_evaluation(trace: Trace, call: ModuleCalled, loop: Loop) -> bool:
    """Without `eval()`, a loop shows what it is by its data or its function, once the model is trained."""
    uses = trace.shared(module_use.Uses)
    if call in uses.graph_handed_over or not isinstance(loop.site.node, ast.For):
        return False
    following = uses.next_backward(call)
    if following is not None and following.iteration in call.iterations:
        return False  # a loop within a training step, such as one in `predict_poses`
    optimized = [module for built in trace.before(call, OptimizerBuilt) for module in built.modules]
    if not layer_kinds.has_weights(call.module) and not any(map(call.module.overlaps, optimized)):
        return False  # it may be a loss
    function = loop.site.function
    names = [*clues(loop.site.source, loop.site.node.iter), function.name if function else ""]
    trained = [
        other for other in uses.differentiated if other.module.overlaps(call.module) and other.precedes(call)
    ]
    return bool((trained or call.run.kind == "module") and guesses.EVALUATING_LOOP.fits(*names)) and all(
        other.site.node is not call.site.node for other in trained
    )


def may_be_used(trace: Trace, call: ModuleCalled) -> bool:
    uses = trace.shared(module_use.Uses)
    # Where the same line passes gradients on in eval mode, we may just have lost sight of this graph.
    twins = [other for other in uses.differentiated if other.site.node is call.site.node]
    return (
        any(other.guard & other.in_eval_mode for other in twins)
        or not uses.is_apart_from_training(call)
        or (call in uses.graph_kept and not _entry_point_evaluates(call))
        or call in trace.shared(_given_to_learners)
    )


def _entry_point_evaluates(call: ModuleCalled) -> bool:
    """Nobody differentiates what `validate(...)` returns or keeps."""
    entry = call.run.function
    return entry is not None and bool(call.in_eval_mode) and guesses.ONLY_SCORES.fits(entry.name)


def _given_to_learners(trace: Trace) -> set[ModuleCalled]:
    learners = [event for event in trace.all(UnseenCall) if guesses.MAY_DIFFERENTIATE.fits(event.call.name)]
    return trace.shared(module_use.Uses).calls_given_to(learners)


def caller_may_disable(trace: Trace, call: ModuleCalled) -> bool:
    """Frameworks call hooks, and subclasses call helpers, with gradients off."""
    for frame in call.site.stack():
        function = frame.function
        for decorator in function.decorator_list if function else ():
            if calls.last_name(decorator) not in ("staticmethod", "classmethod") and not _is_main(decorator):
                return True
    entry = call.run.function
    if entry is None:
        return False
    # A function that the file mentions but that we did not reach is called in a way that we do not know.
    source = trace.source
    mentioned = any(
        telling_name(source, node) and _under_no_grad(Site(source, node))
        for node in source.named([entry.name])
    )
    switched_off = any(
        isinstance(source.parent(switch), ast.Expr)
        and calls.literal(calls.argument(switch, "mode", 0)) is False
        for switch in source.calls_to(["set_grad_enabled"])
    )
    return mentioned or switched_off or guesses.HOOK_OR_HELPER.fits(entry.name) or _is_unit_test(call)


def _is_main(decorator: ast.expr) -> bool:
    """`@hydra.main(...)` and the decorators of `click`."""
    return isinstance(decorator, ast.Call) and calls.last_name(decorator.func) in (
        "main",
        "command",
        "option",
        "argument",
    )


def _under_no_grad(site: Site) -> bool:
    holders = (
        node for node in site.source.ancestors(site.node) if isinstance(node, (ast.With, ast.FunctionDef))
    )
    headers = (
        part for node in holders for part in getattr(node, "items", getattr(node, "decorator_list", ()))
    )
    return any(guesses.ABOUT_GRAD_MODE.fits(*clues(site.source, header)) for header in headers)


def _is_unit_test(call: ModuleCalled) -> bool:
    """It builds a small model of its own and asserts things about it."""
    entry = call.run.function
    if entry is None or not guesses.UNIT_TEST.fits(entry.name):
        return False
    source, body = entry.scope.unit.source, entry.definition
    named = source is not None and guesses.ASSERTION.fits(*mentions(source, body).names)
    return named or any(isinstance(node, ast.Assert) for node in ast.walk(body))
