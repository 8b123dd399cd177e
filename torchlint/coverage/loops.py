"""The training and evaluation loops of a trace, also those of which little was understood."""

from __future__ import annotations

import ast
from collections.abc import Iterator
from typing import NamedTuple

from torchlint.knowledge import guesses
from torchlint.model.core.events import Escaped, Event, Iterated, UnseenCall
from torchlint.model.core.sites import Site
from torchlint.model.core.trace import Trace
from torchlint.model.core.values import (
    NONE,
    Const,
    Loop,
    Value,
    alternatives,
    contents,
    gone_through,
    presumed_role,
)
from torchlint.model.torch.checkpoints import StateLoaded
from torchlint.model.torch.loaders import Loader
from torchlint.model.torch.optimizers import Optimizer, Stepped
from torchlint.model.torch.roles import Module, ModuleCalled, Tensor
from torchlint.model.torch.tensors import Backward
from torchlint.syntax.calls import last_name

TRAINING, EVALUATION = "training", "evaluation"
_PARTS_OF_A_PASS = 2
"""A model and data."""


class Found(NamedTuple):
    """One execution of a loop."""

    site: Site
    kind: str
    span: range
    loop: Loop | None
    """None for a loop in unseen code: in what is called, or in the caller."""
    work: UnseenCall | None = None
    """The unseen call that is all we know of it."""


def find_loops(trace: Trace) -> Iterator[Found]:
    return (found for found in _all_loops(trace) if found.site.within(trace.source) is not None)


def _all_loops(trace: Trace) -> Iterator[Found]:
    backwards = [event for event in trace.all(Backward) if event.accumulates and not event.assumed]
    differentiating = {loop for event in backwards for loop in _around(event)}
    training: dict[Loop, None] = {}
    for step in trace.all(Stepped):
        loops = _around(step)
        training.update(dict.fromkeys(([loop for loop in loops if loop in differentiating] or loops)[:1]))
    for unseen in filter(_takes_the_update, trace.all(UnseenCall)):
        if training.keys().isdisjoint(loops := _around(unseen)):
            training.update(dict.fromkeys(loops[:1]))
    for backward in backwards:
        if training.keys().isdisjoint(loops := _around(backward)):
            training.update(dict.fromkeys(loops[:1]))
    learning = {*training, *differentiating}
    evaluating = {
        loops[0]: None
        for call in trace.all(ModuleCalled)
        if call.outer is None and call.iteration and calls_model(call) and (loops := _around(call))
        if loops[0] not in learning and _evaluates(trace, call, loops[0])
    }
    for use in filter(runs_unseen_method, trace.all(Escaped)):
        loops = _around(use)
        if loops and loops[0] not in learning and _is_for_evaluating(loops[0]):
            evaluating[loops[0]] = None
    for kind, found in ((TRAINING, training), (EVALUATION, evaluating)):
        yield from (Found(loop.site, kind, range(loop.start, loop.end), loop) for loop in found)
    yield from _lone_updates(trace, backwards)
    known = {*learning, *evaluating}
    followed = {call.site.in_project.node for call in trace.all(Iterated) if call.site.source.is_program}
    for unseen in trace.all(UnseenCall):
        if unseen.site.node in followed and _knows_each_model(unseen):
            continue  # a framework's loop, for which one of our programs has stood
        name = unseen.call.name.rpartition(".")[2]
        is_named = guesses.DOES_TRAINING.fits(name) or guesses.EVALUATING_FUNCTION.fits(name)
        if not is_named and (unseen.iteration is None or len(unseen.call.values()) < _PARTS_OF_A_PASS):
            continue
        loop = next(iter(_around(unseen)), None)
        if loop not in known and (kind := _work_of(unseen, loop)):
            span = range(loop.start, loop.end) if loop else range(unseen.index, unseen.index)
            yield Found(loop.site if loop else unseen.site, kind, span, loop, unseen)


def _knows_each_model(unseen: UnseenCall) -> bool:
    given = (each for _, each in alternatives(unseen.call.get(0, "model") or NONE))
    return all(each is NONE or isinstance(each.role, Module) for each in given)


def _takes_the_update(unseen: UnseenCall) -> bool:
    """It is given a tensor and an optimizer, as `loss_scaler(loss, optimizer)` is."""
    given = [presumed_role(value) for value in unseen.call.args]
    return len(given) > 1 and isinstance(given[0], Tensor) and isinstance(given[1], Optimizer)


