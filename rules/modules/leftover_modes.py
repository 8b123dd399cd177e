"""Which `eval()` a training call still runs under, and whether that was meant."""

import ast
from bisect import bisect_left
from collections import defaultdict
from itertools import islice
from operator import attrgetter

from torchlint.api import (
    Atom,
    AtomKind,
    Backward,
    Escaped,
    Event,
    GradFlagSet,
    GradientsCleared,
    Guard,
    Loop,
    ModeSet,
    Module,
    ModuleCalled,
    Object,
    Saved,
    Site,
    StateLoaded,
    Stepped,
    Trace,
    constant,
    guesses,
    mentions,
    on_gpu,
    same_code,
)

from ..shared import layer_kinds, module_use
from . import evaluations

_STEPS_TRIED = 4


def mode_matters(trace: Trace, call: ModuleCalled) -> bool:
    events = trace.shared(module_use.Uses).within(call)
    called = [event.module for event in events if isinstance(event, ModuleCalled)]
    if layer_kinds.follows_mode(call.module) or any(
        module.opaque and not module.copy_of for module in called
    ):
        return True
    if not layer_kinds.is_fully_seen(call.module) or _is_beside_what_follows_the_mode(trace, call):
        return True
    # cuDNN refuses the backward pass of a recurrent layer in eval mode.
    return bool(on_gpu(call.places)) and any(map(layer_kinds.is_recurrent, called))


def _is_beside_what_follows_the_mode(trace: Trace, call: ModuleCalled) -> bool:
    """It is one of the layers that `model.get_loss(batch)` runs. A dropout that is off joins no graph."""
    entry = module_use.caller_outside(call)
    if entry is call.site or not call.in_eval_mode:
        return False
    named = layer_kinds.mentions_of(call.module.lineage()[-1].value.cls)
    reads_it = any("training" in each.attributes for each in named)
    return reads_it or entry.node in trace.shared(_entries_that_follow_the_mode)


def _entries_that_follow_the_mode(trace: Trace) -> set[ast.AST]:
    asleep = (each for each in trace.shared(module_use.Uses).calls if each.in_eval_mode and each.grad_enabled)
    return {module_use.caller_outside(each).node for each in asleep if layer_kinds.mode_effect(each.module)}


def updates(trace: Trace, call: ModuleCalled, backward: Backward) -> bool:
    """Whether the gradients go into the module's weights, as those of an attack or a critic do not."""
    if not backward.accumulates:
        return False
    module = call.module
    wrapped = [link.child for link in module.children] if module.inner is not None else []
    following = (step for step in trace.after(backward, Stepped) if trace.possible(call, backward, step))
    for step in islice(following, _STEPS_TRIED):
        optimizer = step.optimizer
        owners = [held.module for held in optimizer.held if held.module is not None]
        is_whole = any(owner.holds(module) or owner in (module.unwrapped(), *wrapped) for owner in owners)
        if not is_whole and not _is_chained_from(module, owners):
            is_held = any(_shares_a_part(module, owner) for owner in owners)
            if not (is_held or not optimizer.complete) or not _was_training(trace, call, is_held):
                continue
        cleared = [
            event
            for event in trace.between(backward, step, GradientsCleared)
            if event.owner in (optimizer, module)
        ]
        switched = [event for event in trace.between(call, step, ModeSet) if event.module.overlaps(module)]
        return not any(trace.always(event, backward.guard & step.guard) for event in [*cleared, *switched])
    return False


def backward_after_augmenting(trace: Trace, call: ModuleCalled) -> Backward | None:
    """A module without weights that disturbs the batch in training mode, as it did in the first pass."""
    uses, module = trace.shared(module_use.Uses), call.module
    if call.iteration is None or not call.in_eval_mode or module.value.cls is None or module.parents:
        return None
    backward = uses.next_backward(call)
    if backward is None or backward.iteration is not call.iteration:
        return None
    first = next(each for each in uses.calls if each.site.node is call.site.node and each.module is module)
    is_on_at_first = first.guard.implies(first.in_train_mode & first.grad_enabled)
    is_weightless = not layer_kinds.has_weights(module) and layer_kinds.follows_mode(module)
    return backward if is_on_at_first and is_weightless and first in uses.feeding_a_loss else None


