"""A loop steps with no backward pass, or runs one and never steps."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Event,
    Finding,
    GradientRead,
    GradientsCleared,
    ModuleCalled,
    Optimizer,
    OptimizerBuilt,
    Related,
    Site,
    Stepped,
    Tensor,
    Trace,
    UnseenCall,
    contents,
    finding_at,
    guesses,
    mentions,
    rule,
)

from ..shared.whole_runs import is_handed_on, is_in_a_program, root
from .updates import Updates, is_unseen


@rule("TL415", "incomplete-training-step", "error")
def check(trace: Trace) -> Iterator[Finding]:
    yield from _without_result(trace)
    if trace.all(OptimizerBuilt) and not trace.sight.losses:
        updates = trace.shared(Updates)
        yield from _without_backward(trace, updates)
        yield from _without_step(trace, updates)


def _uses_gradients_otherwise(trace: Trace, updates: Updates, event: Event) -> bool:
    named = (node for source in (trace.source, *trace.sight.imported) for node in source.named(["grad"]))
    is_assigned = any(isinstance(each, ast.Attribute) and isinstance(each.ctx, ast.Store) for each in named)
    return is_assigned or any(
        is_unseen(each) or isinstance(each, GradientRead) for each in updates.timeline(event.run)
    )


def _without_backward(trace: Trace, updates: Updates) -> Iterator[Finding]:
    if any("backward" in (each.call.name, *(each.call.inner_names or ())) for each in trace.all(UnseenCall)):
        return
    passes = {root(each) for each in trace.all(Backward, hypothetical=True) if not each.assumed}
    for step in trace.all(Stepped):
        loop = step.iteration.loop if step.iteration else None
        is_plain = step.optimizer.kind and (step.scaler or not step.call.values())
        if loop is None or not is_plain or root(step) in passes or not is_in_a_program(step):
            continue
        called = [
            each for each in trace.during(range(loop.start, step.index), ModuleCalled) if each.grad_enabled
        ]
        unseen = trace.during(range(loop.start, step.index), UnseenCall)
        is_skipped = any(
            isinstance(item.role, Tensor) and item.role.needs_grad
            for each in unseen
            for given in each.call.values()
            for _, item in contents(given)
        )
        if called and not is_skipped and not _uses_gradients_otherwise(trace, updates, step):
            passes.add(root(step))
            message = (
                f"`{step.optimizer.name}` steps, but nothing calls `backward()`, so there are no gradients "
                "and nothing is trained"
            )
            yield from finding_at(trace, step.site, message, [Related(called[0].site, "the model runs here")])


def _without_step(trace: Trace, updates: Updates) -> Iterator[Finding]:
    judged: set[Optimizer] = set()
    for clear in trace.all(GradientsCleared):
        optimizer, loop = clear.owner, clear.iteration.loop if clear.iteration else None
        if not isinstance(optimizer, Optimizer) or optimizer in judged or loop is None or not optimizer.kind:
            continue
        judged.add(optimizer)
        steps = [each for each in trace.all(Stepped, hypothetical=True) if root(each) is root(clear)]
        stepped = {
            each.optimizer for each in steps if each.optimizer is optimizer or trace.possible(each, clear)
        }
        if not is_in_a_program(clear) or any(updates.meet(each, optimizer) is not False for each in stepped):
            continue
        if is_handed_on(trace, optimizer.value, clear) or _uses_gradients_otherwise(trace, updates, clear):
            continue
        within = [
            each for each in updates.span(clear.run, loop.start, loop.end) if isinstance(each, Backward)
        ]
        backward = next(
            (each for each in within if updates.meet(each, optimizer) and trace.proves(clear, each)), None
        )
        # A network that passes gradients on to one that is trained may be held still on purpose.
        if backward is not None and not any(_may_serve(updates, backward, each, within) for each in stepped):
            message = (
                "these gradients are cleared and never applied, since nothing calls "
                f"`{optimizer.name}.step()`, so its weights are not trained"
            )
            yield from finding_at(
                trace, backward.site, message, [Related(clear.site, "they are cleared here")]
            )


def _may_serve(updates: Updates, backward: Backward, optimizer: Optimizer, passes: list[Backward]) -> bool:
    """Where that is not known, an optimizer with a backward pass of its own is taken not to need this one."""
    meets = updates.meet(backward, optimizer)
    return meets or (meets is None and not any(updates.meet(each, optimizer) for each in passes))


def _without_result(trace: Trace) -> Iterator[Finding]:
    source = trace.source
    for function in source.nodes(ast.FunctionDef):
        owner = source.parent(function)
        if function.name != "training_step" or not isinstance(owner, ast.ClassDef) or function.decorator_list:
            continue
        bases = [source.qualified_name(each) or "" for each in owner.bases]
        is_automatic = mentions(source).words.isdisjoint(
            ("automatic_optimization", "manual_backward", "backward")
        )
        ends = [*source.nodes_beside(ast.Return, function), *source.nodes_beside(ast.Raise, function)]
        trains = guesses.COMPUTES_A_LOSS.fits(*mentions(source, function).callees)
        if (
            bases
            and all(each.endswith(".LightningModule") for each in bases)
            and is_automatic
            and trains
            and not ends
        ):
            message = (
                "`training_step` returns nothing, so Lightning skips every step and nothing is trained; "
                "return the loss"
            )
            yield from finding_at(trace, Site(source, function.body[-1]), message)