def updates_elsewhere(trace: Trace) -> Iterator[Site]:
    """The functions of other files that make an update for this one."""
    frames = (frame for event in trace.all(Backward) if not event.assumed for frame in event.site.stack())
    for source, function in {(frame.source, frame.function): None for frame in frames}:
        if function is not None and source is not trace.source and not source.is_program:
            yield Site(source, function)


def _lone_updates(trace: Trace, backwards: list[Backward]) -> Iterator[Found]:
    """A function that makes one update stands for the loop of a caller that is not in view."""
    looped = {event.site.node for event in backwards if _around(event)}
    runs = {event.run for event in backwards if event.site.node not in looped}
    scaled = [step for step in trace.all(Stepped) if step.scaler]
    looped.update(step.site.node for step in scaled if _around(step))
    runs.update(step.run for step in scaled if step.site.node not in looped)
    hooks = {each.function for each in trace.sight.entered if each.call.site.source.is_program}
    for run in trace.runs:
        if run not in runs or run.function is None or run.function in hooks:
            continue
        if run.kind != "class" and not run.hypothetical:
            yield Found(
                Site(trace.source, run.function.definition), TRAINING, range(run.start, run.end), None
            )


def is_model(module: Module) -> bool:
    """As opposed to a loss, a metric or a transform."""
    if module.is_named_as_a_loss:
        return False
    return (module.confirmed and not module.may_lack_weights) or guesses.MODEL.fits(*module.clues)


def calls_model(call: ModuleCalled) -> bool:
    return is_model(call.module) or guesses.MODEL.fits(
        last_name(getattr(call.site.node, "func", call.site.node))
    )


def runs_unseen_method(event: Escaped) -> bool:
    """As `model.generate(x)` and `model.get_loss(batch)` do, if the model's class is not in view."""
    module, call = event.role, event.call
    if not event.own_method or call is None or event.run.hypothetical or not isinstance(module, Module):
        return False
    is_given_data = any(type(each) is not Const for each in call.values())
    gives_result = not call.site.is_statement
    return is_given_data and gives_result and module.confirmed and is_unseen(module) and is_model(module)


def is_unseen(module: Module) -> bool:
    return (
        module.opaque
        and module.value.cls is None
        and not module.layer
        and not module.copy_of
        and not module.stands_for
    )


def _is_for_evaluating(loop: Loop) -> bool:
    is_named = guesses.EVALUATING_FUNCTION.fits(getattr(loop.site.function, "name", ""))
    return is_named or _is_over_data(loop)


def _is_over_data(loop: Loop) -> bool:
    return any(isinstance(item.role, Loader) for item in _sources(loop.iterable))


def _around(event: Event) -> list[Loop]:
    """The loop statements around it, innermost first, without those over layers or optimizers."""
    loops = (iteration.loop for iteration in event.iterations)
    return [
        loop
        for loop in loops
        if isinstance(loop.site.node, (ast.For, ast.While))
        and not any(isinstance(item.role, (Module, Optimizer)) for item in _sources(loop.iterable))
    ]


def _sources(iterable: Value | None) -> Iterator[Value]:
    return (item for each in gone_through(iterable) for _, item in contents(each))


def _evaluates(trace: Trace, call: ModuleCalled, loop: Loop) -> bool:
    if (
        _is_for_evaluating(loop)
        or not call.guard.meets(call.grad_enabled)
        or call.guard.implies(call.in_eval_mode)
    ):
        return True
    loads = trace.before(call, StateLoaded) if call.run.kind == "module" else ()
    return not trace.all(Stepped) and any(load.owner is call.module.value for load in loads)


def _work_of(unseen: UnseenCall, loop: Loop | None) -> str:
    """The kind of loop that an unseen call is or fills, going by its name and by what it is given."""
    name = unseen.call.name.rpartition(".")[2]
    given = [presumed_role(item) for value in unseen.call.values() for _, item in contents(value)]
    has_batch = loop is not None and any(isinstance(role, Tensor) and role.is_data for role in given)
    has_model = any(isinstance(role, Module) and role.confirmed for role in given)
    has_data = has_batch or any(isinstance(role, Loader) for role in given)
    has_optimizer = any(isinstance(role, Optimizer) for role in given)
    if guesses.DOES_TRAINING.fits(name) and (has_data or has_model or has_optimizer):
        return TRAINING
    if has_data and has_optimizer and has_model and loop is not None:
        return TRAINING
    runs_the_model = has_batch and has_model and loop is not None and _is_over_data(loop)
    return EVALUATION if runs_the_model or (has_data and guesses.EVALUATING_FUNCTION.fits(name)) else ""
