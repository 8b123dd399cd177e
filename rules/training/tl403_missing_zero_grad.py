import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Escaped,
    Event,
    Finding,
    Fix,
    GradientsCleared,
    Iteration,
    Module,
    Optimizer,
    Related,
    Site,
    Stepped,
    Trace,
    UnseenCall,
    Write,
    edits,
    finding_at,
    guesses,
    rule,
)

from ..shared.ingredients import range_of
from . import lone_updates, step_anchors
from .clearing import may_clear
from .step_intervals import interval_tests, waits_for_last_pass
from .updates import Updates, is_unseen, shared_pass


@rule("TL403", "missing-zero-grad", "error")
def check(trace: Trace) -> Iterator[Finding]:
    updates = trace.shared(Updates)
    judged: set[tuple[ast.AST, Optimizer, bool]] = set()
    for step in trace.all(Stepped):
        place = (step.site.node, step.optimizer, step.iteration is None)
        if place in judged or step.optimizer.may_clear_itself:
            continue
        judged.add(place)
        if not step.optimizer.kind and guesses.AVERAGER.fits(*step.optimizer.value.clues):
            continue  # its `step` averages weights, and needs no gradients
        if guesses.ONLY_TIMES.fits(getattr(step.site.function, "name", "")):
            continue  # what it trains is thrown away
        sources = updates.sources(step)
        backward = next((event for event in sources if _is_never_cleared(updates, event, step)), None)
        if backward is not None:
            yield from _report(trace, backward, step, sources)


def _report(trace: Trace, backward: Backward, step: Stepped, sources: list[Backward]) -> Iterator[Finding]:
    name, iteration = step.optimizer.name, shared_pass(step, backward)
    message = (
        f"{'this loop' if iteration else 'this code'} never clears the gradients of `{name}`, so each step "
        f"also applies those of all earlier ones; call `{name}.zero_grad()` once for each step"
    )
    uncalled = step_anchors.uncalled(iteration, "zero_grad") if iteration else []
    related = [Related(step.site, "the step that applies them")]
    related += [Related(other.site, "this adds to them too") for other in sources]
    related += [Related(site, "this is not a call") for site in uncalled]
    related += [
        Related(site, "this does not clear all that it trains") for site in _module_clears(trace, step)
    ]
    if iteration and iteration.loop.site.source is not backward.site.source:
        related.append(Related(iteration.loop.site, "the loop"))
    fix = step_anchors.add_parentheses(uncalled) or _fix(trace, backward, step)
    yield from finding_at(trace, backward.site, message, related, fix)


def _module_clears(trace: Trace, step: Stepped) -> list[Site]:
    """They make the finding look wrong, as where the optimizer also holds the weights of a loss."""
    clears = (each for each in trace.all(GradientsCleared) if isinstance(each.owner, Module))
    beside = (each for each in clears if step.iteration and each.iteration is step.iteration)
    return list({each.site.node: each.site for each in beside}.values())


def _is_never_cleared(updates: Updates, backward: Backward, step: Stepped) -> bool:
    iteration = shared_pass(step, backward)
    if iteration is not None and waits_for_last_pass(step, backward) and not interval_tests(step, backward):
        iteration = iteration.outer  # one step for the whole loop, so the loop around it must clear
        if iteration is None:
            return False
    while iteration is not None and _is_one_update(updates, iteration, step, backward):
        iteration = iteration.outer
    if iteration is not None:
        return _repeats(updates, step, iteration) and _piles_up(updates, backward, step, iteration)
    if any(frame.node is step.site.node for frame in backward.site.stack()):
        # L-BFGS is a loop in itself, which calls the closure.
        inside = [e for e in updates.earlier(step) if step.site.node in [f.node for f in e.site.stack()]]
        cured = any(isinstance(event, GradientsCleared) or is_unseen(event) for event in inside)
        return step.optimizer.kind == "LBFGS" and not cured
    return lone_updates.class_never_clears(updates, step, backward) and updates.trace.proves(backward, step)


