"""Training goes on from a saved epoch, and some of its state starts again."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Checkpoint,
    CheckpointUsed,
    Escaped,
    Event,
    Finding,
    Function,
    Loaded,
    Loop,
    Object,
    Optimizer,
    Related,
    Role,
    Saved,
    Scheduler,
    SchedulerBuilt,
    SchedulerStepped,
    StateDict,
    StateLoaded,
    Stepped,
    Stored,
    Trace,
    Value,
    contents,
    finding_at,
    guesses,
    mentions,
    presumed_role,
    rule,
    usual,
)

from ..shared.ingredients import ingredients, range_of
from ..shared.whole_runs import has_state, is_handed_on
from . import own_schedules


@rule("TL207", "resume-forgets-state", "warning")
def check(trace: Trace) -> Iterator[Finding]:
    yield from _kept_from_lightning(trace)
    if not trace.all(Loaded):
        return
    judged: set[tuple[Role, Loaded]] = set()
    restarting: set[ast.AST] = set()
    steps: list[Stepped | SchedulerStepped] = [*trace.all(Stepped), *trace.all(SchedulerStepped)]
    for step in steps:
        owner = step.optimizer if isinstance(step, Stepped) else step.scheduler
        for loop, load in _resumed_loops(trace, step):
            if (owner, load) in judged or not trace.possible(load, step):
                continue
            judged.add((owner, load))
            if (count := own_schedules.count_from_zero(trace, step, loop)) is not None:
                yield from _of_own_schedule(trace, count, loop, load)
            if _may_be_restored(trace, owner, load):
                continue
            if isinstance(owner, Optimizer):
                yield from _of_optimizer(trace, owner, loop, load)
            elif loop.site.node not in restarting and _restarts(trace, owner, loop):
                restarting.add(loop.site.node)  # one cure serves all the kinds that an option picks among
                yield from _of_scheduler(trace, owner, loop, load)


def _resumed_loops(trace: Trace, step: Event) -> Iterator[tuple[Loop, Loaded]]:
    """Those that start at an epoch which a checkpoint holds, or which picks the checkpoint's file."""
    for iteration in step.iterations:
        parts = [part for start in range_of(iteration.loop)[:1] for part in ingredients(start)]
        yield from ((iteration.loop, part.role.load) for part in parts if isinstance(part.role, Checkpoint))
        options = {part for part in parts if isinstance(part, Object) and part.is_option and part.owner}
        for load in trace.before(step, Loaded) if options else ():
            if load.index < iteration.loop.start and not options.isdisjoint(
                ingredients(load.call.get(0, "f"))
            ):
                yield iteration.loop, load


def _may_be_restored(trace: Trace, owner: Optimizer | Scheduler, load: Loaded) -> bool:
    takers: list[Value] = [each.owner for each in trace.all(StateLoaded, hypothetical=True)]
    for source in (trace.source, *trace.sight.imported):  # a scheduler's gives no event
        for call in source.calls_to(["load_state_dict"]):
            takers += trace.values_anywhere(call.func.value) if isinstance(call.func, ast.Attribute) else []
    is_whole_used = any(
        use.use == "escaped" and use.checkpoint.load is load and not use.checkpoint.keys
        for use in trace.all(CheckpointUsed)
    )
    is_taken = any(
        each is owner.value or (isinstance(each, Object) and not presumed_role(each)) for each in takers
    )
    return is_taken or is_whole_used or _is_handed_to_a_loader(trace, owner, load)


def _is_handed_to_a_loader(trace: Trace, owner: Optimizer | Scheduler, load: Loaded) -> bool:
    """Of a function that the walk skipped we know what it names."""
    given = [each.call for each in trace.all(Escaped) if each.role is owner]
    named = [call.inner_names if call is not None else None for call in given]
    if named and all(each is not None and not guesses.MAY_RESTORE.fits(*each) for each in named):
        return False
    return is_handed_on(trace, owner.value, load)


def _of_optimizer(trace: Trace, optimizer: Optimizer, loop: Loop, load: Loaded) -> Iterator[Finding]:
    for save in (
        trace.all(Saved)
        if has_state(optimizer) and optimizer.built and optimizer.built.index < loop.start
        else ()
    ):
        if any(
            isinstance(part.keyed_as, StateDict) and part.keyed_as.owner is optimizer.value
            for part in save.parts
        ):
            message = (
                f"training goes on from a saved epoch, but the saved state of `{optimizer.name}` is never "
                "loaded, so its moments start again; call its `load_state_dict`"
            )
            related = [
                Related(save.site, "its state is saved here"),
                Related(loop.site, "training goes on here"),
            ]
            yield from finding_at(trace, load.site, message, related)
            return


def _restarts(trace: Trace, scheduler: Scheduler, loop: Loop) -> bool:
    built = scheduler.built
    if (
        built is None
        or scheduler.kind not in own_schedules.BY_POSITION
        or built.open_keywords
        or "last_epoch" in built.keywords
    ):
        return False
    if scheduler.kind == "StepLR" and usual(built.get(1, "step_size")) == 1:
        return False
    if _is_a_whole_new_run(loop):
        return False
    given = (part for value in built.values() for _, item in contents(value) for part in ingredients(item))
    for part in given:
        source = part.scope.unit.source if isinstance(part, Function) else None
        named = mentions(source, part.definition).names if source and isinstance(part, Function) else set()
        if isinstance(part.role, Checkpoint) or guesses.RESUMED_AT.fits(*named):
            return False
    if any(store.holder is scheduler.value for store in trace.all(Stored)):
        return False
    own = [each for each in trace.all(SchedulerStepped) if each.scheduler is scheduler]
    # A step with the epoch, or a loop of steps before training, puts it in its place.
    return not any(each.call.values() or each.index < loop.start for each in own)


def _is_a_whole_new_run(loop: Loop) -> bool:
    """`range(start, start + epochs)` is as long after a resume as without, so a whole schedule fits it."""
    start, end, *_ = range_of(loop)
    resumed = (part for part in ingredients(start) if part is start or isinstance(part.role, Checkpoint))
    return not set(resumed).isdisjoint(ingredients(end))


def _of_scheduler(trace: Trace, scheduler: Scheduler, loop: Loop, load: Loaded) -> Iterator[Finding]:
    assert scheduler.built is not None
    message = (
        f"training goes on from a saved epoch, but this `{scheduler.kind}` starts again from its first, so "
        "the rates are not those of an unbroken run; save and load its `state_dict`, or pass `last_epoch`"
    )
    related = [
        Related(load.site, "the checkpoint is loaded here"),
        Related(loop.site, "training goes on here"),
    ]
    yield from finding_at(trace, scheduler.built.site, message, related)


def _of_own_schedule(trace: Trace, count: Stored, loop: Loop, load: Loaded) -> Iterator[Finding]:
    message = (
        f"training goes on from a saved epoch, but `{count.site.code}`, which sets the learning rate, counts "
        "from zero again; save and restore it"
    )
    related = [Related(count.site, "it counts here"), Related(loop.site, "training goes on here")]
    yield from finding_at(trace, load.site, message, related)


def _kept_from_lightning(trace: Trace) -> Iterator[Finding]:
    resume = own_schedules.lightning_resume(trace)
    for built in trace.all(SchedulerBuilt) if resume else ():
        if resume is not None and own_schedules.is_kept_from_lightning(trace, built):
            message = (
                "Lightning saves only the schedulers that `configure_optimizers` returns, so this one starts "
                "again when a run is resumed; return it"
            )
            related = [Related(resume, "training goes on from a checkpoint here")]
            yield from finding_at(trace, built.site, message, related)
