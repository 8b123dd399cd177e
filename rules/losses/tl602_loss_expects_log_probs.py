"""A loss that takes log-probabilities is given something else."""

import ast
from collections.abc import Iterator

from torchlint.api import Finding, Fix, Operation, Tensor, Trace, constant, edits, finding_at, roles, rule

from . import activations

_SCALES = {activations.LOGITS, activations.PROBABILITIES, activations.LOG_PROBABILITIES}
_NO_LOGARITHMS = {activations.LOGITS, activations.PROBABILITIES, activations.RESCALED}
_NAMES = {
    "nllloss": "NLL loss",
    "nllloss2d": "NLL loss",
    "kldiv": "KL divergence",
    "kldivloss": "KL divergence",
    "ctcloss": "CTC loss",
}


@rule("TL602", "loss-expects-log-probs", "error")
def check(trace: Trace) -> Iterator[Finding]:
    inputs, targets = [], []
    for loss in activations.loss_calls(trace, *_NAMES):
        given = activations.scale_of(trace, loss, _NO_LOGARITHMS, 0, "input", "log_probs")
        if given:
            if not _only_picks(loss) and not _is_meant_for_another_loss(loss):
                inputs.append(given)
        elif wanted := _target_scale(loss):
            target = activations.scale_of(trace, loss, _SCALES - {wanted}, 1, "target")
            if target:
                targets.append(target)
    for first, others in activations.by_source(inputs):
        advice = "apply `log_softmax` first" if first.scale == activations.LOGITS else "pass their logarithm"
        message = (
            f"{first.scale} go into {_NAMES[activations.kind_of(first.loss)]}, which expects "
            f"log-probabilities, so it minimises something else; {advice}"
        )
        related = activations.origin_places(first)
        yield from finding_at(trace, first.loss.site, message, related, _fix(trace, first), context=others)
    for first, others in activations.by_source(targets):
        message = (
            f"the target of this KL divergence holds {first.scale}, but with this `log_target` it must "
            f"hold {_target_scale(first.loss)}, so the result is no divergence"
        )
        yield from finding_at(
            trace, first.loss.site, message, activations.origin_places(first), context=others
        )


def _only_picks(loss: Operation) -> bool:
    """`-nll_loss(x, y)` is a way to write `x[y]`."""
    parent = loss.site.source.parent(loss.site.node)
    negated = isinstance(parent, ast.UnaryOp) and isinstance(parent.op, ast.USub)
    return negated and activations.kind_of(loss).startswith("nll")


def _is_meant_for_another_loss(loss: Operation) -> bool:
    """NLL refuses a target of floats, so this is a branch for scripts that pass another criterion."""
    target = loss.call.get(1, "target") if loss.call else None
    is_float = any(each.dtype == "float" for _, each in roles(target, Tensor))
    return is_float and loss.module is not None and activations.kind_of(loss).startswith("nll")


def _target_scale(loss: Operation) -> str | None:
    call = loss.module.built if loss.module else loss.call
    if not activations.kind_of(loss).startswith("kl") or call is None or call.open_keywords:
        return None
    if len(call.args) > (3 if loss.module else 5) or (loss.module and loss.module.value.cls):
        return None
    flag = activations.loss_option(loss, "log_target")
    is_log = False if flag is None else constant(flag)
    return None if is_log is None else activations.LOG_PROBABILITIES if is_log else activations.PROBABILITIES


def _fix(trace: Trace, given: activations.Scaled) -> Fix | None:
    loss, direct = given.loss, activations.direct_input(given)
    if direct and activations.kind_of(given.source) == "softmax":
        return _renamed(trace, direct[0], "log_softmax", "torch.nn.functional")
    if given.scale != activations.LOGITS or activations.kind_of(loss) != "nllloss":
        return None
    if loss.module is None:
        return _renamed(trace, loss.site.node, "cross_entropy", "torch.nn.functional", "nll_loss")
    built = loss.module.built
    return _renamed(trace, built.node, "CrossEntropyLoss", "torch.nn", "NLLLoss") if built else None


def _renamed(trace: Trace, call: ast.AST, name: str, package: str, old: str = "softmax") -> Fix | None:
    """The same call of a function that takes the same arguments."""
    if not isinstance(call, ast.Call) or trace.source.parent(call) is None:
        return None
    if isinstance(call.func, ast.Attribute) and call.func.attr == old:
        edit = edits.Replace(call.func, f"$owner.{name}", {"owner": call.func.value})
    elif trace.source.qualified_name(call.func) == f"{package}.{old}":
        edit = edits.Replace(call.func, f"${{{package}.{name}}}")
    else:
        return None
    return Fix(f"Use `{name}`", [edit])