def _is_one_update(updates: Updates, iteration: Iteration, step: Stepped, backward: Backward) -> bool:
    """Only this pass of its loop makes such a step, as in a list of hooks or among the parts of a batch."""
    loop, outer = iteration.loop, iteration.outer
    if outer is None:
        return False
    if not loop.summarised and not _repeats(updates, step, iteration):
        return True
    is_within_batch = bool(range_of(loop)) and not range_of(outer.loop) and outer.loop.iterable is not None
    is_periodic = not step.guard.atoms <= backward.guard.atoms
    return (loop.passes == 1 and not (loop.summarised and loop.once)) or (is_within_batch and is_periodic)


def _repeats(updates: Updates, step: Stepped, iteration: Iteration) -> bool:
    """Whether the loop comes round to the same optimizer."""
    loop = iteration.loop
    if loop.once:
        built = step.optimizer.built
        made_in_loop = built is not None and built.index >= loop.start
        return iteration.number == 0 and not made_in_loop and step.optimizer.value.operator != "element"
    return any(
        isinstance(other, Stepped) and other.optimizer is step.optimizer and iteration not in other.iterations
        for other in updates.span(step.run, step.index, loop.end)
    )


def _piles_up(updates: Updates, backward: Backward, step: Stepped, iteration: Iteration) -> bool:
    trace, loop = updates.trace, iteration.loop
    events = updates.span(step.run, loop.start, loop.end)
    stepped = {event.optimizer for event in events if isinstance(event, Stepped)}
    cures = [event for event in events if may_clear(updates, event, step.optimizer, stepped)]
    cures = [cure for cure in cures if not _serves_inner_loop(updates, cure, step, stepped)]
    if trace.always(step, given=backward):
        cures = [cure for cure in cures if not _is_a_helper_s_own(cure, step)]
    vague = _as_first_met([cure for cure in cures if _is_vague(cure)], iteration)
    if trace.possible(backward, step, *(~cure.guard for cure in vague)):
        # Unseen code that only some steps meet, such as saving or testing, is not what clears for them all.
        cures = [cure for cure in cures if not _is_vague(cure)]
    if not cures:
        return trace.possible(backward, step)  # however the loop is entered, nothing in it clears
    if trace.always(step, given=backward):
        cures = [cure for cure in cures if not _is_for_first_pass(cure, cures, iteration)]
    if _leaves_a_part(updates, backward, step, cures):
        cures = []
    # A cure that this pass took another way round says nothing when a later pass meets it again.
    bypassed = {
        cure.site.node
        for cure in cures
        if iteration in cure.iterations and not trace.possible(backward, step, cure)
    }
    if any(interval_tests(cure, beyond=backward) and trace.possible(backward, cure) for cure in cures):
        return False
    cures = [cure for cure in cures if iteration in cure.iterations or cure.site.node not in bypassed]
    # Another optimizer holds the same weights under some options only, and clears for itself.
    others = [cure for cure in cures if getattr(cure, "owner", None) in stepped - {step.optimizer}]
    if any(trace.possible(backward, step, cure) for cure in cures if cure not in others):
        if all(_is_by_an_unrelated_optimizer(updates, cure, step) for cure in cures):
            trace.undecided.append(cures[0])
        return False
    return trace.proves(backward, step, unless=others)


def _is_by_an_unrelated_optimizer(updates: Updates, cure: Event, step: Stepped) -> bool:
    other = cure.owner if isinstance(cure, GradientsCleared) else None
    return isinstance(other, Optimizer) and updates.meet(other, step.optimizer) is None


def _is_a_helper_s_own(cure: Event, step: Stepped) -> bool:
    """What samples or saves every so many steps may clear to free memory, which spares the others nothing."""
    on_the_way = {frame.function for frame in step.site.stack()}
    is_elsewhere = isinstance(cure, GradientsCleared) and cure.site.function not in on_the_way
    return is_elsewhere and bool(interval_tests(cure, beyond=step))