def _is_chained_from(model: Module, owners: list[Module]) -> bool:
    """As `Sequential(trunk, head)` is, where the optimizer takes the weights of each."""
    parts = [link.child for link in model.children] if model.layer == "Sequential" else []
    return bool(parts) and all(any(owner.holds(part) for owner in owners) for part in parts)


def _shares_a_part(model: Module, owner: Module) -> bool:
    """The parts that train may be gathered in a list of their own."""
    return model.holds(owner) or any(model.holds(link.child) for link in owner.children)


def is_frozen(trace: Trace, module: Module) -> bool:
    flags = trace.all(GradFlagSet, hypothetical=True)
    return any(flag.freezes and flag.module is not None and flag.module.overlaps(module) for flag in flags)


def _was_training(trace: Trace, call: ModuleCalled, is_held: bool) -> bool:
    """A teacher, or the trunk under a linear probe, is in eval mode from its first use."""
    uses = trace.shared(module_use.Uses)
    first = next(
        (other for other in uses.calls if other.module is call.module and other in uses.differentiated), call
    )
    if first.guard & ~first.in_eval_mode and (is_held or _is_only_one_switched(trace, call)):
        return True
    if is_held and uses.mode_changes(first) and evaluations.is_left_by_another_evaluation(trace, first):
        return True  # it was scored once before training began
    return any(change.training for change in uses.mode_changes(call))


def _is_only_one_switched(trace: Trace, call: ModuleCalled) -> bool:
    """Whether the script has set the mode of no other model that it trains before this call."""
    switches = trace.shared(_switches_of_trained)
    changes = [each for each in trace.before(call, ModeSet) if each in switches]
    overlapping = set(filter(call.module.overlaps, {change.module for change in changes}))
    own = {change.site.node for change in changes if change.module in overlapping}
    return all(change.site.node in own for change in changes)  # one statement switches all candidates


def _switches_of_trained(trace: Trace) -> set[ModeSet]:
    trained = {each.module for each in trace.shared(module_use.Uses).differentiated}
    holders = {holder for module in trained for holder in module.lineage()}
    return {
        change
        for change in trace.during(range(len(trace.events)), ModeSet)
        if change.module in holders or not trained.isdisjoint(change.module.lineage())
    }


def left_by(
    trace: Trace, call: ModuleCalled, backward: Backward, without: ModeSet | None = None
) -> ModeSet | None:
    """The last `eval()` before it, in the runs that do not meet `without`."""
    uses = trace.shared(module_use.Uses)
    inner = uses.unwrapped(call)
    mode = inner.in_eval_mode & call.grad_enabled
    if not trace.possible(mode, call, backward):
        return None
    cures: list[Event] = [without] if without else []
    for change in reversed(trace.before(call, ModeSet)):
        if not module_use.reaches(change, call.module):
            # Whoever switches a part back has chosen which parts train.
            if change.training and call.module.holds(change.module):
                cures.append(change)
            continue
        # A model whose mode is saved and given back is taken to have come in training mode.
        evaluating = change.guard & ~change.training.sometimes(_mode_tests(change.training, change.module))
        for cure in cures:
            if _can_return_between(change.site, cure.site):
                evaluating &= ~cure.guard
        training = call.guard & call.grad_enabled & backward.guard
        if _in_earlier_pass(change, call):
            # What one pass decides does not bind the next.
            proved = trace.proves(evaluating & training, call, unless=cures)
        else:
            proved = trace.proves(evaluating, call.guard & call.grad_enabled, backward, unless=cures)
        if proved and evaluating & training & mode:
            return change
        if change.training and _mode_tests(change.guard & change.training, change.module):
            return None
        if change.training:
            cures.append(change)
    return None


def _can_return_between(first: Site, second: Site) -> bool:
    """An early return is there to be taken, whatever its test."""
    function = first.function if first.caller is second.caller else None
    returns = first.source.nodes_beside(ast.Return, function) if function else ()
    return any(first.line < node.lineno < second.line for node in returns)


def gives_back_the_mode(change: ModeSet) -> bool:
    return bool(change.training) and bool(_mode_tests(change.guard & change.training, change.module))


