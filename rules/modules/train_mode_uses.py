"""The reasons for which a script runs a model in training mode without training it."""

from __future__ import annotations

import ast
from functools import reduce
from operator import or_

from torchlint.api import (
    Backward,
    DropoutApplied,
    Guard,
    Iteration,
    Loop,
    ModeSet,
    Module,
    ModuleCalled,
    Object,
    Operation,
    OptimizerBuilt,
    Site,
    Stepped,
    Tensor,
    Trace,
    UnseenCall,
    clues,
    constant,
    guesses,
    mentions,
    roles,
    same_code,
)

from ..shared import layer_kinds, module_use
from ..shared.ingredients import range_of
from .looped_data import is_held_out, is_loader

_FEW_REPEATS = 3


def is_part_of_training(trace: Trace, call: ModuleCalled) -> bool:
    """Targets, pseudo-labels, rollouts and a generator's samples are made in training mode by design."""
    uses = trace.shared(module_use.Uses)
    entry = module_use.caller_outside(call).node
    if not _scores_a_whole_loader(call) and any(
        other.site.node is call.site.node and module_use.caller_outside(other).node is entry
        for other in uses.feeding_a_loss
        if other not in uses.differentiated
    ):
        return True
    if _is_beside_a_trained_call(trace, call) or _comes_just_before_the_step(trace, call):
        return True
    if _leads_to_the_backward_pass(trace, call):
        return True
    passes = module_use.repeating(call)
    if passes:
        following = uses.next_backward(call)
        if (following and _is_in_the_step(trace, call, passes, following)) or _is_cached(trace, call):
            return True
        for event in trace.events[passes[0].start : passes[0].loop.end]:
            if (
                isinstance(event, UnseenCall)
                and event.call.name.endswith("step")
                and _is_assigned(event.site)
            ):
                # Episodes that are played once all training is over can only be a test.
                start = passes[-1].loop.start if call.run.kind == "module" else 0
                return any(each.index > start for each in uses.backwards)
            if isinstance(event, ModuleCalled) and event in uses.differentiated and _repeats(call, event):
                return True
    if is_switched_back(trace, call) or _is_validated_between_switches(trace, call):
        return False
    function = call.site.function
    draws = function is not None and guesses.DRAWS_SAMPLES.fits(*mentions(call.site.source, function).names)
    if (
        draws
        and len({each.site.node for each in trace.all(OptimizerBuilt) if trace.possible(each, call)}) > 1
    ):
        return True
    critics = [each for made_by, each in trace.shared(_generators) if call.module.overlaps(made_by)]
    return any(each.run is not call.run or each.guard.meets(call.guard) for each in critics)


def _leads_to_the_backward_pass(trace: Trace, call: ModuleCalled) -> bool:
    """It runs with gradients in every step, so we have only lost the way from it to the loss."""
    backward = trace.shared(module_use.Uses).next_backward(call)
    if backward is None or backward.iteration is None or backward.iteration not in call.iterations:
        return False
    between = call.iterations[: call.iterations.index(backward.iteration)]
    if not call.guard.implies(call.grad_enabled) or any(is_loader(each.loop.iterable) for each in between):
        return False
    tests = (atom.origin for atom in call.guard.atoms - backward.guard.atoms if atom.origin)
    return not any(isinstance(each, ast.Mod) for test in tests for each in ast.walk(test))


def _scores_a_whole_loader(call: ModuleCalled) -> bool:
    """What such a pass leaves in the model's attributes may seem to reach the next loss."""
    loops = (each.loop for each in call.iterations if is_loader(each.loop.iterable))
    return any(guesses.ONLY_SCORES.fits(getattr(each.site.function, "name", "")) for each in loops)


def _is_validated_between_switches(trace: Trace, call: ModuleCalled) -> bool:
    """Who calls `train()` anew in each epoch expects the pass over held-out data to have left that mode."""
    if not any(is_held_out(each.loop.iterable) for each in call.iterations):
        return False
    changes = trace.shared(module_use.Uses).mode_changes(call)
    return any(each.training and each.iteration is not None for each in changes[:1])


def _is_in_the_step(trace: Trace, call: ModuleCalled, passes: list[Iteration], backward: Backward) -> bool:
    """Once in each step, or several times on its batch, as to estimate a teacher's uncertainty."""
    inner, *outer = passes
    if backward.iteration is inner:
        return trace.always(_by_any_candidate(trace, call), backward)
    is_repeat = backward.iteration in outer[:1] and range_of(inner.loop) and _is_over_data(outer[0].loop)
    return bool(is_repeat) and trace.always(inner.guard, backward)


def _by_any_candidate(trace: Trace, call: ModuleCalled) -> Guard:
    """One line calls each of the models that a setting may pick."""
    twins = (each for each in trace.shared(module_use.Uses).calls if each.site.node is call.site.node)
    return reduce(or_, (each.guard for each in twins if each.iteration is call.iteration))


