import ast
from collections.abc import Iterator

from torchlint.api import (
    Backward,
    Finding,
    Fix,
    Related,
    Stepped,
    Trace,
    edits,
    form_of,
    mentions,
    rule,
    same_code,
)

_SCALINGS = ("Div", "Mult", "div", "div_", "mul", "mul_", "true_divide")


@rule("TL909", "unscaled-accumulation", "advice")
def check(trace: Trace) -> Iterator[Finding]:
    verdicts: dict[ast.AST, Finding | None] = {}
    for backward in trace.all(Backward):
        call = backward.site.node
        if backward.assumed or backward.site.source is not trace.source or not backward.iteration:
            continue
        # `accelerator.backward(loss)` and its kin scale the loss themselves.
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)) or call.args:
            continue
        steps = [step for step in trace.after(backward, Stepped) if backward.iteration in step.iterations]
        if not steps or verdicts.get(call, True) is None:
            continue
        count = _group_size(trace, steps[0], backward)
        if (
            count is None
            or any(trace.always(step, backward) for step in steps)
            or _is_scaled(trace, backward, count)
        ):
            verdicts[call] = None
            continue
        size = trace.source.code(count)
        edit = edits.Replace(call.func.value, "$loss / $count", {"loss": call.func.value, "count": count})
        fix = Fix(f"Divide the loss by `{size}`", [edit])
        message = f"gradients of `{size}` batches are summed, not averaged; divide the loss by `{size}`"
        verdicts[call] = Finding(
            backward.site, message, [Related(steps[0].site, "one step for all of them")], fix
        )
    if verdicts and not _scales_gradients(trace):
        yield from filter(None, verdicts.values())


def _scales_gradients(trace: Trace) -> bool:
    """As in `p.grad /= n` or `p.grad.data.mul_(scale)`."""
    source = trace.source
    for gradient in source.named(["grad"]):
        user = source.parent(gradient)
        if getattr(user, "attr", "") == "data" and user is not None:
            user = source.parent(user)
        how = (
            type(user.op).__name__
            if isinstance(user, (ast.BinOp, ast.AugAssign))
            else getattr(user, "attr", "")
        )
        if isinstance(gradient, ast.Attribute) and how in _SCALINGS:
            return True
    return "multiply_grads" in mentions(source).names


def _group_size(trace: Trace, step: Stepped, backward: Backward) -> ast.expr | None:
    """`n` of the `if i % n == 0` that holds the step but not the backward pass."""
    source = trace.source
    site = next((site for site in step.site.stack() if site.caller is backward.site.caller), None)
    shared = set(source.ancestors(backward.site.node))
    for outer in source.ancestors(site.node) if site else ():
        if isinstance(outer, ast.If) and outer not in shared:
            for part in ast.walk(outer.test):
                if isinstance(part, ast.BinOp) and isinstance(part.op, ast.Mod):
                    return part.right
    return None


def _is_scaled(trace: Trace, backward: Backward, count: ast.expr) -> bool:
    """The whole loss is scaled last, by anything, or the count takes part in computing it."""
    last = {operation for root in backward.roots for operation in root.history}
    for operation in backward.reached:
        if backward.iteration in operation.iterations:
            uses_count = any(same_code(count, part) for part in ast.walk(operation.site.node))
            scales = operation.name in _SCALINGS
            if (scales and (uses_count or operation in last or form_of(operation.result).rank == 0)) or (
                uses_count and operation.opaque
            ):
                return True
    return not last
