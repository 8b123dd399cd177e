"""A schedule that is sized in batches is stepped once an epoch, or the reverse."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Const,
    Finding,
    Function,
    Loader,
    Object,
    Related,
    SchedulerBuilt,
    SchedulerStepped,
    Stepped,
    Trace,
    Value,
    alternatives,
    clues,
    constant,
    finding_at,
    guesses,
    rule,
)

from ..shared.ingredients import ingredients, loaders_of, range_of
from . import lightning_schedules

_SIZES = {
    "CosineAnnealingLR": ((1, "T_max"),),
    "OneCycleLR": ((2, "total_steps"), (4, "steps_per_epoch")),
    "PolynomialLR": ((1, "total_iters"),),
    "LambdaLR": ((None, "num_training_steps"), (1, "lr_lambda")),
    "StepLR": ((1, "step_size"),),
}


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
        if lightning_schedules.is_stepped_each_epoch(trace, built):
            yield from _of_lightning(trace, built, sizes)
        elif not steps or not batches or any(step.call.values() for step in steps):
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
    while isinstance(size, Object) and size.operator == "FloorDiv" and constant(size.operands[1]):
        size = size.operands[0]  # a part of the run
    is_epochs = not isinstance(size, Const) and size in ends and guesses.EPOCHS.fits(*size.clues)
    loop = step.iteration.loop.site.node if step.iteration else None
    # A `break` above it does not make it rare, and a `continue` may.
    is_plain = isinstance(loop, ast.For) and step.site.statement in loop.body
    is_plain = is_plain and not any(isinstance(each, ast.Continue) for each in ast.walk(loop or ast.Pass()))
    return is_epochs and any(
        each.iteration is step.iteration and (is_plain or trace.always(step, given=each)) for each in updates
    )


def _is_named_for_batches(size: Value) -> bool:
    """Lightning's own settings count batches under these names, and its users follow them."""
    if isinstance(size, Function) and (source := size.scope.unit.source):
        words = clues(source, size.definition)
        return guesses.BATCH_COUNT.fits(*words) and not guesses.EPOCHS.fits(*words)
    if not isinstance(size, Object):
        return False
    if size.operator in ("Add", "Mult", "int"):
        return any(map(_is_named_for_batches, size.operands))
    return not size.operator and guesses.BATCH_COUNT.fits(*size.clues)


def _of_lightning(trace: Trace, built: SchedulerBuilt, sizes: list[Value]) -> Iterator[Finding]:
    if any(_counts_batches(size) or _is_named_for_batches(size) for size in sizes):
        message = (
            "the schedule is sized in batches, and Lightning steps it once an epoch, so the run ends when "
            'it has hardly begun; return it with `"interval": "step"`'
        )
        last = built.site.at(built.site.function.body[-1]) if built.site.function else built.site
        yield from finding_at(trace, built.site, message, context=[Related(last, "it is returned here")])