def _comes_just_before_the_step(trace: Trace, call: ModuleCalled) -> bool:
    """Between a backward pass and its step, as to weigh the gradients."""
    if call.iteration is None:
        return False
    passes, steps = trace.before(call, Backward), trace.after(call, Stepped)
    if not passes or not steps:
        return False
    backward, step = passes[-1], steps[0]
    is_amid = backward.iteration is call.iteration is step.iteration
    return is_amid and trace.always(call, step) and not trace.between(backward, call, Stepped)


def _is_cached(trace: Trace, call: ModuleCalled) -> bool:
    """A batch that other runs train on at once is encoded first, and its pass may go on to train."""
    with_gradients = [
        other
        for other in trace.shared(module_use.Uses).calls
        if other.module is call.module
        and call.iteration in other.iterations
        and other.guard.implies(other.grad_enabled)
    ]
    goes_on = any(call.precedes(other) and trace.possible(call, other) for other in with_gradients)
    return goes_on and any(other.call.args == call.call.args for other in with_gradients)


def _is_beside_a_trained_call(trace: Trace, call: ModuleCalled) -> bool:
    """One call of a function runs models with gradients and without, before their backward pass."""
    uses, caller = trace.shared(module_use.Uses), module_use.caller_outside(call).caller
    backward = uses.next_backward(call)
    if caller is None or backward is None or backward.iteration not in call.iterations:
        return False
    # With no loop of its own in between, helpers may lead from that function to either call.
    shared = (
        set(caller.stack()) - set(backward.site.stack()) if backward.iteration is call.iteration else set()
    )
    return caller not in backward.site.stack() and any(
        backward in uses.differentiated.get(other, (backward,) if other.module is call.module else ())
        and other.guard.implies(other.grad_enabled)
        and (module_use.caller_outside(other).caller is caller or not shared.isdisjoint(other.site.stack()))
        for other in uses.calls
    )


def is_switched_back(trace: Trace, call: ModuleCalled) -> bool:
    """A function that goes on to `train()` and trains nothing takes itself to have run in eval mode."""
    site = module_use.caller_outside(call)
    change = next((each for each in trace.after(call, ModeSet) if each.module.overlaps(call.module)), None)
    if change is None or not change.training or site.function is None or site.caller is None:
        return False
    trains = guesses.TRAINING_CALL.fits(*mentions(site.source, site.function).callees - {"train"})
    return change.site.caller is site.caller and change.site.statement in site.function.body and not trains


def is_transductive(layer: Module) -> bool:
    """With `momentum=1`, as in few-shot learning, batch norm keeps no statistics worth using."""
    return layer.built is not None and constant(layer.built.get(None, "momentum")) == 1


def _is_assigned(site: Site) -> bool:
    """As in `state, reward, done, info = env.step(action)`."""
    return isinstance(site.statement, ast.Assign)


def _repeats(call: ModuleCalled, trained: ModuleCalled) -> bool:
    """The batch that has just been trained on is scored for the log, perhaps without its perturbation."""
    if trained.site.caller is not call.site.caller or trained.iteration is not call.iteration:
        return False
    is_over_batches = call.iteration is not None and _is_over_data(call.iteration.loop)
    is_in_every_pass = trained.guard.implies(call.guard & call.grad_enabled)
    is_same = trained.call.args == call.call.args and not _picks_held_out_rows(call.site)
    return is_same or (is_over_batches and is_in_every_pass)


def _picks_held_out_rows(site: Site) -> bool:
    """One graph holds all the splits, which `out[data.val_mask]` tells apart."""
    later = (each for each in site.source.block(site.statement) if each.lineno >= site.statement.lineno)
    picks = (node.slice for each in later for node in ast.walk(each) if isinstance(node, ast.Subscript))
    return any(guesses.EVALUATION_DATA.fits(*clues(site.source, each)) for each in picks)


def _is_over_data(loop: Loop) -> bool:
    return loop.iterable is not None and not range_of(loop)


def _generators(trace: Trace) -> list[tuple[Module, ModuleCalled]]:
    """Modules whose output is judged by a module that has another optimizer, each with that call."""
    uses = trace.shared(module_use.Uses)
    groups = [built.modules for built in trace.all(OptimizerBuilt)]
    losses: dict[Module, set[ast.AST]] = {}
    for call, backwards in uses.differentiated.items():
        losses.setdefault(call.module, set()).update(each.site.node for each in backwards)
    found: list[tuple[Module, ModuleCalled]] = []
    for critic in uses.differentiated if len(groups) > 1 else ():
        if len(losses[critic.module]) == 1 and _is_called_once(uses, critic):
            continue  # a head with its own optimizer learns along with its trunk
        rivals = [group for group in groups if any(module.overlaps(critic.module) for module in group)]
        for _, tensor in (option for value in critic.call.args for option in roles(value, Tensor)):
            maker = _maker(uses, tensor.origin) if rivals else None
            if maker and not any(module.overlaps(maker.module) for group in rivals for module in group):
                found.append((maker.module, critic))
    return found


def _is_called_once(uses: module_use.Uses, call: ModuleCalled) -> bool:
    return all(each.site.node is call.site.node for each in uses.differentiated if each.module is call.module)


