"""A plain `backward()` where Accelerate or Fabric is to scale the loss."""

import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Call,
    Finding,
    Fix,
    Guard,
    LossScaled,
    Object,
    Related,
    Run,
    Stepped,
    Trace,
    Value,
    constant,
    edits,
    finding_at,
    rule,
    usual,
)

from ..shared.naming import expression_for

_HELPERS = ("Accelerator", "Fabric")
_SCALED = ("fp16", "16-mixed", 16, "16")


@rule("TL417", "backward-bypasses-accelerator", "error")
def check(trace: Trace) -> Iterator[Finding]:
    for node in trace.source.calls_to(_HELPERS):
        visits = trace.sight.visits.get(trace.source.statement(node), [])
        for helper, visit in zip(trace.values(node), visits, strict=False):
            built = helper.call if isinstance(helper, Object) else None
            if (
                built
                and built.name.startswith(("accelerate.", "lightning"))
                and (harm := _harm(trace, built))
            ):
                yield from _bypasses(trace, helper, built, visit.guard, visit.run, harm)


def _harm(trace: Trace, built: Call) -> str:
    count, precision = (
        built.get(None, "gradient_accumulation_steps"),
        built.get(None, "mixed_precision", "precision"),
    )
    if count is not None and constant(count) != 1 and trace.source.calls_to(["accumulate"]):
        return "it is not divided by the number of accumulated batches"
    return (
        "it is not scaled for float16, though its gradients are unscaled"
        if usual(precision) in _SCALED
        else ""
    )


def _bypasses(
    trace: Trace, helper: Value, built: Call, guard: Guard, run: Run, harm: str
) -> Iterator[Finding]:
    passes = [
        each
        for each in trace.all(Backward)
        if each.call and each.accumulates and not each.assumed and run in each.run.lineage
    ]
    if any(each.call and each.call.get(0, "loss", "tensor") for each in passes):
        return  # the script knows the helper's `backward`, and has a reason for the other
    for backward in passes:
        is_trained = backward.iteration and any(
            each.iteration is backward.iteration for each in trace.after(backward, Stepped)
        )
        if is_trained and trace.always(guard, given=backward) and not trace.all(LossScaled):
            message = f"this loss does not go through the helper's `backward`, so {harm}"
            name, fix = expression_for(trace, backward.site.statement, lambda value: value is helper), None
            match backward.site.node:
                case ast.Call(ast.Attribute(loss, "backward"), [], []) as call if name is not None:
                    edit = edits.Replace(call, "$helper.backward($loss)", {"helper": name, "loss": loss})
                    fix = Fix("Use the helper's `backward`", [edit])
            yield from finding_at(
                trace, backward.site, message, [Related(built.site, "it is set up here")], fix
            )