def _mode_tests(guard: Guard, module: Module) -> frozenset[Atom]:
    """As in `if was_training: model.train()` and `model.train(was_training)`."""
    wholes = [each.value for each in module.lineage()]
    return frozenset(
        atom
        for atom in guard.atoms
        if atom.subject in wholes or getattr(atom.subject, "key", None) == "training"
    )


def _in_earlier_pass(change: ModeSet, call: ModuleCalled) -> bool:
    passes = {iteration.loop: iteration for iteration in call.iterations if iteration.loop.summarised}
    return any(passes.get(iteration.loop, iteration) is not iteration for iteration in change.iterations)


def left_for_next_pass(trace: Trace, call: ModuleCalled) -> ModeSet | None:
    """`if step > 0 and step % 100 == 0` first holds in the last pass that we run, and more passes follow."""
    for iteration in call.iterations:
        loop = iteration.loop
        if not loop.summarised or (iteration.number < loop.passes - 1 and _is_seen_again(trace, call, loop)):
            continue
        span = range(iteration.start, loop.end)
        changes = [event for event in trace.during(span, ModeSet) if event.module.overlaps(call.module)]
        if not changes or any(change.index < call.index or change.training for change in changes):
            continue
        escapes = filter(_may_switch, trace.during(span, Escaped))
        if any(isinstance(event.role, Module) and event.role.overlaps(call.module) for event in escapes):
            continue
        change = changes[0]
        if (
            module_use.reaches(change, call.module)
            and not change.run.hypothetical
            and (_comes_before_the_end(change, loop) or _comes_in_every_pass(trace, change, call))
        ):
            return change if trace.possible(call, change) else None
    return None


def _is_seen_again(trace: Trace, call: ModuleCalled, loop: Loop) -> bool:
    """Not if the walk had spent its budget for that call by the next pass."""
    own = set(call.iterations)
    return any(
        call.index < each.index < loop.end
        and each.run is call.run
        and each.grad_enabled
        and any(it.loop is loop and it not in own for it in each.iterations)
        for each in trace.shared(_calls_by_node)[call.site.node]
    )


def _calls_by_node(trace: Trace) -> dict[ast.AST, list[ModuleCalled]]:
    found: dict[ast.AST, list[ModuleCalled]] = defaultdict(list)
    for call in trace.all(ModuleCalled):
        found[call.site.node].append(call)
    return found


def _possible_looks(trace: Trace) -> list[Event]:
    """The events by which a script may look at a model."""
    return [
        each
        for each in trace.events
        if isinstance(each, (Escaped, Saved)) or (isinstance(each, ModuleCalled) and each.outer is None)
    ]


def _may_switch(escape: Escaped) -> bool:
    """Of a function that the walk skipped we know what it names."""
    named = escape.call.inner_names if escape.call else None
    return named is None or guesses.SWITCHES_MODE.fits(*named)


def _comes_in_every_pass(trace: Trace, change: ModeSet, call: ModuleCalled) -> bool:
    """Only options decide, and the walk saw one pass train, as where the first is skipped."""
    tests = change.guard.atoms - call.guard.atoms
    is_first = not any(change.site.node is each.site.node for each in trace.before(call, ModeSet))
    return is_first and all(each.kind is AtomKind.FREE for each in tests)


def _comes_before_the_end(change: ModeSet, loop: Loop) -> bool:
    frame = next(
        (frame for frame in change.site.stack() if loop.site.node in frame.source.ancestors(frame.node)), None
    )
    if frame is None:
        return False
    tests = [
        node
        for node in frame.source.ancestors(frame.node)
        if isinstance(node, ast.If) and node.lineno > loop.site.line
    ]
    leaves = any(isinstance(node, (ast.Break, ast.Return, ast.Raise)) for test in tests for node in test.body)
    periodic = any(isinstance(node, ast.Mod) for test in tests for node in ast.walk(test.test))
    # A branch that holds nothing but the `eval()` freezes the model on purpose.
    midway = len(tests) == 1 and _holds_midway(tests[0], loop) and tests[0].body != [change.site.statement]
    return not leaves and (periodic or midway)


