"""A scheduler is built for an optimizer that trains, and nothing steps it."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Call,
    Finding,
    Optimizer,
    Related,
    SchedulerBuilt,
    SchedulerStepped,
    Stepped,
    Stored,
    Trace,
    UnseenCall,
    contents,
    finding_at,
    guesses,
    mentions,
    rule,
    usual,
)

from ..shared.whole_runs import is_handed_on, is_in_a_program, root
from . import lightning_schedules

_ONLY_LOOKING = ("get_last_lr", "get_lr", "state_dict", "load_state_dict")


@rule("TL411", "scheduler-never-stepped", "error")
def check(trace: Trace) -> Iterator[Finding]:
    stepped = {
        each.scheduler.built and each.scheduler.built.node
        for each in trace.all(SchedulerStepped, hypothetical=True)
    }
    for built in trace.all(SchedulerBuilt):
        scheduler = built.scheduler
        if (
            scheduler.kind
            and not _is_constant(built.call)
            and (cause := _why_lightning_leaves_it(trace, built))
        ):
            message = f"nothing steps this scheduler, so the learning rate keeps its first value: {cause}"
            yield from finding_at(trace, built.site, message)
            continue
        if (
            not scheduler.kind
            or built.site.node in stepped
            or not is_in_a_program(built)
            or _is_constant(built.call)
        ):
            continue
        own = [optimizer for _, optimizer in scheduler.optimizers]
        steps = (each for each in trace.after(built, Stepped) if each.optimizer in own and each.iteration)
        # A loop that raises for this kind of schedule does not come round again.
        step = next((each for each in steps if trace.proves(built, each) and _is_repeated(each)), None)
        if step is None or _is_replaced(trace, built, own) or _is_dropped(built, step):
            continue
        if not _may_be_stepped(trace, built) and not _sets_the_rate(step):
            message = (
                f"nothing steps this `{getattr(scheduler.value.cls, 'name', scheduler.kind)}`, so the "
                "learning rate keeps its first value for the whole run; call its `step()` after the "
                "optimizer's"
            )
            yield from finding_at(
                trace, built.site, message, [Related(step.site, "the optimizer steps here")]
            )


def _why_lightning_leaves_it(trace: Trace, built: SchedulerBuilt) -> str:
    if lightning_schedules.has_ignored_key(trace, built):
        return 'Lightning takes one only under the key `"lr_scheduler"`'
    if lightning_schedules.is_left_to_manual_steps(trace, built):
        return "under manual optimization, call `step()` on `self.lr_schedulers()` yourself"
    return ""


def _is_dropped(built: SchedulerBuilt, step: Stepped) -> bool:
    """The script takes only the optimizer from what a factory returns, as in `configure()[0]`."""
    shared = {frame.node for frame in step.site.stack()}
    factories = (frame for frame in list(built.site.stack())[1:] if frame.node not in shared)
    return any(isinstance(frame.source.parent(frame.node), ast.Subscript) for frame in factories)


def _is_repeated(step: Stepped) -> bool:
    return any(each.number or each.loop.once for each in step.iterations)


def _is_replaced(trace: Trace, built: SchedulerBuilt, optimizers: list[Optimizer]) -> bool:
    """Another of the same kind and optimizer is stepped, so this one is only left over."""
    return any(
        each.scheduler.kind == built.scheduler.kind
        and any(optimizer in optimizers for _, optimizer in each.scheduler.optimizers)
        and trace.possible(built, each)
        for each in trace.after(built, SchedulerStepped)
    )


def _sets_the_rate(step: Stepped) -> bool:
    """Lightning does, and so may the script."""
    frames = list(step.site.stack())
    called = (name for each in frames for name in mentions(each.source, each.body).callees)
    return any(each.source.is_program for each in frames) or guesses.SETS_LEARNING_RATE.fits(*called)


def _is_constant(call: Call) -> bool:
    is_flat = all(usual(call.get(None, name)) == 1 for name in ("div_factor", "final_div_factor"))
    return call.name.endswith("get_constant_schedule") or usual(call.get(None, "gamma")) == 1 or is_flat


def _waits_for_a_later_pass(trace: Trace, built: SchedulerBuilt) -> bool:
    """A loop gives it another name, as in `current = second`, for passes that the walk does not run."""
    around = {each.loop for each in built.iterations}
    return any(
        store.value is built.scheduler.value and any(each.loop not in around for each in store.iterations)
        for store in trace.all(Stored, hypothetical=True)
        if isinstance(store.site.source.statement(store.site.node), ast.Assign)
    )


def _may_be_stepped(trace: Trace, built: SchedulerBuilt) -> bool:
    value = built.scheduler.value
    others = (each.call for each in trace.all(SchedulerBuilt) if each is not built)
    if is_handed_on(trace, value, built) or any(
        item is value for call in others for given in call.values() for _, item in contents(given)
    ):
        return True
    if _waits_for_a_later_pass(trace, built):
        return True
    if any(
        not each.scheduler.built and root(each) is root(built)
        for each in trace.all(SchedulerStepped, hypothetical=True)
    ):
        return True
    # A function that the walk skipped cannot reach a local variable that it was not given.
    is_local = built.site.function is not None and not any(
        store.value is value and store.holder is not None for store in trace.all(Stored)
    )
    for unseen in trace.after(built, UnseenCall):
        name = unseen.call.name.rpartition(".")[2]
        if (
            name == "step"
            and not guesses.STEPS_SOMETHING_ELSE.fits(*(unseen.receiver.clues if unseen.receiver else ()))
        ) or (not is_local and "step" in (unseen.call.inner_names or ())):
            return True
        if unseen.receiver is value and name not in _ONLY_LOOKING:
            return True
    return any(
        store.holder is not None and store.holder.is_parameter and store.value is value
        for store in trace.all(Stored)
    )
