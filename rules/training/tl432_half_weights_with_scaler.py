"""A `GradScaler` unscales the gradients of float16 parameters."""

from collections.abc import Iterator

from torchlint.api import (
    Escaped,
    Finding,
    GradFlagSet,
    Module,
    ModuleCast,
    Related,
    Role,
    Stepped,
    Trace,
    finding_at,
    rule,
)

from .weight_reuse import assigns_data


@rule("TL432", "half-weights-with-scaler", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for cast in trace.all(ModuleCast):
        module = cast.module.unwrapped()
        for step in trace.after(cast, Stepped) if cast.to_half else ():
            whole = [
                each.tensor.stands_for
                for each in step.optimizer.held
                if not each.partial and trace.always(each.guard, step)
            ]
            if (
                step.scaler is None
                or not step.scaler.built
                or not any(each and each.unwrapped().overlaps(module) for each in whole)
            ):
                continue
            scaling = step.guard & step.scaler.enabled
            if (
                scaling
                and trace.always(cast.guard & cast.to_half & cast.trainable, given=scaling)
                and not _may_change(trace, cast, step)
            ):
                message = (
                    f"`{module.name}` is trained in float16, and a `GradScaler` refuses to unscale such "
                    "gradients; keep its weights in float32, and leave the casts to autocast"
                )
                yield from finding_at(
                    trace, cast.site, message, [Related(step.site, "the scaler raises here")]
                )
            break


def _may_change(trace: Trace, cast: ModuleCast, step: Stepped) -> bool:
    """It is cast back or frozen, as a whole or in part."""
    changed: list[Role | None] = [each.module for each in trace.between(cast, step, ModuleCast)]
    changed += [
        each.module or (each.tensor and each.tensor.module) for each in trace.before(step, GradFlagSet)
    ]
    changed += [each.role for each in trace.between(cast, step, Escaped)]
    is_assigned = assigns_data(trace.source)
    return is_assigned or any(isinstance(each, Module) and each.overlaps(cast.module) for each in changed)
