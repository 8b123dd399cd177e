"""A schedule that is sized in batches is stepped once an epoch, or the reverse."""

from collections.abc import Iterator

from torchlint.api import (
    Const,
    Finding,
    Loader,
    Object,
    Related,
    SchedulerBuilt,
    SchedulerStepped,
    Stepped,
    Trace,
    Value,
    alternatives,
    finding_at,
    guesses,
    mentions,
    rule,
)

from ..shared.ingredients import ingredients, loaders_of, range_of

_SIZES = {
    "CosineAnnealingLR": ((1, "T_max"),),
    "OneCycleLR": ((2, "total_steps"), (4, "steps_per_epoch")),
    "PolynomialLR": ((1, "total_iters"),),
    "LambdaLR": ((None, "num_training_steps"),),
}

_STEPPING_BY_HAND = (
    "automatic_optimization",
    "lr_schedulers",
    "lr_scheduler_step",
    "optimizer_step",
    "interval",
)


@rule("TL412", "scheduler-wrong-interval", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for built in trace.all(SchedulerBuilt):
        sizes = [size for where in _SIZES.get(built.scheduler.kind, ()) if (size := built.call.get(*where))]
        if not sizes:
            continue
        steps = [each for each in trace.all(SchedulerStepped) if each.scheduler is built.scheduler]
        own = [optimizer for _, optimizer in built.scheduler.optimizers]
        updates = [each for each in trace.after(built, Stepped) if each.optimizer in own]
        batches = {
            each.loop.site.node for update in updates for each in update.iterations if loaders_of(each.loop)
        }
        inside = [any(each.loop.site.node in batches for each in step.iterations) for step in steps]
        sized = [Related(built.site, "the schedule is sized here")]
        if not steps:
            yield from _of_lightning(trace, built, sizes)
        elif not batches or any(step.call.values() for step in steps):
            continue
        elif (
            not any(inside)
            and any(map(_counts_batches, sizes))
            and _is_per_epoch(trace, built, steps[0], updates)
        ):
            message = (
                "the schedule is sized in batches and stepped once an epoch, so the run ends when it has "
                "hardly begun; step it after each batch, or size it in epochs"
            )
            yield from finding_at(trace, steps[0].site, message, sized)
        elif all(inside) and len(sizes) == 1 and _is_per_batch(trace, steps[0], updates, sizes[0], built):
            message = (
                "the schedule is sized in epochs and stepped after each batch, so it runs its course within "
                "the first epoch; step it once an epoch, or multiply its size by the number of batches"
            )
            yield from finding_at(trace, steps[0].site, message, sized)


def _counts_batches(size: Value) -> bool:
    """On every path, it grows with the length of a loader."""

    def counts(value: Value) -> bool:
        if not isinstance(value, Object):
            return False
        if value.operator == "len":
            return any(isinstance(each.role, Loader) for each in ingredients(value.operands[0], 1))
        growing = {"Mult": value.operands, "int": value.operands, "FloorDiv": value.operands[:1]}
        return value.key == "estimated_stepping_batches" or any(
            map(_counts_batches, growing.get(value.operator, ()))
        )

    return all(counts(option) for _, option in alternatives(size))


def _is_per_epoch(
    trace: Trace, built: SchedulerBuilt, step: SchedulerStepped, updates: list[Stepped]
) -> bool:
    around = {each.loop for update in updates for each in update.iterations}
    return step.iteration is not None and step.iteration.loop in around and trace.proves(built, step)


def _is_per_batch(
    trace: Trace, step: SchedulerStepped, updates: list[Stepped], size: Value, built: SchedulerBuilt
) -> bool:
    outer = [
        each.loop for each in step.iterations if each.loop.start > built.index and not loaders_of(each.loop)
    ]
    ends = (part for loop in outer for end in range_of(loop)[1:2] for part in ingredients(end, 2))
    is_epochs = not isinstance(size, Const) and size in ends and guesses.EPOCHS.fits(*size.clues)
    return is_epochs and any(
        each.iteration is step.iteration and trace.always(step, given=each) for each in updates
    )


def _of_lightning(trace: Trace, built: SchedulerBuilt, sizes: list[Value]) -> Iterator[Finding]:
    function, source = built.site.function, built.site.source
    if function is None or function.name != "configure_optimizers" or not any(map(_counts_batches, sizes)):
        return
    if mentions(source).words.isdisjoint(_STEPPING_BY_HAND):
        message = (
            "the schedule is sized in batches, and Lightning steps it once an epoch, so the run ends when "
            'it has hardly begun; return it with `"interval": "step"`'
        )
        yield from finding_at(trace, built.site, message)
