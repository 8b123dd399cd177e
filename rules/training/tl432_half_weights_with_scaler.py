"""A `GradScaler` unscales the gradients of float16 parameters."""

from collections.abc import Iterator

from torchlint.api import (
    FALSE,
    TRUE,
    Escaped,
    Finding,
    GradFlagSet,
    Guard,
    Module,
    ModuleCast,
    Related,
    Role,
    ScalingImplied,
    Site,
    Stepped,
    Trace,
    finding_at,
    guesses,
    mentions,
    rule,
)

from .weight_reuse import assigns_data


@rule("TL432", "half-weights-with-scaler", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for cast in trace.all(ModuleCast):
        module = cast.module.unwrapped()
        for step in trace.after(cast, Stepped) if cast.to_half else ():
            scaling, reason = _scaling(trace, step, cast)
            is_loaded_so = cast.site.node is module.value.node
            holding = _holding(step, module) & (cast.guard if is_loaded_so else TRUE)
            if not scaling & holding:
                continue
            is_half = cast.guard & cast.to_half & cast.trainable
            if trace.always(is_half, given=scaling & holding) and not _may_change(trace, cast, step):
                message = (
                    f"`{module.name}` is trained in float16, and a `GradScaler` refuses to unscale such "
                    "gradients; keep its weights in float32, and leave the casts to autocast"
                )
                yield from finding_at(trace, cast.site, message, [*reason, *_choice(cast, scaling)])
            break


def _scaling(trace: Trace, step: Stepped, cast: ModuleCast) -> tuple[Guard, list[Related]]:
    """Where the step goes through a scaler: the script's own, or a framework's."""
    if step.scaler is not None:
        enabled = step.scaler.enabled if step.scaler.built else FALSE
        return step.guard & enabled, [Related(step.site, "the scaler raises here")]
    if any(guesses.SHARDS_WEIGHTS.fits(*mentions(each.source).words) for each in step.site.stack()):
        return FALSE, []
    for implied in trace.before(step, ScalingImplied):
        # Where float16 is a framework's option that the cast takes no notice of, nobody need choose it.
        is_tied = not implied.enabled.atoms.isdisjoint((cast.guard & cast.to_half).atoms)
        if implied.optimizer is step.optimizer and (is_tied or trace.always(implied.enabled, given=step)):
            # The script may learn of float16 from its own option or from the framework, and asks only one.
            asked = cast.to_half if cast.to_half.atoms <= implied.enabled.atoms else TRUE
            reason = Related(implied.site, "with float16, this uses a scaler")
            return step.guard & implied.enabled & asked, [reason]
    return FALSE, []


def _holding(step: Stepped, module: Module) -> Guard:
    """Where the optimizer holds all of it, or all of a part."""
    found = FALSE
    for held in step.optimizer.held:
        whole = held.tensor.stands_for
        if not held.partial and whole is not None and whole.unwrapped().overlaps(module):
            found |= held.guard
    return found


def _choice(cast: ModuleCast, scaling: Guard) -> Iterator[Related]:
    for test in cast.to_half.atoms & scaling.atoms:
        if test.source is not None and test.origin is not None:
            yield Related(Site(test.source, test.origin), "the same option picks float16 here")


def _may_change(trace: Trace, cast: ModuleCast, step: Stepped) -> bool:
    """It is cast back or frozen, as a whole or in part."""
    changed: list[Role | None] = [each.module for each in trace.between(cast, step, ModuleCast)]
    changed += [
        each.module or (each.tensor and each.tensor.module) for each in trace.before(step, GradFlagSet)
    ]
    trainers = {each.site.node for each in trace.before(step, ScalingImplied)}
    changed += [
        each.role
        for each in trace.between(cast, step, Escaped)
        if each.site.node not in trainers and not _only_looks(each) and trace.possible(each, step)
    ]
    is_assigned = assigns_data(trace.source)
    return is_assigned or any(isinstance(each, Module) and each.overlaps(cast.module) for each in changed)


def _only_looks(escape: Escaped) -> bool:
    """A library's model has many methods that are unknown to us, and few of them freeze or cast."""
    name = escape.call.name if escape.call is not None else ""
    return escape.own_method and not (guesses.REBUILDS.fits(name) or guesses.MAY_FREEZE_OR_CAST.fits(name))