def _maker(uses: module_use.Uses, operation: Operation | None, depth: int = 3) -> ModuleCalled | None:
    if operation is None or not depth:
        return None
    earlier = (_maker(uses, operand.tensor.origin, depth - 1) for operand in operation.operands[::-1])
    return uses.call_around(operation) or next(filter(None, earlier), None)


def checks_its_statistics(call: ModuleCalled) -> bool:
    """The script reads the running statistics of the layer that it called, so it wants them updated."""
    node, source = call.site.node, call.site.source
    return isinstance(node, ast.Call) and any(
        read.attr in ("running_mean", "running_var")
        and read.lineno > node.lineno
        and same_code(read.value, node.func)
        for read in source.nodes(ast.Attribute)
    )


def samples_on_purpose(trace: Trace, call: ModuleCalled) -> bool:
    """Monte Carlo dropout asks for training mode just beforehand, or runs one input many times."""
    uses = trace.shared(module_use.Uses)
    changes = uses.mode_changes(call)
    if goes_back := is_switched_back(trace, call):
        # Only a `train()` that the function itself has just called: not its caller's, nor how it last ended.
        caller = module_use.caller_outside(call).caller
        changes = [each for each in changes if any(frame is caller for frame in each.site.stack())]
    for change, earlier in zip(changes, [*changes[1:], None], strict=False):
        if trace.possible(change, call):
            if _only_restores(change, earlier, call) or change.site.node in trace.shared(_before_training):
                break
            between = trace.between(change, call, ModuleCalled)
            if any(
                other in uses.differentiated and other.module.overlaps(change.module) for other in between
            ):
                break
            if _served_its_own_function(change, between, call):
                break
            if trace.always(change, call):
                return True
    is_named = guesses.MONTE_CARLO.fits(*(getattr(each.function, "name", "") for each in call.site.stack()))
    return (is_named or (not goes_back and _runs_one_input_often(trace, call))) and _may_drop(trace, call)


def _may_drop(trace: Trace, call: ModuleCalled) -> bool:
    """With batch norm alone, training mode adds nothing to sample from."""
    whole = call.module.lineage()[-1]
    applies = any(isinstance(each, DropoutApplied) for each in trace.shared(module_use.Uses).within(call))
    has_one = any(layer_kinds.mode_effect(part) == "dropout" for part in layer_kinds.parts_of(whole))
    return applies or has_one or not layer_kinds.is_fully_seen(call.module)


def _runs_one_input_often(trace: Trace, call: ModuleCalled) -> bool:
    uses = trace.shared(module_use.Uses)
    for iteration in call.iterations[1:]:
        site = iteration.loop.site
        repeats = getattr(iteration.loop.iterable, "operator", "") == "range" and not uses.trains_in(
            iteration.loop
        )
        if repeats and guesses.MEASURES_SPREAD.fits(*mentions(site.source, site.function).callees):
            return True
    iterable = call.iteration.loop.iterable if call.iteration else None
    if call.iteration is None or not isinstance(iterable, Object) or iterable.operator != "range":
        return False
    if not call.call.values() or constant(iterable.operands[1], _FEW_REPEATS + 1) in range(_FEW_REPEATS + 1):
        return False
    loop = call.iteration.loop.site
    changing = {
        node.id
        for node in ast.walk(loop.node)
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    frame = next(
        (frame for frame in call.site.stack() if loop.node in frame.source.ancestors(frame.node)), call.site
    )
    inputs = {node.id for node in ast.walk(frame.node) if isinstance(node, ast.Name)}
    return not inputs & changing and not uses.trains_in(call.iteration.loop)


def _served_its_own_function(change: ModeSet, between: list[ModuleCalled], call: ModuleCalled) -> bool:
    """One that has returned since ran the model under it, as where batch norm is recalibrated."""
    caller = change.site.caller
    return (
        caller is not None
        and caller not in call.site.stack()
        and any(caller in each.site.stack() and each.module.overlaps(change.module) for each in between)
    )


def _only_restores(change: ModeSet, earlier: ModeSet | None, call: ModuleCalled) -> bool:
    """The `train()` that ends a validation, in a loop or a function that has since been left."""
    if earlier is None or earlier.training:
        return False
    loops = {iteration.loop for iteration in call.iterations}
    left_loop = any(iteration.loop not in loops for iteration in change.iterations)
    caller = change.site.caller
    left_function = caller is not None and caller is earlier.site.caller and caller not in call.site.stack()
    return (left_loop and change.iteration is earlier.iteration) or left_function


def _before_training(trace: Trace) -> set[ast.AST]:
    """The `train()` calls that start some pass of training, as one does that all phases of a loop share."""
    uses = trace.shared(module_use.Uses)
    firsts = {call.site.node: call for call in reversed(uses.calls) if call in uses.differentiated}
    return {
        change.site.node
        for call in firsts.values()
        for change in uses.mode_changes(call)[:1]
        if change.iteration in call.iterations
    }