def _as_first_met(events: list[Event], iteration: Iteration) -> list[Event]:
    """Without the later passes' repeats, whose conditions say nothing new and are often lost."""
    met = {event.site.node for event in events if iteration in event.iterations}
    return [event for event in events if iteration in event.iterations or event.site.node not in met]


def _serves_inner_loop(updates: Updates, cure: Event, step: Stepped, stepped: set[Optimizer]) -> bool:
    """A probe that is trained now and then clears for its own optimizer, in a loop of its own."""
    if not isinstance(cure, GradientsCleared) or cure.owner is step.optimizer or cure.owner not in stepped:
        return False
    own_pass = updates.training_pass(cure)
    is_inner = own_pass is not None and all(own_pass.loop is not each.loop for each in step.iterations)
    return is_inner and not updates.trace.always(cure, given=step)


def _is_for_first_pass(cure: Event, cures: list[Event], iteration: Iteration) -> bool:
    """Clearing under `if i == 0`, which is no better than clearing before the loop."""
    loop = iteration.loop
    if not loop.summarised or loop.passes < 2 or iteration.number or cure.iteration is not iteration:
        return False
    match cure.site.source.parent(cure.site.statement):
        case ast.If(ast.Compare(ast.Name(name), [ast.Eq()], [ast.Constant(0)])):
            counts = any(
                getattr(node, "id", "") == name
                for node in ast.walk(getattr(loop.site.node, "target", ast.Pass()))
            )
            return counts and all(other is cure or other.site.node is not cure.site.node for other in cures)
    return False


def _is_vague(cure: Event) -> bool:
    if isinstance(cure, Write):
        return isinstance(getattr(cure.site.node, "op", None), ast.Mult) and not _is_by_literal(cure)
    call = cure.call if isinstance(cure, (Escaped, UnseenCall)) else None
    return call is not None and not guesses.MAY_CLEAR_GRADIENTS.fits(call.name.rpartition(".")[2])


def _is_by_literal(scaling: Write) -> bool:
    return isinstance(getattr(scaling.site.node, "value", None), ast.Constant)


def _leaves_a_part(updates: Updates, backward: Backward, step: Stepped, cures: list[Event]) -> bool:
    """Whether only modules or other optimizers are cleared, and something that this one trains is in none."""
    cleared = [
        cure.owner
        for cure in cures
        if isinstance(cure, GradientsCleared) and isinstance(cure.owner, (Module, Optimizer))
    ]
    trained = [each for whole in updates.weights(step.optimizer).modules for each in (whole, *_parts(whole))]
    return len(cleared) == len(cures) and any(
        updates.meet(backward, part) and all(updates.meet(owner, part) is False for owner in cleared)
        for part in trained
        if updates.meet(step.optimizer, part) is not False
    )


def _parts(module: Module) -> list[Module]:
    return [link.child for link in module.children if link.until is None]


def _fix(trace: Trace, backward: Backward, step: Stepped) -> Fix | None:
    optimizer = step_anchors.stepped_optimizer(step)
    if optimizer is None or step.site.source is not trace.source:
        return None
    in_closure = not step.scaler and bool(step.call.values())
    anchor = step_anchors.statement_beside(step.site, backward.site)
    if in_closure:
        anchor = backward.site.statement
        if anchor is step.site.statement or backward.site.source is not trace.source:
            return None
        if step.site.body not in (step.site.source.tree, *trace.source.ancestors(anchor)):
            return None
    one_for_one = backward.iteration is step.iteration and trace.always(step, given=backward)
    if anchor and (in_closure or (one_for_one and step_anchors.is_bound_at(trace, optimizer, anchor))):
        edit = edits.Insert(anchor, "$optimizer.zero_grad()", {"optimizer": optimizer})
    elif step_anchors.own_statement(step.site):
        edit = edits.Insert(
            step.site.statement, "$optimizer.zero_grad()", {"optimizer": optimizer}, after=True
        )
    else:
        return None
    return Fix("Clear the gradients for each step", [edit])