def _holds_midway(test: ast.If, loop: Loop) -> bool:
    """As `if epoch >= 5` does in `for epoch in range(10)`."""
    iterable = loop.iterable
    if not isinstance(iterable, Object) or iterable.operator != "range":
        return False
    match loop.site.node, test.test, constant(iterable.operands[1]):
        case (
            ast.For(target=ast.Name(counter)),
            ast.Compare(ast.Name(name), [ast.Eq() | ast.GtE() | ast.Gt() as op], [ast.Constant(int(bound))]),
            int(stop),
        ) if name == counter and not test.orelse:
            return bound + isinstance(op, ast.Gt) < stop - 1
        case (
            ast.For(ast.Name(counter), ast.Call(args=limits)),
            ast.Compare(ast.Name(name), [ast.GtE() | ast.Gt()], [start]),
            _,
        ) if name == counter and not test.orelse and not isinstance(start, ast.Constant):
            # From some epoch on, unless that is spelled as the loop's own end.
            return not any(same_code(_without_offset(start), _without_offset(each)) for each in limits)
    return False


def _without_offset(node: ast.expr) -> ast.expr:
    return node.left if isinstance(node, ast.BinOp) and isinstance(node.op, (ast.Add, ast.Sub)) else node


def repeated_by(trace: Trace, change: ModeSet) -> list[ModeSet]:
    """The `eval()` of the same pass that this one adds nothing to, as where saving follows a validation."""
    earlier = [each for each in trace.before(change, ModeSet) if each.module is change.module][-1:]
    return [
        each
        for each in earlier
        if not each.training and each.iteration in change.iterations and trace.always(each, given=change)
        if each.site.node is not change.site.node
    ]


def served_another_purpose(trace: Trace, change: ModeSet, call: ModuleCalled) -> bool:
    """An `eval()` that leads straight to training is fine-tuning in eval mode."""
    if _is_for_measuring(change.site):
        return True
    uses = trace.shared(module_use.Uses)
    own_loops = {iteration.loop for iteration in call.iterations} - {it.loop for it in change.iterations}
    events, end = trace.shared(_possible_looks), call.index if change.index < call.index else change.run.end
    start, stop = (bisect_left(events, index, key=attrgetter("index")) for index in (change.index, end))
    for event in events[start:stop]:
        if not trace.possible(change, event, call):
            continue
        if isinstance(event, ModuleCalled):
            looks = event.module.overlaps(change.module) and not event.run.hypothetical
            if looks and any(
                updates(trace, event, backward) for backward in uses.differentiated.get(event, ())
            ):
                break
        elif isinstance(event, Escaped):
            looks = event.own_method and event.role is change.module
        else:
            looks = isinstance(event, Saved) and change.iteration is not None
        is_apart = looks and own_loops.isdisjoint(iteration.loop for iteration in event.iterations)
        if is_apart and not _is_only_an_option(event, change, call):
            return True
    # A resumed run differs from a fresh one only by the `eval()` that was pasted in with the loading code.
    return bool(call.guard & call.in_train_mode) and any(
        load.owner.role is change.module
        and load.guard.implies(change.guard)
        and load.site.caller is change.site.caller
        for load in trace.before(change, StateLoaded)
    )


def _is_for_measuring(switch: Site) -> bool:
    """The next statement has a library count the model's operations, or export it."""
    block = switch.source.block(switch.statement)
    following = block[block.index(switch.statement) + 1 :][:1]
    return any(guesses.MEASURES_A_MODEL.fits(*mentions(switch.source, each).callees) for each in following)


def _is_only_an_option(look: Event, change: ModeSet, call: ModuleCalled) -> bool:
    """The function that trains sets eval mode for all runs at its start, and only some of them look."""
    site = change.site
    if change.iteration is not None or not any(site.body is frame.body for frame in call.site.stack()):
        return False
    way = next((frame for frame in look.site.stack() if frame.body is site.body), None)
    tests = [each for each in site.source.ancestors(way.node) if isinstance(each, ast.If)] if way else []
    around = set(site.source.ancestors(site.node))
    return look.iteration not in call.iterations and any(each not in around for each in tests)
